"""Handing samples of the rows to the search, and its choices back in the model's own terms."""

from dataclasses import dataclass, replace

from .._features import Recipe, Term, Transform, estimate_sizes
from .._io import find_columns
from .._model import HalfLife
from .._search import Choice, Correction, Members, Sample, choose_terms, sample_size
from .._solvers import Settings
from .dataset import Dataset
from .order import Meaning, RowOrder
from .plan import TrainPlan
from .row_time import make_clock
from .split import Split, cut_folds

# In a large log the search goes on with so many times its first sample, unless that had enough
# clicks and no cross. From a tenth of flights, this wins back two thirds of what sampling loses.
_GROWTH, _ENOUGH_CLICKS = 4, 10_000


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

    if order.meaning is Meaning.ONE_DAY and order.time:
        # The times themselves never come again, and would take half of their hours' effect.
        moments = (Transform(order.time.name),)
        recipe = replace(recipe, terms=tuple(t for t in recipe.terms if t.transforms != moments))
    search = _Search(data, order, recipe, plan, settings)
    size = sample_size(len(recipe.transforms), len(data.class_totals))
    is_ordered = not order.is_cut_at_random and order.meaning is not Meaning.SHUFFLED
    unseen = split if plan.hold_out else None
    misses_rows = plan.hold_out and is_ordered
    fades = order.meaning is Meaning.TIME and plan.config.half_life is None
    first = search.run(size, unseen, fades and not misses_rows)
    has_crosses = any(len(members) > 1 for members in first.factors)
    has_few_clicks = (data.n_rows - data.class_rows.max()) * size / data.n_rows < _ENOUGH_CLICKS
    grows = data.n_rows >= 2 * size and (has_crosses or has_few_clicks)
    if grows:
        size *= _GROWTH
    if misses_rows:
        return search.read(first), search.read(search.run(size, None, fades, first))
    final = search.read(search.run(size, unseen, fades, first) if grows else first)
    return final if plan.hold_out else None, final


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
        self._in_seconds = order.time is not None and order.time.role == "time"
        numbers = {transform: k for k, transform in enumerate(recipe.transforms)}
        self._start: dict[Members, Term] = {
            tuple(sorted(numbers[t] for t in term.transforms)): term for term in recipe.terms
        }
        names = [column.name for column in recipe.columns]
        with_roles = {names[k] for k in find_columns(list(plan.features.roles), names)}
        self._required = {
            members
            for members, term in self._start.items()
            if {transform.column for transform in term.transforms} <= set(recipe.names)
            and (len(members) > 1 or term.transforms[0].column in with_roles)
        }

    def run(
        self, size: int, split: Split | None, fades: bool, earlier: Choice | None = None
    ) -> Choice:
        """Search about `size` rows, none of which `split` holds out."""
        sample = self._draw_sample(size, split, fades)
        penalties = {members: term.penalty for members, term in self._start.items()}
        return choose_terms(sample, penalties, self._required, self._settings, earlier)

    def _draw_sample(self, size: int, split: Split | None, fades: bool) -> Sample:
        data, recipe, seed = self._data, self._recipe, self._settings.seed
        if split is None:
            share = size / data.n_rows
            rows = data.sample(lambda _: share, seed + 101)
        else:
            share = size / data.total(lambda part: int((~split.is_held_out(part)).sum()))
            rows = data.sample(lambda part: share * ~split.is_held_out(part), seed + 101)
        rows, splits = cut_folds(rows, self._order, seed)
        transforms, transformed = recipe.transforms, rows.transform(recipe)
        column_numbers = {column.name: k for k, column in enumerate(recipe.used)}
        return Sample(
            transforms=[transformed[transform] for transform in transforms],
            columns=[column_numbers[transform.column] for transform in transforms],
            clock=frozenset(k for k, t in enumerate(transforms) if t.kind in ("hour", "weekday")),
            targets=rows.targets.class_weighted(data.weigh_classes(self._plan.config)),
            splits=splits,
            times=make_clock(data, self._order.time, self._in_seconds)(rows) if fades else None,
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
        correction, half_life = choice.correction, self._plan.config.half_life
        if correction is not None:
            by_name = {terms[m].name: c for m, c in correction.terms.items() if m in terms}
            correction = replace(correction, terms=by_name)
        if choice.half_life is not None:
            half_life = _round_half_life(choice.half_life, self._in_seconds)
        recipe = estimate_sizes(recipe, self._data.vocabularies)
        return Selection(
            recipe, float(choice.C), half_life, correction, has_paid=True, is_searched=True
        )


def _round_half_life(length: float, in_seconds: bool) -> HalfLife:
    """To two digits of the largest unit that suits it."""
    units = {"d": 86_400, "h": 3600, "m": 60, "s": 1} if in_seconds else {"": 1}
    name = next((name for name, size in units.items() if length >= size), list(units)[-1])
    return HalfLife.parse(f"{length / units[name]:.2g}{name}")
