"""Training on a Dask cluster, whose workers read and encode the files."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._cluster import measures
from .._cluster.shards import Client, DaskShards, gather, shipped, submit
from .._cluster.train import cluster_loss, resolved_weights
from .._core.loss import Loss
from .._core.rows import Rows
from .._core.shards import Job, Totals
from .._features.encoder import column_counts, only_common
from .._io.batch import ReadOptions
from .._io.labels import Classes, Tally
from .._io.log import Log
from .._io.source import STDIN
from .._solvers.loop import History
from .._solvers.path import Path
from .._solvers.select import Fold, search_folds
from .._solvers.train import fit_objective, objective_of
from .cached import Gathered, gathered, held_out, only_kept, summary_of
from .click_model import ClickModel
from .plan import Plan


def train_on_cluster(
    client: Client,
    files: list[str],
    reading: ReadOptions,
    plan: Plan,
    choose_C: bool,
    min_count: int,
) -> ClickModel:
    shards, width, classes = _read_files(client, files, reading, plan)
    if min_count > 1 and plan.recipe is not None:
        shards, plan = _without_rare(shards, plan, min_count)
    n_classes, settings = len(classes.names), plan.settings
    by_class = resolved_weights(shards, n_classes, plan.class_weights(classes))

    def loss_of(pick: Callable[[Rows], Rows], weighted: bool = True) -> Loss:
        def change(rows: Rows, threads: int) -> Rows:
            return pick(rows).class_weighted(by_class if weighted else None)

        return cluster_loss(shards.map(change), width, n_classes)

    selection = None
    if choose_C and _can_hold_out(shards, n_classes):
        test = loss_of(partial(_side, 1))
        path = Path(loss_of(partial(_side, 0)), settings)
        fold = Fold(path, 1.0, lambda model: measures.log_loss(test, settings.as_sampled(model)))
        selection = search_folds([fold], settings)
        settings = replace(settings, C=float(selection.C))
        del path, fold
    loss = loss_of(_all)
    start = selection.start(settings) if selection else None
    result = fit_objective(objective_of(loss, settings, None), settings, start, None, History())

    judged = test if selection else loss
    if by_class is not None:
        judged = loss_of(partial(_side, 1) if selection else _all, weighted=False)
    model = (selection.fits[0] if selection else result).model
    measured = {"rows": judged.n_rows} | measures.measured(judged, settings.as_sampled(model))
    summary = summary_of(loss.n_rows, result, settings, selection, measured)
    return replace(plan, settings=settings).model(result.model, classes, summary)


def _read_files(
    client: Client, files: list[str], reading: ReadOptions, plan: Plan
) -> tuple[DaskShards, int, Classes]:
    """Deal out the files by size, and return their rows, the width and the classes."""
    if STDIN in files:
        raise ValueError("workers cannot read the standard input: give files that they can open")
    cores = client.nthreads()
    loads, reads = dict.fromkeys(cores, 0.0), {}
    task = shipped(client, partial(_read, reading, plan))
    for number in sorted(range(len(files)), key=lambda number: -os.path.getsize(files[number])):
        worker = min(loads, key=loads.__getitem__)
        loads[worker] += os.path.getsize(files[number]) / cores[worker]
        reads[number] = submit(client, _call, task, os.path.abspath(files[number]), worker=worker)
    in_order = [reads[number] for number in range(len(files))]
    facts = gather(client, [submit(client, _facts, read) for read in in_order])
    tally, width = Tally(), 0
    for own_tally, own_width in filter(None, facts):
        tally.absorb(own_tally)
        width = max(width, own_width)
    classes = plan.classes or tally.classes()
    task = shipped(client, partial(_rows, classes, width))
    parts = [submit(client, _call, task, r) for r, has in zip(in_order, facts, strict=True) if has]
    return DaskShards.where_held(client, parts, None), width, classes


def _call(function: Callable[[Any], Any], argument: Any) -> Any:
    return function(argument)


def _read(reading: ReadOptions, plan: Plan, file: str) -> Gathered | None:
    if not os.path.exists(file):
        raise ValueError(f"a worker cannot find {file}: every worker needs the files at that path")
    with Log([file], reading) as log:
        return gathered(log, plan, threads=1)


def _facts(read: Gathered | None) -> tuple[Tally, int] | None:
    return read and (read.tally, read.matrix.width)


def _rows(classes: Classes, width: int, read: Gathered) -> Rows:
    return read._replace(matrix=replace(read.matrix, width=width)).rows(classes)


def _without_rare(shards: DaskShards, plan: Plan, min_count: int) -> tuple[DaskShards, Plan]:
    every = plan.recipe
    assert every is not None

    def add(totals: Totals, rows: Rows) -> None:
        totals[0] += column_counts(every, [rows.matrix])

    counts = shards.run(Job(lambda: [np.zeros(every.width, np.uint32)], add))[0][0]
    recipe = only_common(every, counts, min_count)
    shards = shards.map(lambda rows, _: replace(rows, matrix=only_kept(rows.matrix, recipe)))
    return shards, replace(plan, recipe=recipe)


def _all(rows: Rows) -> Rows:
    return rows


def _side(side: int, rows: Rows) -> Rows:
    """A file's rows to fit (side 0) or to hold out (side 1)."""
    return rows.take((held_out(rows) or (slice(None), slice(0)))[side])


def _can_hold_out(shards: DaskShards, n_classes: int) -> bool:
    def add(totals: Totals, rows: Rows) -> None:
        totals[0] += _side(1, rows).class_totals

    return int(np.count_nonzero(shards.run(Job(lambda: [np.zeros(n_classes)], add))[0][0])) >= 2
