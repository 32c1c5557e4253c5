"""Weigh what the rows say of pairs of anchors, and build the anchors' graph from it.

The *anchors* are evenly spread rows, and an anchor's *cell* holds the rows that are nearest to it.
A row is a *witness* for the pair of its two nearest anchors. A pair is believed if it has enough
witnesses, and one of them lies near its midpoint. If none does, it crosses empty space.
"""

from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.graph.counts import SPACING_RANK, CellCounts, pairs_of
from lsde.graph.edges import Graph, within_three_hops
from lsde.graph.surface import Evidence, surface_graph
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array

# The distance from a pair's midpoint to its nearest witness that is always allowed, as a share of
# the pair's length. A chord over 70 degrees of a bend sags as much.
_MOST_SAG = 0.15
# The witnesses that make a pair well witnessed: at least so many, so that no single row can, and at
# least this share of the geometric mean of its two cells' populations.
_FEWEST_WITNESSES = 2
_WITNESS_SHARE = 0.05
# The rows from which a cell is expected to witness all its edges. Fewer leave cracks by chance.
_POPULOUS = 10
# The most cells that a cell of a curve touches. A cell of a sheet touches more.
_CURVE_CONTACTS = 3
# The share of hollow pairs that chance does not explain.
_FOLDED_SHARE = 0.01


class Witnesses(NamedTuple):
    """The pairs of anchors, in arrays of shape (m, 2), by how well the rows bear them out."""

    sure: Array  # well witnessed, and with a row near the midpoint
    likely: Array  # with few witnesses, but with few rows in a cell, and one near the midpoint
    possible: Array  # both among some row's three nearest
    hollow: Array  # well witnessed, but with no row near the midpoint: across a fold or a bend
    population: Array  # per anchor: the rows in its cell
    contacts: Array  # per anchor: the witnessed pairs that it is in

    @classmethod
    def of(cls, anchors: Points, counts: CellCounts) -> "Witnesses":
        """Sort the pairs that a pass over the rows has counted."""
        population = counts.population
        pairs = pairs_of(counts.pair_keys)
        squared_lengths = anchors.between(*pairs.T) ** 2
        # Apollonius's theorem gives the squared distance from the midpoint to the nearest witness.
        squared_gaps = counts.least_squared_sums / 2 - squared_lengths / 4
        squared_sags = _MOST_SAG**2 * squared_lengths

        # Sparse rows leave a gap by chance. Trusting a pair goes by the finer spacing of the rows
        # at its two ends, and condemning it by both.
        spacing = np.where(population >= SPACING_RANK, counts.least_distances[:, -1], np.inf)
        strict_gaps = 2 * spacing[pairs].min(axis=1)
        lenient_gaps = spacing[pairs].sum(axis=1)
        is_filled = squared_gaps <= np.maximum(squared_sags, strict_gaps**2)
        may_be_filled = squared_gaps <= np.maximum(squared_sags, lenient_gaps**2)

        mean_population = np.sqrt(population[pairs].prod(axis=1))
        needed = np.maximum(_FEWEST_WITNESSES, _WITNESS_SHARE * mean_population)
        is_well_witnessed = counts.witnesses >= needed
        has_few_rows = (population[pairs] < _POPULOUS).any(axis=1)
        return cls(
            sure=pairs[is_well_witnessed & is_filled],
            likely=pairs[~is_well_witnessed & is_filled & has_few_rows],
            possible=np.vstack([pairs, pairs_of(counts.third_keys)]),
            hollow=pairs[is_well_witnessed & ~may_be_filled],
            population=population,
            contacts=np.bincount(pairs.ravel(), minlength=len(anchors)),
        )

    @property
    def hollow_share(self) -> float:
        """The share of the witnessed pairs that are hollow."""
        return 2 * len(self.hollow) / max(1, self.contacts.sum())

    @property
    def folded(self) -> bool:
        """Whether so many pairs are hollow that the anchors do not resolve the data's folds."""
        return self.hollow_share > _FOLDED_SHARE

    def unresolved_cells(self) -> Array:
        """Return the anchors around which more anchors are needed.

        They are the ends of hollow pairs, and of possible pairs that no short path explains. The
        second kind appears well before any false edge does, so it leaves a margin.
        """
        # Few rows leave cracks, and curves may run side by side; neither is a fold.
        is_full_sheet = (self.population >= _POPULOUS) & (self.contacts > _CURVE_CONTACTS)
        pairs = self.possible[is_full_sheet[self.possible].all(axis=1)]
        believed = np.vstack([self.sure, self.likely])
        is_explained = within_three_hops(len(self.population), believed, pairs)
        return np.union1d(self.hollow, pairs[~is_explained])

    def graph(self, anchors: Points, near: Neighbors, k: int | None = None) -> Graph:
        """Return the graph of the anchors. Their nearest neighbours fill in where rows are few.

        An integer k instead joins each anchor to its k nearest, whatever the rows say.
        """
        if k:
            sure = np.vstack([self.sure, near.first(k).pairs()[0]])
            usable = np.zeros(near.indices.shape, bool)
        else:
            sure = self.sure
            usable = self._rows_within(near) <= NEIGHBORS
        # An anchor with no witness takes its nearest, or among full cells it would be a part alone.
        usable[self.contacts == 0, :1] = True
        evidence = Evidence(sure, self.likely, self.possible, self.population)
        return surface_graph(anchors, near, evidence, usable)

    def _rows_within(self, near: Neighbors) -> Array:
        """Estimate how many rows lie as near to each anchor as each of its neighbours does.

        Those are the nearer anchors, and half the rows of their cells and of the anchor's own.
        """
        of_neighbors = (1 + self.population[near.indices] / 2).cumsum(axis=1)
        return self.population[:, None] / 2 + of_neighbors
