"""Choose the lengths of a given graph's edges, since its values may not be distances.

The graph's values are called *stored*, and the distances between the same pairs of rows in X
*measured*. The stored values may be those distances in another form, similarities, ones, or
distances in another space, as after a batch correction.
"""

from enum import Enum, auto

import numpy as np

from lsde.data.points import EuclideanPoints, Points
from lsde.graph.geometry import OVERVIEW_POINTS
from lsde.neighbors.lists import TIE_TOLERANCE
from lsde.neighbors.search import Search, exact_neighbors
from lsde.runtime.arrays import Array
from lsde.sample.given_graph.entries import Entries

# The relative error up to which two sets of distances agree. Those in float32 agree more closely.
_TOLERANCE = 1e-3
# The correlation with the measured distances that a rising function of them must pass. Values that
# are nearly all the same never fall either, but say nothing of the distances.
_RESTATING_CORRELATION = 0.5

# The correlation of the values with the neighbours that two rows share, above which they are
# affinities. That of distances is below zero, and that of affinities above 0.2.
_AFFINITY_CORRELATION = 0.1
# Among few entries, that correlation must also be so many standard errors above zero.
_AFFINITY_STANDARD_ERRORS = 5
# With more entries than this in the tested rows, about 100 in each, all rows share most of their
# neighbours, and the test for affinities says nothing.
_MOST_TESTED_ENTRIES = 100 * OVERVIEW_POINTS

# The share of the edges that must go to near rows in X, for the graph to be of those rows. Between
# two corrected batches, half do.
_NEAR_EDGE_SHARE = 0.85
# A row's nearest count as near up to this multiple of the number that it lists. That leaves room
# for an approximate search.
_NEAR_RANK_FACTOR = 2
# A row that lists over this multiple of the mean number is a hub, and is not tested. It would
# lengthen the search for all the others.
_HUB_DEGREE_FACTOR = 3

# The random vectors that are diffused along the graph to estimate lengths. More cost memory, and
# lessen the noise in the estimate.
_DIFFUSED_VECTORS = 128
# The steps of that diffusion. Few keep it local, so that it tells a row's neighbours apart.
_DIFFUSION_STEPS = 3

# A triangle is broken if its longest side is over this multiple of the sum of the others. Squared
# distances on a sheet reach 2, and noisy distances far less.
_BROKEN_TRIANGLE_RATIO = 1.3
# The share of broken triangles above which the values are taken for squares, and not for distances
# of which a few are wrong.
_BROKEN_TRIANGLE_SHARE = 0.02


class Lengths(Enum):
    """The origin of the edges' lengths."""

    MEASURED = auto()  # between the rows, as the graph is of those rows
    STORED = auto()  # the graph has distances of its own, as after a batch correction
    DIFFUSED = auto()  # diffusion distances: it has none, and the rows' would undo the correction


def choose_lengths(entries: Entries, measured: Array, points: Points, search: Search) -> Lengths:
    """Decide where the lengths come from, given the positive entries and their measured lengths."""
    if restate_the_distances(entries.values, measured):
        return Lengths.MEASURED
    if _may_be_distances(entries, measured):
        return Lengths.STORED
    if _lists_the_nearest(entries, measured, points, search):
        return Lengths.MEASURED
    return Lengths.DIFFUSED


def edge_lengths(kind: Lengths, entries: Entries, measured: Array, seed: int) -> Array:
    """Return a length for each entry, scaled so that their median is that of the measured ones."""
    is_apart = measured > 0
    if kind is Lengths.MEASURED or not is_apart.any():
        return measured
    if kind is Lengths.STORED:
        lengths = np.sqrt(entries.values) if _are_squares(entries) else entries.values
    else:
        coordinates = entries.diffusion_coordinates(_DIFFUSED_VECTORS, _DIFFUSION_STEPS, seed)
        lengths = EuclideanPoints(coordinates).between(entries.rows, entries.columns)
        lengths[~is_apart] = 0  # copies stay copies
    return lengths * np.median(measured[is_apart]) / np.median(lengths[is_apart])


def restate_the_distances(stored: Array, measured: Array) -> bool:
    """Tell whether the stored values are the measured distances in another form.

    That may be any rising function of them, such as their squares or their whole parts. It may also
    be the distances with some doubled, as ``G + G.T`` leaves those of mutual neighbours.
    """
    if not _vary(stored) or not _vary(measured):
        return False
    if _never_fall(stored, measured):
        correlation = np.corrcoef(stored / stored.max(), measured / measured.max())[0, 1]
        return bool(correlation > _RESTATING_CORRELATION)
    is_apart = measured > 0
    ratios = stored[is_apart] / measured[is_apart]
    multiples = ratios / ratios.min()
    one_or_two = multiples.round().clip(max=2)
    return bool(np.abs(multiples - one_or_two).max() < _TOLERANCE)


