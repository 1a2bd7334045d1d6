"""A model, its fit and its measures, as text for people."""

from typing import Any

import numpy as np

from .._io import printable
from .click_model import ClickModel

VALIDATION = "the validation rows"
_SHOWN_TERMS = 40
TITLES = {
    "log_loss": "log loss",
    "base_log_loss": "base rate's log loss",
    "normalized_entropy": "normalized entropy",
    "auc": "AUC",
    "calibration": "calibration",
}


def shown(value: Any) -> str:
    """A measure for people: four decimals, or more where it is small."""
    if not isinstance(value, int | float):
        return "undefined"
    return f"{value:.4f}" if value == 0 or value >= 0.1 else f"{value:#.4g}"


def described(result: dict[str, Any], indent: str = "") -> str:
    """Measures as lines of text."""
    width = max(map(len, TITLES.values()))
    return "\n".join(
        f"{indent}{title:<{width}}  {shown(result[name])}"
        for name, title in TITLES.items()
        if name in result
    )


def aligned(lines: list[list[str]]) -> str:
    """A table whose columns are set to the right, but for the last."""
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)][:-1]
    return "\n".join("  ".join([*map(str.rjust, line, widths), line[-1]]) for line in lines)


def terms_text(model: ClickModel) -> str:
    """The terms that a search chose, by the log loss that each saves."""
    every = model.recipe.terms if model.recipe else ()
    terms = sorted(
        (term for term in every if term.saves is not None), key=lambda t: -(t.saves or 0)
    )
    if not terms:
        return ""
    lines = [["log loss saved", "weights", "penalty", "term"]]
    for term in terms[:_SHOWN_TERMS]:
        lines.append([f"{term.saves:.6f}", f"{term.size:,}", f"{term.penalty:.3g}", term.name])
    if others := terms[_SHOWN_TERMS:]:
        saves, size = sum(t.saves or 0 for t in others), sum(t.size for t in others)
        lines.append([f"{saves:.6f}", f"{size:,}", "", f"and {len(others):,} more terms"])
    return aligned(lines)


def fit_text(model: ClickModel) -> str:
    """How a model was trained, and how well that went."""
    summary, settings = model.summary, model.settings
    names = [printable(str(name)) for name in model.classes]
    classes = ", ".join(names[:30]) + (f" and {len(names) - 30:,} more" if names[30:] else "")
    facts = {
        name: printable(column)
        for name in ("label", "weight", "impressions", "offset")
        if (column := getattr(model, name)) is not None
    }
    facts["classes"] = classes + ("" if names[2:] else f" (the probability is that of {names[1]})")
    if isinstance(summary.get("rows"), int):
        facts["rows"] = f"{summary['rows']:,}"
    if settings is not None:
        chosen = " (chosen on held-out rows)" if "search" in summary else ""
        chosen += " (chosen with the terms)" if "searched" in summary else ""
        facts["penalty"] = f"C={settings.C:.3g}{chosen}, l1_ratio={settings.l1_ratio:g}"
        facts["solver"] = settings.solver + (", can be resumed" if model.stream else "")
    if summary.get("shortfall"):
        facts["warning"] = printable(str(summary["shortfall"]))
    facts["weights"] = f"{np.count_nonzero(model.model.coef):,} are not zero"
    lines = [f"{name:<9} {text}" for name, text in facts.items()]
    rule = f" ({printable(str(summary['rule']))})" if "rule" in summary else ""
    refit = "" if summary.get("rule") == VALIDATION else ", before refitting on all"
    # A lifetime's loss hardly moves on a bad day, and falls on one without clicks.
    results = summary | ({"progressive": model.run} if model.run else {})
    whose = " of this run" if model.run else ""
    for key, title in [
        ("held_out", f"On {{}} held-out rows{rule}{refit}"),
        ("progressive", f"On each of the {{}} rows{whose}, before learning from it"),
        ("training", "On the {} training rows, which flatter the model"),
    ]:
        result = results.get(key)
        if isinstance(result, dict) and isinstance(result.get("rows"), int):
            lines += [
                "",
                title.replace("{}", f"{result['rows']:,}", 1) + ":",
                described(result, "  "),
            ]
    return "\n".join([*([terms, ""] if (terms := terms_text(model)) else []), *lines])
