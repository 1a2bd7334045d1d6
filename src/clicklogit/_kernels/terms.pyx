"""From Arrow columns to keys, and to rows of ones."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t

from .arrow_cells cimport cell_value
from .cell_value cimport is_number
from .cells cimport BUCKET, LARGE_STRING, MISSING, Rule, Source, Value
from .derived cimport Entry
from .numbering cimport view_table, without_repeats
from .portable cimport wide_void
from .short_cells cimport MOST_BLOCK_ROWS, UNREAD, Values, read_short_cells, start_of, value_at
from .transforms cimport (
    count_unparseable,
    cross_block,
    crossed_key,
    derive_value,
    feature_key,
    hashed_column,
    is_inexact,
    is_refused,
    is_unparseable,
    kind_key,
    linear_value,
    look_up,
    prefetch_slot,
    transform_key,
    value_key,
)
from .words cimport digest, siphash


cdef enum:
    MOST_EDGES = 1023  # as `Transform` checks


cdef struct Block:  # where the transforms of some rows go
    Py_ssize_t start
    Py_ssize_t n_rows
    uint64_t* keys
    Py_ssize_t stride
    float* dense
    Tally* tallies  # for each column


cdef struct Refusal:
    Py_ssize_t column  # -1 when there is none
    Py_ssize_t row
    int kind


cdef wide_void read_values(
    Source source, Py_ssize_t start, Py_ssize_t n_rows, const Rule* rule, Values* values
) noexcept nogil:
    cdef Py_ssize_t row
    cdef int64_t unread = 0
    cdef Value value
    cdef bint short = (
        source.layout <= LARGE_STRING and not source.codes and not rule.times and source.extent >= 8
        and <uint64_t>start_of(source, start + n_rows) - <uint64_t>start_of(source, start)
        <= <uint64_t>(9 * n_rows)
    )
    if short and rule.numbers:
        read_short_cells(source, start, n_rows, False, values)
    elif short:
        read_short_cells(source, start, n_rows, True, values)
    for row in range(n_rows if short else 0):
        unread |= values.kinds[row]
    values.all_plain = short and unread != UNREAD
    for row in range(0 if values.all_plain else n_rows):
        if not short or values.kinds[row] == UNREAD:
            value = cell_value(&source, start + row, rule)
            values.kinds[row], values.words[row] = value.kind, value.word
            values.numbers[row] = value.number


cdef void derive_values(
    const Steps* steps, Py_ssize_t column, Block block, Values* values
) noexcept nogil:
    cdef Py_ssize_t row
    cdef Value value
    for row in range(block.n_rows):
        value = derive_value(steps, column, block.keys + row, block.stride)
        values.kinds[row], values.words[row] = value.kind, value.word
        values.numbers[row] = value.number
    values.all_plain = True


cdef wide_void count_missing(const Values* values, Py_ssize_t n_rows, Tally* tally) noexcept nogil:
    cdef Py_ssize_t row
    cdef int64_t n_missing = 0
    for row in range(n_rows):
        n_missing += values.kinds[row] == <int64_t>MISSING
    tally.n_missing += n_missing


cdef wide_void write_values(
    const Values* values, Py_ssize_t n_rows, Transform transform, const Rule* rule,
    const float* edges, uint64_t* keys,
) noexcept nogil:
    """As `value_key`. Text and whole numbers are hashed in vectors."""
    cdef Py_ssize_t row
    cdef int64_t n_inexact = 0
    for row in range(n_rows):
        keys[row] = kind_key(values.kinds[row], values.words[row], &transform)
        n_inexact += is_inexact(values.kinds[row])
    if transform.n_edges or (n_inexact and not rule.exact):
        for row in range(n_rows):
            keys[row] = value_key(value_at(values, row), &transform, rule, edges)


cdef wide_void write_buckets(
    const Values* values, Py_ssize_t n_rows, Transform transform, const float* edges,
    uint64_t* keys,
) noexcept nogil:
    """As `transform_key`. Vectors compare many rows with every edge sooner than they search."""
    cdef float[MOST_BLOCK_ROWS] numbers
    cdef int32_t[MOST_BLOCK_ROWS] buckets
    cdef uint64_t[MOST_EDGES + 2] by_bucket  # that of no number first
    cdef Py_ssize_t row, k = 0
    cdef int32_t counted
    edges += transform.first_edge
    for row in range(n_rows):
        numbers[row], buckets[row] = <float>values.numbers[row], 1
    # There are 2^n - 1 edges, and the padding is NaN, which no number reaches.
    while k + 3 <= transform.n_edges and edges[k] == edges[k]:
        for row in range(n_rows):
            counted = (numbers[row] >= edges[k]) + (numbers[row] >= edges[k + 1])
            buckets[row] += counted + (numbers[row] >= edges[k + 2])
        k += 3
    if k + 1 == transform.n_edges:
        for row in range(n_rows):
            buckets[row] += numbers[row] >= edges[k]
        k += 1
    by_bucket[0] = transform.missing
    for row in range(k + 1):
        by_bucket[row + 1] = feature_key(transform.seed, BUCKET, row)
    for row in range(n_rows):
        buckets[row] *= is_number(value_at(values, row))
    for row in range(n_rows):
        keys[row] = by_bucket[buckets[row]]


cdef Refusal read_column(
    const Steps* steps, Py_ssize_t column, const Source* sources, Block block
) noexcept nogil:
    cdef Values values
    cdef Value value
    cdef const Rule* rule = steps.rules + column
    cdef const Transform* transform
    cdef uint64_t* keys
    cdef Py_ssize_t k, row, n_rows = block.n_rows
    if column < steps.n_with_cells:
        read_values(sources[column], block.start, n_rows, rule, &values)
    else:
        derive_values(steps, column, block, &values)
    for row in range(0 if values.all_plain else n_rows):
        value = value_at(&values, row)
        if is_refused(value, rule):
            return Refusal(column, block.start + row, value.kind)
        if is_unparseable(value, rule):
            count_unparseable(block.tallies + column, block.start + row)
    if rule.numbers != rule.times:
        count_missing(&values, n_rows, block.tallies + column)
    for k in range(steps.first_transforms[column], steps.first_transforms[column + 1]):
        transform = steps.transforms + k
        if transform.method == LINEAR:
            for row in range(n_rows):
                value = value_at(&values, row)
                block.dense[row * steps.n_dense + transform.slot] = linear_value(value, transform)
            continue
        keys = block.keys + transform.slot * block.stride
        if transform.method == VALUE:
            write_values(&values, n_rows, transform[0], rule, steps.edges, keys)
        elif transform.method == BUCKETS:
            write_buckets(&values, n_rows, transform[0], steps.edges, keys)
        else:
            for row in range(n_rows):
                value = value_at(&values, row)
                keys[row] = transform_key(value, transform, rule, steps.edges)
    return Refusal(-1, 0, 0)


cdef Refusal read_block(const Steps* steps, const Source* sources, Block block) noexcept nogil:
    cdef Refusal refusal = Refusal(-1, 0, 0)
    cdef Py_ssize_t column
    for column in range(steps.n_columns):
        refusal = read_column(steps, column, sources, block)
        if refusal.column >= 0:
            return refusal
    cross_block(steps, block.keys, block.stride, block.n_rows)
    return refusal


cdef enum:
    # The keys whose slots are fetched from memory together.
    LOOKUPS = 64


cdef wide_void write_table_keys(Term term, uint64_t* keys, Py_ssize_t n_rows) noexcept nogil:
    """As `table_key`, in loops that become vector instructions."""
    cdef Py_ssize_t row
    if term.span:
        for row in range(n_rows):
            keys[row] = hashed_column(&term, keys[row]) if keys[row] else term.average
        return
    for row in range(n_rows):
        keys[row] = keys[row] if keys[row] else term.average
    for row in range(n_rows):
        keys[row] = siphash(keys[row])


cdef void look_up_all(
    const Steps* steps, Term term, const uint64_t* keys, Py_ssize_t n_keys, int32_t* columns
) noexcept nogil:
    cdef uint64_t[LOOKUPS] table_keys
    cdef Py_ssize_t i, size, first = 0
    while first < n_keys:
        size = min(n_keys - first, <Py_ssize_t>LOOKUPS)
        for i in range(size):
            table_keys[i] = keys[first + i]
        write_table_keys(term, table_keys, size)
        for i in range(size):
            prefetch_slot(steps, table_keys[i])
        for i in range(size):
            columns[first + i] = look_up(steps, table_keys[i])
        first += size


cdef void place_block(
    Steps steps, Block block, uint16_t* stamps, Py_ssize_t n_stamps, int64_t* indptr,
    int32_t* indices,
) noexcept nogil:
    cdef Py_ssize_t row, t, size
    cdef int32_t* out
    cdef uint64_t* keys
    for t in range(steps.n_single):
        keys = block.keys + steps.terms[t].slot * block.stride
        write_table_keys(steps.terms[t], keys, block.n_rows)
    for row in range(block.n_rows):
        out, size, keys = indices + indptr[row], 0, block.keys + row
        if not steps.table.slots:
            size = steps.n_single
            for t in range(size):
                out[t] = <int32_t>keys[steps.terms[t].slot * block.stride]
        else:
            for t in range(steps.n_single if row + 1 < block.n_rows else 0):
                prefetch_slot(&steps, keys[steps.terms[t].slot * block.stride + 1])
            for t in range(steps.n_single):
                out[size] = look_up(&steps, keys[steps.terms[t].slot * block.stride])
                size += out[size] >= 0
        if n_stamps:
            size = without_repeats(out, size, stamps, n_stamps, <uint16_t>(block.start + row + 1))
        indptr[row + 1] = indptr[row] + size


def seed_of(bytes name):
    return digest(name, len(name), len(name))


def missing_key(uint64_t seed):
    return feature_key(seed, MISSING, 0)


def digest_keys(uint64_t[::1] keys):
    """Replace each key by its one-way digest."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(keys.shape[0]):
            keys[i] = siphash(keys[i])


