"""A resumed stream reports its own run, and refuses what would ruin its model."""

import math
import os
import pickle
import re
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import clicklogit
from clicklogit import load, train
from clicklogit._model import file as model_file
from clicklogit.cli import main

FTRL = {"solver": "ftrl", "bits": 14}
LEARNED = "already learned"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def day(seed, n=3000, rate=0.1, sites=6):
    rng = np.random.default_rng(seed)
    site = rng.integers(0, sites, n)
    chance = rate * (0.5 + site % 2) if rate < 0.6 else rate
    return pd.DataFrame({"site": [f"s{k}" for k in site], "label": (rng.random(n) < chance) * 1})


def saved(model):
    model.save("saved.clk")
    return Path("saved.clk").read_bytes()


@pytest.mark.parametrize(
    "options", [{}, {"class_weight": {1: 4}}, {"negative_sample_rate": 0.2, "weight": "w"}]
)
def test_a_run_measures_its_own_rows_as_the_model_of_the_moment_scores_them(options):
    rows = day(1, 60, 0.3).assign(w=np.r_[np.ones(10), np.linspace(0.5, 2, 50)])
    ignore = [] if "weight" in options else ["w"]
    first = model = train(day(0, 300).assign(w=1.0), ignore=ignore, **FTRL, **options)
    served = []
    for k in range(len(rows)):
        served.append(model.predict_proba(rows[k : k + 1])[0, 1])
        model = train(rows[k : k + 1], resume=model)
    y, weights = rows["label"], rows["w"] if "weight" in options else np.ones(60)
    weights = weights / np.where(y, 1, options.get("negative_sample_rate", 1))
    resumed = train((rows[k : k + 10] for k in range(0, 60, 10)), resume=first)
    assert resumed.run["rows"] == 60
    assert resumed.run["log_loss"] == pytest.approx(log_loss(y, served, sample_weight=weights))
    assert resumed.run["auc"] == pytest.approx(
        roc_auc_score(y, served, sample_weight=weights), abs=0.002
    )
    assert resumed.run["calibration"] == pytest.approx(weights @ served / (weights @ y))
    assert resumed.summary["rows"] == resumed.summary["progressive"]["rows"] == 360
    assert saved(resumed) == saved(model)
    assert load("saved.clk").run is None


def test_a_run_of_several_classes_has_the_loss_that_the_solver_summed():
    model = train(day(0).assign(label=lambda f: f.label + (f.site == "s1")), **FTRL)
    assert model.run["log_loss"] == pytest.approx(model.summary["progressive"]["log_loss"])
    assert model.run["auc"] > 0.7


def test_the_command_prints_the_run_and_keeps_the_model_unless_forced(capsys):
    for name, rows in {"a": day(0), "b": day(1, 2000), "broken": day(2, rate=0)}.items():
        rows.to_csv(name, index=False)
    assert main(["train", "a", "--solver", "ftrl", "--model", "m", "-q"]) == 0
    run = train("b", resume="m").run
    resume = ["--resume", "m", "--model", "m"]
    assert main(["train", "b", *resume]) == 0
    printed = capsys.readouterr().out
    assert "2,000 rows of this run" in printed
    for title, name in [("log loss", "log_loss"), ("AUC", "auc"), ("calibration", "calibration")]:
        assert re.search(rf"  {title} +{run[name]:.4f}", printed)
    for name, cause in [("b", r"b, line \d+: .*already learned"), ("broken", "3,000 rows is 0%")]:
        before = Path("m").read_bytes()
        assert main(["train", name, *resume]) == 1
        assert re.search(f"{cause}.*--force", capsys.readouterr().err)
        assert Path("m").read_bytes() == before
        assert main(["train", name, *resume, "--force"]) == 0
    assert load("m").summary["rows"] == 10_000


@pytest.mark.parametrize("options", [{"weight": "w"}, {"impressions": "shown", "solver": "sgd"}])
def test_what_is_saved_does_not_depend_on_the_cuts(options):
    rng = np.random.default_rng(0)
    rows = day(0, 20_000, 0.3).assign(w=rng.random(20_000), shown=rng.integers(1, 9, 20_000))
    rows.loc[5000:7000, "w"] = 1
    options = FTRL | options | {"class_weight": {1: 1.7}}
    first = model = train(rows[:500], **options)
    for start, stop in [(500, 501), (501, 5000), (5000, 7000), (7000, 8192), (8192, None)]:
        model.save("m")
        model = train(rows[start:stop], resume="m")
    assert saved(model) == saved(train(rows[500:], resume=first))
    weights = rows["w"] if "weight" in options else 1
    shown = 1 if "weight" in options else rows["shown"]
    wanted = [((shown - rows.label) * weights).sum(), 1.7 * (rows.label * weights).sum()]
    assert model.summary["class_totals"] == pytest.approx(wanted)


