"""Writing a file so that it is either whole and new, or as it was."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Yield a new file that takes the place of `path` once the block has ended without error."""
    # A link stays a link, and a device or a pipe is written to, not replaced.
    direct = os.path.exists(path) and not os.path.isfile(path)
    target = os.fspath(path) if direct else os.path.realpath(path)
    folder, name = os.path.split(target)
    draft = target if direct else os.path.join(folder, f".{name[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(draft, "wb" if direct else "xb") as file:
            if not direct:
                with suppress(OSError):  # there is no old file, or the file system has no modes
                    shutil.copymode(target, draft)
            yield file
            file.flush()
            if not direct:
                os.fsync(file.fileno())
        if not direct:
            os.replace(draft, target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, draft):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if not direct:
            with suppress(OSError):
                os.remove(draft)
