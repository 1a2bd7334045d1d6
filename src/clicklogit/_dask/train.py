"""The loss of rows on a cluster, ready for the same solvers as on one machine."""

from typing import Any

import numpy as np

from .._glm import Job, Loss, Rows, Totals, balanced_weights, score_count, survey
from .._solvers import check_size
from .shards import DaskShards


def resolved_weights(shards: DaskShards, n_classes: int, class_weights: Any) -> Any:
    """Turn "balanced" into one weight for each class, over all the parts."""

    def add(totals: Totals, rows: Rows) -> None:
        totals[0] += rows.class_totals

    if not isinstance(class_weights, str):
        return class_weights
    return balanced_weights(shards.run(Job(lambda: [np.zeros(n_classes)], add))[0][0])


def cluster_loss(shards: DaskShards, width: int, n_classes: int) -> Loss:
    check_size(width, score_count(n_classes))
    return survey(shards, width, n_classes)
