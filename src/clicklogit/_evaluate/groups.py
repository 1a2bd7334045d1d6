"""Metrics of rows that belong together, such as the candidates of one request."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._features import Column, Transform, column_encoder, locate_errors
from .._glm import (
    Floats,
    Ints,
    KeyDictionary,
    Targets,
    list_ranked_classes,
    sum_by_bin,
    weigh_sides,
)
from .._io import Batch
from .comparison import LossDifference
from .slices import ScoredRows

_NO_GROUP = -1


class GroupCollector:
    """Keeps every row with its group's number, since a group may end anywhere in the log.

    A row whose cell is missing is in no group: it has no AUC, and is independent of the rest.
    """

    def __init__(self, column: str) -> None:
        self._transform = Transform(column)
        ids = Column(column, "category", refuses_rounded=True, decimals_are_text=True)
        self._encoder = column_encoder(ids, [self._transform])
        self._missing_key = np.uint64(self._encoder.recipe.missing_key(self._transform))
        self._dictionary = KeyDictionary()
        self._groups: list[Ints] = []
        self._rows: list[ScoredRows] = []
        self._other_probabilities: list[Floats] = []

    def add(self, batch: Batch, rows: ScoredRows, other_probabilities: Floats | None) -> None:
        with locate_errors(batch.file, batch.locate):
            keys = self._encoder.read(batch.select(self._encoder.names), [])[self._transform].keys
        groups, _ = self._dictionary.add(keys)
        self._groups.append(np.where(keys == self._missing_key, _NO_GROUP, groups))
        # Of two classes, only the click is ranked.
        ranked = np.s_[:, -rows.targets.n_scores :]
        probabilities = rows.probabilities[ranked].copy()
        self._rows.append(replace(rows, probabilities=probabilities, squared_weights=None))
        if other_probabilities is not None:
            self._other_probabilities.append(other_probabilities[ranked].copy())

    def finish(self) -> tuple[dict[str, Any], dict[str, Any], LossDifference | None]:
        """The model's metrics, the other model's, and their difference with a group as the unit."""
        groups, rows = np.concatenate(self._groups), ScoredRows.concatenate(self._rows)
        self._groups.clear()
        self._rows.clear()
        metrics = _average_auc(groups, rows.targets, rows.probabilities)
        if rows.loss_differences is None:
            return metrics, {}, None
        other_metrics = _average_auc(
            groups, rows.targets, np.concatenate(self._other_probabilities)
        )
        is_alone = groups == _NO_GROUP
        units = np.where(is_alone, self._dictionary.size + np.cumsum(is_alone), groups)
        difference = LossDifference.of(
            sum_by_bin(units, rows.loss_differences), sum_by_bin(units, rows.targets.weights)
        )
        return metrics, other_metrics, difference


def _average_auc(groups: Ints, rows: Targets, probabilities: Floats) -> dict[str, Any]:
    """The mean AUC of the groups that have two classes or more, and their number.

    `probabilities` has a column for each ranked class.
    """
    n_groups = int(groups.max(initial=_NO_GROUP)) + 1
    totals, n_aucs = np.zeros(n_groups), np.zeros(n_groups)
    for label, column in zip(list_ranked_classes(rows.n_classes), probabilities.T, strict=True):
        positives, negatives = weigh_sides(rows, label)
        aucs, is_defined = _compute_group_aucs(groups, n_groups, column, positives, negatives)
        totals += aucs
        n_aucs += is_defined
    means = (totals[n_aucs > 0] / n_aucs[n_aucs > 0]).clip(0, 1)
    return {"group_auc": float(means.mean()) if len(means) else None, "groups": len(means)}


def _compute_group_aucs(
    groups: Ints, n_groups: int, probabilities: Floats, positives: Floats, negatives: Floats
) -> tuple[Floats, Any]:
    """Each group's AUC of one class against the rest, or 0; and whether it has both sides."""
    distinct, ranks = np.unique(probabilities, return_inverse=True)
    # A bin holds the tied rows of a group. Bins lie by group, and then by rising probability.
    bin_keys, bins = np.unique(groups * np.int64(len(distinct)) + ranks, return_inverse=True)
    in_a_group = np.s_[bin_keys.searchsorted(0) :]
    bin_groups = bin_keys[in_a_group] // len(distinct)
    positives = sum_by_bin(bins, positives)[in_a_group]
    negatives = sum_by_bin(bins, negatives)[in_a_group]

    group_positives = sum_by_bin(bin_groups, positives, n_groups)
    group_negatives = sum_by_bin(bin_groups, negatives, n_groups)
    is_defined = (group_positives > 0) & (group_negatives > 0)
    # As shares of their group, so that a heavy group leaves no rounding error in the next.
    positives /= np.where(is_defined, group_positives, np.inf)[bin_groups]
    negatives /= np.where(is_defined, group_negatives, np.inf)[bin_groups]
    below = negatives.cumsum() - negatives
    below -= below[bin_groups.searchsorted(bin_groups)]  # less those of earlier groups
    return sum_by_bin(bin_groups, positives * (below + negatives / 2), n_groups), is_defined
