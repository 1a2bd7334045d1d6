"""Clicks, impressions, weights and offsets, as reports write them."""

import numpy as np
import pandas as pd
import pytest

import clicklogit

CLICKS, SHOWN = [12, 0, 1250, 30], [999, 40, 24500, 1234567]
ADS = ["a", "b", "c", "d"]


@pytest.fixture
def write(tmp_path):
    def write(name="report.csv", **columns):
        frame = pd.DataFrame(columns)
        frame.insert(0, "ad", np.resize(ADS, len(frame)))
        frame.to_csv(tmp_path / name, sep=";", index=False)
        return tmp_path / name

    return write


def rates(data, **options):
    """With next to no penalty, each ad's probability is its clicks over its impressions."""
    model = clicklogit.train(data, label="clicks", impressions="shown", C=1e6, tol=1e-12, **options)
    return model.predict_proba({"ad": ADS})[:, 1]


def assert_rates(found, clicks, shown):
    np.testing.assert_allclose(found, np.divide(clicks, shown), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("mark", [",", ".", " ", "\u00a0", "\u202f", "'"])
def test_counts_may_have_thousands_marks(write, mark):
    clicks, shown = ([f"{n:,}".replace(",", mark) for n in counts] for counts in (CLICKS, SHOWN))
    assert_rates(rates(write(clicks=clicks, shown=shown)), CLICKS, SHOWN)


def test_marks_may_first_appear_late_and_differ_between_files(write):
    files = [
        write("1.csv", clicks=[1, 2, 3, 4], shown=[500] * 4),
        write("2.csv", clicks=[5, 6, 7, 8], shown=["2,500"] * 4),
        write("3.csv", clicks=[0, 1, 0, 1], shown=["24.500"] * 4),
    ]
    assert_rates(rates(files), [6, 9, 10, 13], 27500)


@pytest.mark.parametrize("point", [".", ","])
def test_counts_may_be_fractions(write, point):
    clicks = [0.5, 1.125, 12.25, 3]
    path = write(clicks=[str(n).replace(".", point) for n in clicks], shown=[100] * 4)
    assert_rates(rates(path), clicks, 100)


def test_a_role_settles_a_target_columns_format(write):
    path = write(clicks=["1.125", "2.250", "3", "4"], shown=[5000] * 4)
    assert_rates(rates(path), [1125, 2250, 3, 4], 5000)
    assert_rates(rates(path, roles={"clicks": "number:thousands-comma"}), [1.125, 2.25, 3, 4], 5000)
    with pytest.raises(ValueError, match=r"'clicks' is no feature.*not 'category'"):
        rates(path, roles={"clicks": "category"})


@pytest.mark.parametrize("empty", ["", " --", "-", None])
def test_an_empty_count_is_none(write, empty):
    columns = {"clicks": [5, empty, 7, 8, empty, 1], "shown": [50, 90, 70, 40, empty, 10]}
    assert_rates(rates(write(**columns)), [5, 1, 7, 8], [50, 100, 70, 40])
    if empty is None:
        frame = pd.DataFrame({"ad": np.resize(ADS, 6), **columns})
        assert_rates(rates(frame), [5, 1, 7, 8], [50, 100, 70, 40])


def test_a_few_more_clicks_than_impressions_are_all_kept(write):
    path = write(clicks=[2, 1, 5, 5, 3, 4], shown=[1, 0, 50, 50, 98, 49])
    assert_rates(rates(path), [5, 5, 5, 5], [100, 50, 50, 50])


@pytest.mark.parametrize(
    ("clicks", "shown", "problem"),
    [
        (
            [1, 999, 1],
            [20, 20, 20],
            "line 3, column 'clicks': 999 clicks are more than 20 .*delete",
        ),
        ([9, 12, 9] * 9, [1, 0, 0] * 9, "line 3.*the two columns are the right ones"),
        (["2.5%", "1.0%", "0.4%"], [20, 20, 20], "'clicks' holds percentages"),
        ([1, -2, 1], [20, 20, 20], "line 3.*'clicks'.*negative"),
        ([1, 2, 1], [20, "many", 20], "line 3.*'shown'.*'many'"),
    ],
)
def test_impossible_counts_are_refused(write, clicks, shown, problem):
    with pytest.raises(ValueError, match=problem):
        rates(write(clicks=clicks, shown=shown))


def test_weights_and_offsets_are_read_as_features_are(write):
    labels, weights, offsets = [0, 1, 1, 0, 1], [1.5, 2, 1250.5, 3, 1], [-0.5, 0.25, 1, -2.5, 0]
    options = {"weight": "w", "offset": "o", "C": 1, "tol": 1e-10}
    plain = write("plain.csv", label=labels, w=weights, o=offsets)
    german = write(
        label=labels, w=["1,5", "2", "1.250,5", "3", "1"], o=["-0,5", "0,25", "1", "-2,5", "0"]
    )
    expected, model = clicklogit.train(plain, **options), clicklogit.train(german, **options)
    probability = expected.predict_one({"ad": "a", "o": -0.5})
    assert model.predict_one({"ad": "a", "o": "-0,5"}) == pytest.approx(probability)
    loss = clicklogit.evaluate(expected, plain)["log_loss"]
    assert clicklogit.evaluate(model, german)["log_loss"] == pytest.approx(loss)


def test_weights_that_may_have_thousands_points_need_a_role(write):
    path = write(label=[0, 1, 1, 0], w=["870", "24.500", "1.200", "45"])
    with pytest.raises(ValueError, match="line 3, column 'w': the point may mark thousands"):
        clicklogit.train(path, weight="w")
    for format, weights in [
        ("decimal", [870, 24500, 1200, 45]),
        ("thousands", [870, 24.5, 1.2, 45]),
    ]:
        model = clicklogit.train(path, weight="w", C=1, roles={"w": f"number:{format}-comma"})
        expected = clicklogit.train(write("b.csv", label=[0, 1, 1, 0], w=weights), weight="w", C=1)
        assert model.predict_one({"ad": "a"}) == expected.predict_one({"ad": "a"})


@pytest.mark.parametrize("option", ["weight", "offset"])
def test_an_empty_weight_or_offset_is_refused(write, option):
    with pytest.raises(ValueError, match=r"line 3.*'w' has a missing value"):
        clicklogit.train(write(label=[0, 1, 0], w=[1, "", 2]), **{option: "w"})
