# What a cell of text means under a column's rule.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memset

from .cell_number cimport Cursor, parse_number, read_field, read_sign
from .cell_time cimport (
    DAY_THEN_MONTH,
    ISO_ONLY,
    MONTH_THEN_DAY,
    UNAMBIGUOUS,
    parse_instant,
    skip_word,
)
from .cell_value cimport double_value, integer_value, is_number, make_value
from .cells cimport (
    AMBIGUOUS,
    DAY_FIRST,
    DECIMAL_COMMA,
    FRACTION,
    INTEGER,
    MISSING,
    MONTH_FIRST,
    NEGATIVE,
    ROUNDED,
    TEXT,
    THOUSANDS_COMMA,
    UNREADABLE,
    Rule,
    Value,
)
from .words cimport (
    all_digits,
    any_punctuation,
    digest,
    double_bits,
    eight_digits,
    mix,
    word_at,
    zero_padded,
)


cdef enum:
    LONGEST_MISSING_WORD = 8


cdef inline const char* missing_words_of_size(int64_t size) noexcept nogil:
    """End to end: what pandas and Arrow read as missing, pandas' `NaT`, and databases' null."""
    if size == 2:
        return "NA" "\\N"
    if size == 3:
        return "NaN" "nan" "N/A" "n/a" "#NA" "NaT"
    if size == 4:
        return "null" "NULL" "None" "<NA>" "#N/A" "-NaN" "-nan"
    if size == 6:
        return "1.#IND"
    if size == 7:
        return "-1.#IND" "1.#QNAN"
    if size == 8:
        return "-1.#QNAN" "#N/A N/A"
    return ""


cdef inline bint is_among(const uint8_t* text, int64_t size, const char* words) noexcept nogil:
    while words[0]:
        if words[0] == text[0] and memcmp(words, text, size) == 0:
            return True
        words += size
    return False


cdef inline bint may_be_answer(const uint8_t* text, int64_t size) noexcept nogil:
    """Whether a missing word is one that people also use as a value."""
    if size == 2:
        return is_among(text, 2, "NA")
    if size == 3:
        return is_among(text, 3, "N/A" "n/a")
    return size == 4 and is_among(text, 4, "None")


cdef inline bint means_missing(const uint8_t* text, int64_t size, const Rule* rule) noexcept nogil:
    if size == 0:
        return True
    if not is_among(text, size, missing_words_of_size(size)):
        return False
    if rule.hash == 1:
        return text[0] != c'\\'
    return not (rule.na_is_text and may_be_answer(text, size))


cdef inline bint is_word(Cursor text, const char* capitals, int size) noexcept nogil:
    return text.end - text.at == size and skip_word(&text, capitals, size)


cdef inline Value either(Value first, Value second, bint is_first, bint is_second) noexcept nogil:
    """Choose between two ways to read one cell."""
    if is_first or is_second:
        return first if is_first else second
    if first.kind == UNREADABLE:
        return second
    if second.kind == UNREADABLE or (first.kind == second.kind and first.word == second.word):
        return first
    return make_value(AMBIGUOUS, 0)


cdef inline uint8_t find_group_mark(Cursor text) noexcept nogil:
    """The space or apostrophe after a number's first digits, or 0."""
    cdef int digits
    read_sign(&text)
    read_field(&text, 3, &digits)
    if text.at < text.end and (text.at[0] == c' ' or text.at[0] == c"'"):
        return text.at[0]
    return 0


cdef inline Value parse_amount(Cursor text, const Rule* rule) noexcept nogil:
    """Read a number with a decimal comma or marks between its thousands, or infinity."""
    cdef uint8_t mark = find_group_mark(text) if rule.hash >= 3 else 0
    cdef Value value = either(
        parse_number(text, c',', mark if mark else c'.', False),
        parse_number(text, c'.', mark if mark else c',', False),
        rule.format == DECIMAL_COMMA, rule.format == THOUSANDS_COMMA,
    )
    cdef int sign = read_sign(&text)
    if is_word(text, "INF", 3) or is_word(text, "INFINITY", 8):
        return double_value(-INFINITY if sign < 0 else INFINITY, INFINITY)
    return value


cdef inline Value parse_text(Cursor text, const Rule* rule) noexcept nogil:
    """Read a number or a time: in a category only where that cannot merge two ids."""
    cdef Value value = make_value(UNREADABLE, 0)
    if rule.format == DECIMAL_COMMA and rule.hash >= 3:
        value = parse_amount(text, rule)  # first, so that `4.500` is 4500
    if value.kind == UNREADABLE:
        value = parse_number(text, c'.', 0, not (rule.numbers or rule.times))
    if value.kind == UNREADABLE and rule.numbers:
        value = parse_amount(text, rule)
    if value.kind == UNREADABLE:
        value = parse_instant(text, UNAMBIGUOUS if rule.times else ISO_ONLY)
    if value.kind == UNREADABLE and rule.times:
        value = either(
            parse_instant(text, DAY_THEN_MONTH), parse_instant(text, MONTH_THEN_DAY),
            rule.format == DAY_FIRST, rule.format == MONTH_FIRST,
        )
    return value


