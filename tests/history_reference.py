"""The history's columns as docs/history.md defines them, a row at a time, in pandas."""

import numpy as np
import pandas as pd

HOUR = pd.Timedelta(hours=1)


def history_value(log, row, cutoff, measure, ids=()):
    """From the rows of `log` up to `cutoff`, with an hour as the unit. NaN is "no history"."""
    if pd.isna(row.time) or pd.isna(cutoff) or any(pd.isna(row[name]) for name in ids):
        return np.nan
    lag = (row.time - cutoff) / HOUR
    if not 0 <= lag <= 48:
        return np.nan
    if measure == "lag":
        return lag
    is_counted = log.time <= cutoff
    for name in ids:
        is_counted &= log[name] == row[name]
    hours_ago = np.sort(((cutoff - log.time[is_counted]) / HOUR).to_numpy())
    # Whatever came before a silence of two weeks is forgotten.
    hours_ago = hours_ago[(np.diff(hours_ago, prepend=0) > 336).cumsum() == 0]
    if measure == "age":
        return lag + hours_ago[-1] if len(hours_ago) else -1
    return (0.5**hours_ago).sum() if measure == "recent" else len(hours_ago)
