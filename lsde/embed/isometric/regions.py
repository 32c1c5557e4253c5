"""Cut a large graph into regions whose rims are pinned, and relax each in a task of its own.

To *relax* points is to move them until their rods have the right lengths, by stress majorisation.
A *sweep* relaxes every region once.
"""

import numpy as np

from lsde.embed.isometric.majorisation import Region, majorise
from lsde.embed.isometric.settings import PolishSettings
from lsde.graph.cells import cells_of
from lsde.graph.edges import Graph
from lsde.graph.farthest import farthest_points
from lsde.runtime.arrays import Array, label_components

# The number of sweeps. Each has other regions, so that no rim stays pinned throughout.
_N_SWEEPS = 3
# The most points that are relaxed as a single region, which also mends errors as wide as the map.
_MAX_UNDIVIDED_POINTS = 3000
# The mean number of points in a region of a larger graph. Smaller regions are cheaper to factor,
# but more of their points are pinned.
_POINTS_PER_REGION = 500

_PINNED = -1  # the label of a point that is in no region


def regions_by_sweep(graph: Graph, edges: Array, dimension: int) -> list[list[Array]]:
    """Return the regions of each sweep. A region is an array of the points that move in it.

    The regions are cells of ``graph``, less their pins. ``edges`` are the rods that will be relaxed
    in so many dimensions. None of them joins two regions, so the regions are independent.
    """
    n_regions = 1 if graph.n <= _MAX_UNDIVIDED_POINTS else graph.n // _POINTS_PER_REGION
    centres = farthest_points(graph, _N_SWEEPS * n_regions)
    # Each connected piece needs a pin, or the variance would pull it away for ever. That is its
    # first centre, or failing one, its first point.
    candidates = np.append(centres, np.arange(graph.n))
    pieces = label_components(graph.n, edges)
    piece_pins = candidates[np.unique(pieces[candidates], return_index=True)[1]]
    # A point with no more rods than dimensions is not fixed by them, so it is pinned too.
    has_too_few_rods = np.bincount(edges.ravel(), minlength=graph.n) <= dimension
    sweeps = []
    for sweep in range(_N_SWEEPS):
        sweep_centres = np.roll(centres, -sweep * n_regions)[:n_regions]
        labels = cells_of(graph, sweep_centres)[0]
        # A rod between two cells has its end in the higher-numbered one pinned.
        end_labels = labels[edges]
        crossing = end_labels[:, 0] != end_labels[:, 1]
        labels[edges[crossing, end_labels[crossing].argmax(axis=1)]] = _PINNED
        labels[has_too_few_rods] = _PINNED
        labels[piece_pins] = _PINNED
        used_labels = np.unique(labels[labels != _PINNED])
        sweeps.append([np.flatnonzero(labels == label) for label in used_labels])
    return sweeps


def relax_regions(
    coordinates: Array,
    regions: list[Array],
    edges: Array,
    lengths: Array,
    weights: Array,
    settings: PolishSettings,
) -> None:
    """Run one sweep, under rods of these lengths and weights. ``coordinates`` change in place."""
    if not regions:
        return
    problems = [
        _cut_region(coordinates, free, edges, lengths, weights, settings.connectivity)
        for free in regions
    ]
    results = settings.workers.map(majorise, settings.rods, problems, "Regions")
    for free, relaxed in zip(regions, results):
        coordinates[free] = relaxed


def _cut_region(
    coordinates: Array,
    free: Array,
    edges: Array,
    lengths: Array,
    weights: Array,
    connectivity: float,
) -> Region:
    """Return the points ``free`` with all their rods, and those rods' other ends as pins."""
    positions = np.full(len(coordinates), -1)  # of each point within the region
    positions[free] = np.arange(len(free))
    touching = np.flatnonzero(np.maximum(positions[edges[:, 0]], positions[edges[:, 1]]) >= 0)
    edges = edges.take(touching, axis=0)
    is_an_end = np.bincount(edges.ravel(), minlength=len(positions)) > 0
    rim = np.flatnonzero(is_an_end & (positions < 0))
    positions[rim] = len(free) + np.arange(len(rim))
    return Region(
        coordinates=coordinates[np.concatenate([free, rim])],
        n_free=len(free),
        edges=positions[edges],
        lengths=lengths[touching],
        weights=weights[touching],
        connectivity=connectivity,
    )
