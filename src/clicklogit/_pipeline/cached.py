"""Training on every row at once: encode into the row cache, choose C, and refit."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import RowPick
from .._core.blocks import row_blocks
from .._core.matrix import Matrix
from .._core.model import Model
from .._core.rows import Rows
from .._features.encoder import without_rare
from .._features.recipe import Recipe
from .._io.batch import listed
from .._io.labels import Classes, Tally
from .._io.log import Log
from .._io.row_cache import RowCache
from .._solvers.select import Selection, select_penalty
from .._solvers.settings import Settings
from .._solvers.train import Fit, fit
from .click_model import ClickModel
from .examples import OutcomeCache, Outcomes
from .measures import measures
from .plan import Plan

HELD_OUT_SHARE = 0.2
# With fewer, the choice of C would be chance.
FEWEST_ROWS_TO_CHOOSE = 50


class Gathered(NamedTuple):
    """Encoded rows. Labels are numbered as `tally` met them, unless that is empty."""

    matrix: Matrix
    outcomes: Outcomes
    tally: Tally

    def rows(self, classes: Classes) -> Rows:
        outcomes = self.outcomes
        if len(self.tally):
            outcomes = replace(outcomes, labels=self.tally.renumbering(classes)[outcomes.labels])
        return outcomes.rows(self.matrix, len(classes.names))


def train_cached(log: Log, plan: Plan, choose_C: bool, min_count: int) -> ClickModel:
    read = gathered(log, plan, plan.settings.threads)
    if read is None:
        raise log.no_rows()
    if min_count > 1 and plan.recipe is not None:
        recipe = without_rare(plan.recipe, [read.matrix], min_count)
        plan, read = (
            replace(plan, recipe=recipe),
            read._replace(matrix=only_kept(read.matrix, recipe)),
        )
    classes = plan.classes or read.tally.classes()
    rows = read.rows(classes)
    present = np.flatnonzero(rows.class_totals)
    if len(present) < 2:
        cause = f"every label is {listed([classes.names[k] for k in present])}"
        raise ValueError(
            f"{cause if len(present) else 'every weight is 0'}; a model needs two classes"
        )
    weighted = rows.class_weighted(plan.class_weights(classes))
    fitted, settings, summary = fit_rows(rows, weighted, plan.settings, choose_C)
    return replace(plan, settings=settings).model(fitted, classes, summary)


def gathered(log: Log, plan: Plan, threads: int) -> Gathered | None:
    """Encode every row of the log, or return None if it has none."""
    matrices, cache, tally = RowCache(), OutcomeCache(), Tally()
    for part in log.map(plan.examples, threads):
        cache.append(part.outcomes(plan.classes or tally))
        matrices.append(part.matrix)
    matrix = matrices.finish(threads)
    return Gathered(matrix, cache.finish(), tally) if matrix.n_rows else None


def only_kept(matrix: Matrix, recipe: Recipe) -> Matrix:
    """The matrix as a recipe that drops rare values would have encoded it."""
    kept = np.unpackbits(np.frombuffer(recipe.kept, np.uint8), bitorder="little").view(bool)
    cache = RowCache()
    for start, stop in row_blocks(matrix.indptr, 0, matrix.n_rows):
        block = matrix.take(slice(start, stop))
        keep = kept[block.indices]
        indptr = np.append(0, np.cumsum(keep, dtype=np.int64))[block.indptr]
        cache.append(Matrix(indptr, block.indices[keep], None, matrix.width))
    return cache.finish()


def fit_rows(
    rows: Rows, weighted: Rows, settings: Settings, choose_C: bool
) -> tuple[Model, Settings, dict[str, Any]]:
    """Fit `weighted`, which has the class weights, and measure on `rows`, which has not."""
    split = held_out(weighted) if choose_C else None
    selection = None if split is None else select_penalty(weighted, [split], settings)
    if selection:
        settings = replace(settings, C=float(selection.C))
    result = fit(weighted, settings, selection.start(settings) if selection else None)
    judged = rows if split is None else rows.take(split[1])
    model = settings.as_sampled((selection.fits[0] if selection else result).model)
    measured = measures(
        judged, model.probabilities(judged.matrix, judged.offsets, settings.threads)
    )
    return result.model, settings, summary_of(rows.n_rows, result, settings, selection, measured)


def summary_of(
    n_rows: int, result: Fit, settings: Settings, selection: Selection | None, measured: Any
) -> dict[str, Any]:
    """What the model file says of a fit. `measured` is of the held-out rows, if any were."""
    summary: dict[str, Any] = {"rows": n_rows, "held_out" if selection else "training": measured}
    if selection:
        summary["search"] = sorted([float(C), float(v)] for (_, C), v in selection.losses.items())
    return summary | {"epochs": result.epochs, "shortfall": result.shortfall(settings)}


def held_out(rows: Rows) -> tuple[RowPick, RowPick] | None:
    """The rows to fit and to hold out, or None if there are too few.

    Logs are in time order, so the last rows are held out: as slices, which copy nothing. If their
    classes are unlike the whole's, as in a file sorted by label, the last of each class are.
    """
    n_rows, totals = rows.n_rows, rows.class_totals
    if n_rows < FEWEST_ROWS_TO_CHOOSE:
        return None
    cut = n_rows - int(n_rows * HELD_OUT_SHARE)
    last = rows.take(slice(cut, n_rows)).class_totals
    expected = totals * last.sum() / totals.sum()
    if (
        last.any()
        and ((expected / 2 <= last) & (last <= np.minimum(2 * expected, totals / 2))).all()
    ):
        return slice(0, cut), slice(cut, n_rows)

    groups = np.ceil(rows.targets).astype(np.int16)  # a row with any clicks counts as a click
    if rows.weights is not None:
        groups[rows.weights == 0] = -1
    held = np.zeros(n_rows, bool)
    for group in range(rows.n_classes):
        members = np.flatnonzero(groups == group)
        held[members[len(members) - round(len(members) * HELD_OUT_SHARE) :]] = True
    if np.count_nonzero(rows.take(np.flatnonzero(held)).class_totals) < 2:
        return None
    return np.flatnonzero(~held), np.flatnonzero(held)
