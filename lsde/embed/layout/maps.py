"""Make a fitted map by a layout: around the solve's kernel or a given outline, or from a start.

The *outline* is the overall shape that a layout starts from and is tied to. The *anchors* are the
rows of the graph that was unfolded, and the *landmarks* are those of them that were solved for.
The modules that compile code are imported only when a layout runs, so that numba loads lazily.
"""

from typing import NamedTuple

import numpy as np

from lsde.data.blocks import map_rows
from lsde.data.labels import Labels
from lsde.data.points import Points
from lsde.embed.layout.new_rows import place_among_known_rows, place_in_novel_regions
from lsde.embed.layout.outline import outline_of, principal_coordinates
from lsde.embed.layout.starting_map import known_positions
from lsde.embed.layout.supervision import Membership
from lsde.embed.layout.weights import Weights
from lsde.embed.parts import arrange_side_by_side
from lsde.embed.unfolding import Unfolding
from lsde.graph.cells import cells_of
from lsde.graph.edges import unique_edges
from lsde.graph.geometry import neighbor_count_for
from lsde.graph.tangents import SOLID_DIMENSION
from lsde.neighbors.lists import LAYOUT_NEIGHBORS, NEIGHBORS, Neighbors
from lsde.place.extension import Extension
from lsde.place.fitted_map import FittedMap
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, adjacency
from lsde.sample.neighborhoods import Neighborhoods
from lsde.solve.result import SolveResult

# The rounds of averaging along the graph that blur the edges between landmarks' cells. Each makes
# the outline smoother, and wears down its finer shape.
_SMOOTHING_ROUNDS = 3
# The greatest factor by which a column is enlarged again after that, so that one which the
# averaging has all but erased is not blown up.
_LARGEST_REGROWTH = 10
# What a label weight of 1 adds to the tie to the outline, in multiples of the usual tie. Only the
# outline gives each class a region, and under the usual tie, classes that share a sheet stay mixed.
_LABELLED_TIE = 4
# How far a row may move from the user's start, in RMS radii of the map. It is the error that
# ``init`` promises.
_INIT_DISPLACEMENT = 0.2
# The noise that is added to the kernel of a graph in separate parts, in median distances to the
# last neighbour. It only gives a start to a part that has one landmark, and so no shape.
_PART_NOISE = 1e-3
# The spacing of the rows of such parts in the outline, in the same distances. It sets the parts'
# areas, and the least margin around each.
_PART_SPACING = 0.5


class LayoutOptions(NamedTuple):
    """The user's choices for a layout."""

    k: int | None  # the neighbours that each row is drawn to, or None for a number to suit the rows
    separation: float
    labels: Labels | None = None  # of all the input's rows


def lay_out_around_kernel(
    sample: Neighborhoods, unfolding: Unfolding, options: LayoutOptions
) -> FittedMap:
    """Lay the sample out around the outline that the solve gives it."""
    kernel = _kernel_coordinates(sample, unfolding)
    points = sample.points.on_search_axes()
    near = attracted_neighbors(sample, options.k)
    # Only a given graph can lack the distances between its separate parts.
    parts = None if points.complete else near.parts()
    if parts is not None and parts.any():
        outline = _outline_of_parts(kernel, parts, near, unfolding.width)
    else:
        outline = outline_of(points, kernel, near, unfolding.width, unfolding.excess_misfit)
    Y = _lay_out_afresh(outline, sample, near, options)
    return _as_map(unfolding.solve, sample, Y)


def lay_out_around_outline(
    sample: Neighborhoods, solve: SolveResult, outline: Array, options: LayoutOptions
) -> FittedMap:
    """Lay the sample out around the user's outline, which has a row for each of its points.

    The outline may be in any units. ``solve`` is only recorded in the result.
    """
    near = attracted_neighbors(sample, options.k)
    outline = _at_data_size(outline, sample, near)
    Y = _lay_out_afresh(outline, sample, near, options)
    return _as_map(solve, sample, Y)


def lay_out_from_init(
    sample: Neighborhoods, solve: SolveResult, start: Array, options: LayoutOptions
) -> FittedMap:
    """Lay the sample out by a warm start from the user's map, which has a row for each input row.

    The start may be in any units, and is its own outline. Its NaN rows begin where their neighbours
    are, and may move freely. ``solve`` is only recorded in the result.
    """
    from lsde.embed.layout.constraints import DisplacementLimit
    from lsde.embed.layout.levels import refine_layout
    from lsde.embed.layout.scale import in_data_units

    near = attracted_neighbors(sample, options.k)
    known = known_positions(start, sample.rows)
    start = start[sample.rows]
    limit = DisplacementLimit(np.where(np.isnan(start[:, 0]), np.inf, _INIT_DISPLACEMENT))
    start[known] = _at_data_size(start[known], sample, near)
    start = place_among_known_rows(near, start)
    start = place_in_novel_regions(sample.points, near, start)
    if options.labels is not None:
        membership = Membership.of(options.labels.take(sample.rows), near)
        near = membership.guide_neighbors(sample.points, near, sample.search)
    weights = Weights.at(options.separation, start.shape[1])
    Y = refine_layout(start, start, near, weights, limit, sample.search.workers.verbose)
    return _as_map(solve, sample, in_data_units(Y, near))


def attracted_neighbors(sample: Neighborhoods, k: int | None) -> Neighbors:
    """Return the neighbours that a layout draws together: k, or a number to suit the rows."""
    return sample.nearest(
        k or neighbor_count_for(len(sample.rows), LAYOUT_NEIGHBORS)
    ).with_self_if_alone()


