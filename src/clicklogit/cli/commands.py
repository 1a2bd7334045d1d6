"""The four commands, each a few lines over the Python functions."""

import json
import os
import sys
from typing import Any

from .._io.names import printable
from .._io.source import STDIN, check_output, expand
from .._pipeline.click_model import load
from .._pipeline.describe import described, fit_text
from .._pipeline.evaluate import evaluate as evaluate_model
from .._pipeline.inspect import inspect as inspect_model
from .._pipeline.predict import write_predictions
from .._pipeline.train import train as train_model


def train(data: list[str], model: str, **options: Any) -> None:
    check_output(model, expand(data))
    trained = train_model(data, **options)
    trained.save(model)
    if options["verbose"]:
        size = os.path.getsize(model)
        shown = f"{size / 1e3:.1f} kB" if size < 1e6 else f"{size / 1e6:,.1f} MB"
        print(f"{fit_text(trained)}\n\nSaved {printable(model)} ({shown}).")


def predict(model: str, data: list[str], output: str = STDIN, **options: Any) -> None:
    if output != STDIN:
        check_output(output, [model])
    else:
        options["verbose"] &= not sys.stdout.isatty()  # a bar would be drawn among the lines
    target = sys.stdout.buffer if output == STDIN else output
    write_predictions(load(model), data, target, **options)


def evaluate(model: str, data: list[str], as_json: bool = False, **options: Any) -> None:
    if "report" in options:
        check_output(options["report"], [model])
    result = evaluate_model(load(model), data, **options)
    print(
        json.dumps(result) if as_json else f"On {result['rows']:,} rows:\n{described(result, '  ')}"
    )


def inspect(model: str, **options: Any) -> None:
    print(inspect_model(load(model), **options))
