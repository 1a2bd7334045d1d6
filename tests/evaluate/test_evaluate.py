"""Slices, groups, comparisons, unseen values and explanations, against pandas and scikit-learn."""

import json
import re
import shlex
from dataclasses import replace
from datetime import UTC, datetime
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import scipy.stats
from scipy.special import expit, logit, softmax
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import log_loss, roc_auc_score

import clicklogit
from clicklogit import ClickModel, evaluate, train
from clicklogit._evaluate import importance, slices
from clicklogit._evaluate.inspect import Survey
from clicklogit._glm.model import Model
from clicklogit._io import Reader
from clicklogit._model.predict import request_columns
from clicklogit.cli import main

TESTS = Path(__file__).parent.parent
HOSTILE = "<b>$x$\x1b[2J"
SITES = np.array(["news", "shop", "mail", HOSTILE])
FEATURES = ["site", "ad", "price", "time"]


def log(n_rows, seed, n_ads=30):
    rng = np.random.default_rng(seed)
    site, ad = rng.integers(0, 4, n_rows), rng.integers(0, n_ads, n_rows)
    price, shown = rng.lognormal(size=n_rows).round(3), rng.integers(1, 5, n_rows)
    chance = expit(0.9 * site - 2 + 0.3 * np.sin(ad) - 0.5 * np.log(price))
    click = (rng.random(n_rows) < chance).astype(int)
    return pd.DataFrame(
        {
            "click": click,
            "site": SITES[site],
            "ad": [f"ad{k}" for k in ad],
            "price": price,
            "time": pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(n_rows) * 601, "s"),
            "request": rng.integers(0, n_rows // 6, n_rows),
            "tags": [[f"t{k}" for k in rng.integers(0, n_ads, n)] for n in shown - 1],
            "title": [f"Buy w{k} buy" for k in ad],
            "weight": rng.integers(0, 4, n_rows) / 2,
            "shown": shown,
            "clicks": rng.binomial(shown, chance),
            "prior": rng.normal(size=n_rows) / 4,
            "action": np.array(["view", "cart", "buy"])[click + (rng.random(n_rows) < chance)],
        }
    )


PAST, TODAY = log(1500, 0), log(600, 1, n_ads=36)
KINDS = {
    "exact": {"crosses": "site:ad"},
    "hashed": {"bits": 5, "crosses": "site:ad"},
    "stream": {"solver": "ftrl"},
    "l1": {"l1_ratio": 1, "C": 0.1},
    "lists": {"roles": {"title": "tokens"}, "crosses": "site:tags"},
    "offset": {"offset": "prior"},
    "weights": {"weight": "weight"},
    "impressions": {"label": "clicks", "impressions": "shown", "weight": "weight"},
    "classes": {"label": "action"},
}


def trained(kind=None, features=FEATURES, **options):
    options = {"label": "click", "C": 1} | KINDS.get(kind, {}) | options
    special = [options[k] for k in ("label", "offset", "weight", "impressions") if k in options]
    return train(PAST[features + special + ["tags", "title"] * (kind == "lists")], **options)


def only(model, *terms):
    """The model with some of its keyed terms."""
    n_linear = len(model.recipe.linear)
    recipe = replace(model.recipe, terms=tuple(t for t in model.recipe.keyed if t.name in terms))
    weights = Model(model.model.coef[n_linear:], model.model.intercept)
    return replace(model, recipe=recipe, model=weights)


@pytest.fixture(scope="module", params=[*KINDS, "empty"])
def model(request):
    return only(trained()) if request.param == "empty" else trained(request.param)


def pieces(frame):
    """Several batches, so that slices and groups span them."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return iter([table.slice(start, 170) for start in range(0, len(frame), 170)])


def impressions(model, frame):
    """A row for each impression, with its class's number `y` and its weight `w`."""
    frame = frame.reset_index(drop=True)
    if model.impressions:
        frame = frame.loc[frame.index.repeat(frame.shown)]
        y = (frame.groupby(level=0).cumcount() < frame.clicks).astype(int)
    else:
        y = frame[model.label].map(model.classes.index)
    frame = frame.assign(y=y.to_numpy(), w=frame.weight if model.weight else 1.0)
    return frame[frame.w > 0].reset_index(drop=True)


