"""Now in `blocks`."""

from .blocks import by_partition, first_rows
from .blocks import sum_partitions as summed

__all__ = ["by_partition", "first_rows", "summed"]
