"""The recipe: all that decides which matrix columns a row of a table gets."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._display import Table, wrap_for_notebook
from .._glm import Floats, Keys, Model
from .._io import printable
from .._kernels import terms as kernel
from .history import History
from .schema import (
    HASH_VERSION,
    PLAIN_KINDS,
    ROLES,
    Column,
    Term,
    Transform,
    check_bits,
    check_column_count,
    match_names,
)

MAX_TERMS = 100_000
_SHOWN_CROSSES = 60


@dataclass(frozen=True)
class Recipe:
    """Columns, the terms made from them, and where their weights are. Printing it gives a table.

    Attributes
    ----------
    columns : tuple of Column
        The training table's columns, and the derived ones. `names` are those that scoring needs.
    terms : tuple of Term
        The linear ones have the first matrix columns. Each feature of the others has a 64-bit key.
    bits : int or None
        If given, each key is cut down to one of `2**bits` hashed columns.
    keys : ndarray or None
        The hashed columns, or else the digests of the keys, that have a weight. The matrix has a
        column for each of those alone.
    history : History or None
        What the derived columns read.
    """

    columns: tuple[Column, ...]
    terms: tuple[Term, ...]
    bits: int | None = None
    keys: Keys | None = field(default=None, repr=False, compare=False)
    is_identity: bool = False
    identity_width: int | None = None
    history: History | None = field(default=None, repr=False, compare=False)

    @classmethod
    def identity(cls, width: int | None = None) -> Self:
        """The recipe of features that come numbered, as in LIBSVM files.

        An index from `width` on adds nothing. Training has no width yet, and takes every index.
        """
        return cls((), (), is_identity=True, identity_width=width)

    def __post_init__(self) -> None:
        check_column_count(len(self.columns))
        if len(self.terms) > MAX_TERMS:
            raise ValueError(f"there are more than the limit of {MAX_TERMS:,} terms")
        columns = {column.name: column for column in self.columns}
        if len(columns) < len(self.columns):
            raise ValueError("two columns have the same name")
        for transform in self.transforms:
            column = columns.get(transform.column)
            if column is None or transform.kind not in (*ROLES[column.role], *PLAIN_KINDS):
                raise ValueError(f"column {transform.column!r} has no {transform.kind!r} transform")
            if transform.edges and not column.reads_numbers:
                raise ValueError(f"column {column.name!r} has edges, but no numbers")
        self._check_derived(columns)
        if len({(t.column, t.kind) for t in self.transforms}) < len(self.transforms):
            raise ValueError("two different transforms have the same name")
        if len({frozenset(term.transforms) for term in self.terms}) < len(self.terms):
            raise ValueError("a term is there twice")
        if self.bits is not None and 1 << check_bits(self.bits) <= len(self.linear):
            raise ValueError(f"{self.bits} bits leave no room beside the linear terms")
        if self.keys is None and any(transform.averaged for transform in self.transforms):
            raise ValueError("an averaged transform needs a list of keys")

    def _check_derived(self, columns: Mapping[str, Column]) -> None:
        for derived in self.derived:
            for name in derived.inputs:
                if name not in columns or columns[name].is_derived or columns[name].is_list:
                    raise ValueError(f"column {derived.name!r} cannot be derived from {name!r}")
            if derived.reads_history and self.history is None:
                raise ValueError(f"column {derived.name!r} needs a history")

    @cached_property
    def hash(self) -> int:
        """The version of the hash, which its columns share."""
        return self.columns[0].hash if self.columns else HASH_VERSION

    @cached_property
    def transforms(self) -> tuple[Transform, ...]:
        return tuple(dict.fromkeys(member for term in self.terms for member in term.transforms))

    @cached_property
    def by_column(self) -> dict[str, list[Transform]]:
        transforms: dict[str, list[Transform]] = {}
        for transform in self.transforms:
            transforms.setdefault(transform.column, []).append(transform)
        return transforms

    @cached_property
    def linear(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if term.is_linear)

    @cached_property
    def keyed(self) -> tuple[Term, ...]:
        """The terms that are not linear."""
        return tuple(term for term in self.terms if not term.is_linear)

    @cached_property
    def used(self) -> tuple[Column, ...]:
        """The columns that some term reads."""
        return tuple(column for column in self.columns if column.name in self.by_column)

    @cached_property
    def derived(self) -> tuple[Column, ...]:
        """The derived columns that some term reads."""
        return tuple(column for column in self.used if column.is_derived)

    @cached_property
    def required(self) -> tuple[Column, ...]:
        """The columns that a table must have, for a term or for a derived column."""
        names = set(self.by_column).union(*(column.inputs for column in self.derived))
        return tuple(c for c in self.columns if c.name in names and not c.is_derived)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the `required` columns."""
        return tuple(column.name for column in self.required)

    @property
    def id_names(self) -> tuple[str, ...]:
        """The columns whose history some term reads."""
        of_history = (column for column in self.derived if column.reads_history)
        return tuple(dict.fromkeys(name for column in of_history for name in column.inputs[1:]))

    def get_column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    @property
    def crosses(self) -> tuple[tuple[str, ...], ...]:
        """The columns that are crossed."""
        crosses = (term.transforms for term in self.terms if len(term.transforms) > 1)
        return tuple(dict.fromkeys(tuple(t.column for t in cross) for cross in crosses))

    @property
    def width(self) -> int:
        if self.is_identity:
            return self.identity_width or 0
        if self.keys is not None:
            return len(self.linear) + len(self.keys)
        return len(self.linear) if self.bits is None else 1 << self.bits

    def seed(self, transform: Transform) -> int:
        """What makes a transform's keys differ from those of the others."""
        name = transform.column
        if transform.kind != "value" and self.hash > 1:
            name += f"\0{transform.kind}"
        return kernel.seed_of(name.encode())

    def missing_key(self, transform: Transform) -> int:
        return kernel.missing_key(self.seed(transform))

    def average_key(self, term: Term) -> int:
        """The key of the weight that a row gets when an averaged transform is missing."""
        names = (f"\0{transform.column}\0{transform.kind}" for transform in term.members)
        return kernel.seed_of("".join(names).encode())

    @cached_property
    def spans(self) -> dict[Term, tuple[int, int]]:
        """The first of each keyed term's hashed columns, and their number: 0 without `bits`.

        Terms share all the columns if they share a penalty. Otherwise half of the columns are
        divided evenly, and half by the terms' sizes.
        """
        first = len(self.linear)
        room = 0 if self.bits is None else (1 << self.bits) - first
        if not room or len({term.penalty for term in self.keyed}) <= 1:
            return dict.fromkeys(self.keyed, (first, room))
        sizes = [int(term.size) + 1 for term in self.keyed]
        total_size = sum(sizes)
        shares = [total_size + size * len(sizes) for size in sizes]
        total_share = sum(shares)
        spans = {}
        start = shares_so_far = 0
        for term, share in zip(self.keyed, shares, strict=True):
            shares_so_far += share
            stop = room * shares_so_far // total_share
            spans[term] = first + start, max(stop - start, 1)
            start = stop
        return spans

    def hashed_penalties(self) -> Floats | None:
        """The penalty of each linear and hashed column, or None if all are 1."""
        if self.bits is None or all(term.penalty == 1 for term in self.terms):
            return None
        penalties = np.ones(1 << self.bits)
        penalties[: len(self.linear)] = [term.penalty for term in self.linear]
        by_span = {span: term.penalty for term, span in self.spans.items()}
        for (first, length), penalty in by_span.items():
            penalties[first : first + length] = penalty
        return penalties

    def with_keys(self, keys: Keys | None, averaged: Collection[Transform] = ()) -> Self:
        """The same terms with other keys, in which only the given transforms are averaged."""
        new = {old: replace(old, averaged=old in averaged) for old in self.transforms}
        return replace(self, terms=replace_transforms(self.terms, new), keys=keys)

    def without_derived(self, kept: Collection[Column] = ()) -> Self:
        """The recipe without its derived columns and their terms, but for the `kept` ones."""
        columns = tuple(c for c in self.columns if not c.is_derived or c in kept)
        names = {column.name for column in columns}
        terms = tuple(t for t in self.terms if all(m.column in names for m in t.transforms))
        history = self.history if any(column.reads_history for column in columns) else None
        return replace(self, columns=columns, terms=terms, history=history)

    def __str__(self) -> str:
        if self.is_identity:
            return "numbered features"
        groups: dict[str, list[str]] = {}
        dropped = []
        required = set(self.names)
        in_table = (column for column in self.columns if not column.is_derived)
        for column in sorted(in_table, key=lambda column: list(ROLES).index(column.role)):
            note = column.reason or column.unit
            name = printable(column.name) + (f" ({printable(note)})" if note else "")
            if column.name in required or column.role == "ignore":
                groups.setdefault(column.full_role, []).append(name)
            else:
                dropped.append(name)
        groups["derived"] = [printable(column.name) for column in self.derived]
        groups["dropped"] = dropped
        groups["crosses"] = self._list_crosses()
        groups["width"] = [f"2^{self.bits}"] if self.bits else []
        lines = (f"{title:<9} {', '.join(names)}" for title, names in groups.items() if names)
        return "\n".join(lines)

    def _list_crosses(self) -> list[str]:
        crosses, names = self.crosses, []
        n_pairs = sum(len(set(cross)) == len(cross) == 2 for cross in crosses)
        if n_pairs > 1 and n_pairs == math.comb(len(self.used), 2):
            names.append(f"all {n_pairs:,} pairs")
            crosses = tuple(cross for cross in crosses if len(cross) > 2)
        names += [":".join(map(printable, cross)) for cross in crosses[:_SHOWN_CROSSES]]
        if len(crosses) > _SHOWN_CROSSES:
            names.append(f"and {len(crosses) - _SHOWN_CROSSES:,} more")
        return names

    def _repr_html_(self) -> str:
        if self.is_identity:
            return wrap_for_notebook(f"<p><b>Recipe</b>: {self}</p>")
        columns = []
        for column in sorted(self.columns, key=lambda column: column.name not in self.by_column):
            kinds = ", ".join(transform.kind for transform in self.by_column.get(column.name, []))
            reason = column.reason or ("ignored" if column.role == "ignore" else "dropped")
            if column.name in self.names:
                reason = "for derived columns"
            read_as = kinds or f"({printable(reason)})"
            columns.append([printable(column.name), column.full_role, read_as])
        terms = [[f"{term.size:,}", f"{term.penalty:.3g}", term.name] for term in self.terms]
        hashed = f", hashed into 2^{self.bits} columns" if self.bits else ""
        return wrap_for_notebook(
            f"<p><b>Recipe</b>: {len(terms):,} terms of {len(self.used):,} columns{hashed}</p>",
            Table(["column", "role", "read as"], columns, n_text_columns=3).head().to_html(),
            Table(["weights", "penalty", "term"], terms).head().to_html(),
        )


