"""Where the new rows of a layout start, and how much ground they add to it."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from lsde.data.points import Points
from lsde.embed.layout.outline import linear_axes
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.place.extension import in_one_cluster
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array
from lsde.runtime.threads import serial_blas
from lsde.sdp.laplacian import laplacian

_MOSTLY, _GROUP = 0.45, 10
_FAINT = 0.05  # of the widest axis; the map says nothing of one along which its rows spread less


def new_ground(near: Neighbors, new: Array) -> float:
    """The share of the rows that are ``new`` and lie apart from the others.

    Under an unchanging distribution, new rows list each other no more often than chance has it.
    """
    if new.all() or not new.any():
        return float(new.mean())
    share, listed = new.mean(), new[near.indices[new]].mean()
    return float(max(0, share * (listed - share) / (1 - share)))


def lie_apart(near: Neighbors, new: Array) -> bool:
    """Whether a group of the new rows have mostly each other for neighbours."""
    indices, distances = near.first(NEAREST).take(new)
    shares = (new[indices] | np.isinf(distances)).mean(axis=1)
    return bool((shares > _MOSTLY).sum() >= _GROUP or (shares == 1).any())


def extend_to_all(points: Points, near: Neighbors, known: Array, maps: list[Array]) -> list[Array]:
    """Each of these maps of the rows ``known``, with places for the others.

    On known ground, a row starts where ``transform`` would put it on the first map.
    """
    if lie_apart(near, new := ~np.isin(np.arange(len(points)), known)):
        return _onto_new_ground(points, near, known, maps)
    extended, lists = np.zeros((len(points), sum(Y.shape[1] for Y in maps))), near.take(new)
    extended[known] = np.hstack(maps)
    found, horizon = lists.without(new[lists.indices]).first(NEIGHBORS), lists.reach() * 1.001
    placed, width = extended[found.indices], maps[0].shape[1]
    weights = in_one_cluster(found, horizon, placed[:, :, :width], near.spacing(NEAREST))
    extended[new] = np.einsum("nk,nkc->nc", weights, placed)
    return np.hsplit(extended, np.cumsum([Y.shape[1] for Y in maps[:-1]]))


@serial_blas()  # so that threads cannot change a digit
def _onto_new_ground(
    points: Points, near: Neighbors, known: Array, maps: list[Array]
) -> list[Array]:
    """The data's principal axes, turned to match the map, give the new rows their shape.

    What the map adds to that is harmonic, so a path starts in one piece. A part that touches no
    known row lies where a regression puts it.
    """
    linear = linear_axes(points, near, maps[0].shape[1])
    linear -= linear[known].mean(axis=0)
    shapes, guesses = [], []
    for Y in maps:
        left, _, right = np.linalg.svd(linear[known].T @ Y, full_matrices=False)
        shapes.append(linear @ left @ right)
        guesses.append(Y.mean(axis=0) + linear @ np.linalg.lstsq(linear[known], Y, _FAINT)[0])
    shape, extended = np.hstack(shapes), np.hstack(guesses)
    extended[known] = np.hstack(maps)
    new = np.delete(np.arange(len(points)), known)
    extended[new] += _relaxed(_energy(near, new), new, extended - shape)
    return np.hsplit(extended, np.cumsum([Y.shape[1] for Y in maps[:-1]]))


def _energy(near: Neighbors, new: Array) -> sparse.csr_array:
    """The new rows of the Laplacian of the new rows' lists, weighted by rank."""
    row, rank = np.nonzero(np.isfinite(near.distances[new]))
    edges = np.column_stack([new[row], near.indices[new[row], rank]])
    return laplacian(len(near.indices), edges, 1 / (1 + rank)).tocsr()[new]


def _relaxed(energy: sparse.csr_array, new: Array, values: Array) -> Array:
    """The least change to the new rows' values that minimises the energy.

    By conjugate gradients, since in many dimensions a factor would fill in. It is only a start, so
    it need not converge.
    """
    among, loads = energy[:, new], -(energy @ values)
    system = LinearOperator(
        (loads.size, loads.size), lambda x: among @ x.reshape(loads.shape), dtype=float
    )
    return cg(system, loads.ravel(), rtol=1e-4)[0].reshape(loads.shape)
