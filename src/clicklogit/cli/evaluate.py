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
    add("--by", metavar="COLUMN", help="also measure each value, or each day of a time")
    add("--group", metavar="COLUMN", help="rows that belong together, for the AUC within groups")
    add("--against", metavar="MODEL", help="compare with another model on the same rows")
    add("--json", dest="as_json", action="store_true", help="print the measures as JSON")
    add("--report", metavar="PATH", help="write an HTML page with plots (needs matplotlib)")


def run(model: str, data: list[str], as_json: bool = False, **options: Any) -> None:
    from .._evaluate import evaluate
    from .._evaluate import format_result as result_text

    result = evaluate(model, data, **options)
    by, group = options.get("by"), options.get("group")
    print(json.dumps(result) if as_json else result_text(result, by, group))
