"""The folds' weights, loss and gradient, against Newton's method on dense matrices."""

import numpy as np
import pytest
from scipy.special import expit

from clicklogit._glm.codes import Codes
from clicklogit._glm.rows import check_targets
from clicklogit._search.folds import Folds
from clicklogit._search.sample import Cases, Sample, Splits, expand_sample
from clicklogit._search.terms import N_FOLDS, Design, Term


def dense_loss(X, y, weights, offsets, penalties):
    total = 0
    for fold in range(N_FOLDS):
        held, w = np.arange(len(y)) * N_FOLDS // len(y) == fold, np.zeros(X.shape[1])
        for _ in range(12):
            p, own = expit(X @ w + offsets), weights * ~held
            hessian = X.T * (own * p * (1 - p)) @ X + np.diag(penalties)
            w += np.linalg.solve(hessian, X.T @ (own * (y - p)) - penalties * w)
        scores = X @ w + offsets
        total += (weights * (np.logaddexp(0, scores) - y * scores))[held].sum()
    return total


def test_loss_and_its_gradient_by_each_log_penalty():
    rng, n = np.random.default_rng(0), 600
    codes, number = rng.integers(15, size=n, dtype=np.int32), rng.normal(size=n).astype(np.float32)
    has = rng.random((n, 6)) < 0.3
    tags = Codes(has.nonzero()[1].astype(np.int32), 6, np.append(0, has.sum(axis=1).cumsum()))
    X = np.column_stack([np.ones(n), np.eye(15)[codes], has, number])
    weights, offsets = rng.uniform(0.5, 1.5, n), rng.normal(0, 0.3, n)
    y = 1.0 * (rng.random(n) < expit(X @ rng.normal(0, 0.6, 23) + offsets))
    zeros, penalties = Codes(np.zeros(n, np.int32), 1), np.array([9.0, 20.0, 30.0])
    designs = [Design(Codes(codes, 15)), Design(tags), Design(zeros, number)]
    folds = Folds(
        Cases(designs, zeros, y, weights, offsets, 1, 1), Splits.at_random(np.arange(n) / n), True
    )
    folds.terms = {(j,): Term(design, penalties[j]) for j, design in enumerate(designs)}
    for _ in range(60):
        folds.sweep()

    def loss(change):
        each = np.repeat([0, *penalties * np.exp(change)], [1, 15, 6, 1])
        return dense_loss(X, y, weights, offsets, each)

    assert folds.loss() == pytest.approx(loss(np.zeros(3)), rel=1e-5)
    gradient = [(loss(change) - loss(-change)) / 2e-3 for change in np.eye(3) * 1e-3]
    assert [t.slope[0].sum() for t in folds.terms.values()] == pytest.approx(gradient, abs=2e-3)


@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_a_terms_saving_is_the_rise_of_the_loss_without_it(n_classes):
    rng, n = np.random.default_rng(0), 1001
    codes, weights = rng.integers(7, size=n, dtype=np.int32), rng.uniform(0.5, 1.5, n)
    y = np.where(rng.random(n) < 0.5, codes, rng.integers(30, size=n)) % n_classes
    targets = check_targets(n, y, n_classes, weights=weights)
    sample = Sample([Codes(codes, 7)], [0], frozenset(), targets, Splits.at_random(rng.random(n)))
    cases = expand_sample(sample, False, 0)
    folds = Folds(cases, sample.splits, False)
    folds.add_first_terms({(0,): 1}, 1)
    for _ in range(3):
        folds.sweep()
    even_odds = np.log(n_classes) * cases.weights.sum() / cases.copies
    assert folds.prune(set())[0,] == pytest.approx(even_odds - folds.loss(), rel=1e-4)


def test_both_ways_judges_each_row_once_and_hides_whole_spans():
    positions, draws = np.arange(4000) / 4000, np.random.default_rng(0).random(4000)
    splits = Splits.both_ways(positions, draws)
    fitted, held_out = splits.fitted[splits.parts], splits.held_out[splits.parts]
    assert (held_out.sum(axis=1) == 1).all() and not (fitted * held_out).any()
    for span in range(4):
        assert (fitted[:, span] == (np.arange(4000) // 1000 != span)).all()
        assert positions[held_out[:, 4 + span] == 1].mean() == pytest.approx(0.5, abs=0.05)


def test_a_spans_own_rate_costs_a_term_nothing():
    """The loss is that of each span at its own base rate."""
    spans = np.arange(16_000) // 2000
    y = 1.0 * (np.random.default_rng(0).random(16_000) < 0.1 + 0.1 * spans)
    zeros = Codes(np.zeros(16_000, np.int32), 1)
    cases = Cases([], zeros, y, np.ones(16_000), np.zeros(16_000), 1, 1)
    folds = Folds(cases, Splits.in_spans(spans / 8), True)
    for _ in range(10):
        folds.sweep()
    rates = y.reshape(8, -1).mean(axis=1)
    entropy = -2000 * (rates @ np.log(rates) + (1 - rates) @ np.log(1 - rates))
    assert folds.loss() == pytest.approx(entropy, rel=1e-4)
