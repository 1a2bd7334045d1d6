"""Training in one pass and in constant memory, and carrying on from a saved model."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from .._core.codes import Codes
from .._core.metrics import entropy
from .._core.model import Model
from .._core.numbering import Numbering
from .._core.rows import score_count
from .._features.encoder import Encoded, Encoder
from .._features.faults import OddCells, located
from .._features.infer import infer_recipe, with_sizes
from .._features.numbered import MAX_INDEX, Numbered
from .._features.options import wanted_names
from .._features.recipe import Recipe
from .._features.roles import Purpose
from .._features.vocabulary import vocabulary_of
from .._io.batch import Batch
from .._io.labels import Classes, Tally
from .._io.log import Log
from .._io.places import Joined
from .._solvers.stream import Stream
from .click_model import ClickModel
from .holdout import changes, is_grouped, label_numbers
from .leaks import warn_of_leaks
from .targets import Labelled, OutcomeCache
from .training import Training
from .weights import compacted

SAMPLE_ROWS = 20_000
# The default for two classes. A stream keeps state for every column, used or not.
_BITS = 22
_OUTGROWN = 0.1  # the share of columns in use, which is about that of the features that collide
_TYPICAL_ROWS = 256


def train_stream(log: Log, training: Training, threads: int) -> ClickModel:
    """The first file alone settles the recipe, so that resuming after it changes nothing."""
    sample = log.sample(SAMPLE_ROWS, one_file=True)
    declared = training.declared(sample[0])
    ends = np.cumsum([0, *(batch.table.num_rows for batch in sample)])
    place = Joined(ends[:-1].tolist(), [batch.place for batch in sample])
    labelled, tally = list(map(training.targets.labelled, sample)), Tally()
    for part in [] if training.classes else labelled:
        part.outcomes(tally)
    classes = training.classes or tally.classes()
    training = replace(training, classes=classes, format=log.format)
    if declared is None:
        return _learn(log, training, None, None, threads)

    names, n_rows = wanted_names(declared), min(int(ends[-1]), SAMPLE_ROWS)
    # No more rows than that, since a batch's length depends on how the file is stored.
    pairs = zip(sample, ends, strict=False)
    tables = [batch.select(names).slice(0, n_rows - first) for batch, first in pairs]
    with located(sample[0].file, place):
        cells = {name: [table.column(name) for table in tables] for name in names}
        vocabularies = {name: vocabulary_of(name, declared[name], cells[name]) for name in names}
        recipe = training.terms or with_sizes(
            infer_recipe(vocabularies, declared, training.features, Purpose(partial=True)),
            vocabularies,
            n_rows,
        )
    fewer = score_count(len(classes.names)).bit_length() - 1
    recipe = replace(recipe, bits=training.features.bits or max(_BITS - fewer, 12))
    training.show(recipe)
    typical = _glance(Encoder(recipe), sample, tables, labelled, classes)
    del sample, tables, cells, labelled, vocabularies
    return _learn(log, training, recipe, None, threads, typical)


def resume_stream(log: Log, training: Training, earlier: ClickModel, threads: int) -> ClickModel:
    recipe = earlier.recipe and earlier.recipe.with_keys(None)
    return _learn(log, training, recipe, earlier, threads, (earlier.stream or {}).get("typical"))


def _glance(
    encoder: Encoder,
    sample: list[Batch],
    tables: list[pa.RecordBatch],
    labelled: list[Labelled],
    classes: Classes,
) -> Any:
    """Look for leaks in the first rows, and return each keyed term's columns in a few of them."""
    parts, outcomes, recipe = [], OutcomeCache(), encoder.recipe
    for batch, table, own in zip(sample, tables, labelled, strict=True):
        with located(batch.file, batch.place):
            parts.append(encoder.read(table, []))
        outcomes.append(own.outcomes(classes))
    singles = [r for r, own in parts[0].items() if own.indptr is None and not r.is_linear]
    keys = {reading: np.concatenate([part[reading].keys for part in parts]) for reading in singles}
    n_rows = sum(map(len, tables))
    codes = {reading: Codes(Numbering().add(own)[0], n_rows) for reading, own in keys.items()}
    warn_of_leaks(codes, outcomes.finish().targets(len(classes.names)).take(slice(n_rows)))

    rows = np.linspace(0, n_rows - 1, min(n_rows, _TYPICAL_ROWS)).astype(np.int64)
    few = {reading: replace(parts[0][reading], keys=own[rows]) for reading, own in keys.items()}
    typical = np.full((len(recipe.keyed), len(rows)), -1, np.int32)
    for k, term in enumerate(recipe.keyed):
        if all(reading in few for reading in term.readings):
            typical[k] = encoder.term_columns(term, few, len(rows)).codes
    return typical


