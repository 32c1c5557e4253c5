"""What a stream remembers of its rows: which cells they filled and joined, and when."""

from dataclasses import dataclass, replace

import numpy as np

from lsde.graph.cells import cells_of
from lsde.graph.census import Census
from lsde.graph.edges import Graph, unique_edges
from lsde.graph.neighbors import Neighbors
from lsde.graph.points import Points
from lsde.numerics.arrays import Array

_UNREAD = 4000  # rows that wait to be counted together, which is far cheaper than batch by batch
_SHORT = 3  # times the spacing after a merge; merged cells could not find such an edge again


@dataclass(frozen=True)
class Memory:
    census: Census
    visited: Array  # per anchor: the number of the last row in its cell
    nearest: Array  # per row not yet in the census: its three nearest anchors
    distances: Array

    @classmethod
    def of(cls, visited: Array, census: Census | None = None) -> "Memory":
        none = Neighbors(np.zeros((0, 3), np.intp), np.zeros((0, 3)))
        return cls(census or Census.of_rows(len(visited), none), visited, *none)

    @property
    def witnessed(self) -> bool:
        """Whether the anchors stand for many other rows, rather than being nearly all there are."""
        return 10 * self.counted().census.population.sum() > len(self.visited)

    def with_anchors(self, numbers: Array) -> "Memory":
        return replace(self, visited=np.append(self.visited, numbers))

    def with_rows(self, found: Neighbors, numbers: Array) -> "Memory":
        visited = self.visited.copy()
        np.maximum.at(visited, found.indices[:, 0], numbers)
        unread = map(np.vstack, zip((self.nearest, self.distances), found))
        memory = Memory(self.census, visited, *unread)
        return memory.counted() if len(memory.nearest) >= _UNREAD else memory

    def witnessed_again(self, found: Neighbors, numbers: Array) -> "Memory":
        """Rows that were counted before a merge now speak for the edges of the merged cells."""
        memory = self.with_rows(found, numbers).counted()
        return replace(memory, census=replace(memory.census, population=self.census.population))

    def counted(self) -> "Memory":
        unread = Census.of_rows(len(self.visited), Neighbors(self.nearest, self.distances))
        return Memory.of(self.visited, self.census + unread)

    def take(self, kept: Array) -> "Memory":
        return Memory.of(self.visited[kept], self.counted().census.take(kept))

    def merged(self, points: Points, graph: Graph, count: int) -> tuple[Array, "Memory", float]:
        """Contract cells along edges, which cannot make a shortcut, until ``count`` are left.

        Returns the anchors that remain, their memory, and how far the others lie from them.
        """
        from lsde.graph.farthest import farthest_points

        kept = np.sort(farthest_points(graph, count))
        (cells, depth), census, inner = cells_of(graph, kept), self.counted().census, graph.inner()
        # A long edge that no row witnessed is a guess, which later anchors may correct.
        lasting = census.witnessed(inner.edges) | (inner.distances <= _SHORT * depth.max())
        edges = unique_edges(len(kept), cells[inner.edges[lasting]])
        population = np.bincount(cells, census.population + 1).astype(np.int64) - 1
        visited = np.zeros(len(kept), np.int64)
        np.maximum.at(visited, cells, self.visited)
        census = Census.of_edges(population, edges, points.between(*kept[edges].T))
        return kept, Memory.of(visited, census), float(depth.max())
