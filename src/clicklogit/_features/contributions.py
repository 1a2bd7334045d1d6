"""For `ClickModel.explain`, until it calls `explain_row`."""

from .names import explain_row as active_features

__all__ = ["active_features"]
