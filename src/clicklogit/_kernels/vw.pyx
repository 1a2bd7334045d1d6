"""The parser of Vowpal Wabbit's text format.

`parse` lists every item (a label, a tag, a feature) with its column and row, and counts what each
column holds. The caller then makes room, and `gather` sorts the items into Arrow's buffers.
"""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

from .decimals cimport is_digit, is_space, read_decimal
from .words cimport all_digits, digest, eight_digits, word_at, zero_padded


cdef extern from "marks.h" nogil:
    unsigned byte_marks "cl_byte_marks"(const uint8_t* text, uint8_t separator, unsigned* unusual)
    int first_mark "cl_first_mark"(unsigned marks)


cpdef enum Error:
    NONE = 0
    BAD_LABEL = 1
    NO_BAR = 2
    BAD_VALUE = 3
    UNNAMED_VALUE = 4
    SCALED_NAMESPACE = 5
    TOO_MANY_COLUMNS = 6
    NO_ROOM = 7


cpdef enum:
    # Bytes after the text, and after the gathered text, so that 16 can be read or written at once.
    PADDING = 16
    # The columns that every row has. A namespace or a feature with a value gets a later one.
    LABEL = 0
    TAG = 1
    IMPORTANCE = 2
    BASE = 3
    N_FIXED = 4
    # The `parent` of a feature with a value is its namespace. Other columns have one of these.
    IS_NAMESPACE = -1
    IS_FIXED = -2


cdef enum:
    TABLE_SIZE = 32768


cdef struct Column:
    uint64_t name_hash
    int32_t parent
    int32_t name_start
    int32_t name_size
    int32_t n_items
    int32_t n_bytes
    int32_t n_rows  # that have an item
    int32_t last_row
    # Set by the caller for `gather`.
    int32_t is_dense  # with a slot for every row, and not only for those with an item
    int32_t first_slot
    int32_t first_item
    int32_t first_byte
    int32_t n_slots


cdef struct Span:
    int32_t start
    int32_t size


cdef union Content:
    Span text
    double number


cdef struct Item:
    int32_t column
    int32_t row
    Content content


cdef struct Parser:
    const uint8_t* text
    const uint8_t* at
    Column* columns
    int32_t n_columns
    int32_t max_columns
    int32_t* table  # of column numbers, by their names' hashes; 0 is free
    Item* next_item
    int32_t row


cdef struct Parsed:
    int64_t n_rows
    int64_t n_columns
    int64_t n_items
    Error error
    int64_t position


# Every scan below stops at a newline, and `parse` makes sure that the text ends with one.

cdef inline bint ends_feature(uint8_t c) noexcept nogil:
    return is_space(c) or c == c'|' or c == c'\n'


cdef inline const uint8_t* name_end(const uint8_t* p) noexcept nogil:
    """The next space, colon, bar or newline."""
    cdef unsigned marks, unused = 0
    while True:
        marks = (
            byte_marks(p, c' ', &unused) | byte_marks(p, c':', &unused)
            | byte_marks(p, c'|', &unused) | byte_marks(p, c'\t', &unused)
            | byte_marks(p, c'\r', &unused)
        )
        if marks:
            return p + first_mark(marks)
        p += 16


cdef inline const uint8_t* read_value(const uint8_t* p, double* value) noexcept nogil:
    """As `read_decimal`. A short whole number is read at once, as its length cannot be guessed."""
    cdef int64_t size = name_end(p) - p
    cdef uint64_t digits = zero_padded(word_at(p, min(size, 8), PADDING), min(size, 8))
    if not (0 < size <= 8 and all_digits(digits)):
        return read_decimal(p, value)
    value[0] = <double><int64_t>eight_digits(digits)
    return p + size


cdef inline int32_t find_column(
    Parser* parser, int32_t namespace, const uint8_t* name, int64_t size
) noexcept nogil:
    """The column of this name, which is added if it is new. -1 if there is no room for it."""
    cdef uint64_t name_hash = digest(name, size, size + PADDING)
    cdef uint64_t slot = name_hash + <uint64_t>namespace * 7919
    cdef int32_t number
    cdef Column* column
    while parser.table[slot % TABLE_SIZE]:
        number = parser.table[slot % TABLE_SIZE]
        column = &parser.columns[number]
        if column.name_hash == name_hash and column.parent == namespace:
            # The hashes of two names of one size, up to eight bytes, always differ.
            if column.name_size == size and (
                size <= 8 or memcmp(parser.text + column.name_start, name, size) == 0
            ):
                return number
        slot += 1
    if parser.n_columns == parser.max_columns:
        return -1
    number = parser.table[slot % TABLE_SIZE] = parser.n_columns
    parser.n_columns += 1
    parser.columns[number] = new_column(name_hash, namespace, name - parser.text, size)
    return number


