"""Remove what a stream had measured from rows that have since been erased or have expired.

Dropping a row is not enough. The others are still there, so any exact distance, mean or variance
that it went into is an equation for it, and a few of those give it back to the last digit.

What the remaining rows determine is measured again from them: filled gaps, neighbour lists, their
spacing and the search index. What they cannot give again is rounded, by more than one row's part
in it: the cells' distances, the figures of the last solve, and a layout's outline and kernel.
"""

from dataclasses import replace

import numpy as np

from lsde.embed.alignment import principal_axes
from lsde.graph.counts import pairs_of
from lsde.neighbors.indexed import IndexedPoints
from lsde.neighbors.lists import Neighbors
from lsde.place.fitted_map import FittedMap
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array
from lsde.sdp.kernel import FactoredKernel
from lsde.solve.solve import Solve
from lsde.stream.cell_history import CellHistory
from lsde.stream.frame import with_hidden_columns_moved, with_shown_columns_moved
from lsde.stream.gaps import with_all_gaps_refilled
from lsde.stream.settings import Settings
from lsde.stream.state import Stream

# Steps to each doubling, on the logarithmic scales that figures are rounded to.
_STEPS_OF_ONE_ROW, _STEPS_OF_A_SUM = 2, 8
_LEAST_DISTANCE = 0.05  # of the anchors' spacing; a smaller one would put a row on its anchor
_LEAST_OFFSET = 0.125  # of an edge's length; a row this near its middle bears it out in any case
_FEWEST_POINTS = 100  # that a map in use is taken to be centred on, so that it moves little


def without_traces(stream: Stream, settings: Settings) -> Stream:
    """Return the stream without exact measurements of any row that it no longer holds.

    The outlier reference is left to ``calibration``, which must follow.
    """
    stream = _searched_again(with_all_gaps_refilled(stream), settings)
    stream = replace(stream, spacing=_rounded_sum(stream.spacing))
    cover = replace(stream.cover, cells=_rounded_cells(stream))
    fitted = _rounded_outline(stream.map)
    strain = fitted.strain and _rounded_sum(fitted.strain)
    fitted = replace(fitted, solve=_rounded_solve(fitted.solve), strain=strain)
    return replace(stream, map=fitted, cover=cover, traces_removed=True)


def with_frame_blurred(stream: Stream) -> Stream:
    """Prepare a map at true scale for rows to go. Once is enough for each map.

    Its shown columns were moved when they were first drawn, unless an earlier release drew them.
    """
    fitted = stream.map
    if stream.frame_blurred or fitted.laid_out:
        return stream
    landmarks = max(len(fitted.solve.rows), _FEWEST_POINTS)
    if not stream.traces_removed:
        fitted = with_shown_columns_moved(fitted, landmarks, secret=fitted.shown)
    # The first map is on the axes of its landmarks, and later ones on those of all their anchors.
    is_first = stream.solves == 1 and stream.mapped == stream.solved
    fitted = with_hidden_columns_moved(fitted, landmarks if is_first else len(fitted.rows))
    return replace(stream, map=fitted, frame_blurred=True)


def _searched_again(stream: Stream, settings: Settings) -> Stream:
    """Rebuild the search index, the neighbour lists and the spacing from the map's own rows."""
    extension, near, search = stream.map.extension, stream.near, settings.search
    points, spacing = extension.points, extension.spacing
    if isinstance(points, IndexedPoints):
        points = search.indexed(points.take(np.arange(len(points))))
    if near is not None and points.fills_gaps:
        near = search.neighbors(points, near.indices.shape[1])
    elif near is not None:
        copied = Neighbors(near.indices.copy(), near.distances.copy())
        near = search.refilled(points, copied, near.indices.shape[1])
    if spacing is not None:
        spacing = (near or search.neighbors(points, NEAREST)).spacing(NEAREST)
    extension = replace(extension, points=points, spacing=spacing)
    return replace(stream, map=replace(stream.map, extension=extension), near=near)


