"""A model's terms, its fit and its metrics, as text for people."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._display import Table
from .._features import Term
from .._io import printable
from .config import TARGET_OPTIONS, TrainConfig

VALIDATION_RULE = "the validation rows"
METRIC_TITLES = {
    "log_loss": "log loss",
    "base_log_loss": "base rate's log loss",
    "normalized_entropy": "normalized entropy",
    "auc": "AUC",
    "calibration": "calibration",
}
_MAX_CLASSES = 30


def format_metric(value: Any) -> str:
    """Four decimals, or more where the value is small."""
    if not isinstance(value, int | float):
        return "undefined"
    return f"{value:.4f}" if value == 0 or value >= 0.1 else f"{value:#.4g}"


def format_metrics(result: Mapping[str, Any], indent: str = "") -> str:
    width = max(map(len, METRIC_TITLES.values()))
    return "\n".join(
        f"{indent}{title:<{width}}  {format_metric(result[name])}"
        for name, title in METRIC_TITLES.items()
        if name in result
    )


def tabulate_terms(terms: Sequence[Term], importances: Sequence[float | None]) -> Table:
    """The terms from the most important down. A figure that no term has gets no column."""
    ranked = sorted(zip(terms, importances, strict=True), key=lambda pair: -(pair[1] or 0))
    columns = {
        "importance": [_format_figure(importance, ".3f") for _, importance in ranked],
        "log loss saved": [_format_figure(term.ablation_loss, ".6f") for term, _ in ranked],
        "weights": [_format_figure(term.size or None, ",") for term, _ in ranked],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    columns["penalty"] = [f"{term.penalty:.3g}" for term, _ in ranked]
    columns["term"] = [term.name for term, _ in ranked]
    known = [importance for _, importance in ranked if importance]
    bars = [importance / known[0] for importance in known]
    return Table(list(columns), list(zip(*columns.values(), strict=True)), bars=bars).head()


def _format_figure(number: float | None, spec: str) -> str:
    return "" if number is None else format(number, spec)


def describe_training(
    config: TrainConfig | None,
    classes: Sequence[Any],
    summary: Mapping[str, Any],
    n_weights: int,
    can_resume: bool,
) -> str:
    """A line for each fact about how a model was trained."""
    facts = {}
    if config is not None:
        for part in TARGET_OPTIONS:
            if (column := getattr(config.targets, part)) is not None:
                facts[part] = printable(column)
    facts["classes"] = _describe_classes(classes)
    if isinstance(summary.get("rows"), int):
        facts["rows"] = f"{summary['rows']:,}"
    if config is not None:
        facts |= _describe_options(config, summary)
        if can_resume:
            facts["solver"] += ", can be resumed"
    if summary.get("shortfall"):
        facts["warning"] = printable(str(summary["shortfall"]))
    facts["weights"] = f"{n_weights:,} are not zero"
    if summary.get("corrected"):
        facts["weights"] += "; those of rare values were corrected after the fit"
    return "\n".join(f"{name:<9} {text}" for name, text in facts.items())


def _describe_classes(classes: Sequence[Any]) -> str:
    names = [printable(str(name)) for name in classes]
    text = ", ".join(names[:_MAX_CLASSES])
    if len(names) == 2:
        return f"{text} (the probability is that of {names[1]})"
    if len(names) > _MAX_CLASSES:
        return f"{text} and {len(names) - _MAX_CLASSES:,} more"
    return text


def _describe_options(config: TrainConfig, summary: Mapping[str, Any]) -> dict[str, str]:
    facts, settings = {}, config.solver
    if config.time is not None:
        facts["time"] = printable(config.time)
    if config.half_life is not None:
        half_life = config.half_life
        unit = "" if half_life.in_seconds else " rows"
        facts["half-life"] = "none" if half_life.length == float("inf") else f"{half_life}{unit}"
    if settings.negative_sample_rate != 1:
        facts["sampling"] = f"the log kept {settings.negative_sample_rate:.3g} of the non-clicks"
    chosen = ""
    if "search" in summary:
        chosen = " (chosen on held-out rows)"
    elif "searched" in summary:
        chosen = " (chosen with the terms)"
    facts["penalty"] = f"C={settings.C:.3g}{chosen}, l1_ratio={settings.l1_ratio:g}"
    facts["solver"] = settings.solver
    return facts


def describe_results(summary: Mapping[str, Any], run: Mapping[str, Any] | None) -> list[str]:
    """A paragraph for each set of rows on which training measured the model."""
    held_out = "held-out rows"
    if "rule" in summary:
        held_out += f" ({printable(str(summary['rule']))})"
    if summary.get("rule") != VALIDATION_RULE:
        held_out += ", before refitting on all"
    # A lifetime's loss hardly moves on a bad day, and falls on one without clicks.
    progressive = run or summary.get("progressive")
    streamed = "rows of this run" if run else "rows"

    paragraphs = []
    for result, before, after in [
        (summary.get("held_out"), "On", held_out),
        (progressive, "On each of the", f"{streamed}, before learning from it"),
        (summary.get("training"), "On the", "training rows, which flatter the model"),
    ]:
        if isinstance(result, dict) and isinstance(result.get("rows"), int):
            heading = f"{before} {result['rows']:,} {after}:"
            paragraphs.append(f"{heading}\n{format_metrics(result, '  ')}")
    return paragraphs
