"""Give starting coordinates to the rows that a starting map lacks, which are NaN in it.

A new row whose neighbours are on the map starts among them. The others lie in *novel regions*,
which the map does not cover, and start by harmonic extension along the neighbour graph.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from lsde.data.points import Points
from lsde.embed.layout.outline import principal_coordinates
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.place.extension import one_cluster_weights
from lsde.place.procrustes import Rotation
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array
from lsde.runtime.threads import serial_blas
from lsde.sdp.laplacian import laplacian

# The share of a new row's neighbours that must be on the map for it to start among them. A lower
# one would put more of a novel region on top of the few known rows that it touches.
_KNOWN_SHARE = 0.4
# The distance at which a neighbour's weight falls to zero, over that of the row's last neighbour.
# It is just above 1, so that the last keeps some weight even if all are equally far.
_HORIZON = 1.001
# The share of the known rows' widest extent below which a direction is left out of the regression.
# The map says nothing of a fainter one, which could throw new rows arbitrarily far.
_FAINT_DIRECTION = 0.05
# The relative residual at which the harmonic extension stops. It is only a start.
_HARMONIC_TOLERANCE = 1e-4


def place_among_known_rows(near: Neighbors, start: Array) -> Array:
    """Return a copy of the map ``start`` with those NaN rows filled in whose neighbours it has.

    They are placed much as ``transform`` would place them. Rows in novel regions stay NaN.
    """
    is_known = ~np.isnan(start[:, 0])
    new = np.flatnonzero(~is_known)
    is_usable = is_known[near.indices[new]] & np.isfinite(near.distances[new])
    has_enough = is_usable.mean(axis=1) >= _KNOWN_SHARE
    new = new[has_enough]

    lists = near.take(new)
    known_neighbors = lists.without(~is_usable[has_enough]).first(NEIGHBORS)
    coordinates = np.nan_to_num(start[known_neighbors.indices])
    horizon = lists.reach() * _HORIZON
    weights = one_cluster_weights(known_neighbors, horizon, coordinates, near.spacing(NEAREST))
    start = start.copy()
    start[new] = np.einsum("nk,nkc->nc", weights, coordinates)
    return start


@serial_blas()  # so that threads cannot change a digit
def place_in_novel_regions(points: Points, near: Neighbors, start: Array) -> Array:
    """Return the map ``start``, which is in the data's units, with all its NaN rows filled in.

    The data's principal axes, turned to match the map, give the new rows their shape. What the map
    adds to that shape is extended harmonically, so that a new path starts in one piece.
    """
    is_new = np.isnan(start[:, 0])
    if not is_new.any():
        return start
    known_map = start[~is_new]
    linear = principal_coordinates(points.on_search_axes(), near, start.shape[1])
    linear -= linear[~is_new].mean(axis=0)
    shape = Rotation.fit(linear[~is_new].T @ known_map)(linear)

    extended = known_map.mean(axis=0) + _regress_offsets(linear, known_map, is_new, near.parts())
    extended[~is_new] = known_map
    new = np.flatnonzero(is_new)
    extended[new] += _harmonic_correction(_laplacian_rows(near, new), new, extended - shape)
    return extended


def _regress_offsets(linear: Array, known_map: Array, is_new: Array, parts: Array) -> Array:
    """Guess each row's offset from the centre of the map, by regression on its principal axes.

    ``linear`` holds all the rows on those axes, centred on the known ones. A separate part that has
    no known row takes only its direction from the regression, and its distance from the data.
    """
    slopes = np.linalg.lstsq(linear[~is_new], known_map, _FAINT_DIRECTION)[0]
    guess = linear @ slopes
    # A layout of many rows is wider than the data, and such a part must still lie outside it.
    map_radius = np.linalg.norm(known_map.std(axis=0))
    data_radius = np.linalg.norm(linear[~is_new].std(axis=0))
    magnification = max(1.0, float(map_radius / (data_radius or 1)))
    for part in np.setdiff1d(parts, parts[~is_new]):
        in_part = parts == part
        direction = guess[in_part].mean(axis=0) + 1e-100
        distance = magnification * np.linalg.norm(linear[in_part].mean(axis=0))
        guess[in_part] = distance * direction / np.linalg.norm(direction)
    return guess


def _laplacian_rows(near: Neighbors, new: Array) -> sparse.csr_array:
    """Return the rows ``new`` of the Laplacian of those rows' own lists, weighted by 1 / rank."""
    positions, ranks = np.nonzero(np.isfinite(near.distances[new]))
    edges = np.column_stack([new[positions], near.indices[new[positions], ranks]])
    return laplacian(len(near.indices), edges, 1 / (1 + ranks)).tocsr()[new]


def _harmonic_correction(laplacian_rows: sparse.csr_array, new: Array, values: Array) -> Array:
    """Return the least change to ``values[new]`` that makes the values harmonic at those rows.

    It is found by conjugate gradients, as in many dimensions a Cholesky factor would fill in.
    """
    among_new = laplacian_rows[:, new]
    residuals = -(laplacian_rows @ values)
    all_columns = LinearOperator(
        (residuals.size, residuals.size),
        lambda flat: among_new @ flat.reshape(residuals.shape),
        dtype=float,
    )
    correction, _ = cg(all_columns, residuals.ravel(), rtol=_HARMONIC_TOLERANCE)
    return correction.reshape(residuals.shape)
