"""Measure a model on labelled logs."""

import argparse
import json
from typing import Any

from .flags import FILES


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", **FILES)
    add("--label", metavar="COLUMN", help="the label's column (default: as in training)")
    add("--unweighted", dest="weighted", action="store_false", help="count each row once")
    add("--json", dest="as_json", action="store_true", help="print the measures as JSON")
    add("--report", metavar="PATH", help="write an HTML page with plots (needs matplotlib)")


def run(model: str, data: list[str], as_json: bool = False, **options: Any) -> None:
    from .._io.source import check_output
    from .._pipeline.click_model import load
    from .._pipeline.describe import described
    from .._pipeline.evaluate import evaluate

    if "report" in options:
        check_output(options["report"], [model])
    result = evaluate(load(model), data, **options)
    print(
        json.dumps(result) if as_json else f"On {result['rows']:,} rows:\n{described(result, '  ')}"
    )
