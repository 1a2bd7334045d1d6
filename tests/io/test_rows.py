"""No row is lost, added or shifted, on the way in or on the way out."""

import bz2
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

from clicklogit._io import source, text
from clicklogit._io.atomic import write_atomically
from clicklogit._io.batch import ColumnRequest
from clicklogit._io.output import write_batches
from clicklogit._io.portions import partition_reader
from clicklogit._io.reader import Reader

HEADER, BODY = b"site,slot,click\n", b"a,top,0\nb,side,1\n"
ROWS = [{"site": "a", "slot": "top", "click": "0"}, {"site": "b", "slot": "side", "click": "1"}]


@pytest.fixture
def read(tmp_path):
    def read(content, label="click", places=False, format=None, **options):
        (tmp_path / "log").write_bytes(content)
        with Reader(tmp_path / "log", ColumnRequest(label, **options), format) as log:
            batches = list(log.batches())
        if places:
            return [int(b.locate(k).split()[-1]) for b in batches for k in range(len(b.table))]
        return [row for batch in batches for row in batch.table.to_pylist()]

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
    assert read(content, label=None, required=("site",), only=True, places=True) == [2, 3, 5, 6]


def test_a_doubtful_header_is_refused_and_a_like_row_is_kept(read):
    with pytest.raises(ValueError, match=r"line 4: the header comes again .* another order"):
        read(HEADER + BODY + b"slot,site,click\ntop,a,0\n")
    for content in [b"site\na\nsite\nb\n", b"a,b\n1,2\na,b\n"]:
        with pytest.raises(ValueError, match=r"line 3: .* may be a row or the header again"):
            read(content)
    assert len(read(b"0,1\n0,1\n1,0\n")) == len(read(b"a,b\na,b\na,c\n")) == 2
    assert len(read(HEADER + b"site,slot,1\n")) == 1


@pytest.mark.parametrize(
    "total",
    [b"Total,--,1", b",Grand total,1\n,,\n", b'"Total: Search",,1\r\nTotal: Account,,1\r\n'],
)
def test_a_reports_total_is_refused(read, total):
    with pytest.raises(ValueError, match="line 4: this looks like a report's total"):
        read(HEADER + BODY + total)


@pytest.mark.parametrize("line", [b",-,-", b"----,----,-----", b"(name),[px],"])
def test_units_or_a_rule_under_the_header_are_refused(read, line):
    with pytest.raises(ValueError, match="line 2: this looks like units or a rule"):
        read(HEADER + line + b"\n" + BODY)


def test_total_may_be_a_value(read):
    assert len(read(HEADER + b"Total,top,0\n" + BODY + b"Total,side,1\n")) == 4
    assert len(read(HEADER + BODY + b"Total Wine,side,1\n")) == 3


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
    assert read(content, places=True) == [1, 1 + len(end.splitlines())]


def test_json_ids_stay_exact_whatever_their_types(read):
    for ids in [[2**64 + 1, 2], [7, "x"], [2**53 + 1, 0.5]]:
        rows = read(json_lines({"click": 0, "id": each} for each in ids))
        assert [row["id"].decode() for row in rows] == list(map(str, ids))


def test_json_keys_are_those_at_the_logs_start(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "HEAD_BYTES", 100)
    monkeypatch.setattr(text, "BLOCK_BYTES", 50)
    (tmp_path / "1").write_bytes(json_lines([{"a": 1, "b": 2}] + [{"a": 1}] * 30))
    (tmp_path / "2").write_bytes(json_lines([{"a": 1, "late": 3}]))
    log = Reader(tmp_path, ColumnRequest())
    for logs in [[log], partition_reader(log, 30)]:
        with pytest.warns(UserWarning, match="not used: 'late'"):
            rows = [row for each in logs for b in each.batches() for row in b.table.to_pylist()]
        assert rows == [{"a": 1, "b": 2}] + [{"a": 1, "b": None}] * 31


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
    with source.opened(str(path)) as file:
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


def test_output_holds_no_formula():
    write_batches([pa.record_batch({"c;=1+1": ["=A1", "-1.5"]})], out := io.BytesIO())
    assert out.getvalue() == b"c;'=1+1\n'=A1\n-1.5\n"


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
