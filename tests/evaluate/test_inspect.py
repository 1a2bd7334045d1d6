"""Explanations, importances and the names of weights."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression

import clicklogit
from clicklogit import ClickModel, evaluate, train
from tests.evaluate.logs import PAST, TESTS, TODAY, fit, in_batches, sum_parts


def test_the_parts_add_up(model):
    frame = TODAY[:12].assign(site=[None, *TODAY.site[1:12]])
    for row, expected in zip(frame.to_dict("records"), model.predict_proba(frame), strict=True):
        found = sum_parts(model, model.explain(row))
        assert found == pytest.approx(expected if len(expected) > 2 else expected[1], abs=1e-9)


def test_the_parts_are_scikit_learns_coefficients():
    ones = pd.get_dummies(PAST[["site", "ad"]], prefix_sep="=")
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(ones, PAST.click)
    weights = dict(zip(ones, expected.coef_[0], strict=True))
    model = fit(features=["site", "ad"], tol=1e-9)
    parts = model.explain({"Site": "news", "ad": "ad3"})
    assert list(parts) == ["intercept", "site=news", "ad=ad3"]
    assert list(parts.values()) == pytest.approx(
        [expected.intercept_[0], weights["site=news"], weights["ad=ad3"]], abs=1e-3
    )
    assert list(model.explain({"site": "news", "ad": "new"})) == ["intercept", "site=news"]
    with pytest.raises(ValueError, match="missing column 'ad'"):
        model.explain({"site": "news"})

    found = clicklogit.inspect(model).terms, clicklogit.inspect(model, in_batches(TODAY)).terms
    for frame, terms in zip((PAST, TODAY), found, strict=True):
        deviations = {
            name: (f"{name}=" + frame[name]).map(weights).fillna(0).std(ddof=0)
            for name in ("site", "ad")
        }
        assert [term.name for term in terms] == ["site", "ad"]
        assert {term.name: term.importance for term in terms} == pytest.approx(deviations, abs=1e-3)


def test_the_strongest_weights_are_named_and_their_rows_counted():
    model = fit(features=["site", "ad"], crosses="site:ad")
    explained = pd.DataFrame(map(model.explain, TODAY[["site", "ad"]].to_dict("records")))
    explained = explained.drop(columns="intercept")
    expected = explained.mean().abs().nlargest(7).index
    strongest = clicklogit.inspect(model, in_batches(TODAY), top=7).strongest
    assert [weight.feature for weight in strongest] == list(expected)
    assert [weight.rows for weight in strongest] == list(explained[expected].count())
    assert [weight.weight for weight in strongest] == pytest.approx(
        list(explained[expected].mean())
    )
    assert len(clicklogit.inspect(model, PAST[:1]).strongest) == 3
    assert clicklogit.inspect(model, PAST, top=0).strongest == []


def test_a_row_that_repeats_an_item_counts_once():
    strongest = clicklogit.inspect(fit("lists"), PAST, top=10_000).strongest
    rows = {weight.feature: weight.rows for weight in strongest}
    expected = PAST.tags.map(set).explode().value_counts()
    assert {tag: rows[f"tags={tag}"] for tag in expected.index} == expected.to_dict()


def test_collisions_are_the_features_beyond_the_first_of_each_column():
    model = fit(features=["site", "ad"], bits=4)
    inspection = clicklogit.inspect(model, in_batches(PAST))
    assert inspection.features == PAST.site.nunique() + PAST.ad.nunique()
    assert inspection.collisions == inspection.features - 2**4  # they fill every column


def test_a_model_from_an_estimator_is_evaluated_and_ranked():
    encoder = clicklogit.FeatureEncoder().fit(PAST[["site", "ad"]])
    estimator = clicklogit.LogisticRegression().fit(encoder.transform(PAST), PAST.click)
    model = ClickModel.from_estimator(encoder, estimator)
    unseen = evaluate(model, TODAY, label="click")["unseen"]
    assert unseen == pytest.approx({"site": 0, "ad": (~TODAY.ad.isin(PAST.ad)).mean()})
    assert "inspect it with data" in str(clicklogit.inspect(model))
    assert [each.name for each in clicklogit.inspect(model, TODAY).terms] == ["site", "ad"]


@pytest.mark.parametrize("name", ["batch", "ftrl", "sgd"])
def test_version_1_files_are_evaluated_and_explained(name, tmp_path):
    model = clicklogit.load(TESTS / "version1" / f"{name}.clk")
    frame = pd.read_csv(TESTS / "version1" / "predictions.csv", dtype=str, keep_default_na=False)
    for row in frame.to_dict("records")[:10]:
        found = sum_parts(model, model.explain(row))
        assert (found if len(model.classes) == 2 else found[1]) == pytest.approx(float(row[name]))
    frame["click"] = np.resize(model.classes, len(frame))
    result = evaluate(model, frame, by="at", report=tmp_path / "r.html" if name == "sgd" else None)
    assert set(result["by"]) == set(frame["at"].str[:10])
    assert clicklogit.inspect(model, frame).terms[0].importance > 0


def test_numbered_features_are_evaluated_and_explained(tmp_path):
    X = scipy.sparse.random(300, 40, 0.1, "csr", random_state=0)
    past = X[:, :30].multiply(np.arange(30) != 7).tocsr()
    past.eliminate_zeros()
    for name, rows in {"past": past, "today": X}.items():
        dump_svmlight_file(rows, PAST.click[:300], str(tmp_path / f"{name}.svm"))
    model = train(tmp_path / "past.svm", C=1)
    result = evaluate(model, tmp_path / "today.svm", against=model, report=tmp_path / "r.html")
    new = X[:, [7, *range(30, 40)]].getnnz(axis=1) > 0
    assert result["unseen"] == {"features": pytest.approx(new.mean())}
    assert model.explain({3: 2.0, 7: 1, 99: 1}) == {
        "intercept": model.model.intercept[0],
        "index 3": 2 * model.model.coef[3, 0],
    }
    assert "numbered features" in model._repr_html_()
    with pytest.raises(ValueError, match="missing column 'site'"):
        evaluate(model, tmp_path / "today.svm", by="site")


@pytest.mark.parametrize("dtype", [str, np.float32, np.float64])
def test_a_price_that_repeats_is_named_by_its_value(dtype):
    past = pd.DataFrame({"price": np.resize([4.99, 9.95, 0.15], len(PAST)), "click": PAST.click})
    model = train(past, label="click", C=1)
    strongest = clicklogit.inspect(model, past.astype({"price": dtype})).strongest
    assert {"price=4.99", "price=9.95", "price=0.15"} <= {weight.feature for weight in strongest}
