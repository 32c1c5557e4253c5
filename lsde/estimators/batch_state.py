"""Reduce the result of a batch fit to the state that an estimator keeps.

A finished ``Map`` still refers to the whole input. An estimator must not, so whatever needs the
input is worked out here.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from lsde.data.blocks import take_rows
from lsde.embed.map import Map
from lsde.graph.geometry import Geometry
from lsde.neighbors.lists import TIE_TOLERANCE, Neighbors
from lsde.outliers.novelty import Novelty
from lsde.place.extension import Extension
from lsde.place.fitted_map import BatchState
from lsde.place.quality import measure_quality
from lsde.runtime.arrays import row_width

# The most values (40 MB as float64) in the rows that a model carries only to measure outlier scores
# from. More would give a finer reference, and a larger model and file.
_MOST_REFERENCE_VALUES = 5e6
# The rows that it may carry for that purpose however wide they are.
_FEWEST_REFERENCE_ROWS = 5000
# The relative amount by which each of a row's distances is raised over the one before, to break
# ties. It is safely more than the difference that counts as a tie, and too small to show otherwise.
_TIE_BREAK = 10 * TIE_TOLERANCE


def batch_state(result: Map, with_kernel_rows: bool) -> BatchState:
    """Return the fitted state of a batch estimator.

    ``with_kernel_rows`` adds what ``kernel()`` needs to give a row for every input row.
    """
    embedding, quality = result.embedding_and_quality
    if quality is None and not _can_measure_quality_later(result):
        at_data_scale = embedding[result.sample.rows] / result.fitted.extension.scale
        quality = measure_quality(result.sample.points, at_data_scale, _true_neighbors(result))
    fitted = replace(result.fitted, screen=result.source.screen)
    expansion = _kernel_expansion(result) if with_kernel_rows else None
    novelty = _novelty_reference(result)
    return BatchState(fitted, embedding, result.source.scores, novelty, expansion, quality)


def _can_measure_quality_later(result: Map) -> bool:
    """Return whether the model alone will do to measure ``quality_``, when that is first read.

    It must hold every row of the sample, be able to find their true neighbours by a search, and
    have a map at the data's scale.
    """
    return (
        result.holds_the_sample
        and not result.source.judged_by_graph
        and result.fitted.extension.scale == 1
    )


def _true_neighbors(result: Map) -> Neighbors | None:
    """Return the neighbours that a map is judged by, or None if they must be searched for in X."""
    sample = result.sample
    near = sample.near
    if result.source.judged_by_graph:
        # Recall settles a tie by the rows' distances, which are not the graph's. So leave no tie.
        ranks = np.arange(near.distances.shape[1])
        return near._replace(distances=near.distances * (1 + _TIE_BREAK * ranks))
    # A graph that came with the rows need not list their nearest.
    came_with_graph = sample.geometry is Geometry.GRAPH and sample.points.complete
    return None if came_with_graph else near


def _kernel_expansion(result: Map) -> sparse.csr_array:
    """Return the (n_samples, n_points) matrix that writes each input row in the solve's points.

    A row that is one of those points, or a copy of one, has a single weight of 1. Any other row,
    such as an outlier, has the weights that would place it. These are found on the kernel's own
    map, so that the polish cannot change ``kernel()``.
    """
    points = result.sample.points
    point_of_row = result.positions_in_sample()
    n_samples = len(point_of_row)
    solved_rows = np.flatnonzero(point_of_row >= 0)
    other_rows = np.flatnonzero(point_of_row < 0)

    entries = np.ones(len(solved_rows)), (solved_rows, point_of_row[solved_rows])
    expansion = sparse.csr_array(entries, (n_samples, len(points)))
    if not len(other_rows):
        return expansion

    fitted = result.fitted
    on_kernel_map = Extension(points, fitted.solve.coordinates, fitted.extension.neighbors)
    queries = points.adapt(take_rows(result.source.X, other_rows, result.sample.search.workers))
    to_input_rows = sparse.eye_array(n_samples, format="csc")[:, other_rows]
    return sparse.csr_array(expansion + to_input_rows @ on_kernel_map.weights(queries))


def _novelty_reference(result: Map) -> Novelty:
    """Return the rows from which ``score_samples`` and ``novelty_pvalue`` will be calibrated.

    A robust fit has its screen. Otherwise they are the points that the fit first drew. Those are
    thinned to keep the model small, unless the map holds them all anyway.
    """
    screen = result.source.screen
    if screen is not None:
        return Novelty(screen.points, screen=screen, scores=result.source.sample_scores)

    first_sample = result.initial_sample
    points = first_sample.points
    point_of_row = first_sample.origins[1]
    rows_per_point = np.bincount(point_of_row[point_of_row >= 0])

    most_points = int(max(_FEWEST_REFERENCE_ROWS, _MOST_REFERENCE_VALUES / row_width(points.rows)))
    kept = points.sample(most_points, first_sample.search.seed)
    if len(kept) < len(points) and not np.array_equal(result.fitted.rows, first_sample.rows):
        points = points.take(kept)
        rows_per_point = rows_per_point[kept]
    return Novelty(points, rows_per_point, exact=first_sample.search.exact)
