# Dates and times, written as text or as numbers.

from libc.math cimport fabs, floor, rint
from libc.stdint cimport int64_t, uint8_t, uint64_t

from .cell_number cimport Cursor, at_digit, read_field, read_sign, skip
from .cell_value cimport instant_value, is_number, make_value
from .cells cimport INSTANT, INTEGER, SPREADSHEET, UNREADABLE, YYMMDD, YYYYMMDD, Rule, Value


cdef enum DateOrder:
    ISO_ONLY  # 2019-11-24
    UNAMBIGUOUS  # and 2019/11/24, 24.11.2019, 24 Nov 2019: all that can be read one way
    DAY_THEN_MONTH  # and 24/11/2019
    MONTH_THEN_DAY  # and 11/24/2019


cdef inline int64_t first_of_month(int64_t year, int64_t month) noexcept nogil:
    """Days since 1970. Years start in March here, so that the leap day comes last."""
    if month < 3:
        year, month = year - 1, month + 12
    return (365 * year + year // 4 - year // 100 + year // 400
            + (153 * (month - 3) + 2) // 5 - 719468)


cdef inline int full_year(int year) noexcept nogil:
    """As POSIX reads two digits."""
    return year + (2000 if year < 69 else 1900)


cdef inline bint day_number(int year, int month, int day, int64_t* days) noexcept nogil:
    if not (year >= 1 and 1 <= month <= 12 and day >= 1):
        return False
    days[0] = first_of_month(year, month) + day - 1
    return days[0] < first_of_month(year, month + 1)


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
        year = full_year(year)
    return day_number(year, month, day, days)


cdef inline bint skip_word(Cursor* text, const char* capitals, int size) noexcept nogil:
    cdef int i
    if text.end - text.at < size:
        return False
    for i in range(size):
        if text.at[i] & 0xDF != capitals[i]:
            return False
    text.at += size
    return True


cdef inline int read_name(Cursor* text, const char* names) noexcept nogil:
    """The place, from 1, of the name that three letters or more begin; 0 if there is none."""
    cdef int size = 0, place = 1
    cdef Cursor word
    while text.at + size < text.end and c'A' <= text.at[size] & 0xDF <= c'Z':
        size += 1
    while names[0] and size >= 3:
        word = text[0]
        if skip_word(&word, names, size):
            text.at += size
            return place
        while names[0] != c' ':
            names += 1
        names, place = names + 1, place + 1
    return 0


cdef inline int read_month(Cursor* text) noexcept nogil:
    return read_name(
        text,
        "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER ",
    )


cdef inline void skip_marks(Cursor* text) noexcept nogil:
    while text.at < text.end and (text.at[0] == c' ' or c',' <= text.at[0] <= c'/'):
        text.at += 1


cdef inline bint read_clock(Cursor* text, int64_t* microseconds, DateOrder order) noexcept nogil:
    """Read `13:05[:09[.25]][ PM][ Z|UTC|+01[:30]]` as time since midnight in UTC.

    Beyond ISO_ONLY, `13` and `130509` will do.
    """
    cdef int hour, minute = 0, second = 0, fraction = 0, sign, zone_hour = 0, zone_minute = 0
    cdef bint loose = order != ISO_ONLY
    if not read_field(text, 2, &hour):
        return False
    if skip(text, c':') or not loose or at_digit(text):
        if (not loose and (text.at - 1)[0] != c':') or read_field(text, 2, &minute) != 2:
            return False
    if skip(text, c':') or (loose and at_digit(text)):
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


cdef inline bint read_worded_date(Cursor* text, int64_t* days, int64_t* clock) noexcept nogil:
    """Read `24 Nov 2019`, `November 24th, 2019`, `2019-Nov-24` or `Sun Nov 24 13:05:09 2019`."""
    cdef int year = 0, day, month, size
    if read_name(text, "MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY "):
        skip_marks(text)
    month = read_month(text)
    if month:
        skip_marks(text)
    size = read_field(text, 4, &day)
    if not (skip_word(text, "ST", 2) or skip_word(text, "ND", 2) or skip_word(text, "RD", 2)):
        skip_word(text, "TH", 2)
    skip_marks(text)
    if not month:
        month = read_month(text)
        skip_marks(text)
    elif text.end - text.at > 2 and text.at[2] == c':':
        if not read_clock(text, clock, UNAMBIGUOUS):
            return False
        skip_marks(text)
    if size == 4:
        year = day
        return read_field(text, 2, &day) and day_number(year, month, day, days)
    size = read_field(text, 4, &year)
    year = full_year(year) if size == 2 else year * (size == 4)
    return day_number(year, month, day, days)


cdef inline bint read_any_date(
    Cursor* text, DateOrder order, int64_t* days, int64_t* clock
) noexcept nogil:
    cdef Cursor start = text[0]
    cdef int date
    if read_date(text, order, days):
        return True
    if order != UNAMBIGUOUS:
        return False
    text[0] = start
    if read_field(text, 8, &date) == 8:
        return day_number(date // 10000, date // 100 % 100, date % 100, days)
    text[0] = start
    return read_worded_date(text, days, clock)


cdef inline Value parse_instant(Cursor text, DateOrder order) noexcept nogil:
    """Beyond ISO_ONLY, a time of day alone is one on the first day of 1970."""
    cdef int64_t days = 0, clock = 0, size = text.end - text.at
    cdef bint loose = order != ISO_ONLY, good
    if loose and size > 2 and text.at[0] == c'[' and text.at[size - 1] == c']':
        text.at, text.end = text.at + 1, text.end - 1
    if loose and text.end - text.at > 3 and (text.at[1] == c':' or text.at[2] == c':'):
        good = read_clock(&text, &clock, order)
    else:
        good = read_any_date(&text, order, &days, &clock)
        if good and text.at < text.end:
            good = skip(&text, c'T') or skip(&text, c' ')
            if loose and not good:
                good = skip(&text, c':') or skip(&text, c'-') or skip(&text, c',')
                skip(&text, c' ')
            good = good and read_clock(&text, &clock, order)
    if not good or text.at < text.end:
        return make_value(UNREADABLE, 0)
    return instant_value(days * 86400 * 1000000 + clock, 1000000)


cdef inline Value compact_instant(uint64_t digits, bint short_year) noexcept nogil:
    """Read a date, then perhaps the hour, minute, second and millisecond, with no marks between."""
    cdef uint64_t longest = <uint64_t>(1e12 if short_year else 1e14), thousandths = 0
    cdef int64_t days
    if digits >= 10 * longest:
        digits, thousandths = digits // 1000, digits % 1000
    if not longest // 1000000000 <= digits < longest:
        return make_value(UNREADABLE, 0)
    while digits < longest // 100:
        digits *= 100
    cdef int year = digits // 10000000000ULL, month = digits // 100000000 % 100
    cdef int64_t hour = digits // 10000 % 100, minute = digits // 100 % 100, second = digits % 100
    year = full_year(year) if short_year else year
    if not day_number(year, month, digits // 1000000 % 100, &days):
        return make_value(UNREADABLE, 0)
    if hour > 23 or minute > 59 or second > 60:
        return make_value(UNREADABLE, 0)
    second += 60 * (minute + 60 * (hour + 24 * days))
    return instant_value(1000 * second + <int64_t>thousandths, 1000)


cdef inline Value unix_instant(Value value) noexcept nogil:
    """Unix time in seconds, or in the first finer unit that puts it before the year 5138.

    A time before 1973 would be a spreadsheet's day, or a compact date.
    """
    cdef int64_t ticks_a_second = 1
    while ticks_a_second <= 1000000000 and not 0 < value.number < 1e8:
        if fabs(value.number) >= 1e11 * ticks_a_second:
            ticks_a_second *= 1000
        elif value.kind == INTEGER and not value.word >> 63:
            return instant_value(<int64_t>value.word, ticks_a_second)
        else:
            return instant_value(<int64_t>floor(value.number / ticks_a_second * 1e3), 1000)
    return make_value(UNREADABLE, 0)


cdef inline Value spreadsheet_instant(double days) noexcept nogil:
    """Days since 30 December 1899, to the second. 25,569 is 1970, and 2,958,466 the year 10000."""
    if not 0 <= days < 2958466:
        return make_value(UNREADABLE, 0)
    return instant_value(<int64_t>rint((days - 25569) * 86400), 1)


cdef inline Value as_instant(Value value, int format) noexcept nogil:
    """The time that a number stands for, if it stands for one; else the value as it is."""
    cdef Value instant = value
    if not is_number(value):
        return value
    if format == SPREADSHEET:
        instant = spreadsheet_instant(value.number)
    elif format != YYYYMMDD and format != YYMMDD:
        instant = unix_instant(value)
    elif value.kind == INTEGER:
        instant = compact_instant(value.word, format == YYMMDD)
    return instant if instant.kind == INSTANT else value


cdef inline Value apply_time_format(Value value, const Rule* rule) noexcept nogil:
    return as_instant(value, rule.format) if rule.times and not rule.numbers else value
