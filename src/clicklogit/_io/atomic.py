"""Writing a file so that it is either whole and new, or as it was."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

_MOST_LINKS = 40


def descriptor_of(path: str | os.PathLike[str]) -> int | None:
    """The open file that a path such as /dev/stdout stands for, if it does."""
    name = os.fspath(path)
    for _ in range(_MOST_LINKS):
        folder, last = os.path.split(name)
        name = os.path.join(os.path.realpath(folder), last)
        if found := re.fullmatch(rf"(?:/dev|/proc/{os.getpid()})/fd/(\d+)", name):
            return int(found[1])
        if not os.path.islink(name):
            break
        name = os.path.join(os.path.dirname(name), os.readlink(name))
    return None


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Yield a new file that takes the place of `path` once the block has ended without error.

    A link stays a link. A device, a pipe or an open descriptor is written to, not replaced.
    """
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    draft = os.path.join(folder, f".{name[:40]}.{os.urandom(4).hex()}.tmp")
    descriptor = descriptor_of(path)
    try:
        if descriptor is not None or (os.path.exists(path) and not os.path.isfile(path)):
            with open(path if descriptor is None else os.dup(descriptor), "wb") as file:
                yield file
            return
        with open(draft, "xb") as file:
            _copy_access(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, draft):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            os.remove(draft)


def _copy_access(old: str, new: str) -> None:
    """Keep the group, owner and mode, each as far as this user and file system allow."""
    with suppress(OSError, AttributeError):  # Windows has no chown
        status = os.stat(old)
        os.chown(new, -1, status.st_gid)
        os.chown(new, status.st_uid, -1)
    with suppress(OSError):
        shutil.copymode(old, new)
