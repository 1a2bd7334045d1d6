# Numbers written as text.

from libc.math cimport INFINITY
from libc.stdint cimport UINT64_MAX, int64_t, uint8_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod

from .cell_value cimport double_value, integer_value, make_value
from .cells cimport LONG_INTEGER, ROUNDED, UNREADABLE, Value
from .words cimport digest


cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end


cdef struct Decimal:  # digits * 10^exponent
    uint64_t digits
    int64_t exponent
    bint cut  # there were more digits than fit
    bint whole  # written as an integer, perhaps with `.0` after it


cdef inline bint at_digit(const Cursor* text) noexcept nogil:
    return text.at < text.end and c'0' <= text.at[0] <= c'9'


cdef inline bint skip(Cursor* text, uint8_t character) noexcept nogil:
    if text.at < text.end and text.at[0] == character:
        text.at += 1
        return True
    return False


cdef inline int read_sign(Cursor* text) noexcept nogil:
    return -1 if skip(text, c'-') else skip(text, c'+')


cdef inline int read_field(Cursor* text, int most, int* number) noexcept nogil:
    """Read up to `most` digits, and return how many there were."""
    cdef int size = 0
    number[0] = 0
    while size < most and at_digit(text):
        number[0] = 10 * number[0] + (text.at[0] - c'0')
        text.at += 1
        size += 1
    return size


cdef inline void append_digit(Decimal* decimal, uint64_t digit) noexcept nogil:
    if decimal.cut or decimal.digits > (UINT64_MAX - digit) // 10:
        decimal.cut = True
        decimal.exponent += 1
    else:
        decimal.digits = 10 * decimal.digits + digit


cdef inline int64_t read_whole(Cursor* text, Decimal* decimal) noexcept nogil:
    cdef const uint8_t* start = text.at
    while at_digit(text):
        append_digit(decimal, text.at[0] - c'0')
        text.at += 1
    return text.at - start


cdef inline int64_t read_fraction(Cursor* text, Decimal* decimal) noexcept nogil:
    """Trailing zeros are left out, so that `2.00` stays an integer."""
    cdef const uint8_t* start = text.at
    cdef const uint8_t* taken = text.at
    while at_digit(text):
        text.at += 1
        if (text.at - 1)[0] != c'0':
            decimal.whole = False
            while taken < text.at:
                append_digit(decimal, taken[0] - c'0')
                decimal.exponent -= 1
                taken += 1
    return text.at - start


cdef inline double nearest_double(Decimal decimal, bint exact) noexcept nogil:
    cdef char[48] printed
    cdef double power = 1
    cdef int64_t size = -decimal.exponent if decimal.exponent < 0 else decimal.exponent
    if size <= 22 and (decimal.digits >> 53 == 0 or not exact):
        # Both operands are exact, so one operation rounds correctly (Clinger, 1990).
        for _ in range(size):
            power *= 10
        return decimal.digits / power if decimal.exponent < 0 else decimal.digits * power
    # With no decimal point, the C locale does not matter.
    snprintf(printed, 48, "%llue%lld", <unsigned long long>decimal.digits,
             <long long>decimal.exponent)
    return strtod(printed, NULL)


cdef inline Value parse_number(
    Cursor text, uint8_t point, uint8_t grouping, bint exact
) noexcept nogil:
    """Read a number with the given decimal point and thousands mark (0 for none).

    With `exact`, refuse whatever might be an id that a float would not keep.
    """
    cdef Value value = make_value(UNREADABLE, 0)
    cdef Decimal decimal = Decimal(0, 0, False, True)
    cdef bint negative = read_sign(&text) < 0, pointed, grouped = False
    cdef const uint8_t* first = text.at
    cdef int64_t whole = read_whole(&text, &decimal), fraction = 0
    cdef int sign, size, exponent

    if grouping and 1 <= whole <= 3 and first[0] != c'0':
        while skip(&text, grouping):
            grouped = True
            if read_whole(&text, &decimal) != 3:
                return value
    pointed = skip(&text, point)
    if pointed:
        fraction = read_fraction(&text, &decimal)
    if whole + fraction == 0:
        return value
    if skip(&text, c'e') or skip(&text, c'E'):
        sign = read_sign(&text)
        size = read_field(&text, 3, &exponent)
        # `623049e6` and `7e091613` are hexadecimal ids. `1e-05` is how floats are printed.
        if not (size and (pointed or (sign and whole == 1)
                          or (not exact and whole <= 3 and size <= 2))):
            return value
        decimal.exponent += -exponent if sign < 0 else exponent
        decimal.whole = False
    if text.at != text.end:
        return value

    if decimal.whole and not decimal.cut:
        return integer_value(decimal.digits, negative)
    cdef double number = nearest_double(decimal, exact)
    if negative:
        number = -number
    if decimal.whole and not grouped:
        while first[0] == c'0':
            first += 1
            whole -= 1
        value = make_value(LONG_INTEGER, digest(first, whole, whole))
        if negative:
            value.word = ~value.word
        value.number = number
        return value
    cdef Value rounded = double_value(number, INFINITY)
    if exact and (rounded.kind == ROUNDED or decimal.digits >= <uint64_t>1e17):
        return value
    return rounded
