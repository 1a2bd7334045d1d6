import doctest
import gzip
import inspect
import io
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.optimize
import scipy.special
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

import clicklogit
from clicklogit._glm import cache
from clicklogit._io import source, text


def id_frame(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    site, ad = rng.integers(0, 8, n_rows), rng.zipf(1.5, n_rows) % 50
    click = rng.random(n_rows) < scipy.special.expit(np.sin(site) + np.cos(ad) - 1)
    names = {"site": np.char.add("s", site.astype(str)), "ad": np.char.add("a", ad.astype(str))}
    return pd.DataFrame({"label": click.astype(int), **names})


def one_hot(frame):
    return OneHotEncoder().fit_transform(frame[["site", "ad"]])


def peer(C, **options):
    return LogisticRegression(C=C, tol=1e-10, max_iter=10_000, **options)


def saved(model, tmp_path):
    model.save(tmp_path / "saved.clk")
    return (tmp_path / "saved.clk").read_bytes()


@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 3.0}])
def test_a_fit_with_weights_is_scikit_learns(class_weight):
    frame = id_frame(500).assign(w=np.arange(500) % 3)
    model = clicklogit.train(frame, weight="w", class_weight=class_weight, C=0.5, tol=1e-10)
    if class_weight == "balanced":  # older scikit-learn balances the counts, not the weights
        class_weight = (frame.w.sum() / 2 / frame.groupby("label").w.sum()).to_dict()
    expected = peer(0.5, class_weight=class_weight).fit(one_hot(frame), frame.label, frame.w)
    found = model.predict_proba(frame)
    np.testing.assert_allclose(found, expected.predict_proba(one_hot(frame)), atol=1e-4)
    loss = log_loss(frame.label, found, sample_weight=frame.w)
    assert clicklogit.evaluate(model, frame)["log_loss"] == pytest.approx(loss)
    assert model.summary["training"]["log_loss"] == pytest.approx(loss)


def test_impressions_are_the_rows_that_they_sum_up():
    frame = id_frame(800)
    summed = frame.groupby(["site", "ad"]).label.agg(clicks="sum", shown="size").reset_index()
    model = clicklogit.train(summed, label="clicks", impressions="shown", C=1, tol=1e-10)
    expected = peer(1).fit(one_hot(frame), frame.label).predict_proba(one_hot(frame))
    np.testing.assert_allclose(model.predict_proba(frame), expected, atol=1e-4)
    loss = clicklogit.evaluate(model, summed)["log_loss"]
    assert loss == pytest.approx(log_loss(frame.label, expected), 1e-4)
    unsummed = clicklogit.evaluate(model, frame, label="label", weighted=False)
    assert unsummed["log_loss"] == pytest.approx(loss)
    summed.loc[3, "clicks"] = 999
    with pytest.raises(ValueError, match="row 3, column 'clicks': 999 clicks are more than"):
        clicklogit.train(summed, label="clicks", impressions="shown")


def test_an_offset_is_used_in_training_and_in_scoring(tmp_path):
    frame = id_frame(300).assign(site="one", ad="one", prior=np.linspace(-2, 2, 300))
    frame.to_csv(tmp_path / "day.csv", index=False)
    model = clicklogit.train(tmp_path / "day.csv", offset="prior", C=1, tol=1e-12)
    shift = scipy.optimize.brentq(
        lambda b: (scipy.special.expit(frame.prior + b) - frame.label).sum(), -5, 5
    )
    found = clicklogit.predict(model, tmp_path / "day.csv")[:, 1]
    np.testing.assert_allclose(found, scipy.special.expit(frame.prior + shift), atol=1e-4)


@pytest.mark.parametrize("solver", ["auto", "ftrl"])
def test_a_log_with_sampled_negatives_predicts_the_full_traffic(solver):
    traffic = id_frame(20_000)
    log = traffic[(traffic.label == 1) | (traffic.index % 4 == 0)]
    model = clicklogit.train(log, negative_sample_rate=0.25, solver=solver)
    assert clicklogit.evaluate(model, traffic)["calibration"] == pytest.approx(1, abs=0.06)
    assert model.summary["held_out" if solver == "auto" else "progressive"]["log_loss"] < 0.65


