"""What a stream remembers of its rows: which cells they filled and joined, and when."""

from dataclasses import dataclass, replace

import numpy as np

from lsde.data.points import Points
from lsde.graph.cells import cells_of
from lsde.graph.counts import CellCounts
from lsde.graph.edges import Graph, unique_edges
from lsde.graph.farthest import farthest_points
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array

_UNREAD = 4000  # rows that wait to be counted together, which is far cheaper than batch by batch
_SHORT = 3  # times the spacing after a merge; merged cells could not find such an edge again


@dataclass(frozen=True)
class CellHistory:
    counts: CellCounts
    visited: Array  # per anchor: the number of the last row in its cell
    nearest: Array  # per row not yet in the counts: its three nearest anchors
    distances: Array

    @classmethod
    def of(cls, visited: Array, counts: CellCounts | None = None) -> "CellHistory":
        none = Neighbors(np.zeros((0, 3), np.intp), np.zeros((0, 3)))
        return cls(counts or CellCounts.of_rows(len(visited), none), visited, *none)

    @property
    def witnessed(self) -> bool:
        """Whether the anchors stand for many other rows, rather than being nearly all there are."""
        return 10 * self.counted().counts.population.sum() > len(self.visited)

    def with_anchors(self, numbers: Array) -> "CellHistory":
        return replace(self, visited=np.append(self.visited, numbers))

    def with_rows(self, found: Neighbors, numbers: Array) -> "CellHistory":
        visited = self.visited.copy()
        np.maximum.at(visited, found.indices[:, 0], numbers)
        unread = map(np.vstack, zip((self.nearest, self.distances), found))
        history = CellHistory(self.counts, visited, *unread)
        return history.counted() if len(history.nearest) >= _UNREAD else history

    def counted(self) -> "CellHistory":
        unread = CellCounts.of_rows(len(self.visited), Neighbors(self.nearest, self.distances))
        return CellHistory.of(self.visited, self.counts + unread)

    def take(self, kept: Array) -> "CellHistory":
        return CellHistory.of(self.visited[kept], self.counted().counts.take(kept))

    def merged(
        self, points: Points, graph: Graph, count: int
    ) -> tuple[Array, "CellHistory", float]:
        """Contract cells along edges, which cannot make a shortcut, until ``count`` are left.

        Returns the anchors that remain, their history, and how far the others lie from them.
        """
        kept = np.sort(farthest_points(graph, count))
        (cells, depth), counts, inner = cells_of(graph, kept), self.counted().counts, graph.inner()
        # A long edge that no row witnessed is a guess, which later anchors may correct.
        lasting = counts.witnessed(inner.edges) | (inner.distances <= _SHORT * depth.max())
        edges = unique_edges(len(kept), cells[inner.edges[lasting]])
        population = np.bincount(cells, counts.population + 1).astype(np.int64) - 1
        visited = np.zeros(len(kept), np.int64)
        np.maximum.at(visited, cells, self.visited)
        counts = CellCounts.of_edges(population, edges, points.between(*kept[edges].T))
        return kept, CellHistory.of(visited, counts), float(depth.max())
