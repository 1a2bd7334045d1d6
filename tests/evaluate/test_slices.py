"""Metrics of all the rows, of slices and of groups, against pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from clicklogit import evaluate, train
from tests.evaluate.logs import FEATURES, TODAY, expand_impressions, fit, in_batches, mean_auc


@pytest.mark.parametrize("by", ["site", "time", "tags"])
def test_each_slice_agrees_with_scikit_learn(model, by):
    found = evaluate(model, in_batches(TODAY), by=by)["by"]
    names = {
        "site": TODAY.site,
        "time": TODAY.time.dt.strftime("%Y-%m-%d"),
        "tags": TODAY.tags.map(set).explode().dropna(),
    }[by]
    assert set(found) == set(names)
    for name in list(found)[:3]:
        members = TODAY.loc[names.index[names == name]]
        rows = expand_impressions(model, members)
        p = model.predict_proba(rows)
        loss = log_loss(rows.y, p, sample_weight=rows.w, labels=range(len(model.classes)))
        assert found[name]["rows"] == len(members)
        assert found[name]["log_loss"] == pytest.approx(loss)
        assert found[name]["auc"] == pytest.approx(mean_auc(rows, p))


def test_a_log_too_long_to_sort_has_the_same_metrics():
    rng, n_rows = np.random.default_rng(0), 1_200_000
    model = fit(features=["price"], roles={"price": "linear"})
    rows = pa.table({"price": rng.lognormal(size=n_rows), "half": np.arange(n_rows) % 2})
    p = model.predict_proba(rows)[:, 1]
    y = rng.random(n_rows) < p
    result = evaluate(model, rows.append_column("click", pa.array(y)), by="half")
    for found, members in [(result, np.s_[:]), (result["by"]["1"], np.s_[1::2])]:
        clicked, predicted = y[members], p[members]
        assert found["auc"] == pytest.approx(roc_auc_score(clicked, predicted), abs=1e-6)
        assert found["calibration"] == pytest.approx(predicted.sum() / clicked.sum())


@pytest.mark.parametrize("unit_weights", [slice(0, 169), slice(170, 339)])
def test_a_batch_whose_weights_are_all_one_leaves_the_others_theirs(unit_weights):
    model, today = fit("weights"), TODAY.assign(everything="all")
    today.loc[unit_weights, "weight"] = 1
    rows = expand_impressions(model, today)
    p = model.predict_proba(rows)
    result = evaluate(model, in_batches(today), by="everything", group="everything")
    loss = log_loss(rows.y, p, sample_weight=rows.w)
    assert result["by"]["all"]["log_loss"] == pytest.approx(loss)
    assert result["group_auc"] == pytest.approx(mean_auc(rows, p))


def test_another_label_and_no_weights_may_be_asked_for():
    model = fit("weights")
    today = TODAY.rename(columns={"click": "tapped"}).drop(columns="weight")
    result = evaluate(model, today, label="tapped", weighted=False)
    assert result["log_loss"] == pytest.approx(log_loss(today.tapped, model.predict_proba(today)))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([2.0, None, 2.0, 0.5], {"2": 2, "(missing)": 1, "0.5": 1}),
        (["(missing)", None, " a", "a"], {"a": 2, "(missing)": 1, "(missing)'": 1}),
        (["13:05", "13:05", "14:00", "14:00"], {"13:05": 2, "14:00": 2}),
        (["$11.92"] * 4, {"$11.92": 4}),
        (
            ["25/03/2024 10:00", "02/03/2024 23:59", "", "25/03/2024 11:00"],
            {"2024-03-02": 1, "2024-03-25": 2, "(missing)": 1},
        ),
        (
            [1709337600, 1709337599, 1709337601, 1709251200],
            {"2024-03-01": 2, "2024-03-02": 2},
        ),
        (pd.Categorical(["2024-03-01T23:30-02:00"] * 4), {"2024-03-02": 4}),
        ([14102100, 14102123, 14102200, 14102201], {"2014-10-21": 2, "2014-10-22": 2}),
        ([1100000000, 2100000000] * 2, {"1100000000": 2, "2100000000": 2}),
    ],
)
def test_slices_of_a_column_that_the_model_does_not_know(cells, expected):
    found = evaluate(fit(features=["site"]), TODAY[:4].assign(x=cells), by="X")["by"]
    assert [(name, each["rows"]) for name, each in found.items()] == list(expected.items())


def test_days_are_spelled_as_in_training():
    model = fit(roles={"time": "time:day-first"})
    assert list(evaluate(model, TODAY.assign(time="03/04/2024"), by="Time")["by"]) == ["2024-04-03"]


def test_group_auc_agrees_with_scikit_learn(model):
    frame = TODAY.assign(request=(TODAY.request // 3).where(TODAY.request > 5))
    rows = expand_impressions(model, frame)
    p = model.predict_proba(rows)
    areas = [mean_auc(g, p[g.index]) for _, g in rows.groupby("request") if g.y.nunique() > 1]
    result = evaluate(model, in_batches(frame), group="request")
    assert (result["group_auc"], result["groups"]) == (pytest.approx(np.mean(areas)), len(areas))


def test_groups_with_one_label_have_no_auc():
    for column in ("click", "none"):
        result = evaluate(fit(), TODAY.assign(none=None), group=column, against=fit("l1"))
        assert (result["group_auc"], result["groups"]) == (None, 0)


def test_what_cannot_be_evaluated_is_refused():
    model = fit()
    many = pd.concat([TODAY[["click", *FEATURES]]] * 17).assign(id=np.arange(10_200))
    for data, options, message in [
        (many, {"by": "id"}, "more than the 10,000 values that `by=` can list"),
        (TODAY, {"by": "sight"}, "missing column 'sight'"),
        (TODAY, {"group": "sight"}, "missing column 'sight'"),
        (TODAY, {"group": "tags"}, "column 'tags' holds lists"),
        (TODAY.assign(id=2.0**60), {"group": "id"}, "row 0: column 'id' .* rounded number"),
        (TODAY.assign(day="03/04/2020"), {"by": "day"}, "row 0: column 'day' .* two ways"),
        (TODAY, {"against": fit("classes")}, "`against=` has 'buy', 'cart', 'view'"),
        (many, {"against": fit("offset")}, "missing column 'prior'"),
        (TODAY[:0], {"by": "site"}, "there are no rows"),
        (TODAY[:0], {"group": "site"}, "there are no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate(model, data, **options)
    with pytest.raises(TypeError, match="the name of one column"):
        evaluate(model, TODAY, by=["site", "ad"])


def test_a_line_of_totals_is_left_out_as_in_training(tmp_path):
    report = TODAY.groupby("ad", as_index=False)[["clicks", "shown"]].sum()
    model = train(report, label="clicks", impressions="shown", C=1)
    path = tmp_path / "report.csv"
    path.write_text(
        f"{report.to_csv(index=False)}Total,{report.clicks.sum()},{report.shown.sum()}\n"
    )
    with pytest.warns(UserWarning, match="total"):
        assert evaluate(model, path, by="ad") == evaluate(model, report, by="ad")


def test_a_column_that_can_no_longer_be_read_is_an_error():
    with pytest.raises(ValueError, match=r"column 'price' .* nearly all"):
        evaluate(fit(), TODAY.assign(price="free"))
