"""The point set that some input describes under a metric."""

from numpy.typing import ArrayLike

from lsde.graph.points import Metric, Points, points_from_rows
from lsde.graph.precomputed import points_from_distances
from lsde.inputs import check_block


def points_from_input(X: ArrayLike, metric: Metric) -> Points:
    rows = check_block(X)
    return (
        points_from_distances(rows) if metric == "precomputed" else points_from_rows(rows, metric)
    )
