"""Short paths between given pairs, compiled. Unlike scipy's, a search costs only what it visits."""

import numpy as np

from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array, adjacency
from lsde.runtime.compiler import compiled


def path_lengths(graph: Graph, starts: Array, ends: Array, reach: Array) -> Array:
    """Pairs with one start must come together, and have a ``reach`` that takes in their ends."""
    paths, found = adjacency(*graph[:3]), np.empty(len(starts))
    lists = paths.indptr.astype(np.int64), paths.indices.astype(np.int64), paths.data
    queue, visited = np.empty((2, graph.n + 1), np.int64)
    distance, waiting = np.full(graph.n, np.inf), np.zeros(graph.n, bool)
    pairs = np.column_stack([starts, ends]).astype(np.int64)
    _search(*lists, pairs, reach, found, distance, queue, visited, waiting)
    return found


@compiled
def _search(
    starts: Array,
    ends: Array,
    lengths: Array,
    pairs: Array,
    reach: Array,
    found: Array,
    distance: Array,
    queue: Array,
    visited: Array,
    waiting: Array,
) -> None:
    count = 0
    for pair in range(len(pairs)):
        if pair == 0 or pairs[pair, 0] != pairs[pair - 1, 0]:
            for at in range(count):
                distance[visited[at]] = np.inf
            v = pairs[pair, 0]
            distance[v], visited[0], queue[0], count, head, tail = 0.0, v, v, 1, 0, 1
            while head != tail:  # the queue is a ring
                v, head = queue[head], (head + 1) % len(queue)
                waiting[v] = False
                for entry in range(starts[v], starts[v + 1]):
                    u, length = ends[entry], distance[v] + lengths[entry]
                    if length < distance[u] and length <= reach[pair]:
                        if np.isinf(distance[u]):
                            visited[count], count = u, count + 1
                        distance[u] = length
                        if not waiting[u]:
                            waiting[u], queue[tail], tail = True, u, (tail + 1) % len(queue)
        found[pair] = distance[pairs[pair, 1]]
