"""Every command, on a small log and a large one.

Whole processes, on the synthetic news feed. The model is the default one of the first nine tenths
of the rows. The refit and the exports read those rows again, and the other commands read the last
tenth. The formatted log has the same rows, with a zone's name after each time and a unit after each
number of words.
"""

import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from clicklogit.datasets import news_feed

from .. import THREADS
from ..lines import Line, duration
from ..measure import CLICKLOGIT, run_command
from ..options import Options


def measure(options: Options) -> list[Line]:
    sizes = options.scaled(1_000_000), options.scaled(10_000)
    large, small = (_time_commands(n_rows, options) for n_rows in sizes)
    return [
        Line(
            f"`{name}`, a log of {sizes[0]:,} rows",
            duration(large[name]),
            f"{sizes[1]:,} rows: {duration(small[name])}",
        )
        for name in large
    ]


def _time_commands(n_rows: int, options: Options) -> dict[str, float]:
    feed = news_feed(n_rows)
    cut = len(feed) * 9 // 10
    with tempfile.TemporaryDirectory(dir=options.out) as name:
        folder = Path(name)
        past, later, formatted = (folder / f"{stem}.csv" for stem in ("past", "later", "formatted"))
        model, refit = folder / "model.clk", folder / "refit.clk"
        csv.write_csv(feed[:cut], past)
        csv.write_csv(feed[cut:], later)
        csv.write_csv(_format_cells(feed[:cut]), formatted)
        commands = {
            "train": ["train", past, "--label", "click", "--model", model],
            "train, formatted": ["train", formatted, "--label", "click", "--model", refit],
            "train --terms-from": ["train", past, "--terms-from", model, "--model", refit],
            "predict": ["predict", model, later, "--output", folder / "scores.csv"],
            "evaluate": ["evaluate", model, later],
            "evaluate --against": ["evaluate", model, later, "--against", refit],
            "evaluate --report": ["evaluate", model, later, "--report", folder / "report.html"],
            "inspect --data": ["inspect", model, "--data", later],
            "observe": ["observe", refit, later],
        }
        for suffix in ("parquet", "sql", "onnx"):
            output = folder / f"model.{suffix}"
            commands[f"export .{suffix}"] = ["export", model, output, "--data", past]
        return {
            name: run_command(CLICKLOGIT, *words, "--threads", THREADS).seconds
            for name, words in commands.items()
        }


def _format_cells(feed: pa.Table) -> pa.Table:
    for name, suffix in {"time": "CET", "words": "words"}.items():
        cells = pc.binary_join_element_wise(feed[name].cast(pa.string()), suffix, " ")
        feed = feed.set_column(feed.column_names.index(name), name, cells)
    return feed
