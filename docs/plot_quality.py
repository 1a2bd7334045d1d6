"""Draw the README's picture, img/quality.png, from the table of quality in benchmarks.md.

    python docs/plot_quality.py        (or `make docs-output`)

That is the page's first table with a column for LightGBM. A cell such as "0.4018, 6.4 s" has a test
log loss and a CPU time.
"""

import re
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

DOCS = Path(__file__).resolve().parent
# A word of each contender's heading in the table, then its name and colour in the picture.
CONTENDERS = {
    "clicklogit": ("clicklogit, given only the label", "#0b62c4"),
    "LightGBM": ("LightGBM, tuned", "#8a8f98"),
    "CatBoost": ("CatBoost", "#e69f00"),
}
CELL = re.compile(r"(\d\.\d+)\D+([\d.]+) s")
BAR = 0.26


def read_results():
    """The names of the data sets, and each contender's losses and seconds. NaN is not measured."""
    page = (DOCS / "benchmarks.md").read_text("utf-8")
    table = re.search(r"^\|.*LightGBM.*\n(\|.*\n)+", page, re.MULTILINE)[0]
    headings, _, *rows = (line.split("|")[1:-1] for line in table.splitlines())
    losses, seconds = {}, {}
    for contender in CONTENDERS:
        column = next(k for k, heading in enumerate(headings) if contender in heading)
        cells = [CELL.search(row[column]) for row in rows]
        figures = np.array([cell.groups() if cell else (np.nan, np.nan) for cell in cells], float)
        losses[contender], seconds[contender] = figures.T
    names = [re.sub(r", [\d,]+$", "", row[0].strip()).replace("_", " ") for row in rows]
    return names, losses, seconds


def draw(names, losses, seconds):
    figure = Figure(figsize=(9, 1.3 + 0.62 * len(names)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for k, (contender, (label, colour)) in enumerate(CONTENDERS.items()):
        positions = np.arange(len(names)) + (k - 1) * BAR
        if contender != "LightGBM":
            gains = 100 * (1 - losses[contender] / losses["LightGBM"])
            bars = left.barh(positions, gains, BAR, color=colour)
            left.bar_label(bars, fmt="{:.1f}%", padding=3, fontsize=9)
        bars = right.barh(positions, seconds[contender], BAR, color=colour, label=label)
        right.bar_label(bars, fmt="{:g} s", padding=3, fontsize=9)
        for position in positions[np.isnan(losses[contender])]:
            left.text(0, position, " not measured", va="center", fontsize=9, color=colour)

    left.axvline(0, color=CONTENDERS["LightGBM"][1])
    left.set_title("Less test log loss than LightGBM (more is better)", fontsize=11)
    left.set_yticks(range(len(names)), names)
    left.invert_yaxis()
    left.xaxis.set_major_formatter("{x:g}%")
    left.locator_params(axis="x", nbins=5)
    right.set_title("CPU time to train (less is better; log scale)", fontsize=11)
    right.set_xscale("log")
    right.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g} s"))
    for axes in (left, right):
        axes.margins(x=0.2)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(axis="y", length=0)
    figure.legend(loc="outside lower center", ncols=len(CONTENDERS), frameon=False)
    return figure


if __name__ == "__main__":
    picture = sys.argv[1] if len(sys.argv) > 1 else DOCS / "img" / "quality.png"
    draw(*read_results()).savefig(picture, dpi=110)
