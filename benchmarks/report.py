"""Merge all saved jobs into report.md, report.json and the plots."""

import json
from pathlib import Path

from . import THREADS, quality, records
from .fit import DEFAULT_PATIENCE
from .lines import Line, line_table
from .sections import SECTIONS
from .standings import TARGETS, Standings, plot, speed_lines

_METHOD = f"""\
A time is the cheapest whole `fit` whose coefficients end within 1e-4 of the best objective that
anyone found, as NumPy computes it. Every solver gets {THREADS} threads, the same search over its
`max_iter` or `tol`, and the best of a few repeats. A peer's own input format is prepared outside
the clock. A peer is given up once it is clearly slower than the fastest peer so far."""
_DEFAULTS = f"""\
Each library's fastest solver also runs with its own default `tol` and `max_iter`. It is left out
if it then takes over a second and {DEFAULT_PATIENCE} times the fastest peer's time to 1e-4."""


def write(out: Path) -> Path:
    saved = records.load(out)
    races = [Standings.from_json(r["result"]) for job, r in saved.items() if job.startswith("fit/")]
    races.sort(key=lambda race: list(TARGETS).index(race.group))
    parts = ["# clicklogit benchmarks", "Generated rows are synthetic. Measured on:"]
    parts.append("\n".join(sorted({f"- {record['machine']}" for record in saved.values()})))
    if tables := quality.tables(saved):
        parts += ["## Quality on real tables", quality.METHOD, *tables]
    if races:
        parts += ["## Time to the optimum", _METHOD, line_table(speed_lines(races))]
        parts += ["## Stopping by itself", line_table([race.stopping_line() for race in races])]
        parts += [_DEFAULTS, line_table([line for race in races for line in race.default_lines()])]
    for name, section in SECTIONS.items():
        if name in saved:
            title, _, method = str(section.__doc__).partition("\n\n")
            lines = [Line(**line) for line in saved[name]["result"]]
            parts += [f"## {title.rstrip('.')}", method.strip(), line_table(lines)]
    for group in TARGETS:
        if members := [race for race in races if race.group == group]:
            plot(members, out / f"{group}.png")
            parts += [f"## All solvers: {group} cases", f"![Distance against time]({group}.png)"]
            parts += [race.details() for race in members]
    (out / "report.json").write_text(json.dumps(saved, indent=1))
    (out / "report.md").write_text("\n\n".join(filter(None, parts)) + "\n", encoding="utf-8")
    return out / "report.md"
