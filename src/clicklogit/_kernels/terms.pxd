# A recipe as the kernels read it, and the steps from a value to a matrix column that a batch and a
# single row both take. docs/recipe-format.md specifies them.

from libc.stdint cimport int32_t, int64_t, uint64_t

from .cells cimport Rule
from .derived cimport Derivation, History
from .numbering cimport Table


cpdef enum Method:
    VALUE
    BUCKETS
    LINEAR
    HOUR_OF_DAY
    DAY_OF_WEEK
    COUNT_V1
    NUMBER_V1
    # The key is the bits of a double, which is NaN if the cell has none.
    PLAIN_TIME
    PLAIN_NUMBER


cdef struct Transform:
    int method
    int slot  # its row among a block's keys, or its dense column
    uint64_t seed
    uint64_t missing  # the key of a cell that has no such transform; 0 asks for the term's average
    int first_edge
    int n_edges  # padded with NaN to one less than a power of two
    bint logarithm
    double low
    double high
    double shift
    double centre
    double scale


cdef struct Term:
    int32_t slot
    int32_t size
    int32_t members[4]
    uint64_t first  # when hashed, the term has `span` columns from this one on
    uint64_t span
    uint64_t average  # the key that stands for 0


cdef struct Tally:  # of a column of numbers, or of times
    int64_t n_unparseable
    int64_t first_row  # of an unparseable cell
    int64_t n_missing


cdef struct Steps:
    const Rule* rules
    const int32_t* first_transforms  # for each column, and one past the last
    const Transform* transforms
    const float* edges
    const Term* terms  # those that a row has once, and then those of lists
    const Derivation* derivations  # for the last columns, which have no cells
    History history
    Py_ssize_t n_columns
    Py_ssize_t n_with_cells
    Py_ssize_t n_single
    Py_ssize_t n_dense
    Table table  # without slots, the hashed columns are the matrix's own


cdef class Plan:
    cdef Steps steps
    cdef object buffers  # what `steps` points into
    cdef readonly Py_ssize_t n_slots
