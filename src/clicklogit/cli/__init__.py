"""The `clicklogit` command."""

import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status. Every failure is one line on stderr."""
    if argv is None:
        # Leaving by an exception removes a half-written output file.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        # Together a third of the start-up: BLAS's idle threads, and collections during imports.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        gc.set_threshold(100_000)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Imported here, so that Ctrl-C during start-up is quiet too.
        from .arguments import COMMANDS, parse

        options = parse(argv)
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            COMMANDS[options.pop("command")].run(**options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _drop_output()
        return 141  # as a shell reports SIGPIPE
    except (ValueError, OSError, MemoryError, ImportError, ArithmeticError) as error:
        _say("error", error)
        try:
            sys.stdout.flush()
        except OSError:
            _drop_output()
        return 1
    return 0


def _drop_output() -> None:
    """Keep Python from failing again, with a traceback, when it flushes stdout at exit."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def _say(kind: str, error: object) -> None:
    from .arguments import with_flags

    text = str(error)
    if isinstance(error, MemoryError):
        text = f"out of memory ({text or 'no details'}); try --solver ftrl, or --min-count 2"
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    # File names and other libraries' messages may hold what would steer a terminal.
    text = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in with_flags(text))
    print(f"clicklogit: {kind}: {text}", file=sys.stderr)
