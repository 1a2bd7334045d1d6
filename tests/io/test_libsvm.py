import gzip
import math
import re

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from clicklogit import read_libsvm
from clicklogit._io import libsvm, source, text


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "day.svm"
        path.write_bytes(content)
        return read_libsvm(path, **options)

    return read


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_agrees_with_scikit_learn_across_blocks(tmp_path, monkeypatch, n_jobs):
    monkeypatch.setattr(source, "HEAD_BYTES", 700)
    monkeypatch.setattr(text, "BLOCK_BYTES", 300)
    rng = np.random.default_rng(0)
    dense = rng.lognormal(0, 20, (200, 50)) * rng.integers(-1, 2, (200, 50))
    dense[:60] = dense[:60] > 0
    path = str(tmp_path / "day.svm")
    dump_svmlight_file(dense, rng.normal(size=200), path, query_id=np.arange(200), comment="a:b")
    X, y = read_libsvm(path, n_jobs=n_jobs)
    expected, labels = load_svmlight_file(path, zero_based=True)
    np.testing.assert_array_equal(X.toarray(), expected.toarray())
    np.testing.assert_array_equal(y, labels)


@pytest.mark.parametrize(
    "content",
    [
        b"1 1:1 3:0.5\n-1\n1 2:2\n",
        b"\xef\xbb\xbf+1 1:1 3:.5 \r\n-1 \r\n\r\n1.0 2:2",
        b"1 1:1 3:0.5\r-1\r1 2:2\r",
        b"# 9:9:9\n1\tqid:7\t3:5e-1\t1:1 # caf\xe9\n\n  -1 qid:7#\n1 2:1 2:1 1:0\n",
        b"1\t0:1:1 1:3:0.5\n-1\n1\t0:2:2\n",
        gzip.compress(b"1 1:1 3:0.5\n") + gzip.compress(b"-1\n1 2:2\n"),
    ],
)
def test_spellings_of_the_same_rows(read, content):
    X, y = read(content)
    assert X.toarray().tolist() == [[0, 1, 0, 0.5], [0, 0, 0, 0], [0, 0, 2, 0]]
    assert y.tolist() == [1, -1, 1]


def test_an_index_is_its_column_and_the_width_can_be_set(read):
    assert read(b"1 0:1 2:3\n")[0].toarray().tolist() == [[1, 0, 3]]
    assert read(b"1 2:3\n", n_features=4)[0].toarray().tolist() == [[0, 0, 3, 0]]
    assert read(b"1 1:2 7:3\n", n_features=2)[0].toarray().tolist() == [[0, 2]]


def test_labels_may_be_names_or_absent(read):
    assert read("spam 1:1\ncafé 1:1\n".encode())[1].tolist() == ["spam", "café"]
    assert read(b"TRUE 1:1\nfalse 1:1\n")[1].tolist() == [1, 0]
    assert np.isnan(read(b"1:1 2:1\n3:1\n")[1]).tolist() == [True, True]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"1 2:x", "line 3, column 3: '2:x' has a value that is not a finite number"),
        (b"1 2:nan", "line 3, column 3: '2:nan' has a value"),
        (b"1 2:1e999", "line 3, column 3: '2:1e999' has a value"),
        (b"1 2:13:1", "line 3, column 3: '2:13:1' has a value"),
        (b"1 1:1 7", "line 3, column 7: '7' is not of the form index:value"),
        (b"1 -2:1", "line 3, column 3: '-2:1' is not of the form"),
        (b"1 18446744073709551617:1", "line 3, column 3: .* has an index above the limit"),
        (b"1,2 3:1", "line 3, column 1: '1,2' is not a label"),
        (b" 3:1 4:1", "day.svm, line 3.*the label is missing"),
    ],
)
def test_a_bad_line_is_named(read, line, message):
    with pytest.raises(ValueError, match=message):
        read(b"1 1:1\n\n" + line + b"\n0 1:1\n")


@pytest.mark.parametrize("content", [b"", b" \n\n"])
def test_an_empty_file_is_refused(read, content):
    with pytest.raises(ValueError, match=r"day\.svm is empty"):
        read(content)


