"""Handing samples of the rows to the search, and its choices back in the model's own terms."""

from dataclasses import dataclass, replace

import numpy as np

from .._features import Recipe, Term, Transform, estimate_sizes
from .._io import find_columns
from .._model import HalfLife
from .._search import (
    Choice,
    Correction,
    Members,
    Sample,
    choose_half_life,
    choose_terms,
    sample_size,
)
from .._solvers import Settings
from .dataset import Dataset, Partition, RowSample
from .matrix import Mask
from .order import Meaning, RowOrder
from .plan import TrainPlan
from .row_time import Clock, compute_fading, make_clock, make_fading_clock
from .split import RowMask, Split, cut_folds, sort_sample

# In a large log the search goes on with so many times its first sample, unless that had enough
# clicks and no cross. From a tenth of flights, this wins back two thirds of what sampling loses.
_GROWTH, _ENOUGH_CLICKS = 4, 10_000
_MAX_AGE = 12  # in half-lives: the search need not spend its sample on older rows


@dataclass(frozen=True)
class Selection:
    """What is settled before a fit. Without a `C`, validation rows are to choose one.

    A `correction` that `has_paid` did so in the search's folds, or in the model that it is from.
    """

    recipe: Recipe
    C: float | None
    half_life: HalfLife | None
    correction: Correction | None
    has_paid: bool
    is_searched: bool = False


def select_terms(
    data: Dataset,
    order: RowOrder,
    split: Split | None,
    recipe: Recipe,
    plan: TrainPlan,
    settings: Settings,
) -> tuple[Selection | None, Selection]:
    """What to measure on the held-out rows, if anything, and what to fit to all the rows.

    The terms that are measured never saw a held-out row. If those rows are unlike the rest, the
    search then goes on with them, and the two differ.
    """
    if split is None or not plan.search or recipe.is_identity:
        C = None if split and plan.choose_C else settings.C
        has_paid = plan.source is not None and plan.source.summary.get("corrected") is True
        given = Selection(
            recipe, C, plan.config.half_life, _inherit_correction(plan, data), has_paid
        )
        return given if split else None, given

    search = _Search(data, order, _drop_moments(recipe, order), plan, settings)
    size = sample_size(len(recipe.transforms), len(data.class_totals))
    if order.meaning is Meaning.TIME and search.half_life is None:
        search.choose_half_life(size)
    hidden = split if plan.hold_out else None
    first = search.run(size, hidden)
    grows = _needs_more_rows(data, size, first)
    if grows:
        size *= _GROWTH
    if hidden and not order.is_cut_at_random and order.meaning is not Meaning.SHUFFLED:
        # A few more spans like the others gave crosses that did not last, on hotel and flights.
        is_steady = order.meaning is Meaning.TIME and not search.fades
        last = search.run(size, None, first, adds_crosses=grows or not is_steady)
        return search.read(first), search.read(last)
    final = search.read(search.run(size, hidden, first) if grows else first)
    return final if hidden else None, final


def _drop_moments(recipe: Recipe, order: RowOrder) -> Recipe:
    """A single day's times never come again, and would take half of their hours' effect."""
    if order.meaning is not Meaning.ONE_DAY or order.time is None:
        return recipe
    moments = (Transform(order.time.name),)
    return replace(recipe, terms=tuple(t for t in recipe.terms if t.transforms != moments))


def _needs_more_rows(data: Dataset, size: int, choice: Choice) -> bool:
    has_crosses = any(len(members) > 1 for members in choice.factors)
    n_clicks = (data.n_rows - data.class_rows.max()) * size / data.n_rows
    return data.n_rows >= 2 * size and (has_crosses or n_clicks < _ENOUGH_CLICKS)


def _inherit_correction(plan: TrainPlan, data: Dataset) -> Correction | None:
    """The correction of the model whose terms are refitted, if it still has its meaning."""
    source = plan.source
    if source is None or not plan.corrects or "correction" not in source.summary:
        return None
    if list(source.classes) != list(data.classes.spelled) or not plan.config.solver.fit_intercept:
        return None
    return Correction.from_json(source.summary["correction"], len(source.model.intercept))


