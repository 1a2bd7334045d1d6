"""Sparse proximal SAGA.

A feature's state lies side by side, 32 bytes for two classes: its `Pace`, then for each score its
weight, its gradient at the start of the epoch, and that gradient's change since. The intercept
is the last feature.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport log
from libc.stdint cimport int32_t, int64_t

from .classes cimport GATHER, combine
from .link cimport link, sigmoid
from .portable cimport inlined_void, prefetch, wide_void
from .rows cimport (
    Csr,
    Data,
    Entry,
    dense_value,
    entry,
    offset,
    prefetch_rows,
    prefetch_span,
    prefetch_state,
    row_length,
    value,
    view_rows,
    weight,
)
from .shrink cimport Strength, factor_of, soft_threshold, view_penalty


cdef enum:
    # A state of up to 1 MiB stays in the cache, and prefetching it would only cost instructions.
    CACHED_DOUBLES = 131072


cdef struct Pace:
    float step
    float pull


cdef struct Run:
    double* state
    double* bias
    double* memory
    const int32_t* visits
    double* work
    Strength strength
    double loss
    double surprise
    double load
    double load_squares


cdef inline inlined_void move(
    const Pace* pace, double* weights, Py_ssize_t n_scores, const double* change, int size,
    double x, double l1, double l2,
) noexcept nogil:
    """Move `size` of a feature's weights. Local arrays let the compiler use vectors."""
    cdef double w[8]
    cdef double since[8]
    cdef double step = pace.step, pull = pace.pull
    cdef int c
    for c in range(size):
        w[c] = weights[c] - pull * (weights[n_scores + c] + l2 * weights[c])
        w[c] -= step * (change[c] * x)
        since[c] = weights[2 * n_scores + c] + change[c] * x
    if l1 != 0:
        for c in range(size):
            w[c] = soft_threshold(w[c], pull * l1)
    for c in range(size):
        weights[c] = w[c]
    for c in range(size):
        weights[2 * n_scores + c] = since[c]


cdef inline inlined_void move_group(
    Csr x, Run run, Py_ssize_t i, Py_ssize_t n_scores, Py_ssize_t first, int size
) noexcept nogil:
    """Move row `i`'s features for `size` scores from `first`, by the changes in `run.work`."""
    cdef double change[8]
    cdef double l1 = run.strength.l1, l2 = run.strength.l2, factor
    cdef Py_ssize_t c, stride = 3 * n_scores + 1
    cdef int64_t k, start = x.indptr[i], end = x.indptr[i + 1]
    cdef double* feature = run.bias
    for c in range(size):
        change[c] = run.work[first + c]
    move(<Pace*>feature, feature + 1 + first, n_scores, change, size, 1.0, 0.0, 0.0)
    for k in range(x.n_dense):
        feature, factor = run.state + k * stride, factor_of(run.strength, k)
        move(
            <Pace*>feature, feature + 1 + first, n_scores, change, size, dense_value(x, i, k),
            l1 * factor, l2 * factor,
        )
    # The plainest case has a loop of its own, which has nothing to decide.
    if run.strength.factors == NULL and l1 == 0:
        for k in range(start, end):
            feature = run.state + x.indices[k] * stride
            move(<Pace*>feature, feature + 1 + first, n_scores, change, size, value(x, k), 0.0, l2)
        return
    for k in range(start, end):
        feature, factor = run.state + x.indices[k] * stride, factor_of(run.strength, x.indices[k])
        move(
            <Pace*>feature, feature + 1 + first, n_scores, change, size, value(x, k),
            l1 * factor, l2 * factor,
        )


cdef inline inlined_void move_row(Csr x, Run run, Py_ssize_t i, Py_ssize_t n_scores) noexcept nogil:
    cdef Py_ssize_t c = 0
    while c + 8 <= n_scores:
        move_group(x, run, i, n_scores, c, 8)
        c += 8
    if c + 4 <= n_scores:
        move_group(x, run, i, n_scores, c, 4)
        c += 4
    if c + 2 <= n_scores:
        move_group(x, run, i, n_scores, c, 2)
        c += 2
    if c < n_scores:
        move_group(x, run, i, n_scores, c, 1)


cdef inline double damping(
    Run* run, double squares, double divergence, double s, double reach
) noexcept nogil:
    """Return the share of the miss that a row takes, and add the row to the statistics."""
    run.surprise += 0.5 * s * divergence
    # The slope is squares / divergence, and at most 1/2. Anything else is rounding noise.
    if not divergence > 2.0 * squares + 1e-28:
        squares, divergence = 1.0, 2.0
    return divergence / (divergence + s * reach * squares)


