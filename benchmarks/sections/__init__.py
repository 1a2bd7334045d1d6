"""The measurements beside the race. Each module has ``measure(options)``, which returns lines,
and a docstring that heads its part of the report."""

from . import (
    cluster,
    commands,
    criteo_size,
    devices,
    history,
    huge,
    kernels,
    large,
    libsvm,
    path,
    predict,
    reading,
    scaling,
    stream,
    threads,
    train,
)

SECTIONS = {
    section.__name__.rpartition(".")[2]: section
    for section in (
        kernels,
        threads,
        path,
        scaling,
        predict,
        libsvm,
        reading,
        stream,
        train,
        history,
        commands,
        large,
        cluster,
        devices,
        criteo_size,
        huge,
    )
}
OPT_IN = ("devices", "criteo_size", "huge")
