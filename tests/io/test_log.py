import gzip
import os
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from clicklogit._io import (
    ColumnRequest,
    Reader,
    as_table,
    list_files,
    partition_reader,
    source,
    text,
)

OPTIONS = ColumnRequest(label="click")
TABLE = pa.table({"site": [f"s{k}" for k in range(300)], "click": [0, 1, 0] * 100})


def read(log):
    """Each row, with its location."""
    with log:
        return [
            (batch.locate(k), row)
            for batch in log.batches()
            for k, row in enumerate(batch.table.to_pylist())
        ]


def rows(data, **options):
    return [row for _, row in read(Reader(data, ColumnRequest(label="click", **options)))]


class OnlyAStream:
    def __init__(self):
        self.__arrow_c_stream__ = TABLE.to_reader(70).__arrow_c_stream__


STREAMS = {
    "reader": lambda: TABLE.to_reader(70),
    "C stream": OnlyAStream,
    "batches": lambda: iter(TABLE.to_batches(70)),
    "list of batches": lambda: TABLE.to_batches(70),
    "frames": lambda: (batch.to_pandas() for batch in TABLE.to_batches(70)),
    "rows": lambda: iter(TABLE.to_pylist()),
    "dataset": lambda: pyarrow.dataset.dataset(TABLE),
    "lazy frame": lambda: pytest.importorskip("polars").from_arrow(TABLE).lazy(),
}


@pytest.mark.parametrize("kind", STREAMS)
def test_a_stream_gives_every_row_once(kind):
    locations, cells = zip(*read(Reader(STREAMS[kind](), OPTIONS)), strict=True)
    assert list(cells) == TABLE.to_pylist()
    assert locations[299] == "the table, row 299"
    assert as_table(STREAMS[kind](), ["site", "click"]).to_pylist() == TABLE.to_pylist()


def test_a_stream_is_read_as_it_is_needed_and_only_once():
    made = []

    def endless():
        while True:
            made.append(1)
            yield {"site": np.arange(20_000), "click": np.zeros(20_000)}

    with Reader(endless(), OPTIONS, n_jobs=1) as log:
        assert next(log.batches()).table.schema.names == ["site", "click"]
        assert len(made) <= 2
        with pytest.raises(ValueError, match="only once"):
            log.batches()


def test_a_generator_may_fill_one_array_again():
    def refilled(cells):
        for k in range(3):
            cells[:] = k
            yield {"click": cells}

    assert [row["click"] for row in rows(refilled(np.empty(2, int)))] == [0, 0, 1, 1, 2, 2]


def test_a_pattern_may_name_what_a_folder_would_pass_over(tmp_path):
    (tmp_path / "_a.csv").write_text("click\n1\n")
    assert rows(tmp_path / "*.csv") == [{"click": "1"}]


def test_chunks_with_dictionaries_of_their_own_stay_dictionaries():
    frames = [
        pd.DataFrame({"site": pd.Categorical(range(100 * k, 100 * k + 100))}) for k in range(3)
    ]
    with Reader(frames, OPTIONS) as log:
        [batch] = log.batches()
    assert pa.types.is_dictionary(batch.column("site").type)
    assert batch.column("site").to_pylist() == list(range(300))


def test_small_files_are_joined_and_keep_their_locations(tmp_path):
    for k in range(50):
        header = "site,click" if k < 40 else "click,site"
        (tmp_path / f"{k}.csv").write_text(f"{header}\n{k},{k}\n\n{k},{k}\n")
    with Reader(tmp_path, OPTIONS) as log:
        batches = list(log.batches())
    assert [batch.table.num_rows for batch in batches] == [2, 78, 20]
    assert batches[2].file_starts() == list(range(0, 20, 2))
    assert read(log) == [
        (f"{tmp_path / f'{k}.csv'}, line {line}", {"site": str(k), "click": str(k)})
        for k in range(50)
        for line in (2, 4)
    ]


def test_a_partitioned_folder_gives_its_keys_and_not_its_markers(tmp_path):
    table = pa.table({"land": ["a/b", "007", None], "site": list("xyz"), "click": [0, 1, 0]})
    folder = tmp_path / "run=3"
    pq.write_to_dataset(table, folder, partition_cols=["land"])
    (folder / "_temporary").mkdir()
    for name in ["_SUCCESS", "land=007/.part.crc", "_temporary/part"]:
        (folder / name).write_text("x")
    (folder / "land=007/part-9").touch()
    expected = sorted(table.to_pylist(), key=lambda row: row["site"])
    for data in [folder, folder / "*", folder / "*/*.parquet"]:
        assert sorted(rows(data), key=lambda row: row["site"]) == expected
    assert rows(folder / "land=007") == [{"site": "y", "click": 1}]
    assert rows(folder / "land=007", required=("Land",), only=True) == [{"land": "007", "click": 1}]
    assert rows(folder / "land=007", all_folders=True) == [
        {"site": "y", "click": 1, "run": "3", "land": "007"}
    ]


