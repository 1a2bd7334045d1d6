"""A log in parts that stay where they are: one in this process, or many on a cluster's workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from .._glm import Loss
from .._solvers import Settings, local_loss


class Parts(Protocol):
    @property
    def threads(self) -> int:
        """How many threads the work on one part may use."""

    def each(self, function: Callable[..., Any], *own: Sequence[Any]) -> list[Any]:
        """`function` of each part, and of its entry in each of `own`."""

    def map(self, function: Callable[..., Any], *own: Sequence[Any]) -> "Parts":
        """As `each`, but the results stay where they are, as new parts."""

    def loss(self, settings: Settings, width: int, n_classes: int) -> Loss:
        """The loss of parts that are `Rows`, over their `Shards`."""


@dataclass(frozen=True)
class Here:
    part: Any
    threads: int

    def each(self, function: Callable[..., Any], *own: Sequence[Any]) -> list[Any]:
        return [function(self.part, *(entries[0] for entries in own))]

    def map(self, function: Callable[..., Any], *own: Sequence[Any]) -> "Here":
        return Here(self.each(function, *own)[0], self.threads)

    def loss(self, settings: Settings, width: int, n_classes: int) -> Loss:
        return local_loss(self.part, settings)