def test_learned_rows_are_known_in_any_form():
    days = [day(k).assign(bid=np.random.default_rng(k).random(3000).round(3)) for k in range(4)]
    days[1].to_csv("day.csv", index=False)
    model = train(days[2], resume=train("day.csv", resume=train(days[0], **FTRL)))
    days[1].to_csv("other.tsv.gz", index=False, sep="\t")
    days[1][["bid", "label", "site"]].to_parquet("day.parquet")
    inside = pd.concat([days[3][:1000], days[0][1500:1900], days[3][1000:]])
    overlap = pd.concat([days[2][-300:], days[3]])
    for again in ["day.csv", "other.tsv.gz", "day.parquet", iter([days[1]]), inside, overlap]:
        with pytest.raises(ValueError, match=LEARNED):
            train(again, resume=model)
    assert train(days[3], resume=model).summary["rows"] == 12_000
    assert train(days[3].assign(label=days[2].label), resume=model).summary["rows"] == 12_000


def visits(seed, n=4000, users=3000):
    return day(seed, n, 0.2).assign(user=np.random.default_rng([seed, 1]).integers(0, users, n))


def test_learned_rows_are_known_in_any_order():
    model = train(visits(0), solver="ftrl")
    for k in range(1, 6):
        model = train(visits(k), resume=model)
    late_arrivals = pd.concat([visits(5), visits(6, 100)])
    for again in [visits(5), visits(0), pd.concat([visits(2), visits(3)]), late_arrivals]:
        with pytest.raises(ValueError, match="already learned these rows, in another order"):
            train(again.sample(frac=1, random_state=0), resume=model)
    assert train(visits(0).sample(frac=1), resume=model, force=True).summary["rows"] == 28_000


