"""Vowpal Wabbit's text, against its own parser where that is installed."""

import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clicklogit
from clicklogit._io import ColumnRequest, Reader, partition_reader, source, text

DEFAULTS = {"label": "", "tag": "", "importance": 1, "base": 0}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vw")

    def read(content, name="log", request=None, **options):
        """Each row's cells, but for the missing ones."""
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        with Reader(folder / name, request or ColumnRequest("label"), **options) as reader:
            tables = list(reader.map(lambda batch: batch.select(batch.table.schema.names)))
        rows = (row for table in tables for row in table.to_pylist())
        return [{name: cell for name, cell in row.items() if cell is not None} for row in rows]

    return read


@pytest.mark.parametrize("end", ["\n", "\r\n", " \n\n"])
def test_namespaces_are_lists_and_values_are_numbers(read, end):
    lines = [
        "1 2.5 -0.5 'first |user u1 né |ad a7 price:.5 site:news",
        "-1 second|ad:1 price:1e1\tprice:2|tag x | plain age:3 |ad a-name-of-more-than-16-bytes",
        "| plain",
    ]
    assert read(end.join(lines)) == [
        {"label": "1", "tag": "first", "importance": 2.5, "base": -0.5}
        | {"user": ["u1", "né"], "ad": ["a7", "site:news"], "ad^price": 0.5},
        DEFAULTS
        | {"label": "-1", "tag": "second", "ad": ["a-name-of-more-than-16-bytes"], "ad^price": 12}
        | {"|tag": ["x"], "|": ["plain"], "^age": 3},
        DEFAULTS | {"|": ["plain"]},
    ]


def test_rare_features_stay_in_their_rows(read):
    rows = read("".join(f"1 |n{k % 40} a b x:{k}\n" for k in range(100)))
    assert rows == [
        DEFAULTS | {"label": "1", f"n{k % 40}": ["a", "b"], f"n{k % 40}^x": k} for k in range(100)
    ]


def test_the_suffix_or_the_option_tells_what_the_content_does_not(read):
    expected = [DEFAULTS | {"tag": "id7", "user": ["u"]}]
    assert read(gzip.compress(b"id7|user u"), "log.vw.gz") == expected
    assert read("id7|user u", format="vw") == expected


