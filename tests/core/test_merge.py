"""Merging equal rows changes no loss."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import Problem, clicks

from clicklogit import LogisticRegression
from clicklogit._glm import as_matrix, check_rows, merge_equal_rows, parallel


def repeated_rows():
    """Rows of up to six ones, so that some are empty and many begin as others do."""
    rng = np.random.default_rng(0)
    X = sp.csr_matrix(rng.random((2000, 6)) < 0.4, dtype=float)
    weights = rng.exponential(size=2000) * (X.getnnz(axis=1) != 5)
    return X, (X @ rng.normal(size=6) + rng.logistic(size=2000) > 0).astype(int), weights


@pytest.mark.parametrize("weighted", [False, True])
def test_each_distinct_row_gets_its_weight_and_its_clicks(weighted, monkeypatch):
    monkeypatch.setattr(parallel, "BLOCK_WORK", 3000)
    X, y, weights = repeated_rows()
    weights = weights if weighted else np.ones(len(y))
    rows = merge_equal_rows(check_rows(as_matrix(X), y, 2, weights=weights))
    keys, ours = (each @ 2.0 ** np.arange(6) for each in (X, rows.matrix.to_scipy()))
    assert sorted(ours) == sorted(set(keys))
    for key, weight, share in zip(ours, rows.weights, rows.targets, strict=True):
        assert weight == pytest.approx(weights[keys == key].sum())
        assert weight * share == pytest.approx((weights * y)[keys == key].sum())


def test_other_rows_stay_as_they_are():
    X, y, _ = repeated_rows()
    plain = check_rows(as_matrix(X), y, 2)
    distinct, labels = clicks()
    for rows in (
        check_rows(as_matrix(distinct), labels, 2),
        check_rows(as_matrix(X * 2), y, 2),
        replace(plain, offsets=np.ones((len(y), 1))),
        replace(plain, n_classes=3),
    ):
        assert merge_equal_rows(rows) is rows


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_fit_of_merged_rows_is_the_fit_of_all(l1_ratio):
    X, y, weights = repeated_rows()
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y, weights)
    problem = Problem(X, y, 1, l1_ratio, weights)
    assert problem.excess(model) - 1e-9 <= model.duality_gap_ <= 1e-4
    assert model.history_[-1]["objective"] == pytest.approx(problem.value_of(model), rel=1e-12)