cdef inline inlined_void add_row(Run* run, Py_ssize_t i, double loss, double load) noexcept nogil:
    run.loss += loss if run.visits == NULL else loss / run.visits[i]
    run.load += load
    run.load_squares += load * load


cdef inline inlined_void read(
    const double* state, Py_ssize_t j, double x, double* score, double* reach
) noexcept nogil:
    cdef const double* feature = state + j * 4
    score[0] += feature[1] * x
    reach[0] += (<Pace*>feature).step * x * x


cdef wide_void binary(Data data, Run* out, const int32_t* order, Py_ssize_t size) noexcept nogil:
    cdef Run run = out[0]
    cdef Py_ssize_t t, i
    cdef int64_t k, end
    cdef double score, reach, more_score, more_reach, s, p, loss, before, old, miss
    for t in range(size):
        i = order[t]
        s, old = weight(data, i), run.memory[i]
        before = log((old + DBL_EPSILON) / (1.0 - old + DBL_EPSILON))
        reach, score = (<Pace*>run.bias).step, run.bias[1] + offset(data, i, 0)
        more_reach = more_score = 0.0
        k, end = data.x.indptr[i], data.x.indptr[i + 1]
        # Two pairs of sums, so that an addition need not wait for the one before.
        while k + 1 < end:
            read(run.state, data.x.indices[k], value(data.x, k), &score, &reach)
            read(run.state, data.x.indices[k + 1], value(data.x, k + 1), &more_score, &more_reach)
            k += 2
        if k < end:
            read(run.state, data.x.indices[k], value(data.x, k), &score, &reach)
        for k in range(data.x.n_dense):
            read(run.state, k, dense_value(data.x, i, k), &more_score, &more_reach)
        score, reach = score + more_score, reach + more_reach
        p = sigmoid(score, data.targets[i], &loss)
        # Here the processor has time to spare, while it waits for the exponential.
        prefetch_rows(data, order + t, size - t)
        if t + 9 < size:
            prefetch(run.memory + order[t + 9])
            if run.bias - run.state > CACHED_DOUBLES:
                prefetch_state(data.x, order[t + 3], run.state, 4)
        miss = p - old
        miss *= damping(&run, miss * miss, miss * (score - before), s, reach)
        run.memory[i] = old + miss
        add_row(&run, i, s * loss, s * run.memory[i] * (1.0 - run.memory[i]) * reach)
        run.work[0] = s * miss
        move_row(data.x, run, i, 1)
    out[0] = run


cdef wide_void softmax(Data data, Run* out, const int32_t* order, Py_ssize_t size) noexcept nogil:
    cdef Run run = out[0]
    cdef Py_ssize_t t, i, c, n_scores = data.n_scores, stride = 3 * data.n_scores + 1
    cdef int64_t k
    cdef Entry e
    cdef double reach, s, loss, squares, divergence, share
    cdef double* p = run.work
    cdef double* shift = run.work + n_scores
    cdef double* memory
    for t in range(size):
        prefetch_rows(data, order + t, size - t)
        if t + 9 < size:
            prefetch_span(run.memory + order[t + 9] * n_scores, 8 * n_scores)
            if run.bias - run.state > CACHED_DOUBLES:
                prefetch_state(data.x, order[t + 1], run.state, stride)
        i = order[t]
        memory, reach, s = run.memory + i * n_scores, (<Pace*>run.bias).step, weight(data, i)
        for c in range(n_scores):
            p[c] = run.bias[1 + c] + offset(data, i, c)
        for k in range(row_length(data.x, i)):
            e = entry(data.x, i, k)
            reach += (<Pace*>(run.state + e.column * stride)).step * e.value * e.value
        combine(data.x, i, run.state + 1, stride, p, n_scores, GATHER)
        for c in range(n_scores):
            shift[c] = p[c] - log(memory[c] + DBL_EPSILON)
        loss = link(p, n_scores, data.targets[i])
        squares = divergence = 0.0
        for c in range(n_scores):
            p[c] -= memory[c]
            squares += p[c] * p[c]
            divergence += p[c] * (shift[c] - shift[<Py_ssize_t>data.targets[i]])
        share = damping(&run, squares, divergence, s, reach)
        for c in range(n_scores):
            memory[c] += share * p[c]
            p[c] *= s * share
        add_row(&run, i, s * loss, s * steepest(memory, n_scores) * reach)
        move_row(data.x, run, i, n_scores)
    out[0] = run