def test_C_is_chosen_on_the_last_rows_and_all_are_refitted():
    frame = id_frame(1500)
    model, X = clicklogit.train(frame, search=False, tol=1e-8), one_hot(frame)

    def held_out_loss(C):
        fitted = peer(C).fit(X[:1200], frame.label[:1200])
        return log_loss(frame.label[1200:], fitted.predict_proba(X[1200:]))

    C, held_out = model.settings.C, model.summary["held_out"]
    assert held_out["rows"] == 300
    assert held_out["log_loss"] == pytest.approx(held_out_loss(C), abs=1e-4)
    assert held_out["log_loss"] < min(map(held_out_loss, np.logspace(-3, 2, 11))) + 1e-3
    expected = peer(C).fit(X, frame.label).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(frame), expected, atol=2e-3)


@pytest.mark.parametrize("ascending", [True, False])
def test_a_file_sorted_by_label_does_as_well(ascending):
    frame, later = id_frame(2000), id_frame(3000, 1)
    model = clicklogit.train(frame.sort_values("label", ascending=ascending, kind="stable"))
    assert model.summary["held_out"]["auc"] > 0.65
    expected = clicklogit.evaluate(clicklogit.train(frame), later)["log_loss"]
    assert clicklogit.evaluate(model, later)["log_loss"] == pytest.approx(expected, abs=0.003)


def test_too_few_rows_or_clicks_to_hold_out_still_train():
    for labels in [[0, 1], [0] * 99 + [1]]:
        model = clicklogit.train({"label": labels, "site": ["a"] * len(labels)})
        assert "held_out" not in model.summary
        assert model.predict_one({"site": "a"}) == pytest.approx(np.mean(labels), 0.05)
    with pytest.raises(ValueError, match="every label is '0'; a model needs two classes"):
        clicklogit.train({"label": [0, 0], "site": ["a", "b"]})


def test_files_tables_and_the_disk_cache_give_one_model(tmp_path, monkeypatch):
    frame = id_frame(600)
    frame[:5].to_csv(tmp_path / "day_1.csv", index=False)
    frame[5:].to_csv(tmp_path / "day_2.csv.gz", index=False)
    expected = clicklogit.train(frame.assign(junk=object()), ignore="junk").model.coef
    monkeypatch.setattr(cache, "MEMORY_BYTES", 100)
    for data in [tmp_path / "day_*", pl.DataFrame(frame.to_dict("list"))]:
        np.testing.assert_array_equal(clicklogit.train(data).model.coef, expected)


def test_rows_drawn_and_measured_in_blocks_give_the_same_figures(monkeypatch):
    frame = id_frame(600)
    expected = clicklogit.train(frame).summary["held_out"]
    monkeypatch.setattr("clicklogit._train.matrix._MEASURE_ROWS", 37)
    monkeypatch.setattr("clicklogit._train.dataset._DRAW_ROWS", 37)
    assert clicklogit.train(frame).summary["held_out"] == pytest.approx(expected, rel=1e-12)


def test_predictions_survive_short_writes():
    class Slow(io.BytesIO):
        def write(self, data):
            return super().write(data[:7])

    frame, out = id_frame(30), Slow()
    model = clicklogit.train(frame)
    clicklogit.write_predictions(model, frame, out)
    assert list(map(float, out.getvalue().split()[1:])) == model.predict_proba(frame)[:, 1].tolist()


def test_classes_keep_their_spelling_and_can_be_ordered():
    log = {"label": ["Click", "No click"] * 2, "site": ["a", "b"] * 2}
    assert clicklogit.train(log).classes == ("No click", "Click")
    assert clicklogit.train(log, classes=["Click", "No click"]).predict_one({"site": "a"}) < 0.5
    assert clicklogit.train(log | {"label": [True, False] * 2}).classes == (False, True)


def test_rare_values_are_dropped():
    frame = id_frame(400)
    counts = frame.ad.value_counts()
    model = clicklogit.train(frame, min_count=5, C=1, tol=1e-10)
    X = one_hot(frame)
    X = X[:, np.flatnonzero(X.sum(axis=0) >= 5)]
    assert (
        sum(term.size for term in model.recipe.terms) == 8 + (counts >= 5).sum() < 8 + len(counts)
    )
    expected = peer(1).fit(X, frame.label).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(frame), expected, atol=1e-4)


