"""The search, on generated rows whose true terms and priors are known."""

from dataclasses import replace
from unittest.mock import MagicMock

import numpy as np
import pytest
from scipy.special import expit

from clicklogit._glm.codes import Codes
from clicklogit._glm.rows import check_targets
from clicklogit._search import Sample, Splits, choose_terms
from clicklogit._search.crosses import Crosses
from clicklogit._solvers.settings import Settings

SIZES = (4, 6, 10, 30, 200, 20)


def columns_of(rng, n_rows, sizes=SIZES):
    return [Codes(rng.integers(size, size=n_rows, dtype=np.int32), size) for size in sizes]


def scores_of(rng, columns, spreads, n_scores=1):
    """Each term's weights are Gaussian, so its best penalty is one over their variance."""
    total = np.zeros((columns[0].n_rows, n_scores))
    for members, spread in spreads.items():
        table = rng.normal(0, spread, (*(columns[j].size for j in members), n_scores))
        total += table[tuple(columns[j].codes for j in members)]
    return total[:, 0] if n_scores == 1 else total


def sample_of(transforms, labels, n_classes=2, **others):
    targets = check_targets(len(labels), labels, n_classes, **others)
    splits = Splits.at_random(np.arange(len(labels)) / len(labels))
    return Sample(transforms, list(range(len(transforms))), frozenset(), targets, splits)


def planted(spreads, n_rows=12_000, sizes=SIZES, base=-1, seed=0):
    rng = np.random.default_rng(seed)
    columns = columns_of(rng, n_rows, sizes)
    rates = expit(base + scores_of(rng, columns, spreads))
    return sample_of(columns, rng.random(n_rows) < rates)


def search(sample, named=(), **settings):
    start = dict.fromkeys([*((j,) for j in range(len(sample.transforms))), *named], 1.0)
    return choose_terms(sample, start, frozenset(named), Settings(**settings))


def crosses(choice, least=0.0):
    return {m for m, saved in choice.saves.items() if len(m) > 1 and saved >= least}


def penalty(choice, members):
    return choice.factors[members] / choice.C


def test_finds_planted_pairs_and_triples():
    choice = search(planted({(0,): 0.5, (1, 2): 0.6, (0, 3): 0.6, (0, 1, 2): 0.6}))
    assert {(0, 3), (0, 1, 2)} <= crosses(choice, 0.002) <= {(1, 2), (0, 3), (0, 1, 2)}


@pytest.mark.parametrize("seed", range(3))
def test_adds_no_cross_to_an_additive_truth(seed):
    assert not crosses(search(planted({(j,): 0.4 for j in range(6)}, seed=seed)))


@pytest.mark.parametrize("truth", [{(3,): 0.5}, {(3,): 0.5, (7, 20): 0.25}])
def test_a_large_log_is_screened_and_keeps_its_one_weak_cross(truth, monkeypatch):
    strides, scan = [], Crosses._scan

    def record(self, parents, nat, stride=1):
        strides.append(stride)
        return scan(self, parents, nat, stride)

    monkeypatch.setattr(Crosses, "_scan", record)
    choice = search(planted(truth, 100_000, sizes=(4, 6, 3) * 8))
    assert crosses(choice) == {members for members in truth if len(members) > 1}
    assert strides[0] > 1 and (1 in strides) == (len(truth) > 1)


def test_penalties_are_the_true_precisions():
    choice = search(planted({(0,): 1.0, (1,): 0.25}, 30_000, (300, 300)))
    assert 0.5 < penalty(choice, (0,)) < 2
    assert 8 < penalty(choice, (1,)) < 32


def test_keeps_named_terms_that_save_nothing():
    choice = search(planted({(2,): 1.0}), named=[(5,), (0, 4)])
    assert {(2,), (5,), (0, 4)} <= set(choice.factors) == set(choice.saves)


def test_threads_change_nothing():
    sample = planted({(1, 2): 0.6, (0, 3): 0.6})
    one, three = search(sample, threads=1), search(sample, threads=3)
    assert (one.C, one.factors, one.saves) == (three.C, three.factors, three.saves)


def test_transforms_of_one_column_cross_only_as_a_clock():
    sample = replace(planted({(1, 2): 0.8}), columns=[0, 1, 1, 2, 3, 4])
    assert not any({1, 2} <= set(members) for members in search(sample).factors)
    assert (1, 2) in search(replace(sample, clock=frozenset({1, 2}))).factors


def test_more_classes_have_the_penalties_of_a_softmax():
    rng = np.random.default_rng(0)
    columns = columns_of(rng, 10_000, (6, 10, 200))
    scores = scores_of(rng, columns, {(0, 1): 0.6, (2,): 0.4}, 4)
    choice = search(sample_of(columns, (scores + rng.gumbel(size=scores.shape)).argmax(1), 4))
    assert crosses(choice, 0.002) == {(0, 1)}
    assert 0.6 < penalty(choice, (2,)) * 0.4**2 < 1.6


@pytest.mark.parametrize("seed", range(3))
def test_noise_gets_no_cross_and_one_strong_penalty(seed):
    choice = search(planted({}, 10_000, SIZES * 4, base=-4, seed=seed))
    assert not crosses(choice)
    assert len(set(choice.factors.values())) <= 1
    assert all(penalty(choice, members) > 100 for members in choice.factors)


def test_saves_is_the_loss_that_a_term_explains():
    rng = np.random.default_rng(0)
    column, noise = columns_of(rng, 40_000, (2, 500))
    choice = search(sample_of([column, noise], rng.random(40_000) < 0.3 + 0.4 * column.codes))
    truth = np.log(2) + 0.3 * np.log(0.3) + 0.7 * np.log(0.7)
    assert choice.saves[0,] == pytest.approx(truth, rel=0.05)
    assert choice.saves.get((1,), 0) < truth / 500


