"""One self-contained HTML page about a model and its scores on some rows."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from html import escape
from string import Template

import numpy as np

from .._features import MOST_ROWS, Column, shortened, table_html
from .._features.names import MISSING
from .._glm import Metrics
from .._io import STDIN, Path, printable, write_atomically
from .._model import TITLES, ClickModel, shown
from . import findings, plots
from .findings import Result, percent
from .inspect import Survey
from .slices import Slice

Sliced = list[tuple[Column, dict[str, Slice]]]

_MOST_CURVES = 48
_MOST_FILES = 4
_SHADED = "A shaded row misses the observed rate by over a tenth, and by more than chance explains."
_ODDS = (
    "An odds ratio is what the feature multiplies the odds by; for a linear term, that is for each "
    "standard deviation."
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
class Subject:
    """What was judged. A model or a table in memory has no path."""

    path: str | None
    other: ClickModel | None
    other_path: str | None
    files: list[str] | None
    group: str | None


def write_report(
    path: Path, subject: Subject, result: Result, measures: Metrics, sliced: Sliced, survey: Survey
) -> None:
    inspection = survey.inspection()
    model = inspection.model
    about = f"{model.recipe or ''}\n\n{inspection.fit()}".strip()
    weights = f"{_ODDS} {inspection.collision_line()}"
    with plots.style():
        sections = {
            "Against the other model": _comparison(subject, result),
            "Calibration and ranking": _plots(plots.overall(model, measures)),
            "Over time": _over_time(model, measures, sliced),
            "By slice": _by_slice(sliced),
            "Values that training never saw": _unseen(result),
            "Terms by importance": inspection.term_html() if model.recipe else "",
            "Numeric columns": _curves(model, measures, survey),
            "Strongest weights": _text(weights) + table_html(inspection.table())
            if inspection.strongest
            else "",
            "The model": f"<pre>{escape(about)}</pre>{_plots(plots.choice_of_C(model))}",
        }
    body = [_facts(model, subject, measures, sliced), _tiles(result)]
    body += [] if subject.group is None else [_text(findings.group_sentence(result, subject.group))]
    body += [f"<h2>{title}</h2>\n{html}" for title, html in sections.items() if html]
    title = "Model report" + (f": {printable(subject.path)}" if subject.path else "")
    with write_atomically(path) as file:
        file.write(_PAGE.substitute(title=escape(title), body="\n".join(body)).encode())


def _text(sentence: str) -> str:
    return f"<p>{escape(sentence)}</p>"


def _plots(figures: str, kind: str = "") -> str:
    return figures and f'<div class="plots {kind}">{figures}</div>'


def _identity(model: ClickModel, path: str | None) -> str:
    """A file's name is used again each day, so a digest of the weights goes with it."""
    coef = model.model.coef
    digest = hashlib.sha256(coef[coef.any(axis=1)].tobytes() + model.model.intercept.tobytes())
    facts = [f"{len(model.recipe.terms):,} terms"] if model.recipe else []
    facts.append(f"{np.count_nonzero(coef):,} weights")
    if isinstance(rows := model.summary.get("rows"), int):
        facts.append(f"trained on {rows:,} rows")
    name = printable(path) if path else "in memory"
    return f"{name} ({', '.join(facts)}; digest {digest.hexdigest()[:10]})"


def _days(sliced: Sliced) -> tuple[str, dict[str, Slice]]:
    """The time's name and its days, if there is one."""
    timed = ((column.name, slices) for column, slices in sliced if column.role == "time")
    name, slices = next(timed, ("", {}))
    return name, {day: each for day, each in slices.items() if day != MISSING}