cdef inline double steepest(const double* p, Py_ssize_t n_scores) noexcept nogil:
    """A bound on the link's curvature at the probabilities `p` (Gershgorin's, for the softmax)."""
    cdef Py_ssize_t c
    cdef double top = 0.0
    for c in range(n_scores):
        top = max(top, p[c] * (1.0 - p[c]))
    return top if n_scores == 1 else 2.0 * top


def run_rows(
    rows,
    const int32_t[::1] order,
    const int32_t[::1] visits,
    double[:, ::1] state,
    double[:, ::1] memory,
    penalty,
    double[::1] work,
):
    """Take a step for each row in `order`.

    Sparse proximal SAGA (Pedregosa, Leblond and Lacoste-Julien, 2017), with a step for each
    feature. `memory` holds each row's last probabilities, and `G` is the gradient that they gave
    at the start of the epoch. For a row of weight `s`::

        d = (p - memory) / (1 + s * slope * sum(step * x**2));  memory += d
        w = soft_threshold(w - pull * (G + l2 * w) - step * s * d * x, pull * l1)

    `pull` is the step over the feature's visits in an epoch, so a feature gets all its shrinkage
    from its own rows, and has none to catch up. `slope` is the link's secant between `memory` and
    `p`: it makes the step implicit, so that no row overshoots, however heavy or long.

    Returns sums over the visits: the loss (over the row's `visits`, unless that is None), the
    divergence between `p` and `memory`, the load (curvature times `sum(step * x**2)`) and its
    square. `work` holds two rows of scores.
    """
    cdef Data data = view_rows(rows)
    cdef Run run
    run.state, run.bias = &state[0, 0], &state[state.shape[0] - 1, 0]
    run.memory, run.work, run.strength = &memory[0, 0], &work[0], view_penalty(penalty)
    run.visits = NULL if visits is None else &visits[0]
    run.loss = run.surprise = run.load = run.load_squares = 0.0
    with nogil:
        if data.n_scores == 1:
            binary(data, &run, &order[0], order.shape[0])
        else:
            softmax(data, &run, &order[0], order.shape[0])
    return run.loss, run.surprise, run.load, run.load_squares


def row_loads(
    rows,
    const float[:, ::1] paces,
    const double[:, ::1] memory,
    double[::1] loads,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Write each row's load, as `run_rows` defines it."""
    cdef Data data = view_rows(rows)
    cdef Py_ssize_t i
    cdef int64_t k
    cdef Entry e
    cdef double reach
    with nogil:
        for i in range(start, stop):
            reach = paces[paces.shape[0] - 1, 0]
            for k in range(row_length(data.x, i)):
                e = entry(data.x, i, k)
                reach += paces[e.column, 0] * e.value * e.value
            loads[i] = weight(data, i) * steepest(&memory[i, 0], data.n_scores) * reach


def load_state(
    double[:, ::1] state,
    const float[:, ::1] paces,
    const double[:, ::1] point,
    const double[:, ::1] gradient,
):
    """Lay out the state at the start of an epoch. `paces` has each feature's step and pull."""
    cdef Py_ssize_t j, c, n_scores = point.shape[1]
    cdef double* feature
    with nogil:
        for j in range(state.shape[0]):
            feature = &state[j, 0]
            (<Pace*>feature).step, (<Pace*>feature).pull = paces[j, 0], paces[j, 1]
            for c in range(n_scores):
                feature[1 + c] = point[j, c]
                feature[1 + n_scores + c] = gradient[j, c]
                feature[1 + 2 * n_scores + c] = 0.0


def add_changes(
    const double[:, ::1] state,
    const double[:, ::1] point,
    double[:, :, ::1] changes,
    bint first,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Add how far the epoch moved the point, and how far the gradient. The `first` overwrites."""
    cdef Py_ssize_t j, c, n_scores = point.shape[1]
    with nogil:
        for j in range(start, stop):
            for c in range(n_scores):
                if first:
                    changes[0, j, c] = changes[1, j, c] = 0.0
                changes[0, j, c] += state[j, 1 + c] - point[j, c]
                changes[1, j, c] += state[j, 1 + 2 * n_scores + c]
