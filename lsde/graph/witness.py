"""The graph among the anchors, as the rows bear it out."""

from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.graph.counts import REMEMBERED, CellCounts, pairs_of
from lsde.graph.edges import Graph, within_three_hops
from lsde.graph.surface import Evidence, surface_graph
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array

_OFF_THE_DATA = 0.15  # of an edge's length; a chord over 70 degrees of a bend sags as much
_POPULOUS = 10
_STRING = 3  # contacts; a cell of a sheet has more
_FOLDED = 0.01  # share of hollow edges that chance does not explain
_WEAK = 0.05  # share of a cell's rows that must witness a sure edge


class Witnesses(NamedTuple):
    """What the rows say of pairs of anchors."""

    sure: Array  # several rows lie between them
    likely: Array  # one or two do, where there are few; or some once did
    possible: Array  # some row lies near both
    hollow: Array  # no row is near their middle, so they span a fold or cut a bend
    population: Array  # of each anchor's cell
    contacts: Array  # the other cells that each one touches

    @classmethod
    def of(cls, anchors: Points, counts: CellCounts) -> "Witnesses":
        n, population = len(anchors), counts.population
        pairs, offered = pairs_of(counts.pairs), pairs_of(counts.offered)
        squared = anchors.between(*pairs.T) ** 2
        to_middle = counts.approach / 2 - squared / 4  # squared, by Apollonius's theorem
        spacing = np.where(population >= counts.closest.shape[1], counts.closest[:, -1], np.inf)
        # Trusting an edge goes by the finer spacing of its ends, and condemning it by both.
        filled, plausible = (
            to_middle <= np.maximum(_OFF_THE_DATA**2 * squared, allowed**2)
            for allowed in (2 * spacing[pairs].min(axis=1), spacing[pairs].sum(axis=1))
        )
        remembered, count = np.divmod(counts.witnesses, REMEMBERED)
        strong = count >= np.maximum(2, _WEAK * np.sqrt(population[pairs].prod(axis=1)))
        sure, hollow = pairs[strong & filled], pairs[strong & ~plausible]
        thin = (population[pairs] < _POPULOUS).any(axis=1)
        likely = pairs[~strong & filled & thin | (remembered > 0) & plausible]
        contacts = np.bincount(pairs.ravel(), minlength=n)
        return cls(sure, likely, np.vstack([pairs, offered]), hollow, population, contacts)

    @property
    def hollow_share(self) -> float:
        return 2 * len(self.hollow) / max(1, self.contacts.sum())

    @property
    def folded(self) -> bool:
        return self.hollow_share > _FOLDED

    def unresolved_cells(self) -> Array:
        """The ends of hollow edges, and of possible ones that no short path explains.

        The second kind comes well before any false edge does, so it leaves a margin.
        """
        sure, likely, possible, hollow, population, contacts = self
        # Few rows leave cracks, and strings may run side by side; neither is a fold.
        pairs = possible[((population >= _POPULOUS) & (contacts > _STRING))[possible].all(axis=1)]
        explained = within_three_hops(len(population), np.vstack([sure, likely]), pairs)
        return np.union1d(hollow, pairs[~explained])

    def graph(self, anchors: Points, near: Neighbors, k: int | None = None) -> Graph:
        """Each anchor's neighbours count until they hold as many rows as a row's would.

        An integer k ties each anchor to that many, whatever the rows say.
        """
        sure = np.vstack([self.sure, near.first(k or 0).pairs()[0]])
        passed = (1 + self.population[near.indices] / 2).cumsum(axis=1)
        reach = self.population[:, None] / 2 + passed <= (0 if k else NEIGHBORS)
        reach[self.contacts == 0, :1] = True  # a newcomer among full cells is no separate part
        evidence = Evidence(sure, self.likely, self.possible, self.population)
        return surface_graph(anchors, near, evidence, reach)
