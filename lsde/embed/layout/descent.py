"""Minimise a layout's objective, by majorisation with momentum under an annealing schedule.

The *crowding* is one over the strength of the repulsion. The map starts crowded, as under t-SNE's
early exaggeration: the repulsion is smooth, and rows slip past each other to their neighbours. As
the crowding falls the map expands, and the rows settle. Every layout runs this one schedule, or a
span of it. In each step:

1. Each row moves to the minimum of a quadratic that lies above the energy of its springs. A row far
   from its neighbours feels little curvature, so it takes long steps.
2. The whole map is *zoomed*: scaled towards the size at which its inward and outward forces
   balance. Row by row, a change of size would take as many steps as the map is units wide.
3. A constraint spaces the separate parts, or in a warm start draws back rows that moved too far.

A row's *unit* is about the spacing around it in the data, over the median spacing. Steps are in
single precision, and no sum depends on the number of threads.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from lsde.embed.layout.constraints import DisplacementLimit, Gaps, Tether
from lsde.embed.layout.objective import Objective
from lsde.embed.layout.scale import Ruler
from lsde.embed.layout.springs import Springs
from lsde.embed.layout.weights import Weights
from lsde.graph.tangents import SOLID_DIMENSION
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, squared_norms
from lsde.runtime.compiler import compiled
from lsde.runtime.loop_threads import LoopThreads
from lsde.runtime.progress import progress
from lsde.runtime.threads import available_threads

# The crowding at time 0, in rows within a unit of each. A greater one lets rows rearrange over more
# of the map, but leaves fewer steps for each stage of the expansion.
_FIRST_CROWDING = 2500.0
# The time at which the crowding reaches its last value. The steps after it only settle the rows.
_EXPANSION_END = 0.9
# The longest move allowed at time 0, in a row's own units. Early moves are long so that a row can
# cross the crowded map to its neighbours.
_FIRST_LONGEST_MOVE = 3.5
# The longest move allowed at time 1, in the rows' final spacing on the map, which is about
# 1 / sqrt(crowding) units. Longer ones would carry a row past its nearest.
_LAST_LONGEST_MOVE = 1.0
# The share of a row's last move that is added to its next. More is faster where the force is weak
# and steady, and slower to come to rest.
_MOMENTUM = 0.85
# The power of the pressure ratio by which a zoom scales the map. A greater one follows the falling
# crowding more closely, at the risk of overshooting.
_ZOOM_POWER = 0.4
# The greatest factor by which the zoom of one step may enlarge or shrink the map. It bounds the
# effect of any one reading of the pressure.
_LARGEST_ZOOM = 1.25
# The number of zooms before the first step, and the greatest factor of each. A start may be far
# from its balanced size, and each of these costs about as much as a step.
_FIRST_ZOOMS = 3
_LARGEST_FIRST_ZOOM = 8
# The steps between rebuildings of the repulsion's tree. Longer saves time, but the forces lose
# accuracy as rows leave their groups.
_REGROUP_INTERVAL = 12
# The multiple of the last crowding from which the repulsion is so smooth that one sum of it serves
# for two steps.
_SMOOTH_CROWDING = 3
# The most rows whose neighbours measure the start. A rough size will do, as the zooms correct it.
_MEASURED_ROWS = 2000
# The number of coordinates in the map above which threads share a step. For fewer, passing them
# between cores costs more than it saves.
_THREADED_ABOVE = 30_000
# The leaf size of the k-d tree that orders the rows in memory. Larger leaves are quicker to build,
# and leave the rows within each unordered.
_ORDERING_LEAF = 64


class Span(NamedTuple):
    """A part of the schedule, which runs from time 0 to time 1, and the steps to take over it."""

    begin: float
    end: float
    steps: int


class _Step(NamedTuple):
    """The settings of one step of the schedule."""

    crowding: float
    longest_move: float  # in a row's own units


class Descent:
    """The optimiser for rows that have these neighbours, ready to run from any start.

    The map is tied to the ``outline``. Separate parts keep the distances that they have there, so
    it must be in the data's units.
    """

    def __init__(self, outline: Array, near: Neighbors, weights: Weights) -> None:
        # Inside, rows are renumbered so that those near on the map are near in memory.
        self._order = cKDTree(
            outline[:, :SOLID_DIMENSION], _ORDERING_LEAF, compact_nodes=False, balanced_tree=False
        ).indices
        self._positions = np.empty(len(outline), np.int32)  # of each row in that order
        self._positions[self._order] = np.arange(len(outline))
        indices = near.indices.take(self._order, axis=0)
        distances = near.distances.take(self._order, axis=0)
        self._near = Neighbors(self._positions.take(indices), distances)
        self._outline = outline[self._order]
        self._weights = weights
        self._parts = self._near.parts()
        self._springs = Springs.between(self._near, weights)

    def run(
        self,
        start: Array,
        span: Span,
        limit: DisplacementLimit | None = None,
        verbose: bool = False,
    ) -> Array:
        """Run a ``span`` of the schedule from the map ``start``, and return the new map.

        With a ``limit``, the result has the origin and scale of the start. Without one it is
        centred, and has the size at which its forces balance.
        """
        part_size = float(np.median(np.bincount(self._parts)[self._parts]))
        schedule = _schedule(self._weights, span, part_size)
        centre = start.mean(axis=0)
        centred = start[self._order] - centre
        start_unit = _neighbor_length(centred, self._near)
        Y = np.ascontiguousarray(centred / start_unit, np.float32)

        n_threads = available_threads() if start.size > _THREADED_ABOVE else 1
        with LoopThreads(n_threads) as threads:
            objective = Objective(self._springs, self._outline, self._weights, threads)
            if limit is None:
                gaps = Gaps(self._outline, self._near, self._parts)
                _run_schedule(objective, Y, schedule, gaps, verbose)
                return Y[self._positions].astype(float)
            tether = Tether(Y, limit._replace(each=limit.each[self._order]))
            _run_schedule(objective, Y, schedule, tether, verbose)
        return centre + start_unit * tether.in_start_frame(Y)[self._positions]


def _neighbor_length(centred: Array, near: Neighbors) -> float:
    """Return the usual length between neighbours on a centred map, which is never 0."""
    radius = float(np.sqrt(squared_norms(centred).mean(dtype=float))) or 1.0
    # Even n rows in a straight line have a radius of less than n such lengths. The floor is for a
    # start on which neighbours all but coincide.
    return max(Ruler.of(near, _MEASURED_ROWS).median_length(centred), radius / len(centred))


def _schedule(weights: Weights, span: Span, part_size: float) -> list[_Step]:
    """Return the steps of a span. The crowding and the longest move both fall geometrically.

    ``part_size`` is the number of rows in a typical row's separate part. It caps the crowding, as a
    part would collapse to a point under a crowding of more rows than it has.
    """
    times = np.linspace(span.begin, span.end, span.steps, endpoint=False)
    first_crowding = max(weights.crowding, min(_FIRST_CROWDING, part_size))
    expansion = np.minimum(1, times / _EXPANSION_END)
    crowdings = first_crowding * (weights.crowding / first_crowding) ** expansion
    last_move = _LAST_LONGEST_MOVE / np.sqrt(weights.crowding)
    longest_moves = _FIRST_LONGEST_MOVE * (last_move / _FIRST_LONGEST_MOVE) ** times
    return [_Step(*settings) for settings in zip(crowdings.tolist(), longest_moves.tolist())]


def _run_schedule(
    objective: Objective, Y: Array, schedule: list[_Step], constraint: Gaps | Tether, verbose: bool
) -> None:
    """Take the steps of the schedule, moving the map Y in place."""
    constraint.enforce(Y, zoom=1)
    objective.repulsion.regroup(Y)
    rod_scale = _zoom_to_balance(objective, Y, schedule[0].crowding, constraint)
    velocity = np.zeros_like(Y)
    units = objective.springs.units
    with progress("Laying out", len(schedule), verbose) as advance:
        for step, (crowding, longest_move) in enumerate(schedule):
            if step % _REGROUP_INTERVAL == _REGROUP_INTERVAL // 2:
                objective.repulsion.regroup(Y)
            is_smooth = crowding >= _SMOOTH_CROWDING * objective.weights.crowding
            if step % 2 == 0 or not is_smooth:
                pushes = objective.repulsion(Y)
            forces = objective.evaluate(Y, pushes, crowding, rod_scale, constraint.held)
            _move_rows(Y, velocity, forces.gradient, forces.curvature, units, longest_move)
            zoom = _zoom_factor(forces.pressure_ratio, _LARGEST_ZOOM)
            constraint.enforce(Y, zoom)
            rod_scale = zoom * forces.rod_scale
            advance()


def _zoom_to_balance(
    objective: Objective, Y: Array, crowding: float, constraint: Gaps | Tether
) -> float:
    """Scale the map Y in place to about the size that suits a crowding. Return its rod scale."""
    rod_scale = 1.0
    for _ in range(_FIRST_ZOOMS):
        pushes = objective.repulsion(Y)
        forces = objective.evaluate(Y, pushes, crowding, rod_scale, constraint.held)
        zoom = _zoom_factor(forces.pressure_ratio, _LARGEST_FIRST_ZOOM)
        constraint.enforce(Y, zoom)
        rod_scale = zoom * forces.rod_scale
    return rod_scale


def _zoom_factor(pressure_ratio: float, largest: float) -> float:
    """Return the factor by which to scale the map, between 1 / ``largest`` and ``largest``."""
    zoom = max(pressure_ratio, 0) ** _ZOOM_POWER
    return min(largest, max(1 / largest, zoom))


@compiled
def _move_rows(
    Y: Array, velocity: Array, gradient: Array, curvature: Array, units: Array, longest_move: float
) -> None:
    """Move each row of Y to the minimum of its majoriser, with momentum, and update ``velocity``.

    No row moves more than ``longest_move`` times its entry in ``units``.
    """
    for i in range(len(Y)):
        rate = np.float32(1) / curvature[i]
        squared = np.float32(0)
        for c in range(Y.shape[1]):
            velocity[i, c] = np.float32(_MOMENTUM) * velocity[i, c] - rate * gradient[i, c]
            squared += velocity[i, c] * velocity[i, c]
        kept = min(np.float32(1), np.float32(longest_move) * units[i] / np.sqrt(squared))
        for c in range(Y.shape[1]):
            velocity[i, c] *= kept
            Y[i, c] += velocity[i, c]