def area(rows, probabilities):
    present = sorted(set(rows.y))
    return np.mean(
        [roc_auc_score(rows.y == k, probabilities[:, k], sample_weight=rows.w) for k in present]
    )


def row_losses(model, rows):
    return -np.log(model.predict_proba(rows)[np.arange(len(rows)), rows.y])


@pytest.mark.parametrize("by", ["site", "time", "tags"])
def test_each_slice_agrees_with_scikit_learn(model, by, monkeypatch):
    monkeypatch.setattr(slices, "_WAITING_CELLS", 500)
    found = evaluate(model, pieces(TODAY), by=by)["by"]
    names = {
        "site": TODAY.site,
        "time": TODAY.time.dt.strftime("%Y-%m-%d"),
        "tags": TODAY.tags.map(set).explode().dropna(),
    }[by]
    assert set(found) == set(names)
    for name in list(found)[:3]:
        own = TODAY.loc[names.index[names == name]]
        rows = impressions(model, own)
        p = model.predict_proba(rows)
        loss = log_loss(rows.y, p, sample_weight=rows.w, labels=range(len(model.classes)))
        assert found[name]["rows"] == len(own)
        assert found[name]["log_loss"] == pytest.approx(loss)
        assert found[name]["auc"] == pytest.approx(area(rows, p))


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
    found = evaluate(trained(features=["site"]), TODAY[:4].assign(x=cells), by="X")["by"]
    assert [(name, each["rows"]) for name, each in found.items()] == list(expected.items())


def test_days_are_spelled_as_in_training():
    model = trained(roles={"time": "time:day-first"})
    assert list(evaluate(model, TODAY.assign(time="03/04/2024"), by="Time")["by"]) == ["2024-04-03"]


