"""Sparse proximal SAGA: the updates of an epoch, on a state that `saga_features.pyx` lays out."""

from libc.float cimport DBL_EPSILON
from libc.math cimport copysign, fabs
from libc.stdint cimport int32_t
from libc.string cimport memset

from .elementary cimport bounded_exp, log_loss, log_of_positive
from .portable cimport apart, inlined_void, prefetch, wide_void
from .rows cimport Data, offset, prefetch_rows, prefetch_span, prefetch_state, view_rows, weight
from .saga_state cimport (
    MOVE, READ, READ_SPARSE, Access, State, Sums, on_classes, on_feature, on_row,
)


cdef enum:
    # A state of up to 1 MiB stays in the cache, and prefetching it would only cost instructions.
    CACHED_DOUBLES = 131072
    # The most rows that are scored before any of them moves. Their links share one vector.
    GROUP = 8


cdef struct Run:
    double* table
    float* smoothness
    const int32_t* order
    Py_ssize_t n_updates
    Py_ssize_t start
    Py_ssize_t stop
    # The time at the first update, and from one to the next.
    double began
    double pace


cdef struct Totals:
    double loss
    double divergence


cdef struct Group:  # of rows with two classes. Places without a row have a weight of 0.
    double[GROUP] scores
    double[GROUP] norms
    double[GROUP] u
    float[GROUP][2] room
    double[GROUP] weights
    double[GROUP] targets
    double[GROUP] old
    double[GROUP] odds
    double[GROUP] new
    double[GROUP] changes
    double[GROUP] gains
    # The old ones, and then the new.
    double[GROUP] smoothness
    double[GROUP] losses
    double[GROUP] divergences


cdef inline inlined_void fetch(
    Data data, State state, Run run, Py_ssize_t at, Py_ssize_t ahead
) noexcept nogil:
    """Prefetch for the updates after `at`, and the state of that which is `ahead` of it."""
    if run.n_updates - at <= 16:
        return
    prefetch_rows(data, run.order + at, 17)
    prefetch(run.smoothness + run.order[at + 16])
    if state.n_scores == 1:
        prefetch(run.table + run.order[at + 16])
    else:
        prefetch_span(run.table + run.order[at + 9] * state.n_scores, 8 * state.n_scores)
    if state.width * state.stride > CACHED_DOUBLES:
        prefetch_state(data.x, run.order[at + ahead], state.u, state.stride)


cdef inline inlined_void solve_group(Group* g) noexcept nogil:
    """Each line is one vector instruction, or a few, for all the rows."""
    cdef double score, old, new, s, odds, total, shift, error, rise, span, first_update
    cdef int b
    cdef bint sound
    for b in range(GROUP):
        score, old, s = g.scores[b], g.old[b], g.weights[b]
        odds = bounded_exp(-fabs(score))
        total = 1.0 + odds
        shift = score - log_of_positive((old + DBL_EPSILON) / (1.0 - old + DBL_EPSILON))
        # `error` is `total` times too large, so that the sigmoid and the secant share one division.
        error = max(odds, copysign(1.0, score)) - old * total
        # The secant is at most 1/4. Anything far beyond that is rounding noise.
        sound = error * shift * total > 2.0 * error * error + 1e-28
        rise, span = error if sound else total, shift if sound else 2.0
        new = fabs(old + error * span / (total * span + s * g.norms[b] * rise))
        g.new[b], g.odds[b], g.gains[b] = min(new, 1.0), odds, shift
        g.divergences[b] += s * error * shift / total
    for b in range(GROUP):
        new, s = g.new[b], g.weights[b]
        g.changes[b] = s * (g.old[b] - new)
        g.gains[b] = 0.5 * fabs(g.changes[b] * g.gains[b])
        first_update = 0.5 - copysign(0.5, g.smoothness[b])
        g.losses[b] += s * first_update * log_loss(g.scores[b], g.odds[b], g.targets[b])
        g.smoothness[b] = s * new * (1.0 - new) * g.norms[b]
        # What it should come to after the row's own move.
        g.u[b] += g.changes[b] * g.norms[b]


