import bz2
import codecs
import csv
import gzip
import io
import lzma

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clicklogit._io import MAX_COLUMNS, ColumnRequest, Reader, criteo, delimited, source, text
from clicklogit.datasets import write_tsv

CLEAN = b"click,id,site\n1,623049e6,a b\n0,10000169349117863715,\n0,007,NA\n"
ROWS = [
    {"click": "1", "id": "623049e6", "site": "a b"},
    {"click": "0", "id": "10000169349117863715", "site": ""},
    {"click": "0", "id": "007", "site": "NA"},
]
CRITEO = b"1\t" + b"\t".join([b"5", b"", b"-1"] + [b"12"] * 10 + [b"7e091613"] * 25 + [b""])


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    path = tmp_path_factory.mktemp("readers") / "log"

    def rows(content, **options):
        path.write_bytes(content)
        with Reader(path, ColumnRequest("click"), n_jobs=2, **options) as reader:
            return [row for batch in reader.batches() for row in batch.table.to_pylist()]

    return rows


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
    "long title": b"Filter,on\n" * 200 + b"Metrics,click\n\n" + CLEAN,
    "closing captions": CLEAN + b'\nReport Time:,2024/04/01\nGroup By:,Site\n"May yet change."\n',
    "closing notice": CLEAN + b'\n"(c) 2024 Example, Inc."\r\nAll rights reserved\n\n',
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
        (CLEAN + b"(3 rows)\n", "line 5: the row has 1 cell.* footer"),
        (CLEAN + b"\n1", "line 6: the row has 1 cell"),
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
    ids=range(15),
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
    schema = delimited.Schema(b",", tuple("xyz"), list("xyz"), list(kept), None)
    whole = [[line["xyz".index(name)] for name in kept] for line in lines if len(line) == 3]
    if any(len(line) != 3 and "".join(line).strip('"') for line in lines):
        with pytest.raises(ValueError, match="the row has"):
            delimited.parse_block(block, schema)
    else:
        table = delimited.parse_block(block, schema).table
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
    columns = delimited.split_with_kernel(text.Block("f", content.encode(), 1, b","), b",", 2, [1])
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
    columns = delimited.split_with_kernel(text.Block("f", content, 1), b"\t", 40, range(40))
    expected = zip(*(line.decode().split("\t") for line in lines), strict=True)
    assert [tuple(column.to_pylist()) for column in columns] == list(expected)
    for damage in [b"\n", b"\r", b"\t"]:
        block = text.Block("f", content[:-20] + damage + content[-20:], 1)
        assert delimited.split_with_kernel(block, b"\t", 40, [0]) is None
    with pytest.raises(ValueError, match="line 1000: the text is not UTF-8"):
        delimited.split_with_kernel(
            text.Block("f", content[:-20] + b"\xff" + content[-20:], 1), b"\t", 40, [0]
        )
