"""A whole log in stores, as whoever directs the training sees it, and samples of its rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features import Recipe, Transform, Vocabulary, merge_vocabularies
from .._glm import Codes, Floats, Ints, KeyDictionary, Targets, concat_codes, drop_repeats
from .._io import JoinedLocator, format_names
from .._kernels.terms import cross_keys
from .._targets import Classes, LabelCounts
from .label_order import class_counts
from .parts import Parts
from .store import Facts, Store

_BLOCK_ROWS = 1 << 14  # whose numbers stay in the cache


def uniform(numbers: Ints, seed: int) -> Floats:
    """A number from 0 to 1 for each row number: the same however the log is cut into parts."""
    keys = numbers.astype(np.uint64) + np.uint64(1)
    cross_keys(keys, np.full(len(keys), seed % 2**63 + 1, np.uint64))
    return (keys >> np.uint64(11)) * 2.0**-53


@dataclass(frozen=True)
class Drawn:
    """Some rows: their numbers in the log, and each cell's in the log's `vocabularies`."""

    rows: Ints
    codes: dict[str, Codes]
    targets: Targets
    vocabularies: dict[str, Vocabulary]

    def take(self, pick: Ints) -> "Drawn":
        codes = {name: own.take(pick) for name, own in self.codes.items()}
        return Drawn(self.rows[pick], codes, self.targets.take(pick), self.vocabularies)

    def transforms(self, recipe: Recipe) -> dict[Transform, Any]:
        """`Codes` for each reading, or the numbers of a linear one."""
        found: dict[Transform, Any] = {}
        for column in recipe.used:
            own, vocabulary = self.codes[column.name], self.vocabularies[column.name]
            present = np.zeros(len(vocabulary), bool)
            present[own.codes] = True
            places = (present.cumsum(dtype=np.int32) - 1)[own.codes]
            wanted = recipe.by_column[column.name]
            read = vocabulary.take(np.flatnonzero(present)).read(column, wanted, recipe.hash)
            for reading, keys in read.items():
                if reading.is_linear:
                    found[reading] = keys[places]
                else:
                    numbering = KeyDictionary()
                    codes = numbering.add(keys)[0][places]
                    found[reading] = drop_repeats(Codes(codes, max(numbering.size, 1), own.indptr))
        return found


class StoredLog:
    """The merged facts of `parts`, which are stores, and are labelled here."""

    def __init__(self, parts: Parts, classes: Classes | None) -> None:
        facts: list[Facts] = parts.each(lambda store: store.facts)
        firsts = np.cumsum([0, *(own.n_rows for own in facts)])
        self.n_rows, self.width = int(firsts[-1]), max(own.width for own in facts)
        self.locate = JoinedLocator(firsts[:-1].tolist(), [own.locate for own in facts])
        self.vocabularies: dict[str, Vocabulary] = {}
        self._numbers: dict[str, list[Any]] = {}
        for name in facts[0].vocabularies:
            every = [own.vocabularies[name] for own in facts]
            self.vocabularies[name], self._numbers[name] = merge_vocabularies(every, firsts)
        tally = LabelCounts()
        for own in facts:
            tally.absorb(own.tally)
        self.classes = classes or tally.classes()
        alike = ([each] * len(facts) for each in (self.classes, self.width))
        self.parts = parts.map(Store.labelled, *alike, firsts[:-1].tolist())
        self.class_totals: Floats = self.total(lambda store: store.targets.class_totals)
        self.class_rows: Ints = self.total(lambda store: class_counts(store.targets))
        present = [self.classes.names[k] for k in np.flatnonzero(self.class_totals)]
        if len(present) < 2:
            cause = f"every label is {format_names(present)}" if present else "every weight is 0"
            raise ValueError(f"{cause}; a model needs two classes")

    def total(self, function: Callable[[Store], Any]) -> Any:
        return sum(self.parts.each(function))

    def draw(self, chances: Callable[[Store], Any], seed: int) -> Drawn:
        """Each row with its chance, in the log's order."""
        rows, codes, targets = zip(*self.parts.each(partial(_draw, chances, seed)), strict=True)
        joined = {
            name: concat_codes([own[name] for own in codes], numbers, len(self.vocabularies[name]))
            for name, numbers in self._numbers.items()
        }
        return Drawn(np.concatenate(rows), joined, _stacked_targets(targets), self.vocabularies)


def _draw(
    chances: Callable[[Store], Any], seed: int, store: Store
) -> tuple[Ints, dict[str, Codes], Targets]:
    own, found = np.broadcast_to(chances(store), store.n_rows), [np.empty(0, np.int64)]
    for start in range(0, store.n_rows, _BLOCK_ROWS):
        block = np.arange(start, min(start + _BLOCK_ROWS, store.n_rows))
        found.append(block[uniform(store.first + block, seed) < own[start : start + _BLOCK_ROWS]])
    rows = np.concatenate(found)
    codes = {name: own.take(rows) for name, own in store.codes.items()}
    return store.first + rows, codes, store.targets.take(rows)


def _stacked_targets(parts: Sequence[Targets]) -> Targets:
    def joined(name: str, default: float) -> NDArray[Any] | None:
        own = [getattr(part, name) for part in parts]
        if all(each is None for each in own):
            return None
        pairs = zip(own, parts, strict=True)
        return np.concatenate([np.full(p.n_rows, default) if a is None else a for a, p in pairs])

    parts = [part for part in parts if part.n_rows] or parts[:1]
    targets = np.concatenate([part.targets for part in parts])
    return Targets(targets, joined("weights", 1.0), joined("offsets", 0.0), parts[0].n_classes)
