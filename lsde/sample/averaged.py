"""Replace the sample of a noisy curve or sheet by its projection on to that surface."""

from dataclasses import replace

import numpy as np

from lsde.data.points import AveragedPoints, EuclideanPoints
from lsde.graph.averaging import Averaging
from lsde.graph.geometry import Geometry
from lsde.graph.noise import may_be_noisy, measure_noise
from lsde.sample import layout_rows
from lsde.sample.neighborhoods import Neighborhoods


def average_out_noise(
    sample: Neighborhoods, n_components: int | None, exact: bool, rounded: bool
) -> Neighborhoods | None:
    """Return the sample with its noise averaged out, or None if it is clean or is no surface.

    Noise in many columns passes for a cloud, whose sample may be all the rows. The result keeps
    only as many as the sample of any surface, unless the solve is to be ``exact``, on every row.
    With ``rounded``, the fitted surface keeps no exact trace of a row; see ``Averaging.of``.
    """
    if not may_be_noisy(sample.points, sample.near, n_components):
        return None
    n = len(sample.rows)
    fitted_positions = sample.search.sample(n, layout_rows.SAMPLE_ROWS)
    fitted_rows = sample.points.rows
    if len(fitted_positions) < n:
        fitted_rows = fitted_rows[fitted_positions]
    noise = measure_noise(fitted_rows, n_components)
    if noise is None:
        return None
    averaging = Averaging.of(fitted_rows, noise, rounded)

    kept = np.arange(n) if exact else fitted_positions
    measured_points = sample.points.take(kept)
    # On the few principal axes that span the surface, the distances are the same and cost less.
    on_axes = averaging.in_span(measured_points.rows)
    near = sample.search.exactly().neighbors(EuclideanPoints(on_axes), sample.indices.shape[1])
    return replace(
        sample,
        points=AveragedPoints.of(measured_points, averaging.in_columns(on_axes)),
        rows=sample.rows[kept],
        near=near,
        geometry=Geometry.SURFACE,
        origins=sample.origins.renumber(kept, n),
    )
