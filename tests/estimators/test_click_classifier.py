"""`train` as a scikit-learn estimator."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import clicklogit
from clicklogit import ClickClassifier


@pytest.fixture(scope="module")
def log():
    """Only the cross of `site` and `slot` tells anything."""
    rng = np.random.default_rng(0)
    site, slot = rng.integers(0, 4, (2, 3000))
    return pd.DataFrame(
        {
            "site": np.array(list("abcd"))[site],
            "slot": np.array(list("wxyz"))[slot],
            "label": rng.lognormal(size=3000),  # a feature, whatever it is called
            "click": (rng.random(3000) < np.where((site + slot) % 2, 0.7, 0.1)) * 1,
        }
    )


@pytest.mark.parametrize("library", [pd, pl])
def test_it_gives_the_probabilities_of_train(log, library):
    table, weights = library.DataFrame(log.drop(columns="click").to_dict("list")), log.index % 3
    fitted = ClickClassifier().fit(table, log.click.to_numpy(), sample_weight=weights)
    expected = clicklogit.train(log.assign(w=weights), label="click", weight="w")
    np.testing.assert_array_equal(fitted.predict_proba(table), expected.predict_proba(log))
    assert "site:slot" in [term.name for term in fitted.model_.recipe.terms]
    assert list(table.columns) == list(fitted.feature_names_in_) == ["site", "slot", "label"]
    copy = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(copy.predict_proba(table), fitted.predict_proba(table))


@pytest.mark.filterwarnings("ignore:column .1. alone gives away")
@pytest.mark.parametrize("names", [["no_click", "click"], [False, True], [-1, 1], [3, 1, 2]])
def test_the_columns_follow_the_sorted_classes(log, names):
    y = np.array(names)[(log.site == "a") * 1 + (log.site == "b") * (len(names) - 2) * 2]
    fitted = ClickClassifier(C=10).fit(log[["slot", "site"]].to_numpy(), y)
    assert fitted.classes_.tolist() == sorted(names)
    assert np.array_equal(fitted.predict(log[["slot", "site"]].to_numpy()), y)


def test_it_works_in_scikit_learns_tools(log):
    X, y = log.drop(columns="click"), log.click
    pipeline = make_pipeline(FunctionTransformer(lambda t: t[["site", "slot"]]), ClickClassifier())
    # The true log loss is the mean of two entropies.
    losses = -cross_val_score(pipeline, X, y, cv=3, scoring="neg_log_loss")
    assert losses.mean() == pytest.approx(0.468, abs=0.02)
    grid = GridSearchCV(ClickClassifier(C=1), {"crosses": [None, "site:slot"]}, cv=2).fit(X, y)
    assert grid.best_params_ == {"crosses": "site:slot"}
    assert grid.best_estimator_.model_.label == "click"
    with pytest.raises(NotFittedError):
        clone(grid.best_estimator_).predict(X)


def test_counts_of_clicks(log):
    counts = log.groupby(["site", "slot"], as_index=False).click.agg(["sum", "size"])
    fitted = ClickClassifier(impressions="size", C=1, tol=1e-9).fit(
        counts.drop(columns="sum"), counts["sum"]
    )
    expected = ClickClassifier(C=1, tol=1e-9).fit(log[["site", "slot"]], log.click)
    np.testing.assert_allclose(fitted.predict_proba(log), expected.predict_proba(log), atol=1e-3)


def test_every_parameter_is_one_of_train(log):
    names = set(ClickClassifier().get_params()) - {"random_state"}
    assert names <= set(clicklogit.train.__kwdefaults__)
    with pytest.raises(ValueError, match="3000"):
        ClickClassifier().fit(log[["site"]], log.click[:10])
