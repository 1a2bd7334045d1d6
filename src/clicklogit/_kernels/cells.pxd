# What Python and the kernels agree on about cells: their layouts, their rules and their values.

from libc.stdint cimport int64_t, uint64_t


# The numbers up to ROUNDED go into the hash, so saved models depend on them.
cpdef enum Kind:
    MISSING = 0
    TEXT = 1
    INTEGER = 2
    NEGATIVE = 3
    LONG_INTEGER = 4
    FRACTION = 5
    INSTANT = 6
    BUCKET = 7
    HOUR = 8
    WEEKDAY = 9
    ROUNDED = 10  # a number too large, for its digits, to tell one integer from the next
    UNREADABLE = 11
    AMBIGUOUS = 12


cpdef enum Layout:
    STRING
    LARGE_STRING
    STRING_VIEW
    INT64
    UINT64
    FLOAT32
    FLOAT64
    TIMESTAMP


cpdef enum Format:
    PLAIN
    DECIMAL_COMMA
    THOUSANDS_COMMA
    DAY_FIRST
    MONTH_FIRST
    YYYYMMDD
    YYMMDD
    SPREADSHEET


cdef struct Value:
    int kind
    uint64_t word  # with the kind, the value's identity
    double number


cdef struct Rule:  # how a column's cells are parsed; see `Column` in `_features/schema.py`
    bint numbers
    bint times
    int format
    bint exact  # a fraction's digits are hashed
    bint refuses_rounded
    bint decimals_are_text
    bint letter_booleans
    bint na_is_text
    bint needs_rewriting  # in Python, before a text is parsed
    bint verbatim  # keep apart all the texts that some other rule would
    int hash  # its version
    double exact_below


cdef struct Source:  # a row of int64; an address is 0 where there is no such buffer
    int64_t layout
    int64_t offset
    int64_t length
    int64_t validity
    int64_t items  # values, string offsets or string views
    int64_t text  # characters; for views, an (address, size) pair for each buffer
    int64_t extent  # the number of those characters or pairs; a timestamp's ticks a second
    int64_t codes  # for a dictionary, each row's int64 position in it, or -1
