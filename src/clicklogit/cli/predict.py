"""Write a CSV of probabilities, a line for each row."""

import argparse
import sys
from typing import Any

from .flags import FILES, names


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", **FILES)
    parser.add_argument("--output", "-o", metavar="PATH", help="write there, not to stdout")
    parser.add_argument(
        "--keep", type=names, action="extend", metavar="COLUMN", help="copy a column, such as an id"
    )


def run(model: str, data: list[str], output: str = "-", **options: Any) -> None:
    from .._io import STDIN, check_output
    from .._model import load, write_predictions

    if output != STDIN:
        check_output(output, [model])
    else:
        options["verbose"] &= not sys.stdout.isatty()  # a bar would be drawn among the lines
    target = sys.stdout.buffer if output == STDIN else output
    write_predictions(load(model), data, target, **options)
