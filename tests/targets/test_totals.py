"""Total lines are left out, and rows never are. The reports are synthetic."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import clicklogit

COUNTS = ["clicks", "shown"]
DIMENSIONS = ["campaign", "device", "keyword"]
OPTIONS = {"label": "clicks", "impressions": "shown", "n_jobs": 1}


def make_rows(n=120, seed=0):
    rng = np.random.default_rng(seed)
    shown = rng.lognormal(6, 1.5, n).astype(int)
    rows = {
        "campaign": np.sort(rng.choice(["Brand", "Generic", "Rivals", "Sale"], n)),
        "device": rng.choice(["Computers", "Phones", "Tablets"], n),
        "keyword": rng.choice([f"word {k}" for k in range(20)], n),
    }
    return pd.DataFrame({**rows, "clicks": rng.binomial(shown, 0.04), "shown": shown})


def total(rows, by=(), times=1, **cells):
    """Lines that sum up the rows. Their other cells are blank, unless given."""
    sums = rows.groupby(list(by), as_index=False)[COUNTS].sum() if by else rows[COUNTS].agg(["sum"])
    sums[COUNTS] = (sums[COUNTS] * times).astype(int)
    return sums.assign(**cells).reindex(columns=rows.columns, fill_value="")


def google_footer(rows):
    """The account's totals also cover rows that the report does not show."""
    lines = [rows]
    for name, times in [("Filtered keywords", 1), ("Account", 17.3), ("Video", 0.1), ("Smart", 0)]:
        lines += [total(rows, by, times, campaign=f"Total: {name}") for by in ([], ["device"])]
    return lines


def tabular_pivot(rows):
    lines = []
    for campaign, group in rows.groupby("campaign"):
        for device, run in group.groupby("device"):
            lines += [run, total(run, device=f"{device} Ergebnis")]
        lines.append(total(group, campaign=f"{campaign} Ergebnis"))
    return lines


def compact_pivot(rows):
    """Subtotals stand above their rows, and no cell tells them from rows."""
    lines = []
    for _, group in rows.groupby("campaign"):
        lines.append(total(group, **group.iloc[0][DIMENSIONS]))
        for _, run in group.groupby("device"):
            lines += [total(run, **run.iloc[0][DIMENSIONS]), run]
    return [*lines, total(rows, **rows.iloc[0][DIMENSIONS])]


def cube(rows):
    lines = [rows]
    for by in ([], ["campaign"], ["device"], ["campaign", "device"]):
        lines.append(total(rows, by, **{name: "All" for name in DIMENSIONS if name not in by}))
    return [pd.concat(lines).sample(frac=1, random_state=0)]


def unordered_subtotals(rows):
    return [pd.concat([rows, total(rows, ["campaign", "device"])]).sample(frac=1, random_state=0)]


LAYOUTS = {
    "last": lambda rows: [rows, total(rows, campaign="Total", device=" --", keyword=" --")],
    "first, with no name": lambda rows: [total(rows), rows],
    "in the middle": lambda rows: [
        rows[:50],
        total(rows, campaign="Kaikki", device="x", keyword="x"),
        rows[50:],
    ],
    "repeated": lambda rows: [rows, *(total(rows, campaign=name) for name in "ABC")],
    "by device, with no blanks": lambda rows: [
        rows,
        total(rows, ["device"], campaign="Brand", keyword="Every keyword"),
        total(rows, ["device"], 1.4, campaign="Brand", keyword="Whole account"),
    ],
    "named after their rows": lambda rows: [
        rows,
        total(rows, ["device"]).assign(device=lambda lines: "Sum of " + lines.device),
    ],
    "of two reports joined": lambda rows: [
        *google_footer(rows[:60])[:4],
        *google_footer(rows[60:])[:4],
    ],
    "with a heading, of rows that are not shown": lambda rows: [
        rows,
        total(rows, times=0.6, campaign="Total: Other search terms"),
    ],
    "of a filtered report, none of which adds up": lambda rows: [rows, *google_footer(rows)[3:]],
    "of one campaign": lambda rows: [rows, total(rows[rows.campaign == "Sale"], ["campaign"])],
    "with rows added below": lambda rows: [rows[:100], total(rows[:100]), rows[100:]],
    **{
        layout.__name__: layout
        for layout in (google_footer, tabular_pivot, compact_pivot, cube, unordered_subtotals)
    },
}


@pytest.fixture(scope="module")
def model():
    return clicklogit.train(make_rows(), C=1, **OPTIONS)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_totals_are_left_out(model, tmp_path, layout):
    rows = make_rows(seed=1)
    report = pd.concat(LAYOUTS[layout](rows))
    report.to_csv(tmp_path / "report.csv", index=False)
    with pytest.warns(UserWarning, match=f"left out {len(report) - len(rows)} total line"):
        found = clicklogit.evaluate(model, tmp_path / "report.csv")
    assert found["rows"] == len(rows)
    assert found["log_loss"] == pytest.approx(clicklogit.evaluate(model, rows)["log_loss"])