def test_libsvm_trains_and_scores_narrower_and_wider_files(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 5)), rng.choice([-1, 1], 200)
    dump_svmlight_file(X, y, str(tmp_path / "train.svm"))
    (tmp_path / "wide.svm").write_text("0 1:2 99:5\n")
    (tmp_path / "bare.svm").write_text("1:2\n")
    model = clicklogit.train(tmp_path / "train.svm", C=1, tol=1e-10)
    expected = peer(1).fit(X, y).predict_proba([[0, 2, 0, 0, 0]] * 2)
    found = clicklogit.predict(model, [tmp_path / "wide.svm", tmp_path / "bare.svm"])
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert clicklogit.inspect(model, tmp_path / "train.svm").strongest[0].rows == 200


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "ftrl", "crosses": ["site:ad"], "negative_sample_rate": 0.5, "l1_ratio": 0.5},
        {"solver": "sgd", "batch_size": 7, "class_weight": {1: 2}},
    ],
)
@pytest.mark.parametrize("first", [1, 10, 400])
def test_resuming_gives_the_bytes_of_one_run(tmp_path, options, first):
    frame = id_frame(900).assign(price=np.linspace(0.5, 90, 900))
    frame.loc[:9, "label"] = 0  # a short first file has one class, and other roles than the whole
    days = [tmp_path / f"day_{k}.csv" for k in range(3)]
    for day, rows in zip(days, [frame[:first], frame[first:500], frame[500:]], strict=True):
        rows.to_csv(day, index=False)
    expected = saved(clicklogit.train(days, n_jobs=1, **options), tmp_path)
    clicklogit.train(days[0], **options).save(tmp_path / "m.clk")
    clicklogit.train(days[1], resume=tmp_path / "m.clk").save(tmp_path / "m.clk")
    model = clicklogit.train(days[2], resume=tmp_path / "m.clk", **options)
    assert saved(model, tmp_path) == expected
    assert clicklogit.evaluate(model, frame)["auc"] > 0.6


@pytest.mark.parametrize("solver", ["ftrl", "sgd"])
def test_a_stream_of_libsvm_widens_as_it_goes(tmp_path, solver):
    days = [tmp_path / f"day_{k}.svm" for k in range(3)]
    for day, lines in zip(days, ["1 1:1\n", "-1 2:1 50:2\n" * 9, "1 70:1 1:1\n" * 9], strict=True):
        day.write_text(lines)
    model = clicklogit.train(days[1:], resume=clicklogit.train(days[0], solver=solver))
    assert np.sign(model.model.coef[[1, 50, 70], 0]).tolist() == [1, -1, 1]
    assert saved(model, tmp_path) == saved(clicklogit.train(days, solver=solver), tmp_path)


def test_a_stream_says_when_it_cannot_know_or_change_something():
    first, later = ({"label": [name] * 2, "site": [name] * 2} for name in ["view", "buy"])
    with pytest.raises(ValueError, match=r"every label read is 'view'.*`classes=`"):
        clicklogit.train(first, solver="ftrl")
    model = clicklogit.train(first, solver="ftrl", classes=["view", "cart", "buy"])
    assert clicklogit.train(later, resume=model).summary["class_totals"] == [2, 0, 2]
    with pytest.raises(ValueError, match="row 0, column 'label': the label 'exit' is not one of"):
        clicklogit.train(later | {"label": ["exit"] * 2}, resume=model)
    for change in [{"C": 5}, {"ignore": "site"}, {"solver": "sgd"}, {"class_weight": {"buy": 2}}]:
        with pytest.raises(ValueError, match="but the model to resume was trained with"):
            clicklogit.train(later, resume=model, **change)
    for options in [{"class_weight": "balanced"}, {"min_count": 2}]:
        with pytest.raises(ValueError, match="first"):
            clicklogit.train(id_frame(20), solver="sgd", **options)


