"""What `evaluate` returns, as the tables and sentences that the terminal and the report share."""

from typing import Any

from .._display import Table
from .._io import printable
from .._model import METRIC_TITLES, format_metric, format_metrics

Result = dict[str, Any]

TITLES = METRIC_TITLES | {"group_auc": "group AUC"}
_TABLE_METRICS = ("log_loss", "normalized_entropy", "auc", "calibration")
_MAX_VALUE_LENGTH = 200
_VERDICTS = {"better": "better", "worse": "worse", "unclear": "not clearly better or worse"}
_MODELS = {"model": "this model", "against": "the other model"}


def format_result(result: Result, by: str | None = None, group: str | None = None) -> str:
    """The text of what `evaluate` returned, for the same `by` and `group`."""
    paragraphs = [f"On {result['rows']:,} rows:\n{format_metrics(result, '  ')}"]
    if result.get("no_history"):
        paragraphs.append(
            f"{format_percent(result['no_history'])} of the rows were scored without the model's "
            "history: they are older than it, far later, or have no time."
        )
    if group is not None:
        paragraphs.append(describe_groups(result, group))
    if "against" in result:
        table = tabulate_comparison(result)
        paragraphs.append(f"{describe_comparison(result, group)}\n{table.to_text()}")
    if by is not None:
        paragraphs.append(tabulate_slices(result["by"], by).to_text())
    if can_tell_unseen(result):
        table = tabulate_unseen(result)
        if table.rows:
            lines = ["Values that training never saw:", table.to_text()]
        else:
            lines = ["No row has a value that training never saw."]
        if "unseen_note" in result:
            lines.append(result["unseen_note"])
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)


def format_percent(share: float) -> str:
    return f"{100 * share:.2g}%" if 0 < share < 0.001 else f"{share:.2%}"


def describe_groups(result: Result, group: str) -> str:
    if not result["groups"]:
        return f"No group of {printable(group)} has two different labels, so there is no group AUC."
    return (
        f"The mean AUC is {format_metric(result['group_auc'])} within the {result['groups']:,} "
        f"groups of {printable(group)} that have different labels."
    )


def describe_comparison(result: Result, group: str | None) -> str:
    against = result["against"]
    difference = f"its log loss minus the other's is {against['log_loss_difference']:+.3g}"
    if against["trained_on"]:
        models = " and ".join(_MODELS[name] for name in against["trained_on"])
        verb = "was" if len(against["trained_on"]) == 1 else "were"
        return (
            f"This comparison is not fair: {models} {verb} trained on some of these rows, or "
            "given them to observe. Compare the models on rows that neither has seen."
        )
    if against["interval"] is None:
        return f"There is too little data to judge this model by: {difference}."
    low, high = against["interval"]
    units = "rows" if group is None else f"groups of {printable(group)}"
    return (
        f"This model is {_VERDICTS[against['verdict']]}: {difference} "
        f"(95% interval {low:+.3g} to {high:+.3g}, taking {units} as independent)."
    )


def tabulate_comparison(result: Result) -> Table:
    rows = [
        [format_metric(result[name]), format_metric(result["against"][name]), TITLES[name]]
        for name in (*_TABLE_METRICS, "group_auc")
        if name in result
    ]
    return Table(["this model", "the other", "metric"], rows)


def tabulate_slices(
    by_value: dict[str, Result], column: str, extra: dict[str, list[str]] | None = None
) -> Table:
    """`extra` has more columns by title, which go before the metrics."""
    results = list(by_value.values())
    columns = {"rows": [f"{result['rows']:,}" for result in results]} | (extra or {})
    for name in _TABLE_METRICS:
        columns[TITLES[name]] = [format_metric(result[name]) for result in results]
    if any("log_loss_difference" in result for result in results):
        differences = [result["log_loss_difference"] for result in results]
        columns["loss minus other's"] = [f"{difference:+.5f}" for difference in differences]
    values = [printable(value[:_MAX_VALUE_LENGTH]) for value in by_value]
    return Table([*columns, printable(column)], list(zip(*columns.values(), values, strict=True)))


def can_tell_unseen(result: Result) -> bool:
    return any(share is not None for share in result["unseen"].values())


def tabulate_unseen(result: Result) -> Table:
    """The columns that have unseen values, from the worst down."""
    shares = {name: share for name, share in result["unseen"].items() if share}
    names = sorted(shares, key=lambda name: -shares[name])
    rows = [[format_percent(shares[name]), printable(name)] for name in names]
    return Table(["rows", "column"], rows, bars=[shares[name] for name in names]).head()