def test_group_auc_agrees_with_scikit_learn(model):
    frame = TODAY.assign(request=(TODAY.request // 3).where(TODAY.request > 5))
    rows = impressions(model, frame)
    p = model.predict_proba(rows)
    areas = [area(g, p[g.index]) for _, g in rows.groupby("request") if g.y.nunique() > 1]
    result = evaluate(model, pieces(frame), group="request")
    assert (result["group_auc"], result["groups"]) == (pytest.approx(np.mean(areas)), len(areas))


def test_groups_with_one_label_have_no_auc():
    for column in ("click", "none"):
        result = evaluate(trained(), TODAY.assign(none=None), group=column, against=trained("l1"))
        assert (result["group_auc"], result["groups"]) == (None, 0)


@pytest.mark.parametrize("group", [None, "request"])
def test_the_interval_is_the_sandwich_estimate(model, group):
    other = trained(features=["ad"], label="action" if model.label == "action" else "click")
    rows = impressions(model, TODAY)
    difference = row_losses(model, rows) - row_losses(other, rows)
    mean = np.average(difference, weights=rows.w)
    residuals = (rows.w * (difference - mean)).groupby(rows[group] if group else rows.index).sum()
    error = residuals.std() * len(residuals) ** 0.5 / rows.w.sum()
    result = evaluate(model, pieces(TODAY), against=other, group=group, by="site")
    assert result["against"]["log_loss_difference"] == pytest.approx(mean)
    expected = scipy.stats.t.interval(0.95, len(residuals) - 1, mean, error)
    assert result["against"]["interval"] == pytest.approx(expected)
    news = rows.site == "news"
    assert result["by"]["news"]["log_loss_difference"] == pytest.approx(
        np.average(difference[news], weights=rows.w[news])
    )


def test_a_comparison_is_a_paired_t_test_that_copies_within_groups_do_not_narrow(tmp_path):
    model, other = trained(features=["site"]), trained("offset")
    other.save(tmp_path / "other.clk")
    rows = impressions(model, TODAY).drop(columns="tags")
    expected = scipy.stats.ttest_rel(row_losses(model, rows), row_losses(other, rows))
    pd.concat([rows.assign(request=rows.index)] * 5).to_csv(tmp_path / "five.csv", index=False)
    result = evaluate(model, tmp_path / "five.csv", against=tmp_path / "other.clk", group="request")
    assert result["against"]["interval"] == pytest.approx(tuple(expected.confidence_interval()))
    assert evaluate(model, TODAY, against=model)["against"]["interval"] == [0, 0]
    assert evaluate(model, TODAY[:1], against=other)["against"]["interval"] is None


def test_classes_in_another_order_are_matched():
    turned = trained("classes", classes=["view", "buy", "cart"])
    result = evaluate(trained("classes"), TODAY, against=turned)
    assert result["against"]["log_loss_difference"] == pytest.approx(0, abs=1e-4)


def test_what_cannot_be_judged_is_refused():
    model = trained()
    many = pd.concat([TODAY[["click", *FEATURES]]] * 17).assign(id=np.arange(10_200))
    for data, options, message in [
        (many, {"by": "id"}, "more than the 10,000 values that `by=` can list"),
        (TODAY, {"by": "sight"}, "missing column 'sight'"),
        (TODAY, {"group": "sight"}, "missing column 'sight'"),
        (TODAY, {"group": "tags"}, "column 'tags' holds lists"),
        (TODAY.assign(id=2.0**60), {"group": "id"}, "row 0: column 'id' .* rounded number"),
        (TODAY.assign(day="03/04/2020"), {"by": "day"}, "row 0: column 'day' .* two ways"),
        (TODAY, {"against": trained("classes")}, "`against=` has 'buy', 'cart', 'view'"),
        (many, {"against": trained("offset")}, "missing column 'prior'"),
        (TODAY[:0], {"by": "site"}, "there are no rows"),
        (TODAY[:0], {"group": "site"}, "there are no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate(model, data, **options)
    with pytest.raises(TypeError, match="the name of one column"):
        evaluate(model, TODAY, by=["site", "ad"])


@pytest.mark.parametrize("kind", ["exact", "stream", "classes", "weights"])
def test_unseen_values_are_counted(kind):
    today = TODAY.assign(
        site=TODAY.site.replace({"news": "News", "mail": None}),
        price=TODAY.price.where(TODAY.index % 10 > 0),
    )
    result = evaluate(trained(kind), pieces(today))
    expected = {name: (~today[name].isin(PAST[name])).mean() for name in ("site", "ad")}
    assert min(expected.values()) > 0.1
    assert result["unseen"] == pytest.approx(expected | {"price": 0.1, "time": 0})
    assert ("unseen_note" in result) == (kind == "stream")


def test_a_row_with_one_new_item_is_unseen():
    unseen = evaluate(trained("lists"), TODAY)["unseen"]
    known = set(PAST.tags.explode())
    assert unseen["tags"] == pytest.approx(np.mean([not known >= set(t) for t in TODAY.tags]))
    assert unseen["title"] == pytest.approx((~TODAY.title.isin(PAST.title)).mean())


def test_unseen_says_what_a_model_cannot_tell():
    result = evaluate(trained(min_count=50, roles={"price": "linear"}), TODAY)
    rare = TODAY.ad.map(PAST.ad.value_counts()).fillna(0) < 50
    assert result["unseen"]["ad"] == pytest.approx(rare.mean())
    assert result["unseen"]["price"] is None and "under 50 training rows" in result["unseen_note"]

    result = evaluate(trained("l1"), PAST)
    assert result["unseen"]["ad"] > 0 and "L1" in result["unseen_note"]

    today = TODAY.assign(site=TODAY.site.replace({"news": "News"}))
    result = evaluate(only(trained("exact"), "site", "site:ad"), pieces(today))
    known = (today.site + today.ad).isin(PAST.site + PAST.ad)
    new_ads = (~today.ad.isin(PAST.ad)).mean()
    assert result["unseen"]["ad"] == pytest.approx(new_ads) and (~known).mean() > new_ads + 0.1
    assert "For 'ad', used only in crosses" in result["unseen_note"]


def test_a_model_from_an_estimator_is_judged_and_ranked():
    encoder = clicklogit.FeatureEncoder().fit(PAST[["site", "ad"]])
    estimator = clicklogit.LogisticRegression().fit(encoder.transform(PAST), PAST.click)
    model = ClickModel.from_estimator(encoder, estimator)
    unseen = evaluate(model, TODAY, label="click")["unseen"]
    assert unseen == pytest.approx({"site": 0, "ad": (~TODAY.ad.isin(PAST.ad)).mean()})
    assert "inspect it with data" in str(clicklogit.inspect(model))
    assert [each.name for each in clicklogit.inspect(model, TODAY).terms] == ["site", "ad"]


def probabilities_of(model, parts):
    if len(model.classes) == 2:
        return expit(sum(parts.values()))
    return softmax([sum(parts[name].values()) for name in model.classes])


def test_the_parts_add_up(model):
    frame = TODAY[:12].assign(site=[None, *TODAY.site[1:12]])
    for row, expected in zip(frame.to_dict("records"), model.predict_proba(frame), strict=True):
        found = probabilities_of(model, model.explain(row))
        assert found == pytest.approx(expected if len(expected) > 2 else expected[1], abs=1e-9)


def test_the_parts_are_scikit_learns_coefficients():
    from sklearn.linear_model import LogisticRegression

    ones = pd.get_dummies(PAST[["site", "ad"]], prefix_sep="=")
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(ones, PAST.click)
    weights = dict(zip(ones, expected.coef_[0], strict=True))
    model = trained(features=["site", "ad"], tol=1e-9)
    parts = model.explain({"Site": "news", "ad": "ad3"})
    assert list(parts) == ["intercept", "site=news", "ad=ad3"]
    assert list(parts.values()) == pytest.approx(
        [expected.intercept_[0], weights["site=news"], weights["ad=ad3"]], abs=1e-3
    )
    assert list(model.explain({"site": "news", "ad": "new"})) == ["intercept", "site=news"]
    with pytest.raises(ValueError, match="missing column 'ad'"):
        model.explain({"site": "news"})

    found = clicklogit.inspect(model).terms, clicklogit.inspect(model, pieces(TODAY)).terms
    for frame, terms in zip((PAST, TODAY), found, strict=True):
        spreads = {
            name: (f"{name}=" + frame[name]).map(weights).fillna(0).std(ddof=0)
            for name in ("site", "ad")
        }
        assert [each.name for each in terms] == ["site", "ad"]
        assert {each.name: each.importance for each in terms} == pytest.approx(spreads, abs=1e-3)


def test_a_curve_is_the_change_in_log_odds(monkeypatch):
    monkeypatch.setattr(importance, "_SAMPLE_ROWS", 200)
    model, today = trained(), TODAY.assign(price=TODAY.index % 4 + 0.5)
    survey = Survey(model)
    with Reader(pieces(today), request_columns(model)) as rows:
        for batch in rows.batches():
            survey.add(batch)
    (curve,) = survey.curves()
    assert curve.numbers.tolist() == [0.5, 1.5, 2.5, 3.5]
    scores = logit(model.predict_proba(TODAY.loc[[0] * 4].assign(price=curve.numbers))[:, 1])
    assert np.diff(curve.parts[:, 0]) == pytest.approx(np.diff(scores))
    assert curve.parts[:, 0] == pytest.approx(scores - scores.mean(), abs=0.1)


def test_the_report_shades_the_slices_that_are_off(tmp_path):
    today = TODAY.assign(click=TODAY.click.where(TODAY.site != "shop", 0))
    evaluate(trained(), today, report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8").partition("By slice")[2]
    assert re.findall(r"<tr style=.*?><td.*?>(.*?)<", page) == ["shop"]


@pytest.mark.parametrize("name", ["batch", "ftrl", "sgd"])
def test_version_1_files_are_judged_and_explained(name, tmp_path):
    model = clicklogit.load(TESTS / "version1" / f"{name}.clk")
    frame = pd.read_csv(TESTS / "version1" / "predictions.csv", dtype=str, keep_default_na=False)
    for row in frame.to_dict("records")[:10]:
        found = np.atleast_1d(probabilities_of(model, model.explain(row)))
        assert found[len(found) > 1 :][0] == pytest.approx(float(row[name]))
    frame["click"] = np.resize(model.classes, len(frame))
    result = evaluate(model, frame, by="at", report=tmp_path / "r.html" if name == "sgd" else None)
    assert set(result["by"]) == set(frame["at"].str[:10])
    assert name != "sgd" or set(result["unseen"].values()) == {0}
    assert clicklogit.inspect(model, frame).terms[0].importance > 0


def test_numbered_features_are_judged_and_explained(tmp_path):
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


def test_every_kind_of_model_is_shown_and_reported(model, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # the slow part
    result = evaluate(model, pieces(TODAY), report=tmp_path / "r.html")
    assert result == evaluate(model, pieces(TODAY))
    page = (tmp_path / "r.html").read_text("utf-8")
    assert f"{result['log_loss']:.4f}" in page and "2024-03-01 to 2024-03-05 (column time)" in page
    for shown in (page, model._repr_html_(), model.recipe._repr_html_()):
        assert all(f">{term.name}<" in shown for term in model.recipe.terms)


def test_a_report_needs_no_more_of_the_data_than_the_measures_do(tmp_path):
    model, path = only(trained(), "site", "price[fine]"), tmp_path / "r.html"
    TODAY.to_csv(tmp_path / "today.csv")
    huge = np.resize([np.inf, 1.7e308, -1e308, 0, 1e-300, 1], len(TODAY))
    for data, dated in [
        (tmp_path / "today.csv", True),
        (TODAY.drop(columns="time").assign(unread=[{"a": 1}] * len(TODAY)), False),
        (TODAY.assign(time="03/04/2020", price=huge), False),
    ]:
        assert evaluate(model, data, report=path) == evaluate(model, data)
        assert ("Over time" in path.read_text("utf-8")) == dated


def test_users_text_stays_text(tmp_path, capsys):
    def named(frame):
        columns = {"site": HOSTILE, "price": HOSTILE + "2", "request": HOSTILE + "3"}
        return frame[["site", "price", "request"]].rename(columns=columns).assign(y=frame.action)

    past, today = (named(each).replace({"y": {"buy": HOSTILE}}) for each in (PAST, TODAY))
    model, path = train(past, label="y", C=1, ignore=[HOSTILE + "3"]), tmp_path / "<b>.clk"
    model.save(path)
    today.replace({HOSTILE: {"news": "new"}}).to_csv(data := tmp_path / "<b>.csv", index=False)
    flags = ["--by", HOSTILE, "--group", HOSTILE + "3", "--against", path]
    arguments = ["evaluate", path, data, *flags, "--report", tmp_path / "r.html"]
    assert main(list(map(str, arguments))) == main(["inspect", str(path), "--data", str(data)]) == 0
    assert "\x1b" not in capsys.readouterr().out
    shown = (model, model.recipe, clicklogit.inspect(model, today))
    for html in [(tmp_path / "r.html").read_text("utf-8"), *(x._repr_html_() for x in shown)]:
        assert "&lt;b&gt;$x$\\x1b[2J" in html and "<b>$" not in html and "<b>." not in html
        assert "\x1b" not in html


def test_the_manual_runs_and_its_report_has_what_a_review_needs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TODAY.drop(columns="tags").to_csv("today.csv", index=False)
    trained().save("model.clk")
    trained(features=["ad"]).save("live.clk")
    manual, before = (
        (TESTS.parent / "docs" / "judging.md").read_text("utf-8"),
        datetime.now(UTC),
    )
    for line in "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)).splitlines():
        assert main(shlex.split(line)[1:]) == 0
    assert "This model is better" in capsys.readouterr().out
    text = unescape(re.sub("<[^>]*>", " ", Path("review.html").read_text("utf-8")))
    for code in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(code, {})

    capsys.readouterr()
    assert (
        main(shlex.split("evaluate model.clk today.csv --json --by site --against live.clk")) == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert result == evaluate("model.clk", "today.csv", by="site", against="live.clk")
    news = TODAY[TODAY.site == "news"]
    assert re.search(rf"news +{len(news)} +{news.click.mean():.2%}", text)
    assert re.search(rf"ad +{(~TODAY.ad.isin(PAST.ad)).mean():.2%}", text)
    assert any(f"{day:%Y-%m-%d}" in text for day in (before, datetime.now(UTC)))
    for part in ("model.clk", "live.clk", "today.csv", "is better", "by day", "Numeric columns"):
        assert part in text
    with pytest.raises(ValueError, match="also an input"):
        evaluate("model.clk", "today.csv", against="live.clk", report="live.clk")
