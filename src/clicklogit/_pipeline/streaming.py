"""Training in one pass and in constant memory, and carrying on from a saved model."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from .._core.metrics import entropy
from .._io.labels import Classes
from .._io.log import Log
from .._solvers.settings import Settings
from .._solvers.stream import Stream
from .click_model import ClickModel
from .examples import Columns
from .plan import MAX_INDEX, Plan


def train_streaming(log: Log, plan: Plan, earlier: ClickModel | None, threads: int) -> ClickModel:
    """Learn from each batch on this thread, while others parse and encode those that follow."""
    classes, settings = plan.classes, plan.settings
    assert classes is not None
    n_classes, class_weights = len(classes.names), plan.class_weights(classes)
    if class_weights == "balanced":
        raise ValueError(
            "balanced class weights need the count of every class first, which one pass cannot "
            "have; give the weights, as in --class-weight 1=20"
        )
    if earlier is None:
        width = 1 if plan.recipe is None else plan.recipe.width
        stream, n_rows, totals = Stream(width, n_classes, settings), 0, np.zeros(n_classes)
    else:
        width = earlier.model.width
        stream = Stream.restore(width, n_classes, settings, earlier.stream or {})
        n_rows, totals = _progress(earlier)

    room, before = width, n_rows
    for part in log.map(plan.examples, threads):
        # LIBSVM's width is known only at the end; doubling keeps the moves few.
        width = max(width, part.matrix.width)
        if width > room:
            room = min(2 * width, MAX_INDEX + 1)
            stream = stream.resized(room)
        rows = part.outcomes(classes).rows(
            replace(part.matrix, width=room), n_classes, class_weights
        )
        stream.update(rows)
        n_rows, totals = n_rows + rows.n_rows, totals + rows.class_totals
    if n_rows == before:
        raise log.no_rows()
    if room > width:
        stream = stream.resized(width)

    losses = {"log_loss": float(stream.progressive_loss), "base_log_loss": entropy(totals)}
    summary = {
        "rows": n_rows,
        "class_totals": totals.tolist(),
        "progressive": {"rows": n_rows, **losses},
    }
    state = stream.snapshot()  # first, so that its scratch memory is free again for the weights
    return plan.model(stream.model(), classes, summary, state)


def _progress(model: ClickModel) -> tuple[int, Any]:
    try:
        totals = np.array(model.summary["class_totals"], np.float64).reshape(len(model.classes))
        return int(model.summary["rows"]), totals
    except (KeyError, TypeError, ValueError):
        raise ValueError("the model to resume lacks the counts of its rows") from None


def resumed_plan(model: ClickModel, given: dict[str, Any], class_weight: Any, classes: Any) -> Plan:
    """The plan that a model was trained by. Options may repeat it, but not change it."""
    if model.stream is None or model.settings is None or model.label is None:
        raise ValueError("only a model trained with --solver ftrl or sgd can be resumed")
    known = Classes(model.classes)
    weights: Any = model.class_weights and dict(
        zip(model.classes, model.class_weights, strict=True)
    )
    columns = Columns(model.label, model.weight, model.impressions, model.offset)
    features = model.summary.get("features", {})
    plan = Plan(model.recipe, columns, model.format, model.settings, known, weights, features)

    saved = {each.name: getattr(model.settings, each.name) for each in fields(Settings)}
    saved |= (
        vars(columns) | features | {"classes": known.names, "class_weight": model.class_weights}
    )
    if classes is not None:
        given = given | {"classes": Classes(classes).names}
    if class_weight is not None:
        asked = replace(plan, class_weight=class_weight).class_weights(known)
        given = given | {"class_weight": asked}
    for name, value in given.items():
        if value != saved.get(name):
            raise ValueError(
                f"{name} is {value!r}, but the model to resume was trained with "
                f"{saved.get(name)!r}; leave it out, or train a new model"
            )
    return plan
