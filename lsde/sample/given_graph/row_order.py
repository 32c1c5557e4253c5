"""Test whether a given graph lists its rows in the order of X.

A batch-corrected graph joins rows that are far apart in X, so its edges prove nothing. But in any
graph of these rows, those that are nearest in X lie in one region. Each of some rows, the *probes*,
gets a p-value for that. The p-values of rows in their right order crowd towards 0, however loosely
the graph follows X, and those of misplaced rows are uniform. So a flat tail gives the misplaced
rows away, and its height estimates their share (Storey, 2002).
"""

import numpy as np
from scipy import sparse

from lsde.data.points import Points
from lsde.neighbors.search import Search, exact_neighbors
from lsde.runtime.arrays import Array
from lsde.sample.given_graph.entries import Entries

# The most rows that are tested. Each is searched for exactly, and compared with all the others.
_PROBES = 2000
# The nearest rows in X that stand for a probe's region. More average out chance, but reach farther.
_NEAREST = 10
# In a small input, the rows that it takes for each of those after the first.
_ROWS_PER_NEAREST = 10
# The rows that it takes for each edge of a row after its shortest. A nearly complete graph has no
# regions, so longer edges are left out.
_ROWS_PER_EDGE = 4
# The random vectors that are diffused along the graph. More cost memory, and lessen the noise.
_DIFFUSED_VECTORS = 32
# The steps of that diffusion, which set how wide a region is.
_DIFFUSION_STEPS = 11

# P-values above this form the tail, where half of the misplaced rows fall.
_TAIL_PVALUE = 0.5
# P-values from this up to the tail form the shoulder, which the tail is compared with.
_SHOULDER_PVALUE = 0.15
# The least ratio of the tail to the shoulder for a refusal. Uniform p-values give 1.4. A graph that
# follows X only loosely, such as one of its standardised columns, gives up to 0.5.
_FLAT_TAIL_RATIO = 0.7
# The fewest probes in the tail for a refusal, so that a few odd rows do not bring one about.
_FEWEST_IN_TAIL = 5
# Their least share of the probes, which stands for about 2% of misplaced rows.
_LEAST_TAIL_SHARE = 0.01


def refuse_another_order(points: Points, entries: Entries, search: Search) -> None:
    """Refuse a graph of distances in which some of the points lie at random positions."""
    entries = entries.nearest(1 + entries.n // _ROWS_PER_EDGE)
    links = entries.pattern()
    links = sparse.csr_array(links + links.T)
    linked_rows = np.flatnonzero(np.diff(links.indptr))
    if len(linked_rows) < _FEWEST_IN_TAIL:
        return
    probes = linked_rows[search.sample(len(linked_rows), _PROBES)]
    k = min(_NEAREST, 1 + len(points) // _ROWS_PER_NEAREST)
    nearest = exact_neighbors(points, probes, k).indices
    pvalues = _region_pvalues(entries, probes, nearest, search.seed)
    # A graph of tiny parts has no regions, so an edge to the very nearest row is proof too.
    pvalues[links[probes, nearest[:, 0]] > 0] = 0

    in_tail = int((pvalues > _TAIL_PVALUE).sum())
    in_shoulder = int((pvalues > _SHOULDER_PVALUE).sum()) - in_tail
    enough = max(_FEWEST_IN_TAIL, _LEAST_TAIL_SHARE * len(probes), _FLAT_TAIL_RATIO * in_shoulder)
    if in_tail >= enough:
        share = min(1, in_tail / len(probes) / (1 - _TAIL_PVALUE))
        raise ValueError(
            f"neighbors does not belong to these rows: for about {share:.0%} of them, its "
            "neighbours have nothing to do with the nearest rows in X. Put X and the graph in the "
            "same row order, as X[order] and graph[order][:, order]. To map a graph of other "
            "features, pass those as X, or the graph as X with metric='precomputed'."
        )


def _region_pvalues(entries: Entries, probes: Array, nearest: Array, seed: int) -> Array:
    """Return for each probe the share of the probes' regions that are more like it than its own.

    A probe's region is its row of ``nearest``. Likeness is the mean cosine between the diffusion
    coordinates of the probe and those of the region's rows.
    """
    directions = entries.diffusion_coordinates(_DIFFUSED_VECTORS, _DIFFUSION_STEPS, seed)
    directions -= directions.mean(axis=0)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    regions = directions[nearest].mean(axis=1)
    likeness = directions[probes] @ regions.T
    own_likeness = np.diag(likeness)
    return (likeness > own_likeness[:, None]).mean(axis=1)
