"""One self-contained HTML page about a model and its scores on some rows."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from html import escape
from string import Template

import numpy as np

from .._display import MAX_ROWS
from .._features import MISSING, Column
from .._glm import Metrics
from .._io import STDIN, Path, printable, write_atomically
from .._model import ClickModel, format_metric
from . import plots, text
from .effects import Curve
from .inspection import Inspection
from .slices import Slice

_MAX_CURVES = 48
_MAX_FILES = 4
_SHADING = (
    "A shaded row misses the observed rate by over a tenth, and by more than chance explains."
)
_MEANINGS = {
    "log_loss": "lower is better",
    "base_log_loss": "with no model",
    "normalized_entropy": "under 1 beats no model",
    "auc": "0.5 is chance",
    "group_auc": "0.5 is chance",
    "calibration": "predicted over observed",
}

_PAGE = Template("""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>$title</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 64rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin: 0 0 .6rem }
h2 { font-size: 1.2rem; margin: 2rem 0 .4rem; border-top: 1px solid #ccd; padding-top: .8rem }
h3 { font-size: 1rem; margin: .8rem 0 .2rem }
p { color: #555; margin: .2rem 0 .5rem }
p.verdict { color: #222; font-size: 1.1rem }
dt, small { color: #555 }
dd { margin: 0 }
.facts { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1.2rem }
.tiles { display: flex; flex-wrap: wrap; gap: .6rem }
.tiles div { flex: auto; background: #f3f5f7; border-radius: 6px; padding: .6rem .9rem }
.tiles dd { font-size: 1.35rem }
.tiles small { display: block; font-size: .75rem }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(18rem, 100%), 1fr));
         gap: 0 1.5rem }
.wide { grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)) }
.plots p { font-size: .85rem }
section { break-inside: avoid }
img { width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .9rem;
        display: block; overflow-x: auto; print-color-adjust: exact }