def _facts(model: ClickModel, subject: Subject, measures: Metrics, sliced: Sliced) -> str:
    facts = {"Model": _identity(model, subject.path)}
    if subject.other:
        facts["The other"] = _identity(subject.other, subject.other_path)
    files = ["the standard input" if f == STDIN else printable(f) for f in subject.files or ()]
    if len(files) > _MOST_FILES:
        files = [f"{len(files):,} files, from {files[0]} to {files[-1]}"]
    facts["Data"] = ", ".join(files) or "a table in memory"
    facts["Rows"] = f"{measures.n_rows:,}"
    if abs((weight := measures.observed.sum()) - measures.n_rows) >= 0.5:
        facts["Rows"] += f", with a weight of {weight:,.0f}"
    if len(model.classes) == 2:
        facts["Rows"] += "; class {} is {} of them, and {} is predicted".format(
            printable(str(model.classes[1])),
            *(percent(each[1] / weight) for each in (measures.observed, measures.predicted)),
        )
    name, days = _days(sliced)
    if days:
        facts["Period"] = (
            f"{' to '.join(sorted({min(days), max(days)}))} (column {printable(name)})"
        )
    now = datetime.now(UTC)
    facts["Made"] = f"{now:%Y-%m-%d %H:%M} UTC"
    items = (f"<dt>{title}</dt><dd>{escape(text)}</dd>" for title, text in facts.items())
    return f'<dl class="facts">{"".join(items)}</dl>'


def _tiles(result: Result) -> str:
    titles = TITLES | {"group_auc": "group AUC"}
    tiles = (
        f"<div><dt>{titles[name]}</dt><dd>{shown(result[name])}<small>{meaning}</small></dd></div>"
        for name, meaning in _MEANINGS.items()
        if name in result
    )
    return f'<dl class="tiles">{"".join(tiles)}</dl>'


def _comparison(subject: Subject, result: Result) -> str:
    if "against" not in result:
        return ""
    verdict = escape(findings.verdict(result["against"], subject.group))
    return f'<p class="verdict">{verdict}</p>{table_html(findings.comparison_lines(result))}'


def _is_off(measures: Metrics) -> bool:
    """Whether a class's rate is missed by a tenth, and by three standard errors."""
    observed, predicted = (
        np.array([measures.observed, measures.predicted]) / measures.observed.sum()
    )
    error = np.sqrt(np.maximum(predicted * (1 - predicted), 1 / measures.n_rows) / measures.n_rows)
    return bool((abs(observed - predicted) > np.maximum(observed / 10, 3 * error)).any())


def _slice_table(name: str, slices: dict[str, Slice], most: int) -> str:
    values = list(slices)[:most]
    with suppress(ValueError):  # unless they are all numbers, the commonest come first
        values = sorted(values, key=lambda value: np.inf if value == MISSING else float(value))
    lines = findings.slice_lines({value: slices[value].result() for value in values}, name)
    every = [slices[value].measures for value in values]
    if len(every[0].observed) == 2:
        lines[0][1:1] = "observed", "predicted"
        for line, each in zip(lines[1:], every, strict=True):
            line[1:1] = (percent(own[1] / own.sum()) for own in (each.observed, each.predicted))
    lines = shortened(lines + [[]] * (len(slices) - len(every)), most)
    return table_html(lines, shaded={k for k, each in enumerate(every) if _is_off(each)})


def _over_time(model: ClickModel, measures: Metrics, sliced: Sliced) -> str:
    name, days = _days(sliced)
    if len(days) < 2:
        return ""
    table = _slice_table(name, days, len(days))
    return _plots(plots.over_time(model, measures, days), "wide") + (
        f"<details><summary>Each day's measures</summary>{_text(_SHADED)}{table}</details>"
    )


def _by_slice(sliced: Sliced) -> str:
    tables = [
        _slice_table(column.name, slices, MOST_ROWS)
        for column, slices in sliced
        if slices and column.role != "time"
    ]
    return _text(_SHADED) + "<br>".join(tables) if tables else ""


def _unseen(result: Result) -> str:
    if all(share is None for share in result["unseen"].values()):
        return ""
    shares, note = list(findings.unseen_shares(result).values()), result.get("unseen_note", "")
    if not shares:
        return _text(f"No row has one. {note}")
    return _text(
        "The share of rows with such a value. A large one means new traffic, or a column whose "
        f"spelling has changed; a later date is always new. {note}"
    ) + table_html(findings.unseen_lines(result), bars=shares[:MOST_ROWS])


def _curves(model: ClickModel, measures: Metrics, survey: Survey) -> str:
    if not (curves := survey.curves()):
        return ""
    note = "What a column's own terms add to the log odds, compared with an average row."
    if curves[_MOST_CURVES:]:
        note += f" These are the strongest {_MOST_CURVES} of {len(curves):,}."
    return _text(note) + _plots(plots.effects(model, measures, curves[:_MOST_CURVES]))
