"""What `evaluate` finds, as tables and sentences that the terminal and the report share."""

from typing import Any

from .._features import Lines, shortened
from .._io import printable
from .._model import TITLES, aligned, described, shown

Result = dict[str, Any]
_OF_A_SLICE = ("log_loss", "normalized_entropy", "auc", "calibration")


def percent(share: float) -> str:
    return f"{share:.2%}" if not 0 < share < 0.001 else f"{100 * share:.2g}%"


def group_sentence(result: Result, group: str) -> str:
    if not result["groups"]:
        return f"No group of {printable(group)} has two different labels, so there is no group AUC."
    return (
        f"The mean AUC is {shown(result['group_auc'])} within the {result['groups']:,} groups of "
        f"{printable(group)} that have different labels."
    )


def verdict(against: Result, group: str | None) -> str:
    difference = f"its log loss minus the other's is {against['log_loss_difference']:+.3g}"
    if against["interval"] is None:
        return f"There is too little data to judge this model by: {difference}."
    low, high = against["interval"]
    word = "better" if high < 0 else "worse" if low > 0 else "not clearly better or worse"
    units = "rows" if group is None else f"groups of {printable(group)}"
    return (
        f"This model is {word}: {difference} "
        f"(95% interval {low:+.3g} to {high:+.3g}, taking {units} as independent)."
    )


def comparison_lines(result: Result) -> Lines:
    titles = {name: TITLES[name] for name in _OF_A_SLICE} | {"group_auc": "group AUC"}
    return [["this model", "the other", "measure"]] + [
        [shown(result[name]), shown(result["against"][name]), title]
        for name, title in titles.items()
        if name in result
    ]


def slice_lines(by: dict[str, Result], column: str) -> Lines:
    compared = any("log_loss_difference" in each for each in by.values())
    titles = [TITLES[name] for name in _OF_A_SLICE] + ["loss minus other's"] * compared
    lines = [["rows", *titles, printable(column)]]
    for value, each in by.items():
        cells = [shown(each[name]) for name in _OF_A_SLICE]
        cells += [f"{each['log_loss_difference']:+.5f}"] if compared else []
        lines.append([f"{each['rows']:,}", *cells, printable(value[:200])])
    return lines


def unseen_shares(result: Result) -> dict[str, float]:
    """The columns that have unseen values, from the worst down."""
    found = [(name, share) for name, share in result["unseen"].items() if share]
    return dict(sorted(found, key=lambda item: -item[1]))


def unseen_lines(result: Result) -> Lines:
    lines = [[percent(share), printable(name)] for name, share in unseen_shares(result).items()]
    return shortened([["rows", "column"], *lines])


def result_text(result: Result, by: str | None, group: str | None) -> str:
    parts = [f"On {result['rows']:,} rows:\n{described(result, '  ')}"]
    if group is not None:
        parts.append(group_sentence(result, group))
    if "against" in result:
        parts.append(f"{verdict(result['against'], group)}\n{aligned(comparison_lines(result))}")
    if by is not None:
        parts.append(aligned(slice_lines(result["by"], by)))
    unseen = "No row has a value that training never saw."
    if unseen_shares(result):
        unseen = f"Values that training never saw:\n{aligned(unseen_lines(result))}"
    if any(share is not None for share in result["unseen"].values()):
        parts.append("\n".join(filter(None, [unseen, result.get("unseen_note")])))
    return "\n\n".join(parts)
