"""The earlier interface, until training and evaluation have moved to `LabelledReader`."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._glm import GrowingArray
from .classes import LabelCounts, Labels
from .numbers import read_offsets
from .reader import LabelledBatch, TargetOptions, _make_targets, _Parser


@dataclass(frozen=True)
class Outcomes:
    labels: Any
    weights: Any = None
    impressions: Any = None
    offsets: Any = None

    def targets(self, n_classes):
        return _make_targets(SimpleNamespace(names=range(n_classes)), **vars(self))


class OutcomeCache:
    def __init__(self):
        self._arrays = {}

    def append(self, outcomes):
        for name, items in vars(outcomes).items():
            if items is not None:
                self._arrays.setdefault(name, GrowingArray(items.dtype)).append(items)

    def finish(self):
        arrays = {name: array.finish() for name, array in self._arrays.items()}
        return Outcomes(arrays.pop("labels", np.empty(0, np.int32)), **arrays)


def numbers(batch, name):
    return None if name is None else read_offsets(batch, name)


def _labelled(self, batch):
    parser = _Parser.infer(SimpleNamespace(sample=lambda *_, **__: [batch]), self, {})
    if self.impressions is None:
        return parser.parse_labelled(batch)
    return parser.parse_counted(parser.read_counts(batch))


def _outcomes(self, classes):
    labels = self.labels
    if isinstance(labels, Labels):
        labels = classes.add(labels) if isinstance(classes, LabelCounts) else classes.encode(labels)
    return Outcomes(labels, self.weights, self.impressions, self.offsets)


TargetOptions.labelled, LabelledBatch.outcomes = _labelled, _outcomes
LabelCounts.renumbering = LabelCounts.class_numbers
