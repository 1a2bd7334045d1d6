# The value of each derived column. Training, a batch and a single row all take them from here.
# docs/history.md defines them. Times are microseconds since 1970, and NaN stands for none.

from libc.math cimport NAN, exp2

from .numbering cimport Table


cpdef enum Measure:
    AGE
    RECENT
    SEEN
    LAG
    DIFFERENCE


# In the history's units of time, of which one is also the half-life of a recent count.
cpdef enum Limit:
    MAX_LAG = 48
    MAX_QUIET = 336


cdef struct Entry:  # of one id, or pair of ids
    double first
    double last
    double seen
    double recent  # at the time `last`


cdef struct History:
    Table table  # from the digest of an id's key to the number of its entry
    const Entry* entries
    double time  # of its latest row
    double unit


cdef struct Derivation:
    int measure
    int n_inputs
    int inputs[3]  # the slots of a time and of up to two ids, or of two times


cdef inline bint is_known(const Entry* entry, double time, double unit) noexcept nogil:
    """An id that has been quiet for too long is forgotten."""
    return entry != NULL and entry.seen > 0 and time - entry.last <= <int>MAX_QUIET * unit


cdef inline double recent_count(const Entry* entry, double time, double unit) noexcept nogil:
    return entry.recent * exp2((entry.last - time) / unit)


cdef inline void count_row(Entry* entry, double time, double unit) noexcept nogil:
    """Add a row to an id's entry. It may be earlier than those that are there."""
    if not is_known(entry, time, unit):
        entry[0] = Entry(time, time, 0, 0)
    if time > entry.last:
        entry.recent, entry.last = recent_count(entry, time, unit), time
    entry.first = min(entry.first, time)
    entry.recent += exp2((time - entry.last) / unit)
    entry.seen += 1


cdef inline double history_value(
    int measure, const Entry* entry, double time, double cutoff, double unit
) noexcept nogil:
    """For a row at `time`, from the history up to `cutoff`. Lengths of time are in hours."""
    if not 0 <= time - cutoff <= <int>MAX_LAG * unit:
        return NAN
    if measure == LAG:
        return (time - cutoff) / 3600e6
    if not is_known(entry, cutoff, unit):
        return -1 if measure == AGE else 0
    if measure == AGE:
        return (time - entry.first) / 3600e6
    return recent_count(entry, cutoff, unit) if measure == RECENT else entry.seen


cdef inline double days_between(double later, double earlier) noexcept nogil:
    return (later - earlier) / 86400e6
