"""Refine the anchors' coordinates region by region, with the regions' rims pinned."""

import numpy as np

from lsde.arrays import Array, edge_lengths, length_error
from lsde.fitting.alignment import align
from lsde.fitting.result import Refinement
from lsde.fitting.settings import SPECTRUM_SIZE, Settings
from lsde.fitting.unfolding import Unfolding
from lsde.graph.edges import Graph, unique_edges, within_hops
from lsde.graph.points import Points
from lsde.landmarks.cells import cells_of
from lsde.landmarks.flattening import flatten
from lsde.sdp.problem import local_scale
from lsde.spectrum import intrinsic_dimension

_REGION_POINTS = 500
_SWEEPS = 6
_NEARLY_FLAT = 0.8  # share of the trace
_FLATTENING_GAIN = 0.9  # flattening is kept if it leaves less than this share of the distortion
_CLEARANCE = 3  # an edge must be this many times longer than the noise


def moving_dimensions(ratios: Array, width: int) -> int:
    """Pinned solves move only the coordinates that carry the shape."""
    return min(max(intrinsic_dimension(ratios), min(width, 2)), SPECTRUM_SIZE)


def refine_anchors(
    points: Points,
    graph: Graph,
    centres: Array,
    coordinates: Array,
    unfolding: Unfolding,
    settings: Settings,
) -> tuple[Array, Refinement]:
    """``centres`` are well-spread anchors, from which each sweep takes new region centres."""
    width, ratios = unfolding.width(settings), unfolding.ratios
    start = coordinates[:, : moving_dimensions(ratios, width)]
    edges, lengths, long = _nearby_pairs(points, graph, start)
    rods = edges[long], lengths[long]
    partitions = _partitions(graph, centres, rods[0], start.shape[1])

    def swept(moving: Array) -> tuple[Array, float]:
        moving = moving.copy()
        for regions in partitions:
            solve_regions(moving, regions, *rods, unfolding, settings)
        return moving, distortion(moving, *rods)

    moving, after = swept(start)
    rest, flat = coordinates[:, moving.shape[1] :], min(moving.shape[1], max(width, 2))
    if ratios[:flat].sum() > _NEARLY_FLAT and points.complete:
        flattened = flatten(points, coordinates, edges, lengths, flat)
        if distortion(flattened, *rods) < distortion(start[:, :flat], *rods):
            flattened, left = swept(align(flattened, flat, np.arange(graph.n), coordinates)[0])
            if left < min(_FLATTENING_GAIN * distortion(moving[:, :flat], *rods), 2 * after):
                moving, after, rest = flattened, left, np.zeros_like(coordinates[:, flat:])
    return np.hstack([moving, rest]), Refinement(distortion(start, *rods), after)


def _partitions(graph: Graph, centres: Array, edges: Array, dimension: int) -> list[list[Array]]:
    """Different regions for each sweep, so that no rim stays pinned throughout."""
    count, partitions = min(len(centres), max(4, graph.n // _REGION_POINTS)), []
    for sweep in range(_SWEEPS):
        cells = cells_of(graph, np.roll(centres, -sweep * count)[:count])[0]
        # One end of every edge between regions is pinned, so the regions are independent.
        ends = cells[edges]
        crossing = ends[:, 0] != ends[:, 1]
        cells[edges[crossing, ends[crossing].argmax(axis=1)]] = -1
        cells[np.bincount(edges.ravel(), minlength=graph.n) <= dimension] = -1
        partitions.append([np.flatnonzero(cells == cell) for cell in np.unique(cells[cells >= 0])])
    return partitions


def distortion(coordinates: Array, edges: Array, lengths: Array) -> float:
    return length_error(np.sqrt(lengths), np.sqrt(edge_lengths(coordinates, edges)))


def solve_regions(
    coordinates: Array,
    regions: list[Array],
    edges: Array,
    lengths: Array,
    unfolding: Unfolding,
    settings: Settings,
) -> None:
    """Move the points of each region, in place. No edge may join two regions."""
    from lsde.landmarks.pinned import cut_region, solve_pinned

    terms = edges, lengths, local_scale(edges, lengths), unfolding.connectivity
    problems = [cut_region(coordinates, region, *terms) for region in regions]
    solved = settings.workers.map(solve_pinned, unfolding.rods(settings), problems, "Regions")
    for region, placed in zip(regions, solved):
        coordinates[region] = placed


def _nearby_pairs(points: Points, graph: Graph, coordinates: Array) -> tuple[Array, Array, Array]:
    """The pairs within two steps of each other, their squared lengths, and which clear the noise.

    Noise adds the same amount to every squared length, so it is the intercept of a line through
    the true lengths against the mapped ones.
    """
    edges = unique_edges(graph.n, np.column_stack(within_hops(graph.n, graph.edges, 2).nonzero()))
    lengths = points.between(*edges.T) ** 2
    edges, lengths = edges[np.isfinite(lengths)], lengths[np.isfinite(lengths)]
    mapped = edge_lengths(coordinates, edges)
    thirds = np.array_split(np.argsort(lengths), 3)[::2] if len(edges) >= 3 else [[0], [0]]
    (d0, x0), (d1, x1) = ((np.median(lengths[t]), np.median(mapped[t])) for t in thirds)
    noise = float(np.clip(d0 - x0 * (d1 - d0) / (x1 - x0), 0, d0)) if x1 > x0 else 0.0
    long = lengths >= min(_CLEARANCE**2 * noise, np.median(lengths))
    return edges, lengths, long
