"""A recipe as the kernels take it."""

from collections import Counter
from itertools import accumulate
from typing import Any

import numpy as np

from .._glm import KeyDictionary
from .._kernels.terms import Plan, Way
from .columns import Column
from .recipe import Recipe
from .terms import MAX_MEMBERS, Term

_WAYS = {
    "value": Way.VALUE,
    "coarse": Way.BUCKETS,
    "fine": Way.BUCKETS,
    "linear": Way.LINEAR,
    "hour": Way.HOUR_OF_DAY,
    "weekday": Way.DAY_OF_WEEK,
    "count1": Way.COUNT_V1,
    "number1": Way.NUMBER_V1,
}


class Compiled:
    """The kernels' `plan`, and its order of columns and of keyed terms, in which lists come last.

    `slots` has each reading's row among a block's keys or, if linear, its dense column.
    """

    def __init__(self, recipe: Recipe) -> None:
        self.singles: list[Column] = [column for column in recipe.used if not column.is_list]
        self.lists = [column for column in recipe.used if column.is_list]
        self.columns = self.singles + self.lists
        order = {column.name: k for k, column in enumerate(self.columns)}
        readings = sorted(recipe.transforms, key=lambda reading: order[reading.column])
        self.slots = {r: k for k, r in enumerate(each for each in readings if not each.is_linear)}
        n_slots = len(self.slots)
        self.slots |= {term.transforms[0]: k for k, term in enumerate(recipe.linear)}

        def has_list(term: Term) -> bool:
            return any(order[reading.column] >= len(self.singles) for reading in term.transforms)

        self.terms = sorted(recipe.keyed, key=has_list)
        edges: list[float] = []
        reading_structs: list[dict[str, Any]] = []
        for reading in readings:
            n_edges = (1 << len(reading.edges).bit_length()) - 1
            reading_structs.append(
                vars(reading)
                | {"way": _WAYS[reading.kind], "slot": self.slots[reading]}
                | {"seed": recipe.seed(reading), "first_edge": len(edges), "n_edges": n_edges}
                | {"missing": 0 if reading.averaged else recipe.missing_key(reading)}
            )
            edges += [*reading.edges, *[np.nan] * (n_edges - len(reading.edges))]
        term_structs = []
        for term in self.terms:
            members, (first, span) = [self.slots[r] for r in term.members], recipe.spans[term]
            term_structs.append(
                {"slot": n_slots if members[1:] else members[0], "size": len(members)}
                | {"members": (members * MAX_MEMBERS)[:MAX_MEMBERS], "first": first, "span": span}
                | {"average": recipe.average_key(term)}
            )
            n_slots += len(members) > 1

        table = None
        if recipe.keys is not None:
            table = KeyDictionary(len(recipe.keys))
            table.add(recipe.keys)
            if table.size < len(recipe.keys):
                raise ValueError("a key is there twice")
        exact = {reading.column for reading in readings if reading.kind == "value"}
        counts = Counter(reading.column for reading in readings)
        self.plan = Plan(
            [column.rule(column.name in exact, recipe.hash) for column in self.columns],
            np.array([0, *accumulate(counts[c.name] for c in self.singles)], np.int32),
            reading_structs,
            np.array([*edges, 0], np.float32),
            term_structs,
            len(self.terms) - sum(map(has_list, self.terms)),
            len(recipe.linear),
            n_slots,
            table.slots if table else None,
        )
