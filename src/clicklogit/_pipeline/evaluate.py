"""How well a model scores labelled rows."""

from dataclasses import replace
from typing import Any

from .._core.arrays import Floats
from .._core.metrics import Measures
from .._core.threads import thread_count
from .._features.faults import Odd, OddCells
from .._io.batch import Batch
from .._io.labels import Classes
from .._io.source import Path, check_output
from .click_model import ClickModel
from .inspect import Survey
from .predict import checked_model, log_for, scored
from .targets import Labelled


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
    targets = model.targets if weighted else replace(model.targets, weight=None, impressions=None)
    classes, odd = Classes(model.classes), OddCells()

    def judged(batch: Batch) -> tuple[Labelled, Floats, list[Odd]]:
        return targets.labelled(batch), *scored(model, batch)

    total = survey = None
    with log_for(model, data, format, encoding, verbose, *targets.names) as log:
        if report is not None:
            from .report import write_report  # first, so that a missing matplotlib wastes no time

            check_output(report, log.files or [])
            survey = Survey(model)
        for part, probabilities, own_odd in log.map(judged, thread_count(n_jobs)):
            own = Measures.of(part.targets(classes), probabilities)
            total = own if total is None else total + own
            odd.add(own_odd)
            if survey is not None:
                survey.add(part.batch)
        if total is None or not total.n_rows:
            raise log.no_rows()
    odd.warn()
    if report is not None and survey is not None:
        write_report(report, survey.inspection(), total)
    return total.result()
