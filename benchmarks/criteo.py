"""A file in Criteo's layout, turned into what other tools read."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from clicklogit.datasets import bucket

COUNTS = [f"I{number}" for number in range(1, 14)]
IDS = [f"C{number}" for number in range(1, 27)]
COLUMNS = ["label", *COUNTS, *IDS]


def read_with_pandas(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """The fields and the labels. Counts are -1 where missing."""
    types = dict.fromkeys(IDS, "str")
    table = pd.read_csv(path, sep="\t", names=COLUMNS, dtype=types)
    table[COUNTS] = table[COUNTS].fillna(-1).astype(np.int64)
    return table.drop(columns="label"), table["label"].to_numpy()


def write_vowpal_wabbit(source: Path, target: Path) -> None:
    """Write the same rows in Vowpal Wabbit's text format, as briefly as it allows.

    There is one namespace, a letter before each value names its field, and counts are bucketed
    beforehand, which clicklogit does inside the clock.
    """
    letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLM"
    types = dict.fromkeys(COLUMNS, pa.int64()) | dict.fromkeys(IDS, pa.string())
    batches = csv.open_csv(
        source,
        csv.ReadOptions(column_names=COLUMNS),
        csv.ParseOptions(delimiter="\t"),
        csv.ConvertOptions(column_types=types),
    )
    layout = csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
    with open(target, "wb") as out:
        for batch in batches:
            fields = [pa.array(bucket(batch[name].fill_null(-1))).cast("string") for name in COUNTS]
            fields += [batch[name] for name in IDS]
            words = [pc.subtract(pc.multiply(batch["label"], 2), 1), pa.repeat("|", len(batch))]
            for letter, field in zip(letters, fields, strict=True):
                words.append(pc.binary_join_element_wise(letter, field, ""))
            csv.write_csv(pa.table(words, names=[""] * len(words)), out, layout)
