"""Find *bridges*: rows that link regions which are otherwise far apart, as a blend of two does.

Random values are diffused along the graph for a few steps. Neighbours that many other rows link end
up alike, as they mix the same values. The two sides of a bridge share only that one row, and stay
unlike. This needs no planes, so it serves any dimension, and no lengths, so any density.
"""

import numpy as np
from scipy import sparse

from lsde.data.points import Points
from lsde.graph.connect import add_spanning_pairs, with_new_edges
from lsde.graph.diffusion import diffused_noise
from lsde.graph.edges import Graph, unique_edges
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, row_medians, squared_norms

# The nearest neighbours along which values diffuse, and which give a row its spacing.
_NEIGHBORS = 10
# The steps of diffusion. Too few leave all neighbours unlike, and too many mix the values across
# the bridges as well.
_STEPS = 8
# The random values that are diffused, over all rows. More for each row give steadier scores, and
# take longer. The next two bound the number for each row.
_TOTAL_VALUES = 1e6
_FEWEST_VALUES_PER_ROW = 24
_MOST_VALUES_PER_ROW = 128
# The least variance of the values around a bridge, over the median row's. It keeps isolation alone
# from making a bridge.
_LEAST_VARIANCE = 1.5
# The least product of that variance and the squared isolation. The usual row has about 1, and a few
# clean rows in a hundred may have more than this.
_LEAST_PRODUCT = 4.5


def bridge_scores(near: Neighbors) -> Array:
    """Return a score for each row, above 1 if it counts as a bridge.

    The score is the variance of the diffused values around the row, times the square of its
    *isolation*: its spacing over its neighbours'. A narrow neck of the data has unlike sides too,
    but its rows are as close as any. A row of the fringe is isolated too, but its neighbours are
    alike.
    """
    near = near.first(_NEIGHBORS)
    variance = _variance_among_neighbors(near)
    variance /= max(np.median(variance), 1e-6)
    variance[variance <= _LEAST_VARIANCE] = 0
    spacing = near.spacing(_NEIGHBORS)
    isolation = spacing / row_medians(spacing[near.indices]).clip(1e-150)
    return variance * isolation**2 / _LEAST_PRODUCT


def _variance_among_neighbors(near: Neighbors) -> Array:
    """Diffuse random vectors, scale them to unit length, and return their variance at each row."""
    listed = near.to_sparse().astype(bool)
    walk = sparse.csr_array(listed + listed.T)
    degrees = np.diff(walk.indptr)
    walk.data = np.repeat(1 / degrees.clip(1).astype(np.float32), degrees)

    width = int(np.clip(_TOTAL_VALUES / len(degrees), _FEWEST_VALUES_PER_ROW, _MOST_VALUES_PER_ROW))
    values = diffused_noise(walk, width, _STEPS, seed=0)
    values -= values.mean(axis=0)
    values /= np.sqrt(squared_norms(values)).clip(1e-30)[:, None]
    # The variance of unit vectors is one less the squared norm of their mean.
    return 1 - squared_norms(walk @ values)


def cut_loose(graph: Graph, points: Points, near: Neighbors, loose: Array) -> Graph:
    """Return the graph with each point in the mask ``loose`` hanging by a single edge.

    That edge leads to its nearest neighbour that is not loose. Pieces that this leaves are joined
    by the shortest of the other neighbours' pairs, or failing those, of the edges that were cut.
    """
    near = near.first(_NEIGHBORS)
    firm = near.without(loose[near.indices])
    to_nearest_firm = firm.first(1).pairs()[0]
    to_any_firm = firm.pairs()[0]
    start, end = graph.edges.T
    kept = graph.keep_edges(~(loose[start] | loose[end]))

    edges = np.vstack([kept.edges, to_nearest_firm[loose[to_nearest_firm[:, 0]]]])
    edges = add_spanning_pairs(points, edges, to_any_firm[~loose[to_any_firm[:, 0]]])
    edges = add_spanning_pairs(points, edges, graph.edges)
    return with_new_edges(kept, points, unique_edges(graph.n, edges[len(kept.edges) :]))
