"""Choose the rows of a stream's next layout, and find their neighbours.

The rows of a layout are its anchors. Most were anchors of the last map too, so their lists of
neighbours are carried over, and only the new rows are searched for. A *vague* row has too many
missing values to be placed, and a *hub* is a row that is near to all others.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsde.data.imputation import FilledPoints, fill_gaps
from lsde.data.points import Points
from lsde.graph.geometry import Geometry
from lsde.neighbors.continued import ContinuedSearch
from lsde.runtime.arrays import Array
from lsde.sample.layout_rows import LayoutLimit
from lsde.sample.neighborhoods import Neighborhoods, list_length, neighborhoods_of
from lsde.sample.source import Source, Status
from lsde.solve.result import spectrum_size_for
from lsde.stream.sampling import fair_sample
from lsde.stream.settings import Settings
from lsde.stream.state import Stream, searchable_points

# The extra rows that a layout of a sample may take from novel regions, over the sample's size. More
# would draw those regions better, but cost time and memory and make the sample less fair.
NOVEL_ANCHOR_SHARE = 0.2


class LayoutRows(NamedTuple):
    """The rows that were offered to a layout, and the neighbourhoods of those that it can use."""

    # Without copies, hubs and vague rows. Its ``rows`` are positions in ``numbers``.
    sample: Neighborhoods
    numbers: Array  # the arrival numbers of all the rows offered

    @property
    def anchor_numbers(self) -> Array:
        """The arrival numbers of the sample's points."""
        return self.numbers[self.sample.rows]

    def as_first_stage(self, stream: Stream) -> Neighborhoods:
        """Return the sample as ``stages.neighbors`` would, for the later stages to solve.

        The rows that it leaves out are all marked as hubs, whatever the reason.
        """
        sample = self.sample
        status = np.full(len(self.numbers), Status.HUB, np.int8)
        status[sample.rows] = Status.INLIER
        source = Source(stream.rows_of(self.numbers), stream.stored_settings.metric, status)
        return replace(sample, source=source, geometry=Geometry.of(sample.points, sample.near))


def choose_rows(inliers: Array, novel_numbers: Array, before: Stream, settings: Settings) -> Array:
    """Return the arrival numbers of a layout's rows: all the ``inliers``, or a sample if too many.

    A fair sample alone would be slow to show a novel region. So it is joined by the latest of the
    rows that lie in one now, and of the last map's anchors, which include those that did before.
    """
    limit = LayoutLimit(spectrum_size_for(before.width))
    capacity = limit.allowed(len(inliers), before.points(), settings.search)
    if not (settings.keep_history and settings.may_lay_out):
        capacity = min(capacity, settings.max_anchors)
    if len(inliers) <= capacity:
        return inliers
    sampled = fair_sample(inliers, capacity)
    candidates = np.intersect1d(np.union1d(novel_numbers, before.chart.numbers), inliers)
    n_extra = int(NOVEL_ANCHOR_SHARE * capacity)
    extra = np.setdiff1d(candidates, sampled)[-n_extra:]
    return np.union1d(sampled, extra)


def find_neighbors(stream: Stream, numbers: Array, settings: Settings, rebuild: bool) -> LayoutRows:
    """Find the neighbours of the stored rows with these arrival numbers, among each other.

    In the result, the rows that are anchors already come first. With ``rebuild``, all missing
    values are filled again and any search index is made again, from all these rows.
    """
    search = settings.search
    chart = stream.last_chart
    if chart is None:
        points, is_vague = searchable_points(stream.rows_of(numbers), stream.stored_settings)
    else:
        is_staying = np.isin(chart.numbers, numbers)
        new_numbers = np.setdiff1d(numbers, chart.numbers)
        numbers = np.append(chart.numbers[is_staying], new_numbers)
        if rebuild or not is_staying.all():
            points, is_vague = searchable_points(stream.rows_of(numbers), stream.stored_settings)
        else:
            points, is_vague = _extend_anchors(stream, new_numbers)
        # Leaving out a vague anchor would shift the positions that the old lists refer to.
        has_vague_anchors = is_vague[: is_staying.sum()].any()
        if chart.neighbor_indices is not None and not has_vague_anchors:
            known = stream.neighbors().among(np.flatnonzero(is_staying))
            search = ContinuedSearch(search.method, search.seed, search.workers, known)

    usable = np.flatnonzero(~is_vague)
    if is_vague.any():
        points = points.take(usable)
    elif settings.window is None and settings.keep_history:  # no lost row will drop the index soon
        points = search.index_if_worthwhile(points)
    k = list_length(settings.n_neighbors)
    # A layout makes no use of the geometry, so naming one saves measuring it.
    sample = neighborhoods_of(points, usable, search, k, Geometry.CLOUD)
    return LayoutRows(replace(sample, search=settings.search), numbers)


def _extend_anchors(stream: Stream, new_numbers: Array) -> tuple[Points, Array]:
    """Return the anchors followed by these rows, and the mask of the vague ones among them all."""
    anchors = stream.points()
    is_vague = np.zeros(len(anchors) + len(new_numbers), bool)
    if not len(new_numbers):
        return anchors, is_vague
    rows = stream.rows_of(new_numbers)
    if isinstance(anchors, FilledPoints):
        rows, is_new_row_vague = fill_gaps(rows.astype(np.float64), anchors.rows)
        is_vague[len(anchors) :] = is_new_row_vague
    return anchors.extend(anchors.adapt(rows)), is_vague
