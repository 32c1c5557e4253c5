"""Press a kernel of many dimensions into the few that are shown.

Its leading columns pile unrelated points on each other. So neighbours are drawn together, while
*intruders*, found by searching the map, are pushed towards their distance in the kernel or in the
data, whichever is greater. The search starts among a few of the points, where it reaches far, and
ends within a neighbourhood.
"""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from lsde.arrays import Array, offsets, slices, squared_norms
from lsde.compiler import compiled, step
from lsde.graph.neighbors import Neighbors
from lsde.graph.points import Points
from lsde.graph.search import EuclideanIndex
from lsde.parallel.team import Team, meet
from lsde.parallel.threads import available_threads, serial_blas
from lsde.projection import project
from lsde.quality import NEAREST

_STAGES = 16
_STEPS = 12  # between searches; an even number, as they alternate between two buffers
_INTRUDERS = 12  # sought among all points, and as many again among a share of them
_FINEST = 3  # that share is at most one in so many
_HOLD = 0.6  # stiffness of the spring that keeps a neighbour at its distance
_SLACK = 0.2  # another, which fades beyond the neighbourhood, draws it to this share of that
_MOMENTUM = 0.7
# Within this share of a neighbourhood, forces fade away. If they flipped as two points passed,
# the last digit of the input would change the whole map.
_SOFT = 0.75
_AXES, _SPANNING = 10, 200  # principal axes that stand for the data, and points that find them


def outline(points: Points, near: Neighbors) -> Array:
    """A few columns that hold much of the data's distances.

    A kernel that is interpolated between landmarks loses those within a cell, and lays some parts
    on each other.
    """
    if not points.complete:
        return np.zeros((len(points), 1))
    return project(points, near.spread_sample(_SPANNING), _AXES, 1e-10)


