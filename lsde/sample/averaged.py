"""The sample of a noisy curve or sheet, with its noise averaged out."""

from dataclasses import replace

import numpy as np

from lsde.data.averaged import AveragedPoints
from lsde.data.points import EuclideanPoints
from lsde.graph.averaging import Averaging
from lsde.graph.geometry import Geometry
from lsde.graph.noise import may_be_noisy, measure_noise
from lsde.sample import layout_limit
from lsde.sample.neighborhoods import Neighborhoods


def averaged(
    sample: Neighborhoods, n_components: int | None, exact: bool, rounded: bool
) -> Neighborhoods | None:
    """Return the sample on its surface, or None if it is clean or is no surface.

    Noise in many columns passes for a cloud, whose sample may be all the rows. Then only as many
    are taken as of any surface, unless the solve is to be ``exact``. See ``Averaging.of`` for
    ``rounded``.
    """
    if not may_be_noisy(sample.points, sample.near, n_components):
        return None
    search, n = sample.search, len(sample.rows)
    some = search.sample(n, layout_limit.SAMPLE_ROWS)
    rows = sample.points.rows if len(some) == n else sample.points.rows[some]
    if (noise := measure_noise(rows, n_components)) is None:
        return None
    averaging = Averaging.of(rows, noise, rounded)
    kept = np.arange(n) if exact else some
    points = sample.points.take(kept)
    places = averaging.in_span(points.rows)
    near = search.exactly().neighbors(EuclideanPoints(places), sample.indices.shape[1])
    place = np.full(n + 1, -1)
    place[kept] = np.arange(len(kept))
    return replace(
        sample,
        points=AveragedPoints.of(points, averaging.in_columns(places)),
        rows=sample.rows[kept],
        near=near,
        geometry=Geometry.SURFACE,
        origins=(sample.origins[0], place[sample.origins[1]]),
    )
