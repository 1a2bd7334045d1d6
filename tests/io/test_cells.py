"""A cell means the same from a file, from each library's frame and from a row, or is refused."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import clicklogit
from clicklogit._io import ColumnRequest, Reader

IDS = [uuid.UUID(int=k * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128) for k in (1, 2)]
MOMENTS = [dt.datetime(2024, 3, 1, 5, 6, 7), dt.datetime(1969, 7, 20, 20, 17)]
TIMES = [dt.time(13, 5, 9, 500_000), dt.time(1, 2)]
SPANS = [dt.timedelta(seconds=90), dt.timedelta(days=2)]
WORDS = ["né", "a word of more than twelve bytes"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

TYPES = [
    *((pa.type_for_alias(name), [3, 100]) for name in INTEGERS),
    *((kind, [1.5, 2.0]) for kind in (pa.float32(), pa.float64())),
    (pa.float16(), [np.float16(1.5), np.float16(2)]),
    (pa.bool_(), [True, False]),
    *((kind, WORDS) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *((kind, [b"ab", b"\xff\0"]) for kind in (pa.binary(), pa.large_binary(), pa.binary(2))),
    (pa.binary_view(), [b"ab", b"\xff\0"]),
    *((kind(10, 2), [Decimal("1.50"), Decimal("7.00")]) for kind in (pa.decimal128, pa.decimal256)),
    *((kind, [moment.date() for moment in MOMENTS]) for kind in (pa.date32(), pa.date64())),
    *((pa.timestamp(unit), MOMENTS) for unit in ("s", "ms", "us", "ns")),
    (pa.timestamp("us", "Asia/Tokyo"), [moment.replace(tzinfo=dt.UTC) for moment in MOMENTS]),
    *((kind, TIMES) for kind in (pa.time32("ms"), pa.time64("us"), pa.time64("ns"))),
    *((pa.duration(unit), SPANS) for unit in ("s", "ms", "us", "ns")),
    (pa.dictionary(pa.int8(), pa.string()), WORDS),
    (pa.dictionary(pa.uint32(), pa.int64()), [3, 100]),
    (pa.run_end_encoded(pa.int32(), pa.string()), WORDS),
]
if hasattr(pa, "json_"):
    TYPES += [(pa.uuid(), IDS), (pa.json_(), ['{"a":1}', "[]"]), (pa.bool8(), [True, False])]


def array_of(kind, cells):
    if pa.types.is_run_end_encoded(kind):
        return pc.run_end_encode(pa.array(cells))
    if not isinstance(kind, pa.BaseExtensionType):
        return pa.array(cells, kind)
    stored = [
        getattr(cell, "bytes", int(cell) if isinstance(cell, bool) else cell) for cell in cells
    ]
    return pa.ExtensionArray.from_storage(kind, pa.array(stored, kind.storage_type))


@pytest.mark.parametrize(("kind", "values"), TYPES, ids=[str(kind) for kind, _ in TYPES])
def test_every_type_means_the_same_from_every_reader(tmp_path, kind, values):
    cells = [*values, None]
    rows = [{"x": cell} for cell in cells]
    clicks = [1, 1, 1, 1, 0, 0, 0, 0, 0]
    model = clicklogit.train({"x": cells * 3, "label": clicks}, roles={"x": "category"}, C=1)
    expected = [model.predict_one(row) for row in rows]
    assert expected[0] > max(expected[1:])
    assert model.predict_one({"x": "never seen"}) != pytest.approx(expected[1])

    table = pa.table({"x": array_of(kind, [cells[1], *cells])}).slice(1)
    readers = {"Arrow": table, "stream": table.to_reader(1), "rows": rows}
    try:
        pq.write_table(table, path := tmp_path / "log.parquet")
    except pa.ArrowNotImplementedError:
        pass
    else:
        readers["file"] = path
        readers["pandas, Arrow types"] = pd.read_parquet(path, dtype_backend="pyarrow")
        # Polars and older pandas read UUIDs as bytes, and so few cannot be told from other bytes.
        if values is not IDS or int(pd.__version__.split(".")[0]) >= 3:
            readers["pandas"] = pd.read_parquet(path)
        if values is not IDS:
            readers["Polars"] = pytest.importorskip("polars").read_parquet(path)
    for name, data in readers.items():
        assert clicklogit.predict(model, data)[:, 1] == pytest.approx(expected), name


def read(data, **options):
    with Reader(data, ColumnRequest(**options)) as log:
        return next(batch for batch in log.batches() if batch.table.num_rows)


@pytest.mark.skipif(not hasattr(pa, "json_"), reason="this pyarrow cannot write UUIDs")
def test_uuids_are_text_from_any_writer_and_refused_once_polars_has_made_them_bytes(tmp_path):
    ids = [uuid.uuid5(uuid.NAMESPACE_DNS, str(k)) for k in range(9)]
    pq.write_table(pa.table({"x": array_of(pa.uuid(), ids)}), tmp_path / "log", store_schema=False)
    assert read(tmp_path / "log").column("x").to_pylist() == list(map(str, ids))
    with pytest.raises(ValueError, match="column 'x' holds UUIDs as Binary"):
        read(pytest.importorskip("polars").read_parquet(tmp_path / "log"))


def test_old_timestamps_do_not_wrap_around(tmp_path):
    moments = [dt.datetime(9999, 12, 31), dt.datetime(1, 1, 2), MOMENTS[0]]
    pq.write_table(pa.table({"x": moments}), tmp_path / "log", use_deprecated_int96_timestamps=True)
    assert read(tmp_path / "log").column("x").to_pylist() == moments


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, pa.list_view, lambda t: pa.list_(t, 2)])
def test_lists_arrive_as_plain_lists(kind):
    cells = [["a", "b"], None, ["c", "d"]]
    column = read(pa.table({"x": pa.array([cells[2], *cells], kind(pa.string()))[1:]})).column("x")
    assert pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
    assert column.to_pylist() == cells


def test_a_stored_category_of_numbers_is_declared(tmp_path):
    pd.DataFrame({"x": pd.Categorical([3, 100]), "y": [3, 100]}).to_parquet(tmp_path / "log")
    assert read(tmp_path / "log").roles == {"x": "category"}


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (pa.array([{"a": 1}, {"a": 2}]), "struct"),
        (pa.array([[[1]], [[2]]]), "list"),
        (pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())), "map"),
        (pa.array(pd.period_range("2024-01", periods=2, freq="M").array), "pandas.period"),
        (pa.array(pd.interval_range(0, 2).array), "pandas.interval"),
    ],
)
def test_any_other_type_is_refused_by_name_unless_it_is_ignored(tmp_path, cells, named):
    table = pa.table({"odd": cells, "site": ["a", "b"], "label": [0, 1]})
    pq.write_table(table, tmp_path / "log")
    for data in [table, tmp_path / "log"]:
        with pytest.raises(ValueError, match=f"column 'odd' holds .*{named}"):
            clicklogit.train(data, C=1)
        assert clicklogit.train(data, C=1, ignore=["odd"]).predict_one({"site": "b"}) > 0.5


@pytest.mark.parametrize("name", [None, "__null_dask_index__"])
def test_an_unnamed_index_is_no_column(tmp_path, name):
    frame = pd.DataFrame({"site": list("abc")}, pd.Index([5, 2, 9], name=name))
    frame.to_parquet(path := tmp_path / "log")
    for data in [frame, path, pq.read_table(path)]:
        assert read(data).table.schema.names == ["site"]


@pytest.mark.parametrize("keys", [["ad"], ["ad", "site"]])
def test_a_named_index_is_read_as_columns(tmp_path, keys):
    columns = {"ad": [5, 2, 9], "site": list("abc"), "clicks": [0, 3, 1]}
    frame = pd.DataFrame(columns).set_index(keys)
    frame.to_parquet(path := tmp_path / "log")
    for data in [frame, path, pq.read_table(path)]:
        assert read(data).table.to_pydict() == columns
