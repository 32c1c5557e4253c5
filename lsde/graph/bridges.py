"""Rows that bridge places which are otherwise far apart along the graph, as a blend of two does.

Random values are diffused along the graph for a few steps. Neighbours that many other rows link end
up alike, as they mix the same values. The two sides of a bridge share only that one row, and stay
unlike. This needs no planes, so it serves any dimension, and no lengths, so any density.
"""

import numpy as np
from scipy import sparse

from lsde.data.points import Points
from lsde.graph.connect import spanned, with_joins
from lsde.graph.diffusion import diffused_noise
from lsde.graph.edges import Graph, unique_edges
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, row_medians, squared_norms

_LINKED, _STEPS = 10, 8  # the neighbours along which values diffuse, and for how long
_WORK, _FEWEST_WALKS, _MOST_WALKS = 1e6, 24, 128  # rows times random values, between those bounds
_UNLIKE = 1.5  # times the usual variance, which a bridge has at the least
_BRIDGING = 4.5  # times the usual row's figure; a few clean rows in a hundred may have more


def bridging(near: Neighbors) -> Array:
    """Measure how much each row bridges. Above 1, it counts as a bridge.

    That is the variance of the diffused values around it, times the square of its *isolation*: its
    spacing over its neighbours'. A narrow neck of the data has unlike sides too, but its rows are
    as close as any. A row of the fringe is isolated too, but its neighbours are alike.
    """
    near, spacing = near.first(_LINKED), near.spacing(_LINKED)
    listed = near.listed().astype(bool)
    walk = sparse.csr_array(listed + listed.T)
    degrees = np.diff(walk.indptr)
    walk.data = np.repeat(1 / degrees.clip(1).astype(np.float32), degrees)
    width = int(np.clip(_WORK / len(spacing), _FEWEST_WALKS, _MOST_WALKS))
    values = diffused_noise(walk, width, _STEPS, seed=0)
    values -= values.mean(axis=0)
    values /= np.sqrt(squared_norms(values)).clip(1e-30)[:, None]
    variance = 1 - squared_norms(walk @ values)
    isolation = spacing / row_medians(spacing[near.indices]).clip(1e-150)
    variance /= max(np.median(variance), 1e-6)
    return (variance > _UNLIKE) * variance * isolation**2 / _BRIDGING


def cut_loose(graph: Graph, points: Points, near: Neighbors, loose: Array) -> Graph:
    """Return the graph with each point in the mask ``loose`` hanging by one edge, to its nearest.

    Pieces that this leaves are joined by the shortest of the other neighbours' pairs, or failing
    those, by the shortest of the edges that were cut.
    """
    firm = near.first(_LINKED).without(loose[near.first(_LINKED).indices])
    hanging, pairs = firm.first(1).pairs()[0], firm.pairs()[0]
    is_kept = ~loose[graph.edges].any(axis=1)
    joined = np.vstack([graph.edges[is_kept], hanging[loose[hanging[:, 0]]]])
    joined = spanned(points, spanned(points, joined, pairs[~loose[pairs[:, 0]]]), graph.edges)
    kept = graph._replace(edges=graph.edges[is_kept], distances=graph.distances[is_kept])
    return with_joins(kept, points, unique_edges(graph.n, joined[is_kept.sum() :]))
