"""Where the new rows of a layout start, and how much ground they add to it."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from lsde.data.points import Points
from lsde.embed.layout.outline import linear_axes
from lsde.neighbors.lists import Neighbors
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array
from lsde.runtime.threads import serial_blas
from lsde.sdp.laplacian import laplacian

_MOSTLY = 0.65
_FAINT = 0.05  # of the widest axis; the map says nothing of one along which its rows spread less


def new_ground(near: Neighbors, new: Array) -> float:
    """The share of the rows that are ``new`` and lie apart from the others.

    Under an unchanging distribution, new rows list each other no more often than chance has it.
    """
    if new.all() or not new.any():
        return float(new.mean())
    share, listed = new.mean(), new[near.indices[new]].mean()
    return float(max(0, share * (listed - share) / (1 - share)))


def lie_apart(near: Neighbors, new: Array) -> Array:
    """The mask of the new rows whose nearest are mostly new too."""
    apart = new.copy()
    apart[new] = new[near.first(NEAREST).indices[new]].mean(axis=1) > _MOSTLY
    return apart


@serial_blas()  # so that threads cannot change a digit
def extend_to_all(points: Points, near: Neighbors, known: Array, maps: list[Array]) -> list[Array]:
    """Each of these maps of the rows ``known``, with places for the others.

    The data's principal axes, turned to match the map, give the new rows their shape. What the map
    adds to that is harmonic, so a path onto new ground starts in one piece. A part that touches no
    known row lies where a regression puts it.
    """
    n, is_new = len(points), ~np.isin(np.arange(len(points)), known)
    linear = np.zeros((n, 1))  # on known ground the neighbours say all, at a tenth of the cost
    if lie_apart(near, is_new).any():
        linear = linear_axes(points, near, maps[0].shape[1])
        linear -= linear[known].mean(axis=0)
    shapes, guesses = [], []
    for Y in maps:
        left, _, right = np.linalg.svd(linear[known].T @ Y, full_matrices=False)
        shapes.append(linear @ left @ right)
        guesses.append(Y.mean(axis=0) + linear @ np.linalg.lstsq(linear[known], Y, _FAINT)[0])
    shape, extended = np.hstack(shapes), np.hstack(guesses)
    extended[known] = np.hstack(maps)
    if len(new := np.flatnonzero(is_new)):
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
