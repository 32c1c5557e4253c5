"""The graph of a stream's anchors when its rows are a noisy curve or sheet.

The surface is fitted to the rows that the stream holds, each time that it is needed, and is never
stored. The counts in the cover's cells are of the noisy rows, so they are made anew too.
"""

from dataclasses import replace

import numpy as np

from lsde import stages
from lsde.data.averaged import AveragedPoints
from lsde.data.points import EuclideanPoints
from lsde.graph.averaging import Averaging
from lsde.graph.counts import count_rows
from lsde.graph.geometry import Geometry
from lsde.graph.noise import Noise, may_be_noisy, measure_noise
from lsde.runtime.arrays import Array
from lsde.sample import layout_limit
from lsde.sample.anchors import Anchors
from lsde.sample.neighborhoods import Neighborhoods
from lsde.stream import history
from lsde.stream.settings import Settings
from lsde.stream.state import Stream


def noise_of(stream: Stream, some: Neighborhoods, settings: Settings) -> Noise | None:
    """The noise of the stream's rows, or None at once if ``some`` of them look clean."""
    if settings.n_neighbors or not may_be_noisy(some.points, some.near, settings.n_components):
        return None
    return measure_noise(_held_rows(stream, settings), settings.n_components)


def averaged_graph(
    stream: Stream, anchors: Anchors, noise: Noise, settings: Settings
) -> stages.AnchorGraph:
    """Link the anchors where they lie on the surface."""
    rows = _held_rows(stream, settings)
    averaging = Averaging.of(rows, noise, rounded=True)
    places = EuclideanPoints(averaging.in_span(anchors.points.rows))
    on_the_surface = replace(
        anchors,
        points=AveragedPoints.of(anchors.points, averaging.in_columns(places.rows)),
        near=settings.search.exactly().neighbors(places, anchors.indices.shape[1]),
        geometry=Geometry.SURFACE,
        counts=count_rows(averaging.in_span(rows), None, places, np.inf, settings.workers)[0],
        strays=None,
    )
    return replace(stages.graph(on_the_surface), drawn=anchors)


def _held_rows(stream: Stream, settings: Settings) -> Array:
    """A sample of the history, or without one the anchors and the latest of the other rows."""
    if stream.history:
        some = settings.search.sample(history.length(stream.history), layout_limit.SAMPLE_ROWS)
        return np.vstack(history.picked(stream.history, some))
    others = history.where(stream.latest, ~np.isin(stream.latest_numbers, stream.cover.rows))
    return np.vstack([stream.points.rows, *others])
