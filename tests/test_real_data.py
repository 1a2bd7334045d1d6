"""Default fits on third parties' data, against other solvers. Skipped without CLICKLOGIT_DATA."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from oracle import Problem
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

from clicklogit import LogisticRegression, LogisticRegressionCV

TABLES = {
    "avazu": ("avazu_10k", "click", ["id"]),
    "amazon": ("amazon_access", "ACTION", []),
    "open_bandit": ("open_bandit_men", "click", ["Unnamed: 0", "timestamp", "propensity_score"]),
}


def load(folder, name):
    if name not in TABLES:
        return load_svmlight_file(folder / "libsvm" / f"{name}.svm.gz")
    file, label, ignored = TABLES[name]
    table = pd.read_csv(folder / "clicks" / f"{file}.csv.gz", dtype=str).drop(columns=ignored)
    y = table.pop(label).astype(int).to_numpy()
    return OneHotEncoder().fit_transform(table), y


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    "name", ["avazu", "amazon", "ipinyou_train", "a9a_train", "w8a", "news20_2k"]
)
def test_default_fits_are_within_tol(data_dir, name, l1_ratio):
    X, y = load(data_dir, name)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    assert model.converged_
    # Weak duality makes the bound valid whatever it is computed from; a tight fit makes it tight.
    problem = Problem(X, y, 1, l1_ratio)
    bound = problem.lower_bound(LogisticRegression(l1_ratio=l1_ratio, tol=1e-11).fit(X, y))
    assert 0 < problem.excess(model, bound) < 1e-4


def test_criteo_counts_as_they_are(data_dir):
    table = pd.read_csv(data_dir / "clicks" / "criteo_terabyte_1k.tsv", sep="\t", header=None)
    ids = OneHotEncoder(min_frequency=10).fit_transform(table.iloc[:, 14:].fillna(""))
    X, y = sp.hstack([table.iloc[:, 1:14].fillna(0).to_numpy(), ids]), table[0]
    for l1_ratio in (0, 1):
        model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
        assert Problem(X, y, 1, l1_ratio).excess(model) < 1e-4


@pytest.mark.parametrize(
    ("name", "cut", "limit"),
    [("amazon", 26_000, 0.1583 + 0.002), ("open_bandit", 8000, 0.0368 + 0.0003)],
)
def test_cross_validation_matches_tuning(data_dir, name, cut, limit):
    X, y = load(data_dir, name)
    model = LogisticRegressionCV().fit(X[:cut], y[:cut])
    assert log_loss(y[cut:], model.predict_proba(X[cut:])) < limit


@pytest.mark.parametrize("name", ["amazon", "avazu", "a9a_train"])
def test_one_pass_of_ftrl_gets_most_of_the_gain(data_dir, name):
    X, y = load(data_dir, name)
    cut = len(y) * 4 // 5
    one_pass, tuned = (
        log_loss(y[cut:], model.fit(X[:cut], y[:cut]).predict_proba(X[cut:]))
        for model in (LogisticRegression(solver="ftrl"), LogisticRegressionCV())
    )
    base = log_loss(y[cut:], np.full(len(y) - cut, np.mean(y[:cut] > 0)))
    assert base - one_pass > 0.4 * (base - tuned)
