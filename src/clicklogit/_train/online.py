"""Training in one pass and in constant memory, and carrying on from a saved model."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features import (
    MAX_INDEX,
    Encoded,
    Encoder,
    FitMode,
    Recipe,
    UnparseableCells,
    build_vocabulary,
    compact_weights,
    infer_recipe,
    locate_errors,
    refit_recipe,
    wanted_names,
)
from .._glm import Codes, Floats, Ints, KeyDictionary, Keys, Model, Rows, entropy, score_count
from .._io import Batch, JoinedLocator
from .._model import ClickModel, SeenRows, hash_matrix_rows
from .._solvers import Stream
from .._targets import Classes, LabelledBatch, LabelledReader, TargetBuilder
from .guards import LabelOrder, StreamSums, count_learned_rows
from .leaks import warn_of_leaks
from .plan import TrainPlan
from .progressive import Progressive

SAMPLE_ROWS = 20_000
# The default for two classes. A stream keeps state for every column, used or not.
_BITS = 22
_MIN_BITS = 12
# What collisions cost is estimated between these shares of the columns in use. Below, it was under
# 0.03% on five real tables. Above, values' effects cancel within a column, which hides the cost.
_MIN_USED_SHARE, _MAX_USED_SHARE = 0.1, 0.9
_MAX_COLLISION_COST = 0.001  # as a share of the log loss
_TINY = 1e-300
_TYPICAL_ROWS = 256
_IF_REPEATED = "so it is left as it was; give it only new rows, or learn these again with `force=`"

# For each keyed term, its columns in a few rows, sorted so that no row can be put together again.
# A term of lists has -1.
TypicalColumns = NDArray[np.int32]


def train_online(reader: LabelledReader, plan: TrainPlan) -> ClickModel:
    """Learn the rows in their order, from nothing or on top of the plan's `source`."""
    run = _resume_run(plan) if plan.resumes else _start_run(reader, plan)
    run.learn(reader)
    if plan.resumes and not plan.force:
        run.check_new_rows()
    return run.build_model()


def _start_run(reader: LabelledReader, plan: TrainPlan) -> "_Run":
    """The recipe and the classes come from the first file alone, so resuming changes nothing."""
    sample = reader.sample(SAMPLE_ROWS, one_file=True)
    targets = TargetBuilder(plan.config.known_classes)
    for batch in sample:
        targets.append(batch)
    classes = plan.config.known_classes or targets.counts.classes()
    n_classes, typical = len(classes.names), None

    recipe = _infer_features(sample, plan, n_classes)
    plan.show(recipe)
    if not recipe.is_identity:
        keys = _transform_first_rows(recipe, sample)
        n_rows = min(sum(batch.batch.table.num_rows for batch in sample), SAMPLE_ROWS)
        codes = {t: Codes(KeyDictionary().add(row.keys)[0], n_rows) for t, row in keys.items()}
        warn_of_leaks(codes, targets.build(classes).take(slice(n_rows)))
        typical = _find_typical_columns(recipe, keys, n_rows)

    width = 1 if recipe.is_identity else recipe.width
    stream = Stream(width, n_classes, plan.config.solver, recipe.hashed_penalties())
    sums = StreamSums({}, 0, np.zeros(n_classes))
    return _Run(plan, recipe, classes, stream, sums, SeenRows(), typical)


def _resume_run(plan: TrainPlan) -> "_Run":
    model, recipe = plan.source, plan.terms or Recipe.identity(None)
    assert model is not None and model.stream is not None
    saved, classes = model.stream, Classes(model.classes)
    others = ("typical", *StreamSums.PARTS)
    state = {name: array for name, array in saved.items() if name not in others}
    width = model.model.width if recipe.is_identity else recipe.width
    stream = Stream.restore(
        width, len(model.classes), plan.config.solver, state, recipe.hashed_penalties()
    )
    sums = StreamSums(saved, *count_learned_rows(model))
    return _Run(
        plan, recipe, classes, stream, sums, SeenRows(model.seen_rows), saved.get("typical")
    )


def _infer_features(sample: list[LabelledBatch], plan: TrainPlan, n_classes: int) -> Recipe:
    batches = [labelled.batch for labelled in sample]
    declared = plan.declare_columns(batches[0])
    if declared is None:
        return Recipe.identity(None)
    for batch in batches[1:]:
        declared |= plan.declare_new_columns(batch, list(declared))
    if not (batches[0].sparse or plan.has_several_files):
        plan.check_names(list(declared))
    starts = np.cumsum([0, *(batch.table.num_rows for batch in batches[:-1])]).tolist()
    with locate_errors(batches[0].file, JoinedLocator(starts, [b.locate for b in batches])):
        tables = _select_first_rows(sample, wanted_names(declared))
        vocabularies = {
            name: build_vocabulary(name, declared[name], [table.column(name) for table in tables])
            for name in wanted_names(declared)
        }
        if plan.terms is None:
            recipe = infer_recipe(vocabularies, declared, plan.features, FitMode.STREAM)
        else:
            recipe = refit_recipe(plan.terms, vocabularies, FitMode.STREAM)
    default_bits = max(_BITS + 1 - score_count(n_classes).bit_length(), _MIN_BITS)
    return replace(recipe, bits=plan.features.bits or default_bits)


