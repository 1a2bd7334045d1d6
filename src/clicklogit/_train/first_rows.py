"""What a stream settles from its first file alone, so that resuming after it changes nothing."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from .._features import (
    Encoder,
    InferenceMode,
    Recipe,
    build_vocabulary,
    estimate_sizes,
    infer_recipe,
    locate_errors,
    wanted_names,
)
from .._glm import Codes, KeyDictionary, score_count
from .._io import Batch, JoinedLocator, Reader
from .._targets import Classes, LabelCounts, LabelledBatch, OutcomeCache
from .leaks import warn_of_leaks
from .training import Training

SAMPLE_ROWS = 20_000
# The default for two classes. A stream keeps state for every column, used or not.
_BITS = 22
_TYPICAL_ROWS = 256


def settled(log: Reader, training: Training) -> tuple[Training, Recipe | None, Any]:
    """The training with its classes, the recipe, and each keyed term's columns in typical rows."""
    sample = log.sample(SAMPLE_ROWS, one_file=True)
    declared = training.declared(sample[0])
    ends = np.cumsum([0, *(batch.table.num_rows for batch in sample)])
    place = JoinedLocator(ends[:-1].tolist(), [batch.locate for batch in sample])
    labelled, tally = list(map(training.targets.labelled, sample)), LabelCounts()
    for part in [] if training.classes else labelled:
        part.outcomes(tally)
    classes = training.classes or tally.classes()
    training = replace(training, classes=classes, format=log.format)
    if declared is None:
        return training, None, None

    names, n_rows = wanted_names(declared), min(int(ends[-1]), SAMPLE_ROWS)
    # No more rows than that, since a batch's length depends on how the file is stored.
    pairs = zip(sample, ends, strict=False)
    tables = [batch.select(names).slice(0, n_rows - first) for batch, first in pairs]
    if (recipe := training.terms) is None:
        with locate_errors(sample[0].file, place):
            cells = {name: [table.column(name) for table in tables] for name in names}
            vocabularies = {n: build_vocabulary(n, declared[n], cells[n]) for n in names}
            recipe = infer_recipe(
                vocabularies, declared, training.features, InferenceMode(partial=True)
            )
            recipe = estimate_sizes(recipe, vocabularies, n_rows)
    fewer = score_count(len(classes.names)).bit_length() - 1
    recipe = replace(recipe, bits=training.features.bits or max(_BITS - fewer, 12))
    training.show(recipe)
    return training, recipe, _glance(Encoder(recipe), sample, tables, labelled, classes)


def _glance(
    encoder: Encoder,
    sample: list[Batch],
    tables: list[pa.RecordBatch],
    labelled: list[LabelledBatch],
    classes: Classes,
) -> Any:
    """Look for leaks in the first rows, and return each keyed term's columns in a few of them."""
    parts, outcomes, recipe = [], OutcomeCache(), encoder.recipe
    for batch, table, own in zip(sample, tables, labelled, strict=True):
        with locate_errors(batch.file, batch.locate):
            parts.append(encoder.read(table, []))
        outcomes.append(own.outcomes(classes))
    singles = [r for r, own in parts[0].items() if own.indptr is None and not r.is_linear]
    keys = {reading: np.concatenate([part[reading].keys for part in parts]) for reading in singles}
    n_rows = sum(map(len, tables))
    codes = {reading: Codes(KeyDictionary().add(own)[0], n_rows) for reading, own in keys.items()}
    warn_of_leaks(codes, outcomes.finish().targets(len(classes.names)).take(slice(n_rows)))

    rows = np.linspace(0, n_rows - 1, min(n_rows, _TYPICAL_ROWS)).astype(np.int64)
    few = {reading: replace(parts[0][reading], keys=own[rows]) for reading, own in keys.items()}
    typical = np.full((len(recipe.keyed), len(rows)), -1, np.int32)
    for k, term in enumerate(recipe.keyed):
        if all(reading in few for reading in term.transforms):
            typical[k] = encoder.term_columns(term, few, len(rows)).codes
    return typical
