"""Find outliers that are so far off, or so many, that they would set the score's limits."""

import numpy as np

from lsde.data.points import Points
from lsde.graph.farthest import nearest_chosen
from lsde.neighbors.lists import Neighbors
from lsde.outliers.features import log_sparseness
from lsde.runtime.arrays import Array, Rows

# The points among which a medoid is sought, as the data's centre. Any point of the bulk will do.
_CENTRE_CANDIDATES = 15
# The share of the points that lie within the data's radius of that centre.
_BULK_SHARE = 0.9
# A row is far off beyond so many radii. Such rows are flagged even if they are dense or the points
# are few, so this is far past any ordinary tail.
_FAR_OFF_RADII = 50

# The greatest share of the points that may be clutter. The data must remain the majority.
_GREATEST_SHARE = 0.45
# The least share at which clutter widens the score's limits. Less is left to the score itself.
_LEAST_SHARE = 0.08
# The limit on diffuseness lies this many times as far above its median as the upper quartile does.
# The rule is that of the score's limits, but tighter.
_LIMIT_QUARTILES = 3
# The least margin of that limit over the median, on a log scale, for data that hardly varies.
_LEAST_MARGIN = 0.4
# The rounds in which the limit is set again from the points below it, for it to settle.
_LIMIT_ROUNDS = 15
# Diffuse points form a cluster of their own if they typically lie this many times as far from the
# other points as from their very nearest.
_CLUSTER_RATIO = 1.6
# The most diffuse points on which that ratio is measured, as each takes a search.
_PROBES = 200
# The least mean log ratio of distances in an estimate of dimension. It keeps the estimate finite if
# all neighbours are equally far.
_LEAST_LOG_RATIO = 1e-3


def are_far_off(points: Points, queries: Rows) -> Array:
    """Return the mask of the adapted rows that lie many radii from the bulk of the points."""
    candidates = np.linspace(0, len(points) - 1, _CENTRE_CANDIDATES).astype(np.intp)
    distances = points.between(*np.meshgrid(candidates, candidates))
    centre = candidates[[np.median(distances, axis=1).argmin()]]
    radius = np.quantile(nearest_chosen(points, centre)[1], _BULK_SHARE, method="lower")
    to_centre = points.take(centre).nearest(queries, 1)[1][:, 0]
    return to_centre > _FAR_OFF_RADII * radius


def are_clutter(points: Points, near: Neighbors) -> Array:
    """Return the mask of the clutter among the points, which may be empty.

    Clutter is a separate population that is both sparser than the rest and of more dimensions, as
    uniform noise is around structured data. A loose cluster is not clutter, as its points are much
    nearer to each other than to the rest. A point's *diffuseness* combines the two marks of
    clutter: it is the logarithm of its local dimension times the root of its sparseness.
    """
    no_clutter = np.zeros(len(points), bool)
    diffuseness = np.log(_local_dimensions(near)) + log_sparseness(near) / 2
    limit = _limit_from_below(diffuseness)
    is_diffuse = diffuseness > limit
    if is_diffuse.mean() < _LEAST_SHARE:
        return no_clutter

    # A mere tail of the data is wider than it is far from the limit.
    lower_quartile, median, upper_quartile = np.quantile(diffuseness[is_diffuse], [0.25, 0.5, 0.75])
    is_separate = upper_quartile - lower_quartile < median - limit

    stride = is_diffuse.sum() // _PROBES + 1
    probes = np.flatnonzero(is_diffuse)[::stride]
    to_the_rest = nearest_chosen(points, np.flatnonzero(~is_diffuse), probes)[1]
    is_among_the_rest = np.median(to_the_rest / near.distances[probes, 0]) < _CLUSTER_RATIO
    return is_diffuse if is_separate and is_among_the_rest else no_clutter


def _local_dimensions(near: Neighbors) -> Array:
    """Estimate the dimension at each point by maximum likelihood (Levina and Bickel, 2004)."""
    logarithms = np.log(near.distances.clip(1e-150))
    return 1 / (logarithms[:, -1:] - logarithms).mean(axis=1).clip(_LEAST_LOG_RATIO)


def _limit_from_below(values: Array) -> float:
    """Return an upper limit for the lower population among the values.

    It starts within that population and is set from the values below it, again and again, so that
    it stops in any gap above them.
    """
    limit = np.quantile(values, 1 - _GREATEST_SHARE)
    for _ in range(_LIMIT_ROUNDS):
        median, upper_quartile = np.quantile(values[values <= limit], [0.5, 0.75])
        limit = median + max(_LIMIT_QUARTILES * (upper_quartile - median), _LEAST_MARGIN)
    return limit
