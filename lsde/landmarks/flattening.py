"""Take the twists out of a flat sheet.

Maximum variance bends the loose flaps of a sheet out of its plane, and projecting them back crushes
them. Flattening smooths the coordinates until they are affine in every neighbourhood, then restores
the lengths.
"""

import numpy as np
from scipy import sparse

from lsde.arrays import Array
from lsde.graph.edges import Graph
from lsde.graph.neighbors import NEIGHBORS
from lsde.graph.points import Points
from lsde.sdp.laplacian import symmetric_factor

_SPARE = 2  # extra coordinates, as a long strip can be smoother bent than flat


def flatten(
    points: Points, coordinates: Array, edges: Array, lengths: Array, dimension: int
) -> Array:
    smooth = symmetric_factor(_bending_energy(points, edges, lengths, dimension))
    modes = coordinates[:, : dimension + _SPARE]
    for _ in range(8):
        modes = smooth.solve(modes - modes.mean(axis=0))
        modes = np.linalg.qr(modes - modes.mean(axis=0))[0]
    # The squared lengths are linear in the metric on these modes.
    offsets, size = modes[edges[:, 0]] - modes[edges[:, 1]], modes.shape[1]
    design = (offsets[:, :, None] * offsets[:, None, :]).reshape(len(edges), -1)
    values, axes = np.linalg.eigh(np.linalg.lstsq(design, lengths)[0].reshape(size, size))
    return (modes @ axes * np.sqrt(values.clip(0)))[:, ::-1][:, :dimension]


def _bending_energy(
    points: Points, edges: Array, lengths: Array, dimension: int
) -> sparse.csc_array:
    """The sum over neighbourhoods of what an affine function of their tangent plane cannot fit."""
    n = len(points)
    indices, distances = Graph(n, edges, np.sqrt(lengths)).nearest(NEIGHBORS)
    missing = np.isinf(distances)
    indices, distances = (
        np.where(missing, np.arange(n)[:, None], indices),
        np.where(missing, 0, distances),
    )
    centring = np.eye(NEIGHBORS) - 1 / NEIGHBORS
    gram = centring @ points.gram(points.rows, indices, distances) @ centring
    tangents = centring @ np.linalg.eigh(gram)[1][:, :, -dimension:]
    rows, columns = np.broadcast_arrays(indices[:, :, None], indices[:, None, :])
    entries = (centring - tangents @ tangents.mT).ravel(), (rows.ravel(), columns.ravel())
    return sparse.csc_array(entries, shape=(n, n)) + 1e-9 * sparse.eye_array(n, format="csc")
