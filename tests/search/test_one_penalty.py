"""The walk over one C, which `search=False` and the cross-validated estimator take."""

import numpy as np
import pytest

from clicklogit._glm.codes import Codes, one_hot
from clicklogit._glm.rows import check_rows
from clicklogit._solvers import Settings, select_penalty


@pytest.mark.parametrize("base", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize(("Cs", "l1_ratio"), [(None, 0), (4, 0), (None, 0.5), (None, 1)])
def test_rare_clicks_do_not_end_on_a_constant_model(base, Cs, l1_ratio):
    rng = np.random.default_rng(0)
    group = rng.integers(4, size=600, dtype=np.int32)
    shown = (rng.uniform(1, 50, 600) / base).astype(int)
    rates = base * 1.3**group
    matrix = one_hot([Codes(group, 4)])
    rows = check_rows(matrix, rng.binomial(shown, rates), 2, impressions=shown)
    splits = [(slice(0, 480), slice(480, None))]
    chosen = select_penalty(rows, splits, Settings(l1_ratio=l1_ratio), Cs)
    assert chosen.fits[0].model.probabilities(matrix)[:, 1] == pytest.approx(rates, rel=0.1)
