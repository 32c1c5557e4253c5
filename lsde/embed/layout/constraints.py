"""The constraints that a layout's descent enforces after each step.

A layout that starts afresh has ``Gaps``, which spaces the separate parts of the neighbour graph. A
warm start has a ``Tether``, which keeps rows near where they began. Both have a method ``enforce``,
which also centres and rescales the map, and an attribute ``held``: the component of the map that
the constraint will put back after any rescaling, or None.
"""

from typing import NamedTuple

import numpy as np

from lsde.embed.layout.scale import Ruler, centre_and_scale
from lsde.neighbors.lists import Neighbors
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, squared_norms
from lsde.runtime.compiler import compiled

# The most rows whose neighbours give the map's scale to ``Gaps``. They are few, as it is measured
# at every step.
_MEASURED_ROWS = 200
# The parts' centres lie at some share of the outline's RMS radius, and this power of that share is
# the *firmness*: how much of the way to their distances, on a log scale, each step moves them. It
# is steep so that a few small parts beside a large one stay where the repulsion puts them.
_FIRMNESS_POWER = 8
# The firmness below which the parts are left alone, as it would hardly move them in all the steps.
_NEGLIGIBLE_FIRMNESS = 1e-3
# The least RMS distance of the parts' centres from the middle, for very many parts of one size, in
# RMS radii of those parts packed together. At 1.41, two equal discs would touch.
_CLEARANCE = 1.6
# When the rows have moved too far on average, a move of up to this many times the allowed mean is
# shortened in proportion, and a longer one by no more than that. So the few rows that belong in
# another cluster can get there.
_SHORT_MOVE = 2


class _PartSizes(NamedTuple):
    """The positions and extent of the separate parts on a centred map."""

    centres: Array  # (parts, width)
    centre_distance: float  # the RMS distance of the centres from the origin, weighted by rows
    packed_radius: float  # the RMS radius that the parts would have if packed together in a plane


class Gaps:
    """The constraint that keeps separate parts apart, as no spring acts between them.

    They lie as far apart as in the ``outline``, which is in the data's units, or as their sizes
    demand if that is more. ``parts`` gives each row's part, numbered from 0.
    """

    def __init__(self, outline: Array, near: Neighbors, parts: Array) -> None:
        self.held: Array | None = None
        self._parts = parts.astype(np.int32)
        self._counts = np.bincount(parts)
        self._ruler = Ruler.of(near, _MEASURED_ROWS)
        self._median_spacing = float(np.median(near.spacing(NEAREST)))

        centred = outline - outline.mean(axis=0)
        radius = np.sqrt(squared_norms(centred).mean()) or 1
        share = self._measure(np.ascontiguousarray(centred / radius, np.float32)).centre_distance
        self._outline_distance = share * radius
        self._firmness = share**_FIRMNESS_POWER
        # Parts of one size need the most room around them.
        evenness = 1 - ((self._counts / len(parts)) ** 2).sum()
        self._clearance = _CLEARANCE * np.sqrt(evenness)

    def enforce(self, Y: Array, zoom: float) -> None:
        """Centre the map Y and scale it by ``zoom``, then move each part in or out as a whole."""
        centre_and_scale(Y, zoom)
        if self._firmness < _NEGLIGIBLE_FIRMNESS:
            return
        centres, distance, packed_radius = self._measure(Y)
        # Parts shrink while a map is crowded, which must not draw them on to each other.
        data_scale = min(self._ruler.data_scale(Y), self._median_spacing)
        wanted = max(self._clearance * packed_radius, self._outline_distance / data_scale)
        factor = float(wanted / (distance or wanted)) ** self._firmness
        own_centres = centres.astype(np.float32).take(self._parts, axis=0)
        Y += (factor - 1) * own_centres
        self.held = self._firmness * factor * own_centres

    def _measure(self, Y: Array) -> _PartSizes:
        """Measure the parts on the centred map Y."""
        centres = np.zeros((len(self._counts), Y.shape[1]))
        variances = np.zeros(len(self._counts))
        _part_moments(Y, self._parts, self._counts, centres, variances)
        distance = np.sqrt((self._counts * squared_norms(centres)).sum() / len(Y))
        return _PartSizes(centres, float(distance), float(np.sqrt(variances.sum())))


