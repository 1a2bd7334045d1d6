"""Counting rows into a history, and the values of derived columns in training.

An array of entries has a row for each `Entry`. A row of the log has the `code` of its id's entry,
or -1 if the id is missing.
"""

from libc.stdint cimport int32_t, int64_t

from .portable cimport prefetch


cdef enum:
    AHEAD = 16  # the rows by which an entry is fetched before it is needed


def count_rows(
    double[:, ::1] entries, const int32_t[::1] codes, const double[::1] times, double unit
):
    """Add rows, in order of time."""
    cdef Py_ssize_t row
    with nogil:
        for row in range(codes.shape[0]):
            prefetch(&entries[max(codes[min(row + AHEAD, codes.shape[0] - 1)], 0), 0])
            if codes[row] >= 0:
                count_row(<Entry*>&entries[codes[row], 0], times[row], unit)


def replay_rows(
    double[:, ::1] entries, const int32_t[::1] codes, const double[::1] times,
    const double[::1] cutoffs, const int64_t[::1] by_cutoff, double unit,
    const int32_t[::1] measures, float[:, ::1] values,
):
    """Write `values[k, i]`: measure k of the row `by_cutoff[i]`, from the rows up to its cutoff.

    The rows are in order of time, and `by_cutoff` lists some of them in order of their cutoffs.
    The entries start empty. Where the id is missing, nothing is written.
    """
    cdef Py_ssize_t i, k, row, n_counted = 0, last = by_cutoff.shape[0] - 1
    cdef Entry* all_entries = <Entry*>&entries[0, 0]
    with nogil:
        for i in range(last + 1):
            row = by_cutoff[i]
            prefetch(all_entries + max(codes[by_cutoff[min(i + AHEAD, last)]], 0))
            while n_counted < codes.shape[0] and times[n_counted] <= cutoffs[row]:
                if codes[n_counted] >= 0:
                    count_row(all_entries + codes[n_counted], times[n_counted], unit)
                n_counted += 1
            if codes[row] >= 0:
                for k in range(measures.shape[0]):
                    values[k, i] = <float>history_value(
                        measures[k], all_entries + codes[row], times[row], cutoffs[row], unit
                    )


def measure_entries(
    const double[:, ::1] entries, int measure, double time, double unit, double[::1] values
):
    """Write each entry's value for a row at the history's own time."""
    cdef Py_ssize_t k
    with nogil:
        for k in range(values.shape[0]):
            values[k] = history_value(measure, <const Entry*>&entries[k, 0], time, time, unit)


def subtract_times(const double[::1] later, const double[::1] earlier, double[::1] days):
    cdef Py_ssize_t row
    with nogil:
        for row in range(days.shape[0]):
            days[row] = days_between(later[row], earlier[row])
