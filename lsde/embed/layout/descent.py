"""The one schedule by which every layout descends its objective.

The map starts crowded, where the repulsion is smooth and rows slip past each other to their
neighbours. As the repulsion grows the map expands, and the rows settle.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from lsde.embed.layout.gaps import Gaps
from lsde.embed.layout.objective import Objective
from lsde.embed.layout.scale import Ruler
from lsde.embed.layout.springs import Springs
from lsde.embed.layout.tether import Leeway, Tether
from lsde.embed.layout.weights import Weights
from lsde.graph.tangents import SOLID
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, squared_norms
from lsde.runtime.compiler import compiled
from lsde.runtime.loop_threads import LoopThreads
from lsde.runtime.progress import progress
from lsde.runtime.threads import available_threads

_FIRST_CROWDING = 2500.0
_EXPANDING = 0.9  # the share of the steps in which the crowding falls to its last value
_FIRST_STEP = 3.5  # the longest allowed, in a row's own units
_LAST_STEP = 1.0  # that at the end, over the rows' spacing on the map, 1 / sqrt(crowding)
_MOMENTUM = 0.85
_ZOOM = 0.4  # the power of the excess pressure by which a step scales the map
_SIZINGS = 3  # such scalings before the first step
_REGROUP = 12  # steps between sortings of the repulsion's tree
_SMOOTH = 3  # times the final crowding, above which the repulsion serves for two steps
_MEASURED = 2000  # rows that give the size to start from
_SHARED_ABOVE = (
    30_000  # coordinates; for fewer, passing them between cores costs more than it saves
)


class Stretch(NamedTuple):
    """A part of the schedule, which runs from time 0 to time 1, and the steps to take over it."""

    first: float
    last: float
    steps: int


class Descent:
    """The layout of rows that have these neighbours, made ready to run from any start.

    Separate parts keep their distances in the ``outline``, which must be in the data's units.
    """

    def __init__(self, outline: Array, near: Neighbors, weights: Weights) -> None:
        # Rows that are near on the map are put near in memory.
        self._order = cKDTree(outline[:, :SOLID], 64, False, balanced_tree=False).indices
        self._place = np.empty(len(outline), np.int32)
        self._place[self._order] = np.arange(len(outline))
        indices, distances = (column.take(self._order, axis=0) for column in near)
        self._near = Neighbors(self._place.take(indices), distances)
        self._outline, self._weights = outline[self._order], weights
        self._parts = self._near.parts()
        self._springs = Springs.between(self._near, weights)

    def run(
        self, start: Array, stretch: Stretch, leeway: Leeway | None = None, verbose: bool = False
    ) -> Array:
        """Return the map: with a ``leeway`` in the frame of its start, and else at its own size."""
        order, near, parts = self._order, self._near, self._parts
        part_size = float(np.median(np.bincount(parts)[parts]))
        schedule = _schedule(self._weights, stretch, part_size)
        centre = start.mean(axis=0)
        centred = start[order] - centre
        # Not even a straight line of the rows is as many neighbours long as they are.
        unit = max(Ruler.of(near, _MEASURED).usual_length(centred), _radius(centred) / len(start))
        Y = np.ascontiguousarray(centred / unit, np.float32)
        with LoopThreads(available_threads() if start.size > _SHARED_ABOVE else 1) as threads:
            objective = Objective(self._springs, self._outline, self._weights, threads)
            if leeway is None:
                _run_schedule(objective, Y, schedule, Gaps(self._outline, near, parts), verbose)
                return Y[self._place].astype(float)
            tether = Tether(Y, Leeway(leeway.each[order], leeway.mean))
            _run_schedule(objective, Y, schedule, tether, verbose)
        return centre + unit * tether.in_first_frame(Y)[self._place]


def _radius(centred: Array) -> float:
    return float(np.sqrt(squared_norms(centred).mean(dtype=float))) or 1.0


def _schedule(weights: Weights, stretch: Stretch, part_size: float) -> list[tuple[float, float]]:
    """The crowding and the longest move for each step. Both fall geometrically.

    A separate part would collapse to a point under a crowding of more rows than it has.
    """
    times = np.linspace(stretch.first, stretch.last, stretch.steps, endpoint=False)
    first = max(weights.crowding, min(_FIRST_CROWDING, part_size))
    crowdings = first * (weights.crowding / first) ** np.minimum(1, times / _EXPANDING)
    longest = _FIRST_STEP * (_LAST_STEP / np.sqrt(weights.crowding) / _FIRST_STEP) ** times
    return list(zip(crowdings.tolist(), longest.tolist()))


def _run_schedule(
    objective: Objective,
    Y: Array,
    schedule: list[tuple[float, float]],
    constraint: Gaps | Tether,
    verbose: bool,
) -> None:
    """Move the centred map Y in place.

    Row by row, a change of size would take as many steps as the map is units wide. So each step
    also scales the whole map towards the size at which its inward and outward forces balance.
    """
    constraint.enforce(Y, zoom=1)
    objective.repulsion.regroup(Y)
    rod_scale = 1.0
    for _ in range(_SIZINGS):
        slope = objective.slope(
            Y, objective.repulsion(Y), schedule[0][0], rod_scale, constraint.held
        )
        zoom = _zoom(slope.pressure, most=8)
        constraint.enforce(Y, zoom)
        rod_scale = zoom * slope.rod_scale
    velocity = np.zeros_like(Y)
    with progress("Laying out", len(schedule), verbose) as advance:
        for step, (crowding, longest) in enumerate(schedule):
            if step % _REGROUP == _REGROUP // 2:
                objective.repulsion.regroup(Y)
            if step % 2 == 0 or crowding < _SMOOTH * objective.weights.crowding:
                pushes = objective.repulsion(Y)
            slope = objective.slope(Y, pushes, crowding, rod_scale, constraint.held)
            _step(Y, velocity, slope.gradient, slope.curvature, objective.springs.units, longest)
            zoom = _zoom(slope.pressure, most=1.25)
            constraint.enforce(Y, zoom)
            rod_scale = zoom * slope.rod_scale
            advance()


def _zoom(pressure: float, most: float) -> float:
    """The factor by which to scale the map, between 1 / ``most`` and ``most``."""
    return min(most, max(1 / most, max(pressure, 0) ** _ZOOM))


@compiled
def _step(
    Y: Array, velocity: Array, gradient: Array, curvature: Array, units: Array, longest: float
) -> None:
    """Move each row to the minimum of its springs' majoriser, with momentum."""
    for i in range(len(Y)):
        rate, squared = np.float32(1) / curvature[i], np.float32(0)
        for c in range(Y.shape[1]):
            velocity[i, c] = np.float32(_MOMENTUM) * velocity[i, c] - rate * gradient[i, c]
            squared += velocity[i, c] * velocity[i, c]
        kept = min(np.float32(1), np.float32(longest) * units[i] / np.sqrt(squared))
        for c in range(Y.shape[1]):
            velocity[i, c] *= kept
            Y[i, c] += velocity[i, c]
