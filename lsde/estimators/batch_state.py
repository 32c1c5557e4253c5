"""What a batch estimator keeps of a finished map. It has no more use for the input."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from lsde.data.blocks import take_rows
from lsde.embed.map import Map
from lsde.graph.geometry import Geometry
from lsde.neighbors.lists import TIE, Neighbors
from lsde.outliers.novelty import Novelty
from lsde.place.extension import Extension
from lsde.place.fitted_map import Fit
from lsde.place.quality import measure_quality
from lsde.runtime.arrays import row_width

_MOST_ENTRIES, _FEWEST_POINTS = 5e6, 5000  # of the outlier reference, which the model must carry


def batch_state(made: Map, with_kernel_rows: bool) -> Fit:
    sample, (embedding, quality) = made.sample, made.placed
    # The model can measure later only if it has the rows, their neighbours and their scale.
    scale = made.fitted.extension.scale
    later = made.holds_the_sample and not made.source.judged_by_graph and scale == 1
    if quality is None and not later:
        shown = embedding[sample.rows] / scale
        quality = measure_quality(sample.points, shown, _true_neighbors(made))
    fitted = replace(made.fitted, screen=made.source.screen)
    expansion = _expansion(made) if with_kernel_rows else None
    return Fit(fitted, embedding, made.source.scores, _novelty(made), expansion, quality)


def _true_neighbors(made: Map) -> Neighbors | None:
    """The neighbours that a map is judged by, or None if they must be searched for in X."""
    sample, near = made.sample, made.sample.near
    if made.source.judged_by_graph:
        # Recall settles a tie by the rows' distances, which are not the graph's. So leave none.
        ranks = np.arange(near.distances.shape[1])
        return near._replace(distances=near.distances * (1 + 10 * TIE * ranks))
    beside_its_rows = sample.geometry is Geometry.GRAPH and sample.points.complete
    return None if beside_its_rows else near


def _expansion(made: Map) -> sparse.csr_array:
    """Each row in terms of the solved points: a copy of one, or else placed among them.

    The weights go by the kernel's own map, so that the polish cannot change ``kernel()``.
    """
    own, points = made.points_of_rows(), made.sample.points
    solved, others = np.flatnonzero(own >= 0), np.flatnonzero(own < 0)
    entries = np.ones(len(solved)), (solved, own[solved])
    copies = sparse.csr_array(entries, (len(own), len(points)))
    if not len(others):
        return copies
    extension = Extension(points, made.fitted.solve.coordinates, made.fitted.extension.neighbors)
    rows = points.adapt(take_rows(made.source.X, others, made.sample.search.workers))
    spread = sparse.eye_array(len(own), format="csc")[:, others]
    return sparse.csr_array(copies + spread @ extension.weights(rows))


def _novelty(made: Map) -> Novelty:
    """If the map holds the drawn points anyway, they all serve."""
    drawn, groups = made.drawn, made.drawn.origins[1]
    if (screen := made.source.screen) is not None:
        return Novelty(screen.points, screen=screen, scores=made.source.sample_scores)
    points, counts = drawn.points, np.bincount(groups[groups >= 0])
    most = int(max(_FEWEST_POINTS, _MOST_ENTRIES / row_width(points.rows)))
    kept = points.sample(most, drawn.search.seed)
    if len(kept) < len(points) and not np.array_equal(made.fitted.rows, drawn.rows):
        points, counts = points.take(kept), counts[kept]
    return Novelty(points, counts, exact=drawn.search.exact)