@pytest.mark.parametrize("content", ["label|ad name\n1|a b\n", "label | ad name\n" + "1 | a\n" * 9])
def test_a_table_with_bars_is_still_a_table(read, content):
    assert list(read(content)[0]) == ["label", "ad name"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shared |user u", "'shared' is not part of .* multi-line"),
        ("0:1:0.5 |ad a", "'0:1:0.5' is not part of .* bandit"),
        ("1 1 0 7 |ad a", "'7' is not part of"),
        ("1 a b", "'1' begins a line with no"),
        ("1 |ad id:7f3", "'id:7f3' has a value that is not a finite number"),
        ("1 |ad x:-1e999", "'x:-1e999' has a value that is not a finite number"),
        ("1 |ad :3", "':3' is a value with no name"),
        ("1 |ad:2 a", "'.ad:2' scales a namespace"),
        ("1 |ad " + " ".join(f"a{k}:1" for k in range(10_000)), "'a9995:1' is past the limit"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_is_refused_by_name(read, line, message):
    with pytest.raises(ValueError, match=f"line 3: {message}"):
        read(f"1 |ad a\n-1 |ad b\n{line}\n")


def test_a_base_that_first_comes_late_is_not_dropped(read, monkeypatch):
    monkeypatch.setattr(source, "HEAD_BYTES", 100)
    monkeypatch.setattr(text, "BLOCK_BYTES", 100)
    content = "1 |ad a\n" * 50 + "1 1 0.5 |ad a\n"
    with pytest.raises(ValueError, match="`offset=` as base"):
        read(content)
    assert read(content, request=ColumnRequest(required=("base",)))[-1]["base"] == 0.5


def test_a_model_is_that_of_the_same_rows_in_a_table(tmp_path):
    rng = np.random.default_rng(0)
    ads, prices = rng.integers(5, size=400), rng.random(400).round(3)
    table = {
        "label": np.where(rng.random(400) < 0.1 + ads / 8, 1, -1),
        "importance": rng.integers(1, 4, 400),
        "base": rng.normal(size=400).round(2),
        "ad": [[f"a{ad}", "all"] for ad in ads],
        "ad^price": prices,
    }
    rows = zip(*table.values(), strict=True)
    lines = [f"{y} {w} {base} |ad {' '.join(ad)} price:{price}\n" for y, w, base, ad, price in rows]
    (tmp_path / "day").write_text("".join(lines))
    model = clicklogit.train(tmp_path / "day", C=1)
    expected = clicklogit.train(table, weight="importance", offset="base", C=1)
    assert clicklogit.predict(model, tmp_path / "day") == pytest.approx(
        clicklogit.predict(expected, table), abs=1e-4
    )
    (tmp_path / "one").write_text("|ad a1 all\n")
    row = {"base": [0], "ad": [["a1", "all"]], "ad^price": [None]}
    assert clicklogit.predict(model, tmp_path / "one") == pytest.approx(
        clicklogit.predict(model, row)
    )


def write_day(path, header="", namespace="ad"):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{k % 2} {header}|{namespace} a{k % 6 // 2}\n" for k in range(300)))
    return path


def test_a_folder_gives_its_column_when_scoring_too(tmp_path):
    days = [write_day(tmp_path / f"day={day}" / "log.vw") for day in "ab"]
    days[1].write_text("1 |ad a0\n" * 50)
    model = clicklogit.train(days, C=1)
    expected = model.predict_one({"ad": ["a0"], "day": "b"})
    assert clicklogit.predict(model, days[1])[:, 1] == pytest.approx([expected] * 50)


def test_rows_with_none_of_a_models_namespaces_are_refused(tmp_path):
    model = clicklogit.train(write_day(tmp_path / "old.vw"), C=1)
    renamed = write_day(tmp_path / "new.vw", namespace="creative")
    for function in (clicklogit.predict, clicklogit.evaluate):
        with pytest.raises(ValueError, match=r"missing column 'ad'.*'creative'"):
            function(model, renamed)


def test_each_partition_treats_the_base_as_the_first_rows_do(tmp_path):
    plain, based = write_day(tmp_path / "a.vw"), write_day(tmp_path / "b.vw", "1 0.5 ")

    def read_last_partition(files):
        _, last = partition_reader(Reader(files, ColumnRequest("label")), 2)
        with last:
            return [batch.column("base")[0].as_py() for batch in last.batches()]

    assert read_last_partition([based, write_day(tmp_path / "c.vw", "1 0.7 ")]) == [0.7]
    with pytest.raises(ValueError, match="`offset=` as base"):
        read_last_partition([plain, based])


@settings(max_examples=300)
@given(st.text("1.-e: |\t\r\n'aé", max_size=40))
def test_any_text_gives_rows_or_a_clear_error(read, noise):
    content = "1 |a b" + noise
    try:
        rows = read(content, format="vw")
    except ValueError as error:
        assert ", line " in str(error)
    else:
        assert rows[0]["label"] == "1"


HEADERS = st.sampled_from(["", "1 ", "1", "-1 2 ", "1  2 .5 't ", "1 2 t", "'t ", "x\t1 ", "1 't"])
FEATURES = st.sampled_from(["a", "b=c", "17", "x:2", "y:-.25", "x:1e1", "", "a#b"])
NAMESPACES = st.tuples(st.sampled_from(["", "u", "v", "w:1"]), st.lists(FEATURES, max_size=4))


@pytest.fixture(scope="module")
def workspace():
    workspace = pytest.importorskip("vowpalwabbit").Workspace(quiet=True, noconstant=True)
    yield workspace
    workspace.finish()


@settings(max_examples=150)
@given(HEADERS, st.lists(NAMESPACES, min_size=1, max_size=3), st.sampled_from(["", " "]))
def test_vowpal_wabbit_reads_the_same(read, workspace, header, namespaces, gap):
    line = header + gap.join(f"|{name} {' '.join(features)} " for name, features in namespaces)
    [row] = read(line, format="vw")
    example = workspace.parse(line)
    assert row.pop("tag") == example.get_tag()
    assert float(row.pop("label") or np.finfo("f4").max) == example.get_simplelabel_label()
    assert row.pop("importance") == example.get_simplelabel_weight()
    assert row.pop("base") == example.get_simplelabel_initial()
    difference = {}
    for index, value in example.iter_features():
        difference[index] = difference.get(index, 0) + value
    workspace.finish_example(example)
    for column, cell in row.items():
        namespace, _, name = column.lstrip("|").partition("^")
        space = workspace.hash_space(namespace) if namespace else 0
        for feature, value in [(name, cell)] if name else [(item, 1) for item in cell]:
            difference[workspace.hash_feature(feature, space)] -= value
    assert not any(difference.values())
