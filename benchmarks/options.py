"""What the user asked of a run."""

from dataclasses import dataclass
from pathlib import Path

STANDARD_ROWS = 200_000


@dataclass(frozen=True)
class Options:
    rows: int
    data: Path | None
    libsvm: list[Path]
    ours_only: bool
    thorough: bool
    out: Path

    def scaled(self, rows: int) -> int:
        """A full-size run's number of rows, shrunk or grown as ``--rows`` says."""
        return max(rows * self.rows // STANDARD_ROWS, 100)
