"""The report, the text and the notebook tables."""

import json
import re
import shlex
from datetime import UTC, datetime
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import clicklogit
from clicklogit import evaluate, train
from clicklogit.cli import main
from tests.evaluate.logs import (
    FEATURES,
    HOSTILE,
    PAST,
    TODAY,
    fit,
    in_batches,
    keep_terms,
)


@pytest.fixture
def figures(monkeypatch):
    """The figures of the reports that a test writes. They are not drawn, which is slow."""
    saved = []
    monkeypatch.setattr(
        "matplotlib.figure.Figure.savefig", lambda self, *_, **__: saved.append(self)
    )
    return saved


def test_a_curve_is_the_change_in_log_odds(tmp_path, figures):
    model, prices = fit(), [0.5, 1.5, 2.5, 3.5]
    today = pd.concat([TODAY[["click", *FEATURES]]] * 70)  # more rows than a curve samples
    today["price"] = np.resize(prices, len(today))
    evaluate(model, iter([today[:30_000], today[30_000:]]), report=tmp_path / "r.html")
    (axes,) = (figure.axes[0] for figure in figures if figure.axes[0].get_ylabel() == "log odds")
    numbers, effects = axes.lines[0].get_data()
    assert numbers.tolist() == prices
    scores = logit(model.predict_proba(TODAY.loc[[0] * 4].assign(price=prices))[:, 1])
    assert np.diff(effects) == pytest.approx(np.diff(scores))
    assert effects == pytest.approx(scores - scores.mean(), abs=0.02)


def test_the_report_shades_the_slices_that_are_off(tmp_path, figures):
    today = TODAY.assign(click=TODAY.click.where(TODAY.site != "shop", 0))
    evaluate(fit(), today, report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8").partition("By slice")[2]
    assert re.findall(r"<tr style=.*?><td.*?>(.*?)<", page) == ["shop"]


def test_shading_counts_the_impressions_of_a_row_and_not_its_weight(tmp_path, figures):
    past = pd.DataFrame({"site": ["news", "shop"], "clicks": 1000, "shown": 10_000, "weight": 1})
    model = train(past, label="clicks", impressions="shown", weight="weight", C=1)
    today = past.assign(clicks=[1500, 3], shown=[10_000, 20], weight=[1, 500])
    evaluate(model, today, by="site", report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8").partition("By slice")[2]
    assert re.findall(r"<tr style=.*?><td.*?>(.*?)<", page) == ["news"]


def test_every_kind_of_model_is_shown_and_reported(model, tmp_path, figures):
    result = evaluate(model, in_batches(TODAY), report=tmp_path / "r.html")
    assert result == evaluate(model, in_batches(TODAY))
    page = (tmp_path / "r.html").read_text("utf-8")
    assert f"{result['log_loss']:.4f}" in page and "2024-03-01 to 2024-03-05 (column time)" in page
    for shown in (page, model._repr_html_(), model.recipe._repr_html_()):
        assert all(f">{term.name}<" in shown for term in model.recipe.terms)


def test_a_report_needs_no_more_of_the_data_than_the_metrics_do(tmp_path, figures):
    model, path = keep_terms(fit(), "site", "price[fine]"), tmp_path / "r.html"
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


def test_the_report_has_what_a_review_needs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TODAY.drop(columns="tags").to_csv("today.csv", index=False)
    fit().save("model.clk")
    fit(features=["ad"]).save("live.clk")
    before = datetime.now(UTC)
    command = "evaluate model.clk today.csv --against live.clk --group request --report review.html"
    assert main(shlex.split(command)) == 0
    assert "This model is better" in capsys.readouterr().out
    text = unescape(re.sub("<[^>]*>", " ", Path("review.html").read_text("utf-8")))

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
