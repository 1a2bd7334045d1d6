"""Write a model as a table of weights, a SQL query or an ONNX graph."""

import argparse
from typing import Any


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", metavar="OUT", help="its suffix chooses: .parquet, .csv, .sql, .onnx or .clk")
    add("--data", nargs="+", metavar="FILE", help="the training rows, which name the values")


def run(model: str, output: str, **options: Any) -> None:
    from .._export.export import export
    from .._io import check_output
    from .._model import load

    check_output(output, [model])
    export(load(model), output, **options)