def layout_extension(points: Points, Y: Array, near: Neighbors, scale: float = 1.0) -> Extension:
    """Return the out-of-sample extension of the layout Y, which is ``scale`` times the data's size.

    In up to three columns, it keeps new rows out of the gaps between clusters.
    """
    width = Y.shape[1]
    near = near.first(neighbor_count_for(len(points), LAYOUT_NEIGHBORS)).with_self_if_alone()
    spacing = near.spacing(NEAREST) if width <= SOLID_DIMENSION else None
    return Extension(points, Y, Extension.neighbors_for(width), spacing, scale)


def _lay_out_afresh(
    outline: Array, sample: Neighborhoods, near: Neighbors, options: LayoutOptions
) -> Array:
    """Run the multilevel layout around an outline. It and the result are in the data's units."""
    from lsde.embed.layout.levels import lay_out
    from lsde.embed.layout.scale import in_data_units

    weights = Weights.at(options.separation, outline.shape[1])
    if options.labels is not None:
        membership = Membership.of(options.labels.take(sample.rows), near)
        outline = membership.guide_outline(outline)
        near = membership.guide_neighbors(sample.points, near, sample.search)
        weights = weights._replace(tie=weights.tie * (1 + _LABELLED_TIE * options.labels.weight))
    Y = lay_out(outline, near, weights, sample.search.workers.verbose)
    return in_data_units(Y, near)


def _as_map(solve: SolveResult, sample: Neighborhoods, Y: Array) -> FittedMap:
    """Wrap the sample's layout Y as a map that can place other rows."""
    extension = layout_extension(sample.points, Y, sample.near)
    return FittedMap(solve, extension, sample.rows, Y.shape[1], laid_out=True)


def _at_data_size(Y: Array, sample: Neighborhoods, near: Neighbors) -> Array:
    """Return the map Y centred, and scaled to the RMS radius of the data."""
    factor = _data_radius(sample, near, Y.shape[1]) / (np.linalg.norm(Y.std(axis=0)) or 1)
    return factor * (Y - Y.mean(axis=0))


def _data_radius(sample: Neighborhoods, near: Neighbors, width: int) -> float:
    """Return the RMS radius of the data on ``width`` principal axes.

    A graph of distances has no axes, and gets about the size of a sheet with its spacing.
    """
    linear = principal_coordinates(sample.points.on_search_axes(), near, width)
    radius = np.linalg.norm(linear[:, :width].std(axis=0))
    if radius:
        return float(radius)
    return float(np.sqrt(len(sample.rows)) * np.median(near.reach()))


def _outline_of_parts(kernel: Array, parts: Array, near: Neighbors, width: int) -> Array:
    """Return an outline that has the separate parts of a given graph side by side."""
    reach = float(np.median(near.reach()))
    noise = np.random.default_rng(0).normal(0, _PART_NOISE * reach, kernel.shape)
    spacing = _PART_SPACING * reach
    return arrange_side_by_side(kernel + noise, parts, width, spacing, equally_dense=True)[
        :, :width
    ]


def _kernel_coordinates(sample: Neighborhoods, unfolding: Unfolding) -> Array:
    """Return the sample's coordinates in the kernel, interpolated from those of the anchors."""
    skeleton = unfolding.skeleton
    of_anchors = _anchor_coordinates(unfolding)
    if np.array_equal(sample.rows, skeleton.rows):
        return of_anchors
    _, in_sample, in_anchors = np.intersect1d(
        sample.rows, skeleton.rows, assume_unique=True, return_indices=True
    )
    coordinates = np.zeros((len(sample.rows), of_anchors.shape[1]))
    coordinates[in_sample] = of_anchors[in_anchors]
    others = np.delete(np.arange(len(coordinates)), in_sample)
    if len(others):
        queries = sample.points.take(others).rows
        workers = sample.search.workers.on_all_cores()
        extension = Extension(skeleton.points, of_anchors)
        coordinates[others] = map_rows(Extension.place, extension, queries, workers, "Placing")
    return coordinates


def _anchor_coordinates(unfolding: Unfolding) -> Array:
    """Return the anchors' coordinates in the kernel.

    Each takes those of its nearest landmark along the graph, and is then averaged with its
    neighbours.
    """
    solved = unfolding.outline
    graph = unfolding.skeleton.links
    if graph is None or len(solved) == graph.n:
        return solved[np.argsort(unfolding.skeleton.order)]
    nearest_landmarks = cells_of(graph, unfolding.skeleton.solved)[0]
    coordinates = solved[nearest_landmarks]

    edges = graph.inner().edges
    if len(edges) > NEIGHBORS * graph.n:  # a mean over so many would leave no shape
        edges = unique_edges(graph.n, graph.inner().nearest(NEIGHBORS).pairs()[0])
    adjacent = adjacency(graph.n, edges, np.ones(len(edges)))
    degrees = np.diff(adjacent.indptr)
    for _ in range(_SMOOTHING_ROUNDS):
        coordinates = (coordinates + adjacent @ coordinates) / (1 + degrees)[:, None]

    # Averaging shrinks the later columns most, which would misstate the spectrum.
    before = solved.std(axis=0)
    after = np.maximum(coordinates.std(axis=0), before / _LARGEST_REGROWTH)
    return coordinates * before / after.clip(1e-150)
