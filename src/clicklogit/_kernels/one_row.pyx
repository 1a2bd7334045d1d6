"""Probabilities for rows of Python objects, by the steps that a batch takes."""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.tuple cimport PyTuple_GetItem
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_GetLength
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

from numpy import float32

from .cell_text cimport text_value
from .cell_time cimport apply_time_format
from .cell_value cimport double_value, signed_value, single_value, make_value
from .cells cimport MISSING, UNREADABLE, Rule, Value
from .link cimport both_sigmoids, link
from .numbering cimport without_repeats
from .portable cimport prefetch, wide_void
from .terms cimport LINEAR, Plan, Steps, Tally, Term, Transform
from .transforms cimport (
    column_of,
    count_unparseable,
    cross_block,
    crossed_key,
    derive_value,
    is_refused,
    is_unparseable,
    linear_value,
    look_up,
    prefetch_slot,
    table_key,
    transform_key,
    value_key,
)
from .words cimport siphash


cdef wide_void write_table_keys(
    const Steps* steps, const uint64_t* keys, uint64_t* table_keys
) noexcept nogil:
    """The `table_key` of each term that a row has once. Digests are quickest side by side."""
    cdef Py_ssize_t t, n_terms = steps.n_single
    cdef const Term* terms = steps.terms
    if n_terms and terms[0].span:
        for t in range(n_terms):
            table_keys[t] = table_key(terms + t, keys[terms[t].slot])
        return
    for t in range(n_terms):
        table_keys[t] = keys[terms[t].slot] or terms[t].average
    for t in range(n_terms):
        table_keys[t] = siphash(table_keys[t])


