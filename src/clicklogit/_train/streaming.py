"""Training in one pass and in constant memory, and carrying on from a saved model."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._features import MAX_INDEX, Encoded, Encoder, Numbered, Recipe, UnparseableCells
from .._glm import Floats, entropy
from .._io import Batch, Reader
from .._model import ClickModel
from .._solvers import Stream
from .._targets import LabelledBatch
from .first_rows import settled
from .label_order import LabelOrder
from .progressive import Progressive
from .rates import Rates
from .repeats import Repeats
from .served import served
from .training import Training

_TYPICAL = "typical"


def train_stream(log: Reader, training: Training, threads: int) -> ClickModel:
    training, recipe, typical = settled(log, training)
    run = _Run(training, recipe, None)
    run.learn(log, threads)
    return run.model(typical)


def resume_stream(
    log: Reader, training: Training, earlier: ClickModel, threads: int, force: bool
) -> ClickModel:
    run = _Run(training, earlier.recipe and earlier.recipe.with_keys(None), earlier, force)
    run.learn(log, threads)
    if not force:
        run.rates.check(earlier.classes)
    model = run.model((earlier.stream or {}).get(_TYPICAL))
    return replace(model, _lineage=earlier._lineage.resumed())


class _Run:
    """A stream and what is saved with it, none of which depends on where the rows were cut."""

    def __init__(
        self,
        training: Training,
        recipe: Recipe | None,
        earlier: ClickModel | None,
        force: bool = False,
    ) -> None:
        assert training.classes is not None
        self.training, self.classes, settings = training, training.classes, training.settings
        n_classes, class_weights = len(self.classes.names), training.class_weights(self.classes)
        if isinstance(class_weights, str):
            raise ValueError(
                "balanced class weights need the count of every class first, which one pass cannot "
                "have; give a weight for each class with `class_weight=`"
            )
        self.class_weights, self.factors = (
            class_weights,
            np.ones(n_classes) * (class_weights or 1.0),
        )
        self.encoder = Encoder(recipe) if recipe else Numbered()
        penalties = recipe.hashed_penalties() if recipe else None
        width = recipe.width if recipe else earlier.model.width if earlier else 1
        saved = (earlier and earlier.stream) or {}
        if earlier is None:
            self.stream = Stream(width, n_classes, settings, penalties)
            self.rates = Rates({}, 0, np.zeros(n_classes))
        else:
            others = (_TYPICAL, *Rates.PARTS, *Repeats.PARTS)
            state = {name: own for name, own in saved.items() if name not in others}
            self.stream = Stream.restore(width, n_classes, settings, state, penalties)
            self.rates = Rates(saved, *_counts(earlier, self.factors))
        self.repeats = Repeats(saved, force)
        self.progressive = Progressive(n_classes, settings.negative_sample_rate)

    def learn(self, log: Reader, threads: int) -> None:
        """Learn from each batch on this thread, while others parse and encode those that follow."""

        def encoded(batch: Batch) -> tuple[LabelledBatch, Encoded]:
            return self.training.targets.labelled(batch), self.encoder.of_batch(batch)

        width, odd, order = self.stream.width, UnparseableCells(), LabelOrder(len(self.factors))
        for part, (matrix, own_odd) in log.map(encoded):
            if not matrix.n_rows:
                continue
            # LIBSVM's width is known only at the end; doubling keeps the moves few.
            width = max(width, matrix.width)
            if width > self.stream.width:
                self.stream = self.stream.resized(min(2 * width, MAX_INDEX + 1))
            rows = part.targets(self.classes).beside(replace(matrix, width=self.stream.width))
            self.repeats.add(rows, part.batch.locate)
            self.progressive.add(rows, self.stream.update(rows.class_weighted(self.class_weights)))
            self.rates.add(rows, part.weights)
            order.add(rows)
            odd.add(own_odd)
        if not order.counts.any():
            raise log.no_rows()
        order.check()
        odd.warn()
        if self.stream.width > width:
            self.stream = self.stream.resized(width)

    def model(self, typical: Any) -> ClickModel:
        n_rows, totals = self.rates.n_rows, self.rates.totals * self.factors
        losses = {"log_loss": float(self.stream.progressive_loss), "base_log_loss": entropy(totals)}
        summary = {
            "rows": n_rows,
            "class_totals": totals.tolist(),
            "progressive": {"rows": n_rows, **losses},
        }
        # First, so that its scratch memory is free again for the weights.
        state = self.stream.snapshot() | self.rates.snapshot() | self.repeats.snapshot()
        recipe, fitted = None, self.stream.model()
        if not self.encoder.recipe.is_identity:
            recipe, fitted = served(self.encoder, fitted, state["features"], typical)
            state |= {} if typical is None else {_TYPICAL: typical}
        model = self.training.model(recipe, fitted, self.classes, summary, state)
        return replace(model, run=self.progressive.result())


def _counts(model: ClickModel, class_weights: Floats) -> tuple[int, Floats]:
    """A saved model's rows, and its class totals without the class weights."""
    try:
        totals = np.array(model.summary["class_totals"], np.float64).reshape(len(model.classes))
        return int(model.summary["rows"]), totals / np.where(class_weights, class_weights, 1)
    except (KeyError, TypeError, ValueError):
        raise ValueError("the model to resume lacks the counts of its rows") from None
