"""The loss of rows on a cluster."""

from .._glm import Loss
from .._solvers import Settings, local_loss
from .shards import DaskShards


def cluster_loss(shards: DaskShards, width: int, n_classes: int) -> Loss:
    return local_loss(shards, Settings())
