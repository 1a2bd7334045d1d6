"""Rows kept with their group, since a group may end anywhere in the log."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._features import Column, Transform, column_encoder, locate_errors
from .._glm import Floats, Ints, KeyDictionary, sums
from .._io import Batch
from .groups import Difference, group_auc
from .slices import Scored


class Groups:
    """A row whose cell is missing is in no group: it has no AUC, and is independent of the rest."""

    def __init__(self, name: str) -> None:
        self._reading = Transform(name)
        self._reader = column_encoder(Column(name, "category", ids=True), [self._reading])
        self._missing = np.uint64(self._reader.recipe.missing_key(self._reading))
        self._numbering = KeyDictionary()
        self._codes: list[Ints] = []
        self._own: list[Scored] = []
        self._other: list[Floats] = []

    def add(self, batch: Batch, scored: Scored, other: Floats | None) -> None:
        with locate_errors(batch.file, batch.locate):
            keys = self._reader.read(batch.select(self._reader.names), [])[self._reading].keys
        self._codes.append(np.where(keys == self._missing, -1, self._numbering.add(keys)[0]))
        first = int(scored.rows.n_classes == 2)
        self._own.append(replace(scored, probabilities=scored.probabilities[:, first:].copy()))
        self._other += [] if other is None else [other[:, first:].copy()]

    def finish(self) -> tuple[dict[str, Any], dict[str, Any], Difference | None]:
        """The model's measures, the other model's, and their difference with a group as a unit."""
        codes, own = np.concatenate(self._codes), Scored.joined(self._own)
        self._codes, self._own = [], []

        def measured(probabilities: Floats) -> dict[str, Any]:
            area, count = group_auc(codes, own.rows, probabilities)
            return {"group_auc": None if math.isnan(area) else area, "groups": count}

        if own.differences is None:
            return measured(own.probabilities), {}, None
        units = np.where(codes < 0, self._numbering.size + np.cumsum(codes < 0), codes)
        summed, weights = sums(units, own.differences), sums(units, own.rows.weights)
        difference = Difference.of(summed, weights, np.ones(len(summed)))
        return measured(own.probabilities), measured(np.concatenate(self._other)), difference