cdef inline inlined_void update_groups(
    Access access, Data data, State state, Run run, Totals* totals
) noexcept nogil:
    cdef Group g
    cdef Sums intercept, sums
    cdef double moved, gain, undone
    cdef Py_ssize_t b, i, at = run.start, size = GROUP
    memset(&g, 0, sizeof(g))
    while at < run.stop:
        size = min(size, run.stop - at)
        state.t = run.began + (at + 0.5 * size) * run.pace
        intercept = Sums(0.0, 0.0, 0.0)
        on_feature(READ, state, state.width, 1.0, 0.0, &intercept)
        for b in range(GROUP):
            g.weights[b] = 0.0
        for b in range(size):
            fetch(data, state, run, at + b, 4)
            i = run.order[at + b]
            g.weights[b] = weight(data, i)
            g.old[b], g.targets[b] = run.table[i], data.targets[i]
            g.smoothness[b], run.smoothness[i] = run.smoothness[i], 0
            on_row(access, state, data.x, i, 0.0, &sums, g.room[b])
            g.scores[b] = intercept.score + offset(data, i, 0) + sums.score
            g.norms[b], g.u[b] = sums.norm + intercept.norm, sums.u
        solve_group(&g)
        moved = gain = undone = 0.0
        for b in range(size):
            i = run.order[at + b]
            # A row with several updates can come twice in a group.
            if run.table[i] == g.old[b]:
                run.table[i], run.smoothness[i] = g.new[b], <float>g.smoothness[b]
                on_row(MOVE, state, data.x, i, g.changes[b], &sums, NULL)
                moved += g.changes[b]
                gain += g.gains[b]
                undone += g.changes[b] * (sums.u + intercept.norm * moved - g.u[b])
        on_feature(MOVE, state, state.width, 1.0, moved, &intercept)
        at += size
        # Rows that share much overshoot together, and must then go in smaller groups.
        size = max(size // 2, 1) if undone > 0.5 * gain else min(size + 1, <Py_ssize_t>GROUP)
    for b in range(GROUP):
        totals.loss += g.losses[b]
        totals.divergence += 0.5 * g.divergences[b]


cdef inline inlined_void update_specialised(
    Access access, Data data, State state, Run run, Totals* totals
) noexcept nogil:
    """Stating what is already so gives each kind of problem loops with nothing to decide."""
    state.stride, state.n_scores, data.n_scores = 2 if access == READ else 3, 1, 1
    if data.x.singles != NULL or data.x.doubles != NULL:
        update_groups(access, data, state, run, totals)
        return
    data.x.singles, data.x.doubles = NULL, NULL
    if data.x.n_dense or data.weights != NULL or data.offsets != NULL:
        update_groups(access, data, state, run, totals)
        return
    data.x.n_dense, data.weights, data.offsets = 0, NULL, NULL
    update_groups(access, data, state, run, totals)


cdef wide_void binary(
    Access access, Data data, State state, Run run, Totals* totals
) noexcept nogil:
    if access == READ:
        update_specialised(READ, data, state, run, totals)
    else:
        update_specialised(READ_SPARSE, data, state, run, totals)


cdef inline inlined_void solve_classes(
    apart p, apart shift, apart table, Py_ssize_t n_scores, Py_ssize_t label, double s, double norm,
    float* smoothness, Totals* totals,
) noexcept nogil:
    """Turn a row's scores `p` into minus the change of its gradient, and update its `table`."""
    cdef Py_ssize_t c
    cdef double slope, share, top = p[0], total = 0.0, squares = 0.0, divergence = 0.0
    cdef double steepest = 0.0, label_score = p[label], label_shift
    for c in range(n_scores):
        top = max(top, p[c])
    for c in range(n_scores):
        shift[c] = p[c] - log_of_positive(fabs(table[c]) + DBL_EPSILON)
        p[c] = bounded_exp(p[c] - top)
    for c in range(n_scores):
        total += p[c]
    if smoothness[0] < 0:
        totals.loss += s * (log_of_positive(total) + (top - label_score))
    share, label_shift = 1.0 / total, shift[label]
    for c in range(n_scores):
        p[c] = p[c] * share - table[c]
        squares += p[c] * p[c]
        divergence += p[c] * (shift[c] - label_shift)
    totals.divergence += 0.5 * s * divergence
    # The slope is squares / divergence, and at most 1/2. Anything else is rounding noise.
    slope = squares / divergence if divergence > 2.0 * squares + 1e-28 else 0.5
    share = 1.0 / (1.0 + s * norm * slope)
    for c in range(n_scores):
        table[c] += share * p[c]
        p[c] *= -s * share
    for c in range(n_scores):
        # Gershgorin's bound on the curvature.
        steepest = max(steepest, 2.0 * table[c] * (1.0 - table[c]))
    smoothness[0] = <float>(s * steepest * norm)


cdef inline inlined_void update_classes(
    Access access, Data data, State state, Run run, double* p, Totals* totals
) noexcept nogil:
    cdef Py_ssize_t at, i, c, n_scores = data.n_scores
    cdef double norm = 0.0
    for at in range(run.start, run.stop):
        i, state.t = run.order[at], run.began + (at + 0.5) * run.pace
        for c in range(n_scores):
            p[c] = offset(data, i, c)
        if access == READ:
            on_classes(READ, state, data.x, i, p, &norm)
        else:
            on_classes(READ_SPARSE, state, data.x, i, p, &norm)
        solve_classes(
            p, p + n_scores, run.table + i * n_scores, n_scores, <Py_ssize_t>data.targets[i],
            weight(data, i), norm, run.smoothness + i, totals,
        )
        fetch(data, state, run, at, 2)
        on_classes(MOVE, state, data.x, i, p, &norm)


cdef wide_void softmax(
    Access access, Data data, State state, Run run, double* p, Totals* totals
) noexcept nogil:
    if data.x.singles != NULL or data.x.doubles != NULL:
        update_classes(access, data, state, run, p, totals)
    else:
        data.x.singles, data.x.doubles = NULL, NULL
        update_classes(access, data, state, run, p, totals)


def run_rows(
    rows,
    const int32_t[::1] order,
    (double, double) times,
    double[:, ::1] state,
    double[:, ::1] table,
    float[::1] smoothness,
    bint sparse,
    double[::1] work,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Make updates `start` to `stop` of those in `order`, over which `t` runs between `times`.

    SAGA (Defazio, Bach and Lacoste-Julien, 2014), with a step for each feature. The gradient
    `table` holds each row's last probabilities. For a row of weight `s`::

        w = soft_threshold(u - t * mean_step, threshold)
        d = (p - table) / (1 + s * slope * sum(step * x**2));  table += d;  u -= step * s * d * x

    The mean gradient and the penalty are all in `mean_step` and `threshold`, so a feature has
    nothing to catch up, however long it went unseen. `slope` is the link's secant between `table`
    and `p`. It makes the step implicit, so that no row overshoots, however heavy or long.

    With two classes, a few rows are scored before any of them moves. Each row gets a new
    smoothness, `s * curvature * sum(step * x**2)`. `work` holds two rows of scores. Returns the
    loss of the updates that found a smoothness of -1, which are each row's first, and the
    divergence between `p` and `table` in all of them.
    """
    cdef Data data = view_rows(rows)
    cdef State view = State(
        &state[0, 0], <const float*>&state[0, data.n_scores], state.shape[1], state.shape[0] - 1,
        data.n_scores, 0.0,
    )
    cdef Run run = Run(
        &table[0, 0], &smoothness[0], &order[0], order.shape[0], start, stop, times[0],
        (times[1] - times[0]) / order.shape[0],
    )
    cdef Totals totals = Totals(0.0, 0.0)
    cdef Access access = READ_SPARSE if sparse else READ
    with nogil:
        if data.n_scores == 1:
            binary(access, data, view, run, &totals)
        else:
            softmax(access, data, view, run, &work[0], &totals)
    return totals.loss, totals.divergence
