"""The report's plots, each as a piece of HTML. Draw them within `use_style()`."""

import base64
import io
import math
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from .._glm import Floats, Ints, Metrics
from .._io import printable
from .._model import ClickModel
from .effects import Curve
from .slices import Slice

try:
    from matplotlib import rc_context
    from matplotlib.figure import Figure
except ImportError:
    raise ImportError("a report needs matplotlib: pip install matplotlib") from None

_MAX_CLASSES = 8
_MAX_NAME_LENGTH = 24
_CURVE_POINTS = 400
_CALIBRATION_BINS = 12
_DAY_TICKS = 4
_WIDE = (5.7, 3)
_GUIDE: dict[str, Any] = {"color": "#999", "linestyle": "--", "linewidth": 1}


@dataclass(frozen=True)
class _Cumulative:
    """One class against the rest: sums over the rows at or above each of falling thresholds."""

    name: str
    thresholds: Floats
    weights: Floats
    positives: Floats
    predicted: Floats

    @classmethod
    def of(cls, model: ClickModel, metrics: Metrics, label: int) -> "_Cumulative":
        histogram = metrics.rankings[label].merge()
        weights = histogram.positives + histogram.negatives
        bins = np.flatnonzero(weights > 0)[::-1]
        thresholds = histogram.probabilities[bins]
        return cls(
            _name_class(model, label),
            thresholds,
            weights[bins].cumsum(),
            histogram.positives[bins].cumsum(),
            (weights[bins] * thresholds).cumsum(),
        )

    def pick_points(self, count: int) -> Ints:
        """The positions of about `count` thresholds, with an equal weight of rows between them."""
        steps = np.linspace(0, self.weights[-1], count + 1)[1:]
        return np.unique(np.searchsorted(self.weights, steps))


def use_style() -> Any:
    """Class names are not formulas, and the same rows should give the same plots."""
    return rc_context({"text.parse_math": False, "svg.hashsalt": "", "svg.fonttype": "none"})


def plot_rankings(model: ClickModel, metrics: Metrics) -> list[str]:
    curves = [_Cumulative.of(model, metrics, label) for label in _choose_classes(metrics)]
    return [_plot_calibration(curves), _plot_roc(curves), _plot_precision_and_recall(curves)]


def _plot_calibration(curves: list[_Cumulative]) -> str:
    axes = _make_axes("predicted rate", "observed rate")
    for curve in curves:
        ends = curve.pick_points(_CALIBRATION_BINS)
        weights = np.diff(curve.weights[ends], prepend=0)
        predicted = np.diff(curve.predicted[ends], prepend=0) / weights
        observed = np.diff(curve.positives[ends], prepend=0) / weights
        axes.plot(predicted, observed, "o-", ms=4, label=curve.name)
    diagonal = [axes.dataLim.min.min(), axes.dataLim.max.max()]
    axes.plot(diagonal, diagonal, **_GUIDE)
    return _render("Calibration", "Equal groups of rows. Dashed is perfect.", axes)


def _plot_roc(curves: list[_Cumulative]) -> str:
    axes = _make_axes("false positive rate", "true positive rate")
    for curve in curves:
        points = curve.pick_points(_CURVE_POINTS)
        positives = np.append(0, curve.positives[points])
        negatives = np.append(0, curve.weights[points]) - positives
        if positives[-1] > 0 and negatives[-1] > 0:
            axes.plot(negatives / negatives[-1], positives / positives[-1], label=curve.name)
    axes.plot([0, 1], [0, 1], **_GUIDE)
    return _render("ROC curve", "The dashed line is chance.", axes)


def _plot_precision_and_recall(curves: list[_Cumulative]) -> str:
    axes = _make_axes("threshold", "precision and recall")
    for number, curve in enumerate(curves):
        if curve.positives[-1] > 0:
            points = curve.pick_points(_CURVE_POINTS)
            thresholds, positives = curve.thresholds[points], curve.positives[points]
            style = {"color": f"C{number}", "marker": "o" if len(points) < 10 else None, "ms": 3}
            axes.plot(thresholds, positives / curve.weights[points], label=curve.name, **style)
            axes.plot(thresholds, positives / curve.positives[-1], ":", **style)
    return _render("Precision and recall", "Precision is solid, and recall is dotted.", axes)


def plot_choice_of_C(model: ClickModel) -> list[str]:
    if "search" not in model.summary or model.settings is None:
        return []
    axes = _make_axes("C", "held-out log loss")
    Cs, losses = np.array(model.summary["search"], float).T
    axes.semilogx(Cs, losses, "o-", ms=4)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.axvline(model.settings.C, **_GUIDE)
    return [_render("The choice of C", f"Training chose C = {model.settings.C:.3g}.", axes)]


