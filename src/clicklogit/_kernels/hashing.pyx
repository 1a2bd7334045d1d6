"""Cells to feature hashes to matrix columns, for Arrow batches and for one dict.

Both ways go through `hash_value`, `hash_crosses` and `place_row`. docs/features.md specifies them.
"""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport fabs, floor, log
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

from numpy import float32

from .arrow_cells cimport LARGE_STRING, Source, cell_value, is_valid
from .cell_text cimport CATEGORY, COUNT, TIME, Rule, quick_text_value, suited, text_value
from .cell_value cimport (
    BUCKET,
    HOUR,
    INSTANT,
    INTEGER,
    MISSING,
    ROUNDED,
    TEXT,
    UNREADABLE,
    WEEKDAY,
    Value,
    double_value,
    floor_divide,
    instant_value,
    signed_value,
    single_value,
    wordy_value,
)
from .link cimport link
from .portable cimport inlined_void
from .words cimport GOLDEN, digest, double_bits, mix


cdef enum:
    TABULATED_COUNTS = 4096

cdef struct Fault:
    Py_ssize_t rule  # -1 when there is none
    Py_ssize_t row
    int kind

cdef uint8_t[TABULATED_COUNTS] count_buckets


cdef inline uint64_t squared_log_bucket(double count) noexcept nogil:
    """The buckets of the winning entry in Criteo's 2014 challenge (Juan, Zhuang and Chin)."""
    if count < 3:
        return <uint64_t>count
    cdef double size = log(min(floor(count), 1e39))
    return <uint64_t>(size * size) + 2


for _count in range(TABULATED_COUNTS):
    count_buckets[_count] = <uint8_t>squared_log_bucket(_count)


cdef inline uint64_t count_bucket(Value value) noexcept nogil:
    if (value.kind <= INTEGER) & (value.word < TABULATED_COUNTS):
        return count_buckets[value.word]
    # Both kinds of bucket round to float32 first, so that a float32 copy of a column agrees.
    cdef uint64_t bucket = squared_log_bucket(fabs(<float>value.number))
    return 0 - bucket if value.number < 0 else bucket


cdef inline uint64_t number_bucket(double number, const Rule* rule) noexcept nogil:
    """Four buckets for each doubling of 1 + distance, read off that float's leading bits."""
    cdef double rounded = <float>number
    cdef double distance = (rounded - rule.centre) / rule.scale
    cdef uint64_t bucket = (double_bits(1 + fabs(distance)) >> 50) - 4 * 1023 + 1
    if rounded == 0:
        return 0
    return 0 - bucket if distance < 0 else bucket


cdef inline Value epoch_instant(double ticks) noexcept nogil:
    """Unix time in seconds, or in the first finer unit that puts it before the year 5138."""
    cdef double ticks_a_second = 1
    while ticks_a_second <= 1e9:
        if fabs(ticks) < 1e11 * ticks_a_second:
            return instant_value(<int64_t>floor(ticks / ticks_a_second), 1)
        ticks_a_second *= 1000
    return wordy_value(UNREADABLE, 0)


cdef inline uint64_t feature_hash(const Rule* rule, uint64_t kind, uint64_t word) noexcept nogil:
    return mix((rule.seed + kind * GOLDEN) ^ word)


cdef inline bint split_time(Value value, int64_t* hour, int64_t* weekday) noexcept nogil:
    if value.kind != INSTANT and value.kind < UNREADABLE:
        value = epoch_instant(value.number)
    cdef int64_t hours = floor_divide(<int64_t>value.word, <int64_t>3600 * 1000000)
    cdef int64_t days = floor_divide(hours, 24)
    hour[0], weekday[0] = hours - 24 * days, (days % 7 + 10) % 7  # 1970 began on a Thursday
    return value.kind == INSTANT


cdef inline bint hash_time(
    Value value, const Rule* rule, uint64_t* hashes, Py_ssize_t stride
) noexcept nogil:
    cdef int64_t hour, weekday
    if value.kind <= TEXT:
        hashes[0] = hashes[stride] = feature_hash(rule, value.kind, value.word)
        return True
    cdef bint good = split_time(value, &hour, &weekday)
    hashes[0] = feature_hash(rule, HOUR, hour)
    hashes[stride] = feature_hash(rule, WEEKDAY, weekday)
    return good


