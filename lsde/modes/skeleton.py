"""Landmark mode: solve on a skeleton of landmarks, extend to anchors, and refine those."""

import numpy as np

from lsde.arrays import Array, slices
from lsde.extension import NEIGHBORS, Chart
from lsde.graph.cracks import stitches
from lsde.graph.edges import Graph, connected_graph
from lsde.graph.landmarks import cell_graph, cells_of, farthest_points, within_hops
from lsde.graph.neighbors import Neighbors
from lsde.graph.outliers import Screen
from lsde.graph.points import Points
from lsde.graph.precomputed import DistanceGraph
from lsde.graph.thinning import thin
from lsde.modes.atlas import Atlas
from lsde.modes.exact import unfold_ground
from lsde.modes.ground import Ground
from lsde.modes.refinement import refine
from lsde.modes.settings import SPECTRUM_SIZE, Settings
from lsde.modes.unfolding import unfold
from lsde.sdp.laplacian import interpolate
from lsde.sdp.plan import Plan, plan
from lsde.spectrum import intrinsic_dimension

SAMPLE_ROWS = 20_000
EXACT_UP_TO = 500  # points; with no more than this, landmarks save nothing
FEWEST_ANCHORS = 1000  # fewer would lie so far apart that their neighbours jump between layers
_ANCHORS_PER_LANDMARK = 8
_STRAY = 3  # a point this many times more isolated than its neighbours cannot be an anchor
_MOST_LANDMARKS = 1000
_EFFORT = 3e9  # per iteration: what n_landmarks="auto" will spend


def draw_sample(n: int, settings: Settings) -> Array:
    """Row numbers, drawn from n alone so that chunking cannot change them."""
    anchors = max(settings.max_anchors, 4 * (settings.n_landmarks or 0))
    # Screening costs more a row than anything else does, and gains little from a denser sample.
    size = max(SAMPLE_ROWS // (1 + settings.robust), 2 * anchors)
    if n <= size:
        return np.arange(n)
    return np.sort(np.random.default_rng(settings.search.seed).choice(n, size, replace=False))


def unfold_sample(ground: Ground, settings: Settings, thinned: bool = False) -> Atlas:
    n, count = len(ground.points), settings.n_landmarks
    if settings.method == "skeleton" and n <= (count or EXACT_UP_TO):
        return unfold_ground(ground, settings)
    wanted = min(settings.max_anchors, n // 2)
    if count is not None and settings.method == "skeleton":
        wanted = max(4 * count, min(wanted, _ANCHORS_PER_LANDMARK * count))
    wanted = max(wanted, min(FEWEST_ANCHORS, settings.max_anchors))
    if thinned or n <= wanted or isinstance(ground.points, DistanceGraph):
        return _unfold_anchors(ground, settings)
    anchors = _choose_anchors(ground, wanted, settings)
    points = ground.points.take(anchors)
    neighbors = settings.search.neighbors(points, ground.neighbors.indices.shape[1])
    screen = ground.screen and Screen.calibrate(
        points, ground.screen.dimension, settings.search.workers
    )
    ground = ground._replace(points=points, neighbors=neighbors, rows=ground.rows[anchors])
    return _unfold_anchors(ground._replace(screen=screen), settings)


def _choose_anchors(ground: Ground, count: int, settings: Settings) -> Array:
    """Thinning keeps every isolated point, so the strays go first."""
    reach = ground.neighbors.reach()
    usual = np.flatnonzero(reach <= _STRAY * np.median(reach[ground.neighbors.indices], axis=1))
    if len(usual) < (settings.n_landmarks or 0):
        usual = np.arange(len(reach))
    known = ground.neighbors if len(usual) == len(reach) else None
    return usual[thin(ground.points.take(usual), settings.search, count, known=known)[0]]


def _unfold_anchors(ground: Ground, settings: Settings) -> Atlas:
    """Unfold evenly spread points through landmarks chosen among them."""
    points, rows, graph = ground.points, ground.rows, _anchor_graph(ground, settings)
    if settings.method == "factorized":
        from lsde.modes.factorized import unfold_factorized

        landmarks, unfolding = unfold_factorized(points, graph, rows, settings)
    else:
        landmarks, skeleton, chosen = _choose_skeleton(points, graph, settings)
        chosen.check(settings.max_iter)
        unfolding = unfold(
            skeleton, chosen.solve, rows[landmarks], points.take(landmarks), settings
        )
        unfolding = unfolding.covering("landmarks")
    coordinates = _extend(points, graph, landmarks, unfolding.edges, unfolding.coordinates)
    refinement = None
    # Forcing the lengths into fewer dimensions than the data has would only add noise.
    low_rank = intrinsic_dimension(unfolding.ratios) < SPECTRUM_SIZE
    if settings.refine_patches and low_rank and len(landmarks) < len(points):
        coordinates, refinement = refine(points, graph, landmarks, coordinates, unfolding, settings)
    chart = Chart(points, coordinates)
    return Atlas(unfolding, chart, rows, ground.screen, unfolding.width(settings), refinement)


def _anchor_graph(ground: Ground, settings: Settings) -> Graph:
    points, neighbors = ground.points, ground.neighbors
    if isinstance(points, DistanceGraph):
        return connected_graph(points, points.edges())
    pairs = neighbors.first(settings.n_neighbors or min(8, 5 + len(points) // 700)).pairs()[0]
    if settings.n_neighbors is None:
        pairs = np.vstack([pairs, stitches(points, neighbors, pairs)])
    return connected_graph(points, pairs)


def _choose_skeleton(points: Points, graph: Graph, settings: Settings) -> tuple[Array, Graph, Plan]:
    """The landmarks asked for, or else as many as can be solved for within a budget."""
    landmarks = farthest_points(graph, settings.n_landmarks or min(_MOST_LANDMARKS, graph.n // 4))
    while True:
        skeleton = cell_graph(points, graph, landmarks)
        if (
            settings.n_landmarks
            or plan(skeleton.n, skeleton.edges, "auto", _EFFORT).effort <= _EFFORT
        ):
            return landmarks, skeleton, plan(skeleton.n, skeleton.edges, settings.solver)
        landmarks = landmarks[: int(0.8 * len(landmarks))]


def _extend(points: Points, graph: Graph, landmarks: Array, edges: Array, known: Array) -> Array:
    """Place every point from the landmarks near its own cell, never from another layer's."""
    if isinstance(points, DistanceGraph):
        return interpolate(graph.n, graph.edges, graph.distances**-2, landmarks, known)
    chart, cells = Chart(points.take(landmarks), known), cells_of(graph, landmarks)[0]
    nearby = within_hops(Graph(len(landmarks), edges, np.ones(len(edges))), 3)
    blocks = []
    for block in slices(len(points), 2048):
        queries = points.rows[block]
        found = Neighbors(*chart.points.nearest(queries, min(2 * NEIGHBORS, len(landmarks))))
        own = np.repeat(cells[block], found.indices.shape[1])
        foreign = ~nearby[own, found.indices.ravel()].reshape(found.indices.shape)
        found = found.without(foreign & ~foreign.all(axis=1, keepdims=True)).first(NEIGHBORS)
        blocks.append(chart.weights_over(queries, found, 1.1 * found.reach() + 1e-150) @ known)
    return np.vstack(blocks)