def _learn(
    log: Log,
    training: Training,
    recipe: Recipe | None,
    earlier: ClickModel | None,
    threads: int,
    typical: Any = None,
) -> ClickModel:
    """Learn from each batch on this thread, while others parse and encode those that follow."""
    classes, settings = training.classes, training.settings
    assert classes is not None
    n_classes, class_weights = len(classes.names), training.class_weights(classes)
    if class_weights == "balanced":
        raise ValueError(
            "balanced class weights need the count of every class first, which one pass cannot "
            "have; give a weight for each class with `class_weight=`"
        )
    encoder = Encoder(recipe) if recipe else Numbered()
    penalties = recipe.hashed_penalties() if recipe else None
    width = recipe.width if recipe else earlier.model.width if earlier else 1
    if earlier is None:
        stream, n_rows, totals = (
            Stream(width, n_classes, settings, penalties),
            0,
            np.zeros(n_classes),
        )
    else:
        state = {name: own for name, own in (earlier.stream or {}).items() if name != "typical"}
        stream = Stream.restore(width, n_classes, settings, state, penalties)
        n_rows, totals = _progress(earlier)

    def encoded(batch: Batch) -> tuple[Labelled, Encoded]:
        return training.targets.labelled(batch), encoder.of_batch(batch)

    room, odd = width, OddCells()
    by_class, n_changes, last = np.zeros(n_classes, np.int64), 0, np.empty(0, np.int64)
    for part, (matrix, own_odd) in log.map(encoded, threads):
        # LIBSVM's width is known only at the end; doubling keeps the moves few.
        width = max(width, matrix.width)
        if width > room:
            room = min(2 * width, MAX_INDEX + 1)
            stream = stream.resized(room)
        targets = part.targets(classes)
        rows = targets.class_weighted(class_weights).beside(replace(matrix, width=room))
        stream.update(rows)
        n_rows, totals = n_rows + rows.n_rows, totals + rows.class_totals
        odd.add(own_odd)
        labels = label_numbers(targets)
        by_class += np.bincount(labels, minlength=n_classes)
        labels = np.append(last, labels)
        n_changes, last = n_changes + changes(labels), labels[-1:]
    if not by_class.any():
        raise log.no_rows()
    if is_grouped(n_changes, by_class):
        raise ValueError(
            "the rows are sorted by their label, so one pass would learn little but the last "
            "class; put them in time order, shuffle them, or train without streaming"
        )
    odd.warn()
    if room > width:
        stream = stream.resized(width)

    losses = {"log_loss": float(stream.progressive_loss), "base_log_loss": entropy(totals)}
    summary = {
        "rows": n_rows,
        "class_totals": totals.tolist(),
        "progressive": {"rows": n_rows, **losses},
    }
    state = stream.snapshot()  # first, so that its scratch memory is free again for the weights
    fitted = stream.model()
    if isinstance(encoder, Encoder):
        recipe, fitted = _served(encoder, fitted, state["features"], typical)
        state |= {} if typical is None else {"typical": typical}
    model = training.model(recipe, fitted, classes, summary, state)
    return replace(model, _lineage=earlier._lineage.resumed()) if earlier else model


def _served(encoder: Encoder, fitted: Model, used: Any, typical: Any) -> tuple[Recipe, Model]:
    """The model as a table. Where the stream never met a missing cell, a typical row stands in."""
    recipe = encoder.recipe
    if (share := len(used) / recipe.width) > _OUTGROWN:
        warnings.warn(
            f"the stream has outgrown its width: {min(share, 1):.0%} of its 2^{recipe.bits} "
            "columns are in use, so many values share a weight; start again with more `bits=`, or "
            "leave out ids that never repeat with `ignore=`",
            stacklevel=2,
        )
    if typical is None:
        return compacted(recipe, fitted)
    sound = typical.ndim == 2 and typical.dtype.kind == "i" and len(typical) == len(recipe.keyed)
    if not sound or not typical.shape[1] or typical.max(initial=0) >= recipe.width:
        raise ValueError("the saved typical rows are damaged")
    pairs = zip(recipe.keyed, typical, strict=True)
    averages = {term: fitted.coef[own].mean(axis=0) for term, own in pairs if own.min() >= 0}
    is_used = np.zeros(recipe.width + 1, bool)
    is_used[used] = True
    unseen = set()
    for term in averages:
        key = np.array([recipe.missing_key(term.readings[0])], np.uint64)
        if len(term.readings) == 1 and not is_used[encoder.columns_of(term, key)[0]]:
            unseen.add(term.readings[0])
    return compacted(recipe, fitted, unseen, averages)


def _progress(model: ClickModel) -> tuple[int, Any]:
    try:
        totals = np.array(model.summary["class_totals"], np.float64).reshape(len(model.classes))
        return int(model.summary["rows"]), totals
    except (KeyError, TypeError, ValueError):
        raise ValueError("the model to resume lacks the counts of its rows") from None


def resumed_training(
    model: ClickModel, given: dict[str, Any], class_weight: Any, classes: Any
) -> Training:
    """How a model was trained. Options may repeat that, but not change it."""
    if model.stream is None or model.settings is None or model.label is None:
        raise ValueError("only a model trained with `solver=` ftrl or sgd can be resumed")
    known = Classes(model.classes)
    weights: Any = model.class_weights and dict(
        zip(model.classes, model.class_weights, strict=True)
    )
    training = Training(
        model.targets, model.features, model.settings, known, weights, format=model.format
    )
    saved = vars(model.settings) | vars(model.targets) | vars(model.features)
    saved |= {"classes": known.names, "class_weight": model.class_weights}
    saved |= {"bits": model.recipe.bits} if model.recipe else {}
    if classes is not None:
        given = given | {"classes": Classes(classes).names}
    if class_weight is not None:
        asked = replace(training, class_weight=class_weight).class_weights(known)
        given = given | {"class_weight": asked}
    for name, value in given.items():
        if value != saved.get(name):
            raise ValueError(
                f"`{name}=` is {value!r}, but the model to resume was trained with "
                f"{saved.get(name)!r}; leave it out, or train a new model"
            )
    return training