def write_days(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("click\n1\n")
    return [str(folder / name) for name in names]


def test_a_pattern_lists_files_in_counting_order(tmp_path):
    ten, two, bracketed = write_days(tmp_path, "day_10", "day_2", "day[1]")
    assert list_files(tmp_path / "day_*") == [two, ten]
    assert list_files([bracketed]) == [bracketed]
    with pytest.raises(FileNotFoundError, match="night"):
        list_files([two, tmp_path / "night_*"])


@pytest.mark.parametrize("pattern", ["", "*", "**", "*/*.csv", "**/*.csv"])
def test_folders_and_patterns_list_each_live_file_once(tmp_path, pattern):
    days = write_days(tmp_path, "mar/1.csv", "mar/2.csv")
    write_days(tmp_path, "_temporary/0.csv", ".trash/0.csv")
    (tmp_path / "mar/3.csv").touch()
    (tmp_path / "latest").symlink_to("mar")
    (tmp_path / "mar/newest.csv").hardlink_to(days[1])
    assert list_files(tmp_path / pattern) == days


def test_a_file_is_read_again_only_if_it_is_named_again(tmp_path):
    [day] = write_days(tmp_path, "logs/day.csv")
    (tmp_path / "latest").symlink_to(day)
    (tmp_path / "logs/loop").symlink_to(tmp_path)
    assert list_files([tmp_path / "latest", day, tmp_path / "logs"]) == [day]
    assert list_files([day, day]) == [day, day]


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Hudi", ".hoodie/a"),
        ("Iceberg", "metadata/v2.metadata.json"),
    ],
)
def test_a_table_with_dead_files_is_refused_however_it_is_named(tmp_path, kind, log):
    *files, _ = write_days(tmp_path, "data/day=1/old.csv", "data/day=1/new.csv", log)
    for data in [tmp_path, tmp_path / "data", tmp_path / "**/*.csv", files]:
        with pytest.raises(ValueError, match=f"{kind} table"):
            list_files(data)
    assert list_files(files[1]) == files[1:]


def test_a_missing_column_is_reported_with_all_that_the_file_has(tmp_path):
    pq.write_table(TABLE, tmp_path / "parquet")
    (tmp_path / "csv").write_text("site,click\na,1\n")
    (tmp_path / "json").write_text('{"site": "a", "click": 1}')
    for data in [TABLE, *tmp_path.iterdir()]:
        with (
            Reader(data, ColumnRequest(required=("site", "clicks"), only=True)) as reader,
            pytest.raises(ValueError, match=r"'clicks' .* column 'click'.* are 'site', 'click'"),
        ):
            next(reader.map(lambda batch: batch.select(["site", "clicks"])))


def test_a_folder_with_no_files_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="No files with rows"):
        rows(tmp_path)


QUOTED = b"".join(b'"s\n%d, ""x""\n",%d\r\n' % (k, k % 2) for k in range(300))
PLAIN = b"".join(b"s%d,%d\n" % (k, k % 2) for k in range(300))
SHARED = {
    "plain": b"\xef\xbb\xbfA title\nsite,click\n" + PLAIN[:-1],
    "quoted line breaks": b"site,click\r\n" + QUOTED,
    "old Mac": b"site,click\r" + PLAIN.replace(b"\n", b"\r"),
    "libsvm": b"".join(b"%d 1:1\n# note\n" % k for k in range(300)),
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "HEAD_BYTES", 128)
    monkeypatch.setattr(text, "BLOCK_BYTES", 61)


@pytest.mark.parametrize("kind", [*SHARED, "parquet"])
@pytest.mark.parametrize("n", [1, 2, 7, 1000])
def test_partitions_share_a_file(tmp_path, small_blocks, kind, n):
    path = tmp_path / "log"
    if kind == "parquet":
        pq.write_table(TABLE, path, row_group_size=11)
    else:
        path.write_bytes(SHARED[kind])
    whole = read(Reader(path, OPTIONS))
    parts = [
        read(log) for log in pickle.loads(pickle.dumps(partition_reader(Reader(path, OPTIONS), n)))
    ]
    assert len(whole) == 300
    assert [row for part in parts for row in part] == whole
    assert min(n, 20) <= len(parts) <= n
    assert max(map(len, parts)) < 300 / n + 30


def test_partitions_keep_compressed_files_whole_and_notice_a_change(tmp_path, small_blocks):
    for k in range(4):
        (tmp_path / f"day={k}").mkdir()
        (tmp_path / f"day={k}/log.gz").write_bytes(gzip.compress(SHARED["plain"]))
    logs = partition_reader(Reader(tmp_path, OPTIONS), 9)
    assert [{row["day"] for _, row in read(log)} for log in logs] == [{d} for d in "0123"]
    assert [row for log in logs for row in read(log)] == read(Reader(tmp_path, OPTIONS))
    os.utime(tmp_path / "day=1/log.gz", (0, 0))
    with pytest.raises(ValueError, match="has changed"):
        read(logs[1])
    for data in ["-", TABLE]:
        with pytest.raises(ValueError, match="workers cannot read"):
            partition_reader(Reader(data, OPTIONS), 2)
