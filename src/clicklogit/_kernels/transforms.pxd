# From a value to a transform's key, from keys to a term's, and from that to a matrix column.

from libc.math cimport INFINITY, NAN, fabs, floor, log
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .cell_time cimport as_instant
from .cell_value cimport double_value, floor_divide, integer_value, is_number, make_value
from .cells cimport (
    BUCKET,
    FRACTION,
    HOUR,
    INSTANT,
    MISSING,
    ROUNDED,
    TEXT,
    UNREADABLE,
    WEEKDAY,
    Rule,
    Value,
)
from .derived cimport DIFFERENCE, LAG, Derivation, Entry, days_between, history_value
from .numbering cimport home, slot_of
from .portable cimport prefetch
from .terms cimport (
    BUCKETS,
    COUNT_V1,
    DAY_OF_WEEK,
    HOUR_OF_DAY,
    PLAIN_NUMBER,
    PLAIN_TIME,
    VALUE,
    Steps,
    Tally,
    Term,
    Transform,
)
from .words cimport GOLDEN, double_bits, mix, siphash


cdef inline bint is_refused(Value value, const Rule* rule) noexcept nogil:
    return value.kind >= UNREADABLE or (value.kind == ROUNDED and rule.refuses_rounded)


cdef inline bint is_unparseable(Value value, const Rule* rule) noexcept nogil:
    """Whether a cell of a column of numbers, or of times, is something else."""
    if value.kind == MISSING or rule.numbers == rule.times:
        return False
    return not is_number(value) if rule.numbers else value.kind != INSTANT


cdef inline void count_unparseable(Tally* tally, int64_t row) noexcept nogil:
    if not tally.n_unparseable:
        tally.first_row = row
    tally.n_unparseable += 1


cdef inline uint64_t feature_key(uint64_t seed, uint64_t kind, uint64_t word) noexcept nogil:
    return mix((seed + kind * GOLDEN) ^ word)


cdef inline uint64_t kind_key(
    uint64_t kind, uint64_t word, const Transform* transform
) noexcept nogil:
    cdef uint64_t key = feature_key(transform.seed, kind, word)
    return transform.missing if kind == <uint64_t>MISSING else key


cdef inline uint64_t edges_up_to(float number, const float* edges, int n_edges) noexcept nogil:
    """A binary search with no branch to mispredict."""
    cdef uint64_t below = 0, step = (n_edges + 1) >> 1
    while step:
        below += step * (number >= edges[below + step - 1])
        step >>= 1
    return below


cdef inline uint64_t version1_bucket(double number, const Transform* transform) noexcept nogil:
    """The open-ended buckets of a model file of version 1, in two's complement."""
    cdef double size = fabs(number), distance = (number - transform.centre) / transform.scale
    cdef uint64_t bucket
    if transform.method != COUNT_V1:
        bucket = (double_bits(1 + fabs(distance)) >> 50) - 4 * 1023 + 1 if size else 0
        return 0 - bucket if distance < 0 else bucket
    if size >= 3:
        size = log(min(floor(size), 1e39))
        size = floor(size * size) + 2
    return 0 - <uint64_t>size if number < 0 else <uint64_t>size


cdef inline uint64_t bucket_key(
    double number, const Transform* transform, const float* edges
) noexcept nogil:
    """Numbers are rounded to float32 first, so that a float32 copy of a column agrees."""
    edges += transform.first_edge
    return feature_key(transform.seed, BUCKET, edges_up_to(<float>number, edges, transform.n_edges))


cdef inline bint is_inexact(int64_t kind) noexcept nogil:
    """Whether the value's last bits depend on the type and the file that it came in."""
    return (kind == <int64_t>FRACTION) | (kind == <int64_t>ROUNDED)


cdef inline Value round_inexact(Value value) noexcept nogil:
    """A fraction as float32 has it, and any float that is then whole as an integer."""
    cdef double number = <float>value.number if value.kind == FRACTION else value.number
    if number == floor(number) and fabs(number) < 18446744073709551616.0:
        return integer_value(<uint64_t>fabs(number), number < 0)
    return make_value(value.kind, double_bits(number))


cdef inline uint64_t value_key(
    Value value, const Transform* transform, const Rule* rule, const float* edges
) noexcept nogil:
    if transform.n_edges and is_number(value):
        return bucket_key(value.number, transform, edges)
    if is_inexact(value.kind) and not rule.exact:
        value = round_inexact(value)
    return kind_key(value.kind, value.word, transform)