def test_a_saved_stream_gives_no_training_row_away():
    """Whoever tries every row that could be must find about as many false ones as true."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame({name: rng.integers(0, 60, 3000).astype(str) for name in "abc"})
    roles = dict.fromkeys("abc", "category")
    model = train(log.assign(label=rng.integers(0, 2, 3000)), solver="ftrl", roles=roles)
    assert (np.diff(model.stream["typical"]) >= 0).all()
    assert model.seen_rows["events"].max() < 2**16
    short_hashes = model.seen_rows["clicks"]
    possible = 2**13 * np.log2(short_hashes.max() / short_hashes.min())
    assert len(short_hashes) / possible > 0.005  # of 216,000 rows, a thousand match by chance


def week(broken=None, share=0.0, n_days=4):
    """Days in no order, of which one may have lost all its clicks but a `share`."""
    days = []
    for k in range(n_days):
        rows = day(k, 4000)
        seconds = np.random.default_rng(k).integers(0, 86_400, 4000)
        rows["at"] = pd.Timestamp(2024, 3, 1 + k) + pd.to_timedelta(seconds, "s")
        if k == broken:
            rows["label"] *= np.arange(4000) < 4000 * share
        days.append(rows)
    return days


def test_a_batch_fit_refuses_latest_rows_without_clicks():
    days = week(broken=3)
    for k, rows in enumerate(days):
        rows.drop(columns="at").to_csv(f"day_{k}.csv", index=False)
    for data in (pd.concat(days).sample(frac=1, random_state=0), "day_*.csv"):
        for options in ({}, {"C": 1}):
            with pytest.raises(ValueError, match=r"the last [\d,]+ rows is 0%.*`force=`"):
                train(data, **options)
        assert train(data, C=1, force=True).summary["rows"] == 16_000
    # One file without a time may well end in non-clicks that were sampled and appended.
    assert train(pd.concat(days).drop(columns="at"), C=1).summary["rows"] == 16_000


def test_a_refit_refuses_a_rate_beyond_belief():
    terms = train(week())
    assert train(week(n_days=20), terms_from=terms).summary["rows"] == 80_000
    for days, message in [
        (week(broken=19, n_days=20), r"the last [\d,]+ rows is 0%"),
        (week(broken=7, n_days=20), r"rows (28|29),\d+ to 3[12],\d+ of 80,000, .* same label"),
        (week(broken=0), r"rows 1 to [34],\d+ of"),
        (week(broken=3, share=0.1), r"the last 4,0\d\d rows is 1\.\d+%"),
        ([day(9, 20_000, 0.01)], "these 20,000 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            train(days, terms_from=terms)
    assert train(day(9, 20_000, 0.01), terms_from=terms, negative_sample_rate=0.5).summary["rows"]


def test_a_refit_does_not_save_over_another():
    train(day(0)).save("m")
    slow = train(day(1), terms_from="m")
    train(day(2), terms_from="m").save("m")
    with pytest.raises(ValueError, match="another job has changed m"):
        slow.save("m")


def test_learned_rows_of_libsvm_are_known():
    lines = [f"{y} {site[1:]}:1 9:0.1\n" for site, y in day(0).to_numpy()]
    Path("a.svm").write_text("".join(lines))
    Path("b.svm").write_text("1 70:2\n" + "".join(lines[1000:]))
    with pytest.raises(ValueError, match=LEARNED):
        train("b.svm", resume=train("a.svm", solver="ftrl"))


@pytest.mark.parametrize(("n", "rate"), [(200, 0.5), (300, 0.1), (20_000, 0.001)])
def test_a_day_with_few_clicks_is_known(n, rate):
    model = train(day(1, n, rate), resume=train(day(0, n, rate), **FTRL))
    with pytest.raises(ValueError, match=LEARNED):
        train(day(1, n, rate), resume=model)


def test_old_days_are_known_from_a_small_sample():
    model = train(day(0, 5000, 0.5), **FTRL)
    model = train(day(1, 400_000, 0.5), resume=model)
    changes = 200_000
    assert len(model.seen_rows["stretches"]) == pytest.approx(
        1024 * (1 + math.log(changes / 1024)), rel=0.1
    )
    with pytest.raises(ValueError, match=LEARNED):
        train(day(0, 5000, 0.5), resume=model)


def lists(seed, n=30_000, first=0.95):
    """Each list of two has one click, nearly always on its first place."""
    top = np.random.default_rng(seed).random(n // 2) < first
    return {"site": ["top", "low"] * (n // 2), "label": np.c_[top, ~top].ravel() * 1}


HONEST = {
    "no features": lambda k: day(k, 50_000, 0.5).assign(site="s"),
    "rare clicks": lambda k: day(k, 50_000, 0.002, 2),
    "sorted": lambda k: day(k, 20_000).sort_values("site"),
    "the same users": lambda k: day(k, 500, 0.004).assign(site=[f"u{j}" for j in range(500)]),
    "lists": lists,
    "a pattern": lambda k: lists(k, 3000, first=1),
    "few users": lambda k: visits(k, users=100),
    "more users": lambda k: visits(k, users=1000),
    "loyal users": lambda k: {
        "site": [f"u{j}" for j in np.random.default_rng(k).permutation(2000)],
        "label": np.random.default_rng(k + 99).random(2000)
        < np.where(np.random.default_rng(k).permutation(2000) % 2, 0.6, 0.05),
    },
    "tiny": lambda k: day(k, 3, 0.5, 1),
}


@pytest.mark.filterwarnings("ignore:column 'site' alone gives away")
@pytest.mark.parametrize("kind", HONEST)
def test_honest_days_pass(kind):
    model = train(HONEST[kind](0), **FTRL)
    for k in range(1, 8):
        model = train(HONEST[kind](k), resume=model)
    assert model.summary["rows"] == 8 * len(HONEST[kind](0)["label"])


@pytest.mark.parametrize("options", [{}, {"class_weight": {1: 10}}, {"negative_sample_rate": 0.1}])
def test_a_click_rate_must_be_believable(options):
    model = train(day(0, 20_000), **FTRL, **options)
    for rate in (0, 0.01, 0.55, 1):
        rows = day(1, 10_000, rate)
        with pytest.raises(ValueError, match=f"10,000 rows is {100 * rows.label.mean():.3g}%"):
            train(rows, resume=model)
    with pytest.raises(ValueError, match=r"the last [\d,]+ rows is 0%"):
        train([day(1), day(2), day(3, rate=0)], resume=model)
    for n, rate in [(10_000, 0.04), (10_000, 0.25), (100, 0), (4, 1)]:
        assert train(day(1, n, rate), resume=model).run["rows"] == n


def test_a_rate_may_drift_far_and_stay_where_it_was_forced():
    model = train(day(0, 100_000, 0.2), **FTRL)
    for k in range(1, 7):
        model = train(day(k, 20_000, 0.2 * 0.65**k), resume=model)
    with pytest.raises(ValueError, match="click rate"):
        train(day(7, 20_000, 0.95), resume=model)
    model = train(day(7, 20_000, 0.95), resume=model, force=True)
    train(day(8, 20_000, 0.95), resume=model)


def test_rates_are_of_impressions_and_weights_add_no_certainty():
    def counts(seed, rate):
        clicks = np.random.default_rng(seed).binomial(10_000, rate, 6)
        return {"site": list("abcdef"), "shown": [10_000] * 6, "label": clicks}

    model = train(counts(0, 0.02), impressions="shown", **FTRL)
    train(counts(1, 0.03), resume=model)
    with pytest.raises(ValueError, match="click rate"):
        train(counts(1, 0.002), resume=model)

    for weight in (1e-4, 1e4):
        model = train(day(0).assign(w=weight), weight="w", **FTRL)
        train(day(1, 30, 0).assign(w=weight), resume=model)
        with pytest.raises(ValueError, match="click rate"):
            train(day(1, 3000, 0).assign(w=weight), resume=model)


def test_of_several_classes_one_may_vanish_but_not_all():
    def labelled(seed, shares):
        labels = np.random.default_rng(seed).choice(["buy", "cart", "view"], 3000, p=shares)
        return day(seed).assign(label=labels)

    model = train(labelled(0, [0.05, 0.15, 0.8]), **FTRL)
    train(labelled(1, [0, 0.2, 0.8]), resume=model)
    with pytest.raises(ValueError, match="share not labelled 'view' of these 3,000 rows is 0%"):
        train(labelled(1, [0, 0, 1]), resume=model)


def test_a_stream_from_before_the_guards_gains_them():
    model = train(day(0), class_weight={1: 20}, learning_rate=0.1, **FTRL)
    state = {name: model.stream[name] for name in ("features", "state", "totals")}
    old = replace(model, stream=state, seen_rows=None)
    with pytest.raises(ValueError, match=f"against {100 * day(0).label.mean():.3g}%"):
        train(day(1, rate=0), resume=old)
    with pytest.raises(ValueError, match=LEARNED):
        train(day(1), resume=train(day(1), resume=old))


@pytest.mark.parametrize(
    ("group", "part"),
    [("stream", "sums"), ("stream", "sum_rows"), ("stream", "typical")]
    + [("seen_rows", part) for part in ("stretches", "events", "last_event", "clicks")],
)
def test_damaged_guards_are_reported(group, part):
    model = train(day(0), **FTRL)
    damaged = replace(model, **{group: getattr(model, group) | {part: np.zeros((2, 7))}})
    with pytest.raises(ValueError, match="damaged"):
        train(day(1), resume=damaged)


def test_a_job_does_not_save_over_another():
    train(day(0), **FTRL).save("m")
    os.symlink("m", "link")
    loaded = load("m")
    jobs = [train(day(1), resume="link"), train(day(2), resume=train(day(3), resume=loaded))]
    jobs.append(pickle.loads(pickle.dumps(jobs[0])))
    train(day(4), resume="m").save("m")
    for job in jobs:
        with pytest.raises(ValueError, match="another job has changed m"):
            job.save("m")
        job.save("elsewhere")
    assert load("m").summary["rows"] == 6000
    loaded.save("m")  # going back is the user's own choice
    for k in (5, 6):
        loaded = train(day(k), resume=loaded)
        loaded.save("m")
        loaded.save("m")
    assert load("m").summary["rows"] == 9000
    assert sorted(os.listdir()) == ["elsewhere", "link", "m"]


@pytest.mark.skipif(os.name == "nt", reason="needs flock")
def test_of_two_saves_at_once_one_fails(monkeypatch):
    train(day(0), **FTRL).save("m")
    slow, fast = (train(day(k, 1000 * k), resume="m") for k in (1, 2))
    write, errors = model_file.write_file, []

    def save_fast():
        try:
            fast.save("m")
        except ValueError as error:
            errors.append(str(error))

    def write_late(*arguments):
        monkeypatch.setattr(model_file, "write_file", write)
        other.start()
        other.join(0.3)
        return write(*arguments)

    other = threading.Thread(target=save_fast)
    monkeypatch.setattr(model_file, "write_file", write_late)
    slow.save("m")
    other.join()
    assert "another job" in errors[0]
    assert load("m").summary["rows"] == 4000


def test_any_option_in_force_may_be_repeated():
    def rows(seed):
        return day(seed).assign(ad=lambda f: f.site[::-1].to_numpy(), a=1, b=2)

    model = train(rows(0), solver="ftrl", ignore=["a", "b"], crosses="site:ad")
    wanted = saved(train(rows(1), resume=model))
    options = {k: v for k, v in vars(model.settings).items() if k not in ("threads", "verbose")}
    options |= {"max_iter": 1, "bits": 22, "min_count": 1, "label": "Label", "classes": ["0", "1"]}
    options |= {"class_weight": {1: 1}, "ignore": ["B", "a"], "crosses": ["ad:site"]}
    options["learning_rate"] = 0.1
    assert saved(train(rows(1), resume=model, roles={"site": "category"}, **options)) == wanted
    for change in [
        {"learning_rate": 7},
        {"bits": 20},
        {"roles": {"site": "tokens"}},
        {"crosses": "a:site"},
        {"weight": "a"},
        {"ignore": "Site"},
    ]:
        with pytest.raises(ValueError, match="but the model to resume was trained with"):
            train(rows(1), resume=model, **change)


def test_the_rate_that_a_stream_chose_may_be_repeated():
    model = train(day(0, 300_000), **FTRL)
    (rate,) = model.stream["rate"]
    assert saved(train(day(1), resume=model, learning_rate=rate)) == saved(
        train(day(1), resume=model)
    )
    with pytest.raises(ValueError, match=f"trained with {rate}"):
        train(day(1), resume=model, learning_rate=3 * rate)


@pytest.mark.parametrize("n", [2048, 3000, 4321, 6143, 7777])
def test_a_run_whose_last_quarter_has_no_clicks_is_refused(n):
    rows = day(1, n, 0.3)
    rows.loc[n - n // 4 :, "label"] = 0
    with pytest.raises(ValueError, match=r"the last [\d,]+ rows is 0%"):
        train(rows, resume=train(day(0, 2 * n + 1, 0.3), **FTRL))


def test_a_stream_takes_searched_terms_and_resumes():
    def rows(seed, n=6000):
        rng = np.random.default_rng(seed)
        a, b, noise = rng.integers(0, 4, (3, n))
        label = rng.random(n) < np.where((a + b) % 2, 0.7, 0.1)
        text = np.array(list("wxyz"))
        columns = {"a": text[a], "b": text[b], "noise": text[noise], "bid": rng.random(n)}
        return pd.DataFrame(columns | {"label": label * 1})

    train(rows(0)).save("terms.clk")
    source, options = load("terms.clk"), {"solver": "ftrl", "terms_from": "terms.clk"}
    for k in (1, 2):
        rows(k).to_parquet(f"{k}.parquet")
    train("1.parquet", **options).save("m")
    model = train("2.parquet", resume="m", **options)
    assert [term.name for term in model.recipe.terms] == [t.name for t in source.recipe.terms]
    assert saved(model) == saved(train("?.parquet", **options))
    # Only the cross tells anything, and the true log loss is the mean of two entropies.
    assert clicklogit.evaluate(model, rows(3))["log_loss"] == pytest.approx(0.468, abs=0.02)
    with pytest.raises(ValueError, match="other terms"):
        train(rows(2), resume=train(rows(1), **FTRL), terms_from=source)


def test_a_stream_imports_no_heavy_library():
    day(0).to_csv("a", index=False)
    day(1).to_csv("b", index=False)
    program = """
import sys
from clicklogit.cli import main
assert main("train a --solver ftrl --model m".split()) == 0
assert main("train b --resume m --model m".split()) == 0
assert not {"pandas", "scipy", "sklearn"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
