"""From many rows to a bounded set of evenly spread anchors, and the graph among those."""

import numpy as np

from lsde.arrays import Array
from lsde.fitting.sample import Sample
from lsde.fitting.settings import Settings
from lsde.graph.cracks import stitches
from lsde.graph.edges import Graph, connected_graph
from lsde.graph.tangents import typical_dimension
from lsde.graph.thinning import thin
from lsde.outliers.screen import CONFIDENT, Screen

SAMPLE_ROWS = 20_000
FEWEST_ANCHORS = 1000  # fewer would lie so far apart that their neighbours jump between layers
_FEWEST_ON_A_STRING = 200
_STRAY = 3  # a point this many times more isolated than its neighbours cannot be an anchor


def draw_sample(n: int, settings: Settings) -> Array:
    """Row numbers, drawn from n alone so that chunking cannot change them."""
    # Screening costs more a row than anything else does, and gains little from a denser sample.
    size = max(SAMPLE_ROWS // (1 + settings.robust), 2 * settings.anchor_cap)
    if n <= size:
        return np.arange(n)
    return np.sort(np.random.default_rng(settings.seed).choice(n, size, replace=False))


def choose_anchors(sample: Sample, settings: Settings) -> Sample:
    n, landmarks = len(sample.points), settings.n_landmarks or 0
    count = min(settings.anchor_cap, max(FEWEST_ANCHORS, n // 2, 4 * landmarks))
    if not sample.points.complete:
        return sample
    if n > count:
        sample = _thinned(sample, _unsuspicious(sample, count), count, settings)
    # A path that winds densely over a surface is a string until it is thinned enough.
    coarse = sample
    while _is_a_string(coarse):
        count = len(coarse.points) * 2 // 3
        if count < max(_FEWEST_ON_A_STRING, 2 * landmarks):
            return sample
        coarse = _thinned(coarse, np.arange(len(coarse.points)), count, settings)
    return coarse


def _is_a_string(sample: Sample) -> bool:
    return typical_dimension(sample.points, sample.neighbors.first(5)) == 1


def _unsuspicious(sample: Sample, count: int) -> Array:
    """Thinning keeps every isolated point, so strays and doubtful inliers go first."""
    reach = sample.neighbors.reach()
    suspicion = reach / np.median(reach[sample.neighbors.indices], axis=1) / _STRAY
    if sample.scores is not None:
        inlier = sample.groups >= 0
        np.maximum.at(suspicion, sample.groups[inlier], sample.scores[inlier] / CONFIDENT)
    return np.flatnonzero(suspicion <= max(1, np.sort(suspicion)[count]))


def _thinned(sample: Sample, candidates: Array, count: int, settings: Settings) -> Sample:
    known = sample.neighbors if len(candidates) == len(sample.points) else None
    kept = candidates[thin(sample.points.take(candidates), settings.search, count, known=known)[0]]
    points, screen = sample.points.take(kept), sample.screen
    neighbors = settings.search.neighbors(points, sample.neighbors.indices.shape[1])
    if screen is not None:
        screen = Screen.calibrate(points, screen.dimension, settings.workers)
    return Sample(points, neighbors, sample.rows[kept], np.arange(len(kept)), None, screen)


def anchor_graph(sample: Sample, settings: Settings) -> Graph:
    points, neighbors = sample.points, sample.neighbors
    if not points.complete:
        return connected_graph(points, points.known_pairs())
    pairs = neighbors.first(settings.n_neighbors or min(8, 5 + len(points) // 700)).pairs()[0]
    if settings.n_neighbors is None:
        pairs = np.vstack([pairs, stitches(points, neighbors, pairs)])
    return connected_graph(points, pairs)
