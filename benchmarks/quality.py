"""Test log loss and CPU time on real tables, beside gradient boosting: a job for each contender."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import xlogy

import clicklogit

from .lines import Line, duration, line_table, table, verdict
from .options import Options

METHOD = """\
Everyone gets the raw training table, the label's name and one thread. A time is the CPU time from
the table in memory to the final model. LightGBM tries 15, 63 and 255 leaves at a rate of 0.05, each
stopped after 50 trees without gain on the last fifth of the rows, and refits the best on all of
them. CatBoost runs with its defaults. Both take text columns as categories, and are told that
the numbers of amazon and criteo_attribution are ids, and take a time as its number of seconds.

A table in order is tested on its last fifth. A difference is our log loss less theirs, as a share
of theirs, with a 95% interval from the paired losses of 20 runs of consecutive test rows."""

# For each table, the most that our test log loss should be.
TARGETS = {
    "flights": 0.4038,
    "census": 0.1082,
    "amazon": 0.141,
    "criteo_attribution": 0.6191,
    "diabetes": 0.3172,
    "bank": 0.645,
    "hotel": 0.483,
    "flights_in_order": 0.54,
}
_IN_ORDER = ("criteo_attribution", "diabetes", "bank", "hotel", "flights_in_order")
_BOOSTERS = ("lightgbm", "catboost")
# Neighbouring rows share their luck, so an interval rests on the means of long runs of them.
_N_RUNS = 20
_ALL_IDS = ("amazon", "criteo_attribution")
_LARGE = 100_000

Predict = Callable[[pd.DataFrame], np.ndarray]


@dataclass(frozen=True)
class Figures:
    """`run_losses` are those of equal runs of the test rows."""

    rows: int
    loss: float
    seconds: float
    run_losses: list[float]

    def __str__(self) -> str:
        return f"{self.loss:.4f} in {duration(self.seconds)}"

    def compare(self, other: "Figures") -> str:
        differences = np.subtract(self.run_losses, other.run_losses) / other.loss
        margin = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
        return f"{self.loss / other.loss - 1:+.1%} ± {margin:.1%}"


def _clicklogit(train: pd.DataFrame, **options: object) -> Predict:
    model = clicklogit.train(train, label="y", n_jobs=1, **options)
    return lambda test: model.predict_proba(test)[:, 1]


def _text_columns(features: pd.DataFrame) -> list[str]:
    return list(features.select_dtypes(exclude=["number", "bool"]))


def _lightgbm(train: pd.DataFrame) -> Predict:
    import lightgbm

    X, y, cut = train.drop(columns="y"), train["y"], len(train) * 4 // 5
    types = dict.fromkeys(_text_columns(X), "category")
    X = X.astype(types)
    common = {"objective": "binary", "learning_rate": 0.05, "num_threads": 1, "verbose": -1}
    fitted = lightgbm.Dataset(X[:cut], y[:cut])
    held = fitted.create_valid(X[cut:], y[cut:])
    tries = []
    for leaves in (15, 63, 255):
        stop = lightgbm.early_stopping(50, verbose=False)
        model = lightgbm.train(
            common | {"num_leaves": leaves}, fitted, 5000, [held], callbacks=[stop]
        )
        tries.append((model.best_score["valid_0"]["binary_logloss"], leaves, model.best_iteration))
    _, leaves, trees = min(tries)
    model = lightgbm.train(common | {"num_leaves": leaves}, lightgbm.Dataset(X, y), trees)
    return lambda test: model.predict(test.astype(types))


def _catboost(train: pd.DataFrame) -> Predict:
    from catboost import CatBoostClassifier

    X = train.drop(columns="y")
    text = _text_columns(X)

    def filled(features: pd.DataFrame) -> pd.DataFrame:
        return features.astype(dict.fromkeys(text, object)).fillna(dict.fromkeys(text, ""))

    model = CatBoostClassifier(thread_count=1, verbose=False, allow_writing_files=False)
    model.fit(filled(X), train["y"], cat_features=text)
    return lambda test: model.predict_proba(filled(test))[:, 1]


_OURS = {"clicklogit": _clicklogit, "no-search": partial(_clicklogit, search=False)}
_CONTENDERS = _OURS | {"lightgbm": _lightgbm, "catboost": _catboost}


def jobs(options: Options) -> dict[str, Callable[[], Figures]]:
    if options.data is None:
        return {}
    return {
        f"quality/{name}/{who}": partial(_run, options.data / "tables", name, who)
        for name in TARGETS
        for who in (_OURS if options.ours_only else _CONTENDERS)
    }


def _load(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    stem = name.removesuffix("_in_order")
    train, test = (pd.read_parquet(folder / f"{stem}_{part}.parquet") for part in ("train", "test"))
    if stem == name:
        return train, test
    rows = pd.concat([train, test]).sort_values(["month", "day"], kind="stable", ignore_index=True)
    return rows[: len(train)], rows[len(train) :]


def _prepare_for_boosters(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    if name in _ALL_IDS:
        return rows.astype(dict.fromkeys(rows.columns.drop("y"), str))
    times = rows.select_dtypes("datetime")
    rows = rows.assign(**{c: (times[c] - pd.Timestamp(0)).dt.total_seconds() for c in times})
    # CatBoost refuses pandas' own missing integer.
    numbers = rows.select_dtypes("number")
    return rows.astype({column: float for column in numbers if numbers[column].hasnans})


def _run(folder: Path, name: str, who: str) -> Figures:
    train, test = _load(folder, name)
    if who in _BOOSTERS:
        train, test = _prepare_for_boosters(train, name), _prepare_for_boosters(test, name)
    start = time.process_time()
    predict = _CONTENDERS[who](train)
    seconds = time.process_time() - start
    y, p = test["y"].to_numpy(float), predict(test.drop(columns="y"))
    losses = -xlogy(y, p) - xlogy(1 - y, 1 - p)
    run_losses = [float(run.mean()) for run in np.array_split(losses, _N_RUNS)]
    return Figures(len(train), float(losses.mean()), seconds, run_losses)


def tables(saved: dict[str, dict]) -> list[str]:
    """The report's tables, from those of the jobs that have run."""
    rows, speedups = [], []
    for name, target in TARGETS.items():
        found = {
            who: Figures(**saved[job]["result"])
            for who in _CONTENDERS
            if (job := f"quality/{name}/{who}") in saved
        }
        ours, theirs = found.get("clicklogit"), found.get("lightgbm")
        goal = f"{target}: {verdict(round(ours.loss, 4) <= target)}" if ours else ""
        if found:
            figures = [str(found.get(who, "")) for who in _CONTENDERS]
            gaps = [ours.compare(found[who]) if ours and who in found else "" for who in _BOOSTERS]
            rows.append([name, "yes" if name in _IN_ORDER else "no", *figures, *gaps, goal])
        if ours and theirs and ours.rows >= _LARGE:
            speedups.append(theirs.seconds / ours.seconds)
    header = ["Table", "In order", *_CONTENDERS, *(f"Less {who}" for who in _BOOSTERS), "Target"]
    parts = [table(header, rows)] if rows else []
    if speedups:
        work = f"Less CPU time, geometric mean of {len(speedups)} tables of {_LARGE:,} rows or more"
        parts.append(line_table([Line(work, "", "LightGBM, tuned", geometric_mean(speedups), 6)]))
    return parts