def plot_days(model: ClickModel, metrics: Metrics, by_day: dict[str, Slice]) -> list[str]:
    days, slices = np.array(list(by_day), "datetime64[D]"), list(by_day.values())
    style: dict[str, Any] = {"marker": "o" if len(days) < 60 else None, "ms": 3}

    rates = _make_day_axes("rate", days)
    observed = np.array([day.metrics.observed / day.metrics.total_weight for day in slices])
    predicted = np.array([day.metrics.predicted / day.metrics.total_weight for day in slices])
    for number, label in enumerate(_choose_classes(metrics)):
        color = f"C{number}"
        rates.plot(days, observed[:, label], label=_name_class(model, label), color=color, **style)
        rates.plot(days, predicted[:, label], "--", color=color)
    rates.set_ylim(bottom=0)

    losses = _make_day_axes("log loss", days)
    log_losses = np.array([day.metrics.log_loss for day in slices])
    losses.plot(days, log_losses, label="this model", **style)
    if slices[0].loss_difference is not None:
        differences = np.array([day.mean_loss_difference for day in slices])
        losses.plot(days, log_losses - differences, label="the other", **style)
    base_losses = [day.metrics.base_log_loss for day in slices]
    losses.plot(days, base_losses, label="the day's own rate", **_GUIDE)
    bottom, top = losses.get_ylim()
    losses.set_ylim(top=top + (top - bottom) / 4)  # room for the legend
    return [
        _render("Calibration by day", "Observed is solid, and predicted is dashed.", rates),
        _render("Log loss by day", "Lower is better.", losses),
    ]


def plot_curves(model: ClickModel, metrics: Metrics, curves: list[Curve]) -> list[str]:
    """All on one scale, so that a weak column looks weak."""
    scores = _choose_classes(metrics) if len(model.classes) > 2 else [0]
    effects = np.concatenate([curve.effects[:, scores].ravel() for curve in curves])
    low, high = min(effects.min(), -0.05), max(effects.max(), 0.05)
    margin = (high - low) / 20
    figures = []
    for curve in curves:
        axes = _make_axes("", "log odds", (3.8, 2.4))
        for score in scores:
            style = {"ms": 2.5, "lw": 1, "clip_on": False, "label": _name_class(model, score)}
            axes.plot(curve.numbers, curve.effects[:, score], "o-", **style)
        axes.axhline(0, **_GUIDE)
        axes.set_ylim(low - margin, high + margin)
        notes = ["The mean of its crosses."] if curve.is_crossed else []
        if _is_skewed(curve.numbers):
            _use_log_scale(axes, curve.numbers)
            notes.append("Log scale.")
        axes.xaxis.set_major_formatter("{x:g}")
        figures.append(_render(printable(curve.column), " ".join(notes), axes))
    return figures


def _is_skewed(numbers: Floats) -> bool:
    """Whether rising numbers, none negative, have a long tail."""
    positive = numbers[numbers > 0]
    return bool(numbers[0] >= 0 and len(positive) and positive[-1] > 10 * np.median(positive))


def _use_log_scale(axes: Any, numbers: Floats) -> None:
    """It is linear below the first power of ten that is needed, so that it can show 0."""
    smallest = max(numbers[numbers > 0][0], numbers[-1] / 1e6)
    axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(smallest)))
    axes.set_xlim(left=0.8 * numbers[0])


def _choose_classes(metrics: Metrics) -> list[int]:
    """The click, or the commonest classes."""
    if len(metrics.observed) == 2:
        return [1]
    return sorted(np.argsort(-metrics.observed, kind="stable")[:_MAX_CLASSES].tolist())


def _name_class(model: ClickModel, label: int) -> str:
    return f"class {printable(str(model.classes[label]))[:_MAX_NAME_LENGTH]}"


def _make_axes(xlabel: str, ylabel: str, size: tuple[float, float] = (3.8, 3)) -> Any:
    axes = Figure(size, layout="constrained").subplots()
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _make_day_axes(ylabel: str, days: Any) -> Any:
    axes = _make_axes("", ylabel, _WIDE)
    ticks = days[:: math.ceil(len(days) / _DAY_TICKS)]
    axes.set_xticks(ticks, [str(day) for day in ticks])
    return axes


def _render(title: str, caption: str, axes: Any) -> str:
    lines, _ = axes.get_legend_handles_labels()
    if len(lines) > 1:
        axes.legend(frameon=False, fontsize="small")
    svg = io.BytesIO()
    axes.figure.savefig(svg, format="svg", metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    image = f'<img alt="{escape(title)}" src="{source}">'
    return f"<section><h3>{escape(title)}</h3>{image}<p>{caption}</p></section>\n"
