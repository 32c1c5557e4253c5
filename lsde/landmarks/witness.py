"""The graph among the anchors, as the rows bear it out."""

from typing import NamedTuple

import numpy as np

from lsde.arrays import Array
from lsde.graph.components import label_components
from lsde.graph.cracks import without_shortcuts
from lsde.graph.edges import Graph, clique_pairs, connected_graph, unique_edges, within_three_hops
from lsde.graph.neighbors import Neighbors
from lsde.graph.points import Points
from lsde.graph.tangents import typical_dimension
from lsde.landmarks.census import REMEMBERED, Census, pairs_of

_OFF_THE_DATA = 0.15  # of an edge's length; a chord over 70 degrees of a bend sags as much
_AROUND = 8  # evenly spread points on a sheet have up to this many next to them
_POPULOUS = 10
_STRING = 3  # contacts; a cell of a sheet has more
_FOLDED = 0.01  # share of hollow edges that chance does not explain
_SAFE = 4  # neighbours that seldom lie on another layer
_LAYERED = 2, 3  # dimensions; in more every edge is steep, and so is every meeting of two curves
_ONE_SIDED = 2  # times the width of the far end's own neighbourhood
_SEAM = 1.5
_WEAK = 0.05  # share of a cell's rows that must witness a sure edge


class Testimony(NamedTuple):
    """What the rows say of pairs of anchors."""

    sure: Array  # several rows lie between them
    likely: Array  # one or two do, or once did; that is believed of anchors next to each other
    doubtful: Array  # some row lies near both; that is believed if a short path agrees
    hollow: Array  # no row is near their middle, so they span a fold or cut a bend
    population: Array  # of each anchor's cell
    contacts: Array  # the other cells that each one touches

    @property
    def hollow_share(self) -> float:
        return 2 * len(self.hollow) / max(1, self.contacts.sum())

    @property
    def folded(self) -> bool:
        return self.hollow_share > _FOLDED


def weigh_testimony(anchors: Points, census: Census) -> Testimony:
    n, population = len(anchors), census.population
    pairs, offered = pairs_of(census.pairs), pairs_of(census.offered)
    squared = anchors.between(*pairs.T) ** 2
    to_middle = census.approach / 2 - squared / 4  # squared, by Apollonius's theorem
    spacing = np.where(population >= census.closest.shape[1], census.closest[:, -1], np.inf)
    # Trusting an edge goes by the finer spacing of its ends, and condemning it by both.
    filled, plausible = (
        to_middle <= np.maximum(_OFF_THE_DATA**2 * squared, allowed**2)
        for allowed in (2 * spacing[pairs].min(axis=1), spacing[pairs].sum(axis=1))
    )
    remembered, witnesses = np.divmod(census.witnesses, REMEMBERED)
    strong = witnesses >= np.maximum(2, _WEAK * np.sqrt(population[pairs].prod(axis=1)))
    sure, hollow = pairs[strong & filled], pairs[strong & ~plausible]
    likely = pairs[~strong & filled | (remembered > 0) & plausible]
    contacts = np.bincount(pairs.ravel(), minlength=n)
    return Testimony(sure, likely, np.vstack([pairs, offered]), hollow, population, contacts)


def unresolved_cells(testimony: Testimony) -> Array:
    """The ends of hollow edges, and of doubtful ones that no short path explains.

    The second kind comes well before any false edge does, so it leaves a margin.
    """
    sure, likely, doubtful, hollow, population, contacts = testimony
    # Few rows leave cracks, and strings may run side by side; neither is a fold.
    pairs = doubtful[((population >= _POPULOUS) & (contacts > _STRING))[doubtful].all(axis=1)]
    explained = within_three_hops(len(population), np.vstack([sure, likely]), pairs)
    return np.union1d(hollow, pairs[~explained])


def anchor_graph(
    anchors: Points, testimony: Testimony, k: int | None, neighbors: Neighbors
) -> Graph:
    """The witnessed edges, completed where cells hold too few rows to witness them all."""
    n, (sure, likely, doubtful, _, _, contacts) = len(anchors), testimony
    reached = neighbors.first(k) if k else _within_a_few_rows(neighbors, _filled_in(testimony))
    likely = likely[
        (neighbors.first(_AROUND).indices[likely] == likely[:, ::-1, None]).any(axis=(1, 2))
    ]
    guessing = np.flatnonzero(np.isfinite(reached.distances[:, _SAFE:]).any(axis=1))
    if (
        k is None
        and len(guessing)
        and (dimension := typical_dimension(anchors, neighbors)) in _LAYERED
    ):
        safe = np.vstack([sure, likely, clique_pairs(_two_sided(reached.first(_SAFE), neighbors))])
        reached = without_shortcuts(anchors, reached, safe, dimension)
    pairs = np.vstack([sure, likely, reached.pairs()[0]])
    if k is None:
        around = neighbors.first(_AROUND).pairs()[0]
        # Strings that run side by side, as scan lines and trajectories do, sample a surface.
        if np.median(np.maximum(contacts, np.isfinite(reached.distances).sum(axis=1))) <= _STRING:
            pairs = np.vstack([pairs, around[~np.isin(around[:, 0], guessing)]])
        pairs = np.vstack([pairs, _seams(neighbors, pairs)])
        doubtful = np.vstack([doubtful, around])
    pairs, doubtful = unique_edges(n, pairs), unique_edges(n, doubtful)
    for _ in range(2):  # the second time, cracks close further from their tips
        believed = within_three_hops(n, pairs, doubtful)
        pairs, doubtful = np.vstack([pairs, doubtful[believed]]), doubtful[~believed]
    return connected_graph(anchors, pairs)


def _filled_in(testimony: Testimony) -> Array:
    """The cells' populations. A sliver between populous cells is small, not sparsely sampled."""
    population, edges = testimony.population, np.vstack([testimony.sure, testimony.likely])
    ends, n = edges.ravel(), len(population)
    around = np.bincount(ends, population[edges[:, ::-1].ravel()], n)
    around = around / np.bincount(ends, minlength=n).clip(1)
    return np.where(around >= _POPULOUS, np.maximum(population, around), population)


def _within_a_few_rows(neighbors: Neighbors, population: Array) -> Neighbors:
    """Each anchor reaches out until it has passed as many rows as a row has neighbours.

    Only about half of a cell's rows lie on the near side of its anchor.
    """
    passed = population[:, None] / 2 + (1 + population[neighbors.indices] / 2).cumsum(axis=1)
    # On few points, wide neighbourhoods reach across layers.
    return neighbors.without(passed > min(8, 5 + len(population) // 700))


def _two_sided(near: Neighbors, neighbors: Neighbors) -> Neighbors:
    """Where rows are sparse, even the nearest anchors may lie on another, denser layer."""
    return near.without(
        near.distances > _ONE_SIDED * neighbors.first(_AROUND).reach()[near.indices]
    )


def _seams(neighbors: Neighbors, pairs: Array) -> Array:
    """Neighbours in separate parts, where those are about closest."""
    labels, (near, distances) = label_components(len(neighbors.indices), pairs), neighbors.pairs()
    across = labels[near[:, 0]] != labels[near[:, 1]]
    near, distances, closest = near[across], distances[across], np.full(len(labels), np.inf)
    np.minimum.at(closest, labels[near[:, 0]], distances)
    return near[distances <= _SEAM * closest[labels[near[:, 0]]]]
