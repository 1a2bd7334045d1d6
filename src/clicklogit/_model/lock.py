"""Saving a resumed model only over the file that it came from, so that no job's rows are lost."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

Stamp = tuple[int, bytes]


@dataclass(frozen=True)
class OptimisticLock:
    """The files that a model was read from or saved to, and those of the models that it resumed."""

    own: dict[str, Stamp] = field(default_factory=dict)
    earlier: tuple[dict[str, Stamp], ...] = ()

    def resumed(self) -> "OptimisticLock":
        return OptimisticLock({}, (*self.earlier, self.own))

    @classmethod
    def of_file(cls, path: str | os.PathLike[str]) -> "OptimisticLock":
        """Call it before reading the file: a change in between must count as a change."""
        return cls({os.path.realpath(path): _stamp(path)} if os.path.isfile(path) else {})

    def note(self, path: str | os.PathLike[str], stamp: Stamp) -> None:
        self.own[os.path.realpath(path)] = stamp

    @contextmanager
    def saving(self, path: str | os.PathLike[str]) -> Iterator[None]:
        """Refuse a file that has changed, and keep other jobs from it until the block has ended."""
        real = os.path.realpath(path)
        known = {files[real] for files in (*self.earlier, self.own) if real in files}
        with ExitStack() as stack:
            if self.earlier and known and os.path.isfile(real):
                stack.enter_context(_locked(real))
                if _stamp(real) not in known:
                    raise ValueError(
                        f"another job has changed {os.fspath(path)} since this one read it, so "
                        "saving would lose that job's rows; nothing was saved: run this job again"
                    )
            yield


def _stamp(path: str | os.PathLike[str]) -> Stamp:
    """A model file's size and its checksum, with which it ends."""
    with open(path, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 4, 0))
        return size, file.read()


@contextmanager
def _locked(path: str) -> Iterator[None]:
    """The lock ends with the process. Where a system has none, the check alone is left."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            # NFS locks only a file that is open for writing.
            file = stack.enter_context(open(path, "r+b" if os.access(path, os.W_OK) else "rb"))
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
