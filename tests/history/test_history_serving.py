"""Scoring from a history, and adding rows to it."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from history_reference import history_value
from sklearn.metrics import log_loss

import clicklogit
from clicklogit._evaluate import format_result, passes_gate
from clicklogit._features import FeatureBatch
from clicklogit.cli import main

DAY = pd.Timedelta(days=1)


def served_values(model, rows):
    batch = FeatureBatch.from_table(model.encoder, pa.Table.from_pandas(rows))
    cells = {transform.column: array for transform, array in batch.cells.items()}
    return pd.DataFrame({c.name: cells[c.name].to_numpy() for c in model.recipe.derived})


def check_against_reference(model, log, rows):
    found = served_values(model, rows)
    for column in model.recipe.derived:
        ids, cutoff = column.inputs[1:], log.time.max()
        wanted = [
            history_value(log, row, cutoff, column.measure, ids) for _, row in rows.iterrows()
        ]
        np.testing.assert_allclose(found[column.name], wanted, 1e-9, 1e-300)


def assert_same_history(first, second):
    assert first.history.time == second.history.time
    orders = [model.history.keys.argsort() for model in (first, second)]
    np.testing.assert_array_equal(first.history.keys[orders[0]], second.history.keys[orders[1]])
    entries = first.history.entries[orders[0]], second.history.entries[orders[1]]
    np.testing.assert_array_equal(entries[0][:, :3], entries[1][:, :3])
    np.testing.assert_allclose(entries[0][:, 3], entries[1][:, 3], 1e-12)


def observe_in_steps(model, *steps):
    for rows in steps:
        model = clicklogit.observe(model, rows)
    return model


def test_values_are_the_reference_ones(model, feed, week, next_day):
    rows = feed[len(week) - 300 :: 130].copy()
    rows.iloc[5, rows.columns.get_loc("article")] = None
    rows.iloc[6, rows.columns.get_loc("time")] = None
    check_against_reference(model, week, rows)
    morning = next_day[:1500].drop(columns="click")
    check_against_reference(clicklogit.observe(model, morning), pd.concat([week, morning]), rows)


def test_every_way_of_scoring_agrees(model, next_day, tmp_path):
    rows = next_day[::40].astype({"time": str})
    rows.iloc[0, rows.columns.get_loc("time")] = None
    rows.iloc[1, rows.columns.get_loc("user")] = None
    wanted, dicts = model.predict_proba(rows)[:, 1], rows.to_dict("records")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    model.save(tmp_path / "model.clk")
    for found in [
        clicklogit.predict(tmp_path / "model.clk", tmp_path / "rows.csv")[:, 1],
        pickle.loads(pickle.dumps(model)).predict_proba(dicts)[:, 1],
        [model.predict_one(row) for row in dicts],
        [1 / (1 + np.exp(-sum(model.explain(row).values()))) for row in dicts],
    ]:
        np.testing.assert_allclose(found, wanted, 1e-6)
    assert clicklogit.evaluate(model, rows)["log_loss"] == pytest.approx(
        log_loss(rows.click, wanted)
    )


def test_one_model_is_right_at_any_staleness(model, plain_model, feed, next_day):
    def measure(rows, probabilities):
        assert probabilities.mean() == pytest.approx(rows.click.mean(), rel=0.15)
        return log_loss(rows.click, probabilities)

    def score(model, rows):
        return measure(rows, model.predict_proba(rows)[:, 1])

    fresh, hourly = model, []
    for _, rows in next_day.groupby(next_day.time.dt.hour):
        hourly += fresh.predict_proba(rows)[:, 1].tolist()
        fresh = clicklogit.observe(fresh, rows)
    without = score(plain_model, next_day)
    assert measure(next_day, np.array(hourly)) < score(model, next_day) < 0.99 * without
    day_after = feed[feed.time.dt.day == 9]
    assert score(model, day_after) < score(plain_model, day_after)
    assert score(model, next_day.assign(time=next_day.time + 70 * DAY)) < 1.02 * without


def test_rows_without_history(model, next_day):
    for time in (None, "2024-03-07 12:00:00", "2024-03-10 12:00:00", "9999-12-31"):
        row = next_day.iloc[0].to_dict() | {"time": time}
        assert served_values(model, pd.DataFrame([row])).isna().all(axis=None)
        assert "article[age]=(no history)" in model.explain(row)
    with pytest.raises(ValueError, match="'time'"):
        model.predict_proba(next_day.drop(columns="time"))


def test_values_have_readable_names(model, week, next_day):
    last = week.iloc[-1].to_dict()
    hours = (last["time"] - week.time[week.article == last["article"]].min()).total_seconds() / 3600
    row = last | {"time": last["time"] + pd.Timedelta(minutes=10), "user": "new"}
    (age,) = [
        name for name in model.explain(row) if name.startswith("article[age]=") and "&" not in name
    ]
    low, high = map(float, age.removeprefix("article[age]=[").removesuffix(") hours").split(","))
    assert low <= hours + 1 / 6 < high
    assert {"article[age]=new", "(user:article)[seen]=0"} <= set(
        model.explain(row | {"article": "?"})
    )
    text = str(clicklogit.inspect(model, next_day))
    assert "article[age]=" in text and f"up to {week.time.max()}" in text and " MB)" in text


def test_steps_equal_one_call(model, next_day, feed):
    rows = feed[feed.time >= "2024-03-08"]
    at_once = clicklogit.observe(model, rows)
    assert at_once.history.time > model.history.time
    assert rows.time.iloc[1002] == rows.time.iloc[1003]
    by_server = [rows[rows.request % 3 == k] for k in range(3)]
    for steps in [
        (rows[:1003], rows[1003:]),  # within a request
        (rows[3000:], rows[:3000]),
        by_server,
        (rows[:3000], rows[2000:], rows, feed.sample(frac=1, random_state=0)),
    ]:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert_same_history(observe_in_steps(model, *steps), at_once)


def test_rows_are_known_again_in_another_format(model, week, next_day, tmp_path):
    fresh = clicklogit.observe(model, next_day)
    pd.concat([week, next_day]).to_csv(tmp_path / "rows.csv", index=False)
    assert clicklogit.observe(fresh, tmp_path / "rows.csv") is fresh
    assert clicklogit.observe(fresh, next_day[:0]) is fresh


def test_equal_rows_of_one_call_all_count(model, next_day):
    row = next_day[:1].assign(article="new")
    thrice = observe_in_steps(model, pd.concat([row] * 2), row, pd.concat([row] * 3))
    assert served_values(thrice, row)["(user:article)[seen]"].item() == 3


def test_rows_that_come_days_late_are_reported(model, week):
    late = week[:50].assign(article="missed")
    with pytest.warns(UserWarning, match="50 or more rows that come over 48 hours late"):
        assert clicklogit.observe(model, late) is model


def test_a_misdated_row_does_not_end_the_history(model, week, next_day):
    stray = next_day[:1].assign(time=pd.Timestamp("2099-01-01"))
    with pytest.warns(UserWarning, match="far past all the others', up to 2099"):
        fresh = clicklogit.observe(model, pd.concat([stray, next_day]))
    assert_same_history(fresh, clicklogit.observe(model, next_day))
    with pytest.warns(UserWarning, match="2099"):
        refitted = clicklogit.train(pd.concat([stray, week]), terms_from=model, C=1)
    assert_same_history(refitted, model)


def test_quiet_ids_are_forgotten(model, week):
    """Only the users come back."""
    fresh, sizes, weeks = model, [], [week]
    for k in range(1, 7):
        weeks.append(week.assign(time=week.time + 7 * k * DAY, article=week.article + f"-{k}"))
        fresh = clicklogit.observe(fresh, weeks[-1])
        sizes.append(sum(array.nbytes for array in fresh.history.dump().values()))
    assert sizes[-1] == sizes[2] < 2.2 * sum(a.nbytes for a in model.history.dump().values())
    # An id that returns after a long silence starts afresh.
    weeks.append(week[:2000].assign(time=week.time + 49 * DAY))
    fresh = clicklogit.observe(fresh, weeks[-1])
    assert_same_history(fresh, clicklogit.observe(model, pd.concat(weeks)))
    rows = pd.concat([week[:4000:400], weeks[4][::4000], weeks[6][::4000]])
    rows["time"] = weeks[-1].time.max() + DAY / 24
    check_against_reference(fresh, pd.concat(weeks), rows)


def test_a_model_without_history_stays(plain_model, next_day):
    assert clicklogit.observe(plain_model, next_day) is plain_model


def test_the_command_saves_and_will_not_undo_another_job(model, next_day, tmp_path, capsys):
    path, rows = str(tmp_path / "model.clk"), str(tmp_path / "rows.csv")
    model.save(path)
    next_day.drop(columns="click").to_csv(rows, index=False)
    slower = clicklogit.observe(path, next_day[:100])
    assert main(["observe", path, rows]) == main(["observe", path, rows]) == 0
    saved, repeated = capsys.readouterr().out.splitlines()
    assert saved.startswith("Saved") and str(next_day.time.max()) in saved and "No row" in repeated
    with pytest.raises(ValueError, match="another job has changed"):
        slower.save(path)
    next_day.drop(columns="article").to_csv(rows, index=False)
    assert main(["observe", path, rows]) == 1 and "'article'" in capsys.readouterr().err
    assert_same_history(clicklogit.load(path), clicklogit.observe(model, next_day))


def test_the_command_can_train_without(week, tmp_path):
    path, rows = str(tmp_path / "model.clk"), str(tmp_path / "rows.csv")
    week[:10_000].to_csv(rows, index=False)
    assert main(["train", rows, "--label", "click", "--model", path, "--no-history", "-q"]) == 0
    assert clicklogit.load(path).history is None and main(["observe", path, rows]) == 0


def test_evaluate_says_which_rows_had_no_history(model, plain_model, week, next_day):
    rows = pd.concat([week[-1000:-900], next_day[:300]])
    result = clicklogit.evaluate(model, rows)
    assert result["no_history"] == 0.25 and "25.00% of the rows" in format_result(result)
    assert "no_history" not in clicklogit.evaluate(plain_model, rows)


def test_a_report_of_a_model_with_history(model, next_day, tmp_path):
    pytest.importorskip("matplotlib")
    clicklogit.evaluate(model, next_day, report=tmp_path / "report.html")
    assert "article[age]" in (tmp_path / "report.html").read_text("utf-8")


def test_no_gate_passes_on_rows_that_a_model_has_observed(model, plain_model, next_day):
    assert passes_gate(clicklogit.evaluate(model, next_day, against=plain_model))
    result = clicklogit.evaluate(model, next_day, against=clicklogit.observe(model, next_day))
    assert result["against"]["trained_on"] == ["against"] and not passes_gate(result)
    assert not passes_gate(clicklogit.evaluate(model, next_day.assign(click=0), against=model))
