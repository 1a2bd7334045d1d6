"""Sparse proximal SAGA.

A feature's state lies side by side, 32 bytes for two classes: its `Step`, then for each score its
weight, what a visit subtracts for the epoch's first gradient, and that gradient's change since.
The intercept is the last feature.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, log
from libc.stdint cimport int32_t, int64_t

from .classes cimport GATHER, combine
from .elementary cimport CHUNK, exp_of_negative, log_loss, log_of_positive
from .link cimport link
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


cdef struct Step:
    float size
    # The step of one visit times the feature's `l1 + l2`, so a row reads no penalty factors.
    float shrinkage


cdef struct Run:
    double* state
    double* bias
    double* memory
    const int32_t* visits
    double* work
    # The shares of L1 and L2 in the penalty.
    double l1
    double l2
    double loss
    double divergence
    double relative_steps
    double relative_squares


cdef inline inlined_void move(
    const Step* step, double* weights, Py_ssize_t n_scores, const double* change, int size,
    double x, double l1, double l2,
) noexcept nogil:
    """Move `size` of a feature's weights. Local arrays let the compiler use vectors."""
    cdef double w[8]
    cdef double since[8]
    cdef double length = step.size, shrinkage = step.shrinkage
    cdef int c
    for c in range(size):
        w[c] = weights[c] - (weights[n_scores + c] + shrinkage * l2 * weights[c])
        w[c] -= length * (change[c] * x)
        since[c] = weights[2 * n_scores + c] + change[c] * x
    if l1 != 0:
        for c in range(size):
            w[c] = soft_threshold(w[c], shrinkage * l1)
    for c in range(size):
        weights[c] = w[c]
    for c in range(size):
        weights[2 * n_scores + c] = since[c]