def press(
    start: Array, kernel: Array, data: Array, near: Neighbors, stages: int = _STAGES
) -> Array:
    """Improve the map ``start``, given the ``outline`` of the ``data``.

    The last few ``stages`` suit a map that is nearly settled.
    """
    n, near = len(start), near.first(NEAREST)
    unit = near.reach().mean()
    near = Neighbors(near.indices, near.distances / unit)
    reach = near.reach().clip(1e-9)
    listed = np.where(np.isfinite(near.distances), near.indices, -1).astype(np.int64)
    layouts = (np.ascontiguousarray(layout / unit) for layout in (kernel, data))
    fixed = *_springs(near), listed, reach, *layouts
    Y = np.stack([start / unit] * 2)
    velocity, targets = np.zeros_like(Y[0]), np.empty((n, 2, min(_INTRUDERS + 1, n)))
    force, horizons = np.zeros_like(velocity), np.empty((n, 2))
    order = near.spread_sample(n + 1)
    with Team(available_threads()) as team, serial_blas():
        for stage in range(_STAGES - stages, _STAGES):
            # The last searches reach as far as a neighbourhood would if it kept its size.
            finest = max(_FINEST, _crowding(Y[0], reach, order) / _INTRUDERS)
            done = min(1.0, 1.2 * stage / (_STAGES - 1))
            stride = max(
                1, min(round((n / 20) ** (1 - done) * finest**done), n // targets.shape[2])
            )
            pools = order, order[stage % stride :: stride]
            found = np.stack(
                [_search(team, Y[0], pool, targets.shape[2]) for pool in pools], axis=1
            )
            push, rate = (
                np.array([1.0, (finest / 1.5) ** 0.5]),
                0.5 if stage >= _STAGES - 2 else 1.0,
            )
            team.run(
                400.0 * n,
                _descend,
                *fixed,
                found,
                targets,
                horizons,
                push,
                rate,
                Y,
                velocity,
                force,
            )
    mapped = np.sqrt(squared_norms(Y[0][near.indices] - Y[0][:, None]))[listed >= 0]
    return Y[0] * unit * (mapped * near.distances[listed >= 0]).sum() / ((mapped**2).sum() or 1)


def _springs(near: Neighbors) -> tuple[Array, Array, Array]:
    """Each point's springs, to its neighbours and from those that have it for one."""
    pairs, lengths = near.pairs()
    own, other = np.vstack([pairs, pairs[:, ::-1]]).T
    order = np.argsort(own, kind="stable")
    starts = offsets(np.bincount(own, minlength=len(near.indices)))
    return starts, other[order].astype(np.int64), np.tile(lengths, 2)[order]


def _crowding(Y: Array, reach: Array, order: Array) -> float:
    """How many points the map typically puts within a neighbourhood's true radius."""
    some = order[:: len(Y) // 50 + 1]
    return float(np.median((cdist(Y[some], Y) < reach[some, None]).sum(axis=1)))


def _search(team: Team, Y: Array, pool: Array, count: int) -> Array:
    nearest = partial(EuclideanIndex(Y[pool]).candidates, k=count)
    found = team.map(nearest, (Y[block] for block in slices(len(Y), 1024)))
    return pool[np.vstack(list(found))].astype(np.int64)


@step
def _distance(A: Array, i: int, j: int) -> float:
    total = 1e-30
    for c in range(A.shape[1]):
        total += (A[i, c] - A[j, c]) ** 2
    return np.sqrt(total)


@step
def _aim(
    i: int,
    listed: Array,
    reach: Array,
    kernel: Array,
    data: Array,
    Y: Array,
    found: Array,
    targets: Array,
) -> tuple[float, float]:
    """Set how far each point found should lie from point i. Returns how far both searches went."""
    close, far = 0.0, 0.0
    for e in range(found.shape[2]):
        close = max(close, _distance(Y, i, found[i, 0, e]))
        far = max(far, _distance(Y, i, found[i, 1, e]))
        for search in range(2):
            j = found[i, search, e]
            welcome = j == i
            for a in range(listed.shape[1]):
                welcome |= listed[i, a] == j
            apart = max(_distance(kernel, i, j), _distance(data, i, j), reach[i])
            targets[i, search, e] = 0.0 if welcome else apart
    return close, far


@compiled
def _descend(
    member: int,
    size: int,
    counters: Array,
    starts: Array,
    ends: Array,
    lengths: Array,
    listed: Array,
    reach: Array,
    kernel: Array,
    data: Array,
    found: Array,
    targets: Array,
    horizons: Array,
    push: Array,
    rate: float,
    Y: Array,
    velocity: Array,
    force: Array,
) -> None:
    """Every point moves by itself, given where the others were, so threads cannot change that."""
    n, width = velocity.shape
    first, last = member * n // size, (member + 1) * n // size
    for i in range(first, last):
        horizons[i, 0], horizons[i, 1] = _aim(i, listed, reach, kernel, data, Y[0], found, targets)
    for turn in range(_STEPS):
        now, then = Y[turn % 2], Y[1 - turn % 2]
        for i in range(first, last):
            stiffness = 1e-30
            for e in range(starts[i], starts[i + 1]):
                j, true = ends[e], lengths[e]
                mapped = max(_distance(now, i, j), _SOFT / 2 * true)
                draw = 1 / (1 + (mapped / reach[i]) ** 2 / 2)
                pull = (_HOLD * (mapped - true) + draw * (mapped - _SLACK * true)) / (2 * mapped)
                stiffness += (_HOLD + draw) / 2
                for c in range(width):
                    force[i, c] -= pull * (now[i, c] - now[j, c])
            for search in range(2):
                for e in range(found.shape[2]):
                    j, target = found[i, search, e], targets[i, search, e]
                    mapped = _distance(now, i, j) if target else np.inf
                    if mapped < min(target, horizons[i, search]):
                        # It fades out where the search ended, so the force is continuous.
                        fade = push[search] * (1 - mapped / horizons[i, search])
                        shove = (
                            fade * min(target - mapped, reach[i]) / max(mapped, _SOFT * reach[i])
                        )
                        stiffness += push[search] / 2
                        for c in range(width):
                            force[i, c] += shove * (now[i, c] - now[j, c])
            for c in range(width):
                velocity[i, c] = _MOMENTUM * velocity[i, c] + rate * force[i, c] / stiffness
                then[i, c], force[i, c] = now[i, c] + velocity[i, c], 0.0
        if not meet(counters, size):
            return