def replace_transforms(
    terms: tuple[Term, ...], new: Mapping[Transform, Transform]
) -> tuple[Term, ...]:
    return tuple(
        replace(term, transforms=tuple(new[old] for old in term.transforms)) for term in terms
    )


def settle_formats(recipe: Recipe, roles: Mapping[str, str]) -> Recipe:
    """Give formats to the columns of a trained recipe that have none, by roles as users write them.

    A stream meets its first ambiguous cell after its recipe is fixed. Any other change is refused,
    since the weights would no longer suit the features.
    """
    columns = {column.name: column for column in recipe.columns}
    for name, role in zip(match_names(roles, list(columns)), roles.values(), strict=True):
        column, wanted = columns[name], Column.from_role(name, role)
        is_open = column.role == "open" and wanted.format != ""
        both_numbers = column.reads_numbers and wanted.role == "number" and wanted.format != ""
        same_role = wanted.role == column.role or is_open or both_numbers
        if not same_role or (column.format and wanted.format not in ("", column.format)):
            raise ValueError(
                f"column {name!r} has the role {column.full_role} in this model, which cannot "
                f"become {role}; train a new model to change it"
            )
        columns[name] = replace(column, format=column.format or wanted.format)
    return replace(recipe, columns=tuple(columns.values()))


