"""One pass: its predictions, its default rate, and its state."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import clicks
from scipy.special import expit, softmax

from clicklogit._core.matrix import as_matrix
from clicklogit._core.rows import checked_rows
from clicklogit._solvers.settings import Settings
from clicklogit._solvers.stream import Stream


@pytest.fixture(params=["sgd", "ftrl"])
def solver(request):
    return request.param


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_row_is_predicted_by_the_model_of_those_before_it(solver, n_classes):
    X, y = clicks(n_classes=n_classes)
    whole, single = (Stream(X.shape[1], n_classes, Settings(solver=solver)) for _ in range(2))
    predicted = whole.update(checked_rows(as_matrix(X), y, n_classes))
    for i in range(60):
        model = single.model()
        scores = (X[[i]] @ model.coef + model.intercept)[0]
        assert_allclose(predicted[i], expit(scores[0]) if n_classes == 2 else softmax(scores))
        single.update(checked_rows(as_matrix(X[[i]]), y[[i]], n_classes))
    table = np.column_stack([1 - predicted, predicted]) if n_classes == 2 else predicted
    assert whole.progressive_loss == pytest.approx(-np.log(table[np.arange(len(y)), y]).mean())
