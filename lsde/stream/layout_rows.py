"""The rows that a stream lays out, with neighbours that go on from those of the last map."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsde.data.filled import FilledPoints
from lsde.data.imputation import fill_gaps
from lsde.data.points import Points
from lsde.graph.geometry import Geometry
from lsde.neighbors.continued import ContinuedSearch
from lsde.runtime.arrays import Array
from lsde.sample.layout_limit import LayoutLimit
from lsde.sample.neighborhoods import Neighborhoods, list_length, neighborhoods_of
from lsde.sample.source import Source, Status
from lsde.solve.solve import rank_for
from lsde.stream.sampling import fair_sample
from lsde.stream.settings import Settings
from lsde.stream.state import Stream, searchable

_NOVEL_ANCHORS = 0.2  # the share of extra anchors that a sample gives to new ground


class LayoutRows(NamedTuple):
    """A sample whose ``rows`` are places in ``numbers``. Copies and hubs are left out of it."""

    sample: Neighborhoods
    numbers: Array

    @property
    def anchors(self) -> Array:
        """The arrival numbers of the sample's points."""
        return self.numbers[self.sample.rows]

    def as_first_stage(self, stream: Stream) -> Neighborhoods:
        """Return the sample as ``stages.neighbors`` would, for the later stages to solve."""
        sample = self.sample
        status = np.full(len(self.numbers), Status.HUB, np.int8)
        status[sample.rows] = Status.INLIER
        source = Source(stream.rows_of(self.numbers), stream.measuring.metric, status)
        return replace(sample, source=source, geometry=Geometry.of(sample.points, sample.near))


def members(inliers: Array, novel: Array, before: Stream, settings: Settings) -> Array:
    """Choose the rows of a layout: all the ``inliers``, or as many as there is room for.

    A fair sample alone would be slow to show new ground, so the latest ``novel`` rows join it.
    """
    limit = LayoutLimit(rank_for(before.width))
    room = limit.allowed(len(inliers), before.points(), settings.search)
    if not (settings.keep_history and settings.may_lay_out):
        room = min(room, settings.anchors)
    if len(inliers) <= room:
        return inliers
    chosen = fair_sample(inliers, room)
    extra = np.intersect1d(np.union1d(novel, before.chart.numbers), inliers)
    return np.union1d(chosen, np.setdiff1d(extra, chosen)[-int(_NOVEL_ANCHORS * room) :])


def with_neighbors(stream: Stream, numbers: Array, settings: Settings, anew: bool) -> LayoutRows:
    """Find the neighbours of these stored rows. Only those that are not anchors are searched for.

    With ``anew``, all gaps are filled again and any index is made again, from all these rows.
    """
    search, k = settings.search, list_length(settings.n_neighbors)
    chart = stream.last_chart
    if chart is None:
        points, is_vague = searchable(stream.rows_of(numbers), stream.measuring)
    else:
        is_staying = np.isin(chart.numbers, numbers)
        new = np.setdiff1d(numbers, chart.numbers)
        numbers = np.append(chart.numbers[is_staying], new)
        if anew or not is_staying.all():
            points, is_vague = searchable(stream.rows_of(numbers), stream.measuring)
        else:
            points, is_vague = _extended(stream, new)
        if chart.listed is not None and not is_vague[: is_staying.sum()].any():
            near = stream.neighbors().among(np.flatnonzero(is_staying))
            search = ContinuedSearch(search.method, search.seed, search.workers, near)
    places = np.flatnonzero(~is_vague)
    if is_vague.any():
        points = points.take(places)
    elif settings.window is None and settings.keep_history:  # no loss will drop the index soon
        points = search.indexed(points)
    sample = neighborhoods_of(points, places, search, k, Geometry.CLOUD)
    return LayoutRows(replace(sample, search=settings.search), numbers)


def _extended(stream: Stream, new: Array) -> tuple[Points, Array]:
    """Return the anchors followed by these rows, and the mask of the vague ones among them all."""
    anchors, rows = stream.points(), stream.rows_of(new)
    is_vague = np.zeros(len(anchors) + len(new), bool)
    if not len(new):
        return anchors, is_vague
    if isinstance(anchors, FilledPoints):
        rows, is_vague[len(anchors) :] = fill_gaps(rows.astype(np.float64), anchors.rows)
    return anchors.extend(anchors.adapt(rows)), is_vague