th, td { text-align: right; padding: .15rem .7rem; border-bottom: 1px solid #e3e6e9 }
th { overflow-wrap: normal; vertical-align: bottom }
td { white-space: nowrap }
td:first-child { white-space: normal; min-width: 7rem }
summary { cursor: pointer }
pre { white-space: pre-wrap; background: #f3f5f7; padding: .9rem; font-size: .85rem }
</style>
<h1>$title</h1>
$body
</html>
""")


@dataclass(frozen=True)
class Report:
    """All that the page shows. A model or a table in memory has no path or `files`."""

    model_path: str | None
    other: ClickModel | None
    other_path: str | None
    files: list[str] | None
    group: str | None
    result: text.Result
    metrics: Metrics
    slices: list[tuple[Column, dict[str, Slice]]]
    inspection: Inspection
    curves: list[Curve]

    @property
    def model(self) -> ClickModel:
        return self.inspection.model

    def write(self, path: Path) -> None:
        with plots.use_style():
            sections = {
                "Against the other model": self._render_comparison(),
                "Calibration and ranking": _grid(plots.plot_rankings(self.model, self.metrics)),
                "Over time": self._render_days(),
                "By slice": self._render_slices(),
                "Values that training never saw": self._render_unseen(),
                "Terms by importance": self._render_terms(),
                "Numeric columns": self._render_curves(),
                "Strongest weights": self._render_weights(),
                "The model": self._render_model(),
            }
        body = [self._render_facts(), self._render_tiles()]
        body += [f"<h2>{title}</h2>\n{html}" for title, html in sections.items() if html]
        title = "Model report"
        if self.model_path is not None:
            title += f": {printable(self.model_path)}"
        with write_atomically(path) as file:
            file.write(_PAGE.substitute(title=escape(title), body="\n".join(body)).encode())

    def _get_days(self) -> tuple[str, dict[str, Slice]]:
        """The time column's name and its days, if there is one."""
        for column, slices in self.slices:
            if column.role == "time":
                return column.name, {day: slices[day] for day in slices if day != MISSING}
        return "", {}

    def _render_facts(self) -> str:
        facts = {"Model": _identify_model(self.model, self.model_path)}
        if self.other is not None:
            facts["The other"] = _identify_model(self.other, self.other_path)
        facts["Data"] = _describe_files(self.files)
        facts["Rows"] = _describe_rows(self.model, self.metrics)
        time, days = self._get_days()
        if days:
            period = min(days) if len(days) == 1 else f"{min(days)} to {max(days)}"
            facts["Period"] = f"{period} (column {printable(time)})"
        facts["Made"] = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        items = (f"<dt>{title}</dt><dd>{escape(fact)}</dd>" for title, fact in facts.items())
        return f'<dl class="facts">{"".join(items)}</dl>'

    def _render_tiles(self) -> str:
        tiles = (
            f"<div><dt>{text.TITLES[name]}</dt>"
            f"<dd>{format_metric(self.result[name])}<small>{meaning}</small></dd></div>"
            for name, meaning in _MEANINGS.items()
            if name in self.result
        )
        html = f'<dl class="tiles">{"".join(tiles)}</dl>'
        if self.group is not None:
            html += _paragraph(text.describe_groups(self.result, self.group))
        return html

    def _render_comparison(self) -> str:
        if self.other is None:
            return ""
        verdict = escape(text.describe_comparison(self.result, self.group))
        return f'<p class="verdict">{verdict}</p>{text.tabulate_comparison(self.result).to_html()}'

    def _render_days(self) -> str:
        time, days = self._get_days()
        if len(days) < 2:
            return ""
        table = _paragraph(_SHADING) + _render_slice_table(time, days, len(days))
        return (
            _grid(plots.plot_days(self.model, self.metrics, days), "wide")
            + f"<details><summary>Each day's metrics</summary>{table}</details>"
        )

    def _render_slices(self) -> str:
        tables = [
            _render_slice_table(column.name, slices, MAX_ROWS)
            for column, slices in self.slices
            if slices and column.role != "time"
        ]
        return _paragraph(_SHADING) + "<br>".join(tables) if tables else ""

    def _render_unseen(self) -> str:
        if not text.can_tell_unseen(self.result):
            return ""
        table, note = text.tabulate_unseen(self.result), self.result.get("unseen_note", "")
        if not table.rows:
            return _paragraph(f"No row has one. {note}")
        caption = (
            "The share of rows with such a value. A large one means new traffic, or a column whose "
            f"format has changed; a later date is always new. {note}"
        )
        return _paragraph(caption) + table.to_html()

    def _render_terms(self) -> str:
        if self.model.recipe is None:
            return ""
        table = self.inspection.tabulate_terms().to_html() if self.inspection.terms else ""
        return _paragraph(self.inspection.describe_terms()) + table

    def _render_curves(self) -> str:
        if not self.curves:
            return ""
        caption = "What a column's own terms add to the log odds, compared with an average row."
        if len(self.curves) > _MAX_CURVES:
            caption += f" These are the strongest {_MAX_CURVES} of {len(self.curves):,}."
        figures = plots.plot_curves(self.model, self.metrics, self.curves[:_MAX_CURVES])
        return _paragraph(caption) + _grid(figures)

    def _render_weights(self) -> str:
        if not self.inspection.strongest:
            return ""
        caption = (
            "An odds ratio is what the feature multiplies the odds by; for a linear term, that is "
            f"for each standard deviation. {self.inspection.describe_collisions()}"
        )
        return _paragraph(caption) + self.inspection.tabulate_weights().to_html()

    def _render_model(self) -> str:
        about = self.model.describe_fit()
        if self.model.recipe is not None:
            about = f"{self.model.recipe}\n\n{about}".strip()
        return f"<pre>{escape(about)}</pre>{_grid(plots.plot_choice_of_C(self.model))}"


def _paragraph(sentences: str) -> str:
    return f"<p>{escape(sentences)}</p>"


def _grid(figures: list[str], css_class: str = "") -> str:
    return f'<div class="plots {css_class}">{"".join(figures)}</div>' if figures else ""


def _identify_model(model: ClickModel, path: str | None) -> str:
    """A file's name is used again each day, so a digest of the weights goes with it."""
    coef = model.model.coef
    digest = hashlib.sha256(coef[coef.any(axis=1)].tobytes() + model.model.intercept.tobytes())
    facts = [] if model.recipe is None else [f"{len(model.recipe.terms):,} terms"]
    facts.append(f"{np.count_nonzero(coef):,} weights")
    if isinstance(rows := model.summary.get("rows"), int):
        facts.append(f"trained on {rows:,} rows")
    name = "in memory" if path is None else printable(path)
    return f"{name} ({', '.join(facts)}; digest {digest.hexdigest()[:10]})"


def _describe_files(files: list[str] | None) -> str:
    if not files:
        return "a table in memory"
    names = ["the standard input" if file == STDIN else printable(file) for file in files]
    if len(names) > _MAX_FILES:
        return f"{len(names):,} files, from {names[0]} to {names[-1]}"
    return ", ".join(names)


def _describe_rows(model: ClickModel, metrics: Metrics) -> str:
    description = f"{metrics.n_rows:,}"
    if abs(metrics.total_weight - metrics.n_rows) >= 0.5:
        description += f", with a weight of {metrics.total_weight:,.0f}"
    if len(model.classes) == 2:
        click = printable(str(model.classes[1]))
        observed, predicted = _format_click_rates(metrics)
        description += f"; class {click} is {observed} of them, and {predicted} is predicted"
    return description


def _format_click_rates(metrics: Metrics) -> tuple[str, str]:
    """The observed one and the predicted one."""
    return (
        text.format_percent(metrics.observed[1] / metrics.total_weight),
        text.format_percent(metrics.predicted[1] / metrics.total_weight),
    )


def _render_slice_table(column: str, slices: dict[str, Slice], max_rows: int) -> str:
    values = list(slices)[:max_rows]
    with suppress(ValueError):  # unless they are all numbers, the commonest come first
        values = sorted(values, key=lambda value: np.inf if value == MISSING else float(value))
    shown = [slices[value] for value in values]
    rates = {}
    if len(shown[0].metrics.observed) == 2:
        observed, predicted = zip(*(_format_click_rates(s.metrics) for s in shown), strict=True)
        rates = {"observed": list(observed), "predicted": list(predicted)}
    table = text.tabulate_slices({value: slices[value].result() for value in values}, column, rates)
    shaded = {row for row, found in enumerate(shown) if _is_miscalibrated(found)}
    return replace(table, shaded=shaded).note_omitted(len(slices) - len(shown)).to_html()


def _is_miscalibrated(found: Slice) -> bool:
    """Whether a class's rate is missed by a tenth, and by three standard errors."""
    metrics, size = found.metrics, found.effective_size
    observed = metrics.observed / metrics.total_weight
    predicted = metrics.predicted / metrics.total_weight
    standard_error = np.sqrt(np.maximum(predicted * (1 - predicted), 1 / size) / size)
    return bool((abs(observed - predicted) > np.maximum(observed / 10, 3 * standard_error)).any())
