"""How well a model scores labelled rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._core.arrays import Floats
from .._core.matrix import featureless
from .._core.threads import thread_count
from .._io.batch import LABEL, Batch
from .._io.labels import Classes
from .._io.row_cache import GrowingArray
from .._io.source import Path, check_output
from .click_model import ClickModel
from .examples import Columns, Examples, OutcomeCache, examples
from .inspect import Survey
from .measures import measures
from .predict import checked_model, log_for, probabilities


def evaluate(
    model: ClickModel,
    data: Any,
    *,
    label: str | None = None,
    weighted: bool = True,
    report: Path | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> dict[str, Any]:
    """Measure a model on labelled rows.

    Parameters
    ----------
    model : ClickModel
    data : path, glob pattern, a list of them, or a table
    label : str, optional
        The label's column, if it is not named as in training.
    weighted : bool, default=True
        Count rows by the weight and impression columns that training used (never by class
        weights). Otherwise each row is one impression.
    report : path, optional
        Write a self-contained HTML page there. This needs the extra ``report`` (matplotlib).
    format, encoding, n_jobs, verbose
        As for `train`.

    Returns
    -------
    dict
        ``rows``, ``log_loss``, ``base_log_loss`` (that of these rows' own class rates), ``auc``,
        ``normalized_entropy`` (the one loss over the other) and ``calibration`` (predicted over
        observed clicks). A measure that these rows leave undefined is None.

    Examples
    --------
    >>> import clicklogit
    >>> log = {"site": ["news", "news", "shop", "shop"], "click": [0, 0, 1, 1]}
    >>> result = clicklogit.evaluate(clicklogit.train(log, label="click", C=1), log)
    >>> result["rows"], round(result["log_loss"], 2), result["auc"]
    (4, 0.41, 1.0)
    """
    model = replace(checked_model(model), label=label) if label else checked_model(model)
    columns = Columns(model.label or LABEL, model.weight, model.impressions, model.offset)
    columns = columns if weighted else replace(columns, weight=None, impressions=None)
    classes = Classes(model.classes)

    def scored(batch: Batch) -> tuple[Examples, Floats]:
        part = examples(batch, model.recipe, columns)
        return part, probabilities(model, batch, part.matrix, part.numbers[-1])

    outcomes, predicted = OutcomeCache(), GrowingArray(np.float64)
    with log_for(model, data, format, encoding, verbose, *columns.names) as log:
        survey = None
        if report is not None:
            from .report import write_report  # first, so that a missing matplotlib wastes no time

            check_output(report, log.files or [])
            survey = Survey(model)
        for part, batch_probabilities in log.map(scored, thread_count(n_jobs)):
            outcomes.append(part.outcomes(classes))
            predicted.append(batch_probabilities.ravel())
            if survey is not None:
                survey.add(part.batch)
        if not predicted.size:
            raise log.no_rows()

    by_row = predicted.finish().reshape(-1, len(model.classes))
    rows = outcomes.finish().rows(featureless(len(by_row)), len(model.classes))
    result = measures(rows, by_row)
    if report is not None and survey is not None:
        write_report(report, survey.inspection(), result, rows, by_row)
    return result
