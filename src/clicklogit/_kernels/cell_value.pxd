# What a cell means, whichever way it arrived.

from libc.math cimport fabs, rint
from libc.stdint cimport int64_t, uint64_t

from .cells cimport FRACTION, INSTANT, INTEGER, MISSING, NEGATIVE, ROUNDED, Value
from .words cimport double_bits


cdef inline bint is_number(Value value) noexcept nogil:
    return (<unsigned>(value.kind - INTEGER) <= FRACTION - INTEGER) | (value.kind == ROUNDED)


cdef inline Value make_value(int kind, uint64_t word) noexcept nogil:
    cdef Value value
    value.kind, value.word, value.number = kind, word, 0
    return value


cdef inline Value integer_value(uint64_t magnitude, bint negative) noexcept nogil:
    cdef Value value = make_value(INTEGER, magnitude)
    value.number = <double>magnitude
    if negative and magnitude:
        value.kind, value.number = NEGATIVE, -value.number
    return value


cdef inline Value signed_value(int64_t number) noexcept nogil:
    return integer_value(0 - <uint64_t>number if number < 0 else <uint64_t>number, number < 0)


cdef inline Value double_value(double number, double exact_below) noexcept nogil:
    cdef double magnitude = fabs(number)
    cdef Value value = make_value(FRACTION, double_bits(number))
    if number != number:
        return make_value(MISSING, 0)
    if magnitude >= exact_below or magnitude >= 9007199254740992.0:
        value.kind = ROUNDED
    elif magnitude == <double><int64_t>magnitude:
        return integer_value(<uint64_t><int64_t>magnitude, number < 0)
    value.number = number
    return value


cdef inline Value single_value(float number, double exact_below, bint exact) noexcept nogil:
    """With `exact`, a float32 stands for the shortest decimal that rounds to it."""
    cdef Value value = double_value(number, min(exact_below, 16777216.0))
    cdef double power = 1, decimal
    if exact and value.kind == FRACTION:
        while power < 1e22:
            power *= 10
            decimal = rint(number * power) / power
            if <float>decimal == number:
                return double_value(decimal, exact_below)
    return value


cdef inline int64_t floor_divide(int64_t a, int64_t positive) noexcept nogil:
    return a // positive - (a % positive < 0)


cdef inline Value instant_value(int64_t ticks, int64_t ticks_a_second) noexcept nogil:
    """Ticks since 1970 become microseconds, which wrap round after 292,000 years."""
    if ticks_a_second > 1000000:
        return make_value(INSTANT, <uint64_t>floor_divide(ticks, ticks_a_second // 1000000))
    return make_value(INSTANT, <uint64_t>ticks * <uint64_t>(1000000 // ticks_a_second))
