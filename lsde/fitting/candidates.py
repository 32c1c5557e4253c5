"""The graphs that ``n_neighbors="auto"`` chooses from. Each suits another kind of data."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lsde.arrays import Array
from lsde.fitting.settings import Settings
from lsde.graph.cracks import stitches
from lsde.graph.edges import Graph, clique_pairs, connected_graph
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.parts import with_parts_tied
from lsde.graph.points import Points
from lsde.graph.spreading import nearest_of, spread

NARROW = 4
_WIDE, _WIDE_CLIQUE = 10, 3
_FEW, _MANY = 1000, 2500  # points


class Candidate(NamedTuple):
    graph: Graph
    k: int


class Candidates:
    """Graphs are built among the *leaders*, and each near-copy of one hangs on its neighbourhood.

    Otherwise copies would use up all of a point's neighbours.
    """

    def __init__(self, points: Points, neighbors: Neighbors, settings: Settings) -> None:
        everyone = np.arange(len(points))
        self._points = points
        self.leaders = np.sort(
            spread(points, neighbors.spread_sample(1)[:1], everyone, len(points))
        )
        self.distinct, self.near, self._copies = points, neighbors, np.zeros((0, 2), np.intp)
        if len(self.leaders) < len(points):
            self.distinct = points.take(self.leaders)
            self.near = settings.search.neighbors(self.distinct, NEIGHBORS)
            copies = np.setdiff1d(everyone, self.leaders)
            leader, depth = nearest_of(points, self.leaders, copies)
            order = np.lexsort((depth, leader))
            copies, leader = copies[order], leader[order]
            # A chain keeps the patches small, where a star of hundreds would not.
            before = np.where(np.diff(leader, prepend=-1), self.leaders[leader], np.roll(copies, 1))
            held = np.column_stack([before, self.leaders[self.near.indices[leader, :NARROW]]])
            self._copies = np.column_stack([copies.repeat(held.shape[1]), held.ravel()])

    def __iter__(self) -> Iterator[Candidate]:
        """In order of preference: firm cliques for sheets, a wide web, and narrow cliques."""
        points, near, n = self.distinct, self.near, len(self.distinct)
        # On few points, wide cliques lock the curvature in. On many, they only cost more.
        middling = _FEW <= n < _MANY
        firm = NARROW + 1 + middling

        def stitched(k: int) -> Candidate:
            pairs = clique_pairs(near.first(k))
            return self._with_copies(np.vstack([pairs, stitches(points, near, pairs)]), k)

        yield stitched(firm)
        web = near.first(_WIDE).pairs()[0], clique_pairs(near.first(_WIDE_CLIQUE))
        yield self._with_copies(np.vstack(web), _WIDE)
        if not middling:
            yield stitched(NARROW)

    def bare(self) -> Candidate:
        """The cheapest, for when all others are past the limit."""
        return self._with_copies(clique_pairs(self.near.first(NARROW)), NARROW)

    def _with_copies(self, pairs: Array, k: int) -> Candidate:
        graph = connected_graph(self._points, np.vstack([self.leaders[pairs], self._copies]))
        return Candidate(with_parts_tied(graph, self._points), min(k, len(self.leaders) - 1))
