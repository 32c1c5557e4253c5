"""Make a map by laying rows out: around a kernel or a given outline, or from an earlier map."""

from typing import NamedTuple

import numpy as np

from lsde.data.blocks import map_rows
from lsde.data.labels import Labels
from lsde.data.points import Points
from lsde.embed.layout.classes import Membership
from lsde.embed.layout.new_rows import among_known_rows, onto_new_ground
from lsde.embed.layout.outline import linear_axes, outline_of
from lsde.embed.layout.starting_map import placed_in
from lsde.embed.layout.weights import Weights
from lsde.embed.parts import side_by_side
from lsde.embed.unfolding import Unfolding
from lsde.graph.cells import cells_of
from lsde.graph.edges import unique_edges
from lsde.graph.geometry import neighbors_among
from lsde.graph.tangents import SOLID
from lsde.neighbors.lists import ATTRACTED, NEIGHBORS, Neighbors
from lsde.place.extension import Extension
from lsde.place.fitted_map import FittedMap
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, adjacency
from lsde.sample.neighborhoods import Neighborhoods
from lsde.solve.solve import Solve

_SMOOTHINGS = 3
_LABELLED_TIE = 4  # times the usual tie to the outline, which a label weight of 1 adds
_FROM_A_START = 0.2  # how far a row may move from the user's start, over the map's radius


class Shaping(NamedTuple):
    k: int | None  # neighbours
    separation: float
    labels: Labels | None = None  # of all the input's rows


def around_kernel(sample: Neighborhoods, unfolding: Unfolding, how: Shaping) -> FittedMap:
    """Lay the rows out around the outline that the solve gives them."""
    kernel, width = _kernel_of(sample, unfolding), unfolding.width
    points, near = sample.points.in_brief(), attracted(sample, how.k)
    if not points.complete and (parts := near.parts()).any():
        outline = _outline_of_parts(kernel, parts, near, width)
    else:
        outline = outline_of(points, kernel, near, width, unfolding.excess_misfit)
    return _as_map(unfolding.solve, sample, _afresh(outline, sample, near, how))


def around_outline(sample: Neighborhoods, solve: Solve, outline: Array, how: Shaping) -> FittedMap:
    """Lay the rows out around an outline of the user's, in any units."""
    near = attracted(sample, how.k)
    outline = _at_data_size(outline, sample, near)
    return _as_map(solve, sample, _afresh(outline, sample, near, how))


def from_a_start(sample: Neighborhoods, solve: Solve, start: Array, how: Shaping) -> FittedMap:
    """Improve the user's map, in any units. Rows that are NaN go where their neighbours are."""
    from lsde.embed.layout.levels import lay_out_from
    from lsde.embed.layout.scale import in_data_units
    from lsde.embed.layout.tether import Leeway

    near, known = attracted(sample, how.k), placed_in(start, sample.rows)
    start = start[sample.rows]
    leeway = Leeway(np.where(np.isnan(start[:, 0]), np.inf, _FROM_A_START))
    start[known] = _at_data_size(start[known], sample, near)
    start = onto_new_ground(sample.points, near, among_known_rows(near, start))
    near = _guided(start, sample, near, how.labels)[1]
    weights = Weights.at(how.separation, start.shape[1])
    Y = lay_out_from(start, start, near, weights, leeway, sample.search.workers.verbose)
    return _as_map(solve, sample, in_data_units(Y, near))


def extension_of(points: Points, Y: Array, near: Neighbors, scale: float = 1.0) -> Extension:
    """Return the extension of a layout, which keeps new rows out of the gaps between clusters."""
    width = Y.shape[1]
    near = near.first(neighbors_among(len(points), ATTRACTED)).none_empty()
    spacing = near.spacing(NEAREST) if width <= SOLID else None
    return Extension(points, Y, Extension.neighbors_for(width), spacing, scale)


def _at_data_size(outline: Array, sample: Neighborhoods, near: Neighbors) -> Array:
    size = _size_of(sample, near, outline.shape[1]) / (np.linalg.norm(outline.std(axis=0)) or 1)
    return size * (outline - outline.mean(axis=0))


