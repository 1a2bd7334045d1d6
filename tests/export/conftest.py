"""Scorers that know nothing of clicklogit: two databases and onnxruntime."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import clicklogit

SQL_TYPES = {"int": "bigint", "uint": "numeric", "double": "float8", "float": "real"}
SQL_TYPES |= {"bool": "boolean", "date": "date", "timestamp": "timestamp"}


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
            subprocess.run(command, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)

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


def in_onnxruntime(path, rows):
    pytest.importorskip("onnx").checker.check_model(str(path), full_check=True)
    session, feed = pytest.importorskip("onnxruntime").InferenceSession(str(path)), {}
    for each in session.get_inputs():
        cells = rows[each.name]
        if pa.types.is_temporal(cells.type):
            cells = cells.cast(pa.timestamp("us", getattr(cells.type, "tz", None)))
        kind, missing = {
            "tensor(string)": (pa.string(), ""),
            "tensor(int64)": (pa.int64(), -(2**63)),
            "tensor(double)": (pa.float64(), np.nan),
            "tensor(float)": (pa.float32(), np.nan),
        }[each.type]
        feed[each.name] = cells.cast(kind).fill_null(missing).to_numpy()
    (found,) = session.run(["probability"], feed)
    return found.reshape(len(found), -1)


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


@pytest.fixture(params=["duckdb", "postgres", "onnx"])
def scorer(request, tmp_path):
    if request.param == "onnx":
        pytest.importorskip("onnx")
        return Scorer("onnx", tmp_path / "model.onnx", in_onnxruntime)
    if request.param == "duckdb":
        return Scorer("duckdb", tmp_path / "model.sql", in_duckdb)
    connection = request.getfixturevalue("postgres")
    return Scorer(
        "postgres", tmp_path / "model.sql", lambda *given: in_postgres(connection, *given)
    )
