"""Where the rows start that a starting map has no place for."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from lsde.data.points import Points
from lsde.embed.layout.outline import linear_axes
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.place.extension import in_one_cluster
from lsde.place.procrustes import Rotation
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array
from lsde.runtime.threads import serial_blas
from lsde.sdp.laplacian import laplacian

_KNOWN = 0.4  # the share of its neighbours that must have places, for a row to start among them
_FAINT = 0.05  # of the widest axis; the map says nothing of one along which its rows spread less


def among_known_rows(near: Neighbors, start: Array) -> Array:
    """Fill in the NaN rows of a map that lie on known ground, much as ``transform`` places them."""
    is_known = ~np.isnan(start[:, 0])
    new = np.flatnonzero(~is_known)
    usable = is_known[near.indices[new]] & np.isfinite(near.distances[new])
    is_near = usable.mean(axis=1) >= _KNOWN
    new, lists = new[is_near], near.take(new[is_near])
    found = lists.without(~usable[is_near]).first(NEIGHBORS)
    placed = np.nan_to_num(start[found.indices])
    weights = in_one_cluster(found, lists.reach() * 1.001, placed, near.spacing(NEAREST))
    start = start.copy()
    start[new] = np.einsum("nk,nkc->nc", weights, placed)
    return start


@serial_blas()  # so that threads cannot change a digit
def onto_new_ground(points: Points, near: Neighbors, start: Array) -> Array:
    """Fill in all the NaN rows of a map that is in the data's units.

    The data's principal axes, turned to match the map, give the new rows their shape. What the map
    adds to that is harmonic, so a path starts in one piece. A part that touches no known row lies
    at its distance from them, in the direction in which a regression puts it.
    """
    is_new = np.isnan(start[:, 0])
    if not is_new.any():
        return start
    Y = start[~is_new]
    linear = linear_axes(points.in_brief(), near, Y.shape[1])
    linear -= linear[~is_new].mean(axis=0)
    shape = Rotation.fit(linear[~is_new].T @ Y)(linear)
    guess = linear @ np.linalg.lstsq(linear[~is_new], Y, _FAINT)[0]
    # A layout of many rows is wider than the data, and the part must still lie outside it.
    radii = [np.linalg.norm(known.std(axis=0)) for known in (Y, linear[~is_new])]
    stretch = max(1.0, float(radii[0] / (radii[1] or 1)))
    parts = near.parts()
    for part in np.setdiff1d(parts, parts[~is_new]):
        rows = parts == part
        direction = guess[rows].mean(axis=0) + 1e-100
        distance = stretch * np.linalg.norm(linear[rows].mean(axis=0))
        guess[rows] = distance * direction / np.linalg.norm(direction)
    extended = Y.mean(axis=0) + guess
    extended[~is_new] = Y
    new = np.flatnonzero(is_new)
    extended[new] += _relaxed(_energy(near, new), new, extended - shape)
    return extended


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
