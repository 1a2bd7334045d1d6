"""Old names, until their users have moved."""

from .._display import Table
from .click_model import ClickModel
from .click_model import as_model as checked_model
from .describe import METRIC_TITLES as TITLES
from .describe import format_metric as shown
from .describe import format_metrics as described

__all__ = ["TITLES", "aligned", "checked_model", "described", "fit_text", "shown", "terms_text"]
fit_text = ClickModel.describe_fit


def aligned(lines: list[list[str]]) -> str:
    return Table(lines[0], lines[1:]).to_text()


def terms_text(model: ClickModel) -> str:
    return ""
