"""From a log to a model."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

import pyarrow as pa

from .._core.rows import score_count
from .._core.threads import thread_count
from .._features.encoder import check_min_count
from .._features.infer import SAMPLE_ROWS, infer_recipe
from .._features.recipe import Recipe, check_bits
from .._io.batch import LABEL, Batch, ReadOptions
from .._io.labels import Classes, Tally, label_cells
from .._io.log import Log, on_terminal
from .._io.names import positions
from .._io.source import Path
from .._solvers.settings import STREAMING_SOLVERS, Settings
from .cached import train_cached
from .click_model import ClickModel, load
from .examples import Columns, located
from .plan import Plan
from .predict import checked_model
from .streaming import resumed_plan, train_streaming

# The widest default for two classes. A stream keeps state for every column, used or not.
_MOST_BITS, _MOST_STREAMING_BITS = 24, 22


def train(
    data: Any,
    *,
    label: str | None = None,
    classes: Sequence[Any] | None = None,
    weight: str | None = None,
    impressions: str | None = None,
    offset: str | None = None,
    ignore: str | Iterable[str] = (),
    roles: Mapping[str, str] | None = None,
    crosses: str | Iterable[str | Sequence[str]] = (),
    bits: int | None = None,
    min_count: int = 1,
    class_weight: Mapping[Any, float] | str | None = None,
    resume: ClickModel | Path | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    n_jobs: int | None = -1,
    scheduler: Any = None,
    workers: int | None = None,
    verbose: bool = False,
    **solver_options: Any,
) -> ClickModel:
    """Train a model on raw logs, as ``clicklogit train`` does.

    Unless `C` is given, it is chosen on the last fifth of the rows, and the model is then refitted
    on all of them. With ``solver="ftrl"`` or ``"sgd"`` there is one pass in constant memory.

    Parameters
    ----------
    data : path, glob pattern, a list of them, or a table
        CSV, TSV, Parquet, Criteo or LIBSVM files in time order, or a pandas, Polars or Arrow table.
    label : str, default="label"
        The label's column: 0 and 1, -1 and 1, false and true, or the names of classes.
    classes : sequence, optional
        Every class, in order; of two, the second is the click. By default the labels, sorted.
    weight, impressions, offset : str, optional
        Columns of row weights, of impression counts (the label is then a count of clicks), and of
        a fixed term in the log odds.
    ignore, roles, crosses, bits, min_count
        As for `FeatureEncoder`.
    class_weight : dict or "balanced", optional
    resume : ClickModel or path, optional
        A streamed model to carry on from, with its own options. The result is, bit for bit, that
        of one run over the earlier files and these.
    format : {"csv", "tsv", "parquet", "criteo", "libsvm", "libffm"}, optional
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
    **solver_options
        `C`, `l1_ratio`, `solver`, `fit_intercept`, `tol`, `max_iter`, `learning_rate`,
        `batch_size` and `negative_sample_rate`, as for `LogisticRegression`, and `seed`.

    Returns
    -------
    ClickModel
        Its ``summary["held_out"]`` has the measures that `evaluate` gives.

    Examples
    --------
    >>> import clicklogit
    >>> log = {"site": ["news", "news", "shop", "shop"], "click": [0, 0, 1, 1]}
    >>> model = clicklogit.train(log, label="click", C=1)
    >>> round(model.predict_one({"site": "shop"}), 2)
    0.66
    """
    threads, min_count = thread_count(n_jobs), check_min_count(min_count)
    options = _given(**solver_options)
    for name in options.keys() - ({each.name for each in fields(Settings)} - {"threads"}):
        raise TypeError(f"train() got an unexpected keyword argument {name!r}")
    columns = _given(label=label, weight=weight, impressions=impressions, offset=offset)
    features = _feature_options(bits, ignore, roles, crosses)
    streaming = resume is not None or options.get("solver") in STREAMING_SOLVERS
    on_cluster = scheduler is not None or workers is not None
    if streaming and on_cluster:
        raise ValueError("a stream takes one row after another, so it cannot use a cluster")
    if streaming and min_count > 1:
        raise ValueError("min_count needs every row counted first, so it cannot go with streaming")

    if resume is not None:
        earlier = load(resume) if isinstance(resume, str | os.PathLike) else checked_model(resume)
        plan = resumed_plan(earlier, options | columns | features, class_weight, classes)
        names = (*(plan.recipe.names if plan.recipe else ()), *plan.columns.names)
        reading = ReadOptions(format, encoding, plan.columns.label, names, True, plan.format)
        with Log(data, reading, verbose) as log:
            return train_streaming(log, plan, earlier, threads)

    # A stream learns on one thread, and its model must not depend on how many read for it.
    settings = Settings(**options)
    if not streaming:
        settings = replace(settings, threads=threads, verbose=on_terminal(verbose))
    special = Columns(**{"label": LABEL} | columns)
    if impressions is not None and classes is not None:
        raise ValueError("with impressions the label is a count of clicks, and has no classes")
    known = Classes((0, 1)) if impressions else None if classes is None else Classes(classes)

    reading = ReadOptions(format, encoding, special.label, special.names[1:])
    with Log(data, reading, verbose, features.get("ignore", ())) as log:
        # A stream looks at its first file only, so that resuming after it changes nothing.
        sample = log.sample(SAMPLE_ROWS, one_file=streaming)
        _check_columns(sample[0], special, label)
        tally = Tally()
        for batch in [] if known else sample:
            tally.add(batch, label_cells(batch, special.label))
        if streaming:
            known = known or tally.classes()
        if sample[0].matrix is None:
            n_scores = score_count(max(len(known.names) if known else len(tally), 2))
            widest = _MOST_STREAMING_BITS if streaming else _MOST_BITS
            most_bits = max(widest - (n_scores.bit_length() - 1), 12)
            recipe = _recipe(sample, special, most_bits=most_bits, **features)
            if verbose:
                with suppress(BrokenPipeError):  # `| head` must not cost the model
                    print(recipe, end="\n\n", flush=True)
        elif features or min_count > 1:
            name = next(iter(features), "min_count")
            raise ValueError(f"{name} is for tables, and {sample[0].file} has numbered features")
        else:
            recipe = None
        del sample
        plan = Plan(recipe, special, log.format, settings, known, class_weight, features)
        if streaming:
            return train_streaming(log, plan, None, threads)
        if not on_cluster:
            return train_cached(log, plan, "C" not in options, min_count)
    if log.files is None:
        raise ValueError("a cluster reads files; for a Dask DataFrame, see clicklogit.dask")
    from .._cluster.connect import connected
    from .distributed import train_on_cluster

    with connected(scheduler, workers) as client:
        return train_on_cluster(client, log.files, reading, plan, "C" not in options, min_count)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _feature_options(bits: Any, ignore: Any, roles: Any, crosses: Any) -> dict[str, Any]:
    """Those that were given, in JSON's types, as a model file will give them back."""
    options = {
        "bits": None if bits is None else check_bits(bits),
        "ignore": [ignore] if isinstance(ignore, str) else list(ignore or ()),
        "roles": dict(roles) if isinstance(roles, Mapping) else roles,
        "crosses": [crosses] if isinstance(crosses, str) else list(crosses or ()),
    }
    return json.loads(json.dumps({name: each for name, each in options.items() if each}))


def _check_columns(batch: Batch, columns: Columns, label: str | None) -> None:
    try:
        batch.select([columns.label])
    except ValueError as error:
        hint = "" if label else "; name the label's column with --label (a table needs a header)"
        raise ValueError(f"{error}{hint}") from None
    batch.select(columns.names)
    if len(set(positions(columns.names, batch.table.schema.names))) < len(columns.names):
        raise ValueError("the label, weight, impressions and offset must be different columns")


def _recipe(sample: list[Batch], columns: Columns, **options: Any) -> Recipe:
    """Infer the recipe from the first batches, as far as their columns are alike."""
    schema = sample[0].table.schema
    sample = [batch for batch in sample if batch.table.schema == schema]
    special = positions(columns.names, schema.names)
    table = pa.Table.from_batches([batch.table for batch in sample])
    with located(sample):
        return infer_recipe(
            table.select([k for k in range(len(schema)) if k not in special]), **options
        )
