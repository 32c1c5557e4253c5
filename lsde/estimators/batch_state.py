"""What a batch estimator keeps of a finished map. It has no more use for the input."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from lsde.data.blocks import take_rows
from lsde.embed.map import Map
from lsde.graph.geometry import Geometry
from lsde.outliers.novelty import Novelty
from lsde.place.extension import Extension
from lsde.place.fitted_map import Fit
from lsde.place.quality import measure_quality
from lsde.runtime.arrays import row_width

_MOST_ENTRIES, _FEWEST_POINTS = 5e6, 5000  # of the outlier reference, which the model must carry


def batch_state(made: Map, with_kernel_rows: bool) -> Fit:
    sample, (embedding, quality) = made.sample, made.placed
    # The neighbours that count are the given ones, if there are any, and the model keeps none.
    given = sample.geometry is Geometry.GRAPH and sample.points.complete
    if quality is None and (given or not made.holds_the_sample):
        quality = measure_quality(sample.points, embedding[sample.rows], sample.near)
    fitted = replace(made.fitted, screen=made.source.screen)
    expansion = _expansion(made) if with_kernel_rows else None
    return Fit(fitted, embedding, made.source.scores, _novelty(made), expansion, quality)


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
