import bz2
import codecs
import csv
import gzip
import io
import lzma

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clicklogit._glm import cache as row_cache
from clicklogit._glm.matrix import check_matrix
from clicklogit._io import criteo, delimited, source, text, unquoted
from clicklogit._io.batch import MAX_COLUMNS, ReadOptions
from clicklogit._io.formats import FORMATS, format_of
from clicklogit._io.labels import label_cells
from clicklogit._io.layout import Layout
from clicklogit._io.pipeline import map_in_order
from clicklogit._targets.classes import Classes, LabelCounts
from clicklogit.datasets import write_tsv

CLEAN = b"click,id,site\n1,623049e6,a b\n0,10000169349117863715,\n0,007,NA\n"
ROWS = [
    {"click": "1", "id": "623049e6", "site": "a b"},
    {"click": "0", "id": "10000169349117863715", "site": ""},
    {"click": "0", "id": "007", "site": "NA"},
]
CRITEO = b"1\t" + b"\t".join([b"5", b"", b"-1"] + [b"12"] * 10 + [b"7e091613"] * 25 + [b""])


@pytest.fixture(scope="module")
def batches(tmp_path_factory):
    path = tmp_path_factory.mktemp("readers") / "log"

    def batches(content, label="click", **options):
        path.write_bytes(content)
        reading = ReadOptions(label=label, **options)
        with source.opened(str(path), reading.encoding) as file:
            pieces = FORMATS[format_of(file, reading)].pieces(file, reading)
            return list(map_in_order(lambda piece: piece(), pieces, 2))

    return batches


@pytest.fixture(scope="module")
def rows(batches):
    return lambda *args, **options: [
        row for batch in batches(*args, **options) for row in batch.table.to_pylist()
    ]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "HEAD_BYTES", 512)
    monkeypatch.setattr(text, "BLOCK_BYTES", 37)


def parquet_bytes(table):
    sink = io.BytesIO()
    pyarrow.parquet.write_table(table, sink)
    return sink.getvalue()


SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": codecs.BOM_UTF8 + CLEAN,
    "semicolons": CLEAN.replace(b",", b";"),
    "tabs": CLEAN.replace(b",", b"\t"),
    "bars": CLEAN.replace(b",", b"|"),
    "CRLF": CLEAN.replace(b"\n", b"\r\n"),
    "CR": CLEAN.replace(b"\n", b"\r"),
    "no last newline": CLEAN[:-1],
    "quotes": b'"' + CLEAN.replace(b",", b'","').replace(b"\n", b'"\n"')[:-1],
    "blank lines": b"\n" + CLEAN.replace(b"\n", b"\n\n  \n"),
    "empty rows": b",,\n" + CLEAN.replace(b"\n", b"\n,,\n") + b"\x1a",
    "title": b'"Clicks, by site",,\nclick\n\n' + CLEAN,
    "dated title": b"2024 12:30 export\n" + CLEAN,
    "Excel's hint": b"sep=;\n" + CLEAN.replace(b",", b";"),
    "padded header": CLEAN.replace(b"click,id,", b"click, id , "),
    "gzip": gzip.compress(CLEAN),
    "bzip2": bz2.compress(CLEAN),
    "xz": lzma.compress(CLEAN),
    "zstd": pa.compress(CLEAN, "zstd", asbytes=True),
    "Parquet": parquet_bytes(pa.Table.from_pylist(ROWS)),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_exact_cells(rows, form):
    assert rows(SAVED_AS[form]) == ROWS


def test_another_encoding_is_refused_until_it_is_named(rows):
    content = "click,city\n1,Paris\n0,Malmö\n"
    for encoding, message in [("cp1252", "line 3: the text is not UTF-8"), ("utf-16", "not UTF-8")]:
        with pytest.raises(ValueError, match=message + ".*`encoding=`"):
            rows(content.encode(encoding))
        assert rows(content.encode(encoding), encoding=encoding)[1]["city"] == "Malmö"


def test_a_row_of_empty_cells_is_kept_where_there_is_no_label(rows):
    assert rows(b"a,b\n1,2\n,\n\n") == [{"a": "1", "b": "2"}, {"a": "", "b": ""}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "log is empty"),
        (b"\n,,\n", "log is empty"),
        (CLEAN + b'\n1,"x\ny",z\n' * 50 + b"1,2\n", "line 155: the row has 2 cells, but .* 3 col"),
        (CLEAN + b"1,2,3,4\n", "line 5: the row has 4 cells"),
        (CLEAN + b'1,2,"x\n0,2,y\n', "line 5: a quote opens a cell and is not closed"),
        (CLEAN + b'1,2,"x\n0,2,"y\n', "line 5: a quote opens a cell and is not closed"),
        (CLEAN + b"1,2,x\ry\n", "line 5: the line has a carriage return"),
        (b"click,a,a\n1,2,3\n", "two columns are named 'a'"),
        (gzip.compress(CLEAN)[:-12], "log is damaged or cut short"),
        (lzma.compress(CLEAN)[:-12], "log is damaged or cut short"),
        (SAVED_AS["Parquet"][:-20], "log cannot be read as Parquet"),
        (b"PK\x03\x04\x14\0", "zip archive or a workbook"),
        (CRITEO + b"\n" + CRITEO[:-20], "line 2: the row has 37 cells, but the file has 40"),
    ],
    ids=range(13),
)
def test_a_bad_file_is_refused_with_its_cause(rows, small_blocks, content, message):
    with pytest.raises(ValueError, match=message):
        rows(content)