@compiled
def _part_moments(Y: Array, parts: Array, counts: Array, centres: Array, variances: Array) -> None:
    """Add each part's mean to ``centres``, and its total variance to ``variances``."""
    for i in range(len(Y)):
        for c in range(Y.shape[1]):
            centres[parts[i], c] += Y[i, c] / counts[parts[i]]
    for i in range(len(Y)):
        for c in range(Y.shape[1]):
            variances[parts[i]] += (Y[i, c] - centres[parts[i], c]) ** 2 / counts[parts[i]]


class DisplacementLimit(NamedTuple):
    """How far the rows of a warm start may move, in RMS radii of the rows that have a limit.

    A limit on each row alone would keep a misplaced row from its cluster for good. A loose one on
    each, with a tight one on the mean, lets it go while the map holds still.
    """

    each: Array  # (n,): infinite for a row that is free
    mean: float = np.inf  # over the rows that are not free


class Tether:
    """The constraint that holds rows within a ``limit`` of their ``start``, which is centred.

    The descent shifts and scales the whole map, which does not count as moving. So the tether
    follows it: a row that has not moved is at ``scale * start + shift``.
    """

    held = None

    def __init__(self, start: Array, limit: DisplacementLimit) -> None:
        self._rows = np.flatnonzero(np.isfinite(limit.each))
        self._start = start[self._rows]
        radius = float(np.linalg.norm(self._start.std(axis=0))) or 1.0
        self._row_limits = radius * limit.each[self._rows]
        self._mean_limit = radius * limit.mean
        self._scale = 1.0
        self._shift = np.zeros(start.shape[1])
        self._moves = np.empty(len(self._rows))

    def enforce(self, Y: Array, zoom: float) -> None:
        """Draw back the rows that have gone too far, then centre Y and scale it by ``zoom``."""
        _shorten_moves(
            Y,
            self._rows,
            self._start,
            self._scale,
            self._shift,
            self._scale * self._row_limits,
            self._scale * self._mean_limit,
            self._moves,
        )
        centre = centre_and_scale(Y, zoom)
        self._shift = (self._shift - centre) * zoom
        self._scale *= zoom

    def in_start_frame(self, Y: Array) -> Array:
        """Return the map Y with all its shifts and scalings undone."""
        return (Y - self._shift) / self._scale


@compiled
def _shorten_moves(
    Y: Array,
    rows: Array,
    start: Array,
    scale: float,
    shift: Array,
    row_limits: Array,
    mean_limit: float,
    moves: Array,
) -> None:
    """Draw these ``rows`` of Y towards ``scale * start + shift`` until they meet both limits.

    A move is first cut to its row's limit, which leaves a length d. If the mean of d is over the
    limit m, each loses the same share of min(d, _SHORT_MOVE m), such that their mean becomes m.
    ``start`` and ``row_limits`` have an entry for each of ``rows``, as has the scratch ``moves``.
    """
    total = 0.0
    reducible = 1e-300
    for at in range(len(rows)):
        squared = 0.0
        for c in range(Y.shape[1]):
            squared += (Y[rows[at], c] - scale * start[at, c] - shift[c]) ** 2
        moves[at] = np.sqrt(squared)
        total += min(moves[at], row_limits[at])
        reducible += min(moves[at], row_limits[at], _SHORT_MOVE * mean_limit)
    share = max(0.0, total - mean_limit * len(rows)) / reducible
    for at in range(len(rows)):
        allowed = min(moves[at], row_limits[at])
        allowed = max(0.0, allowed - share * min(allowed, _SHORT_MOVE * mean_limit))
        if allowed < moves[at]:
            excess = 1 - allowed / moves[at]
            for c in range(Y.shape[1]):
                Y[rows[at], c] -= excess * (Y[rows[at], c] - scale * start[at, c] - shift[c])
