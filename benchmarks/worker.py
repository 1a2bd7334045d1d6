"""Run other people's code in a child process, so that a crash or a hang ends only that child."""

import multiprocessing
import os
import signal
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


class Failed(Exception):
    """The child raised an error or died."""


class Worker:
    """A child that calls ``prepare()`` once, and then the function it returned on request.

    It is forked, so it shares the parent's data without a copy. It starts again after a time-out.
    """

    def __init__(self, prepare: Callable[[], Callable[..., Any]]) -> None:
        self._prepare = prepare
        self._child: Any = None

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def call(self, *arguments: object, limit: float = 3600) -> Any:
        """Return the function's result, or raise `TimeoutError` after `limit` seconds."""
        if self._child is None:
            context = multiprocessing.get_context("fork")
            self._pipe, theirs = context.Pipe()
            self._child = context.Process(target=self._serve, args=(theirs,))
            self._child.start()
            theirs.close()
            self._receive(600)
        self._pipe.send(arguments)
        return self._receive(limit)

    def _receive(self, limit: float) -> Any:
        if not self._pipe.poll(limit):
            self._stop()
            raise TimeoutError(f"no answer in {limit:.3g} s")
        try:
            error, result = self._pipe.recv()
        except EOFError:
            self._child.join()
            raise Failed(f"crashed with exit code {self._child.exitcode}") from None
        if error:
            raise Failed(error)
        return result

    def _serve(self, pipe: Connection) -> None:
        self._pipe.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its children
        warnings.simplefilter("ignore")
        for stream in (1, 2):  # some peers print from C
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        try:
            function = self._prepare()
            pipe.send((None, None))
            while True:
                pipe.send((None, function(*pipe.recv())))
        except Exception as error:
            pipe.send((f"{type(error).__name__}: {error}", None))

    def _stop(self) -> None:
        if self._child is not None:
            self._child.kill()
            self._child.join()
            self._child = None


def in_child(function: Callable[[], Any], limit: float = 3600) -> Any:
    """Return ``function()``, computed in a child."""
    with Worker(lambda: function) as worker:
        return worker.call(limit=limit)
