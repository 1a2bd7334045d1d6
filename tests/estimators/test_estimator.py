"""The scikit-learn face of `LogisticRegression`."""

import pickle
from operator import attrgetter

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from oracle import clicks
from scipy.special import log_softmax
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    cross_validate,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from clicklogit import LogisticRegression, LogisticRegressionCV, regularization_path
from clicklogit.datasets import one_hot


def needs_exact_fits(estimator):
    if estimator.tol == 0:
        return {}
    reason = "compares two fits to 1e-7, which the default tol does not promise; tol=0 passes"
    return {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}


@parametrize_with_checks(
    [
        LogisticRegression(),
        LogisticRegression(solver="newton", tol=0, max_iter=25),
        LogisticRegression(l1_ratio=1),
        LogisticRegressionCV(cv=2),
    ],
    expected_failed_checks=needs_exact_fits,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3, 1: 0.5}])
def test_agrees_with_scikit_learn(n_classes, class_weight):
    X, y = clicks(n_classes=n_classes)
    takes_alpha = hasattr(linear_model.LogisticRegression(), "alpha")
    options = {"alpha": 2.5} if takes_alpha else {"C": 0.4}
    options |= {"class_weight": class_weight, "tol": 1e-12}
    theirs = linear_model.LogisticRegression(solver="newton-cg", **options).fit(X, y)
    ours = LogisticRegression(**options).fit(X, y)
    attributes = attrgetter("coef_", "intercept_", "classes_")
    pairs = list(zip(attributes(ours), attributes(theirs), strict=True))
    for name in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        pairs.append((getattr(ours, name)(X), getattr(theirs, name)(X)))
    for own, other in pairs:
        assert (own.shape, own.dtype) == (other.shape, other.dtype)
        assert_allclose(own, other, atol=1e-4)
    assert ours.score(X, y) == theirs.score(X, y)


def test_balanced_uses_weighted_class_totals():
    X, y = clicks()
    weights = 1 + 9 * y * np.random.default_rng(0).random(len(y))
    model = LogisticRegression(class_weight="balanced").fit(X, y, weights)
    by_class = dict(enumerate(weights.sum() / 2 / np.bincount(y, weights)))
    assert_allclose(model.coef_, LogisticRegression(class_weight=by_class).fit(X, y, weights).coef_)