def are_affinities(entries: Entries) -> bool:
    """Tell whether the values rise with the number of neighbours that two rows share.

    Rows that share more neighbours are nearer, so distances would fall.
    """
    stride = entries.n // OVERVIEW_POINTS + 1
    tested = entries.take(entries.rows % stride == 0)
    if not 0 < len(tested.values) <= _MOST_TESTED_ENTRIES:
        return False
    links = entries.pattern()
    degrees = np.diff(links.indptr)
    n_shared = (links[tested.rows] * links[tested.columns]).sum(axis=1)
    overlaps = n_shared / np.sqrt(degrees[tested.rows] * degrees[tested.columns].clip(1))

    # Correlate within each row, as whole rows differ in both figures for other reasons.
    values = _subtract_row_means(tested.values, tested.rows)
    overlaps = _subtract_row_means(overlaps, tested.rows)
    if np.ptp(tested.values) == 0:
        return False
    least_correlation = max(_AFFINITY_CORRELATION, _AFFINITY_STANDARD_ERRORS / np.sqrt(len(values)))
    least_product = least_correlation * np.linalg.norm(values) * np.linalg.norm(overlaps)
    return bool(values @ overlaps > least_product)


def _subtract_row_means(values: Array, rows: Array) -> Array:
    """Subtract from each entry's value the mean of those in its row."""
    means = np.bincount(rows, values) / np.bincount(rows).clip(1)
    return values - means[rows]


def _may_be_distances(entries: Entries, measured: Array) -> bool:
    """Tell whether the values are neither a constant nor a kind of similarity."""
    if not _vary(entries.values):
        return False
    fall_with_distance = _never_fall(-entries.values, measured)
    return not fall_with_distance and not are_affinities(entries)


def _vary(values: Array) -> bool:
    """Tell whether some values differ by more than rounding."""
    return len(values) > 0 and bool(np.ptp(values) > TIE_TOLERANCE * values.max())


def _never_fall(stored: Array, measured: Array) -> bool:
    """Tell whether, but for rounding, the stored values never fall as the measured ones rise."""
    in_stored_order = measured[np.lexsort((measured, stored))]
    disorder = np.abs(in_stored_order - np.sort(measured)).sum()
    return bool(disorder <= _TOLERANCE * measured.sum())


def _lists_the_nearest(entries: Entries, measured: Array, points: Points, search: Search) -> bool:
    """Tell whether nearly every edge goes to one of its row's nearest in X, by a sample of rows."""
    degrees = np.bincount(entries.rows, minlength=entries.n)
    is_hub = degrees > _HUB_DEGREE_FACTOR * degrees.mean() + 1
    probes = np.flatnonzero((degrees > 0) & ~is_hub)
    probes = probes[search.sample(len(probes), OVERVIEW_POINTS)]
    if not len(probes):
        return True
    n_near = np.minimum(_NEAR_RANK_FACTOR * degrees[probes], entries.n - 1)
    distances = exact_neighbors(points, probes, n_near.max()).distances
    radii = np.full(entries.n, np.nan)  # NaN fails the comparison, so only the probes count
    radii[probes] = distances[np.arange(len(probes)), n_near - 1] * (1 + TIE_TOLERANCE)
    n_near_edges = (measured <= radii[entries.rows]).sum()
    return bool(n_near_edges >= _NEAR_EDGE_SHARE * degrees[probes].sum())


def _are_squares(entries: Entries) -> bool:
    """Tell whether the values break the triangle inequality, as squared distances do."""
    graph = entries.matrix()
    stride = entries.n // OVERVIEW_POINTS + 1
    sides = graph[::stride].tocoo()
    # Two successive entries of a row are two sides of a triangle, if the third side is stored.
    first = np.flatnonzero(np.diff(sides.row) == 0)
    if not len(first):
        return False
    second = first + 1
    third_lengths = graph[sides.col[first], sides.col[second]]
    triangles = np.column_stack([sides.data[first], sides.data[second], third_lengths])
    shortest, middle, longest = np.sort(triangles[third_lengths > 0], axis=1).T
    is_broken = longest > _BROKEN_TRIANGLE_RATIO * (shortest + middle)
    return bool(is_broken.sum() > _BROKEN_TRIANGLE_SHARE * len(is_broken))
