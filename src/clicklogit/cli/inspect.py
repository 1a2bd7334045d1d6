"""Show a model's recipe, fit, terms by importance and strongest weights."""

import argparse
from typing import Any


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", nargs="+", metavar="FILE", help="rows to rank terms and name weights by")
    add("--top", type=int, metavar="N", help="how many weights to list (default: 20)")


def run(model: str, **options: Any) -> None:
    from .._evaluate import inspect

    print(inspect(model, **options))
