"""The Dask estimator, on a real cluster of worker processes."""

import os
import signal
import threading

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask._task_spec import convert_legacy_graph
from distributed import Client, LocalCluster
from distributed.core import Status
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Problem, clicks
from sklearn.pipeline import make_pipeline

import clicklogit
from clicklogit._dask.blocks import by_block
from clicklogit._dask.connect import connect, local_cluster
from clicklogit._dask.shards import DaskShards
from clicklogit.dask import LogisticRegression
from clicklogit.datasets import one_hot


def spread(client, X, cuts):
    """The rows as blocks on alternating workers."""
    workers, blocks = sorted(client.nthreads()), []
    for k, rows in enumerate(np.split(np.arange(X.shape[0]), cuts)):
        place = {"workers": [workers[k % len(workers)]], "allow_other_workers": True}
        future = client.submit(sp.csr_matrix, X[rows], pure=False, **place)
        blocks.append(da.from_delayed(future, (len(rows), X.shape[1]), meta=X[:0]))
    return da.concatenate(blocks)


@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 0), (2, 1), (3, 0), (3, 0.5)])
@pytest.mark.parametrize("layout", ["even", "sorted by label", "uneven and empty"])
def test_reaches_the_one_machine_optimum(client, n_classes, l1_ratio, layout):
    X, y = clicks(1200, n_classes)
    cuts = [0, 3, 3, 1190] if layout == "uneven and empty" else [600]
    if layout == "sorted by label":
        order = np.argsort(y, kind="stable")
        X, y, cuts = X[order], y[order], np.cumsum(np.bincount(y))[:-1]
    model = LogisticRegression(C=0.5, l1_ratio=l1_ratio).fit(
        spread(client, X, cuts), da.from_array(y)
    )
    excess = Problem(X, y, 0.5, l1_ratio).excess(model)
    assert model.converged_
    assert excess <= min(1e-4, model.duality_gap_)
    assert type(model.coef_) is type(model.intercept_) is np.ndarray


def test_weights_offsets_and_badly_scaled_columns(client):
    X, y = clicks(800)
    rng = np.random.default_rng(0)
    X = sp.hstack([X, (1e5 + y + rng.normal(size=800))[:, None]], format="csr")
    weights, offset = rng.exponential(size=800), rng.normal(size=800)
    model = LogisticRegression(class_weight="balanced").fit(
        spread(client, X, [300]),
        np.array(["no", "yes"])[y],
        da.from_array(weights, 170),
        offset=da.from_array(offset),
    )
    balanced = weights * (weights.sum() / 2 / np.bincount(y, weights))[y]
    assert Problem(X, y, weights=balanced, offset=offset).excess(model) < 1e-4
    assert model.classes_.tolist() == ["no", "yes"]


def test_only_model_sized_vectors_travel(client):
    X, y = clicks(60_000)
    model = LogisticRegression(solver="saga").fit(spread(client, X, [30_000]), y)
    traffic = model.traffic_
    assert traffic.rounds <= 30
    assert (traffic.bytes_out + traffic.bytes_back) / traffic.rounds < 10_000


def test_predictions_are_lazy_and_equal_the_local_ones(client):
    X, y = clicks(n_classes=3)
    lazy, offset = spread(client, X, [100, 100]), np.random.default_rng(0).normal(size=(600, 3))
    model = LogisticRegression(C=0.1).fit(lazy, y)
    for name in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        result = getattr(model, name)(lazy, offset=offset)
        assert isinstance(result, da.Array)
        assert_array_equal(result.compute(), getattr(model, name)(X, offset=offset))
    assert model.score(lazy, y) == pytest.approx(np.mean(model.predict(X) == y))


@pytest.mark.parametrize("min_count", [1, 20])
def test_a_dask_frame_gets_one_recipe(client, min_count):
    X, y = clicks(900)
    table = pd.DataFrame(X.indices.reshape(900, -1), columns=list("abcd")).astype(str)
    frame = dd.from_pandas(table.assign(click=y), npartitions=3)
    steps = clicklogit.FeatureEncoder(bits=12, min_count=min_count), LogisticRegression(tol=1e-6)
    pipeline = make_pipeline(*steps).fit(frame[list("abcd")], frame["click"])
    encoded = clicklogit.FeatureEncoder(bits=12, min_count=min_count).fit_transform(table)
    assert (steps[0].transform(frame).compute() != encoded).nnz == 0
    expected = clicklogit.LogisticRegression(tol=1e-6).fit(encoded, y).predict_proba(encoded)
    assert_allclose(pipeline.predict_proba(frame[list("abcd")]).compute(), expected, atol=3e-3)


