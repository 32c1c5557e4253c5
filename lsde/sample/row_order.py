"""Test whether a given graph lists its rows in the order of X."""

import numpy as np
from scipy import sparse

from lsde.data.points import Points
from lsde.neighbors.search import Search, exact_neighbors
from lsde.sample.entries import Entries

_PROBES, _NEAREST = 2000, 10  # rows that are tested, and the nearest in X that each is compared to
_WALKS, _STEPS = 32, 11  # random vectors that are diffused along the graph, and for how long
_FEWEST, _LEAST_SHARE = 5, 0.01  # of the probes, that must be misplaced for a refusal
# Bounds on a p-value. Under chance, those past the second outnumber those between the two by 1.4.
# Where a graph only follows X loosely, as one of its standardised columns, the ratio is up to 0.5.
_WEAK, _CHANCE, _FLAT = 0.15, 0.5, 0.7


def refuse_another_order(points: Points, entries: Entries, search: Search) -> None:
    """Refuse a graph of distances in which some rows lie at random places.

    A corrected graph joins rows that are far apart in X, so its edges prove nothing. But in any
    graph of these rows, those that are nearest in X are in one region. Each probe gets a p-value
    for that. Those of rows in their right place crowd towards 0, however loosely the graph follows
    X, and those of misplaced rows are uniform (Storey, 2002). So a flat tail gives them away.
    """
    entries = entries.nearest(1 + entries.n // 4)  # a complete graph has no regions
    links = entries.pattern()
    links = sparse.csr_array(links + links.T)
    linked = np.flatnonzero(np.diff(links.indptr))
    if len(linked) < _FEWEST:
        return
    probes = linked[search.sample(len(linked), _PROBES)]
    nearest = exact_neighbors(points, probes, min(_NEAREST, 1 + len(points) // 10)).indices
    places = entries.diffused(_WALKS, _STEPS, search.seed)
    places -= places.mean(axis=0)
    places /= np.linalg.norm(places, axis=1, keepdims=True)
    likeness = places[probes] @ places[nearest].mean(axis=1).T
    pvalues = (likeness > np.diag(likeness)[:, None]).mean(axis=1)
    pvalues[links[probes, nearest[:, 0]] > 0] = 0  # a graph of tiny parts has no regions
    misplaced = int((pvalues > _CHANCE).sum())
    weak = int((pvalues > _WEAK).sum()) - misplaced
    if misplaced >= max(_FEWEST, _LEAST_SHARE * len(probes), _FLAT * weak):
        share = min(1, misplaced / len(probes) / (1 - _CHANCE))
        raise ValueError(
            f"neighbors does not belong to these rows: for about {share:.0%} of them, its "
            "neighbours have nothing to do with the nearest rows in X. Put X and the graph in the "
            "same row order, as X[order] and graph[order][:, order]. To map a graph of other "
            "features, pass those as X, or the graph as X with metric='precomputed'."
        )
