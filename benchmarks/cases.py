"""The fitting problems of the race, named ``group/case``."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import OneHotEncoder

from clicklogit.datasets import one_hot

from .options import Options
from .problem import Problem

Data = tuple[sp.csr_matrix, np.ndarray]


@dataclass(frozen=True)
class Case:
    source: str
    load: Callable[[], Data]
    C: float
    l1_ratio: float
    fit_intercept: bool = False
    heat: str | None = None  # a smaller case, whose fastest peers alone enter this one

    def problem(self) -> Problem:
        X, labels = self.load()
        # 32-bit indices, since several peers take no others.
        X = sp.csr_matrix((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)
        y = np.unique(labels, return_inverse=True)[1]
        return Problem(X, y, self.C, self.l1_ratio, self.fit_intercept)

    @property
    def title(self) -> str:
        penalty = {0: "L2", 1: "L1"}.get(self.l1_ratio, f"l1_ratio={self.l1_ratio}")
        return f"{self.source}, {penalty}, C={self.C:g}" + ", intercept" * self.fit_intercept


def all_cases(options: Options) -> dict[str, Case]:
    def generated(rows: int, n_classes: int = 2) -> tuple[str, Callable[[], Data]]:
        rows = options.scaled(rows)
        source = f"{rows:,} generated rows" + f", {n_classes} classes" * (n_classes > 2)
        return source, partial(one_hot, rows, n_classes=n_classes)

    standard, short = generated(200_000), options.scaled(100_000)
    cases = {
        "standard/l2-0.1": Case(*standard, 0.1, 0),
        "standard/l2-1": Case(*standard, 1, 0),
        "standard/l1-0.1": Case(*standard, 0.1, 1),
        "standard/l1-1": Case(*standard, 1, 1),
        "intercept/l2": Case(*standard, 0.1, 0, fit_intercept=True),
        "intercept/l1": Case(*standard, 0.1, 1, fit_intercept=True),
        "elastic-net/half": Case(*standard, 0.1, 0.5),
        "large/l2": Case(*generated(2_000_000), 0.1, 0, heat="standard/l2-0.1"),
        "short/rare-clicks": Case(
            f"{short:,} generated rows of 5 ones, 0.2% clicks", partial(_rare_clicks, short), 1, 0
        ),
        "small/l2": Case(*generated(10_000), 1, 0),
        "small/l1": Case(*generated(10_000), 1, 1),
        "softmax/generated": Case(*generated(50_000, 10), 0.1, 0),
    }
    files = {f"file/{path.name}": partial(_libsvm, path) for path in options.libsvm}
    if data := options.data:
        news20 = partial(_libsvm, data / "libsvm/news20_2k.svm.gz")
        cases["softmax/news20"] = Case("news20", news20, 0.1, 0)
        files |= {
            "real/avazu": partial(_table, data / "clicks/avazu_10k.csv.gz", "click", "id"),
            "real/amazon": partial(_table, data / "clicks/amazon_access.csv.gz", "ACTION"),
            "real/ipinyou": partial(_libsvm, data / "libsvm/ipinyou_train.svm.gz"),
            "real/a9a": partial(_libsvm, data / "libsvm/a9a_train.svm.gz"),
            "real/w8a": partial(_libsvm, data / "libsvm/w8a.svm.gz"),
        }
        for name in ("criteo_attribution", "diabetes", "census", "flights"):
            files[f"real/{name}"] = partial(_table, data / f"tables/{name}_train.parquet", "y")
    for name, load in files.items():
        cases[f"{name}-l2"] = Case(name.partition("/")[2], load, 1, 0)
        cases[f"{name}-l1"] = Case(name.partition("/")[2], load, 1, 1)
    return cases


def _rare_clicks(n_rows: int) -> Data:
    rng = np.random.default_rng(0)
    codes = (rng.random((n_rows, 5)) ** 3 * [7, 24, 50, 300, 2000]).astype(int)
    X = OneHotEncoder().fit_transform(codes)
    odds = np.exp(X @ rng.normal(0, 0.5, X.shape[1]))
    clicked = rng.random(n_rows) < 0.002 * odds / odds.mean()
    clicked[0] = True  # even the smallest run needs both classes
    return X, clicked


def _libsvm(path: Path) -> Data:
    return load_svmlight_file(str(path))


def _table(path: Path, label: str, *ignored: str) -> Data:
    """Every column as one-hot values."""
    if path.suffix == ".parquet":
        table = pd.read_parquet(path).apply(lambda cells: pd.factorize(cells)[0])
    else:
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
    X = OneHotEncoder().fit_transform(table.drop(columns=[label, *ignored]))
    return X, table[label].to_numpy()