def test_a_stream_holds_on_to_no_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "HEAD_BYTES", 10_000)
    monkeypatch.setattr(text, "BLOCK_BYTES", 10_000)
    id_frame(25_000).to_csv(tmp_path / "day.csv", index=False)
    peaks = []
    for days in [1, 1, 10]:
        tracemalloc.start()
        clicklogit.train([tmp_path / "day.csv"] * days, solver="ftrl", bits=10, n_jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize("name", ["train", "predict", "evaluate", "inspect", "read_libsvm"])
def test_the_docstrings_examples(name):
    failed, attempted = doctest.testmod(inspect.getmodule(getattr(clicklogit, name)))
    assert attempted and not failed


def split(path, n_rows, tmp_path):
    header, *lines = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
    for name, part in [("train.csv", lines[:n_rows]), ("test.csv", lines[n_rows:])]:
        (tmp_path / name).write_bytes(b"".join([header, *part]))
    return tmp_path / "train.csv", tmp_path / "test.csv"


def tuned(X, y, X_test, y_test):
    """scikit-learn's test loss, with C chosen on the last fifth of the training rows."""
    cut = len(y) * 4 // 5

    def loss(C, X, y, X_test, y_test):
        fitted = LogisticRegression(C=C, solver="newton-cg").fit(X, y)
        return log_loss(y_test, fitted.predict_proba(X_test))

    C = min(np.logspace(-2.5, 0.5, 7), key=lambda C: loss(C, X[:cut], y[:cut], X[cut:], y[cut:]))
    return loss(C, X, y, X_test, y_test)


@pytest.mark.parametrize(("crosses", "scikit_learns"), [((), 0.1583), ("all", 0.1460)])
def test_amazon_is_as_good_as_tuned_scikit_learn(data_dir, tmp_path, crosses, scikit_learns):
    train, test = split(data_dir / "clicks/amazon_access.csv.gz", 26_000, tmp_path)
    model = clicklogit.train(train, label="ACTION", crosses=crosses)
    assert clicklogit.evaluate(model, test)["log_loss"] < scikit_learns + 0.002


def test_avazu_is_as_good_as_tuned_scikit_learn(data_dir, tmp_path):
    paths = split(data_dir / "clicks/avazu_10k.csv.gz", 8000, tmp_path)
    train, test = (pd.read_csv(path, dtype=str).drop(columns="id") for path in paths)
    y, y_test = train.pop("click"), test.pop("click")
    encoder = OneHotEncoder(handle_unknown="ignore").fit(train)
    expected = tuned(encoder.transform(train), y, encoder.transform(test), y_test)
    model = clicklogit.train(paths[0], label="click")
    assert clicklogit.evaluate(model, paths[1])["log_loss"] < expected + 0.002
    unlabelled = data_dir / "clicks/avazu_unlabelled_1k.csv.gz"
    assert clicklogit.predict(model, unlabelled).shape == (1000, 2)


def test_ipinyou_is_as_good_as_tuned_scikit_learn(data_dir):
    train, test = (data_dir / f"libsvm/ipinyou_{part}.svm.gz" for part in ["train", "test"])
    (X, y), (X_test, y_test) = clicklogit.read_libsvm(train), clicklogit.read_libsvm(test)
    used = np.unique(X.indices)
    expected = tuned(X[:, used], y, X_test[:, used], y_test)
    assert clicklogit.evaluate(clicklogit.train(train), test)["log_loss"] < expected + 0.002


@pytest.mark.parametrize(
    ("name", "label", "n_rows", "least_auc"),
    [
        ("clicks/criteo_terabyte_1k.tsv", None, 1000, 0.9),
        ("clicks/open_bandit_men.csv.gz", "click", 10_000, 0.7),
        ("libsvm/a9a_train.svm.gz", None, 32_561, 0.9),
        ("libsvm/w8a.svm.gz", None, 49_749, 0.95),
        ("libsvm/news20_2k.svm.gz", None, 2000, 0.95),
        ("formats/heart_scale", None, 270, 0.9),
        ("formats/lightctr_50.ffm", None, 50, 0.9),
        ("formats/lightgbm_rank_100.svm", None, 100, 0.8),
    ],
)
def test_the_other_real_files_are_learned(data_dir, name, label, n_rows, least_auc):
    """A model whose rows had lost their features, or their labels, would score 0.5."""
    model = clicklogit.train(data_dir / name, label=label, C=0.01 if "news" in name else 1)
    result = clicklogit.evaluate(model, data_dir / name)
    assert result["rows"] == n_rows and result["auc"] > least_auc


@pytest.mark.parametrize("memory", [100, 10**6])
def test_libsvm_rows_of_ones_and_of_values_are_stacked_and_leave_no_file(
    monkeypatch, tmp_path, memory
):
    rng = np.random.default_rng(0)
    X, y = np.zeros((90, 9)), rng.integers(0, 2, 90)
    for k, (width, value) in enumerate([(4, 1), (9, 2.5), (6, 1)]):
        rows = slice(30 * k, 30 * k + 30)
        X[rows, :width] = value * (rng.random((30, width)) < 0.5)
        dump_svmlight_file(X[rows], y[rows], str(tmp_path / f"{k}.svm"))
    (tmp_path / "cache").mkdir()
    monkeypatch.setattr(cache, "MEMORY_BYTES", memory)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "cache"))
    model = clicklogit.train(tmp_path / "*.svm", C=1, tol=1e-10)
    np.testing.assert_allclose(model.model.coef.T, peer(1).fit(X, y).coef_, atol=1e-3)
    assert not list((tmp_path / "cache").iterdir())