@pytest.mark.parametrize("options", [{"C": 1}, {"solver": "ftrl"}])
def test_each_file_has_its_own_totals_and_one_warning_names_them(tmp_path, options):
    days = [make_rows(seed=seed).assign(w=2, day=f"2024-03-0{seed}") for seed in (1, 2, 3)]
    for k, rows in enumerate(days):
        rows.to_csv(tmp_path / f"plain{k}.csv", index=False)
        report = pd.concat([total(rows), rows, total(rows, day="Total: Account")])
        report.to_csv(tmp_path / f"report{k}.csv", index=False)
    expected = clicklogit.train(tmp_path / "plain*", weight="w", **OPTIONS, **options)
    with pytest.warns(UserWarning, match="total") as caught:
        model = clicklogit.train(tmp_path / "report*", weight="w", **OPTIONS, **options)
    [warning] = [warning for warning in caught if "left out" in str(warning.message)]
    assert all(f"report{k}.csv, line 2, 123" in str(warning.message) for k in range(3))
    np.testing.assert_allclose(model.predict_proba(days[0]), expected.predict_proba(days[0]))


@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
def test_totals_are_known_by_a_column_that_the_model_does_not_use(tmp_path, form):
    options = {**OPTIONS, "ignore": ["campaign", "keyword"]}
    batch = clicklogit.train(make_rows(), C=1, **options)
    stream = clicklogit.train(make_rows(), solver="ftrl", **options)
    rows = make_rows(seed=1)
    report = pd.concat([rows, total(rows, ["device"], 3.3, campaign="Total: Account")])
    data = report if form == "frame" else tmp_path / "report"
    if form != "frame":
        getattr(report, f"to_{form}")(data, index=False)
    with pytest.warns(UserWarning, match="left out 3 total lines"):
        assert clicklogit.train(data, C=1, **options).summary["rows"] == 120
        assert clicklogit.train(data, terms_from=batch).summary["rows"] == 120
        assert clicklogit.train(data, resume=stream).summary["rows"] == 240
        assert clicklogit.evaluate(batch, data)["rows"] == 120


def test_a_segmented_report_may_be_nearly_all_totals(tmp_path):
    rows = make_rows(400).assign(network=np.resize(["Search", "Partners"], 400))
    lines = [rows]
    for name, times in [("Filtered", 1), ("Keywords", 2.3), ("Account", 19.9), ("Search", 12.4)]:
        for by in ([], ["device", "network"]):
            lines.append(total(rows, by, times, keyword=f"Total: {name}").replace("", " --"))
    lines += [total(rows, times=0, keyword=f"Total: Type {k}") for k in range(6)]
    report = pd.concat(lines)
    assert rows.shown.sum() / report.shown.sum() == pytest.approx(0.014, abs=0.001)
    report["shown"] = [f"{n:,}" for n in report.shown]
    (tmp_path / "report.csv").write_text("Keyword report\nAll time\n" + report.to_csv(index=False))
    with pytest.warns(UserWarning, match="left out 34 total lines"):
        model = clicklogit.train(tmp_path / "report.csv", C=1, **OPTIONS)
    assert sum(model.summary["class_totals"]) == pytest.approx(rows.shown.sum())


@pytest.mark.parametrize("n_rows", [0, 1])
def test_a_report_may_have_hardly_anything_but_totals(model, tmp_path, n_rows):
    rows = make_rows()
    rows.to_csv(tmp_path / "1.csv", index=False)
    account = total(rows[:1], campaign="Total: Account")
    pd.concat([rows[:n_rows], account]).to_csv(tmp_path / "2.csv", index=False)
    with pytest.warns(UserWarning, match="left out 1 total line"):
        assert clicklogit.evaluate(model, tmp_path)["rows"] == 120 + n_rows


def test_a_cluster_finds_the_same_totals_and_formats(tmp_path):
    pytest.importorskip("distributed")
    rows = make_rows(30_000)
    report = pd.concat(google_footer(rows))
    report["shown"] = [f"{n:,}".replace(",", ".") for n in report.shown]
    report.to_csv(tmp_path / "report.csv", index=False)
    expected = clicklogit.train(rows, C=1, tol=1e-9, **OPTIONS)
    with pytest.warns(UserWarning, match="left out 16 total lines"):
        model = clicklogit.train(tmp_path / "report.csv", C=1, tol=1e-9, workers=2, **OPTIONS)
    np.testing.assert_allclose(model.predict_proba(rows), expected.predict_proba(rows), atol=1e-5)


def test_a_total_many_batches_away_is_left_out_and_later_rows_keep_their_lines(model, tmp_path):
    rows = make_rows(100_000)
    rows.loc[99_990, COUNTS] = 500, 3
    pd.concat([rows[:99_980], total(rows), rows[99_980:]]).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ValueError, match="line 99993, column 'clicks': 500 clicks"):
        clicklogit.evaluate(model, tmp_path / "a.csv")