def digest_keys(keys: Keys) -> Keys:
    """A one-way digest of each key. A key itself can be run backwards to a short value."""
    digests = np.array(keys, np.uint64)
    kernel.digest_keys(digests)
    return digests


def compact_weights(
    recipe: Recipe,
    model: Model,
    unseen: Collection[Transform] | None = None,
    averages: Mapping[Term, Floats] | None = None,
    keys: Keys | None = None,
) -> tuple[Recipe, Model]:
    """A model as a table from key to weight, without the keys whose weights are all zero.

    After a batch fit, `keys` has the key, or hashed column, of each matrix column past the linear
    ones. `unseen` transforms were never missing in training. Where one is, its terms add their
    `averages`.
    """
    if recipe.is_identity:
        return recipe, model

    def as_stored(raw_keys: Keys) -> Keys:
        return raw_keys if recipe.bits else digest_keys(raw_keys)

    n_linear = len(recipe.linear)
    used = np.flatnonzero(model.coef[n_linear:].any(axis=1))
    if keys is not None:
        stored_keys = as_stored(keys[used])
    elif recipe.keys is None:
        stored_keys = (n_linear + used).astype(np.uint64)
    elif unseen is None and len(used) == len(recipe.keys):
        return recipe, model
    else:
        stored_keys = recipe.keys[used]

    if unseen is None:
        unseen = {transform for transform in recipe.transforms if transform.averaged}
    averages = {
        term: weights
        for term, weights in (averages or {}).items()
        if weights.any() and any(transform in unseen for transform in term.transforms)
    }
    average_keys = np.array([recipe.average_key(term) for term in averages], np.uint64)
    recipe = recipe.with_keys(np.append(stored_keys, as_stored(average_keys)), unseen)
    keyed_weights = model.coef[n_linear:].take(used, axis=0)
    coef = np.vstack([model.coef[:n_linear], keyed_weights, *averages.values()])
    return recipe, Model(coef, model.intercept)
