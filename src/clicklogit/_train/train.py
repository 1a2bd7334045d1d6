"""From a log to a model."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from .._io import STDIN, Batch, Path, Reader, on_terminal
from .._model import VALIDATION_RULE, ClickModel, as_model
from .._targets import LabelledReader
from .online import train_online
from .plan import TrainPlan, adopt_format_columns, plan_resuming, plan_training


def train(
    data: Any,
    *,
    label: str | int | None = None,
    classes: Sequence[Any] | None = None,
    weight: str | int | None = None,
    impressions: str | int | None = None,
    offset: str | int | None = None,
    class_weight: Mapping[Any, float] | str | None = None,
    negative_sample_rate: float | None = None,
    ignore: str | Iterable[str] | None = None,
    roles: Mapping[str, str] | None = None,
    crosses: str | Iterable[str | Sequence[str]] | None = None,
    bits: int | None = None,
    min_count: int | None = None,
    search: bool = True,
    terms_from: ClickModel | Path | None = None,
    validate: Any = None,
    time: str | int | None = None,
    half_life: str | float | None = None,
    history: bool | None = None,
    C: float | None = None,
    l1_ratio: float | None = None,
    solver: str | None = None,
    fit_intercept: bool | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    resume: ClickModel | Path | None = None,
    force: bool = False,
    format: str | None = None,
    encoding: str = "utf-8",
    n_jobs: int | None = -1,
    scheduler: Any = None,
    workers: int | None = None,
    verbose: bool = False,
) -> ClickModel:
    """Train a model on raw logs, as ``clicklogit train`` does.

    It chooses the terms and their penalties, measures that model on held-out rows, and refits on
    all the rows. With `C` there is one fit. With ``solver="ftrl"`` or ``"sgd"`` there is one pass
    in constant memory. An option that the chosen mode cannot use is a ValueError.

    An option that is None has its default or, with `terms_from` or `resume`, that model's value.

    Parameters
    ----------
    data : path, glob pattern, a list of them, or a table
        Files or folders of CSV, TSV, JSON lines, Parquet, Criteo, LIBSVM or Vowpal Wabbit's text; a
        pandas, Polars or Arrow table; or a stream of tables.
    label : str, default="label"
        The label's column: 0 and 1, -1 and 1, false and true, or the names of classes.
    classes : sequence, optional
        Every class, in order; of two, the second is the click. By default the labels, sorted,
        but with a word for yes or for the event last.
    weight, impressions, offset : str, optional
        Columns of row weights, of impression counts (the label is then a count of clicks), and of
        a fixed term in the log odds. In a refit, ``""`` drops the earlier model's.
    class_weight : dict or "balanced", optional
    negative_sample_rate : float, default=1
        The share of the non-clicks that the log kept. The model predicts the full traffic.
    ignore, roles, crosses, bits, min_count
        As for `FeatureEncoder`, but without `bits` only a stream is hashed.
    search : bool, default=True
        False chooses one `C`, and neither adds nor drops a term.
    terms_from : ClickModel or path, optional
        Refit this model: take its terms, its penalties and its options, with no search.
    validate : like `data`, optional
        Rows to measure the model on, in place of a held-out fifth. They are not trained on.
    time : str, optional
        The column of each row's time, whose latest fifth is held out. By default it is looked for.
    half_life : str or float, optional
        The age at which a row counts half as much as the latest: a time such as ``"3d"``, a number
        of rows, or ``"inf"``. By default the search chooses it.
    history : bool, default=True
        Whether the search may use the log's own history, such as how new an item is and how often
        a user has seen it. It needs a column of times. `observe` keeps it fresh.
    C : float, optional
        The inverse strength of the penalty. By default it is chosen, and for a stream it is 1.
    l1_ratio, solver, fit_intercept, tol, max_iter, learning_rate, batch_size
        As for `LogisticRegression`.
    seed : int, default=0
        For the rows' order and for samples of them.
    resume : ClickModel or path, optional
        A streamed model to carry on from, with its own options. The result is, bit for bit, that
        of one run over the earlier files and these. Rows that it has already learned, and a click
        rate that has changed more than threefold, are a ValueError.
    force : bool, default=False
        Learn such rows all the same. A batch fit needs it too, if its latest rows have no clicks,
        or if a refit's click rate has changed more than threefold.
    format : {"csv", "tsv", "jsonl", "parquet", "criteo", "libsvm", "libffm", "vw"}, optional
        By default, each file's content tells.
    encoding : str, default="utf-8"
    n_jobs : int, default=-1
        The number of threads; -1 is every core. The same call gives the same model.
    scheduler : str or distributed.Client, optional
        A Dask cluster whose workers read, encode and fit the files. It needs the extra ``dask``.
    workers : int, optional
        Start such a cluster on this machine instead, listening on loopback only.
    verbose : bool, default=False
        Print the columns' roles, and draw progress bars if stderr is a terminal.

    Returns
    -------
    ClickModel
        Its ``summary["held_out"]`` has the metrics that `evaluate` gives. A stream's `run` has
        them for this call's rows, each scored before it was learned.

    Examples
    --------
    >>> import clicklogit
    >>> log = {"site": ["news", "news", "shop", "shop"], "click": [0, 0, 1, 1]}
    >>> model = clicklogit.train(log, label="click", C=1)
    >>> round(model.predict_one({"site": "shop"}), 2)
    0.66
    """
    options = {
        "label": label,
        "classes": classes,
        "weight": weight,
        "impressions": impressions,
        "offset": offset,
        "class_weight": class_weight,
        "negative_sample_rate": negative_sample_rate,
        "ignore": ignore,
        "roles": roles,
        "crosses": crosses,
        "bits": bits,
        "min_count": min_count,
        "time": time,
        "half_life": half_life,
        "history": history,
        "C": C,
        "l1_ratio": l1_ratio,
        "solver": solver,
        "fit_intercept": fit_intercept,
        "tol": tol,
        "max_iter": max_iter,
        "learning_rate": learning_rate,
        "batch_size": batch_size,
        "seed": seed,
    }
    options = {name: value for name, value in options.items() if value is not None}
    source = None if terms_from is None else as_model(terms_from)
    if resume is None:
        plan = plan_training(options, source, search, has_validation_rows=validate is not None)
    else:
        plan = plan_resuming(options, as_model(resume), source)
    plan = replace(plan, force=force, verbose=verbose)
    on_cluster = scheduler is not None or workers is not None
    if plan.config.is_online and on_cluster:
        raise ValueError("a stream takes one row after another, so it cannot use a cluster")

    with Reader(data, plan.request_columns(), format, encoding, n_jobs, verbose) as reader:
        if validate is not None:
            _exclude_validation_files(reader, validate, format, encoding)
        first = _read_first_batch(reader, plan, is_label_given=label is not None)
        plan = replace(
            adopt_format_columns(plan, first, options),
            has_several_files=len(reader.files or ()) > 1,
        )
        labelled = LabelledReader(reader, plan.config.targets, plan.config.features.roles)
        if plan.config.is_online:
            model = train_online(labelled, plan)
        else:
            model = _train_on_all_rows(labelled, first, plan, scheduler, workers)

    model = replace(
        model, format=plan.source.format if plan.resumes and plan.source else reader.format
    )
    if plan.source is not None:
        model = replace(model, lock=plan.source.lock.pass_on())
    if validate is not None:
        model = _add_validation(model, validate, format=format, encoding=encoding, n_jobs=n_jobs)
    return model


def _train_on_all_rows(
    labelled: LabelledReader, first: Batch, plan: TrainPlan, scheduler: Any, workers: int | None
) -> ClickModel:
    # Imported here, since a stream should wait neither for the search nor for Dask to load.
    from .batch import train_batch
    from .dataset import InProcess, Partitioned

    reader = labelled.reader
    settings = replace(
        plan.config.solver, threads=reader.threads, verbose=on_terminal(plan.verbose)
    )
    with ExitStack() as stack:
        readers: Partitioned = InProcess(labelled, reader.threads)
        if scheduler is not None or workers is not None:
            from .._dask.connect import connect
            from .._dask.parts import OnWorkers

            if reader.files is None:
                raise ValueError("a cluster reads files; for a Dask frame, see clicklogit.dask")
            client = stack.enter_context(connect(scheduler, workers))
            readers = OnWorkers.scatter(client, labelled.partition)
        return train_batch(readers, first, plan, settings)


def _read_first_batch(reader: Reader, plan: TrainPlan, is_label_given: bool) -> Batch:
    first = reader.sample(1, one_file=True)[0]
    try:
        first.require([plan.config.targets.label])
    except ValueError as error:
        if is_label_given:
            raise
        hint = "name the label's column with `label=` (a table needs a header)"
        raise ValueError(f"{error}; {hint}") from None
    first.require(plan.config.targets.names)
    return first


def _exclude_validation_files(
    reader: Reader, validate: Any, format: str | None, encoding: str
) -> None:
    """Do not train on a file that is there to judge on. A wrong one is found before training."""
    paths = validate if isinstance(validate, list | tuple) else [validate]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        return
    with Reader(validate, reader.columns, format, encoding) as validation:
        files = [path for path in validation.files or () if path != STDIN and os.path.isfile(path)]
        if files == validation.files:  # a pipe could not be read a second time
            validation.sample(1, one_file=True)[0].select([reader.columns.label or ""])
    reader.exclude_files(files)
    if reader.files == []:
        raise ValueError("every file is among those of `validate=`, so none is left to train on")


def _add_validation(model: ClickModel, data: Any, **reading: Any) -> ClickModel:
    from .._evaluate import evaluate

    summary = {name: value for name, value in model.summary.items() if name != "training"}
    summary |= {"held_out": evaluate(model, data, **reading), "rule": VALIDATION_RULE}
    return replace(model, summary=summary)