def test_limits(rows):
    with pytest.raises(ValueError, match="line 5: the line is longer than the limit of 16 MiB"):
        rows(CLEAN + b"x" * (text.MAX_LINE_BYTES + 1) + b"\n")
    with pytest.raises(ValueError, match="limit of 10,000 columns"):
        rows(b"click," + b",".join(b"c%d" % k for k in range(MAX_COLUMNS)))


CELLS = st.text(' ,;"\n\tab1é\ufeff', max_size=5)


@settings(max_examples=60)
@given(st.lists(st.tuples(CELLS, CELLS), max_size=60), st.sampled_from(",;\t"), st.integers(1, 50))
def test_whatever_python_writes_is_read_back_in_blocks_of_any_size(rows, cells, separator, size):
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows(
        [("a", "b", "click"), *((a, b, 1) for a, b in cells)]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "HEAD_BYTES", 20)
        patch.setattr(text, "BLOCK_BYTES", size)
        found = rows(written.getvalue().encode(), format="quoted")
    assert [(row["a"], row["b"]) for row in found] == cells


def test_criteo_is_recognised_with_or_without_its_label(rows):
    row = dict(
        zip(["label", *criteo.COUNTS, *criteo.IDS], CRITEO.decode().split("\t"), strict=True)
    )
    assert rows(CRITEO + b"\n" + CRITEO) == [row, row]
    assert rows(CRITEO + b"\r\n\r\n" + b"\t" * 39 + b"\r\n") == [row]
    assert rows("\t".join(row).encode() + b"\n" + CRITEO, format="criteo") == [row]
    assert rows(b'"Day 1, sampled"\t\t\nfrom\t2014\n\n' + CRITEO) == [row]
    assert rows(b'"' + CRITEO.replace(b"\t", b'";"') + b'"') == [row]
    assert (
        rows(b"click" + b"".join(b"\tx%d" % k for k in range(39)) + b"\n" + CRITEO)[0]["x0"] == "5"
    )
    del row["label"]
    assert rows(CRITEO[2:]) == [row]


@pytest.mark.parametrize("line", [CRITEO, CRITEO[2:], CRITEO + b"ab12cd34"])
@pytest.mark.parametrize("end", [b"\t\n", b"\t\r\n", b"\n\n", b"\n\t\t\n"])
def test_criteo_with_trailing_tabs_or_empty_rows(rows, line, end):
    clean = rows(line) * 3
    assert rows((line + end) * 3) == rows(b"\t\t\n" + (line + end) * 3) == clean


def test_a_cell_after_criteos_trailing_tab_is_an_error(rows):
    with pytest.raises(ValueError, match="line 1001: the row has 41 cells"):
        rows((CRITEO + b"\t\n") * 1000 + CRITEO + b"\tx\n")
    with pytest.raises(ValueError, match=r"40 tab-separated cells .* the first row has 3"):
        rows(CLEAN, format="criteo")


LINES = st.lists(st.lists(st.text('a"1é', max_size=20), min_size=2, max_size=4), min_size=1)


@settings(max_examples=200)
@given(LINES, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["xyz", "z", "xy"]))
def test_the_splitter_agrees_with_a_plain_split(lines, end, kept):
    block = text.Block("f", "".join(",".join(line) + end for line in lines).encode(), 1)
    layout = Layout(b",", list("xyz"), list(kept), None)
    whole = [[line["xyz".index(name)] for name in kept] for line in lines if len(line) == 3]
    if any(len(line) != 3 and "".join(line).strip('"') for line in lines):
        with pytest.raises(ValueError, match="the row has"):
            delimited.parse(block, layout)
    else:
        table = delimited.parse(block, layout).table
        table.validate(full=True)
        assert [list(row.values()) for row in table.to_pylist()] == whole