cdef inline Value as_rounded(Cursor text) noexcept nogil:
    """Read `1.20201E+17`, which is what a spreadsheet leaves of an id of 12 digits or more."""
    cdef Cursor tail = Cursor(text.end - 2, text.end)
    cdef int64_t size = text.end - text.at
    cdef int exponent
    cdef Value value
    if size < 5 or text.at[size - 3] != c'+' or read_field(&tail, 2, &exponent) != 2:
        return make_value(UNREADABLE, 0)
    value = parse_number(text, c',' if text.at[1] == c',' else c'.', 0, False)
    if not (is_number(value) and exponent >= 11 and exponent > size - 6):
        return make_value(UNREADABLE, 0)
    value.kind, value.word = ROUNDED, double_bits(value.number)
    return value


cdef inline bint is_space(uint8_t character) noexcept nogil:
    return character == c' ' or c'\t' <= character <= c'\r'


cdef inline Value any_text_value(
    const uint8_t* start, int64_t size, int64_t room, const Rule* rule
) noexcept nogil:
    cdef Value value
    while size and is_space(start[0]):
        start, size, room = start + 1, size - 1, room - 1
    while size and is_space(start[size - 1]):
        size -= 1
    cdef Cursor text = Cursor(start, start + size)
    if means_missing(start, size, rule):
        return make_value(MISSING, 0)
    if is_word(text, "TRUE", 4) or (rule.letter_booleans and is_word(text, "T", 1)):
        return integer_value(1, False)
    if is_word(text, "FALSE", 5) or (rule.letter_booleans and is_word(text, "F", 1)):
        return integer_value(0, False)
    if start[0] > c'9' and not (rule.numbers or rule.times):
        return make_value(TEXT, digest(start, size, room))

    value = make_value(UNREADABLE, 0) if rule.hash == 1 else as_rounded(text)
    if value.kind == UNREADABLE:
        value = parse_text(text, rule)
    cdef bint is_whole = value.kind == INTEGER or value.kind == NEGATIVE
    if rule.verbatim and is_whole and size > 4 and start[size - 4] == c'.':
        value.kind = UNREADABLE  # `24.000` is not `24` beside a decimal comma
    if value.kind == FRACTION and rule.decimals_are_text:
        value.word ^= mix(closing_zeros(start, size))
    return make_value(TEXT, digest(start, size, room)) if value.kind == UNREADABLE else value


cdef inline uint64_t closing_zeros(const uint8_t* text, int64_t size) noexcept nogil:
    """How many zeros end a fraction's digits. Those of an exponent do not count."""
    cdef uint64_t zeros = 0
    cdef int64_t i
    for i in range(size):
        if text[i] & 0xDF == c'E':
            return 0
        zeros = zeros + 1 if text[i] == c'0' else 0
    return zeros


# What fills click logs is read quickly: empty cells, small integers and ids. `head` is a cell's
# first eight bytes, `zero_padded`. None of these branches, since a cell cannot be predicted.
cdef inline bint is_small_integer(uint64_t head, int64_t size) noexcept nogil:
    """Or else it is empty."""
    return all_digits(head) & (size <= 8)


cdef inline bint is_plain_id(uint64_t head, int64_t size, uint64_t last) noexcept nogil:
    """Whether a category's cell, which ends with the byte `last`, can only be text."""
    return (size > 5) & (not all_digits(head)) & (not any_punctuation(head)) & (last > c' ')


cdef inline Value text_value(
    const uint8_t* text, int64_t size, int64_t room, const Rule* rule
) noexcept nogil:
    cdef uint64_t head = zero_padded(word_at(text, min(size, 8), room), min(size, 8))
    cdef Value value
    if is_small_integer(head, size):
        value = make_value(INTEGER * (size != 0), eight_digits(head))
        value.number = <double><int64_t>value.word
        return value
    if not (rule.numbers or rule.times) and is_plain_id(head, size, text[size - 1]):
        return make_value(TEXT, digest(text, size, room))
    return any_text_value(text, size, room, rule)


cdef inline bint is_missing_text(const uint8_t* text, int64_t size) noexcept nogil:
    cdef Rule rule
    memset(&rule, 0, sizeof(Rule))
    return text_value(text, size, size, &rule).kind == MISSING
