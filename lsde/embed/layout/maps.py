"""Make a map by laying rows out: around a kernel or a given outline, or from an earlier map."""

from typing import TypeGuard

import numpy as np

from lsde.data.blocks import map_rows
from lsde.embed.alignment import align
from lsde.embed.layout.new_rows import extend_to_all, new_ground
from lsde.embed.layout.outline import linear_axes, outline_of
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
from lsde.solve.solve import Solve, single_point

_KNOWN = 0.75  # share of the rows below which a layout starts afresh
_OTHER_GROUND = 0.1  # share on new ground above which it does
_SMOOTHINGS = 3


def around_kernel(
    sample: Neighborhoods,
    unfolding: Unfolding,
    k: int | None,
    separation: float,
    previous: FittedMap | None,
) -> FittedMap:
    """It goes on from the ``previous`` layout, if little has changed."""
    kernel, width = _kernel_of(sample, unfolding), unfolding.width
    points, near = sample.points.in_brief(), _attracted(sample, k)
    if _goes_on(previous, sample):
        start, earlier, _ = _continued(previous, sample, near)
        new, held = ~np.isin(sample.rows, previous.rows), earlier.copy()
        if (separate := ~np.isin(parts := near.parts(), parts[~new])).any():  # it has only guesses
            fresh, known = outline_of(points, kernel, near, width), np.flatnonzero(~new)
            held[separate] = align(fresh, width, known, earlier[known])[0][separate]
        outline = outline_of(points, kernel, near, width, held)
        outline = align(outline, width, np.arange(len(outline)), held)[0]
        # The solve may have found new rows another place, as for a separate class.
        start[new] += start.std() / (earlier.std() or 1) * (outline - earlier)[new]
        Y = _settled(previous, start, outline, sample, near, separation, True)
    else:
        outline = outline_of(points, kernel, near, width)
        Y = _afresh(outline, sample, near, separation)
    return _as_map(unfolding.solve, sample, Y, outline, kernel)


def around_outline(
    sample: Neighborhoods, outline: Array, k: int | None, separation: float
) -> FittedMap:
    """The outline may be in any units. It gets the spread of the data's principal axes."""
    points, near, width = sample.points.in_brief(), _attracted(sample, k), outline.shape[1]
    outline = outline - outline.mean(axis=0)
    size = np.linalg.norm(linear_axes(points, near, width)[:, :width])
    size = size or len(outline) * np.median(near.reach())  # as of a sheet of that spacing
    outline *= size / np.linalg.norm(outline)
    Y = _afresh(outline, sample, near, separation)
    return _as_map(single_point(sample.rows[:1], np.inf, width), sample, Y, outline, outline)


def with_new_rows(
    previous: FittedMap, sample: Neighborhoods, k: int | None, separation: float, thorough: bool
) -> FittedMap:
    """A layout that has taken in new rows, without a new solve."""
    start, outline, kernel = _continued(previous, sample, near := _attracted(sample, k))
    Y = _settled(previous, start, outline, sample, near, separation, thorough)
    return _as_map(previous.solve, sample, Y, outline, kernel)


def has_moved_on(sample: Neighborhoods) -> bool:
    """Whether the later half of the rows come from another distribution than the first."""
    return new_ground(sample.nearest(NEAREST), sample.rows > np.median(sample.rows)) > _OTHER_GROUND


def _attracted(sample: Neighborhoods, k: int | None) -> Neighbors:
    return sample.nearest(k or neighbors_among(len(sample.rows), ATTRACTED))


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
    """Rough coordinates will do: each cell's landmark's.

    The linear kernel tells the rows of a cell apart. A graph has none, so there they are averaged
    along the edges.
    """
    solved, graph = unfolding.unpolished.coordinates, unfolding.skeleton.links
    if graph is None or len(solved) == graph.n:
        return solved[np.argsort(unfolding.skeleton.order)]
    coordinates = solved[cells_of(graph, unfolding.skeleton.solved)[0]]
    if unfolding.skeleton.points.complete:
        return coordinates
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


def _afresh(outline: Array, sample: Neighborhoods, near: Neighbors, separation: float) -> Array:
    from lsde.embed.layout.levels import lay_out_by_levels

    return lay_out_by_levels(outline, near, separation, sample.search.workers.verbose)


def _settled(
    previous: FittedMap,
    start: Array,
    outline: Array,
    sample: Neighborhoods,
    near: Neighbors,
    separation: float,
    thorough: bool,
) -> Array:
    from lsde.embed.layout.levels import lay_out_from

    new = ~np.isin(sample.rows, previous.rows)
    return lay_out_from(
        start, outline, near, separation, sample.search.workers.verbose, new, thorough
    )


def _as_map(
    solve: Solve, sample: Neighborhoods, Y: Array, outline: Array, kernel: Array
) -> FittedMap:
    width = Y.shape[1]
    spacing = _attracted(sample, None).spacing(NEAREST) if width <= SOLID else None
    extension = Extension(sample.points, Y, Extension.neighbors_for(width), spacing)
    return FittedMap(solve, extension, sample.rows, None, width, None, kernel, outline)