@settings(max_examples=300)
@given(
    st.lists(
        st.lists(
            st.sampled_from(['"a"', '""', '"', "a", 'a"', '"a', '"a""b"', '","', ""]),
            min_size=2,
            max_size=2,
        ),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from(["\n", "\r\n"]),
)
def test_the_splitter_takes_off_quotes_as_python_does_or_declines(lines, end):
    content = "".join(",".join(line) + end for line in lines)
    columns = unquoted.split(text.Block("f", content.encode(), 1, b","), b",", 2, [1])
    if all(cell in ('"a"', '""', "a", "") for line in lines for cell in line):
        assert columns is not None
    if columns is not None:
        assert columns[0].to_pylist() == [b for _, b in csv.reader(io.StringIO(content, ""))]


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_the_splitter_takes_whole_rows_whose_cells_grow(tmp_path, end):
    write_tsv(500, tmp_path / "day.tsv")
    lines = (tmp_path / "day.tsv").read_bytes().splitlines()
    lines += [line + "é".encode() * 200 for line in lines]
    content = end.join([*lines, b""])
    columns = unquoted.split(text.Block("f", content, 1), b"\t", 40, range(40))
    expected = zip(*(line.decode().split("\t") for line in lines), strict=True)
    assert [tuple(column.to_pylist()) for column in columns] == list(expected)
    for fault in [b"\n", b"\r", b"\t"]:
        block = text.Block("f", content[:-20] + fault + content[-20:], 1)
        assert unquoted.split(block, b"\t", 40, [0]) is None
    with pytest.raises(ValueError, match="line 1000: the text is not UTF-8"):
        unquoted.split(text.Block("f", content[:-20] + b"\xff" + content[-20:], 1), b"\t", 40, [0])


def test_a_pattern_lists_files_in_counting_order(tmp_path):
    for name in ["day_10", "day_2", "day[1]"]:
        (tmp_path / name).touch()
    assert [path[-3:] for path in source.list_files(tmp_path / "day_*")] == ["y_2", "_10"]
    assert source.list_files([tmp_path / "day[1]"]) == [str(tmp_path / "day[1]")]
    with pytest.raises(FileNotFoundError, match="night"):
        source.list_files([tmp_path / "day_2", tmp_path / "night_*"])


@pytest.fixture
def classify(batches):
    def classify(labels, classes=None):
        content = "click,x\n" + "".join(f"{label},x\n" for label in labels)
        batch = batches(content.encode())[-1]
        cells = label_cells(batch, "click")
        if classes:
            return Classes(classes).numbers(batch, cells).tolist()
        tally = LabelCounts()
        met = tally.add(batch, cells)
        found = tally.classes()
        return found.names, tally.renumbering(found)[met].tolist()

    return classify


@pytest.mark.parametrize(
    ("labels", "names", "numbers"),
    [
        (["1", "0", "1.0", " 0 ", "1e0"], (0, 1), [1, 0, 1, 0, 1]),
        (["+1", "-1"], (-1, 1), [1, 0]),
        (["TRUE", "false", "True"], ("false", "true"), [1, 0, 1]),
        (["0", "true", "1"], (0, 1), [0, 1, 1]),
        (["1"], (0, 1), [1]),
        (["1", "0", "-1"], (-1, 0, 1), [2, 1, 0]),
        (["10", "9", "2"], (2, 9, 10), [2, 1, 0]),
        (["view", "buy", "none"], ("buy", "none", "view"), [2, 0, 1]),
    ],
)
def test_labels_name_their_classes(classify, labels, names, numbers):
    assert classify(labels) == (names, numbers)


@pytest.mark.parametrize(
    ("label", "problem"),
    [("", "is missing"), ("NaN", "is missing"), ("0.5", "not a whole"), ("maybe", "same kind")]
    + [(stray, "is a stray") for stray in ["2", "-1"]],
)
def test_a_bad_label_is_named(classify, label, problem):
    with pytest.raises(ValueError, match=f"line 42, column 'click': .*{problem}"):
        classify([0, 1] * 20 + [label])
    with pytest.raises(ValueError, match="line 42, column 'click': the label"):
        classify([0, 1] * 20 + [label], classes=[0, 1])


def test_known_classes_accept_other_spellings(classify):
    assert classify(["-1", "TRUE", "no"], classes=[0, 1]) == [0, 1, 0]
    assert classify(["SPAM", "ham"], classes=["spam", "ham"]) == [0, 1]
    assert classify(["a", "A"], classes=["A", "a"]) == [1, 0]
    with pytest.raises(ValueError, match="'Spam' differs from 'spam' only in case"):
        classify(["spam", "ham", "Spam"])


@pytest.mark.parametrize("memory", [0, 100, 1 << 20])
def test_the_row_cache_stacks_matrices_and_leaves_no_file(monkeypatch, tmp_path, memory):
    monkeypatch.setattr(row_cache, "MEMORY_BYTES", memory)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    rng = np.random.default_rng(0)
    cache, expected = row_cache.RowCache(), np.zeros((30, 9))
    for k, (width, value) in enumerate([(4, 1), (9, 2.5), (6, 1)]):
        part = expected[10 * k : 10 * k + 10, :width]
        part[rng.random(part.shape) < 0.5] = value
        indptr = np.cumsum([0, *(part != 0).sum(axis=1)])
        cache.append(check_matrix(indptr, part.nonzero()[1], part[part != 0], width))
    np.testing.assert_array_equal(cache.finish().to_scipy().toarray(), expected)
    assert not list(tmp_path.iterdir())
