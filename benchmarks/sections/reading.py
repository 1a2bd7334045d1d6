"""Reading delimited text.

From files in the page cache to Arrow columns, on one thread. The rows have Criteo's 40 columns.
"""

import tempfile
from collections import deque
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from clicklogit._io import LABEL, ColumnRequest, Reader
from clicklogit._io.criteo import COUNTS, IDS
from clicklogit.datasets import write_tsv

from ..lines import Line, cost, megabytes, speedup
from ..measure import best_times
from ..options import Options

NAMES = [LABEL, *COUNTS, *IDS]
SMALL_ROWS = 20


def measure(options: Options) -> list[Line]:
    n_rows = options.scaled(200_000)
    with tempfile.TemporaryDirectory(dir=options.out) as folder:
        criteo, csv, small = (Path(folder, name) for name in ("rows.tsv", "rows.csv", "small"))
        write_tsv(n_rows, criteo)
        header = ",".join(NAMES).encode() + b"\n"
        rows = criteo.read_bytes().replace(b"\t", b",").splitlines(keepends=True)
        csv.write_bytes(b"".join([header, *rows]))
        small.mkdir()
        starts = range(0, n_rows, SMALL_ROWS)
        for start in starts:
            (small / f"{start}.csv").write_bytes(
                b"".join([header, *rows[start : start + SMALL_ROWS]])
            )
        vw = Path(folder, "rows.vw")
        vw.write_text("".join(map(_format_vw, criteo.read_text().splitlines())))
        bare, named, arrow, as_vw = best_times(
            partial(_read, criteo),
            partial(_read, csv),
            partial(_by_arrow, csv),
            partial(_read, vw),
            repeats=5,
        )
        [many] = best_times(partial(_read, small), repeats=1)
        work = f"{n_rows:,} rows of CSV with a header, {megabytes(csv.stat().st_size)}"
    return [
        cost(work, named, "Criteo's layout", bare, 1.15),
        speedup(work, named, "`pyarrow.csv`, as strings", arrow, None),
        cost("The same rows as Vowpal Wabbit's text", as_vw, "CSV", named, 2),
        cost(
            f"Each of {len(starts):,} files of {SMALL_ROWS} rows",
            many / len(starts),
            "the budget",
            1e-3,
            1,
        ),
    ]


def _format_vw(line: str) -> str:
    cells = dict(zip(NAMES, line.split("\t"), strict=True))
    counts = " ".join(f"{name}:{cells[name]}" for name in COUNTS if cells[name])
    ids = " ".join(cells[name] for name in IDS if cells[name])
    return f"{cells[LABEL]} |counts {counts} |ids {ids}\n"


def _read(path: Path) -> None:
    with Reader(path, ColumnRequest(LABEL), n_jobs=1) as log:
        deque(log.batches(), maxlen=0)


def _by_arrow(path: Path) -> None:
    reader = pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(use_threads=False),
        convert_options=pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(NAMES, pa.string())),
    )
    deque(reader, maxlen=0)