cdef inline Column new_column(
    uint64_t name_hash, int32_t namespace, int32_t name_start, int32_t name_size
) noexcept nogil:
    return Column(name_hash, namespace, name_start, name_size, 0, 0, 0, -1, 0, 0, 0, 0, 0)


cdef inline Item* add_item(Parser* parser, int32_t number) noexcept nogil:
    cdef Column* column = &parser.columns[number]
    cdef Item* item = parser.next_item
    parser.next_item += 1
    item.column = number
    item.row = parser.row
    column.n_rows += column.last_row != parser.row
    column.last_row = parser.row
    return item


cdef inline void add_number(Parser* parser, int32_t number, double value) noexcept nogil:
    add_item(parser, number).content.number = value


cdef inline void add_text(
    Parser* parser, int32_t number, const uint8_t* start, const uint8_t* end
) noexcept nogil:
    add_item(parser, number).content.text = Span(start - parser.text, end - start)
    parser.columns[number].n_items += 1
    parser.columns[number].n_bytes += end - start


cdef inline Error parse_header(Parser* parser) noexcept nogil:
    """Read `[label [importance [base]]] [tag]`, up to the first bar.

    The last word is the tag if it touches the bar or begins with an apostrophe. As in Vowpal
    Wabbit, whatever comes before a first tab is passed over.
    """
    cdef const uint8_t* p = parser.at
    cdef const uint8_t* bar = p
    cdef const uint8_t* end
    cdef bint has_tab = False
    while bar[0] != c'|':
        if bar[0] == c'\n':
            return NO_BAR
        bar += 1
        if (bar - 1)[0] == c'\t' and not has_tab:
            has_tab = True
            p = bar
    cdef double[3] numbers = [0, 1, 0]
    cdef int n_numbers = 0
    cdef const uint8_t* label = p
    cdef const uint8_t* label_end = p
    cdef const uint8_t* tag = p
    cdef const uint8_t* tag_end = p
    cdef bint has_tag = False
    while True:
        while p[0] == c' ':
            p += 1
        if p == bar:
            break
        parser.at = end = p
        while end < bar and end[0] != c' ':
            end += 1
        if has_tag:
            return BAD_LABEL
        if end == bar or p[0] == c"'":
            has_tag = True
            tag, tag_end = p + (p[0] == c"'"), end
        elif n_numbers == 3 or read_decimal(p, &numbers[n_numbers]) != end:
            return BAD_LABEL
        else:
            if n_numbers == 0:
                label, label_end = p, end
            n_numbers += 1
        p = end
    add_text(parser, LABEL, label, label_end)
    add_text(parser, TAG, tag, tag_end)
    add_number(parser, IMPORTANCE, numbers[1])
    add_number(parser, BASE, numbers[2])
    parser.at = bar
    return NONE


cdef inline Error parse_namespace(Parser* parser) noexcept nogil:
    """Read `|[name[:1]] feature[:value] ...`, up to the next bar or the newline."""
    cdef const uint8_t* start = parser.at + 1
    cdef const uint8_t* p = name_end(start)
    cdef const uint8_t* end
    cdef double value = 0
    cdef int32_t column, namespace = find_column(parser, IS_NAMESPACE, start, p - start)
    if namespace < 0:
        return TOO_MANY_COLUMNS
    if p[0] == c':':
        p = read_decimal(p + 1, &value)
        if p == NULL or value != 1 or not ends_feature(p[0]):
            return SCALED_NAMESPACE
    while is_space(p[0]):
        start = p + 1
        p = name_end(start)
        if p[0] != c':':
            if p > start:
                add_text(parser, namespace, start, p)
            continue
        parser.at = start
        end = read_value(p + 1, &value)
        if end == NULL and not is_digit(p[1 + (p[1] == c'-')]):  # `site:news` is a plain feature
            while not (is_space(p[0]) or p[0] == c'\n'):
                p += 1
            add_text(parser, namespace, start, p)
            continue
        if end == NULL or not ends_feature(end[0]):
            return BAD_VALUE
        if p == start:
            return UNNAMED_VALUE
        column = find_column(parser, namespace, start, p - start)
        if column < 0:
            return TOO_MANY_COLUMNS
        add_number(parser, column, value)
        p = end
    parser.at = p
    return NONE


