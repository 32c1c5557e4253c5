"""Refine the anchors' coordinates patch by patch, with the patches' rims pinned."""

from dataclasses import dataclass

import numpy as np

from lsde.arrays import Array, edge_lengths
from lsde.graph.edges import Graph, unique_edges
from lsde.graph.landmarks import cells_of, within_hops
from lsde.graph.points import Points
from lsde.metrics import length_error
from lsde.modes.settings import SPECTRUM_SIZE, Settings
from lsde.modes.unfolding import Unfolding
from lsde.sdp.problem import local_scale
from lsde.spectrum import intrinsic_dimension

_PATCH_POINTS = 500
_SWEEPS = 6
_CLEARANCE = 3  # an edge must be this many times longer than the noise


@dataclass(frozen=True)
class Refinement:
    """What patch refinement did.

    Attributes
    ----------
    before, after : float
        The distortion of the anchors' edges, as in ``lsde.metrics.edge_distortion``.
    """

    before: float
    after: float


def moving_dimensions(unfolding: Unfolding) -> int:
    """Pinned solves move only the coordinates that carry the shape."""
    return int(np.clip(intrinsic_dimension(unfolding.ratios), 1, SPECTRUM_SIZE))


def refine(
    points: Points,
    graph: Graph,
    centres: Array,
    coordinates: Array,
    unfolding: Unfolding,
    settings: Settings,
) -> tuple[Array, Refinement]:
    """``centres`` are well-spread anchors, from which each sweep takes new patch centres."""
    moving = coordinates[:, : moving_dimensions(unfolding)].copy()
    edges, lengths = _long_edges(points, graph, moving)
    before = length_error(np.sqrt(lengths), np.sqrt(edge_lengths(moving, edges)))
    count = min(len(centres), max(4, graph.n // _PATCH_POINTS))
    for sweep in range(_SWEEPS):
        cells = cells_of(graph, np.roll(centres, -sweep * count)[:count])[0]
        # One end of every edge between patches is pinned, so the patches are independent.
        ends = cells[edges]
        crossing = ends[:, 0] != ends[:, 1]
        cells[edges[crossing, ends[crossing].argmax(axis=1)]] = -1
        cells[np.bincount(edges.ravel(), minlength=graph.n) <= moving.shape[1]] = -1
        patches = [np.flatnonzero(cells == cell) for cell in np.unique(cells[cells >= 0])]
        solve_patches(moving, patches, edges, lengths, unfolding, settings)
    after = length_error(np.sqrt(lengths), np.sqrt(edge_lengths(moving, edges)))
    return np.hstack([moving, coordinates[:, moving.shape[1] :]]), Refinement(before, after)


def solve_patches(
    coordinates: Array,
    patches: list[Array],
    edges: Array,
    lengths: Array,
    unfolding: Unfolding,
    settings: Settings,
) -> None:
    """Move the points of each patch, in place. No edge may join two patches."""
    from lsde.sdp.pinned import cut_minor, solve_pinned

    terms = edges, lengths, local_scale(edges, lengths), unfolding.connectivity
    minors = [cut_minor(coordinates, patch, *terms) for patch in patches]
    solved = settings.search.workers.map(solve_pinned, unfolding.rods(settings), minors, "Patches")
    for patch, placed in zip(patches, solved):
        coordinates[patch] = placed


def _long_edges(points: Points, graph: Graph, coordinates: Array) -> tuple[Array, Array]:
    """The pairs within two steps that are well clear of the noise, and their squared lengths.

    Noise adds the same amount to every squared length, so it is the intercept of a line through
    the true lengths against the mapped ones.
    """
    edges = unique_edges(graph.n, np.column_stack(within_hops(graph, 2).nonzero()))
    lengths = points.between(*edges.T) ** 2
    edges, lengths = edges[np.isfinite(lengths)], lengths[np.isfinite(lengths)]
    mapped = edge_lengths(coordinates, edges)
    thirds = np.array_split(np.argsort(lengths), 3)[::2] if len(edges) >= 3 else [[0], [0]]
    (d0, x0), (d1, x1) = ((np.median(lengths[t]), np.median(mapped[t])) for t in thirds)
    noise = float(np.clip(d0 - x0 * (d1 - d0) / (x1 - x0), 0, d0)) if x1 > x0 else 0.0
    long = lengths >= min(_CLEARANCE**2 * noise, np.median(lengths))
    return edges[long], lengths[long]
