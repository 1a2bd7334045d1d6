"""Matrices as they really come, and the errors for bad ones."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import clicks

from clicklogit import LogisticRegression
from clicklogit._glm import as_matrix, check_matrix


@pytest.fixture(params=[(2, 0), (2, 1), (3, 0), (3, 1)], ids=str)
def case(request):
    n_classes, l1_ratio = request.param
    X, y = clicks(200, n_classes)
    X.data = np.random.default_rng(0).integers(1, 5, X.nnz) / 2
    return X, y, LogisticRegression(l1_ratio=l1_ratio)


def raw_csr(data, indices, indptr, shape):
    """A matrix that SciPy has had no chance to check or convert."""
    X = sp.csr_matrix(shape)
    X.data, X.indices, X.indptr = data, indices, indptr
    return X


def frozen(*arrays):
    copies = [np.array(array) for array in arrays]
    for copy in copies:
        copy.flags.writeable = False
    return copies


def untidy_forms(X, folder):
    data, indices = X.data.reshape(-1, 4), X.indices.reshape(-1, 4)
    yield frozen(data[:, ::-1].ravel(), indices[:, ::-1].ravel(), X.indptr)
    yield frozen(np.tile(data / 2, 2).ravel(), np.tile(indices, 2).ravel(), 2 * X.indptr)
    zeros = np.column_stack([data, 0 * data]), np.column_stack([indices, indices + 1]) % X.shape[1]
    yield frozen(zeros[0].ravel(), zeros[1].ravel(), 2 * X.indptr)
    yield frozen(X.data.astype(np.float32), X.indices.astype(np.int64), X.indptr.astype(np.int64))
    yield np.repeat(X.data, 2)[::2], X.indices.astype(">i4"), X.indptr.astype(np.uint16)
    yield np.append(X.data, np.nan), np.append(X.indices, [-5]), X.indptr
    for name in ("data", "indices", "indptr"):
        np.save(folder / name, getattr(X, name))
    yield [np.load(folder / f"{name}.npy", "r") for name in ("data", "indices", "indptr")]


def test_untidy_matrices_give_the_clean_result_and_stay_untouched(case, tmp_path):
    X, y, model = case
    expected = model.fit(X, y).predict_proba(X)
    for arrays in untidy_forms(X, tmp_path):
        before, untidy = [np.array(array) for array in arrays], raw_csr(*arrays, X.shape)
        untidy.has_canonical_format = True
        assert_allclose(model.fit(untidy, y).predict_proba(untidy), expected, atol=1e-9)
        for array, copy in zip((untidy.data, untidy.indices, untidy.indptr), before, strict=True):
            assert_array_equal(array, copy)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_every_container_gives_the_same_model(case):
    X, y, model = case
    expected, dense = model.fit(X, y).coef_, X.toarray()
    forms = [X.asformat(name) for name in ("csc", "coo", "lil", "dok", "bsr", "dia")]
    forms += [sp.csr_array(X), sp.coo_array(X), np.asfortranarray(dense), dense.tolist()]
    for form in [*forms, pd.DataFrame(dense), pd.DataFrame(dense).astype(pd.SparseDtype(float, 0))]:
        assert_allclose(model.fit(form, y).coef_, expected, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_are_shared_or_dropped(dtype):
    X = clicks()[0].astype(dtype)
    assert as_matrix(X).values is None
    assert np.shares_memory(as_matrix(X).indices, X.indices)
    X.data[-1] = 2
    assert np.shares_memory(as_matrix(X).values, X.data)


@pytest.mark.parametrize(
    ("array", "place", "value", "message"),
    [
        ("indices", 9, 45, "row 2 has column index 45, which is out of range"),
        ("indices", 9, -1, "row 2 has column index -1"),
        ("indptr", 3, 1, "indptr decreases after position 2"),
        ("indptr", 0, -4, "indptr must start at 0"),
        ("indptr", -1, 10**6, "past the 800 stored entries"),
        ("data", 9, np.nan, r"NaN in row 2, column \d"),
        ("data", 9, -np.inf, r"infinity in row 2, column \d"),
    ],
)
def test_damaged_matrices_name_the_cause(case, array, place, value, message):
    X, y, model = case
    expected, damaged = model.fit(X, y).predict_proba(X), X.copy()
    getattr(damaged, array)[place] = value
    for call in (model.fit, model.partial_fit, lambda X, y: model.predict_proba(X)):
        with pytest.raises(ValueError, match=message):
            call(damaged, y)
    assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.parametrize("form", ["csc", "bsr", "coo", "lil"])
def test_other_damaged_formats_are_refused(form):
    X, y = clicks()
    X = X.asformat(form)
    if form == "lil":
        X.rows[3][0] = 10**7
    else:
        (X.row if form == "coo" else X.indices)[3] = 10**7
    with pytest.raises(ValueError, match=r"ind(ex|ices)"):
        LogisticRegression().fit(X, y)


def test_bad_rows_name_the_cause(case):
    X, y, model = case
    ones, one_off = np.ones(200), np.arange(200) == 7
    for arguments, message in [
        ({"sample_weight": np.where(one_off, -1, 1)}, "sample_weight.*negative at row 7"),
        ({"sample_weight": np.where(one_off, np.nan, 1)}, "sample_weight.*NaN at row 7"),
        ({"sample_weight": ones[1:]}, r"sample_weight must have shape \(200,\)"),
        ({"sample_weight": 0 * ones}, "every weight is zero"),
        ({"sample_weight": 1e200 * ones}, "weights add up to more than"),
        ({"sample_weight": y == 1}, "only one class"),
        ({"y": ones}, "only one class"),
        ({"y": y[1:]}, "X has 200 rows and y has 199"),
        ({"y": np.where(one_off, np.nan, y)}, "NaN or infinity at row 7"),
        ({"y": np.where(one_off, None, y.astype(str))}, "missing labels|Unknown label"),
        ({"offset": ones[1:]}, "offset must have shape"),
        ({"y": 3 * one_off, "impressions": 2 * ones}, "row 7 has 3 clicks but 2 impressions"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, **{"y": y, **arguments})
    with pytest.raises(ValueError, match=r"X has 44 features.*expecting 45"):
        model.fit(X, y).predict(X[:, 1:])


@settings(max_examples=300)
@given(
    rows=st.lists(
        st.lists(st.tuples(st.integers(0, 6), st.sampled_from([0, 1, 1, -1, 2.5])), max_size=5),
        max_size=5,
    ),
    damage=st.none()
    | st.tuples(
        st.integers(0, 2), st.integers(0, 30), st.integers(-(2**40), 2**40) | st.integers(-2, 9)
    ),
    index_type=st.sampled_from([np.int32, np.int64]),
)
def test_any_arrays_give_the_right_scores_or_an_error(rows, damage, index_type):
    entries = [entry for row in rows for entry in row]
    indptr = np.cumsum([0, *map(len, rows)])
    arrays = [
        indptr,
        np.array([j for j, _ in entries], int),
        np.array([x for _, x in entries], float),
    ]
    if damage and len(target := arrays[damage[0]]):
        target[damage[1] % len(target)] = damage[2]
    indptr, indices, values = arrays[0], arrays[1].astype(index_type), arrays[2]
    valid = indptr[0] == 0 and (np.diff(indptr) >= 0).all() and indptr[-1] <= len(indices)
    if not (valid and all(0 <= j < 7 for j in indices[: indptr[-1]])):
        with pytest.raises(ValueError, match=r"indptr|index"):
            check_matrix(indptr, indices, values, 7)
        return
    dense = np.zeros((len(rows), 7))
    for i in range(len(rows)):
        for k in range(indptr[i], indptr[i + 1]):
            dense[i, indices[k]] += values[k]
    matrix = check_matrix(indptr, indices, values, 7)
    assert len(matrix.indices) == np.count_nonzero(dense)
    backwards = np.arange(len(rows))[::-1]
    assert_array_equal(matrix.take(backwards).to_scipy().toarray(), dense[backwards])


@pytest.mark.parametrize("length", [50, 1024, 3000])
def test_a_repeat_is_found_in_a_long_unsorted_row(length):
    indices = np.random.default_rng(0).permutation(10**6)[:length]
    assert check_matrix([0, length], indices, None, 10**6).values is None
    indices[-1] = indices[0]
    matrix = check_matrix([0, length], indices, None, 10**6)
    assert matrix.values[matrix.indices == indices[0]] == [2]


def test_a_matrix_unpickled_in_place_is_aligned_again():
    matrix, buffers = as_matrix(2 * clicks()[0]), []
    packed = pickle.dumps(matrix, 5, buffer_callback=buffers.append)
    copy = pickle.loads(packed, buffers=[memoryview(b"x" + bytes(b))[1:] for b in buffers])
    assert all(array.flags.aligned for array in (copy.indptr, copy.indices, copy.values))
    assert (copy.to_scipy() != matrix.to_scipy()).nnz == 0