@cython.final
@cython.auto_pickle(False)
cdef class RowModel:
    """A plan and its weights. A row is a tuple with the cells of the columns, lists last.

    `cells` does what is rare, in Python: see `_features/row_scorer.py`. `n_stamps` is 0 if no two
    terms can share a column.
    """

    cdef Plan plan
    cdef const double[:, ::1] coef
    cdef const double[::1] intercept
    cdef Py_ssize_t n_lists, n_terms, n_stamps
    cdef object cells

    def __cinit__(self, Plan plan not None, coef, intercept, n_lists, n_terms, n_stamps, cells):
        self.plan, self.coef, self.intercept, self.cells = plan, coef, intercept, cells
        self.n_lists, self.n_terms, self.n_stamps = n_lists, n_terms, n_stamps

    def probabilities(self, tuple row, double offset):
        """The click probability, or a list for more than two classes."""
        cdef Py_ssize_t c, n_scores = self.intercept.shape[0]
        cdef double* scores = self.new_room()
        try:
            self.score(row, offset, scores, NULL, 0)
            link(scores, n_scores, 0)
            return scores[0] if n_scores == 1 else [scores[c] for c in range(n_scores)]
        finally:
            PyMem_Free(scores)

    def write_probabilities(
        self, list rows, const double[::1] offsets, double[:, ::1] out, int64_t[:, ::1] tallies
    ):
        """Write each class's probability for each row, and a `Tally` for each column."""
        cdef Py_ssize_t i, c, n_scores = self.intercept.shape[0]
        cdef double* scores = self.new_room()
        try:
            for i in range(out.shape[0]):
                self.score(rows[i], offsets[i], scores, <Tally*>&tallies[0, 0], i)
                if n_scores == 1:
                    both_sigmoids(scores[0], &out[i, 0])
                    continue
                link(scores, n_scores, 0)
                for c in range(n_scores):
                    out[i, c] = scores[c]
        except ValueError as error:
            error.row = i
            raise
        finally:
            PyMem_Free(scores)

    cdef double* new_room(self) except NULL:
        """For a row's scores, then its keys, those of the table, its columns and the stamps."""
        cdef Py_ssize_t size = self.intercept.shape[0] + self.plan.n_slots + 2 * self.n_terms
        cdef double* room = <double*>PyMem_Calloc(8 * size + 2 * self.n_stamps, 1)
        if not room:
            raise MemoryError
        return room

    cdef int score(
        self, tuple row, double offset, double* scores, Tally* tallies, int64_t number
    ) except -1:
        cdef const Steps* steps = &self.plan.steps
        cdef Py_ssize_t t, c, size = 0, n_scores = self.intercept.shape[0]
        cdef uint64_t* keys = <uint64_t*>(scores + n_scores)
        cdef uint64_t* table_keys = keys + self.plan.n_slots
        cdef int32_t* columns = <int32_t*>(table_keys + self.n_terms)
        if len(row) < steps.n_with_cells + self.n_lists:
            raise ValueError("a row needs a cell for each column")
        for c in range(n_scores):
            scores[c] = self.intercept[c] + offset
        self.read(row, keys, scores, tallies, number)
        cross_block(steps, keys, 1, 1)
        write_table_keys(steps, keys, table_keys)
        if steps.table.slots:
            for t in range(steps.n_single):
                prefetch_slot(steps, table_keys[t])
        for t in range(steps.n_single):
            columns[size] = look_up(steps, table_keys[t]) if steps.table.slots else table_keys[t]
            prefetch(&self.coef[max(columns[size], 0), 0])
            size += columns[size] >= 0
        if self.n_lists:
            for column in self.list_columns(row, keys).union([columns[t] for t in range(size)]):
                self.add(column, 1, scores)
            return 0
        if self.n_stamps:
            size = without_repeats(
                columns, size, <uint16_t*>(columns + self.n_terms), self.n_stamps,
                <uint16_t>(number + 1),
            )
        if n_scores > 1:
            for t in range(size):
                self.add(columns[t], 1, scores)
            return 0
        cdef double total = 0
        for t in range(size):
            total += self.coef[columns[t], 0]
        scores[0] += total
        return 0

    cdef inline void add(self, Py_ssize_t column, double x, double* scores) noexcept:
        cdef Py_ssize_t c
        for c in range(self.intercept.shape[0]):
            scores[c] += self.coef[column, c] * x

    cdef int read(
        self, tuple row, uint64_t* keys, double* scores, Tally* tallies, int64_t number
    ) except -1:
        """Write the keys of the single cells, and add the linear terms."""
        cdef const Steps* steps = &self.plan.steps
        cdef const Transform* transform = steps.transforms
        cdef const Rule* rule
        cdef Value value
        cdef Py_ssize_t i
        for i in range(steps.n_columns):
            rule = steps.rules + i
            if i < steps.n_with_cells:
                self.read_cell(i, <object>PyTuple_GetItem(row, i), &value)
            else:
                value = derive_value(steps, i, keys, 1)
            if tallies:
                tallies[i].n_missing += value.kind == MISSING
                if is_unparseable(value, rule):
                    count_unparseable(tallies + i, number)
            elif is_unparseable(value, rule):
                self.cells.warn(i)
            while transform < steps.transforms + steps.first_transforms[i + 1]:
                if transform.method == LINEAR:
                    self.add(transform.slot, linear_value(value, transform), scores)
                else:
                    keys[transform.slot] = transform_key(value, transform, rule, steps.edges)
                transform += 1
        return 0

    cdef set list_columns(self, tuple row, const uint64_t* keys):
        """The columns of the terms that have a list in them. Those transforms are the last."""
        cdef const Steps* steps = &self.plan.steps
        cdef const Transform* transform = steps.transforms + steps.first_transforms[steps.n_columns]
        cdef const Term* term
        cdef Py_ssize_t i, k
        cdef uint64_t left, right
        cdef Value value
        by_slot, found = {}, set()
        for i in range(steps.n_columns, steps.n_columns + self.n_lists):
            by_slot[transform.slot] = item_keys = []
            for item in self.cells.items(i, row[i - steps.n_columns + steps.n_with_cells]):
                self.read_cell(i, item, &value)
                item_keys.append(value_key(value, transform, steps.rules + i, steps.edges))
            transform += 1
        for i in range(steps.n_single, self.n_terms):
            term = steps.terms + i
            slots = [term.members[k] for k in range(term.size)]
            lists = [by_slot.get(slot, [keys[slot]]) for slot in slots]
            self.cells.check_cross(lists)
            joined = lists[0]
            for others in lists[1:]:
                joined = [crossed_key(left, right) for left in joined for right in others]
            found.update([column_of(steps, term, left) for left in joined])
        found.discard(-1)
        return found

    cdef inline int read_cell(self, Py_ssize_t column, cell, Value* value) except -1:
        """The usual cells come first, and cost no check for an exception."""
        cdef const Rule* rule = self.plan.steps.rules + column
        cdef Py_ssize_t size
        cdef const char* text
        cdef int overflow = 0
        cdef bint done = True
        if type(cell) is str:
            text = PyUnicode_AsUTF8AndSize(cell, &size)
            done = size == PyUnicode_GetLength(cell) and not rule.needs_rewriting
            value[0] = text_value(<const uint8_t*>text, size, size, rule)
        elif type(cell) is int:
            value[0] = signed_value(PyLong_AsLongLongAndOverflow(cell, &overflow))
        elif cell is None:
            value[0] = make_value(MISSING, 0)
        elif type(cell) is float:
            value[0] = double_value(cell, rule.exact_below)
        else:
            done = False
        if overflow or not done:
            is_number = isinstance(cell, (int, float)) or type(cell) is float32
            value[0] = plain_value(cell if is_number else self.cells.prepare(column, cell), rule)
        value[0] = apply_time_format(value[0], rule)
        if is_refused(value[0], rule):
            raise self.cells.error(column, value.kind, cell)
        return 0


cdef Value plain_value(cell, const Rule* rule) except *:
    """The value of None, a number, or text that needs no more rewriting."""
    cdef Py_ssize_t size
    cdef const char* text
    cdef int overflow
    cdef int64_t integer
    if type(cell) is str:
        text = PyUnicode_AsUTF8AndSize(cell, &size)
        return text_value(<const uint8_t*>text, size, size, rule)
    if cell is None:
        return make_value(MISSING, 0)
    if isinstance(cell, int):
        integer = PyLong_AsLongLongAndOverflow(cell, &overflow)
        return plain_value(str(int(cell)), rule) if overflow else signed_value(integer)
    if isinstance(cell, float):
        return double_value(cell, rule.exact_below)
    if isinstance(cell, bytes):
        return text_value(<bytes>cell, len(cell), len(cell), rule)
    if type(cell) is float32:
        return single_value(cell, rule.exact_below, rule.exact)
    return make_value(UNREADABLE, 0)