def item_bytes(int64_t text_size, int64_t n_lines):
    """The room for the items of any text of this size: a feature takes two bytes or more."""
    return sizeof(Item) * (text_size // 2 + N_FIXED * n_lines)


def parse(const uint8_t[::1] text, int64_t n_lines, Column[::1] columns, uint8_t[::1] items):
    """Parse `n_lines` whole lines that are followed by `PADDING` bytes. Blank ones make no row.

    After an error, `position` is that of the bad word.
    """
    cdef Parsed parsed = Parsed(0, 0, 0, NO_ROOM, 0)
    cdef int64_t size = text.shape[0] - PADDING, k
    if not (0 < size <= INT32_MAX and text[size - 1] == c'\n'):
        return parsed
    if items.shape[0] < item_bytes(size, n_lines) or not N_FIXED <= columns.shape[0] < TABLE_SIZE:
        return parsed

    cdef int32_t[TABLE_SIZE] table
    cdef Item* first_item = <Item*>&items[0]
    cdef Parser parser = Parser(
        &text[0], &text[0], &columns[0], N_FIXED, columns.shape[0], &table[0], first_item, 0
    )
    cdef const uint8_t* line
    cdef Error error = NONE
    with nogil:
        for k in range(TABLE_SIZE):
            table[k] = 0
        for k in range(N_FIXED):
            columns[k] = new_column(0, IS_FIXED, 0, 0)
        while parser.at < parser.text + size and parser.row < n_lines and not error:
            line = parser.at
            while is_space(parser.at[0]):
                parser.at += 1
            if parser.at[0] != c'\n':
                parser.at = line
                error = parse_header(&parser)
                while not error and parser.at[0] == c'|':
                    error = parse_namespace(&parser)
                parser.row += 1
            parser.at += not error
    parsed = Parsed(
        parser.row, parser.n_columns, parser.next_item - first_item, error, parser.at - parser.text
    )
    return parsed


def gather(
    const uint8_t[::1] text,
    const uint8_t[::1] items,
    int64_t n_items,
    Column[::1] columns,
    int32_t[::1] slot_rows,
    double[::1] numbers,
    int32_t[::1] list_offsets,
    int32_t[::1] text_offsets,
    uint8_t[::1] data,
):
    """Sort the items that `parse` found by column, into arrays that the columns share.

    A column has `n_slots` + 1 entries from `first_slot` on, in `slot_rows` (which come as -1) and
    in either `numbers` (which come as 0, and add up) or `list_offsets`. Its texts have `n_items` +
    1 `text_offsets` from `first_item` on, and `n_bytes` + `PADDING` of `data` from `first_byte` on.
    """
    cdef const Item* item = <const Item*>&items[0]
    cdef const Item* end = item + n_items
    cdef Column* column
    cdef int64_t k, slot
    cdef int32_t n_slots
    cdef bint is_new_row
    with nogil:
        # The counts start again, and serve as cursors: `n_rows` is that of the slots passed.
        for k in range(columns.shape[0]):
            column = &columns[k]
            column.n_items = column.n_bytes = column.n_rows = 0
            column.last_row = -1
            text_offsets[column.first_item] = 0
        while item < end:
            column = &columns[item.column]
            is_new_row = column.last_row != item.row
            column.last_row = item.row
            n_slots = item.row + 1 if column.is_dense else column.n_rows + is_new_row
            slot = column.first_slot + n_slots - 1
            slot_rows[slot] = item.row
            if column.parent >= 0 or item.column == IMPORTANCE or item.column == BASE:
                # Reading each slot before it is written would wait for memory.
                numbers[slot] = item.content.number + (0 if is_new_row else numbers[slot])
                column.n_rows = n_slots
                item += 1
            else:
                open_slots(column, n_slots, &list_offsets[0])
                item = copy_texts(item, end, column, &text[0], &text_offsets[0], &data[0])
        for k in range(columns.shape[0]):
            open_slots(&columns[k], columns[k].n_slots + 1, &list_offsets[0])


cdef inline const Item* copy_texts(
    const Item* item,
    const Item* end,
    Column* column,
    const uint8_t* text,
    int32_t* text_offsets,
    uint8_t* data,
) noexcept nogil:
    """Append a run of one column's items, which are of one row, and return the item after it."""
    cdef int32_t number = item.column, n_items = column.n_items, n_bytes = column.n_bytes
    cdef Span span
    data += column.first_byte
    text_offsets += column.first_item
    while item < end and item.column == number:
        span = item.content.text
        if span.size <= PADDING:  # a fixed size compiles to a single move
            memcpy(data + n_bytes, text + span.start, PADDING)
        else:
            memcpy(data + n_bytes, text + span.start, span.size)
        n_bytes += span.size
        n_items += 1
        text_offsets[n_items] = n_bytes
        item += 1
    column.n_items = n_items
    column.n_bytes = n_bytes
    return item


cdef inline void open_slots(Column* column, int32_t n_slots, int32_t* list_offsets) noexcept nogil:
    """Begin a list in each new slot, until the column has `n_slots`."""
    while column.n_rows < n_slots:
        list_offsets[column.first_slot + column.n_rows] = column.n_items
        column.n_rows += 1
