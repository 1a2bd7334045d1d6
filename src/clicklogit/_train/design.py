"""From stores and terms to the rows that a solver fits, with a column for each feature met."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features import Encoder, Recipe, RowKeys, Term, Transform, combine_keys, compact_weights
from .._glm import (
    CodeCache,
    Codes,
    CsrAssembler,
    Ints,
    KeyDictionary,
    Keys,
    Matrix,
    Model,
    RowCache,
    assemble_csr,
    drop_repeats,
    merge_dictionaries,
    run_all,
)
from .._glm import cache as row_cache
from .._io import map_in_order
from .parts import Parts
from .store import Store

_BLOCK_BYTES = 1 << 22  # on their way to the disk


@dataclass(frozen=True)
class _Part:
    """A store's keyed terms as codes, the key and the count of each code, and its linear terms."""

    codes: list[Codes]
    keys: list[Keys]
    counts: list[Ints]
    linear: list[tuple[NDArray[np.float32], Codes]]
    missing: set[Transform]
    store: Store


class Design:
    """A matrix column for each feature of a recipe that is in `min_count` rows or more.

    `add_matrices` settles the `width`, and the `penalties`, which are None when all are 1.
    """

    def __init__(self, recipe: Recipe, n_rows: int) -> None:
        self._recipe, self._n_rows = recipe, n_rows

    def add_matrices(self, stores: Parts, min_count: int) -> Parts:
        """The stores, each with its matrix."""
        recipe = self._recipe
        parts = stores.map(partial(_numbered, recipe, stores.threads))
        keys, counts, missing = zip(
            *parts.each(lambda p: (p.keys, p.counts, p.missing)), strict=True
        )
        self._missing = set().union(*missing)
        n_parts, n_dense, terms = len(keys), len(recipe.linear), recipe.keyed

        # Term by term, so that a term's columns lie together.
        lists = [own[t] for t in range(len(terms)) for own in keys] or [np.empty(0, np.uint64)]
        if recipe.bits and terms:
            cut = Encoder(recipe).columns_of
            lists = [cut(terms[k // n_parts], own).astype(np.uint64) for k, own in enumerate(lists)]
        self._keys, numbers, firsts = merge_dictionaries(lists, n_parts)
        owners = np.cumsum(list(map(len, lists))).searchsorted(firsts, "right") // n_parts
        self._counts = [own[t] for t in range(len(terms)) for own in counts]
        columns = np.arange(n_dense, n_dense + len(self._keys), dtype=np.int32)
        if min_count > 1 and terms:
            common = np.bincount(np.concatenate(numbers), np.concatenate(self._counts)) >= min_count
            columns = np.where(common, n_dense - 1 + common.cumsum(), -1).astype(np.int32)
            self._keys, owners = self._keys[common], owners[common]
        self._columns = [columns[own] for own in numbers]
        self._sizes = np.bincount(owners, minlength=len(terms))
        self.width = n_dense + len(self._keys)

        by_term = np.array([term.penalty for term in (*recipe.linear, *terms)], np.float64)
        same = (by_term == 1).all()
        self.penalties = None if same else np.append(by_term[:n_dense], by_term[n_dense + owners])
        own = [self._columns[p::n_parts][: len(terms)] for p in range(n_parts)]
        place = partial(_matrix, self.width, bool(recipe.bits), stores.threads)
        return parts.map(lambda part, own: replace(part.store, matrix=place(part, own)), own)

    def finish(self, fitted: Model) -> tuple[Recipe, Model]:
        """The recipe with its keys and each term's figures, and the weights in that order."""
        recipe, n_parts = self._recipe, len(self._counts) // max(len(self._recipe.keyed), 1)
        told, averages = {}, {}
        for k, term in enumerate(recipe.linear):
            told[term] = replace(term, size=1, importance=float(np.linalg.norm(fitted.coef[k])))
        for t, term in enumerate(recipe.keyed):
            span = slice(t * n_parts, (t + 1) * n_parts)
            columns, counts = (
                np.concatenate(self._columns[span]),
                np.concatenate(self._counts[span]),
            )
            weights = fitted.coef[columns[columns >= 0]]
            shares = counts[columns >= 0, None] / self._n_rows
            averages[term] = mean = (shares * weights).sum(axis=0)
            spread = np.sqrt(max((shares * weights**2).sum() - (mean**2).sum(), 0))
            # Hashed columns were dealt out by the sizes as they are.
            size = term.size if recipe.bits else int(self._sizes[t])
            told[term] = replace(term, size=size, importance=float(spread))
        recipe = replace(recipe, terms=tuple(told[term] for term in recipe.terms), keys=self._keys)
        unseen = {each for each in recipe.transforms if not each.is_linear} - self._missing
        return compact_weights(
            recipe, fitted, unseen, {told[term]: w for term, w in averages.items()}
        )


def _numbered(recipe: Recipe, threads: int, store: Store) -> _Part:
    """A term of one reading needs no pass over the rows: its codes are the column's own."""
    vocabularies, read = store.facts.vocabularies, dict[Transform, Any]()

    def read_column(column: Any) -> dict[Transform, Any]:
        return vocabularies[column.name].read(column, recipe.by_column[column.name], recipe.hash)

    def number(term: Term) -> tuple[Codes, Keys, Ints]:
        first, own = term.transforms[0], [store.codes[each.column] for each in term.members]
        if len(own) == 1 and own[0].indptr is None:
            return own[0], read[first], vocabularies[first.column].counts
        pairs = zip(term.members, own, strict=True)
        keyed = combine_keys([RowKeys(read[r][c.codes], c.indptr) for r, c in pairs], store.n_rows)
        numbering, cache = KeyDictionary(), CodeCache(len(recipe.terms))
        codes, firsts = numbering.add(keyed.keys)
        once = drop_repeats(Codes(codes, numbering.size, keyed.indptr))
        cache.append(once)
        return cache.finish(), keyed.keys[firsts], np.bincount(once.codes, minlength=once.size)

    for own in run_all(read_column, recipe.used, threads):
        read |= own
    numbered = run_all(number, recipe.keyed, threads)
    codes, keys, counts = ([each[k] for each in numbered] for k in range(3))
    linear = [(read[t.transforms[0]], store.codes[t.transforms[0].column]) for t in recipe.linear]
    keyed = (reading for reading in recipe.transforms if not reading.is_linear)
    missing = {each for each in keyed if (read[each] == np.uint64(recipe.missing_key(each))).any()}
    return _Part(codes, keys, counts, linear, missing, store)  # type: ignore[arg-type]


def _matrix(
    width: int, hashed: bool, threads: int, part: _Part, columns: list[NDArray[np.int32]]
) -> Matrix:
    """Each index is written once: to memory or, if they are very many, to the disk."""
    n_rows = part.store.n_rows
    dense = np.empty((n_rows, len(part.linear)), np.float32)
    for k, (numbers, codes) in enumerate(part.linear):
        dense[:, k] = numbers[codes.codes]
    repeats = hashed or any(codes.indptr is not None for codes in part.codes)
    size = 4 * sum(len(codes.codes) for codes in part.codes)
    if size <= row_cache.MEMORY_BYTES:
        return assemble_csr(
            part.codes, columns, n_rows, width, dense, repeats=repeats, threads=threads
        )
    placement = CsrAssembler(part.codes, columns, n_rows, width, repeats)
    cache, step = RowCache(on_disk=True), max(n_rows * _BLOCK_BYTES // size, 1)
    spans = ((start, min(start + step, n_rows)) for start in range(0, n_rows, step))
    for matrix in map_in_order(lambda span: placement.rows(*span), spans, threads):
        cache.append(matrix)
    return replace(cache.finish(), dense=dense if part.linear else None)