def test_totals_are_found_in_columns_of_any_type():
    rows = make_rows()
    table = pa.Table.from_pandas(pd.concat([rows, total(rows)]), preserve_index=False)
    table = pa.table(
        {
            "campaign": table["campaign"].dictionary_encode(),
            "device": table["device"].cast(pa.string_view()),
            "tags": [["a", "b"]] * len(table),
            "hour": [*range(len(rows)), None],
            **{name: table[name] for name in COUNTS},
        }
    )
    with pytest.warns(UserWarning, match="1 total line.*row 120"):
        assert clicklogit.train(table, C=1, **OPTIONS).summary["rows"] == len(rows)


def test_a_grand_total_in_a_file_too_long_to_hold_is_refused(model, monkeypatch):
    monkeypatch.setattr("clicklogit._targets.reports.MAX_REPORT_ROWS", 100)
    rows = make_rows()
    assert clicklogit.evaluate(model, rows)["rows"] == len(rows)
    with pytest.raises(ValueError, match=r"row 120: this line is the total.*delete"):
        clicklogit.evaluate(model, pd.concat([rows, total(rows)]))
    with pytest.raises(ValueError, match=r"row 122: this line is the total.*subtotals"):
        clicklogit.evaluate(model, pd.concat([rows, *map(total, [rows[:50], rows[50:], rows])]))


@pytest.mark.parametrize(
    ("cells", "is_first"),
    [
        ({"campaign": "Total"}, False),
        ({}, False),
        (dict.fromkeys(DIMENSIONS, "Kaikki"), False),
        (dict.fromkeys(DIMENSIONS, "Kaikki"), True),
        ({"campaign": "Brand", "device": "Phones", "keyword": "every word"}, False),
    ],
)
def test_a_dominant_line_that_only_looks_like_a_total_is_refused(model, cells, is_first):
    rows = make_rows()
    line = total(rows, times=1.3, **cells)
    with pytest.raises(ValueError, match=f"row {0 if is_first else 120}: .*delete .* the middle"):
        clicklogit.evaluate(model, pd.concat([line, rows] if is_first else [rows, line]))
    moved = pd.concat([rows[:60], line.replace("Total", "Account"), rows[60:]])
    assert clicklogit.evaluate(model, moved)["rows"] == len(rows) + 1


@pytest.mark.parametrize("ascending", [False, True])
def test_a_sorted_report_may_have_one_dominant_row(model, ascending):
    rows = make_rows()
    rows.loc[7, ["keyword", *COUNTS]] = "our brand", 90_001, 900_007
    assert clicklogit.evaluate(model, rows.sort_values("shown", ascending=ascending))["rows"] == 120


@pytest.mark.parametrize("brand", ["Total", "Total - Fuel cards"])
def test_a_brand_named_total_may_be_the_largest(model, brand):
    rows = make_rows().replace("Sale", brand)
    rows.loc[rows.campaign == brand, COUNTS] *= 20
    assert clicklogit.evaluate(model, rows)["rows"] == len(rows)


def make_honest_report(rng):
    """Rows that invite coincidences: small, round, repeated or balanced, blank, named Total."""
    n = int(rng.choice([3, 6, 20, 100, 600]))
    shown = [
        rng.integers(0, 11, n),
        rng.zipf(1.6, n).clip(max=10**7),
        rng.lognormal(5, 2, n).astype(int),
        1000 * rng.integers(1, 5, n),
        2 ** rng.integers(0, 12, n),
        np.resize([2, 1, 1], n) * rng.integers(1, 5000, n).repeat(3)[:n],
    ][rng.integers(6)]
    rows = pd.DataFrame(
        {
            "campaign": rng.choice(["Shell", "Esso", "Total", "Colgate Total", ""], n),
            "device": np.resize(rng.permutation(["", "Phones", "Tablets"]), n),
            "keyword": np.where(rng.random(n) < 0.05, " --", (np.arange(n) // 3).astype(str)),
            "clicks": rng.binomial(shown, rng.choice([0.001, 0.03, 0.3])),
            "shown": shown + (np.arange(n) == 0) * (not shown.any()),
        }
    )
    return [rows, rows.sort_values("shown"), rows.loc[rows.index.repeat(2)]][rng.integers(3)]


def test_no_row_of_an_honest_report_is_dropped(model):
    rng, n_refused = np.random.default_rng(0), 0
    for _ in range(200):
        rows = make_honest_report(rng)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                assert clicklogit.evaluate(model, rows)["rows"] == len(rows)
        except ValueError as error:
            # An end line with blanks, or named Total, that outweighs all the others.
            assert "delete the total lines" in str(error)
            n_refused += 1
    assert n_refused <= 12
