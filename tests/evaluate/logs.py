"""Two synthetic logs, models of every kind, and metrics by pandas and scikit-learn."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

from clicklogit import train

TESTS = Path(__file__).parent.parent
HOSTILE = "<b>$x$\x1b[2J"
SITES = np.array(["news", "shop", "mail", HOSTILE])
FEATURES = ["site", "ad", "price", "time"]


def make_log(n_rows, seed, n_ads=30):
    rng = np.random.default_rng(seed)
    site, ad = rng.integers(0, 4, n_rows), rng.integers(0, n_ads, n_rows)
    price, shown = rng.lognormal(size=n_rows).round(3), rng.integers(1, 5, n_rows)
    chance = expit(0.9 * site - 2 + 0.3 * np.sin(ad) - 0.5 * np.log(price))
    click = (rng.random(n_rows) < chance).astype(int)
    return pd.DataFrame(
        {
            "click": click,
            "site": SITES[site],
            "ad": [f"ad{k}" for k in ad],
            "price": price,
            "time": pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(n_rows) * 601, "s"),
            "request": rng.integers(0, n_rows // 6, n_rows),
            "tags": [[f"t{k}" for k in rng.integers(0, n_ads, n)] for n in shown - 1],
            "title": [f"Buy w{k} buy" for k in ad],
            "weight": rng.integers(0, 4, n_rows) / 2,
            "shown": shown,
            "clicks": rng.binomial(shown, chance),
            "prior": rng.normal(size=n_rows) / 4,
            "action": np.array(["view", "cart", "buy"])[click + (rng.random(n_rows) < chance)],
        }
    )


PAST, TODAY = make_log(1500, 0), make_log(600, 1, n_ads=36)
KINDS = {
    "exact": {"crosses": "site:ad"},
    "hashed": {"bits": 5, "crosses": "site:ad"},
    "stream": {"solver": "ftrl"},
    "l1": {"l1_ratio": 1, "C": 0.1},
    "lists": {"roles": {"title": "tokens"}, "crosses": "site:tags"},
    "offset": {"offset": "prior"},
    "weights": {"weight": "weight"},
    "impressions": {"label": "clicks", "impressions": "shown", "weight": "weight"},
    "classes": {"label": "action"},
}


def fit(kind=None, features=FEATURES, **options):
    options = {"label": "click", "C": 1} | KINDS.get(kind, {}) | options
    special = [options[k] for k in ("label", "offset", "weight", "impressions") if k in options]
    lists = ["tags", "title"] if kind == "lists" else []
    return train(PAST[features + special + lists], **options)


def keep_terms(model, *terms):
    """The model with some of its keyed terms."""
    n_linear = len(model.recipe.linear)
    recipe = replace(model.recipe, terms=tuple(t for t in model.recipe.keyed if t.name in terms))
    weights = replace(model.model, coef=model.model.coef[n_linear:])
    return replace(model, recipe=recipe, model=weights)


def in_batches(frame):
    """Several batches, so that slices and groups span them."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return iter([table.slice(start, 170) for start in range(0, len(frame), 170)])


def expand_impressions(model, frame):
    """A row for each impression, with its class's number `y` and its weight `w`."""
    frame = frame.reset_index(drop=True)
    if model.impressions:
        frame = frame.loc[frame.index.repeat(frame.shown)]
        y = (frame.groupby(level=0).cumcount() < frame.clicks).astype(int)
    else:
        y = frame[model.label].map(model.classes.index)
    frame = frame.assign(y=y.to_numpy(), w=frame.weight if model.weight else 1.0)
    return frame[frame.w > 0].reset_index(drop=True)


def mean_auc(rows, probabilities):
    present = sorted(set(rows.y))
    return np.mean(
        [roc_auc_score(rows.y == k, probabilities[:, k], sample_weight=rows.w) for k in present]
    )


def row_losses(model, rows):
    return -np.log(model.predict_proba(rows)[np.arange(len(rows)), rows.y])


def sum_parts(model, parts):
    """The probabilities that the parts from `explain` add up to."""
    if len(model.classes) == 2:
        return expit(sum(parts.values()))
    return softmax([sum(parts[name].values()) for name in model.classes])
