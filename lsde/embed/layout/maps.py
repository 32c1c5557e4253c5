"""Make a map by laying rows out: around a kernel or a given outline, or from an earlier map."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeGuard

import numpy as np

from lsde.data.blocks import map_rows
from lsde.data.labels import Labels
from lsde.embed.alignment import align
from lsde.embed.layout.classes import Membership
from lsde.embed.layout.new_rows import extend_to_all, new_ground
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

_KNOWN = 0.75  # share of the rows below which a layout starts afresh
_OTHER_GROUND = 0.1  # share on new ground above which it does
_SMOOTHINGS = 3
_LABELLED_TIE = 4  # times the usual tie to the outline, which a label weight of 1 adds
# How far a row may move, over the map's radius: from the user's start, and in a stream's update.
_FROM_A_START, _IN_A_STREAM = 0.2, 0.045


class Shaping(NamedTuple):
    k: int | None  # neighbours
    separation: float
    labels: Labels | None = None  # of all the input's rows


def around_kernel(
    sample: Neighborhoods, unfolding: Unfolding, how: Shaping, previous: FittedMap | None
) -> FittedMap:
    """It goes on from the ``previous`` layout, if little has changed."""
    kernel, width = _kernel_of(sample, unfolding), unfolding.width
    points, near = sample.points.in_brief(), _attracted(sample, how.k)
    outlined = partial(outline_of, points, kernel, near, width, unfolding.excess_misfit)
    if _goes_on(previous, sample):
        start, earlier, _ = _continued(previous, sample, near)
        new, held = ~np.isin(sample.rows, previous.rows), earlier.copy()
        if (separate := ~np.isin(parts := near.parts(), parts[~new])).any():  # it has only guesses
            fresh, known = outlined(), np.flatnonzero(~new)
            held[separate] = align(fresh, width, known, earlier[known])[0][separate]
        outline = outlined(held)
        outline = align(outline, width, np.arange(len(outline)), held)[0]
        # The solve may have found new rows another place, as for a separate class.
        start[new] += start.std() / (earlier.std() or 1) * (outline - earlier)[new]
        Y = _settled(previous, start, sample, near, how.separation)
    else:
        outline = outlined()
        if not points.complete and (parts := near.parts()).any():
            outline = _outline_of_parts(kernel, parts, near, width)
        Y = _afresh(outline, sample, near, how)
    return _as_map(unfolding.solve, sample, Y, outline, kernel)


def around_outline(sample: Neighborhoods, solve: Solve, outline: Array, how: Shaping) -> FittedMap:
    near = _attracted(sample, how.k)
    outline = _at_data_size(outline, sample, near)
    return _as_map(solve, sample, _afresh(outline, sample, near, how), outline, outline)


def from_a_start(sample: Neighborhoods, solve: Solve, start: Array, how: Shaping) -> FittedMap:
    """The rows that it has no place for go where their neighbours are."""
    near, known = _attracted(sample, how.k), placed_in(start, sample.rows)
    start = _at_data_size(start[sample.rows[known]], sample, near)
    if len(known) < len(sample.rows):
        (start,) = extend_to_all(sample.points.in_brief(), near, known, [start])
    guided = _guided(start, sample, near, how.labels)[1]
    leeway = np.full(len(start), np.inf)
    leeway[known] = _FROM_A_START
    Y = _warm(start, sample, guided, how.separation, leeway)
    return _as_map(solve, sample, Y, start, start)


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


def with_new_rows(
    previous: FittedMap, sample: Neighborhoods, k: int | None, separation: float
) -> FittedMap:
    """A layout that has taken in new rows, without a new solve."""
    start, outline, kernel = _continued(previous, sample, near := _attracted(sample, k))
    Y = _settled(previous, start, sample, near, separation)
    return replace(_as_map(previous.solve, sample, Y, outline, kernel), misfit=previous.misfit)


def has_moved_on(sample: Neighborhoods) -> bool:
    """Whether the later half of the rows come from another distribution than the first."""
    return new_ground(sample.nearest(NEAREST), sample.rows > np.median(sample.rows)) > _OTHER_GROUND


def _attracted(sample: Neighborhoods, k: int | None) -> Neighbors:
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


def _goes_on(previous: FittedMap | None, sample: Neighborhoods) -> TypeGuard[FittedMap]:
    """Whether it is a layout of most of these rows, on the same ground."""
    return (
        previous is not None
        and previous.laid_out
        and np.isin(sample.rows, previous.rows).mean() >= _KNOWN
        and not has_moved_on(sample)
    )


def _continued(previous: FittedMap, sample: Neighborhoods, near: Neighbors) -> list[Array]:
    """The rows' places on the previous map, in its outline and in its kernel."""
    assert previous.outline is not None
    assert previous.kernel is not None
    maps = previous.shown / previous.extension.scale, previous.outline, previous.kernel
    _, here, there = np.intersect1d(sample.rows, previous.rows, True, return_indices=True)
    return extend_to_all(sample.points.in_brief(), near, here, [Y[there] for Y in maps])


def _afresh(outline: Array, sample: Neighborhoods, near: Neighbors, how: Shaping) -> Array:
    from lsde.embed.layout.levels import lay_out
    from lsde.embed.layout.scale import in_data_units

    outline, near = _guided(outline, sample, near, how.labels)
    weights = Weights.at(how.separation, outline.shape[1])
    if how.labels is not None:  # the outline is what gives each class a region of its own
        weights = weights._replace(tie=weights.tie * (1 + _LABELLED_TIE * how.labels.weight))
    return in_data_units(lay_out(outline, near, weights, sample.search.workers.verbose), near)


def _warm(
    start: Array, sample: Neighborhoods, near: Neighbors, separation: float, leeway: Array
) -> Array:
    from lsde.embed.layout.levels import lay_out_from
    from lsde.embed.layout.scale import in_data_units

    weights, verbose = Weights.at(separation, start.shape[1]), sample.search.workers.verbose
    return in_data_units(lay_out_from(start, near, weights, leeway, verbose), near)


def _settled(
    previous: FittedMap, start: Array, sample: Neighborhoods, near: Neighbors, separation: float
) -> Array:
    """Lay out a stream's rows. The old ones move little, but make room for a novel region."""
    new = ~np.isin(sample.rows, previous.rows)
    leeway = np.where(new, np.inf, _IN_A_STREAM + new_ground(near.first(NEAREST), new))
    return _warm(start, sample, near, separation, leeway)


def _as_map(
    solve: Solve, sample: Neighborhoods, Y: Array, outline: Array, kernel: Array
) -> FittedMap:
    width = Y.shape[1]
    spacing = _attracted(sample, None).spacing(NEAREST) if width <= SOLID else None
    extension = Extension(sample.points, Y, Extension.neighbors_for(width), spacing)
    return FittedMap(solve, extension, sample.rows, None, width, None, kernel, outline)
