"""No row is lost, added or shifted, on the way in or on the way out."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import tarfile
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import clicklogit
from clicklogit._io import (
    ColumnRequest,
    Reader,
    partition_reader,
    source,
    text,
    write_atomically,
    write_batches,
)

HEADER, BODY = b"site,slot,click\n", b"a,top,0\nb,side,1\n"
ROWS = [{"site": "a", "slot": "top", "click": "0"}, {"site": "b", "slot": "side", "click": "1"}]


@pytest.fixture
def read(tmp_path):
    def read(content, label="click", lines=False, format=None, **options):
        (tmp_path / "log").write_bytes(content)
        with Reader(tmp_path / "log", ColumnRequest(label, **options), format) as log:
            batches = list(log.batches())
        if lines:
            return [int(b.locate(k).split()[-1]) for b in batches for k in range(len(b.table))]
        tables = [batch.select(batch.table.schema.names) for batch in batches]
        return [row for table in tables for row in table.to_pylist()]

    return read


def test_stray_quotes_swallow_no_rows(read):
    content = b'click\tquery\n0\t"cheap\n\n1\tradio\n0\t55"\n'
    with pytest.raises(ValueError, match=r"line 2: a quote .* `format=` as unquoted"):
        read(content)
    assert [row["query"] for row in read(content, format="unquoted")] == ['"cheap', "radio", '55"']
    spanning = [{"click": "0", "query": "cheap\n\n1\tradio\n0\t55"}]
    assert read(content, format="quoted") == spanning
    assert read(content.replace(b"query", b'"query"')) == spanning
    assert read(content + b'1\t"two\nlines"\n')[:1] == spanning


@pytest.mark.parametrize(
    "again", [HEADER, b"\xef\xbb\xbf" + HEADER, b'"site","slot","click"\r\n', HEADER.upper()]
)
def test_a_repeated_header_is_no_row(read, again):
    content = HEADER + BODY + again + BODY
    assert read(content) == read(content, label=None) == ROWS * 2
    assert read(content, label=None, required=("site",), only=True, lines=True) == [2, 3, 5, 6]


def test_a_doubtful_header_is_refused_and_a_like_row_is_kept(read):
    with pytest.raises(ValueError, match=r"line 4: the header comes again .* another order"):
        read(HEADER + BODY + b"slot,site,click\ntop,a,0\n")
    for content in [b"site\na\nsite\nb\n", b"a,b\n1,2\na,b\n"]:
        with pytest.raises(ValueError, match=r"line 3: .* may be a row or the header again"):
            read(content)
    assert len(read(b"0,1\n0,1\n1,0\n")) == len(read(b"a,b\na,b\na,c\n")) == 2
    assert len(read(HEADER + b"site,slot,1\n")) == 1


@pytest.mark.parametrize("solver", [None, "ftrl"])
@pytest.mark.parametrize("last", [b"Total,--,20", b",Grand total,\n,,\n", b"Rows: 40\n"])
def test_a_total_or_a_footer_is_not_trained_on(tmp_path, last, solver):
    (tmp_path / "log").write_bytes(HEADER + BODY * 20 + last)
    with pytest.raises(ValueError, match="line 42"):
        clicklogit.train(tmp_path / "log", label="click", **{"solver": solver} if solver else {})


def test_every_row_is_read_for_predictions(read):
    content = HEADER + b"a,top,\n,,\n\nb,side,\n"
    assert read(content, lines=True) == [2, 5]
    assert read(content, lines=True, every_row=True) == [2, 3, 5]
    assert read(b'site\na\n""\nb\n\n', lines=True, every_row=True) == [2, 3, 4]
    with pytest.raises(ValueError, match="line 3: in a file of one column, a blank line"):
        read(b"site\na\n\nb\n", every_row=True)
    assert read(b"{}\n{}\n", lines=True) == [1, 2]


@pytest.mark.parametrize("line", [b",-,-", b"----,----,-----", b"(name),[px],", b"%,$,-"])
def test_units_or_a_rule_under_the_header_are_refused(read, line):
    with pytest.raises(ValueError, match="line 2: this looks like units or a rule"):
        read(HEADER + line + b"\n" + BODY)


def test_total_may_be_a_value(read):
    assert read(HEADER + BODY + b"Total,side,1\n")[-1]["site"] == "Total"


@pytest.mark.parametrize("header", [b"site,event,clicked", b",event,clicked"])
def test_a_cell_that_spells_the_label_makes_no_header(read, header):
    rows = read(b"A title\n" + header + b"\na,click,1\nb,view,0\n")
    assert [row["event"] for row in rows] == ["click", "view"]


PACKERS = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress}


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_compressed_streams_may_be_joined_and_padded_but_not_damaged(read, pack):
    first, second = pack(HEADER + BODY), pack(BODY)
    assert read(first + pack(b"") + bytes(4) + second + bytes(512)) == ROWS * 2
    for bad in [b"x" + second[1:], second[:14] + b"\xff\xff" + second[16:], second[:-5]]:
        with pytest.raises(ValueError, match="damaged or cut short"):
            read(first + bad)


def test_other_tools_compression(read):
    zstd, lz4 = (pa.compress(HEADER + BODY, name, asbytes=True) for name in ("zstd", "lz4"))
    assert read(b"\x50\x2a\x4d\x18\4\0\0\0abcd" + zstd) == ROWS
    assert read(lzma.compress(HEADER + BODY, lzma.FORMAT_ALONE)) == ROWS
    assert read(lz4 + lz4) == read(zstd + zstd) == ROWS * 2
    with pytest.raises(ValueError, match="compressed twice"):
        read(gzip.compress(gzip.compress(HEADER + BODY)))


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_an_archive_is_called_an_archive(read, form):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz", format=form) as archive:
        archive.addfile(tarfile.TarInfo("log.csv"))
    with pytest.raises(ValueError, match="is a tar archive"):
        read(packed.getvalue())


def test_parquet_may_be_compressed_whole_and_its_checksums_count(read):
    table = pa.Table.from_pylist(ROWS)
    pq.write_table(table, sink := io.BytesIO(), write_page_checksum=True, compression="none")
    assert read(gzip.compress(sink.getvalue())) == ROWS
    with pytest.raises(ValueError, match=r"cannot be read as Parquet.*checksum"):
        read(sink.getvalue().replace(b"side", b"wide", 1))


OBJECTS = [
    {"click": 1, "at": "2024-03-01", "id": 5, "tags": ["a", "b"], "price": 1.5},
    {"click": 0, "id": None, "tags": [], "price": 2, "seen": "2024-03-01 10:00:00"},
]


def json_lines(rows, end="\n"):
    return "".join(json.dumps(row) + end for row in rows).encode()


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \n\n"])
def test_json_lines_keep_their_cells(read, end):
    content = json_lines(OBJECTS, end)
    assert (
        read(content)
        == read(content.rstrip())
        == [{"seen": None} | OBJECTS[0], {"at": None} | OBJECTS[1]]
    )
    assert read(content, lines=True) == [1, 1 + len(end.splitlines())]


def test_json_ids_stay_exact_whatever_their_types(read):
    for ids in [[2**64 + 1, 2], [7, "x"], [2**53 + 1, 0.5]]:
        rows = read(json_lines({"click": 0, "id": each} for each in ids))
        assert [row["id"].decode() for row in rows] == list(map(str, ids))


def test_json_keys_may_come_late_or_in_another_case(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "HEAD_BYTES", 100)
    monkeypatch.setattr(text, "BLOCK_BYTES", 50)
    (tmp_path / "1").write_bytes(json_lines([{"a": 1}] * 30 + [{"a": 2, "late": 3}]))
    (tmp_path / "2").write_bytes(json_lines([{"A": 4}, {"a": 5}, {"A ": 6}]))
    for request in [ColumnRequest(), ColumnRequest(required=("a", "late"), only=True)]:
        tables = Reader(tmp_path, request).map(lambda batch: batch.select(["a", "late"]))
        rows = [tuple(row.values()) for table in tables for row in table.to_pylist()]
        assert rows == [(1, None)] * 30 + [(2, 3), (4, None), (5, None), (6, None)]


def test_sparse_json_takes_memory_by_its_size(tmp_path):
    rows = [{f"k{k % 1500}": [k] if k % 1500 == 7 else k} for k in range(6000)]
    (tmp_path / "log").write_bytes(json_lines(rows))
    [batch] = Reader(tmp_path / "log", ColumnRequest()).batches()
    assert batch.table.get_total_buffer_size() < 5 * (tmp_path / "log").stat().st_size
    for key in ["k0", "k7", "k1499"]:
        assert batch.column(key).to_pylist() == [row.get(key) for row in rows]


def test_json_too_sparse_to_train_on_is_refused_but_can_be_scored(read):
    content = json_lines({"site": "a", f"k{k % 3000}": 1} for k in range(7000))
    with pytest.raises(ValueError, match=r"3,001 different keys.* limit of 1 in 200"):
        read(content)
    assert read(content, required=("site",), only=True) == [{"site": "a"}] * 7000


def test_too_many_json_keys_are_refused_at_the_line(read):
    with pytest.raises(ValueError, match=r"line 10001: .* limit of 10,000 different keys"):
        read(json_lines({f"k{k}": 1} for k in range(50_000)))


@pytest.mark.parametrize(
    "line",
    [
        b"null",
        b"[1]",
        b'{"a": 1} {"a": 2}',
        b'{"a": 1',
        b'{"a":1,"a":2}',
        b'{"a":%b}' % (b"[" * 10**5),
    ],
    ids=range(6),
)
def test_a_bad_json_line_is_named(read, line):
    with pytest.raises(ValueError, match="line 2: the line is not one JSON object"):
        read(b'{"a": 1}\n' + line + b"\n")


def test_a_json_array_is_called_one(read):
    with pytest.raises(ValueError, match="is one JSON array"):
        read(json.dumps(OBJECTS, indent=1).encode())


OUT = pa.record_batch({"probability": [0.1, 0.25], "site": ["a,b", "c"]})


@pytest.mark.parametrize("codec", ["", ".gz", ".bz2", ".xz", ".zst", ".lz4"])
@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
def test_output_follows_its_suffix(tmp_path, suffix, codec):
    write_batches([OUT, OUT], path := tmp_path / f"out{suffix}{codec}")
    with source.open_source(source.FileRange(str(path))) as file:
        assert file.is_plain == (not codec)
        starts = {
            ".csv": b"probability,",
            ".tsv": b"probability\t",
            ".jsonl": b"{",
            ".parquet": b"PAR",
        }
        assert file.head.startswith(starts[suffix])
    rows = [row for b in Reader(path, ColumnRequest()).batches() for row in b.table.to_pylist()]
    assert [(float(r["probability"]), r["site"]) for r in rows] == [(0.1, "a,b"), (0.25, "c")] * 2


@pytest.mark.parametrize("separator", ",\t")
def test_output_holds_no_formula(tmp_path, separator):
    formulas = ["=A1", "@A1", "\uff1dA1", " +A1", "-1+2", "-\nA1", "-1,5*A1", "-1\t&A1", '"=A1']
    others = ["-5", "+1.5e-3", "-1,5", "007", "-", "a-b", "a@b.c", "[-3, -1)", ""]
    path = tmp_path / ("out.csv" if separator == "," else "out.tsv")
    write_batches([pa.record_batch({"c;=1": formulas + others + ["a;=A1"]})], path)
    with open(path, newline="", encoding="utf-8") as file:
        cells = [cell for [cell] in csv.reader(file, delimiter=separator)]
    assert cells == ["c;'=1", *(f"'{cell}" for cell in formulas), *others, "a;'=A1"]


@pytest.mark.parametrize("formula", ["=A1", " -x", "a\n@b"])
def test_one_formula_among_ids_is_found(formula):
    batch = pa.record_batch({"id": pa.array(["=cut", "a-1", None, formula, ""], pa.large_string())})
    write_batches([batch.slice(1)], out := io.BytesIO())
    assert out.getvalue().count(b"'") == 1


def copy_ids(files, output):
    with Reader(files, ColumnRequest(required=("id",), copied=("id",), only=True)) as reader:
        write_batches(reader.map(lambda b: pa.record_batch(b.copy_columns(["id"]), ["id"])), output)


def test_copies_of_json_cells_are_as_they_were_written(tmp_path):
    days = [["null"], ["7", "8"], ['"007"'], ["1.50", "2"], ['{"a": 1}', '{"b": [2.0]}'], ["true"]]
    days.append(['"x"', "10000169349117863715", '["é"]'])
    files = [tmp_path / f"{k}.jsonl" for k in range(len(days))]
    for file, cells in zip(files, days, strict=True):
        file.write_text("".join(f'{{"id": {cell}}}\n' for cell in cells), "utf-8")
    copy_ids(files, tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_bytes() == b"".join(file.read_bytes() for file in files)
    copy_ids(files, tmp_path / "out.parquet")
    texts = [None if cell == "null" else cell.strip('"') for cells in days for cell in cells]
    assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == texts


def test_parquet_output_changes_no_cell_to_suit_the_first_rows(tmp_path):
    numbers, path = pa.record_batch({"id": [7]}), tmp_path / "out.parquet"
    write_batches([numbers, pa.record_batch({"id": pa.array([8], pa.int8())})], path)
    with pytest.raises(ValueError, match="column 'id' changes from int64 to string"):
        write_batches([numbers, pa.record_batch({"id": ["007"]})], path)
    assert pq.read_table(path)["id"].to_pylist() == [7, 8]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX descriptors")
class TestDescriptors:
    def test_a_full_pipe_gets_every_line(self):
        read_end, write_end = os.pipe()
        os.set_blocking(write_end, False)
        got = []
        with open(read_end, "rb") as pipe:
            reader = threading.Thread(target=lambda: got.append(pipe.read()))
            reader.start()
            with open(write_end, "wb", buffering=0) as file:
                write_batches([pa.record_batch({"p": range(200_000)})], file)
            reader.join()
        assert got[0].count(b"\n") == 200_001

    def test_an_open_file_is_added_to_and_not_replaced(self, tmp_path):
        with open(tmp_path / "out", "w+b", buffering=0) as out:
            out.write(b"old ")
            with write_atomically(f"/dev/fd/{out.fileno()}") as file:
                file.write(b"new")
            out.seek(0)
            assert out.read() == b"old new"
        assert os.listdir(tmp_path) == ["out"]

    def test_a_replaced_file_keeps_its_group(self, tmp_path):
        groups = {12345} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
        if not groups:
            pytest.skip("this user has one group")
        (path := tmp_path / "out").touch(0o640)
        os.chown(path, -1, min(groups))
        with write_atomically(path) as file:
            file.write(b"new")
        assert (path.stat().st_gid, path.stat().st_mode & 0o777) == (min(groups), 0o640)


def test_a_notice_that_a_spreadsheet_has_padded_is_no_row(read):
    content = HEADER + BODY + b",,\nAll rights reserved,,\n"
    assert read(content) == ROWS
    assert len(read(content, every_row=True)) == 4
    assert len(read(content + BODY)) == 5


def test_a_compressed_copy_beside_its_original_is_refused(tmp_path):
    (tmp_path / "day.csv").write_bytes(HEADER + BODY)
    (tmp_path / "day.csv.gz").write_bytes(gzip.compress(HEADER + BODY))
    with pytest.raises(ValueError, match=r"day.csv.gz seems to be a copy"):
        clicklogit.train(tmp_path, label="click")
    assert clicklogit.train(tmp_path / "*.gz", label="click").summary["rows"] == 2


def test_partitions_need_a_required_key_in_some_row_of_any_of_them(tmp_path):
    (tmp_path / "1.jsonl").write_text('{"site": "a"}\n')
    (tmp_path / "2.jsonl").write_text('{"slot": "b"}\n')
    assert len(partition_reader(Reader(tmp_path, ColumnRequest(required=("slot",))), 2)) == 2
    with pytest.raises(ValueError, match="missing column 'hour'"):
        partition_reader(Reader(tmp_path, ColumnRequest(required=("hour",))), 2)
