"""Compiled shortest-path searches. Unlike scipy's, a search costs only what it visits.

Importing this module loads numba, so other modules import it inside the functions that need it.
"""

import math
from typing import NamedTuple

import numpy as np

from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array, offsets
from lsde.runtime.compiler import compiled

# The consecutive points that share one cached maximum in farthest-point sampling. Each choice scans
# all the maxima and the blocks that changed, so this balances the two scans.
_BLOCK_POINTS = 128


class _Workspace(NamedTuple):
    """A graph's adjacency lists, and the scratch arrays that a search of it needs."""

    starts: Array  # per point, and one more: where its entries begin in the next two
    ends: Array  # per entry: the point that the edge leads to
    lengths: Array  # per entry
    queue: Array  # a ring buffer of the points whose edges must be relaxed
    is_queued: Array  # per point
    visited: Array  # begins with the points that the last search reached
    is_visited: Array  # per point; all False between searches
    origins: Array  # per point: the position among the sources of the one that is nearest


def nearest_sources(graph: Graph, sources: Array) -> tuple[Array, Array]:
    """Return each point's nearest source, as a position in ``sources``, and the path's length."""
    workspace = _workspace_for(graph)
    distance = np.full(graph.n, np.inf)
    _relax_from(np.array(sources, np.int64), np.inf, distance, workspace)
    return workspace.origins, distance


def path_lengths(graph: Graph, starts: Array, ends: Array, reach: Array) -> Array:
    """Return the length of the shortest path from each start to its end, or inf past ``reach``.

    Consecutive pairs with the same start share one search, which goes as far as the first one's
    ``reach``.
    """
    pairs = np.column_stack([starts, ends]).astype(np.int64)
    found = np.empty(len(starts))
    _measure_pairs(_workspace_for(graph), pairs, reach, found, np.full(graph.n, np.inf))
    return found


def sample_farthest(graph: Graph, first: int, count: int) -> Array:
    """Return ``count`` points from ``first`` on, each the farthest by path from those before it."""
    chosen = np.zeros(count, np.int64)
    chosen[0] = first
    distance = nearest_sources(graph, chosen[:1])[1]
    block_maxima = np.full(math.ceil(graph.n / _BLOCK_POINTS), np.nan)
    _fill_with_farthest(_workspace_for(graph), chosen, distance, block_maxima)
    return chosen


def _workspace_for(graph: Graph) -> _Workspace:
    # One type of array for each argument means that one compiled version serves every call.
    edges = np.require(graph.edges, np.int64, ["C", "W"])
    distances = np.require(graph.distances, np.float64, ["C", "W"])
    starts = offsets(np.bincount(edges.ravel(), minlength=graph.n))
    ends = np.empty(starts[-1], np.int32)
    lengths = np.empty(starts[-1])
    _fill_adjacency_lists(edges, distances, starts[:-1].copy(), ends, lengths)
    return _Workspace(
        starts,
        ends,
        lengths,
        queue=np.zeros(graph.n + 1, np.int64),
        is_queued=np.zeros(graph.n, bool),
        visited=np.zeros(graph.n, np.int64),
        is_visited=np.zeros(graph.n, bool),
        origins=np.zeros(graph.n, np.int64),
    )


@compiled
def _fill_adjacency_lists(
    edges: Array, distances: Array, next_entry: Array, ends: Array, lengths: Array
) -> None:
    """Write each edge into ``ends`` and ``lengths``, at the ``next_entry`` of both its points."""
    for edge in range(len(edges)):
        for side in range(2):
            point = edges[edge, side]
            ends[next_entry[point]] = edges[edge, 1 - side]
            lengths[next_entry[point]] = distances[edge]
            next_entry[point] += 1


@compiled
def _relax_from(sources: Array, reach: float, distance: Array, workspace: _Workspace) -> int:
    """Lower each point's ``distance`` to that of its path from the sources, if within ``reach``.

    This is the Bellman-Ford method with a queue. Return the number of points that it reached, which
    are the first in ``workspace.visited``.
    """
    starts, ends, lengths, queue, is_queued, visited, is_visited, origins = workspace
    for position in range(len(sources)):
        source = sources[position]
        queue[position] = source
        is_queued[source] = True
        distance[source] = 0.0
        origins[source] = position
    head = 0
    tail = len(sources)
    n_visited = 0
    while head != tail:
        point = queue[head]
        head = head + 1 if head + 1 < len(queue) else 0
        is_queued[point] = False
        if not is_visited[point]:
            is_visited[point] = True
            visited[n_visited] = point
            n_visited += 1
        for entry in range(starts[point], starts[point + 1]):
            neighbor = ends[entry]
            length = distance[point] + lengths[entry]
            if length < distance[neighbor] and length <= reach:
                distance[neighbor] = length
                origins[neighbor] = origins[point]
                if not is_queued[neighbor]:
                    is_queued[neighbor] = True
                    queue[tail] = neighbor
                    tail = tail + 1 if tail + 1 < len(queue) else 0
    for position in range(n_visited):
        is_visited[visited[position]] = False
    return n_visited


@compiled
def _measure_pairs(
    workspace: _Workspace, pairs: Array, reach: Array, found: Array, distance: Array
) -> None:
    """Write each pair's path length into ``found``. ``distance`` is scratch, and starts at inf."""
    n_visited = 0
    for pair in range(len(pairs)):
        if pair == 0 or pairs[pair, 0] != pairs[pair - 1, 0]:
            for position in range(n_visited):
                distance[workspace.visited[position]] = np.inf
            n_visited = _relax_from(pairs[pair][:1], reach[pair], distance, workspace)
        found[pair] = distance[pairs[pair, 1]]


@compiled
def _fill_with_farthest(
    workspace: _Workspace, chosen: Array, distance: Array, block_maxima: Array
) -> None:
    """Fill ``chosen`` after its first point, from which ``distance`` is measured at the start.

    ``block_maxima`` caches the greatest distance in each block of points, or is NaN where stale.
    """
    n = len(distance)
    for turn in range(1, len(chosen)):
        best = 0
        for block in range(len(block_maxima)):
            if np.isnan(block_maxima[block]):
                block_maxima[block] = 0.0
                for point in range(block * _BLOCK_POINTS, min(n, (block + 1) * _BLOCK_POINTS)):
                    block_maxima[block] = max(block_maxima[block], distance[point])
            if block_maxima[block] > block_maxima[best]:
                best = block
        farthest = best * _BLOCK_POINTS
        while distance[farthest] < block_maxima[best]:
            farthest += 1
        chosen[turn] = farthest
        n_visited = _relax_from(chosen[turn : turn + 1], np.inf, distance, workspace)
        for position in range(n_visited):
            block_maxima[workspace.visited[position] // _BLOCK_POINTS] = np.nan
