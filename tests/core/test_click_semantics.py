"""Impressions, offsets, sampled negatives, penalty factors, and the click metrics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import Problem, clicks
from scipy.special import expit
from sklearn import metrics as sk

from clicklogit import LogisticRegression, metrics
from clicklogit._glm import Metrics, as_matrix, check_rows


def aggregated():
    """Aggregated rows, and the same as one row an impression."""
    X, y = clicks(150, fields=(3, 10))
    rng = np.random.default_rng(0)
    shown = rng.integers(0, 30, 150)
    clicked = rng.binomial(shown, 0.1 + 0.3 * y)
    rows = np.repeat(np.arange(150), shown)
    labels = np.concatenate([np.arange(n) < k for n, k in zip(shown, clicked, strict=True)])
    return X, clicked, shown, rows, labels


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("class_weight", [None, {1: 4}, "balanced"])
def test_impressions_equal_the_expanded_rows(l1_ratio, class_weight):
    X, clicked, shown, rows, labels = aggregated()
    weights = np.linspace(0.5, 2, 150)
    model = LogisticRegression(l1_ratio=l1_ratio, class_weight=class_weight)
    model.fit(X, clicked, weights, impressions=shown)
    totals = np.bincount(labels, weights[rows])
    by_class = {"None": [1, 1], "{1: 4}": [1, 4], "balanced": totals.sum() / 2 / totals}
    expanded = weights[rows] * np.take(by_class[str(class_weight)], labels.astype(int))
    assert Problem(X[rows], labels, 1, l1_ratio, expanded).excess(model) < 1e-4
    assert model.classes_.tolist() == [0, 1]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_offsets(n_classes, l1_ratio):
    X, y = clicks(n_classes=n_classes)
    offset = np.random.default_rng(0).normal(5, 3, (len(y), 1 if n_classes == 2 else 3))
    problem = Problem(X, y, 1, l1_ratio, offset=offset)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y, offset=offset.squeeze())
    assert problem.excess(model) < 1e-4
    scores = X @ model.coef_.T + model.intercept_
    p = model.predict_proba(X, offset=offset)
    assert_allclose(p[:, -problem.n_scores :], problem.probabilities(scores))
    assert_allclose(model.predict_log_proba(X, offset=offset), np.log(p), atol=1e-12)
    assert_allclose(model.decision_function(X, offset=offset), (scores + offset).squeeze())
    assert_allclose(model.predict(X, offset=offset), p.argmax(axis=1))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_sampled_negatives_give_probabilities_for_all_traffic(method, fit_intercept):
    X, y = clicks(100_000, bias=-3.5)
    kept = (y == 1) | (np.random.default_rng(1).random(len(y)) < 0.1)
    plain, told = (
        getattr(LogisticRegression(negative_sample_rate=rate, fit_intercept=fit_intercept), method)(
            X[kept], y[kept]
        ).predict_proba(X)[:, 1]
        for rate in (1.0, 0.1)
    )
    assert_allclose(told, plain / (plain + (1 - plain) / 0.1))
    assert told.mean() / y.mean() == pytest.approx(1, abs=0.1 if method == "partial_fit" else 0.03)
    assert plain.mean() > 3 * y.mean()


def test_sampled_negatives_survive_a_warm_start_and_need_two_classes():
    model = LogisticRegression(negative_sample_rate=0.1, warm_start=True).fit(*clicks())
    assert model.fit(*clicks()).n_iter_ == [0]
    with pytest.raises(ValueError, match="needs two classes"):
        LogisticRegression(negative_sample_rate=0.1).fit(*clicks(n_classes=3))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("C", [1e-4, 1])
def test_penalty_factors(n_classes, l1_ratio, C):
    X, y = clicks(n_classes=n_classes)
    factors = np.random.default_rng(0).uniform(0.1, 5, X.shape[1])
    factors[[3, 4]] = 0
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, penalty_factor=factors).fit(X, y)
    assert Problem(X, y, C, l1_ratio, factors=factors).excess(model) < 1e-4
    assert abs(model.coef_[:, [3, 4]]).max() > 0.05


def test_metrics_equal_scikit_learn_on_the_expanded_rows():
    X, clicked, shown, rows, labels = aggregated()
    p, weights = expit(X @ np.linspace(-2, 1, X.shape[1])), np.linspace(0.5, 2, 150)
    expanded = {"sample_weight": weights[rows]}
    rate = np.average(labels, weights=weights[rows])
    base = sk.log_loss(labels, np.full(len(rows), rate), **expanded)
    for metric, expected in [
        (metrics.normalized_entropy, sk.log_loss(labels, p[rows], **expanded) / base),
        (metrics.calibration, np.average(p[rows], weights=weights[rows]) / rate),
    ]:
        assert metric(clicked, p, sample_weight=weights, impressions=shown) == pytest.approx(
            expected
        )
        both = np.column_stack([1 - p, p])[rows]
        assert metric(np.where(labels, 1, -1), both, **expanded) == pytest.approx(expected)
    checked = check_rows(as_matrix(X), clicked, 2, weights=weights, impressions=shown)
    area = Metrics.of(checked, np.column_stack([1 - p, p])).auc
    assert area == pytest.approx(sk.roc_auc_score(labels, p[rows], **expanded))


def test_metrics_with_several_classes_and_bad_input():
    y, p = ["a", "b", "c", "a"], np.array([[0.5, 0.25, 0.25]] * 3 + [[0.2, 0.1, 0.7]])
    base = sk.log_loss(y, [[0.5, 0.25, 0.25]] * 4)
    assert metrics.normalized_entropy(y, p) == pytest.approx(sk.log_loss(y, p) / base)
    assert metrics.calibration(y, p) == pytest.approx(1.45)
    assert np.isnan(metrics.calibration([0, 0], [0.1, 0.2]))
    with pytest.raises(ValueError, match="not between 0 and 1 at row 1"):
        metrics.calibration([0, 1], [0.1, 1.2])
    with pytest.raises(ValueError, match="impressions="):
        metrics.calibration([0, 1, 5], [0.1, 0.2, 0.3])