def parsed(content):
    batch = libsvm.parse_block(text.Block("f", content + b"\n", 1), has_fields=False)
    return batch.matrix, batch.table.column(0).to_pylist()


@settings(max_examples=300)
@given(
    st.floats(allow_nan=False, allow_infinity=False).map(repr)
    | st.from_regex(r"[-+]?[0-9]{1,25}\.[0-9]{0,25}([eE][-+]?[0-9]{1,2})?", fullmatch=True)
    | st.sampled_from(["9007199254740993", "9007199254740993." + "0" * 900 + "1", "1e-400"])
)
def test_values_are_rounded_as_python_rounds_them(number):
    assert parsed(b"1 0:" + number.encode())[0].to_scipy()[0, 0] == float(number)


def test_seventeen_to_nineteen_digits_are_rounded_exactly():
    rng = np.random.default_rng(0)
    digits, powers = rng.integers(2**53, 10**19, 5000, np.uint64), rng.integers(1, 23, 5000)
    numbers = [
        f"{m // 10 ** (k % 3)}e-{k}" for m, k in zip(digits.tolist(), powers.tolist(), strict=True)
    ]
    numbers += [f"{2**52 + k}.5" for k in range(20)]  # exact ties
    values = parsed("\n".join(f"1 0:{number}" for number in numbers).encode())[0].values
    assert values.tolist() == list(map(float, numbers))


def slowly_parsed(content):
    """The grammar again, in Python: a label and {index: value} a row, or None if it is broken."""
    rows = []
    for line in content.split(b"\n"):
        words = re.findall(rb"[^ \t\r]+", line.split(b"#")[0])
        if not words:
            continue
        label = b"" if b":" in words[0] else words.pop(0)
        if re.search(rb"[,;\0-\x1f]", label):
            return None
        if words and re.fullmatch(rb"qid:\d+", words[0]):
            del words[0]
        entries = {}
        for word in words:
            match = re.fullmatch(rb"(\d+):([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)", word)
            if not match or int(match[1]) > 2**31 - 3 or not math.isfinite(float(match[2])):
                return None
            entries[int(match[1])] = entries.get(int(match[1]), 0) + float(match[2])
        rows.append((label.decode(), {k: v for k, v in entries.items() if v}))
    return rows


def check_damaged(content):
    expected = slowly_parsed(content)
    if expected is None:
        with pytest.raises(ValueError, match=r"f, line \d+, column \d+: "):
            parsed(content)
        return
    matrix, labels = parsed(content)
    assert labels == [label for label, _ in expected]
    values = np.ones(len(matrix.indices)) if matrix.values is None else matrix.values
    for (_, entries), a, b in zip(expected, matrix.indptr[:-1], matrix.indptr[1:], strict=True):
        assert dict(zip(matrix.indices[a:b], values[a:b], strict=True)) == pytest.approx(entries)


SOUND = b"1 qid:3 1:1 20:0.25 3:-1e3 # note\r\n\n-1\nspam\t7:1 7:2. 0:1 \n+1 2147483645:1 5:1"
DAMAGE = st.sampled_from([b"", *(bytes([c]) for c in b" \t\r\n:#.,e-+019q\0"), b"qid:", b"9" * 30])


@settings(max_examples=500)
@given(st.lists(st.tuples(st.integers(0, len(SOUND)), st.integers(0, 4), DAMAGE), max_size=4))
def test_damaged_text_gives_the_right_rows_or_a_clear_error(edits):
    content = SOUND
    for at, length, new in edits:
        content = content[:at] + new + content[at + length :]
    check_damaged(content)


def test_real_files_agree_with_scikit_learn(data_dir):
    for name in ["libsvm/w8a.svm.gz", "formats/heart_scale", "formats/lightgbm_rank_100.svm"]:
        X, y = read_libsvm(data_dir / name)
        expected, labels = load_svmlight_file(data_dir / name, zero_based=True)
        assert scipy.sparse.issparse(X) and (expected != X).nnz == 0
        np.testing.assert_array_equal(y, labels)
