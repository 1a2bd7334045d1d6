# Cells in Arrow's memory layouts. `_features/cells.py` fills in the addresses.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .cell_text cimport text_value
from .cell_time cimport apply_time_format
from .cell_value cimport (
    double_value,
    instant_value,
    integer_value,
    signed_value,
    single_value,
    make_value,
)
from .cells cimport (
    FLOAT32,
    FLOAT64,
    INT64,
    LARGE_STRING,
    MISSING,
    STRING,
    STRING_VIEW,
    UINT64,
    UNREADABLE,
    Rule,
    Source,
    Value,
)


cdef inline bint is_valid(const Source* source, int64_t i) noexcept nogil:
    return (<const uint8_t*>source.validity)[i >> 3] >> (i & 7) & 1


cdef inline Value slice_value(
    int64_t text, int64_t extent, int64_t start, int64_t stop, const Rule* rule
) noexcept nogil:
    # Arrow checks offsets only when asked to, and at the cost of another pass.
    if start < 0 or start > stop or stop > extent:
        return make_value(UNREADABLE, 0)
    return text_value(<const uint8_t*>(text + start), stop - start, extent - start, rule)


cdef inline Value view_value(const Source* source, int64_t i, const Rule* rule) noexcept nogil:
    cdef const int32_t* view = <const int32_t*>source.items + 4 * i
    if view[0] <= 12:
        return slice_value(<int64_t>(view + 1), 12, 0, view[0], rule)
    if not 0 <= view[2] < source.extent:
        return make_value(UNREADABLE, 0)
    cdef const int64_t* buffer = <const int64_t*>source.text + 2 * view[2]
    return slice_value(buffer[0], buffer[1], view[3], <int64_t>view[3] + view[0], rule)


cdef inline Value cell_value(const Source* source, int64_t row, const Rule* rule) noexcept nogil:
    return apply_time_format(stored_value(source, row, rule), rule)


cdef inline Value stored_value(const Source* source, int64_t row, const Rule* rule) noexcept nogil:
    cdef int64_t i = row
    cdef const int64_t* wide = <const int64_t*>source.items
    cdef const int32_t* narrow = <const int32_t*>source.items
    if source.codes:
        i = (<const int64_t*>source.codes)[row]
        if not 0 <= i < source.length:
            return make_value(MISSING if i == -1 else UNREADABLE, 0)
    i += source.offset
    if source.validity and not is_valid(source, i):
        return make_value(MISSING, 0)

    if source.layout == STRING:
        return slice_value(source.text, source.extent, narrow[i], narrow[i + 1], rule)
    if source.layout == LARGE_STRING:
        return slice_value(source.text, source.extent, wide[i], wide[i + 1], rule)
    if source.layout == STRING_VIEW:
        return view_value(source, i, rule)
    if source.layout == INT64:
        return signed_value(wide[i])
    if source.layout == UINT64:
        return integer_value(<uint64_t>wide[i], False)
    if source.layout == FLOAT32:
        return single_value((<const float*>source.items)[i], rule.exact_below, rule.exact)
    if source.layout == FLOAT64:
        return double_value((<const double*>source.items)[i], rule.exact_below)
    return instant_value(wide[i], source.extent)
