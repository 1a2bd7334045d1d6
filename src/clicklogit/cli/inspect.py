"""Show a model's recipe, fit and strongest weights."""

import argparse
from typing import Any


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", nargs="+", metavar="FILE", help="rows to name weights and count collisions by")
    add("--top", type=int, metavar="N", help="how many weights to list (default: 20)")


def run(model: str, **options: Any) -> None:
    from .._pipeline.click_model import load
    from .._pipeline.inspect import inspect

    print(inspect(load(model), **options))
