"""Handing a sample of the log to the search, and its choice back as a recipe."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._features import FeatureOptions, Recipe, Term, parse_times
from .._io import find_columns
from .._search import Sample, choose_terms, sample_size
from .._solvers import Settings
from .holdout import Split
from .stored_log import StoredLog, uniform


def searched(
    log: StoredLog,
    recipe: Recipe,
    options: FeatureOptions,
    split: Split,
    holding_out: bool,
    class_weights: Any,
    settings: Settings,
) -> tuple[Recipe, float]:
    """The recipe with the chosen terms, and C. The search never sees a held-out row."""
    n_held = log.total(lambda store: int(split.held(store).sum())) if holding_out else 0
    share = sample_size(log.n_rows - n_held, len(recipe.transforms)) / (log.n_rows - n_held)
    drawn = log.draw(lambda store: share * ~(split.held(store) & holding_out), settings.seed + 101)
    if split.is_random or split.time:
        order = uniform(drawn.rows, settings.seed + 102).argsort()
        if split.time:
            times = parse_times(split.time, log.vocabularies[split.time.name])
            own = np.nan_to_num(times[drawn.codes[split.time.name].codes[order]], nan=-np.inf)
            order = order[own.argsort(kind="stable")]
        drawn = drawn.take(order)

    readings, read = recipe.transforms, drawn.transforms(recipe)
    places = {reading: k for k, reading in enumerate(readings)}
    columns = {name: k for k, name in enumerate(recipe.names)}
    sample = Sample(
        [read[reading] for reading in readings],
        [columns[reading.column] for reading in readings],
        frozenset(k for reading, k in places.items() if reading.kind in ("hour", "weekday")),
        drawn.targets.class_weighted(class_weights),
    )
    start = {tuple(sorted(places[each] for each in term.transforms)): term for term in recipe.terms}
    names = [column.name for column in recipe.columns]
    named = {names[k] for k in find_columns(list(options.roles), names)}
    required = {m for m, term in start.items() if m[1:] or term.transforms[0].column in named}
    penalties = {members: term.penalty for members, term in start.items()}
    choice = choose_terms(sample, penalties, required, settings, settings.verbose)

    terms = []
    for members in sorted(choice.factors, key=lambda members: (len(members), members)):
        term = start.get(members) or Term(tuple(readings[k] for k in members))
        saves = max(float(choice.saves[members]), 0.0)
        terms.append(replace(term, penalty=float(choice.factors[members]), ablation_loss=saves))
    return replace(recipe, terms=tuple(terms)), float(choice.C)
