"""From a log to a model."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from .._features import FeatureOptions, Recipe
from .._glm import thread_count
from .._io import STDIN, Batch, ColumnRequest, Path, Reader, on_terminal
from .._model import VALIDATION, ClickModel, as_model
from .._solvers import STREAMING_SOLVERS, Settings
from .._targets import Classes, TargetOptions
from .resuming import resumed_training
from .streaming import resume_stream, train_stream
from .training import Training

if TYPE_CHECKING:
    from .parts import Parts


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
    search: bool = True,
    terms_from: ClickModel | Path | None = None,
    validate: Any = None,
    time: str | None = None,
    class_weight: Mapping[Any, float] | str | None = None,
    resume: ClickModel | Path | None = None,
    force: bool = False,
    format: str | None = None,
    encoding: str = "utf-8",
    n_jobs: int | None = -1,
    scheduler: Any = None,
    workers: int | None = None,
    verbose: bool = False,
    **solver_options: Any,
) -> ClickModel:
    """Train a model on raw logs, as ``clicklogit train`` does.

    It chooses the terms and their penalties, measures that model on held-out rows, and refits on
    all the rows. With `C` there is one fit. With ``solver="ftrl"`` or ``"sgd"`` there is one pass
    in constant memory.

    Parameters
    ----------
    data : path, glob pattern, a list of them, or a table
        Files or folders of CSV, TSV, JSON lines, Parquet, Criteo or LIBSVM; a pandas, Polars or
        Arrow table; or a stream of tables.
    label : str, default="label"
        The label's column: 0 and 1, -1 and 1, false and true, or the names of classes.
    classes : sequence, optional
        Every class, in order; of two, the second is the click. By default the labels, sorted.
    weight, impressions, offset : str, optional
        Columns of row weights, of impression counts (the label is then a count of clicks), and of
        a fixed term in the log odds.
    ignore, roles, crosses, bits, min_count
        As for `FeatureEncoder`, but without `bits` only a stream is hashed.
    search : bool, default=True
        False chooses one `C`, and neither adds nor drops a term.
    terms_from : ClickModel or path, optional
        Take this model's terms and penalties, with no search.
    validate : like `data`, optional
        Rows to measure the model on, in place of a held-out fifth. They are not trained on.
    time : str, optional
        The column of each row's time, whose latest fifth is held out. By default it is looked for.
    class_weight : dict or "balanced", optional
    resume : ClickModel or path, optional
        A streamed model to carry on from, with its own options. The result is, bit for bit, that
        of one run over the earlier files and these. Rows that it has already learned, and a click
        rate beyond belief, are a ValueError.
    force : bool, default=False
        Learn such rows all the same.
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
        Its ``summary["held_out"]`` has the measures that `evaluate` gives. A stream's `run` has
        them for this call's rows, each scored before it was learned.

    Examples
    --------
    >>> import clicklogit
    >>> log = {"site": ["news", "news", "shop", "shop"], "click": [0, 0, 1, 1]}
    >>> model = clicklogit.train(log, label="click", C=1)
    >>> round(model.predict_one({"site": "shop"}), 2)
    0.66
    """
    threads, options = thread_count(n_jobs), _given(**solver_options)
    for name in options.keys() - ({each.name for each in fields(Settings)} - {"threads"}):
        raise TypeError(f"train() got an unexpected keyword argument {name!r}")
    named = _given(label=label, weight=weight, impressions=impressions, offset=offset)
    features = FeatureOptions.of(bits, ignore, roles, crosses, min_count)
    streaming = resume is not None or options.get("solver") in STREAMING_SOLVERS
    on_cluster = scheduler is not None or workers is not None
    if streaming and on_cluster:
        raise ValueError("a stream takes one row after another, so it cannot use a cluster")
    if streaming and min_count > 1:
        raise ValueError("`min_count=` needs every row counted first, which a stream cannot do")

    earlier, source = (None if m is None else as_model(m) for m in (resume, terms_from))
    terms = _terms(source, features) if source else None
    if earlier:
        given = options | named | _given(classes=classes, class_weight=class_weight)
        training = resumed_training(earlier, given | features.given(), terms)
        names, usual = (*earlier.encoder.names, *training.targets.names), earlier.format
    else:
        taken = source.settings if source else None
        defaults: dict[str, Any] = {"C": taken.C, "l1_ratio": taken.l1_ratio} if taken else {}
        settings = Settings(**defaults | options)
        if not streaming:  # which learns on one thread, however many read for it
            settings = replace(settings, threads=threads, verbose=on_terminal(verbose))
        known = _classes(classes, impressions)
        training = Training(TargetOptions(**named), features, settings, known, class_weight, terms)
        training = replace(training, show=_show) if verbose else training
        names = (*training.targets.names[1:], *(terms.names if terms else ()))
        names, usual = (*names, *filter(None, [time])), None
    project = bool(earlier or terms)

    unread = [name for name in features.ignore if name.casefold() != (time or "").casefold()]
    with ExitStack() as stack:
        log = stack.enter_context(
            Reader(
                data,
                ColumnRequest(training.targets.label, names, (), tuple(unread), project, usual),
                format,
                encoding,
                n_jobs,
                verbose,
            )
        )
        if validate is not None:
            _without(validate, log)
        if earlier:
            model = resume_stream(log, training, earlier, threads, force)
        elif streaming:
            _first_batch(log, training, label)
            model = train_stream(log, training, threads)
        else:
            # Here, since a stream should not wait for the search and the batch solvers to load.
            from .batch_fit import Choices, train_batch
            from .parts import Here

            first = _first_batch(log, training, label)
            parts = _spread(log, scheduler, workers, stack) if on_cluster else Here(log, threads)
            free = "C" not in options
            choose = free and not source
            choices = Choices(choose and search, choose, free and validate is None, time)
            model = train_batch(parts, first, replace(training, format=log.format), choices)
    if validate is None:
        return model
    return _validated(model, validate, format=format, encoding=encoding, n_jobs=n_jobs)


def _validated(model: ClickModel, rows: Any, **reading: Any) -> ClickModel:
    from .._evaluate import evaluate

    result = evaluate(model, rows, **reading)
    summary = {name: each for name, each in model.summary.items() if name != "training"}
    return replace(model, summary=summary | {"held_out": result, "rule": VALIDATION})


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _classes(classes: Sequence[Any] | None, impressions: str | None) -> Classes | None:
    if impressions is not None and classes is not None:
        raise ValueError("with impressions the label is a count of clicks, and has no classes")
    return Classes((0, 1)) if impressions else None if classes is None else Classes(classes)


def _spread(log: Reader, scheduler: Any, workers: int | None, stack: ExitStack) -> "Parts":
    """The log on a cluster, to which `stack` keeps the connection."""
    from .._dask.connect import connect
    from .._dask.parts import OnWorkers

    if log.files is None:
        raise ValueError("a cluster reads files; for a Dask frame, see clicklogit.dask")
    return OnWorkers.of_log(stack.enter_context(connect(scheduler, workers)), log)


def _terms(source: ClickModel, features: FeatureOptions) -> Recipe:
    if source.recipe is None:
        raise ValueError("`terms_from=` needs a model of a table, not one of numbered features")
    for name in features.given().keys() & {"ignore", "roles", "crosses"}:
        raise ValueError(f"`terms_from=` settles the terms, so `{name}=` cannot go with it")
    return source.recipe.with_keys(None)


def _show(recipe: Recipe) -> None:
    with suppress(BrokenPipeError):  # `| head` must not cost the model
        print(recipe, end="\n\n", flush=True)


def _first_batch(log: Reader, training: Training, label: str | None) -> Batch:
    first = log.sample(1, one_file=True)[0]
    try:
        first.select([training.targets.label])
    except ValueError as error:
        hint = "" if label else "; name the label's column with `label=` (a table needs a header)"
        raise ValueError(f"{error}{hint}") from None
    return first


def _without(validate: Any, log: Reader) -> None:
    """The log less any file that is there to judge on. A wrong one is found before training."""
    given = validate if isinstance(validate, list | tuple) else [validate]
    if not all(isinstance(each, str | os.PathLike) for each in given):
        return
    with Reader(validate, log.columns, log.options.format, log.options.encoding) as judged:
        files = [path for path in judged.files or () if os.path.isfile(path) and path != STDIN]
        if files == judged.files:
            judged.sample(1, one_file=True)[0].select([log.options.label or ""])
    log.exclude_files(files)
    if log.files == []:
        raise ValueError("every file is among those of `validate=`, so none is left to train on")