def test_finds_a_cross_among_hundreds_of_columns():
    spreads = {(7,): 0.5, (7, 190): 0.7}
    assert crosses(search(planted(spreads, 4000, (5, 8) * 100)), 0.002) == {(7, 190)}


def test_ids_that_never_return_are_left_out():
    rng = np.random.default_rng(0)
    ads = Codes(np.arange(16_000, dtype=np.int32) // 100, 160)
    columns = [ads, *columns_of(rng, 16_000, (10,))]
    rates = expit(scores_of(rng, columns, {(0,): 0.5, (1,): 0.5}))
    choice = search(sample_of(columns, rng.random(16_000) < rates))
    assert choice.saves[1,] > 0.01 > 0.001 > choice.saves.get((0,), 0)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_scale_of_the_weights_changes_only_C(scale):
    sample = planted({(0,): 0.5, (1, 2): 0.6})
    weights = np.full(sample.targets.n_rows, scale)
    plain = search(sample)
    scaled = search(replace(sample, targets=replace(sample.targets, weights=weights)))
    assert scaled.factors == pytest.approx(plain.factors, rel=1e-3)
    assert scaled.C * scale == pytest.approx(plain.C, rel=1e-3)


@pytest.mark.parametrize("base", [-2, -11])
def test_impressions_count_as_rows(base):
    rng = np.random.default_rng(0)
    columns = columns_of(rng, 4000, (6, 10, 200))
    shown = (rng.uniform(1, 10, 4000) / expit(base)).astype(int)
    rates = expit(base + scores_of(rng, columns, {(0, 1): 0.3, (2,): 0.2}))
    choice = search(sample_of(columns, rng.binomial(shown, rates), impressions=shown))
    assert crosses(choice) == {(0, 1)}
    assert 0.6 < penalty(choice, (2,)) * 0.2**2 < 1.6


@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_what_the_offsets_explain_saves_nothing(n_classes):
    rng = np.random.default_rng(0)
    columns = columns_of(rng, 8000, (10, 10))
    known, other = (scores_of(rng, columns, {(j,): 0.7}, n_classes) for j in range(2))
    labels = (known + other + rng.gumbel(size=known.shape)).argmax(axis=1)
    offsets = known[:, 1] - known[:, 0] if n_classes == 2 else known
    choice = search(sample_of(columns, labels, n_classes, offsets=offsets))
    assert choice.saves[1,] > 0.02 > 0.002 > choice.saves.get((0,), 0)


@pytest.mark.parametrize("n_classes", [3, 12])
def test_an_additive_softmax_gets_no_cross(n_classes):
    rng = np.random.default_rng(0)
    columns = columns_of(rng, 10_000, (6, 10, 30))
    scores = scores_of(rng, columns, {(j,): 1.0 for j in range(3)}, n_classes)
    labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    choice = search(sample_of(columns, labels, n_classes))
    assert not crosses(choice)
    assert 0.5 < penalty(choice, (2,)) < 2


def test_an_l1_penalty_is_the_laplace_prior_of_the_same_variance():
    sample = planted({(4,): 0.5})
    ridge, lasso = (penalty(search(sample, l1_ratio=ratio), (4,)) for ratio in (0, 1))
    assert lasso**2 / 2 == pytest.approx(ridge, rel=0.05)


def test_without_an_intercept_a_term_carries_the_base_rate():
    sample = planted({}, sizes=(4,), base=-3)
    assert search(sample, fit_intercept=False).saves[0,] > 0.4
    assert search(sample).saves.get((0,), 0) < 0.001


def test_lists_and_linear_transforms():
    rng = np.random.default_rng(0)
    (column,), number = columns_of(rng, 10_000, (4,)), rng.normal(size=10_000).astype(np.float32)
    has = rng.random((10_000, 12)) < 0.2
    tags = Codes(has.nonzero()[1].astype(np.int32), 12, np.append(0, has.sum(axis=1).cumsum()))
    scores = number + (has * rng.normal(0, 0.7, (4, 12))[column.codes]).sum(axis=1)
    choice = search(sample_of([column, tags, number], rng.random(10_000) < expit(scores)))
    assert crosses(choice) == {(0, 1)}
    assert choice.saves[2,] > 0.05


@pytest.mark.parametrize("n_rows", [1, 2, 7, 300])
@pytest.mark.parametrize("labels", ["none", "all", "given away"])
def test_degenerate_samples_give_finite_penalties(n_rows, labels):
    columns = columns_of(np.random.default_rng(0), n_rows, (2, 1, 50))
    empty = Codes(np.zeros(0, np.int32), 0, np.zeros(n_rows + 1, np.int64))
    y = {"none": np.zeros(n_rows), "all": np.ones(n_rows), "given away": columns[0].codes}[labels]
    choice = search(sample_of([*columns, empty, np.zeros(n_rows, np.float32)], y), named=[(0, 2)])
    assert 1e-100 < choice.C < np.inf
    assert all(0 < factor < np.inf for factor in choice.factors.values())
    assert np.isfinite(list(choice.saves.values())).all()


def test_no_transforms_give_no_terms():
    assert search(sample_of([], np.arange(100) % 2)).factors == {}


def test_draws_a_bar_only_when_asked(monkeypatch):
    bar = MagicMock()
    monkeypatch.setattr("tqdm.tqdm", bar)
    sample = planted({(0,): 1.0}, 500)
    search(sample)
    assert not bar.called
    choose_terms(sample, {(0,): 1.0}, frozenset(), Settings(verbose=True))
    assert 0 < bar.return_value.__enter__().update.call_count <= bar.call_args.kwargs["total"]
