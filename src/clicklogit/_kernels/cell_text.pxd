# What a cell of text means in a column of a given role.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp

from .cell_number cimport Cursor, parse_number, read_sign
from .cell_time cimport (
    DAY_THEN_MONTH,
    ISO_ONLY,
    MONTH_THEN_DAY,
    YEAR_FIRST,
    parse_instant,
    skip_word,
)
from .cell_value cimport (
    AMBIGUOUS,
    FRACTION,
    INTEGER,
    MISSING,
    TEXT,
    UNREADABLE,
    Value,
    double_value,
    integer_value,
    wordy_value,
)
from .words cimport all_digits, any_punctuation, digest, eight_digits, word_at, zero_padded


cdef enum:
    CATEGORY = 0
    COUNT = 1
    NUMBER = 2
    TIME = 3

# Which of the two readings of `1,234`, or of `03/04/2020`, a column uses.
cdef enum:
    UNKNOWN_SPELLING = 0
    FIRST_SPELLING = 1  # decimal comma; day first
    SECOND_SPELLING = 2  # thousands comma; month first


cdef struct Rule:
    uint64_t seed
    int role
    int spelling
    double centre
    double scale
    double exact_below


cdef inline bint means_missing(const uint8_t* text, int64_t size) noexcept nogil:
    """The spellings that pandas and Arrow read as missing, and pandas' own `NaT`."""
    cdef const char* spellings
    cdef int64_t start = 0
    if size == 2:
        spellings = "NA"
    elif size == 3:
        spellings = "NaN" "nan" "N/A" "n/a" "#NA" "NaT"
    elif size == 4:
        spellings = "null" "NULL" "None" "<NA>" "#N/A" "-NaN" "-nan"
    elif size == 6:
        spellings = "1.#IND"
    elif size == 7:
        spellings = "-1.#IND" "1.#QNAN"
    elif size == 8:
        spellings = "-1.#QNAN" "#N/A N/A"
    else:
        return size == 0
    while spellings[start]:
        if spellings[start] == text[0] and memcmp(spellings + start, text, size) == 0:
            return True
        start += size
    return False


cdef inline bint is_word(Cursor text, const char* capitals, int size) noexcept nogil:
    return text.end - text.at == size and skip_word(&text, capitals, size)


cdef inline Value either(Value first, Value second, int spelling) noexcept nogil:
    """Choose between two readings of one cell."""
    if spelling != UNKNOWN_SPELLING:
        return first if spelling == FIRST_SPELLING else second
    if first.kind == UNREADABLE:
        return second
    if second.kind == UNREADABLE or (first.kind == second.kind and first.word == second.word):
        return first
    return wordy_value(AMBIGUOUS, 0)


cdef inline Value parse_measure(Cursor text, const Rule* rule) noexcept nogil:
    """Read a cell of a column that is no category, in every spelling that people use."""
    cdef Value value = parse_number(text, c'.', 0, False)
    cdef int sign
    if value.kind != UNREADABLE:
        return value
    if rule.role == TIME:
        value = parse_instant(text, YEAR_FIRST)
        if value.kind != UNREADABLE:
            return value
        return either(
            parse_instant(text, DAY_THEN_MONTH), parse_instant(text, MONTH_THEN_DAY), rule.spelling
        )
    value = either(
        parse_number(text, c',', c'.', False), parse_number(text, c'.', c',', False), rule.spelling
    )
    sign = read_sign(&text)
    if is_word(text, "INF", 3) or is_word(text, "INFINITY", 8):
        return double_value(-INFINITY if sign < 0 else INFINITY, INFINITY)
    return value


cdef inline Value suited(Value value, int role) noexcept nogil:
    """Refuse a number that its role would misread.

    `2.444` in a count may mean 2,444. A time before 1973 is a spreadsheet's day, or `20191124`.
    """
    if (role == COUNT and value.kind == FRACTION) or (role == TIME and 0 < value.number < 1e8):
        value.kind = UNREADABLE
    return value


cdef inline bint is_space(uint8_t character) noexcept nogil:
    return character == c' ' or c'\t' <= character <= c'\r'


cdef inline Value any_text_value(
    const uint8_t* start, int64_t size, int64_t room, const Rule* rule
) noexcept nogil:
    cdef Value value
    cdef int64_t i
    while size and is_space(start[0]):
        start, size, room = start + 1, size - 1, room - 1
    while size and is_space(start[size - 1]):
        size -= 1
    if means_missing(start, size):
        return wordy_value(MISSING, 0)
    cdef Cursor text = Cursor(start, start + size)
    if is_word(text, "TRUE", 4) or is_word(text, "FALSE", 5):
        return integer_value(size == 4, False)

    if rule.role != CATEGORY:
        value = parse_measure(text, rule)
        if value.kind != UNREADABLE or start[0] == c'#':  # as a spreadsheet's errors start
            return value
        # A word such as `unknown` is a value of its own. Anything with digits is a mistake,
        # and what is not ASCII may be another script's digits.
        for i in range(size):
            if c'0' <= start[i] <= c'9' or start[i] >= 0x80:
                return value
    elif start[0] <= c'9':
        value = parse_number(text, c'.', 0, True)
        if value.kind == UNREADABLE:
            value = parse_instant(text, ISO_ONLY)
        if value.kind != UNREADABLE:
            return value
    return wordy_value(TEXT, digest(start, size, room))


cdef inline bint quick_text_value(
    const uint8_t* text, int64_t size, int64_t room, int role, Value* value
) noexcept nogil:
    """Read what fills click logs: empty cells, small integers and ids. False for anything else."""
    cdef uint64_t head
    if size >= 8:
        head = word_at(text, 8, 8)
    else:
        head = zero_padded(word_at(text, size, room), size)
    if all_digits(head):
        # Without a branch on the size: whether a count is missing cannot be predicted.
        value[0] = wordy_value(INTEGER * (size != 0), eight_digits(head))
        value.number = <double><int64_t>value.word
        return size <= 8
    if role != CATEGORY or size <= 5 or any_punctuation(head) or text[size - 1] <= c' ':
        return False
    value[0] = wordy_value(TEXT, digest(text, size, room))
    return True


cdef inline Value text_value(
    const uint8_t* text, int64_t size, int64_t room, const Rule* rule
) noexcept nogil:
    cdef Value value
    if quick_text_value(text, size, room, rule.role, &value):
        return value
    return any_text_value(text, size, room, rule)