cdef inline bint hash_value(
    Value value, const Rule* rule, uint64_t* hashes, Py_ssize_t stride
) noexcept nogil:
    """Write a cell's hash (two for a time), and return whether it suits its column's role."""
    if rule.role == CATEGORY:
        hashes[0] = feature_hash(rule, value.kind, value.word)
        return value.kind < ROUNDED
    value = suited(value, rule.role)
    if rule.role == TIME:
        return hash_time(value, rule, hashes, stride)
    cdef uint64_t bucket = (
        count_bucket(value) if rule.role == COUNT else number_bucket(value.number, rule)
    )
    cdef uint64_t measured = 0 - <uint64_t>(value.kind > TEXT)  # a mask, to spare a branch
    hashes[0] = feature_hash(
        rule,
        (BUCKET & measured) | (value.kind & ~measured),
        (bucket & measured) | (value.word & ~measured),
    )
    return value.kind != INSTANT and value.kind < UNREADABLE


cdef inline inlined_void hash_quick_strings(
    Source source, Rule rule, int role, bint large, Py_ssize_t start, Py_ssize_t n_rows,
    uint64_t* hashes, Py_ssize_t* done,
) noexcept nogil:
    """Hash on from row `done`, up to the first cell that needs `cell_value`.

    `role` is a constant in each call, which leaves a loop with few branches.
    """
    cdef const int32_t* narrow = <const int32_t*>source.items + source.offset + start
    cdef const int64_t* wide = <const int64_t*>source.items + source.offset + start
    cdef Py_ssize_t row = done[0]
    cdef int64_t first, last
    cdef Value value
    rule.role = role
    while row < n_rows:
        first = wide[row] if large else narrow[row]
        last = wide[row + 1] if large else narrow[row + 1]
        if not 0 <= first <= last <= source.extent - 8:
            break
        if source.validity:  # a null reads as an empty cell
            last = first + (last - first) * is_valid(&source, source.offset + start + row)
        if not quick_text_value(
            <const uint8_t*>(source.text + first), last - first, last - first + 8, role, &value
        ):
            break
        hash_value(value, &rule, hashes + row, 0)
        row += 1
    done[0] = row


cdef Py_ssize_t hash_column(
    Source source, Rule rule, Py_ssize_t start, Py_ssize_t n_rows, uint64_t* hashes,
    Py_ssize_t stride,
) noexcept nogil:
    """Hash cells up to the first that does not suit the role, and return how many."""
    cdef bint strings = source.layout <= LARGE_STRING and not source.codes
    cdef bint large = source.layout == LARGE_STRING
    cdef Py_ssize_t row = 0
    while row < n_rows:
        if strings and rule.role == CATEGORY:
            hash_quick_strings(source, rule, CATEGORY, large, start, n_rows, hashes, &row)
        elif strings and rule.role == COUNT:
            hash_quick_strings(source, rule, COUNT, large, start, n_rows, hashes, &row)
        if row == n_rows:
            break
        if not hash_value(cell_value(&source, start + row, &rule), &rule, hashes + row, stride):
            break
        row += 1
    return row


cdef Rule rule_from(tuple fields) except *:
    cdef Rule rule
    cdef bytes name
    name, rule.role, rule.spelling, rule.centre, rule.scale, rule.exact_below = fields
    rule.seed = digest(name, len(name), len(name))
    return rule


def read_values(
    const int64_t[::1] source, tuple rule, uint8_t[::1] kinds, uint64_t[::1] words,
    double[::1] numbers,
):
    """Write what each cell of a column means, up to the first that cannot be read.

    Return the number of cells read.
    """
    cdef Rule reading = rule_from(rule)
    cdef Value value
    cdef Py_ssize_t row = 0
    with nogil:
        while row < kinds.shape[0]:
            value = cell_value(<const Source*>&source[0], row, &reading)
            kinds[row], words[row], numbers[row] = value.kind, value.word, value.number
            if value.kind >= UNREADABLE:
                break
            row += 1
    return row


def clock(int kind, uint64_t word, double number):
    """The hour and the weekday (Monday is 0) of a value that `read_values` gave for a time."""
    cdef int64_t hour, weekday
    split_time(Value(kind, word, number), &hour, &weekday)
    return hour, weekday


