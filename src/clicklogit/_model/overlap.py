"""Whether some rows are among those that a model was trained on."""

import numpy as np

from .._features import Column, Encoder, Transform, column_encoder
from .._glm import Keys
from .._io import Batch, matches_any
from .._targets import Classes, LabelledBatch
from .click_model import ClickModel
from .seen_rows import SeenRows, hash_matrix_rows


class TrainingOverlap:
    """Any thread may `hash` a batch, and one thread then adds the batches in order.

    A stream knows its rows by their features. A batch model knows them by their cells in `columns`,
    which need not be features; without those, it still knows them by the order of their labels.
    """

    def __init__(self, model: ClickModel) -> None:
        self.columns: list[str] = list(model.summary.get("hashed_columns", ()))
        self._classes, self._is_stream = Classes(model.classes), "progressive" in model.summary
        self._seen = SeenRows(model.seen_rows, by_labels=not self._is_stream)
        self._encoder = None
        if self._is_stream and model.recipe is not None:
            self._encoder = Encoder(model.recipe.with_keys(None))
        self._has_known_run = False

    def hash(self, batch: Batch) -> Keys:
        if batch.matrix is not None:
            return hash_matrix_rows(batch.matrix)
        if self._encoder is not None:
            return hash_matrix_rows(self._encoder.of_batch(batch).matrix)
        hashes = np.zeros(batch.table.num_rows, np.uint64)
        for name in self.columns:
            if matches_any(name, batch.table.schema.names):
                encoder = column_encoder(Column(name, "category"), [Transform(name)])
                hashes += encoder.read(batch.select([name]), [])[Transform(name)].keys
        return hashes

    def add(self, labelled: LabelledBatch, hashes: Keys) -> None:
        if self._seen.add(hashes, labelled.targets(self._classes)) is not None:
            self._has_known_run = True

    def is_found(self) -> bool:
        return self._has_known_run or self._seen.repeats_in_any_order()
