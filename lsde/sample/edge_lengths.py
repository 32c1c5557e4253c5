"""The lengths of a given graph's edges, which its values may or may not be."""

from enum import Enum, auto

import numpy as np

from lsde.data.points import EuclideanPoints, Points
from lsde.graph.geometry import OVERVIEW
from lsde.neighbors.lists import TIE
from lsde.neighbors.search import Search, exact_neighbors
from lsde.runtime.arrays import Array
from lsde.sample.entries import Entries

_RISING = 0.1  # a correlation; that of distances is below zero, and of affinities above 0.2
_SIGNIFICANT = 5  # standard errors
_ROUNDING = 1e-3  # relative; distances in float32 agree more closely
_OWN_SHARE = 0.85  # of the edges, that go to near rows; between two corrected batches half do
_WALKS, _STEPS = 128, 3  # random vectors that are diffused along the graph, and for how long
# Squares on a sheet break the triangle inequality by up to twice, and noisy distances by far less.
_BROKEN, _BROKEN_SHARE = 1.3, 0.02


class Lengths(Enum):
    """Where the lengths come from."""

    MEASURED = auto()  # between the rows, as the graph is of those
    STORED = auto()  # the graph has distances of its own, as after a batch correction
    DIFFUSED = auto()  # it has none, and the rows' would undo the correction


def choose_lengths(entries: Entries, measured: Array, points: Points, search: Search) -> Lengths:
    """Decide from the positive entries, given the distances ``measured`` along them."""
    stored = entries.values
    if restate(stored, measured):
        return Lengths.MEASURED
    if _vary(stored) and not _never_fall(-stored, measured) and not are_affinities(entries):
        return Lengths.STORED
    of_the_rows = _lists_the_nearest(entries, measured, points, search)
    return Lengths.MEASURED if of_the_rows else Lengths.DIFFUSED


def edge_lengths(kind: Lengths, entries: Entries, measured: Array, seed: int) -> Array:
    """A length for each entry, in the units of the rows."""
    apart = measured > 0
    if kind is Lengths.MEASURED or not apart.any():
        return measured
    if kind is Lengths.STORED:
        lengths = np.sqrt(entries.values) if _are_squares(entries) else entries.values
    else:
        places = EuclideanPoints(entries.diffused(_WALKS, _STEPS, seed))
        lengths = apart * places.between(entries.rows, entries.columns)
    return lengths * np.median(measured[apart]) / np.median(lengths[apart])


def restate(stored: Array, measured: Array) -> bool:
    """Whether the stored values are the measured distances in another form.

    That may be any rising function of them, such as their squares or their whole parts, or the
    multiples that ``G + G.T`` leaves.
    """
    if not _vary(stored) or not _vary(measured):
        return False
    if _never_fall(stored, measured):
        return bool(np.corrcoef(stored / stored.max(), measured / measured.max())[0, 1] > 0.5)
    ratios = stored[measured > 0] / measured[measured > 0]
    multiples = ratios / ratios.min()
    return bool(np.abs(multiples - multiples.round().clip(max=2)).max() < _ROUNDING)


def are_affinities(entries: Entries) -> bool:
    """Whether the values rise with the number of neighbours that two rows share.

    Such rows are nearer, so their distances would be the smaller.
    """
    links, stride = entries.pattern(), entries.n // OVERVIEW + 1
    _, i, j, values = entries.take(entries.rows % stride == 0)
    if len(values) > 100 * OVERVIEW or not len(values):  # so dense that all rows share most
        return False
    degrees = np.diff(links.indptr)
    shared = (links[i] * links[j]).sum(axis=1) / np.sqrt(degrees[i] * degrees[j].clip(1))
    # Within each row, as rows differ in both for other reasons.
    a, b = (v - (np.bincount(i, v) / np.bincount(i).clip(1))[i] for v in (values, shared))
    least = max(_RISING, _SIGNIFICANT / np.sqrt(len(a)))
    return bool(np.ptp(values) and a @ b > least * np.linalg.norm(a) * np.linalg.norm(b))


def _vary(values: Array) -> bool:
    return bool(len(values) and np.ptp(values) > TIE * values.max())


def _never_fall(stored: Array, measured: Array) -> bool:
    """Whether the stored values never fall as the measured distances rise."""
    ordered = measured[np.lexsort((measured, stored))]
    return bool(np.abs(ordered - np.sort(measured)).sum() <= _ROUNDING * measured.sum())


def _lists_the_nearest(entries: Entries, measured: Array, points: Points, search: Search) -> bool:
    """Whether nearly every edge is among the shortest that its row has in X.

    Twice as many count as the row lists, which leaves room for an approximate search.
    """
    degrees = np.bincount(entries.rows, minlength=entries.n)
    probes = np.flatnonzero((degrees > 0) & (degrees <= 3 * degrees.mean() + 1))  # not the hubs
    if not len(probes := probes[search.sample(len(probes), OVERVIEW)]):
        return True
    counts = np.minimum(2 * degrees[probes], entries.n - 1)
    nearest = exact_neighbors(points, probes, counts.max()).distances
    reach = np.full(entries.n, np.nan)
    reach[probes] = nearest[np.arange(len(probes)), counts - 1] * (1 + TIE)
    return bool((measured <= reach[entries.rows]).sum() >= _OWN_SHARE * degrees[probes].sum())


def _are_squares(entries: Entries) -> bool:
    """Whether the values break the triangle inequality, as squared distances do."""
    graph = entries.matrix()
    sides = graph[:: entries.n // OVERVIEW + 1].tocoo()
    first = np.flatnonzero(np.diff(sides.row) == 0)  # with the next, two sides at one corner
    if not len(first):
        return False
    third = graph[sides.col[first], sides.col[first + 1]]
    triangles = np.column_stack([sides.data[first], sides.data[first + 1], third])[third > 0]
    short, middle, long = np.sort(triangles, axis=1).T
    return bool((long > _BROKEN * (short + middle)).sum() > _BROKEN_SHARE * len(long))
