"""Scorers that know nothing of clicklogit: two databases and onnxruntime."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import clicklogit

SQL_TYPES = {"int": "bigint", "uint": "numeric", "double": "float8", "float": "real"}
SQL_TYPES |= {"bool": "boolean", "date": "date", "timestamp": "timestamp"}
SQL_TYPES |= {"binary": "bytea", "duration": "interval", "decimal128(10, 2)": "numeric(10, 2)"}
ONNX_TYPES = {
    "tensor(string)": (pa.string(), ""),
    "tensor(int64)": (pa.int64(), -(2**63)),
    "tensor(double)": (pa.float64(), np.nan),
    "tensor(float)": (pa.float32(), np.nan),
}


@pytest.fixture(scope="session")
def postgres():
    """A connection to a server of our own, which listens only on a socket in its folder."""
    psycopg = pytest.importorskip("psycopg")
    if os.name == "nt" or not (shutil.which("initdb") and shutil.which("pg_ctl")):
        pytest.skip("needs PostgreSQL's initdb and pg_ctl")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [program, "-D", "data", *arguments]
            # The server hangs under the sanitizer's runtime, which `make sanitize` preloads.
            env = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
            subprocess.run(
                command, check=True, cwd=folder, user=user, env=env, stdout=subprocess.DEVNULL
            )

        run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-k {folder} -p 5432 -c listen_addresses='' -c fsync=off"
        run("pg_ctl", "-l", "log", "-o", options, "start")
        try:
            place = {"host": folder, "port": 5432, "user": "test", "dbname": "postgres"}
            with psycopg.connect(**place, autocommit=True) as connection:
                connection.execute("SET TIME ZONE 'Asia/Kolkata'")  # which must not matter
                yield connection
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def numbered(rows):
    return rows.append_column("row number", pa.array(range(len(rows)), pa.int64()))


def probabilities_of(cursor, rows):
    """The query returns the table's columns and then the probabilities, in any order of rows."""
    names, n = [each[0] for each in cursor.description], rows.num_columns
    assert names[: n + 1] == [*rows.column_names, "row number"]
    assert names[n + 1 :] == ["probability"] or all("probability_" in x for x in names[n + 1 :])
    found = np.array(sorted(line[n:] for line in cursor.fetchall()))
    assert found[:, 0].tolist() == list(range(len(rows)))
    return found[:, 1:]


def in_duckdb(path, rows):
    with pytest.importorskip("duckdb").connect() as connection:
        connection.from_arrow(numbered(rows)).create("impressions")
        query = Path(path).read_text("utf-8")
        # Handing a zoned time to Python would need pytz.
        names = connection.sql(query).columns
        kept = [
            f"#{k + 1}::text" if k < rows.num_columns else f"#{k + 1}" for k in range(len(names))
        ]
        listed = ", ".join(f"{a} AS {quoted(b)}" for a, b in zip(kept, names, strict=True))
        return probabilities_of(connection.execute(f"SELECT {listed} FROM ({query})"), rows)


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_postgres(connection, path, rows):
    table, columns = numbered(rows), []
    for field in table.schema:
        kind = SQL_TYPES.get(str(field.type).partition("[")[0].rstrip("0123456789"), "text")
        columns.append(f"{quoted(field.name)} {kind}{'tz' if getattr(field.type, 'tz', 0) else ''}")
    connection.execute("DROP TABLE IF EXISTS impressions")
    connection.execute(f"CREATE TABLE impressions ({', '.join(columns)})")
    with connection.cursor().copy("COPY impressions FROM STDIN") as copy:
        for line in zip(*table.to_pydict().values(), strict=True):
            copy.write_row(line)
    return probabilities_of(connection.execute(Path(path).read_text("utf-8")), rows)


def score_in_onnxruntime(path, rows):
    pytest.importorskip("onnx").checker.check_model(str(path), full_check=True)
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(str(path), options)
    times = json.loads(session.get_modelmeta().custom_metadata_map["times"])
    feed = {}
    for column in session.get_inputs():
        cells = rows[column.name]
        if column.name in times:
            cells = cells.cast(pa.timestamp("us", getattr(cells.type, "tz", None)), safe=False)
        arrow_type, missing = ONNX_TYPES[column.type]
        feed[column.name] = cells.cast(arrow_type).fill_null(missing).to_numpy()
    (found,) = session.run(["probability"], feed)
    return found.reshape(len(found), -1)


@pytest.fixture(scope="session")
def in_onnxruntime():
    pytest.importorskip("onnx")
    return score_in_onnxruntime


@pytest.fixture(scope="session")
def train_scrambled():
    """Trains a model on random labels, and gives it weights that are large enough to be missed."""

    def train(rows, n_classes=2, **options):
        rng = np.random.default_rng(1)
        labelled = rows.append_column("y", pa.array(rng.integers(n_classes, size=len(rows))))
        model = clicklogit.train(labelled, label="y", C=1, n_jobs=1, **options)
        coef = rng.normal(0, 0.3, model.model.coef.shape)
        return replace(model, model=replace(model.model, coef=coef))

    return train


class Scorer:
    def __init__(self, name, path, run):
        self.name, self.path, self.run = name, path, run

    def __call__(self, model, data, rows):
        clicklogit.export(model, self.path, data=data)
        return self.run(self.path, pa.table(rows))

    def check(self, model, data, rows):
        """It agrees with the model more closely than the 1e-6 that is promised."""
        found = self(model, data, rows)
        expected = model.predict_proba(pa.table(rows))[:, -found.shape[1] :]
        np.testing.assert_allclose(np.broadcast_to(found, expected.shape), expected, 0, 1e-7)


def make_scorer(request, folder):
    if request.param == "onnx":
        pytest.importorskip("onnx")
        return Scorer("onnx", folder / "model.onnx", score_in_onnxruntime)
    if request.param == "duckdb":
        return Scorer("duckdb", folder / "model.sql", in_duckdb)
    connection = request.getfixturevalue("postgres")
    return Scorer("postgres", folder / "model.sql", partial(in_postgres, connection))


@pytest.fixture(params=["duckdb", "postgres", "onnx"])
def scorer(request, tmp_path):
    return make_scorer(request, tmp_path)


@pytest.fixture(params=["duckdb", "postgres"])
def sql_scorer(request, tmp_path):
    return make_scorer(request, tmp_path)