class _Search:
    """The search of one dataset, which knows the recipe's transforms by their positions."""

    def __init__(
        self,
        data: Dataset,
        order: RowOrder,
        recipe: Recipe,
        plan: TrainPlan,
        settings: Settings,
    ) -> None:
        self._data, self._order, self._recipe = data, order, recipe
        self._plan, self._settings = plan, settings
        self.half_life = plan.config.half_life
        numbers = {transform: k for k, transform in enumerate(recipe.transforms)}
        self._start: dict[Members, Term] = {
            tuple(sorted(numbers[t] for t in term.transforms)): term for term in recipe.terms
        }
        self._penalties = {members: term.penalty for members, term in self._start.items()}
        names = [column.name for column in recipe.columns]
        with_roles = {names[k] for k in find_columns(list(plan.features.roles), names)}
        self._required = {
            members
            for members, term in self._start.items()
            if {transform.column for transform in term.transforms} <= set(recipe.names)
            and (len(members) > 1 or term.transforms[0].column in with_roles)
        }

    @property
    def fades(self) -> bool:
        return self.half_life is not None and self.half_life.length < np.inf

    def choose_half_life(self, size: int) -> None:
        time = self._order.time
        in_seconds = time is not None and time.role == "time"
        rows = self._draw_rows(size, None)
        times = make_clock(self._data, time, in_seconds)(rows)
        length = choose_half_life(self._make_sample(rows), times, self._penalties, self._settings)
        self.half_life = _round_half_life(length, in_seconds)

    def run(
        self,
        size: int,
        split: Split | None,
        earlier: Choice | None = None,
        *,
        adds_crosses: bool = True,
    ) -> Choice:
        """Search about `size` rows, none of which `split` holds out."""
        sample = self._make_sample(self._draw_rows(size, split))
        return choose_terms(
            sample,
            self._penalties,
            self._required,
            self._settings,
            earlier,
            adds_crosses=adds_crosses,
        )

    def _draw_rows(self, size: int, split: Split | None) -> RowSample:
        data, seed = self._data, self._settings.seed
        clock = make_fading_clock(data, self._order.time, self.half_life)

        def is_allowed(part: Partition) -> Mask:
            weights = part.targets.weights
            has_weight = np.ones(part.n_rows, bool) if weights is None else weights > 0
            return has_weight & ~split.is_held_out(part) if split else has_weight

        is_wanted: RowMask = is_allowed
        if clock:
            is_wanted = _keep_recent(data, clock, is_allowed)
        share = size / data.total(lambda part: int(is_wanted(part).sum()))
        rows = data.sample(lambda part: share * is_wanted(part), seed + 101)
        return sort_sample(rows, self._order, seed)

    def _make_sample(self, rows: RowSample) -> Sample:
        data, recipe, fading = self._data, self._recipe, None
        if clock := make_fading_clock(data, self._order.time, self.half_life):
            times = clock(rows)
            fading = compute_fading(times.max(), times)
        transforms, transformed = recipe.transforms, rows.transform(recipe)
        column_numbers = {column.name: k for k, column in enumerate(recipe.used)}
        return Sample(
            transforms=[transformed[transform] for transform in transforms],
            columns=[column_numbers[transform.column] for transform in transforms],
            clock=frozenset(k for k, t in enumerate(transforms) if t.kind in ("hour", "weekday")),
            targets=rows.targets.class_weighted(data.weigh_classes(self._plan.config)),
            splits=cut_folds(rows, self._order, fading, self._settings.seed),
            fading=fading,
        )

    def read(self, choice: Choice) -> Selection:
        terms = {}
        for members in sorted(choice.factors, key=lambda members: (len(members), members)):
            transforms = tuple(self._recipe.transforms[k] for k in members)
            terms[members] = replace(
                self._start.get(members) or Term(transforms),
                penalty=float(choice.factors[members]),
                ablation_loss=float(choice.saves[members]),
            )
        recipe = replace(self._recipe, terms=tuple(terms.values()))
        correction = choice.correction
        if correction is not None:
            by_name = {terms[m].name: c for m, c in correction.terms.items() if m in terms}
            correction = replace(correction, terms=by_name)
        recipe = estimate_sizes(recipe, self._data.vocabularies)
        return Selection(
            recipe, float(choice.C), self.half_life, correction, has_paid=True, is_searched=True
        )


def _keep_recent(data: Dataset, clock: Clock, is_allowed: RowMask) -> RowMask:
    """The allowed rows that have not all but faded away."""
    latest = data.partitions.gather(lambda part: clock(part)[is_allowed(part)].max(initial=-np.inf))
    first = max(latest) - _MAX_AGE
    return lambda part: is_allowed(part) & (clock(part) >= first)


def _round_half_life(length: float, in_seconds: bool) -> HalfLife:
    """To two digits of the largest unit that suits it."""
    units = {"d": 86_400, "h": 3600, "m": 60, "s": 1} if in_seconds else {"": 1}
    name = next((name for name, size in units.items() if length >= size), list(units)[-1])
    return HalfLife.parse(f"{length / units[name]:.2g}{name}")
