"""How well a model scores labelled rows."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._features import Unparseable, UnparseableCells
from .._glm import Floats, Keys, Metrics
from .._io import Batch, ColumnRequest, Path, Reader, check_output, matches_any
from .._model import ClickModel, TrainingOverlap, as_model, request_columns, score_batch
from .._targets import Classes, LabelledBatch, LabelledReader, TargetOptions
from .comparison import LossDifference, match_classes, subtract_losses, summarize_comparison
from .groups import GroupCollector
from .inspection import Inspector, build_inspector, rank_terms
from .slices import ScoredRows, Slicer, infer_slicing
from .unseen import LagCounter, UnseenCounter, UnseenRows

_SAMPLE_ROWS = 20_000  # which tell whether a column holds times
# When no column is named, a report slices by some important ones that have few values.
_MAX_REPORT_COLUMNS = 3
_MAX_REPORT_VALUES = 30


def evaluate(
    model: ClickModel | Path,
    data: Any,
    *,
    label: str | None = None,
    weighted: bool = True,
    by: str | None = None,
    group: str | None = None,
    against: ClickModel | Path | None = None,
    report: Path | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> dict[str, Any]:
    """Evaluate a model on labelled rows, in one pass.

    Parameters
    ----------
    model : ClickModel or path
    data : path, glob pattern, a list of them, or a table
    label : str, optional
        The label's column, if it is not named as in training.
    weighted : bool, default=True
        Count rows by the weight and impression columns that training used (never by class
        weights). Otherwise each row is one impression.
    by : str, optional
        Also evaluate each value of this column, or each day of a time; at most 10,000.
    group : str, optional
        The column that tells which rows belong together, such as a request's or a user's id.
    against : ClickModel or path, optional
        Another model of the same classes, to compare with on the same rows.
    report : path, optional
        Write a self-contained HTML page there. This needs the extra ``report`` (matplotlib).
    format, encoding, n_jobs, verbose
        As for `train`.

    Returns
    -------
    dict
        ``rows``, ``log_loss``, ``base_log_loss`` (that of these rows' own class rates), ``auc``,
        ``normalized_entropy`` (the one loss over the other) and ``calibration`` (predicted over
        observed clicks). A metric that these rows leave undefined is None. ``unseen`` has, for
        each column, the share of rows whose value training never saw, and ``unseen_note`` says so
        if the model cannot tell that exactly. If the model has a history, ``no_history`` is the
        share of rows that get nothing from it: those older than it, far later, or without a time.

        ``by`` is a dict from each value, as text, to its metrics. ``group_auc`` is the mean AUC
        within the ``groups`` that have both labels. ``against`` has this model's log loss minus the
        other's (``log_loss_difference``), its 95% ``interval``, the other model's metrics, and a
        ``verdict``: "better", "worse", "unclear", or "trained_on" if either model was trained on
        some of these rows, or has observed later ones. ``trained_on`` then lists which:
        "model", "against" or both.

    Examples
    --------
    >>> import clicklogit
    >>> log = {"site": ["news", "news", "shop", "shop"], "click": [0, 0, 1, 1]}
    >>> result = clicklogit.evaluate(clicklogit.train(log, label="click", C=1), log)
    >>> result["rows"], round(result["log_loss"], 2), result["auc"], result["unseen"]
    (4, 0.41, 1.0, {'site': 0.0})
    """
    for name, column in {"by": by, "group": group}.items():
        if not isinstance(column, str | None):
            raise TypeError(f"`{name}=` takes the name of one column, not {column!r:.80}")
    model_path, other_path = _get_path(model), _get_path(against)
    model = as_model(model)
    other = None if against is None else as_model(against)
    targets = replace(model.targets, label=label) if label else model.targets
    if not weighted:
        targets = replace(targets, weight=None, impressions=None)
    overlaps = {}
    if other is not None:
        overlaps = {"model": TrainingOverlap(model), "against": TrainingOverlap(other)}
    optional = [name for overlap in overlaps.values() for name in overlap.columns]
    if report is not None:
        from .report import Report  # before any work, since it fails without matplotlib

        optional += _list_time_columns(model)
    request = _request_columns(model, other, targets, [by, group], optional)

    with Reader(data, request, format, encoding, n_jobs, verbose) as reader:
        labelled = LabelledReader(reader, targets, model.features.roles)
        inspector = None
        if report is not None:
            check_output(report, [*(reader.files or []), *filter(None, [model_path, other_path])])
            inspector = build_inspector(model, with_curves=True)
        slicers = _build_slicers(model, labelled, by, for_report=report is not None)
        evaluator = _Evaluator(model, other, overlaps, group, slicers, inspector)
        for scored in labelled.map(evaluator.score):
            evaluator.add(scored)
        if evaluator.metrics is None:
            raise reader.no_rows()

    result = evaluator.finish()
    slices = [(slicer.column, slicer.finish()) for slicer in slicers]
    if by is not None:
        _, by_value = slices[0]
        result["by"] = {value: found.result() for value, found in by_value.items()}
    if report is not None and inspector is not None:
        Report(
            model_path=model_path,
            other=other,
            other_path=other_path,
            files=reader.files,
            group=group,
            result=result,
            metrics=evaluator.metrics,
            slices=slices,
            inspection=inspector.finish(),
            curves=inspector.compute_curves(),
        ).write(report)
    return result


@dataclass(frozen=True)
class _ScoredBatch:
    labelled: LabelledBatch
    probabilities: Floats
    other_probabilities: Floats | None
    unparseable: list[Unparseable]
    unseen: dict[str, UnseenRows]
    row_hashes: dict[str, Keys]
    lags: dict[str, Floats]


class _Evaluator:
    """Any thread may `score` a batch, and one thread then adds the batches in order."""

    def __init__(
        self,
        model: ClickModel,
        other: ClickModel | None,
        overlaps: dict[str, TrainingOverlap],
        group: str | None,
        slicers: list[Slicer],
        inspector: Inspector | None,
    ) -> None:
        self.metrics: Metrics | None = None
        self._model = model
        self._classes = Classes(model.classes)
        self._other = other
        self._other_order = [] if other is None else match_classes(model, other)
        self._other_metrics: Metrics | None = None
        self._difference = LossDifference()
        self._overlaps = overlaps
        self._groups = None if group is None else GroupCollector(group)
        self._slicers = slicers
        self._inspector = inspector
        self._unseen = UnseenCounter(model)
        self._unparseable = UnparseableCells()
        self._lag_counters = {
            name: LagCounter(candidate.recipe)
            for name, candidate in {"model": model, "against": other}.items()
            if candidate and candidate.recipe and candidate.history
        }

    def score(self, labelled: LabelledBatch) -> _ScoredBatch:
        probabilities, unparseable = score_batch(self._model, labelled.batch)
        other_probabilities = None
        if self._other is not None:
            other_probabilities, other_unparseable = score_batch(self._other, labelled.batch)
            other_probabilities = other_probabilities[:, self._other_order]
            counted = {cells.column.name for cells in unparseable}
            unparseable += [
                cells for cells in other_unparseable if cells.column.name not in counted
            ]
        unseen = self._unseen.find(labelled.batch)
        hashes = {name: overlap.hash(labelled.batch) for name, overlap in self._overlaps.items()}
        lags = {name: counter.read(labelled.batch) for name, counter in self._lag_counters.items()}
        return _ScoredBatch(
            labelled, probabilities, other_probabilities, unparseable, unseen, hashes, lags
        )

    def add(self, scored: _ScoredBatch) -> None:
        batch, targets = scored.labelled.batch, scored.labelled.targets(self._classes)
        if not targets.n_rows:
            return
        self._unparseable.add(scored.unparseable)
        self._unseen.add(scored.unseen)
        for name, overlap in self._overlaps.items():
            overlap.add(scored.labelled, scored.row_hashes[name])
        for name, counter in self._lag_counters.items():
            counter.add(scored.lags[name])
        self.metrics = _accumulate(self.metrics, Metrics.of(targets, scored.probabilities))

        rows = ScoredRows(targets, scored.probabilities)
        impression_weights = scored.labelled.weights
        if impression_weights is None:
            impression_weights = np.ones(targets.n_rows)
        else:
            row_weights = 1 if targets.weights is None else targets.weights
            rows = replace(rows, squared_weights=row_weights * impression_weights)
        if scored.other_probabilities is not None:
            other_metrics = Metrics.of(targets, scored.other_probabilities)
            self._other_metrics = _accumulate(self._other_metrics, other_metrics)
            by_row, difference = subtract_losses(
                targets, scored.probabilities, scored.other_probabilities, impression_weights
            )
            rows = replace(rows, loss_differences=by_row)
            self._difference += difference

        for slicer in self._slicers:
            slicer.add(batch, rows)
        if self._groups is not None:
            self._groups.add(batch, rows, scored.other_probabilities)
        if self._inspector is not None:
            self._inspector.add(batch)

    def finish(self) -> dict[str, Any]:
        """All that `evaluate` returns but the slices."""
        assert self.metrics is not None
        self._unparseable.report(self.metrics.n_rows)
        result = self.metrics.result()
        other_in_groups: dict[str, Any] = {}
        group_difference = None
        if self._groups is not None:
            in_groups, other_in_groups, group_difference = self._groups.finish()
            result |= in_groups
        result["unseen"] = self._unseen.compute_shares(self.metrics.n_rows)
        if note := self._unseen.describe_limits():
            result["unseen_note"] = note
        counters = self._lag_counters
        if "model" in counters:
            result["no_history"] = counters["model"].n_without_history / self.metrics.n_rows
        if self._other_metrics is not None:
            # Rows that a history has passed are scored without it, which is as unfair.
            trained_on = [
                name
                for name, overlap in self._overlaps.items()
                if overlap.is_found() or (name in counters and counters[name].has_passed_rows)
            ]
            comparison = summarize_comparison(group_difference or self._difference, trained_on)
            result["against"] = comparison | self._other_metrics.result() | other_in_groups
        return result


def _accumulate(total: Metrics | None, part: Metrics) -> Metrics:
    return part if total is None else total + part


def _get_path(model: ClickModel | Path | None) -> str | None:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else None


def _request_columns(
    model: ClickModel,
    other: ClickModel | None,
    targets: TargetOptions,
    required: list[str | None],
    optional: list[str],
) -> ColumnRequest:
    """The columns that both models and the targets need, and some more."""
    names = [*targets.names, *required]
    if other is not None:
        names += [*other.encoder.names, other.offset]
    request = request_columns(model, [name for name in names if name is not None], optional)
    return replace(request, label=targets.label, is_report=targets.impressions is not None)


def _list_time_columns(model: ClickModel) -> list[str]:
    """Those that may hold times, even if the search dropped them and the data may lack them."""
    columns = () if model.recipe is None else model.recipe.columns
    return [column.name for column in columns if column.role in ("time", "open")]


def _build_slicers(
    model: ClickModel, reader: LabelledReader, by: str | None, for_report: bool
) -> list[Slicer]:
    """One for `by`, first. A report also gets days, and some columns if `by` gives it none."""
    if by is None and not for_report:
        return []
    sample = [labelled.batch for labelled in reader.sample(_SAMPLE_ROWS, one_file=False)]
    slicers = []
    if by is not None:
        column, _ = infer_slicing(by, model.recipe, sample)
        slicers.append(Slicer(column))
    if for_report and not any(slicer.by_day for slicer in slicers):
        slicers += _slice_by_day(model, sample)
    if for_report and all(slicer.by_day for slicer in slicers):
        slicers += _slice_by_important_columns(model, sample)
    return slicers


def _slice_by_day(model: ClickModel, sample: list[Batch]) -> list[Slicer]:
    """By the rows' own time, if they have one. A date of the user or the item spans longer."""
    spans = {}
    for name in _list_time_columns(model):
        if all(matches_any(name, batch.table.schema.names) for batch in sample):
            column, span = infer_slicing(name, model.recipe, sample)
            if column.role == "time":
                spans[column] = span
    if not spans:
        return []
    return [Slicer(min(spans, key=lambda column: spans[column]), optional=True)]


def _slice_by_important_columns(model: ClickModel, sample: list[Batch]) -> list[Slicer]:
    times, names = _list_time_columns(model), []
    for ranked in rank_terms(model):
        transform, *crossed_with = ranked.term.transforms
        has_few_values = transform.kind == "value" and 1 < ranked.term.size <= _MAX_REPORT_VALUES
        is_plain = transform.column in model.encoder.names and transform.column not in times
        if has_few_values and is_plain and not crossed_with:
            names.append(transform.column)
    return [
        Slicer(infer_slicing(name, model.recipe, sample)[0], optional=True)
        for name in names[:_MAX_REPORT_COLUMNS]
    ]
