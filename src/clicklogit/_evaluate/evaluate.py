"""How well a model scores labelled rows."""

import os
from dataclasses import replace
from typing import Any

from .._features import Unparseable, UnparseableCells
from .._glm import Floats, Metrics
from .._io import Batch, Path, Reader, check_output, format_names, matches_any
from .._model import ClickModel, as_model, request_columns, score_batch
from .._targets import Classes, LabelledBatch
from .grouping import Groups
from .groups import Difference, differences
from .inspect import Survey, stored_importance
from .slices import Scored, Slices, slicing_column
from .unseen import Marks, Unseen

_SAMPLE_ROWS = 20_000  # which tell whether a column holds times
_OWN_SLICES, _FEW_VALUES = 3, 30  # for a report, when no column is named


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
    """Measure a model on labelled rows, in one pass.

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
        Also measure each value of this column, or each day of a time; at most 10,000.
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
        observed clicks). A measure that these rows leave undefined is None. ``unseen`` has, for
        each column, the share of rows whose value training never saw, and ``unseen_note`` says so
        if the model cannot tell that exactly.

        ``by`` is a dict from each value, as text, to its measures. ``group_auc`` is the mean AUC
        within the ``groups`` that have both labels. ``against`` has this model's log loss minus the
        other's (``log_loss_difference``), its 95% ``interval``, and the other model's measures.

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
    paths = [os.fspath(m) if isinstance(m, str | os.PathLike) else None for m in (model, against)]
    own = replace(as_model(model), label=label) if label else as_model(model)
    other = None if against is None else as_model(against)
    targets = own.targets if weighted else replace(own.targets, weight=None, impressions=None)
    names = [*targets.names, *(name for name in (by, group) if name is not None)]
    names += [*other.encoder.names, *filter(None, [other.offset])] if other else []
    times = _possible_times(own) if report is not None else []

    with Reader(data, request_columns(own, names, times), format, encoding, n_jobs, verbose) as log:
        judge = _Judge(own, other, None if group is None else Groups(group))
        if report is not None:
            from .report import Subject, write_report

            check_output(report, [*(log.files or []), *filter(None, paths)])
            judge.survey = Survey(own)
        if by is not None or report is not None:
            sample = log.sample(_SAMPLE_ROWS, one_file=False)
            judge.slices = _slices(own, by, report is not None, times, sample)
            del sample

        def read(batch: Batch) -> tuple[Any, ...]:
            return targets.labelled(batch), *judge.score(batch)

        for parts in log.map(read):
            judge.add(*parts)
        if not judge.totals:
            raise log.no_rows()
    judge.odd.warn()
    result = judge.result()
    sliced = [(each.column, each.finish()) for each in judge.slices]
    if by is not None:
        result["by"] = {value: each.result() for value, each in sliced[0][1].items()}
    if report is not None and judge.survey is not None:
        subject = Subject(paths[0], other, paths[1], log.files, group)
        write_report(report, subject, result, judge.totals[0], sliced, judge.survey)
    return result


class _Judge:
    """Any thread may `score` a batch, and one thread then adds the batches in order."""

    def __init__(self, model: ClickModel, other: ClickModel | None, groups: Groups | None) -> None:
        self._model, self._other, self._groups = model, other, groups
        self._classes = Classes(model.classes)
        self._order = _class_order(model, other) if other else []
        self._unseen = Unseen(model.encoder, model.model.coef)
        self._difference = Difference()
        self.totals: list[Metrics] = []
        self.slices: list[Slices] = []
        self.survey: Survey | None = None
        self.odd = UnparseableCells()

    def score(self, batch: Batch) -> tuple[list[Floats], list[Unparseable], dict[str, Marks]]:
        own, odd = score_batch(self._model, batch)
        probabilities = [own]
        if self._other:
            others, more = score_batch(self._other, batch)
            probabilities.append(others[:, self._order])
            told = {each.column.name for each in odd}
            odd += [each for each in more if each.column.name not in told]
        return probabilities, odd, self._unseen.mark(batch)

    def add(
        self,
        part: LabelledBatch,
        by_model: list[Floats],
        odd: list[Unparseable],
        unseen: dict[str, Marks],
    ) -> None:
        rows, batch = part.targets(self._classes), part.batch
        if not rows.n_rows:
            return
        measures = [Metrics.of(rows, each) for each in by_model]
        self.totals = list(map(Metrics.__add__, self.totals, measures)) or measures
        self.odd.add(odd)
        self._unseen.add(unseen)
        own, other = Scored(rows, by_model[0]), by_model[1] if self._other else None
        if other is not None:
            by_row, difference = differences(rows, by_model[0], other, part.weights)
            own = replace(own, differences=by_row)
            self._difference += difference
        for each in self.slices:
            each.add(batch, own)
        if self._groups:
            self._groups.add(batch, own, other)
        if self.survey:
            self.survey.add(batch)

    def result(self) -> dict[str, Any]:
        result = self.totals[0].result()
        own, others, clustered = self._groups.finish() if self._groups else ({}, {}, None)
        result |= own | {"unseen": self._unseen.shares(result["rows"])}
        if note := _unseen_note(self._model, self._unseen.crossed_only):
            result["unseen_note"] = note
        if self._other:
            difference = clustered or self._difference
            compared = {"log_loss_difference": difference.mean, "interval": difference.interval}
            result["against"] = compared | self.totals[1].result() | others
        return result


def _class_order(model: ClickModel, other: ClickModel) -> list[Any]:
    """The other model's number for each of this one's classes."""
    order = list(map(Classes(other.classes).number, model.classes))
    if len(order) != len(other.classes) or None in order:
        raise ValueError(
            f"the model has the classes {format_names(model.classes)}, but `against=` has "
            f"{format_names(other.classes)}"
        )
    return order


def _unseen_note(model: ClickModel, crossed_only: list[str]) -> str:
    """Where a value without a weight is not the same as one that training never saw."""
    recipe, notes = model.recipe, []
    if model.features.min_count > 1:
        notes.append(f"Values in under {model.features.min_count} training rows count as unseen.")
    if model.settings is None or model.settings.l1_ratio > 0:
        notes.append("Values whose weight is zero, as L1 leaves many, count as unseen.")
    if crossed_only:
        notes.append(
            f"For {format_names(crossed_only)}, used only in crosses, a value counts as unseen "
            "when all its combinations here are new."
        )
    if recipe and recipe.bits:
        used = int(model.model.coef.any(axis=1).sum()) / 2**recipe.bits
        notes.append(f"Hashing hides about {100 * used:.2g}% of new values behind known ones.")
    return " ".join(notes)


def _possible_times(model: ClickModel) -> list[str]:
    """Also those that the search dropped, which the data need not have."""
    columns = model.recipe.columns if model.recipe else ()
    return [column.name for column in columns if column.role in ("time", "open")]


def _slices(
    model: ClickModel, by: str | None, reported: bool, times: list[str], sample: list[Batch]
) -> list[Slices]:
    """Those asked for. A report also gets days, and without others some columns of few values."""
    recipe = model.recipe
    found = [] if by is None else [Slices(slicing_column(by, recipe, sample)[0])]
    if not reported or recipe is None:
        return found
    if not any(each.by_day for each in found):
        present = (n for n in times if all(matches_any(n, b.table.schema.names) for b in sample))
        spans = dict(slicing_column(name, recipe, sample) for name in present)
        # A date of the user or the item spans longer than the row's own.
        dated = sorted((column for column in spans if column.role == "time"), key=spans.__getitem__)
        found += [Slices(column, asked=False) for column in dated[:1]]
    if all(each.by_day for each in found):
        alone = (each.term for each in stored_importance(model) if len(each.term.transforms) == 1)
        few = [
            term.transforms[0].column
            for term in alone
            if term.transforms[0].kind == "value" and 1 < term.size <= _FEW_VALUES
        ]
        for name in [name for name in few if name not in times][:_OWN_SLICES]:
            found.append(Slices(slicing_column(name, recipe, sample)[0], asked=False))
    return found
