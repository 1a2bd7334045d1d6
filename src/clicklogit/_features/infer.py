"""A first recipe, from the columns' distinct cells and the user's choices."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

from .._glm import run_all
from .columns import Column
from .options import ALL_PAIRS, FeatureOptions, check_cross_count
from .recipe import Recipe
from .roles import InferenceMode, infer_column
from .terms import Term, Transform
from .vocabulary import Vocabulary

# One weight that all the rows share needs far less penalty than one of many.
_LINEAR_PENALTY = 0.05
# The reading by which a column joins a cross that the user names: its finest, or its coarsest.
_FINEST = ("value", "fine", "coarse")
_COARSEST = ("coarse", "value", "fine")
_LEAST_BITS, _MOST_BITS = 20, 24
_COLUMNS_A_FEATURE = 256  # so that about one feature in 256 shares its column


def infer_recipe(
    vocabularies: Mapping[str, Vocabulary],
    declared: Mapping[str, Column | None],
    options: FeatureOptions,
    purpose: InferenceMode,
    threads: int = 1,
) -> Recipe:
    """A term for each reading of the `declared` columns, and the crosses that were asked for."""
    crosses = options.named_crosses(list(declared))
    crossed = {name for cross in crosses for name in cross}

    def read(name: str) -> tuple[Column, list[Transform]]:
        if (column := declared[name]) and column.role == "ignore":
            return column, []
        return infer_column(vocabularies[name], column, purpose, name in crossed)

    found = {column.name: (column, own) for column, own in run_all(read, declared, threads)}
    columns = tuple(column for column, _ in found.values())
    terms = []
    for _, readings in found.values():
        # A column's readings share the prior variance that a category has alone.
        share = float(sum(not reading.is_linear for reading in readings))
        for reading in readings:
            penalty = _LINEAR_PENALTY if reading.is_linear else share
            terms.append(Term((reading,), penalty if purpose.rich else 1.0))
    if not terms:
        raise ValueError(f"no column is left to make features from\n{Recipe(columns, ())}".strip())

    def joins_by(name: str, kinds: tuple[str, ...]) -> Transform | None:
        column, readings = found[name]
        by_kind = {reading.kind: reading for reading in readings}
        wanted = ("hour",) if column.role == "time" else kinds
        return next((by_kind[kind] for kind in wanted if kind in by_kind), None)

    wanted = [(c, kinds) for c in crosses for kinds in (_FINEST, _COARSEST)[: 1 + purpose.rich]]
    if (ALL_PAIRS,) in options.crosses:
        names = [name for name in found if joins_by(name, _FINEST)]
        check_cross_count(math.comb(len(names), 2))
        wanted = [*((pair, _FINEST) for pair in combinations(names, 2)), *wanted]
    joined = {}
    for cross, kinds in wanted:
        members = [own for name in cross if (own := joins_by(name, kinds))]
        for name in set(cross) - {reading.column for reading in members}:
            kind = "ignored" if found[name][0].role == "ignore" else "linear"
            raise ValueError(f"the cross {list(cross)} uses the {kind} column {name!r}")
        joined[frozenset(members)] = Term(tuple(members))
    return Recipe(columns, (*terms, *joined.values()))


def estimate_sizes(recipe: Recipe, vocabularies: Mapping[str, Vocabulary], n_rows: int) -> Recipe:
    """The recipe with about how many features each term has in these rows."""

    def size(reading: Transform) -> int:
        return len(vocabularies[reading.column]) if reading.kind == "value" else reading.n_levels

    sizes = (min(math.prod(map(size, term.transforms)), n_rows) for term in recipe.terms)
    terms = (replace(term, size=n) for term, n in zip(recipe.terms, sizes, strict=True))
    return replace(recipe, terms=tuple(terms))


def enough_bits(recipe: Recipe) -> int:
    """The width at which terms of these sizes seldom collide."""
    bits = (_COLUMNS_A_FEATURE * sum(term.size for term in recipe.terms)).bit_length()
    return min(max(bits, _LEAST_BITS), _MOST_BITS)