def cross_keys(uint64_t[::1] left, const uint64_t[::1] right):
    """Replace each of `left` by the key of its cross with `right`'s."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(min(left.shape[0], right.shape[0])):
            left[i] = crossed_key(left[i], right[i])


@cython.auto_pickle(False)
cdef class Plan:
    """Holds the `Steps` of `terms.pxd`, from a dict for each struct. Threads may share it."""

    def __cinit__(
        self, list rules, const int32_t[::1] first_transforms, list transforms,
        const float[::1] edges, list terms, Py_ssize_t n_single, Py_ssize_t n_dense,
        Py_ssize_t n_slots, const uint64_t[:, ::1] slots,
    ):
        cdef Py_ssize_t i
        room = [
            bytearray(len(rules) * sizeof(Rule) + 8),
            bytearray(len(transforms) * sizeof(Transform) + 8),
            bytearray(len(terms) * sizeof(Term) + 8),
        ]
        cdef Rule* rule_structs = <Rule*><char*>room[0]
        cdef Transform* transform_structs = <Transform*><char*>room[1]
        cdef Term* term_structs = <Term*><char*>room[2]
        for i in range(len(rules)):
            rule_structs[i] = rules[i]
        for i in range(len(transforms)):
            transform_structs[i] = transforms[i]
        for i in range(len(terms)):
            term_structs[i] = terms[i]
        self.buffers, self.n_slots = (room, first_transforms, edges, slots), n_slots
        self.steps.rules = rule_structs
        self.steps.transforms = transform_structs
        self.steps.terms = term_structs
        self.steps.first_transforms, self.steps.edges = &first_transforms[0], &edges[0]
        self.steps.n_single, self.steps.n_dense = n_single, n_dense
        self.steps.n_columns = self.steps.n_with_cells = first_transforms.shape[0] - 1
        if slots is not None:
            self.steps.table = view_table(slots)

    def set_derivations(
        self, const int32_t[:, ::1] derivations, const uint64_t[:, ::1] slots,
        const double[:, ::1] entries, double time, double unit,
    ):
        """Derive the last columns, each by a row that is a `Derivation`, from this history."""
        self.buffers += (derivations, slots, entries)
        self.steps.derivations = <const Derivation*>&derivations[0, 0]
        self.steps.n_with_cells = self.steps.n_columns - derivations.shape[0]
        self.steps.history = History(view_table(slots), <const Entry*>&entries[0, 0], time, unit)

    def read_rows(
        self, const int64_t[:, ::1] sources, uint64_t[:, ::1] keys, float[:, ::1] dense,
        int64_t[:, ::1] tallies, uint16_t[::1] stamps=None, int64_t[::1] indptr=None,
        int32_t[::1] indices=None,
    ):
        """Fill `keys[slot, row]` and `dense`. Return None, or a bad cell's column, row and kind.

        With `indptr`, write CSR rows from `indices[indptr[0]]` on; `keys` is then only room for a
        block of rows. `stamps` is empty if no two of a row's terms can share a column.
        """
        cdef Py_ssize_t n_rows = dense.shape[0], stride = keys.shape[1]
        cdef Block block = Block(0, 0, &keys[0, 0], stride, NULL, <Tally*>&tallies[0, 0])
        cdef Refusal refusal = Refusal(-1, 0, 0)
        cdef bint placing = indptr is not None
        with nogil:
            while block.start < n_rows and refusal.column < 0:
                block.n_rows = min(n_rows - block.start, stride, MOST_BLOCK_ROWS)
                block.keys = &keys[0, 0 if placing else block.start]
                block.dense = <float*>&dense[block.start, 0]
                refusal = read_block(&self.steps, <const Source*>&sources[0, 0], block)
                if placing and refusal.column < 0:
                    place_block(
                        self.steps, block, &stamps[0], stamps.shape[0], &indptr[block.start],
                        &indices[0],
                    )
                block.start += block.n_rows
        return None if refusal.column < 0 else (refusal.column, refusal.row, refusal.kind)

    def find_columns(self, Py_ssize_t term, const uint64_t[::1] keys, int32_t[::1] columns):
        """Write the matrix column of each of a term's keys, or -1."""
        cdef Py_ssize_t i, n_keys = keys.shape[0]
        with nogil:
            if self.steps.table.slots:
                look_up_all(&self.steps, self.steps.terms[term], &keys[0], n_keys, &columns[0])
            else:
                for i in range(n_keys):
                    columns[i] = <int32_t>hashed_column(self.steps.terms + term, keys[i])