def _select_first_rows(sample: list[LabelledBatch], names: Any) -> list[Any]:
    """Exactly `SAMPLE_ROWS`, or all, since a batch's length depends on how its file is stored."""
    tables, n_left = [], SAMPLE_ROWS
    for labelled in sample:
        tables.append(labelled.batch.select(names).slice(0, max(n_left, 0)))
        n_left -= labelled.batch.table.num_rows
    return tables


def _transform_first_rows(recipe: Recipe, sample: list[LabelledBatch]) -> dict[Any, Any]:
    """The keys of each transform that has one key a row."""
    encoder, in_terms, parts = Encoder(recipe), set(recipe.transforms), []
    for labelled, table in zip(sample, _select_first_rows(sample, recipe.names), strict=True):
        with locate_errors(labelled.batch.file, labelled.batch.locate):
            parts.append(encoder.read(table, []))
    return {
        transform: replace(first, keys=np.concatenate([part[transform].keys for part in parts]))
        for transform, first in parts[0].items()
        if first.indptr is None and not transform.is_linear and transform in in_terms
    }


def _find_typical_columns(recipe: Recipe, keys: dict[Any, Any], n_rows: int) -> TypicalColumns:
    rows = np.linspace(0, n_rows - 1, min(n_rows, _TYPICAL_ROWS)).astype(np.int64)
    few = {transform: replace(row, keys=row.keys[rows]) for transform, row in keys.items()}
    encoder, typical = Encoder(recipe), np.full((len(recipe.keyed), len(rows)), -1, np.int32)
    for k, term in enumerate(recipe.keyed):
        if all(transform in few for transform in term.transforms):
            typical[k] = np.sort(encoder.term_columns(term, few, len(rows)).codes)
    return typical


