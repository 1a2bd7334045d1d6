"""`regularization_path` and `LogisticRegressionCV`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Problem, clicks
from sklearn import linear_model
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

from clicklogit import LogisticRegression, LogisticRegressionCV, regularization_path


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_every_point_of_a_path_is_optimal(n_classes, l1_ratio):
    X, y = clicks(n_classes=n_classes, fields=(3, 5, 12))
    path = regularization_path(X, y, Cs=6, l1_ratio=l1_ratio)
    assert path.coefs.shape == (6, *path.models[0].coef_.shape)
    for C, model in zip(path.Cs, path.models, strict=True):
        assert Problem(X, y, C, l1_ratio).excess(model) < 1e-4


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("free", [0, 3])
def test_a_path_starts_where_the_weights_vanish(l1_ratio, free):
    X, y = clicks()
    factors = np.linspace(0.5, 2, X.shape[1]) * (np.arange(X.shape[1]) >= free)
    options = {"l1_ratio": l1_ratio, "penalty_factor": factors, "tol": 1e-10}
    path = regularization_path(X, y, Cs=2, **options)
    assert abs(path.coefs[0, :, free:]).max() < 1e-4
    weaker = LogisticRegression(C=1.03 * path.Cs[0], **options).fit(X, y)
    assert abs(weaker.coef_[:, free:]).max() > 1e-3


def test_held_out_losses_equal_scikit_learns():
    X, y = clicks()
    weights, splitter = np.linspace(0.2, 3, len(y)), TimeSeriesSplit(3)
    model = LogisticRegressionCV(cv=splitter, tol=1e-10).fit(X, y, weights)
    for C, loss in zip(model.cv_results_["C"], model.cv_results_["log_loss"], strict=True):
        held, p = [], []
        for train, test in splitter.split(X):
            fold = linear_model.LogisticRegression(C=C, solver="newton-cg", tol=1e-10)
            p.extend(fold.fit(X[train], y[train], weights[train]).predict_proba(X[test]))
            held.extend(test)
        assert loss == pytest.approx(log_loss(y[held], p, sample_weight=weights[held]), rel=1e-5)
    assert model.cv_results_["C"][model.cv_results_["log_loss"].argmin()] == model.C_
    assert Problem(X, y, model.C_, weights=weights).excess(model) < 1e-9


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("Cs", [[1e-7, 1e-6], [100, 300], np.logspace(-3, 6, 19), 5], ids=str)
def test_the_search_widens_and_stops(Cs, l1_ratio):
    X, y = clicks()
    usual = LogisticRegressionCV(l1_ratios=l1_ratio).fit(X, y)
    model = LogisticRegressionCV(Cs=Cs, l1_ratios=l1_ratio).fit(X, y)
    tried = model.cv_results_["C"]
    assert tried[0] < model.C_ < tried[-1] <= 300
    assert model.cv_results_["log_loss"].min() < usual.cv_results_["log_loss"].min() + 0.01


def test_picks_l1_when_few_columns_matter():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 100))
    model = LogisticRegressionCV(l1_ratios=[0, 1]).fit(X, 3 * X[:, 0] > rng.logistic(size=300))
    assert model.l1_ratio_ == 1
    assert set(model.cv_results_["l1_ratio"]) == {0, 1}


def test_threads_groups_and_several_classes():
    X, y = clicks(n_classes=3)
    one, two = (
        LogisticRegressionCV(cv=GroupKFold(3), n_jobs=n).fit(X, y, groups=np.arange(len(y)) % 7)
        for n in (1, 2)
    )
    assert_array_equal(one.cv_results_["fold_log_loss"], two.cv_results_["fold_log_loss"])
    assert_array_equal(one.coef_, two.coef_)


def test_sampling_does_not_change_the_choice():
    X, y = clicks()
    plain, sampled = (LogisticRegressionCV(negative_sample_rate=r).fit(X, y) for r in (1, 0.1))
    assert_allclose(sampled.cv_results_["log_loss"], plain.cv_results_["log_loss"])
    assert_allclose(sampled.intercept_, plain.intercept_ + np.log(0.1))


def test_a_fold_with_one_class_is_named():
    with pytest.raises(ValueError, match=r"fold 1.*only one class"):
        LogisticRegressionCV(cv=KFold(2)).fit(np.eye(6), [0, 0, 0, 1, 1, 1])
