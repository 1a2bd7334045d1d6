"""The report's plots, each as a piece of HTML. Draw them within `style()`."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from .._glm import Floats, Metrics
from .._io import printable
from .._model import ClickModel
from .importance import Curve
from .slices import Slice

try:
    from matplotlib import rc_context
    from matplotlib.figure import Figure
except ImportError:
    raise ImportError(
        'a report needs matplotlib: pip install matplotlib, or ".[report]" in the source folder'
    ) from None

_MOST_CURVES = 8
_POINTS = 400
_BINS = 12
_GUIDE: dict[str, Any] = {"color": "#999", "linestyle": "--", "linewidth": 1}


@dataclass(frozen=True)
class _Ranked:
    """One class against the rest: the weight of the rows at or above each of falling thresholds."""

    name: str
    thresholds: Floats
    hits: Floats
    weights: Floats
    predicted: Floats


def style() -> Any:
    """Class names are not formulas, and the same rows should give the same plots."""
    return rc_context({"text.parse_math": False, "svg.hashsalt": "", "svg.fonttype": "none"})


def overall(model: ClickModel, measures: Metrics) -> str:
    curves = list(_rankings(model.classes, measures))
    return _calibration(curves) + _roc(curves) + _precision(curves)


def _drawn(measures: Metrics) -> list[int]:
    """The click, or the commonest classes."""
    commonest = np.argsort(-measures.observed, kind="stable")[:_MOST_CURVES]
    return [1] if len(measures.observed) == 2 else sorted(commonest.tolist())


def _class_name(name: Any) -> str:
    return printable(str(name))[:24]


def _rankings(classes: tuple[Any, ...], measures: Metrics) -> Iterator[_Ranked]:
    for label in _drawn(measures):
        ranking = measures.ranking(label)
        levels, hits, misses = (each[ranking.hits + ranking.misses > 0][::-1] for each in ranking)
        sums = map(np.cumsum, (hits, hits + misses, (hits + misses) * levels))
        yield _Ranked(_class_name(classes[label]), levels, *sums)


def _spread(curve: _Ranked, count: int) -> Any:
    """About `count` thresholds, with an equal weight of rows between them."""
    steps = np.linspace(0, curve.weights[-1], count + 1)[1:]
    return np.unique(np.searchsorted(curve.weights, steps))


def _axes(xlabel: str, ylabel: str, size: tuple[float, float] = (3.8, 3)) -> Any:
    axes = Figure(size, layout="constrained").subplots()
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _figure(title: str, note: str, axes: Any) -> str:
    if len(axes.get_legend_handles_labels()[0]) > 1:
        axes.legend(frameon=False, fontsize="small")
    svg = io.BytesIO()
    axes.figure.savefig(svg, format="svg", metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    image = f'<img alt="{escape(title)}" src="{source}">'
    return f"<section><h3>{escape(title)}</h3>{image}<p>{note}</p></section>\n"


def _calibration(curves: list[_Ranked]) -> str:
    axes = _axes("predicted rate", "observed rate")
    for curve in curves:
        ends = _spread(curve, _BINS)
        hits, weights, predicted = (
            np.diff(each[ends], prepend=0) for each in (curve.hits, curve.weights, curve.predicted)
        )
        axes.plot(predicted / weights, hits / weights, "o-", ms=4, label=f"class {curve.name}")
    low, high = axes.dataLim.min.min(), axes.dataLim.max.max()
    axes.plot([low, high], [low, high], **_GUIDE)
    return _figure("Calibration", "Equal groups of rows. Dashed is perfect.", axes)


def _roc(curves: list[_Ranked]) -> str:
    axes = _axes("false positive rate", "true positive rate")
    for curve in curves:
        points = _spread(curve, _POINTS)
        hits = np.append(0, curve.hits[points])
        misses = np.append(0, curve.weights[points]) - hits
        if hits[-1] > 0 and misses[-1] > 0:
            axes.plot(misses / misses[-1], hits / hits[-1], label=f"class {curve.name}")
    axes.plot([0, 1], [0, 1], **_GUIDE)
    return _figure("ROC curve", "The dashed line is chance.", axes)


def _precision(curves: list[_Ranked]) -> str:
    axes = _axes("threshold", "precision and recall")
    for k, curve in enumerate(curves):
        if curve.hits[-1] > 0:
            at = _spread(curve, _POINTS)
            x, hits = curve.thresholds[at], curve.hits[at]
            style = {"color": f"C{k}", "marker": "o" if len(at) < 10 else None, "ms": 3}
            axes.plot(x, hits / curve.weights[at], label=f"class {curve.name}", **style)
            axes.plot(x, hits / curve.hits[-1], ":", **style)
    note = "Precision is solid, and recall is dotted."
    return _figure("Precision and recall", note, axes)


def choice_of_C(model: ClickModel) -> str:
    if "search" not in model.summary or model.settings is None:
        return ""
    axes = _axes("C", "held-out log loss")
    axes.semilogx(*np.array(model.summary["search"], float).T, "o-", ms=4)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.axvline(model.settings.C, **_GUIDE)
    return _figure("The choice of C", f"Training chose C = {model.settings.C:.3g}.", axes)


def over_time(model: ClickModel, measures: Metrics, by_day: dict[str, Slice]) -> str:
    days, slices = np.array(list(by_day), "datetime64[D]"), list(by_day.values())
    dots: dict[str, Any] = {"marker": "o" if len(days) < 60 else None, "ms": 3}
    observed = np.array([each.measures.observed for each in slices])
    predicted = np.array([each.measures.predicted for each in slices])
    rates, losses = _axes("", "rate", (5.7, 3)), _axes("", "log loss", (5.7, 3))
    for k, label in enumerate(_drawn(measures)):
        name, color = f"class {_class_name(model.classes[label])}", f"C{k}"
        rates.plot(days, observed[:, label] / observed.sum(1), label=name, color=color, **dots)
        rates.plot(days, predicted[:, label] / observed.sum(1), "--", color=color)
    rates.set_ylim(bottom=0)
    own = np.array([each.measures.log_loss for each in slices])
    losses.plot(days, own, label="this model", **dots)
    if slices[0].difference is not None:
        losses.plot(days, own - np.array([s.difference for s in slices]), label="the other", **dots)
    base = [each.measures.base_log_loss for each in slices]
    losses.plot(days, base, label="the day's own rate", **_GUIDE)
    losses.set_ylim(top=losses.get_ylim()[1] + np.ptp(losses.get_ylim()) / 4)  # for the legend
    for axes in (rates, losses):
        axes.set_xticks(ticks := days[:: -(-len(days) // 4)], list(map(str, ticks)))
    return _figure("Calibration by day", "Observed is solid, and predicted is dashed.", rates) + (
        _figure("Log loss by day", "Lower is better.", losses)
    )


def effects(model: ClickModel, measures: Metrics, curves: list[Curve]) -> str:
    """All on one scale, so that a weak column looks weak."""
    scores = _drawn(measures) if len(model.classes) > 2 else [0]
    every = np.concatenate([curve.parts[:, scores].ravel() for curve in curves])
    low, high, figures = min(every.min(), -0.05), max(every.max(), 0.05), []
    for curve in curves:
        axes, numbers = _axes("", "log odds", (3.8, 2.4)), curve.numbers
        for k in scores:
            name = f"class {_class_name(model.classes[k])}"
            axes.plot(numbers, curve.parts[:, k], "o-", ms=2.5, lw=1, clip_on=False, label=name)
        axes.axhline(0, **_GUIDE)
        axes.set_ylim(low - (high - low) / 20, high + (high - low) / 20)
        positive = numbers[numbers > 0]
        skewed = numbers[0] >= 0 and len(positive) and positive[-1] > 10 * np.median(positive)
        if skewed:
            least = max(positive[0], positive[-1] / 1e6)
            axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)))
            axes.set_xlim(left=0.8 * numbers[0])
        axes.xaxis.set_major_formatter("{x:g}")
        notes = ["The mean of its crosses."] * curve.crossed + ["Log scale."] * bool(skewed)
        figures.append(_figure(printable(curve.column), " ".join(notes), axes))
    return "".join(figures)
