# The words of LIBSVM's and Vowpal Wabbit's lines: decimal numbers, rounded to the nearest double.

from libc.math cimport fma, isfinite
from libc.stdint cimport INT32_MAX, int64_t, uint8_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod


cdef extern from *:
    """
    static const double cl_powers_of_ten[23] = {
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11,
        1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
    };
    """
    const double POWERS "cl_powers_of_ten"[23]


cdef enum:
    # More digits than this can change the nearest double only by breaking an exact tie.
    MAX_DIGITS = 780


cdef inline bint is_digit(uint8_t c) noexcept nogil:
    return <uint8_t>(c - c'0') < 10


cdef inline bint is_space(uint8_t c) noexcept nogil:
    return c == c' ' or c == c'\t' or c == c'\r'


cdef inline const uint8_t* read_whole(const uint8_t* p, int64_t* out) noexcept nogil:
    """Read digits; a number past the int32 range stays past it and does not wrap."""
    cdef int64_t whole = 0
    while is_digit(p[0]):
        if whole <= INT32_MAX:
            whole = whole * 10 + (p[0] - c'0')
        p += 1
    out[0] = whole
    return p


cdef inline double round_digits(
    const uint8_t* p, const uint8_t* end, int64_t exponent
) noexcept nogil:
    """The double nearest to the digits in [p, end) times 10**exponent.

    strtod is given no decimal point, because it expects the locale's.
    """
    cdef char[MAX_DIGITS + 32] digits
    cdef int count = 0
    cdef bint above = False
    while p < end:
        if is_digit(p[0]) and (count or p[0] != c'0'):
            if count < MAX_DIGITS:
                digits[count] = p[0]
                count += 1
            else:
                above |= p[0] != c'0'
                exponent += 1
        p += 1
    digits[count] = c'1' if above else c'0'
    snprintf(&digits[count + 1], 30, "e%lld", <long long>(exponent - 1))
    return strtod(digits, NULL)


cdef inline double quotient(uint64_t mantissa, double power) noexcept nogil:
    """The double nearest to mantissa / power, or 0 when that is too near a tie to be sure.

    This is for the 17 digits that programs print: the first quotient's remainder is exact.
    """
    cdef double high = <double>mantissa
    cdef double first = high / power
    cdef double rest = (fma(-first, power, high) + <int64_t>(mantissa - <uint64_t>high)) / power
    cdef double value = first + rest * (1 + 1e-9)
    return value if value == first + rest * (1 - 1e-9) else 0


cdef inline double nearest_double(uint64_t mantissa, int64_t exponent) noexcept nogil:
    """The double nearest to mantissa * 10**exponent.

    Up to 2**53 and 10**22 both factors are exact, so one operation rounds correctly
    (Clinger, "How to read floating point numbers accurately", 1990).
    """
    cdef char[48] printed
    cdef double value = 0
    if mantissa <= (<uint64_t>1 << 53) and -22 <= exponent <= 22:
        value = <double><int64_t>mantissa
        return value / POWERS[-exponent] if exponent < 0 else value * POWERS[exponent]
    if -22 <= exponent < 0 and mantissa < <uint64_t>1e19:
        value = quotient(mantissa, POWERS[-exponent])
    if value == 0:
        snprintf(printed, 48, "%llue%lld", <unsigned long long>mantissa, <long long>exponent)
        value = strtod(printed, NULL)
    return value


cdef inline const uint8_t* read_decimal(const uint8_t* p, double* out) noexcept nogil:
    """Read a finite number and return its end, or else NULL. The text must end in a newline."""
    cdef bint negative = p[0] == c'-'
    cdef uint64_t mantissa = 0
    cdef int64_t count = 0, exponent = 0, written
    cdef double value
    if negative or p[0] == c'+':
        p += 1
    cdef const uint8_t* start = p
    while is_digit(p[0]):
        mantissa = mantissa * 10 + (p[0] - c'0')
        count += 1
        p += 1
    if p[0] == c'.':
        p += 1
        while is_digit(p[0]):
            mantissa = mantissa * 10 + (p[0] - c'0')
            count += 1
            exponent -= 1
            p += 1
    cdef const uint8_t* end = p
    if p[0] == c'e' or p[0] == c'E':
        p += 2 if p[1] == c'-' or p[1] == c'+' else 1
        if not is_digit(p[0]):
            return NULL
        p = read_whole(p, &written)
        exponent += -written if end[1] == c'-' else written
    if count == 0:
        return NULL
    if count <= 19:
        value = nearest_double(mantissa, exponent)
    else:
        value = round_digits(start, end, exponent)
    if not isfinite(value):
        return NULL
    out[0] = -value if negative else value
    return p