def _size_of(sample: Neighborhoods, near: Neighbors, width: int) -> float:
    """The spread of the data's principal axes, or if it has none, of a sheet of its spacing."""
    size = np.linalg.norm(linear_axes(sample.points.in_brief(), near, width)[:, :width].std(axis=0))
    return float(size or np.sqrt(len(sample.rows)) * np.median(near.reach()))


def _outline_of_parts(kernel: Array, parts: Array, near: Neighbors, width: int) -> Array:
    """A part that has a single landmark has no shape in the kernel, and starts as noise."""
    noise = np.random.default_rng(0).normal(0, 1e-3 * np.median(near.reach()), kernel.shape)
    spacing = float(np.median(near.reach())) / 2
    return side_by_side(kernel + noise, parts, width, spacing, equally_dense=True)[:, :width]


def _guided(
    outline: Array, sample: Neighborhoods, near: Neighbors, labels: Labels | None
) -> tuple[Array, Neighbors]:
    if labels is None:
        return outline, near
    membership = Membership.of(labels.take(sample.rows), near)
    return membership.outline(outline), membership.neighbors(sample.points, near, sample.search)


def attracted(sample: Neighborhoods, k: int | None) -> Neighbors:
    """Return the neighbours that a layout draws together: k, or a number to suit the rows."""
    return sample.nearest(k or neighbors_among(len(sample.rows), ATTRACTED)).none_empty()


def _kernel_of(sample: Neighborhoods, unfolding: Unfolding) -> Array:
    """The kernel's coordinates for the rows: an anchor's own, or else placed among the anchors."""
    skeleton, kernel = unfolding.skeleton, _spread_over_anchors(unfolding)
    if np.array_equal(sample.rows, skeleton.rows):
        return kernel
    _, here, there = np.intersect1d(sample.rows, skeleton.rows, True, return_indices=True)
    carried = np.zeros((len(sample.rows), kernel.shape[1]))
    carried[here] = kernel[there]
    if len(others := np.delete(np.arange(len(carried)), here)):
        queries, workers = sample.points.take(others).rows, sample.search.workers.on_all_cores()
        extension = Extension(skeleton.points, kernel)
        carried[others] = map_rows(Extension.place, extension, queries, workers, "Placing")
    return carried


def _spread_over_anchors(unfolding: Unfolding) -> Array:
    """Give each anchor its landmark's coordinates, and blur the cells' edges along the graph."""
    solved, graph = unfolding.outline, unfolding.skeleton.links
    if graph is None or len(solved) == graph.n:
        return solved[np.argsort(unfolding.skeleton.order)]
    coordinates = solved[cells_of(graph, unfolding.skeleton.solved)[0]]
    pairs = graph.inner().edges
    if len(pairs) > NEIGHBORS * graph.n:  # a mean over so many would leave no shape
        pairs = unique_edges(graph.n, graph.inner().nearest(NEIGHBORS).pairs()[0])
    links = adjacency(graph.n, pairs, np.ones(len(pairs)))
    for _ in range(_SMOOTHINGS):
        coordinates = (coordinates + links @ coordinates) / (1 + np.diff(links.indptr))[:, None]
    # Averaging shrinks the later columns most, which would misstate the spectrum.
    before, after = solved.std(axis=0), coordinates.std(axis=0)
    return coordinates * before / np.maximum(after, before / 10).clip(1e-150)


def _afresh(outline: Array, sample: Neighborhoods, near: Neighbors, how: Shaping) -> Array:
    from lsde.embed.layout.levels import lay_out
    from lsde.embed.layout.scale import in_data_units

    outline, near = _guided(outline, sample, near, how.labels)
    weights = Weights.at(how.separation, outline.shape[1])
    if how.labels is not None:  # the outline is what gives each class a region of its own
        weights = weights._replace(tie=weights.tie * (1 + _LABELLED_TIE * how.labels.weight))
    return in_data_units(lay_out(outline, near, weights, sample.search.workers.verbose), near)


def _as_map(solve: Solve, sample: Neighborhoods, Y: Array) -> FittedMap:
    extension = extension_of(sample.points, Y, sample.near)
    return FittedMap(solve, extension, sample.rows, Y.shape[1], laid_out=True)
