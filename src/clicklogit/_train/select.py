"""Handing a sample of the rows to the search, and its choice back as a recipe."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._features import Recipe, Term, estimate_sizes, parse_times
from .._io import find_columns
from .._search import Sample, choose_terms, sample_size
from .._solvers import Settings
from .dataset import Dataset, RowSample, random_by_row
from .plan import TrainPlan
from .split import Split


def select_terms(
    data: Dataset,
    split: Split,
    recipe: Recipe,
    plan: TrainPlan,
    settings: Settings,
    class_weights: Any,
) -> tuple[Recipe, float]:
    """The recipe with the chosen terms, and C. The search never sees a held-out row."""
    rows = _sample_in_order(data, split, plan.hold_out, len(recipe.transforms), settings.seed)
    transforms, transformed = recipe.transforms, rows.transform(recipe)
    numbers = {transform: k for k, transform in enumerate(transforms)}
    column_numbers = {name: k for k, name in enumerate(recipe.names)}
    sample = Sample(
        [transformed[transform] for transform in transforms],
        [column_numbers[transform.column] for transform in transforms],
        frozenset(k for t, k in numbers.items() if t.kind in ("hour", "weekday")),
        rows.targets.class_weighted(class_weights),
    )

    start = {tuple(sorted(numbers[t] for t in term.transforms)): term for term in recipe.terms}
    names = [column.name for column in recipe.columns]
    with_roles = {names[k] for k in find_columns(list(plan.features.roles), names)}
    required = {
        members
        for members, term in start.items()
        if len(members) > 1 or term.transforms[0].column in with_roles
    }
    penalties = {members: term.penalty for members, term in start.items()}
    choice = choose_terms(sample, penalties, required, settings, settings.verbose)

    terms = []
    for members in sorted(choice.factors, key=lambda members: (len(members), members)):
        term = start.get(members) or Term(tuple(transforms[k] for k in members))
        saved = max(float(choice.saves[members]), 0.0)
        terms.append(replace(term, penalty=float(choice.factors[members]), ablation_loss=saved))
    return estimate_sizes(replace(recipe, terms=tuple(terms)), data.vocabularies), float(choice.C)


def _sample_in_order(
    data: Dataset, split: Split, hold_out: bool, n_transforms: int, seed: int
) -> RowSample:
    """As many rows as the search wants: in time order if they have one, and else shuffled."""
    n_rows = data.n_rows
    if hold_out:
        n_rows -= data.total(lambda part: int(split.is_held_out(part).sum()))
    share = sample_size(n_rows, n_transforms) / n_rows
    rows = data.sample(lambda part: share * ~(split.is_held_out(part) & hold_out), seed + 101)
    if not split.is_random and split.time is None:
        return rows
    order = random_by_row(rows.row_numbers, seed + 102).argsort()
    if split.time is not None:
        by_cell = parse_times(split.time, data.vocabularies[split.time.name])
        times = np.nan_to_num(by_cell[rows.codes[split.time.name].codes[order]], nan=-np.inf)
        order = order[times.argsort(kind="stable")]
    return rows.take(order)