cdef inline uint64_t transform_key(
    Value value, const Transform* transform, const Rule* rule, const float* edges
) noexcept nogil:
    cdef int64_t hours, days
    cdef int method = transform.method
    if method == VALUE:
        return value_key(value, transform, rule, edges)
    if method == BUCKETS:
        return bucket_key(value.number, transform, edges) if is_number(value) else transform.missing
    if method == PLAIN_NUMBER:
        return double_bits(value.number if is_number(value) else NAN)
    if method == PLAIN_TIME:
        value = as_instant(value, rule.format)
        return double_bits(<double><int64_t>value.word if value.kind == INSTANT else NAN)
    if method == HOUR_OF_DAY or method == DAY_OF_WEEK:
        value = as_instant(value, rule.format)
        if value.kind == INSTANT:
            hours = floor_divide(<int64_t>value.word, <int64_t>3600 * 1000000)
            days = floor_divide(hours, 24)
            if method == HOUR_OF_DAY:
                return feature_key(transform.seed, HOUR, hours - 24 * days)
            return feature_key(transform.seed, WEEKDAY, (days % 7 + 10) % 7)  # 0 was a Thursday
    elif is_number(value):
        return feature_key(transform.seed, BUCKET, version1_bucket(<float>value.number, transform))
    if rule.hash == 1 and value.kind == TEXT:
        return feature_key(transform.seed, TEXT, value.word)
    return transform.missing


cdef inline float linear_value(Value value, const Transform* transform) noexcept nogil:
    """About 0 for an average row, and 0 for a cell that is no number."""
    cdef double number = min(max(<double><float>value.number, transform.low), transform.high)
    if transform.logarithm:
        number = log(number + transform.shift)
    return <float>((number - transform.centre) / transform.scale) if is_number(value) else 0


cdef inline uint64_t crossed_key(uint64_t left, uint64_t right) noexcept nogil:
    return mix(left * GOLDEN + right) * ((left != 0) & (right != 0))


cdef inline double plain_double(uint64_t key) noexcept nogil:
    cdef double number
    memcpy(&number, &key, 8)
    return number


cdef inline Value derive_value(
    const Steps* steps, Py_ssize_t column, const uint64_t* keys, Py_ssize_t stride
) noexcept nogil:
    """A derived column's value, from the keys of one row's cells."""
    cdef const Derivation* derivation = steps.derivations + column - steps.n_with_cells
    cdef double number, time = plain_double(keys[derivation.inputs[0] * stride])
    cdef const Entry* entry = NULL
    cdef uint64_t key = keys[derivation.inputs[1] * stride]
    cdef uint32_t found
    if derivation.measure == DIFFERENCE:
        return double_value(days_between(time, plain_double(key)), INFINITY)
    if derivation.measure != LAG:
        if derivation.n_inputs == 3:
            key = crossed_key(key, keys[derivation.inputs[2] * stride])
        if not key:
            return make_value(MISSING, 0)
        found = slot_of(steps.history.table, siphash(key)).number
        if found:
            entry = steps.history.entries + found - 1
    number = history_value(derivation.measure, entry, time, steps.history.time, steps.history.unit)
    return double_value(number, INFINITY)


cdef inline void cross_block(
    const Steps* steps, uint64_t* keys, Py_ssize_t stride, Py_ssize_t n_rows
) noexcept nogil:
    """Fill in the keys of the crosses that a row has once."""
    cdef const Term* term
    cdef const uint64_t* left
    cdef const uint64_t* right
    cdef uint64_t* joined
    cdef Py_ssize_t t, member, row
    for t in range(steps.n_single):
        term = steps.terms + t
        left, joined = keys + term.members[0] * stride, keys + term.slot * stride
        for member in range(1, term.size):
            right = keys + term.members[member] * stride
            for row in range(n_rows):
                joined[row] = crossed_key(left[row], right[row])
            left = joined


cdef inline uint64_t hashed_column(const Term* term, uint64_t key) noexcept nogil:
    return term.first + ((key >> 32) * <uint32_t>term.span >> 32)


cdef inline uint64_t table_key(const Term* term, uint64_t key) noexcept nogil:
    """A key as a model's table has it: cut down to a hashed column, or else as a one-way digest."""
    if term.span:
        return hashed_column(term, key) if key else term.average
    return siphash(key if key else term.average)


cdef inline void prefetch_slot(const Steps* steps, uint64_t key) noexcept nogil:
    prefetch(steps.table.slots + home(steps.table, key))


cdef inline int32_t look_up(const Steps* steps, uint64_t key) noexcept nogil:
    """The matrix column of a `table_key`, or -1 if it has no weight."""
    cdef int32_t number = slot_of(steps.table, key).number
    return <int32_t>steps.n_dense + number - 1 if number else -1


cdef inline int32_t column_of(const Steps* steps, const Term* term, uint64_t key) noexcept nogil:
    """The matrix column, or -1 for a key that has no weight."""
    if not steps.table.slots:
        return <int32_t>hashed_column(term, key)
    return look_up(steps, table_key(term, key))