@pytest.mark.parametrize("labels", [(-1, 1), (False, True), ("no", "yes"), (1.0, 2.0)], ids=str)
def test_any_labels(labels):
    X, y = clicks()
    plain, labels = LogisticRegression().fit(X, y), np.array(labels)
    model = LogisticRegression().fit(X, pd.Series(labels[y]))
    assert_array_equal(model.coef_, plain.coef_)
    assert model.predict(X).tolist() == labels[plain.predict(X)].tolist()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": "l2"}, {}),
        ({"C": 0.25}, {"alpha": 4}),
        ({"penalty": None}, {"alpha": 0}),
        ({"penalty": "l1", "solver": "liblinear"}, {"l1_ratio": 1}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
        ({"penalty": None, "solver": "newton-cg"}, {"C": np.inf, "solver": "newton"}),
    ],
)
def test_penalty_as_existing_code_writes_it(old, new):
    X, y = clicks(fields=(2, 5))
    assert_array_equal(*(LogisticRegression(**options).fit(X, y).coef_ for options in (old, new)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "l1", "l1_ratio": 0}, "contradicts"),
        ({"penalty": "l2", "l1_ratio": 0.5}, "contradicts"),
        ({"penalty": None, "C": 0.1}, "contradicts"),
        ({"penalty": "elasticnet"}, "needs an l1_ratio"),
        ({"penalty": "l3"}, "penalty must be"),
        ({"C": 0}, "C must be"),
        ({"alpha": -1}, "alpha must be"),
        ({"C": 2, "alpha": 1}, "give C or alpha"),
        ({"C": np.nan}, "C must be"),
        ({"l1_ratio": 2}, "l1_ratio must be"),
        ({"tol": -1}, "tol must be"),
        ({"max_iter": 1.5}, "max_iter must be"),
        ({"solver": "adam"}, "solver must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"negative_sample_rate": 0}, "negative_sample_rate must be"),
        ({"penalty_factor": [1, 2]}, "one number for each feature"),
        ({"class_weight": {"1": 2}}, "class_weight names"),
        ({"class_weight": {1: -2}}, "class_weight.*negative"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**options).fit(*clicks())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_scores_of_a_thousand_are_stable(n_classes):
    model = LogisticRegression(fit_intercept=False).fit(np.eye(n_classes), np.arange(n_classes))
    model.coef_ = 1000.0 * np.sign(model.coef_)
    X = np.vstack([np.eye(n_classes), -np.eye(n_classes), 0.04 * np.eye(n_classes)])
    scores = X @ model.coef_.T
    expected = log_softmax(np.hstack([0 * scores, scores]) if n_classes == 2 else scores, axis=1)
    assert_allclose(model.predict_log_proba(X), expected, rtol=1e-12, atol=1e-16)
    assert_allclose(model.predict_proba(X), np.exp(expected), rtol=1e-12, atol=1e-300)
    with pytest.raises(ValueError, match="score of row 0 overflows"):
        model.predict_proba(1e306 * X)


def test_works_inside_scikit_learn():
    X, y = clicks(n_classes=3)
    codes = X.indices.reshape(len(y), -1)
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    grid = {"logisticregression__C": [1e-6, 1]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss").fit(codes, y)
    assert search.best_params_ == {"logisticregression__C": 1}
    binary = LogisticRegression().fit(X, y == 2)
    rest = OneVsRestClassifier(LogisticRegression()).fit(X, y)
    assert_array_equal(rest.decision_function(X)[:, 2], binary.decision_function(X))
    strict = FixedThresholdClassifier(LogisticRegression(), threshold=0.3).fit(X, y == 2)
    assert_array_equal(strict.predict(X), binary.predict_proba(X)[:, 1] >= 0.3)


def test_a_pickle_predicts_alike_and_holds_no_rows():
    X, y = clicks(20_000)
    model = LogisticRegression().fit(X, y)
    saved = pickle.dumps(model)
    assert len(saved) < 10_000
    assert_array_equal(pickle.loads(saved).predict_proba(X), model.predict_proba(X))


def test_an_unfitted_model_says_so():
    assert not hasattr(LogisticRegression(), "coef_")
    with pytest.raises(NotFittedError):
        LogisticRegression().predict(np.eye(2))


def test_no_rows_get_no_predictions():
    X, y = clicks()
    assert LogisticRegression().fit(X, y).predict_proba(X[:0]).shape == (0, 2)
    assert LogisticRegression().fit(X, y).predict_proba([]).shape == (0, 2)
    assert LogisticRegression().fit(X, y).predict([]).shape == (0,)


def test_alphas_stand_for_Cs():
    X, y = clicks()
    by_C, by_alpha = (
        LogisticRegressionCV(cv=2, **given).fit(X, y)
        for given in ({"Cs": [0.125, 0.5]}, {"alphas": [8, 2]})
    )
    assert_array_equal(by_C.coef_, by_alpha.coef_)
    assert by_alpha.alpha_ == 1 / by_C.C_
    assert_allclose(by_alpha.alphas_ * by_alpha.Cs_, 1)
    path = regularization_path(X, y, alphas=[2, 8])
    assert (path.Cs.tolist(), path.alphas.tolist()) == ([0.125, 0.5], [8, 2])
    with pytest.raises(ValueError, match="not both"):
        LogisticRegressionCV(Cs=3, alphas=3).fit(X, y)


@pytest.mark.parametrize("options", [{}, {"penalty": "l1"}, {"l1_ratio": 1}])
def test_features_can_be_selected_by_it(options):
    if "l1_ratio" in options and linear_model.LogisticRegression().l1_ratio is None:
        pytest.skip("this scikit-learn looks only at `penalty`")
    selector = SelectFromModel(LogisticRegression(C=0.3, **options)).fit(*clicks())
    sizes = abs(selector.estimator_.coef_[0])
    assert_array_equal(selector.get_support(), sizes >= (1e-5 if options else sizes.mean()))


def test_groups_are_routed_to_the_splitter():
    X, y = clicks()
    groups, inner = np.arange(len(y)) % 7, LogisticRegressionCV(cv=GroupKFold(2), Cs=[0.1, 1])
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            inner, X, y, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True
        )
    rows = next(GroupKFold(2).split(X, y, groups))[0]
    expected = inner.fit(X[rows], y[rows], groups=groups[rows]).cv_results_["log_loss"]
    assert_array_equal(found["estimator"][0].cv_results_["log_loss"], expected)


def test_sparse_coefficients_predict_alike():
    X, y = clicks(n_classes=3)
    model = LogisticRegression(l1_ratio=1, C=0.2).fit(X, y)
    coef, expected = model.coef_, model.predict_proba(X)
    assert model.sparsify().coef_.nnz == np.count_nonzero(coef) < coef.size
    assert_array_equal(model.predict_proba(X), expected)
    assert_array_equal(model.densify().coef_, coef)


def test_a_sparse_models_pickle_grows_with_its_weights_and_not_its_width():
    X, y = one_hot(3000)
    model = LogisticRegression(l1_ratio=1, C=0.05).fit(X, y).sparsify()
    saved = pickle.dumps(model)
    assert len(saved) < 4000 + 40 * model.coef_.nnz < X.shape[1]
    assert_array_equal(pickle.loads(saved).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y: LogisticRegression(max_iter=1).fit(X, y),
        lambda X, y: LogisticRegressionCV(max_iter=1, tol=1e-9, cv=2).fit(X, y),
        lambda X, y: regularization_path(X, y, [1.0], max_iter=1),
    ],
)
def test_an_unconverged_fit_warns_once_at_the_callers_line(fit):
    with pytest.warns(ConvergenceWarning, match="Raise `max_iter=`") as caught:
        fit(*clicks())
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("solver", ["auto", "ftrl"])
def test_partial_fit_carries_on_from_a_fit(solver, sparse):
    X, y = clicks(6000)
    model = LogisticRegression(C=0.1).fit(X[:5000], y[:5000]).set_params(solver=solver)
    if sparse:
        model.sparsify()
    before = model.predict_proba(X)
    after = model.partial_fit(X[5000:5050], y[5000:5050]).predict_proba(X)
    assert 0 < abs(after - before).mean() < 0.01
    assert log_loss(y, after) < log_loss(y, before) + 1e-3


def test_partial_fit_checks_its_classes():
    X, y = clicks(n_classes=3)
    with pytest.raises(ValueError, match="classes must be passed"):
        LogisticRegression().partial_fit(X, y)
    model = LogisticRegression().partial_fit(X[y < 2], y[y < 2])
    with pytest.raises(ValueError, match=r"has the label 2, not one of \[0, 1\]"):
        model.partial_fit(X, y)
    with pytest.raises(ValueError, match="not the same as before"):
        model.partial_fit(X, y, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="solver cannot change"):
        model.set_params(solver="ftrl").partial_fit(X[y < 2], y[y < 2])