def telling_log():
    """The site tells the click, and the weight and the offset undo the rows where it lies."""
    rng = np.random.default_rng(0)
    site, lies = rng.random(1200) < 0.5, rng.random(1200) < 0.4
    columns = {"user": rng.integers(0, 99, 1200), "site": site, "click": site != lies}
    return pd.DataFrame(columns | {"weight": 1.0 - lies, "offset": 9.0 * (site != lies) - 4.5})


def mixed(part):
    return part.iloc[np.random.default_rng().permutation(len(part))]


@pytest.mark.parametrize(
    "graph",
    [
        lambda log: log.map_partitions(mixed),
        lambda log: log.shuffle("user", shuffle_method="disk"),
        lambda log: log.shuffle("user", shuffle_method="p2p").map_partitions(mixed),
        lambda log: log.map_partitions(mixed).assign(user=lambda log: log.user - log.user.mean()),
        lambda log: log[log.user > 9].repartition(npartitions=2).map_partitions(mixed).persist(),
    ],
    ids=["mixed", "disk shuffle", "p2p shuffle", "reduction", "persisted"],
)
def test_a_frames_columns_stay_on_their_rows(client, tmp_path, graph):
    table = telling_log()
    dd.from_pandas(table, npartitions=4).to_parquet(tmp_path, write_index=False)
    log = graph(dd.read_parquet(tmp_path))
    X = clicklogit.FeatureEncoder(bits=6).fit(table[["site"]]).transform(log)
    model = LogisticRegression(tol=0.01).fit(X, log.click, log.weight)
    assert model.score(X, log.click, log.weight) == 1
    assert model.score(X, log.click) == pytest.approx(0.6, abs=0.05)
    model = LogisticRegression(tol=0.01).fit(log[["site"]], log.click, offset=log.offset)
    assert model.history_[-1]["objective"] < 0.02 * len(table)


@pytest.mark.parametrize(
    "apart",
    [lambda X: X.persist(), lambda X: X.astype(float).to_dask_array(lengths=True).persist()],
)
def test_labels_in_an_unrepeatable_order_are_refused_if_X_is_computed_apart(client, apart):
    log = dd.from_pandas(telling_log(), npartitions=2).map_partitions(mixed)
    with pytest.raises(ValueError, match="labels would be on the wrong rows: persist the frame"):
        LogisticRegression().fit(apart(log[["site"]]), log.click)
    log = log.persist()
    X = apart(log[["site"]])
    model = LogisticRegression(tol=0.01).fit(X, log.click, log.weight)
    assert model.score(X, log.click, log.weight) == 1


def test_no_part_of_a_block_can_outlive_the_others():
    """A part that is kept while its partition is lost would meet rows in another order."""
    log = dd.from_pandas(telling_log(), npartitions=2).map_partitions(mixed)

    def agree(_, X, y):
        return bool((X.click.to_numpy() == y.to_numpy()).all())

    def without_memory(graph, key):
        needed = dask.core.get_dependencies(graph, key)
        return graph[key]({k: without_memory(graph, k) for k in needed})

    blocks = by_block(agree, None, log[["site", "click"]], y=~~log.click)
    assert [without_memory(convert_legacy_graph(block.dask), block.key) for block in blocks] == [
        True,
        True,
    ]


@pytest.mark.parametrize("kind", ["Int64", "int64[pyarrow]", "boolean", "category", "string"])
def test_a_frames_types_are_read_as_on_one_machine(client, kind):
    table = telling_log().astype({"click": kind, "user": "Int64"})
    log = dd.from_pandas(table, npartitions=2)
    model = LogisticRegression(solver="newton").fit(log[["user", "site"]], log.click)
    local = clicklogit.LogisticRegression().fit(table[["user", "site"]], table.click)
    assert model.classes_.tolist() == local.classes_.tolist()
    assert_allclose(
        model.predict_proba(log[["user", "site"]]).compute(),
        local.predict_proba(table[["user", "site"]]),
        atol=0.01,
    )


def in_process(workers):
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=workers, processes=False, **loopback)