cdef inline inlined_void move_group(
    Csr x, Run run, Py_ssize_t i, Py_ssize_t n_scores, Py_ssize_t first, int size
) noexcept nogil:
    """Move row `i`'s features for `size` scores from `first`, by the changes in `run.work`."""
    cdef double change[8]
    cdef Py_ssize_t c, stride = 3 * n_scores + 1
    cdef int64_t k, start = x.indptr[i], end = x.indptr[i + 1]
    cdef double* feature = run.bias
    for c in range(size):
        change[c] = run.work[first + c]
    move(<Step*>feature, feature + 1 + first, n_scores, change, size, 1.0, 0.0, 0.0)
    for k in range(x.n_dense):
        feature = run.state + k * stride
        move(
            <Step*>feature, feature + 1 + first, n_scores, change, size, dense_value(x, i, k),
            run.l1, run.l2,
        )
    # The plainest case has a loop of its own, which has nothing to decide.
    if run.l1 == 0:
        for k in range(start, end):
            feature = run.state + x.indices[k] * stride
            move(<Step*>feature, feature + 1 + first, n_scores, change, size, value(x, k), 0.0, 1.0)
        return
    for k in range(start, end):
        feature = run.state + x.indices[k] * stride
        move(
            <Step*>feature, feature + 1 + first, n_scores, change, size, value(x, k), run.l1, run.l2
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


cdef inline inlined_void add_row(
    Run* run, Py_ssize_t i, double s, double loss, double divergence, double relative_step
) noexcept nogil:
    run.loss += s * loss if run.visits == NULL else s * loss / run.visits[i]
    run.divergence += 0.5 * s * divergence
    run.relative_steps += s * relative_step
    run.relative_squares += s * relative_step * s * relative_step


cdef inline inlined_void read(
    const double* state, Py_ssize_t j, double x, double* score, double* norm
) noexcept nogil:
    cdef const double* feature = state + j * 4
    score[0] += feature[1] * x
    norm[0] += (<Step*>feature).size * x * x


cdef inline double logit(double p) noexcept nogil:
    return log_of_positive((p + DBL_EPSILON) / (1.0 - p + DBL_EPSILON))


cdef struct Visit:
    double score
    double odds
    double divergence
    double relative_step


cdef inline inlined_void visit(
    Data data, Run run, const int32_t* order, Py_ssize_t left, double before, Visit* out
) noexcept nogil:
    """Take a step for the first of the `left` rows in `order`, whose memory has logit `before`."""
    cdef Py_ssize_t i = order[0]
    cdef int64_t k = data.x.indptr[i], end = data.x.indptr[i + 1]
    cdef double s = weight(data, i), old = run.memory[i], more_score = 0.0, more_norm = 0.0
    cdef double norm = (<Step*>run.bias).size, score = run.bias[1] + offset(data, i, 0)
    # Two pairs of sums, so that an addition need not wait for the one before.
    while k + 1 < end:
        read(run.state, data.x.indices[k], value(data.x, k), &score, &norm)
        read(run.state, data.x.indices[k + 1], value(data.x, k + 1), &more_score, &more_norm)
        k += 2
    if k < end:
        read(run.state, data.x.indices[k], value(data.x, k), &score, &norm)
    for k in range(data.x.n_dense):
        read(run.state, k, dense_value(data.x, i, k), &more_score, &more_norm)
    score, norm = score + more_score, norm + more_norm
    cdef double odds = exp_of_negative(-fabs(score))
    # Here the processor has time to spare, while it waits for the exponential.
    prefetch_rows(data, order, left)
    if left > 9 and run.bias - run.state > CACHED_DOUBLES:
        prefetch_state(data.x, order[3], run.state, 4)
    # The next row waits for this one, so the sigmoid and the implicit step share one division.
    cdef double total = 1.0 + odds, shift = score - before
    cdef double miss = max(odds, <double>(score > 0)) - old * total, change
    if miss * shift > 2.0 * miss * miss / total + 1e-28:
        change = miss * shift / (total * shift + s * norm * miss)
    else:
        change = miss / (total * (1.0 + 0.5 * s * norm))
    run.work[0] = s * change
    move_row(data.x, run, i, 1)
    cdef double new = min(max(old + change, 0.0), 1.0)
    run.memory[i] = new
    out[0] = Visit(score, odds, miss * shift, new * (1.0 - new) * norm)


cdef wide_void binary(Data data, Run* out, const int32_t* order, Py_ssize_t left) noexcept nogil:
    """The logarithms, on which no step depends, are taken for many rows at once."""
    cdef Run run = out[0]
    cdef Py_ssize_t t, size
    cdef Visit visits[CHUNK]
    cdef double old[CHUNK]
    cdef double logs[CHUNK]
    cdef double targets[CHUNK]
    while left > 0:
        size = min(left, <Py_ssize_t>CHUNK)
        for t in range(size):
            old[t] = run.memory[order[t]]
        for t in range(size):
            logs[t] = logit(old[t])
        for t in range(size):
            if t + CHUNK < left:
                prefetch(run.memory + order[t + CHUNK])
            # A row with several visits can come twice in a chunk.
            if run.memory[order[t]] != old[t]:
                logs[t] = logit(run.memory[order[t]])
            visit(data, run, order + t, left - t, logs[t], visits + t)
            targets[t] = data.targets[order[t]]
        for t in range(size):
            logs[t] = log_loss(visits[t].score, visits[t].odds, targets[t])
            visits[t].divergence /= 1.0 + visits[t].odds
        for t in range(size):
            add_row(
                &run, order[t], weight(data, order[t]), logs[t], visits[t].divergence,
                visits[t].relative_step,
            )
        order += size
        left -= size
    out[0] = run


cdef wide_void softmax(Data data, Run* out, const int32_t* order, Py_ssize_t size) noexcept nogil:
    cdef Run run = out[0]
    cdef Py_ssize_t t, i, c, n_scores = data.n_scores, stride = 3 * data.n_scores + 1
    cdef int64_t k
    cdef Entry e
    cdef double norm, s, loss, squares, divergence, slope, share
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
        memory, norm, s = run.memory + i * n_scores, (<Step*>run.bias).size, weight(data, i)
        for c in range(n_scores):
            p[c] = run.bias[1 + c] + offset(data, i, c)
        for k in range(row_length(data.x, i)):
            e = entry(data.x, i, k)
            norm += (<Step*>(run.state + e.column * stride)).size * e.value * e.value
        combine(data.x, i, run.state + 1, stride, p, n_scores, GATHER)
        for c in range(n_scores):
            shift[c] = p[c] - log(memory[c] + DBL_EPSILON)
        loss = link(p, n_scores, data.targets[i])
        squares = divergence = 0.0
        for c in range(n_scores):
            p[c] -= memory[c]
            squares += p[c] * p[c]
            divergence += p[c] * (shift[c] - shift[<Py_ssize_t>data.targets[i]])
        # The slope is squares / divergence, and at most 1/2. Anything else is rounding noise.
        slope = squares / divergence if divergence > 2.0 * squares + 1e-28 else 0.5
        share = 1.0 / (1.0 + s * norm * slope)
        for c in range(n_scores):
            memory[c] += share * p[c]
            p[c] *= s * share
        add_row(&run, i, s, loss, divergence, steepest(memory, n_scores) * norm)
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
        w = soft_threshold(w - step / n * (G + l2 * w) - step * s * d * x, step / n * l1)

    `n` is the feature's visits in an epoch, so a feature gets all its shrinkage from its own rows,
    and has none to catch up. `slope` is the link's secant between `memory` and `p`: it makes the
    step implicit, so that no row overshoots, however heavy or long.

    Returns sums over the visits: the loss (over the row's `visits`, unless that is None), the
    divergence between `p` and `memory`, the relative step and its square. The relative step is the
    step times the row's smoothness constant: `s * curvature * sum(step * x**2)`. `work` holds two
    rows of scores.
    """
    cdef Data data = view_rows(rows)
    cdef Strength strength = view_penalty(penalty)
    cdef Run run
    run.state, run.bias = &state[0, 0], &state[state.shape[0] - 1, 0]
    run.memory, run.work = &memory[0, 0], &work[0]
    run.l1 = strength.l1 / (strength.l1 + strength.l2) if strength.l1 else 0.0
    run.l2 = strength.l2 / (strength.l1 + strength.l2) if strength.l1 else 1.0
    run.visits = NULL
    if visits is not None:
        run.visits = &visits[0]
    run.loss = run.divergence = run.relative_steps = run.relative_squares = 0.0
    with nogil:
        if data.n_scores == 1:
            binary(data, &run, &order[0], order.shape[0])
        else:
            softmax(data, &run, &order[0], order.shape[0])
    return run.loss, run.divergence, run.relative_steps, run.relative_squares


def relative_steps(
    rows,
    const float[:, ::1] steps,
    const double[:, ::1] memory,
    double[::1] out,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Write each row's relative step, as `run_rows` defines it."""
    cdef Data data = view_rows(rows)
    cdef Py_ssize_t i
    cdef int64_t k
    cdef double norm, x
    with nogil:
        for i in range(start, stop):
            norm = steps[steps.shape[0] - 1, 0]
            for k in range(data.x.indptr[i], data.x.indptr[i + 1]):
                x = value(data.x, k)
                norm += steps[data.x.indices[k], 0] * x * x
            for k in range(data.x.n_dense):
                x = dense_value(data.x, i, k)
                norm += steps[k, 0] * x * x
            out[i] = weight(data, i) * steepest(&memory[i, 0], data.n_scores) * norm


def plan_visits(
    rows,
    const double[::1] relative,
    double mean,
    int32_t[::1] visits,
    double[::1] extra,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Give each row a visit for each `mean` of its relative step, and at least one.

    The visits beyond the first are added to `extra` for each of the row's features.
    """
    cdef Data data = view_rows(rows)
    cdef Py_ssize_t i, k
    with nogil:
        for i in range(start, stop):
            visits[i] = max(<int32_t>(relative[i] / mean + 0.5), 1)
            if visits[i] > 1:
                extra[extra.shape[0] - 1] += visits[i] - 1
                for k in range(row_length(data.x, i)):
                    extra[entry(data.x, i, k).column] += visits[i] - 1


def write_state(
    double[:, ::1] state,
    const float[:, ::1] steps,
    const double[:, ::1] point,
    const double[:, ::1] gradient,
    penalty,
):
    """Lay out the state at the start of an epoch. `steps` has each feature's, and one visit's."""
    cdef Strength strength = view_penalty(penalty)
    cdef Py_ssize_t j, c, n_scores = point.shape[1], width = point.shape[0] - 1
    cdef double* feature
    cdef double whole, per_visit
    cdef float shrinkage
    with nogil:
        for j in range(width + 1):
            whole = (strength.l1 + strength.l2) * factor_of(strength, j) if j < width else 0.0
            shrinkage = <float>min(steps[j, 1] * whole, 1e30)
            # The gradient's step is rounded as the penalty's is, or the fixed point would move.
            per_visit = shrinkage / whole if shrinkage > 0 else steps[j, 1]
            feature = &state[j, 0]
            (<Step*>feature)[0] = Step(steps[j, 0], shrinkage)
            for c in range(n_scores):
                feature[1 + c] = point[j, c]
                feature[1 + n_scores + c] = per_visit * gradient[j, c]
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
