"""One self-contained HTML page about a model and its scores on some rows."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from string import Template
from typing import Any

import numpy as np

from .._core.arrays import Floats
from .._core.metrics import Measures
from .._io.atomic import replacing
from .._io.names import printable
from .._io.source import Path
from .describe import TITLES, fit_text, shown
from .inspect import Inspection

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

_PAGE = Template("""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>clicklogit report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.1rem; margin: 1.6rem 0 .2rem }
p, dt { color: #555; margin: 0 }
dl { display: flex; flex-wrap: wrap; gap: .6rem }
dl div { flex: auto; background: #f3f5f7; border-radius: 6px; padding: .6rem .9rem }
dd { font-size: 1.35rem; margin: 0 }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(22rem, 100%), 1fr));
         gap: 0 2rem }
img { width: 100% }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: right; padding: .2rem .7rem; border-bottom: 1px solid #e3e6e9 }
th { white-space: nowrap }
tr :last-child { text-align: left; width: 100%; overflow-wrap: anywhere }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #f3f5f7; padding: .9rem }
</style>
<h1>clicklogit report</h1>
<dl>$measures</dl>
<div class="plots">$plots</div>
<h2>Strongest weights</h2>
<p>An odds ratio is what the feature multiplies the odds by. $collisions</p>
<table>$weights</table>
<h2>The model</h2>
<pre>$model</pre>
</html>
""")


@dataclass(frozen=True)
class _Curve:
    """One class against the rest: the weight of the rows at or above each of falling thresholds."""

    name: str
    thresholds: Floats
    hits: Floats
    weights: Floats
    predicted: Floats


def write_report(path: Path, inspection: Inspection, measures: Measures) -> None:
    model, result = inspection.model, measures.result()
    curves = list(_curves(model.classes, measures))
    # Class names are not formulas, and the same rows should give the same page.
    with rc_context({"text.parse_math": False, "svg.hashsalt": "", "svg.fonttype": "none"}):
        plots = [_calibration(curves), _roc(curves), _precision(curves), _search(inspection)]
    tiles = {"rows": f"{measures.n_rows:,}"} | {
        text: shown(result[k]) for k, text in TITLES.items()
    }
    page = _PAGE.substitute(
        measures="".join(f"<div><dt>{k}</dt><dd>{v}</dd></div>" for k, v in tiles.items()),
        plots="".join(plots),
        collisions=escape(inspection.collision_line()),
        weights="".join(
            "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in line) + "</tr>\n"
            for k, line in enumerate(inspection.table())
            for tag in ["td" if k else "th"]
        ),
        model=escape(f"{model.recipe or ''}\n\n{fit_text(model)}".strip()),
    )
    with replacing(path) as file:
        file.write(page.encode())


def _curves(classes: tuple[Any, ...], measures: Measures) -> Iterator[_Curve]:
    commonest = np.argsort(-measures.observed, kind="stable")[:_MOST_CURVES]
    for label in [1] if len(classes) == 2 else sorted(commonest):
        ranking = measures.ranking(label)
        levels, hits, misses = (each[ranking.hits + ranking.misses > 0][::-1] for each in ranking)
        sums = map(np.cumsum, (hits, hits + misses, (hits + misses) * levels))
        yield _Curve(printable(str(classes[label]))[:24], levels, *sums)


def _spread(curve: _Curve, count: int) -> Any:
    """About `count` thresholds, with an equal weight of rows between them."""
    steps = np.linspace(0, curve.weights[-1], count + 1)[1:]
    return np.unique(np.searchsorted(curve.weights, steps))


def _axes(xlabel: str, ylabel: str) -> Any:
    axes = Figure((5, 3.6), layout="constrained").subplots()
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _section(title: str, note: str, axes: Any = None) -> str:
    image = ""
    if axes is not None:
        if len(axes.get_legend_handles_labels()[0]) > 1:
            axes.legend(frameon=False, fontsize="small")
        svg = io.BytesIO()
        axes.figure.savefig(svg, format="svg", metadata={"Date": None})
        source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
        image = f'<img alt="{title}" src="{source}">'
    return f"<section><h2>{title}</h2><p>{note}</p>{image}</section>\n"


def _calibration(curves: list[_Curve]) -> str:
    axes = _axes("predicted rate", "observed rate")
    for curve in curves:
        ends = _spread(curve, _BINS)
        hits, weights, predicted = (
            np.diff(each[ends], prepend=0) for each in (curve.hits, curve.weights, curve.predicted)
        )
        axes.plot(predicted / weights, hits / weights, "o-", ms=4, label=f"class {curve.name}")
    low, high = axes.dataLim.min.min(), axes.dataLim.max.max()
    axes.plot([low, high], [low, high], **_GUIDE)
    return _section("Calibration", "Equal groups of rows. The dashed line is perfect.", axes)


def _roc(curves: list[_Curve]) -> str:
    axes = _axes("false positive rate", "true positive rate")
    for curve in curves:
        points = _spread(curve, _POINTS)
        hits = np.append(0, curve.hits[points])
        misses = np.append(0, curve.weights[points]) - hits
        if hits[-1] > 0 and misses[-1] > 0:
            axes.plot(misses / misses[-1], hits / hits[-1], label=f"class {curve.name}")
    axes.plot([0, 1], [0, 1], **_GUIDE)
    return _section("ROC curve", "The dashed line is chance.", axes)


def _precision(curves: list[_Curve]) -> str:
    axes = _axes("threshold", "precision and recall")
    for k, curve in enumerate(curves):
        if curve.hits[-1] > 0:
            at = _spread(curve, _POINTS)
            x, hits = curve.thresholds[at], curve.hits[at]
            style = {"color": f"C{k}", "marker": "o" if len(at) < 10 else None, "ms": 3}
            axes.plot(x, hits / curve.weights[at], label=f"class {curve.name}", **style)
            axes.plot(x, hits / curve.hits[-1], ":", **style)
    note = "Precision is solid, and recall is dotted."
    return _section("Precision and recall by threshold", note, axes)


def _search(inspection: Inspection) -> str:
    title, model = "The choice of C", inspection.model
    if "search" not in model.summary or model.settings is None:
        return _section(title, "C was not chosen on held-out rows for this model.")
    axes = _axes("C", "held-out log loss")
    axes.semilogx(*np.array(model.summary["search"], float).T, "o-", ms=4)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.axvline(model.settings.C, **_GUIDE)
    return _section(title, f"Training chose C = {model.settings.C:.3g}.", axes)