def test_a_cluster_without_workers_is_waited_for_and_then_named(monkeypatch):
    with in_process(0) as cluster, Client(cluster, set_as_default=False) as client:
        with monkeypatch.context() as patch:
            patch.setattr("clicklogit._dask.connect._SECONDS_FOR_A_WORKER", 0.2)
            with pytest.raises(OSError, match="has no workers"), connect(client, None):
                pass
        cluster.adapt(minimum=0, maximum=1, interval="50ms")
        with connect(client, None):
            assert len(client.nthreads()) == 1


def test_a_lost_scheduler_is_an_os_error():
    cluster = in_process(1)
    closing = threading.Timer(0.1, cluster.close)
    with (
        pytest.raises(OSError, match="was lost"),
        connect(cluster.scheduler_address, None) as client,
    ):
        closing.start()
        client.submit(int, resources={"nobody has": 1}).result()
    closing.join()


def test_bad_input_is_named(client):
    X, y = clicks()
    with pytest.raises(ValueError, match="X has 600 rows and y has 599"):
        LogisticRegression().fit(spread(client, X, [300]), y[1:])
    with pytest.raises(ValueError, match="cannot use a cluster"):
        LogisticRegression(solver="ftrl").fit(spread(client, X, [300]), y)
    with pytest.raises(ValueError, match="only one class"):
        LogisticRegression().fit(spread(client, X, [300]), 0 * y)
    X.data[4 * 310] = np.nan
    with pytest.raises(ValueError, match="in block 1, X contains NaN in row 10"):
        LogisticRegression().fit(spread(client, X, [300]), y)


@pytest.mark.parametrize("n_workers", [1, 2])
def test_a_killed_worker_changes_nothing(monkeypatch, n_workers):
    """The only worker comes back under another address, when its tasks are already waiting."""
    X, y = one_hot(4000)
    optimum = Problem(X, y).lower_bound(clicklogit.LogisticRegression(tol=1e-10).fit(X, y))
    run, killed = DaskShards.run, []

    def run_and_kill(shards, *args):
        if shards.traffic.rounds == 8:
            worker = shards.threads[0].address
            killed.append(shards.client.run(os.getpid, workers=[worker])[worker])
            os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))
        return run(shards, *args)

    monkeypatch.setattr(DaskShards, "run", run_and_kill)
    with (
        local_cluster(n_workers) as cluster,
        Client(cluster) as client,
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
    ):
        model = LogisticRegression().fit(spread(client, X, [1000, 2000, 3000]), y)
    assert killed
    assert Problem(X, y).excess(model, optimum) < 1e-4


def test_a_paused_worker_is_waited_for_and_then_named(monkeypatch):
    monkeypatch.setattr("clicklogit._dask.connect._SECONDS_BETWEEN_CHECKS", 0.05)
    X, y = clicks()
    X = da.from_array(X, chunks=(300, -1), asarray=False)
    # Dask's memory monitor would take the worker out of a pause that it did not ask for.
    with (
        dask.config.set({"distributed.worker.memory.pause": False}),
        in_process(1) as cluster,
        Client(cluster),
    ):
        (worker,) = cluster.workers.values()
        run = DaskShards.run

        def set_status(status):
            worker.loop.add_callback(setattr, worker, "status", status)

        def pause_and_run(shards, *args):
            if shards.traffic.rounds == 3:
                set_status(Status.paused)
            return run(shards, *args)

        def pause_briefly_and_run(shards, *args):
            if shards.traffic.rounds == 3:
                threading.Timer(0.3, set_status, [Status.running]).start()
            return pause_and_run(shards, *args)

        monkeypatch.setattr(DaskShards, "run", pause_briefly_and_run)
        assert LogisticRegression().fit(X, y).converged_
        monkeypatch.setattr(DaskShards, "run", pause_and_run)
        monkeypatch.setattr("clicklogit._dask.connect._SECONDS_PAUSED", 0.3)
        with pytest.raises(OSError, match="has paused for lack of memory"):
            LogisticRegression().fit(X, y)


def test_equal_rows_are_merged_within_each_block(client, monkeypatch):
    X, y = clicks(6000, fields=(3, 5))
    run, n_rows = DaskShards.run, []

    def count_and_run(shards, *args):
        n_rows.append(shards.n_rows)
        return run(shards, *args)

    monkeypatch.setattr(DaskShards, "run", count_and_run)
    # The first block is too small to merge.
    model = LogisticRegression().fit(spread(client, X, [20, 3000]), y)
    assert n_rows[-1] == 20 + 2 * len(np.unique(X.toarray(), axis=0))
    assert Problem(X, y).excess(model) <= model.duality_gap_ <= 1e-4
