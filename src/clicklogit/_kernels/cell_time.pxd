# Dates and times written as text.

from libc.stdint cimport int64_t, uint8_t

from .cell_number cimport Cursor, at_digit, read_field, read_sign, skip
from .cell_value cimport UNREADABLE, Value, instant_value, wordy_value


cdef enum DateOrder:
    ISO_ONLY  # 2019-11-24
    YEAR_FIRST  # and 2019/11/24, 2019.11.24, 24.11.2019: all that has one reading
    DAY_THEN_MONTH  # and 24/11/2019
    MONTH_THEN_DAY  # and 11/24/2019


cdef inline int64_t first_of_month(int64_t year, int64_t month) noexcept nogil:
    """Days since 1970. Years start in March here, so that the leap day comes last."""
    if month < 3:
        year, month = year - 1, month + 12
    return (365 * year + year // 4 - year // 100 + year // 400
            + (153 * (month - 3) + 2) // 5 - 719468)


cdef inline bint read_date(Cursor* text, DateOrder order, int64_t* days) noexcept nogil:
    cdef int first, second, third, year, month, day
    cdef int first_size = read_field(text, 4, &first), third_size
    if not first_size or text.at == text.end:
        return False
    cdef uint8_t mark = text.at[0]
    if mark != c'-' and (order == ISO_ONLY or (mark != c'/' and mark != c'.')):
        return False
    text.at += 1
    cdef int second_size = read_field(text, 2, &second)
    if not (second_size and skip(text, mark)):
        return False
    third_size = read_field(text, 4, &third)
    if order == ISO_ONLY and (first_size != 4 or second_size != 2 or third_size != 2):
        return False

    if first_size == 4 and third_size <= 2:
        year, month, day = first, second, third
    elif first_size > 2 or not (third_size == 4 or (third_size == 2 and mark == c'/')):
        return False
    elif mark == c'.' or order == DAY_THEN_MONTH:
        year, month, day = third, second, first
    elif order == MONTH_THEN_DAY:
        year, month, day = third, first, second
    else:
        return False
    if first_size <= 2 and third_size == 2:
        year += 2000 if year < 69 else 1900  # as POSIX reads two-digit years
    if not (year >= 1 and 1 <= month <= 12 and day >= 1):
        return False
    days[0] = first_of_month(year, month) + day - 1
    return days[0] < first_of_month(year, month + 1)


cdef inline bint skip_word(Cursor* text, const char* capitals, int size) noexcept nogil:
    cdef int i
    if text.end - text.at < size:
        return False
    for i in range(size):
        if text.at[i] & 0xDF != capitals[i]:
            return False
    text.at += size
    return True


cdef inline bint read_clock(Cursor* text, int64_t* microseconds) noexcept nogil:
    """Read `13:05[:09[.25]][ PM][ Z|UTC|+01[:30]]` as time since midnight in UTC."""
    cdef int hour, minute, second = 0, fraction = 0, sign, zone_hour = 0, zone_minute = 0
    if not (read_field(text, 2, &hour) and skip(text, c':') and read_field(text, 2, &minute) == 2):
        return False
    if skip(text, c':'):
        if read_field(text, 2, &second) != 2:
            return False
        if skip(text, c'.') or skip(text, c','):
            for _ in range(read_field(text, 6, &fraction), 6):
                fraction *= 10
            while at_digit(text):
                text.at += 1
    if hour > 23 or minute > 59 or second > 60:
        return False
    skip(text, c' ')
    if hour <= 12 and skip_word(text, "AM", 2):
        hour %= 12
    elif hour <= 12 and skip_word(text, "PM", 2):
        hour = hour % 12 + 12
    skip(text, c' ')
    sign = read_sign(text)
    if sign:
        if read_field(text, 2, &zone_hour) != 2 or zone_hour > 23:
            return False
        if skip(text, c':') or at_digit(text):
            if read_field(text, 2, &zone_minute) != 2 or zone_minute > 59:
                return False
    elif not skip_word(text, "Z", 1) and not skip_word(text, "UTC", 3):
        skip_word(text, "GMT", 3)
    minute += 60 * hour - sign * (60 * zone_hour + zone_minute)
    microseconds[0] = (60 * minute + second) * <int64_t>1000000 + fraction
    return True


cdef inline Value parse_instant(Cursor text, DateOrder order) noexcept nogil:
    cdef int64_t days = 0, microseconds = 0
    cdef bint good = read_date(&text, order, &days)
    if good and text.at < text.end:
        good = (skip(&text, c'T') or skip(&text, c' ')) and read_clock(&text, &microseconds)
    if not good or text.at < text.end:
        return wordy_value(UNREADABLE, 0)
    return instant_value(days * 86400 * 1000000 + microseconds, 1000000)
