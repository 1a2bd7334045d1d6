"""The search, on generated rows whose true terms and priors are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from clicklogit._core.codes import Codes
from clicklogit._core.rows import checked_targets
from clicklogit._search import Sample, choose_terms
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


def sample_of(readings, labels, n_classes=2, **others):
    targets = checked_targets(len(labels), labels, n_classes, **others)
    return Sample(readings, list(range(len(readings))), frozenset(), targets, False, 1.0)


def planted(spreads, n_rows=12_000, sizes=SIZES, base=-1, seed=0):
    rng = np.random.default_rng(seed)
    columns = columns_of(rng, n_rows, sizes)
    rates = expit(base + scores_of(rng, columns, spreads))
    return sample_of(columns, rng.random(n_rows) < rates)


def search(sample, named=(), **settings):
    start = dict.fromkeys([*((j,) for j in range(len(sample.readings))), *named], 1.0)
    return choose_terms(sample, start, frozenset(named), Settings(**settings), False)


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


def test_penalties_are_the_true_precisions():
    choice = search(planted({(0,): 1.0, (1,): 0.25}, 30_000, (300, 300)))
    assert 0.5 < penalty(choice, (0,)) < 2
    assert 8 < penalty(choice, (1,)) < 32


def test_keeps_named_terms_that_save_nothing():
    choice = search(planted({(2,): 1.0}), named=[(5,), (0, 4)])
    assert {(2,), (5,), (0, 4)} <= set(choice.factors) == set(choice.saves)


def test_threads_change_nothing():
    sample = planted({(1, 2): 0.6, (0, 3): 0.6})
    assert search(sample, threads=1) == search(sample, threads=3)


def test_readings_of_one_column_cross_only_as_a_clock():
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