def count_columns(const int32_t[::1] indices, uint16_t[::1] counts):
    """Add to each column's count, which stops at 65,535."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(indices.shape[0]):
            counts[indices[i]] += counts[indices[i]] != 65535


@cython.final
@cython.auto_pickle(False)
cdef class Plan:
    """A recipe as the kernels read it. Nothing in it changes, so threads may share it.

    A row's features are its rules' (two for a time), then its crosses'. Each row of `crosses`
    lists the features that it joins, and ends with -1. `kept` is a bitmap of columns, or empty.
    """

    cdef Rule* rules
    cdef Py_ssize_t n_rules
    cdef const int32_t[:, ::1] crosses
    cdef const uint8_t[::1] kept
    cdef int shift
    cdef readonly Py_ssize_t n_features, n_stamps

    def __cinit__(self, list rules, const int32_t[:, ::1] crosses, const uint8_t[::1] kept,
                  int bits):
        cdef Py_ssize_t i
        self.n_rules, self.crosses, self.kept, self.shift = len(rules), crosses, kept, 64 - bits
        self.rules = <Rule*>PyMem_Calloc(self.n_rules + 1, sizeof(Rule))
        if not self.rules:
            raise MemoryError
        self.n_features = self.n_rules + crosses.shape[0]
        for i in range(self.n_rules):
            self.rules[i] = rule_from(rules[i])
            self.n_features += self.rules[i].role == TIME
        self.n_stamps = 64
        while self.n_stamps < 128 * self.n_features:
            self.n_stamps *= 2

    def __dealloc__(self):
        PyMem_Free(self.rules)

    cdef void hash_crosses(self, uint64_t* hashes, Py_ssize_t stride,
                           Py_ssize_t n_rows) noexcept nogil:
        cdef uint64_t* joined = hashes + (self.n_features - self.crosses.shape[0]) * stride
        cdef const uint64_t* left
        cdef const uint64_t* right
        cdef const int32_t* member
        cdef Py_ssize_t cross, row
        for cross in range(self.crosses.shape[0]):
            member = &self.crosses[cross, 0]
            left = hashes + member[0] * stride
            while member[1] >= 0:
                member += 1
                right = hashes + member[0] * stride
                for row in range(n_rows):
                    joined[row] = mix(left[row] * GOLDEN + right[row])
                left = joined
            joined += stride

    cdef inline Py_ssize_t place_row(
        self, const uint64_t* hashes, Py_ssize_t stride, uint16_t* stamps, uint16_t stamp,
        int32_t* indices,
    ) noexcept nogil:
        """Write a row's distinct kept columns, and return how many.

        A column can be a repeat only if its low bits already carry this row's stamp.
        """
        cdef const uint8_t* kept = &self.kept[0] if self.kept.shape[0] else NULL
        cdef Py_ssize_t feature, earlier, size = 0, low_bits = self.n_stamps - 1
        cdef int shift = self.shift
        cdef int32_t index
        for feature in range(self.n_features):
            index = <int32_t>(hashes[feature * stride] >> shift)
            if kept and not kept[index >> 3] >> (index & 7) & 1:
                continue
            indices[size] = index
            if stamps[index & low_bits] == stamp:
                earlier = 0
                while indices[earlier] != index:
                    earlier += 1
                if earlier < size:
                    continue
            stamps[index & low_bits] = stamp
            size += 1
        return size

    cdef Fault hash_block(self, const Source* sources, Py_ssize_t start, Py_ssize_t n_rows,
                          uint64_t* hashes, Py_ssize_t stride) noexcept nogil:
        cdef Py_ssize_t i, row
        cdef uint64_t* out = hashes
        for i in range(self.n_rules):
            row = start + hash_column(sources[i], self.rules[i], start, n_rows, out, stride)
            if row < start + n_rows:
                return Fault(i, row, cell_value(sources + i, row, self.rules + i).kind)
            out += stride * (1 + (self.rules[i].role == TIME))
        self.hash_crosses(hashes, stride, n_rows)
        return Fault(-1, 0, 0)

    def hash_rows(self, const int64_t[:, ::1] sources, uint64_t[:, ::1] hashes):
        """Fill `hashes[feature, row]`. Return None, or the rule, row and kind of a bad cell."""
        cdef Py_ssize_t n_rows = hashes.shape[1]
        cdef Fault fault
        with nogil:
            fault = self.hash_block(<const Source*>&sources[0, 0], 0, n_rows, &hashes[0, 0], n_rows)
        return None if fault.rule < 0 else (fault.rule, fault.row, fault.kind)

    def encode_rows(self, const int64_t[:, ::1] sources, uint64_t[:, ::1] hashes,
                    uint16_t[::1] stamps, int64_t[::1] indptr, int32_t[::1] indices):
        """Write CSR rows from `indices[indptr[0]]` on, and return what `hash_rows` does.

        `hashes` is room for a block of rows, which is written by column and read by row.
        """
        cdef Py_ssize_t n_rows = indptr.shape[0] - 1, block = hashes.shape[1], start = 0, stop, row
        cdef Fault fault = Fault(-1, 0, 0)
        with nogil:
            while start < n_rows:
                stop = min(start + block, n_rows)
                fault = self.hash_block(
                    <const Source*>&sources[0, 0], start, stop - start, &hashes[0, 0], block
                )
                if fault.rule >= 0:
                    break
                for row in range(start, stop):
                    indptr[row + 1] = indptr[row] + self.place_row(
                        &hashes[0, row - start], block, &stamps[0], <uint16_t>(row + 1),
                        &indices[indptr[row]],
                    )
                start = stop
        return None if fault.rule < 0 else (fault.rule, fault.row, fault.kind)


@cython.final
@cython.auto_pickle(False)
cdef class RowModel:
    """A plan and its weights, for one row of Python objects at a time.

    `simplify` turns an unusual object into a built-in one. `refuse(rule, kind, cell)` makes the
    exception for a cell that does not suit its role.
    """

    cdef Plan plan
    cdef const double[:, ::1] coef
    cdef const double[::1] intercept
    cdef object simplify, refuse

    def __cinit__(self, Plan plan not None, coef, intercept, simplify, refuse):
        self.plan, self.coef, self.intercept = plan, coef, intercept
        self.simplify, self.refuse = simplify, refuse

    def probabilities(self, tuple cells, double offset):
        """The click probability, or a list for more than two classes. A cell for each rule."""
        cdef Py_ssize_t i, c, size = self.plan.n_features, n_scores = self.intercept.shape[0]
        cdef double* scores = <double*>PyMem_Calloc(
            8 * n_scores + 12 * size + 2 * self.plan.n_stamps, 1
        )
        if not scores:
            raise MemoryError
        cdef uint64_t* hashes = <uint64_t*>(scores + n_scores)
        cdef int32_t* indices = <int32_t*>(hashes + size)
        cdef double score
        try:
            self.hash_cells(cells, hashes)
            size = self.plan.place_row(hashes, 1, <uint16_t*>(indices + size), 1, indices)
            for c in range(n_scores):
                score = self.intercept[c] + offset
                for i in range(size):
                    score += self.coef[indices[i], c]
                scores[c] = score
            link(scores, n_scores, 0)
            return scores[0] if n_scores == 1 else [scores[c] for c in range(n_scores)]
        finally:
            PyMem_Free(scores)

    cdef int hash_cells(self, tuple cells, uint64_t* hashes) except -1:
        cdef uint64_t* out = hashes
        cdef const Rule* rule
        cdef Value value
        cdef Py_ssize_t i
        for i in range(self.plan.n_rules):
            rule = self.plan.rules + i
            value = object_value(cells[i], rule, self.simplify)
            if not hash_value(value, rule, out, 1):
                raise self.refuse(i, value.kind, cells[i])
            out += 1 + (rule.role == TIME)
        self.plan.hash_crosses(hashes, 1, 1)
        return 0


cdef Value object_value(cell, const Rule* rule, simplify) except *:
    cdef Py_ssize_t size
    cdef const char* text
    cdef int overflow
    cdef int64_t integer
    if type(cell) is str:
        text = PyUnicode_AsUTF8AndSize(cell, &size)
        return text_value(<const uint8_t*>text, size, size, rule)
    if cell is None:
        return wordy_value(MISSING, 0)
    if isinstance(cell, int):
        integer = PyLong_AsLongLongAndOverflow(cell, &overflow)
        return object_value(str(int(cell)), rule, simplify) if overflow else signed_value(integer)
    if isinstance(cell, float):
        return double_value(cell, rule.exact_below)
    if isinstance(cell, bytes):
        return text_value(<bytes>cell, len(cell), len(cell), rule)
    if type(cell) is float32:
        return single_value(cell, rule.exact_below, rule.role == CATEGORY)
    if simplify is None:
        return wordy_value(UNREADABLE, 0)
    return object_value(simplify(cell), rule, None)