class _Run:
    """A stream and what is saved with it, none of which depends on where the rows were cut."""

    def __init__(
        self,
        plan: TrainPlan,
        recipe: Recipe,
        classes: Classes,
        stream: Stream,
        sums: StreamSums,
        seen: SeenRows,
        typical: TypicalColumns | None,
    ) -> None:
        self._plan, self._classes, self._encoder = plan, classes, Encoder(recipe)
        self._stream, self._sums, self._seen, self._typical = stream, sums, seen, typical
        self._class_weights: Any = plan.config.weigh_classes(classes)
        self._names, self._late_names = [column.name for column in recipe.columns], set[str]()
        self._progressive = Progressive(len(classes.names), plan.config.solver.negative_sample_rate)

    def learn(self, reader: LabelledReader) -> None:
        """Learn from each batch on this thread, while others parse and encode those that follow."""

        def encode(labelled: LabelledBatch) -> tuple[LabelledBatch, Encoded, Keys]:
            self._refuse_late_columns(labelled.batch)
            encoded = self._encoder.of_batch(labelled.batch)
            return labelled, encoded, hash_matrix_rows(encoded.matrix)

        width, unparseable = self._stream.width, UnparseableCells()
        order = LabelOrder(len(self._classes.names))
        for labelled, (matrix, in_batch), hashes in reader.map(encode):
            if not matrix.n_rows:
                continue
            # LIBSVM's width is known only at the end; doubling keeps the moves few.
            width = max(width, matrix.width)
            if width > self._stream.width:
                self._stream = self._stream.resized(min(2 * width, MAX_INDEX + 1))
            rows = labelled.targets(self._classes).beside(replace(matrix, width=self._stream.width))
            self._learn_rows(rows, hashes, labelled)
            order.add(rows)
            unparseable.add(in_batch)
        if not order.counts.any():
            raise reader.reader.no_rows()
        if not self._encoder.recipe.is_identity:
            self._plan.check_names([*self._names, *self._late_names])
        order.check()
        unparseable.warn()
        if self._stream.width > width:
            self._stream = self._stream.resized(width)

    def _refuse_late_columns(self, batch: Batch) -> None:
        """A new stream must not lose a column that its first rows lacked."""
        if self._encoder.recipe.is_identity:
            return
        new = self._plan.declare_new_columns(batch, self._names)
        self._late_names.update(new)
        if late := wanted_names(new):
            raise ValueError(
                f"{batch.file} has the column {late[0]!r}, which the first rows lack, and a stream "
                "takes its columns from those; leave it out with `ignore=`, start from the rows "
                "that have it, or train without streaming"
            )

    def _learn_rows(self, rows: Rows, hashes: Keys, labelled: LabelledBatch) -> None:
        repeated = self._seen.add(hashes, rows)
        if repeated is not None and not self._plan.force:
            raise ValueError(
                f"{labelled.batch.locate(repeated)}: the model has already learned this row and "
                f"those just before it, {_IF_REPEATED}"
            )
        predicted = self._stream.update(rows.class_weighted(self._class_weights))
        self._progressive.add(rows, predicted)
        self._sums.add(rows, labelled.weights)

    def check_new_rows(self) -> None:
        if self._seen.repeats_in_any_order():
            raise ValueError(
                f"the model has already learned these rows, in another order, {_IF_REPEATED}"
            )
        self._sums.check_new_rows(self._classes.spelled)

    def build_model(self) -> ClickModel:
        n_rows, totals = self._sums.n_rows, self._sums.totals * (self._class_weights or 1.0)
        progressive = {
            "rows": n_rows,
            "log_loss": float(self._stream.progressive_loss),
            "base_log_loss": entropy(totals),
        }
        # First, so that its scratch memory is free again for the weights.
        state = self._stream.snapshot() | self._sums.snapshot()
        if self._typical is not None:
            state["typical"] = self._typical
        fitted = self._stream.model()
        self._warn_if_outgrown(fitted, state, totals)
        recipe, weights = self._tabulate(fitted, state["features"])
        return ClickModel(
            recipe=recipe,
            model=weights,
            classes=self._classes.spelled,
            config=self._plan.config,
            summary={"rows": n_rows, "class_totals": totals.tolist(), "progressive": progressive},
            stream=state,
            seen_rows=self._seen.snapshot(),
            run=self._progressive.result(),
        )

    def _warn_if_outgrown(self, fitted: Model, state: dict[str, Any], totals: Floats) -> None:
        recipe, used = self._encoder.recipe, state["features"]
        if recipe.is_identity:
            return
        share = min(len(used) / recipe.width, 1)
        if share < _MIN_USED_SHARE:
            return
        effect = "most values share a weight"
        if share < _MAX_USED_SHARE:
            squares = self._stream.read_squares(state)
            cost = _estimate_collision_cost(recipe, fitted, used, squares, totals)
            if cost <= _MAX_COLLISION_COST:
                return
            effect = f"values that share a weight add roughly {cost:.1%} to its log loss"
        warnings.warn(
            f"the stream has outgrown its width: {share:.0%} of its 2^{recipe.bits} columns are in "
            f"use, and {effect}; start again with more `bits=`, or leave out ids that never repeat "
            "with `ignore=`",
            stacklevel=2,
        )

    def _tabulate(self, fitted: Model, used: NDArray[Any]) -> tuple[Recipe, Model]:
        """The table of weights that is served. A missing cell never met scores as is typical."""
        recipe, typical = self._encoder.recipe, self._typical
        if recipe.is_identity:
            return recipe, fitted
        if typical is None:
            return compact_weights(recipe, fitted)
        _check_typical_columns(typical, recipe)
        averages = {
            term: fitted.coef[columns].mean(axis=0)
            for term, columns in zip(recipe.keyed, typical, strict=True)
            if columns.min() >= 0
        }
        is_used = np.zeros(recipe.width + 1, bool)
        is_used[used] = True
        never_missing = set()
        for term in averages:
            key = np.array([recipe.missing_key(term.transforms[0])], np.uint64)
            if len(term.transforms) == 1 and not is_used[self._encoder.columns_of(term, key)[0]]:
                never_missing.add(term.transforms[0])
        return compact_weights(recipe, fitted, never_missing, averages)


def _estimate_collision_cost(
    recipe: Recipe, fitted: Model, used: Ints, squares: Floats, totals: Floats
) -> float:
    """The share of the log loss that is due to features that share a column.

    Collisions double when the width halves, so they cost about what merging neighbouring columns
    would add. To second order that is `a * b / (a + b) * gap**2 / 2` for two columns, from the
    loss's curvature in each and the gap between their weights. The `squares` of the `used` columns'
    gradients give their curvatures, as shares of the intercept's, which is the largest.

    On five real tables and a generated log, at 10 to 22 bits, it was within a factor of 5.
    """
    if np.count_nonzero(totals) < 2:
        return 0.0
    left = np.flatnonzero(np.diff(used) == 1)
    left = left[(used[left] >= len(recipe.linear)) & (used[left] + 1 < recipe.width)]
    a, b = squares[left], squares[left + 1]
    gaps = fitted.coef[used[left]] - fitted.coef[used[left] + 1]
    losses = a * b / np.maximum(a + b, _TINY) * gaps**2 / 2
    rates = (totals / totals.sum())[-squares.shape[1] :]
    scale = rates * (1 - rates) / np.maximum(squares.max(axis=0), _TINY)
    # Each column has two neighbours, and would be merged with only one.
    return float((losses.sum(axis=0) * scale).sum()) / 2 / entropy(totals)


def _check_typical_columns(typical: NDArray[Any], recipe: Recipe) -> None:
    has_shape = typical.ndim == 2 and len(typical) == len(recipe.keyed) and typical.shape[1] > 0
    if not has_shape or typical.dtype.kind != "i" or typical.max(initial=0) >= recipe.width:
        raise ValueError("the saved typical columns are damaged")