def _rounded_cells(stream: Stream) -> CellHistory:
    """Keep the distances of rows from the anchors only as well as the graph needs them."""
    cells = stream.cover.cells.counted()
    counts, spacing = cells.counts, max(stream.spacing, stream.cover.radius)
    closest = _rounded(counts.closest.clip(_LEAST_DISTANCE * spacing), _STEPS_OF_ONE_ROW)
    # The graph uses the approach as a row's distance from the middle of two anchors.
    squared = stream.points.between(*pairs_of(counts.pairs).T).clip(1e-75) ** 2
    offsets = np.sqrt((counts.approach / 2 / squared - 1 / 4).clip(_LEAST_OFFSET**2))
    approach = 2 * squared * (_rounded(offsets, _STEPS_OF_ONE_ROW) ** 2 + 1 / 4)
    return replace(cells, counts=replace(counts, closest=closest, approach=approach))


def _rounded_outline(fitted: FittedMap) -> FittedMap:
    """Round a layout's outline and kernel, which only guide it and give its spectrum.

    The outline is on the principal axes of all its n rows, and n errors of 1 / sqrt(n) hide what
    one row did to those. The kernel repeats each landmark's coordinates for the rows of its cell.
    """
    if fitted.outline is None or fitted.kernel is None:
        return fitted
    outline = _on_a_grid(fitted.outline, 2 / np.sqrt(len(fitted.rows)))
    return replace(fitted, outline=outline, kernel=_on_a_grid(fitted.kernel, 1.0))


def _rounded_solve(solve: Solve) -> Solve:
    """Round the figures of a solve that has lost points, and put the others on their own axes.

    The spectrum, less the others' part of it, would give a lost point's coordinates. So would the
    weights, as the forces at each of its neighbours were in balance.
    """
    solution, certificate = solve.solution, solve.solution.certificate
    if not isinstance(solution.kernel, FactoredKernel):
        return solve
    remaining = solution.unit * np.square(solution.kernel.coordinates).sum()
    if np.isclose(remaining, certificate.trace, rtol=1e-9, atol=0):
        return solve
    coordinates = principal_axes(solve.coordinates)[1] if len(solve.rows) else solve.coordinates
    eigenvalues = _rounded(solve.eigenvalues, _STEPS_OF_A_SUM)
    trace = eigenvalues.sum() + _rounded_sum(max(0.0, certificate.trace - solve.eigenvalues.sum()))
    certificate = replace(
        certificate,
        trace=float(trace),
        objective=float(trace - _rounded_sum(certificate.trace - certificate.objective)),
        upper_bound=float(trace + _rounded_sum(certificate.upper_bound - certificate.trace)),
        gap=_rounded_sum(certificate.gap),
        max_violation=_rounded_sum(certificate.max_violation),
    )
    unit = _rounded_sum(solution.unit)
    solution = replace(
        solution,
        kernel=FactoredKernel(coordinates / np.sqrt(unit)),
        unit=unit,
        weights=_rounded(solution.weights, _STEPS_OF_ONE_ROW),
        strain=_rounded(solution.strain, _STEPS_OF_ONE_ROW),
        certificate=certificate,
        history=_rounded(solution.history, _STEPS_OF_A_SUM),
    )
    return replace(
        solve,
        solution=solution,
        eigenvalues=eigenvalues,
        coordinates=coordinates,
        connectivity=_rounded_sum(solve.connectivity),
    )


def _rounded(values: Array, steps: int) -> Array:
    """Round to the nearest of so many steps to each doubling. Signs, zeros and infinities stay."""
    with np.errstate(divide="ignore"):
        return np.sign(values) * np.exp2(np.round(steps * np.log2(np.abs(values))) / steps)


def _rounded_sum(value: float) -> float:
    """Round one figure that many rows went into."""
    return float(_rounded(np.array(value), _STEPS_OF_A_SUM))


def _on_a_grid(columns: Array, share: float) -> Array:
    """Round each column to the greatest power of two within this share of its spread."""
    step = np.ldexp(0.5, np.frexp(share * columns.std(axis=0))[1])
    return np.round(columns / step) * step
