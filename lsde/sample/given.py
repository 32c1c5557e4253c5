"""The user's own neighbours: a sparse graph of distances, alone or beside its rows."""

from typing import Any

import numpy as np
from scipy import sparse

from lsde.data.conversion import check_block
from lsde.data.points import Metric, Points
from lsde.exceptions import warn
from lsde.graph.geometry import OVERVIEW
from lsde.neighbors.search import Search
from lsde.runtime.arrays import Rows
from lsde.sample.source import gather, gather_many

_RISING = 0.1  # a correlation; that of distances is below zero, and of affinities above 0.2
_SIGNIFICANT = 5  # standard errors


def graph_beside(
    X: Rows, graph: Any, metric: Metric, search: Search, robust: bool
) -> tuple[Rows, Points]:
    """The graph in the units of the rows, which ``transform`` measures in; and their points."""
    n = X.shape[0]
    if metric == "precomputed":
        raise ValueError(
            "With metric='precomputed', X is the graph. Pass the rows, or no neighbors."
        )
    if robust:
        raise ValueError(
            "robust=True needs a search of its own. Leave it 'auto', or pass no neighbors."
        )
    if not sparse.issparse(graph) or graph.shape != (n, n):
        raise ValueError(
            f"neighbors must be a sparse matrix of shape ({n}, {n}) that stores each row's "
            "distances to its neighbours, such as adata.obsp['distances'] or the result of "
            "sklearn.neighbors.kneighbors_graph(X, 15, mode='distance')."
        )
    graph = sparse.csr_array(check_block(graph, "precomputed"), dtype=np.float64)
    like = gather(X, search.sample(n, OVERVIEW), metric, search, robust=True)[0]
    points, numbers = gather_many(X, np.arange(n), like, metric, search, robust=True)
    if len(numbers) < n:
        raise ValueError("Some rows have too few measured values. Drop them from X and neighbors.")
    entries = graph[some := search.sample(n, OVERVIEW)].tocoo()
    measured = np.median(points.between(some[entries.row], entries.col)) if entries.nnz else 0
    stored = np.median(entries.data) if entries.nnz else 0
    return graph * (measured / stored if measured and stored > 0 else 1), points


def warn_of_affinities(graph: Rows) -> None:
    """Rows that share more neighbours are nearer, so their distances should be the smaller."""
    graph = sparse.csr_array(graph)
    links = sparse.csr_array((np.ones(graph.nnz), graph.indices, graph.indptr), graph.shape)
    stride = graph.shape[0] // OVERVIEW + 1
    entries = graph[::stride].tocoo()
    i, j = (ends[entries.row * stride != entries.col] for ends in (entries.row, entries.col))
    values = entries.data[entries.row * stride != entries.col]
    if len(values) > 100 * OVERVIEW or not len(values):  # so dense that all rows share most
        return
    degrees = np.diff(links.indptr)
    shared = (links[i * stride] * links[j]).sum(axis=1) / np.sqrt(
        degrees[i * stride] * degrees[j].clip(1)
    )
    # Within each row, as rows differ in both for other reasons.
    a, b = (v - (np.bincount(i, v) / np.bincount(i).clip(1))[i] for v in (values, shared))
    scale = np.linalg.norm(a) * np.linalg.norm(b)
    if np.ptp(values) and a @ b > max(_RISING, _SIGNIFICANT / np.sqrt(len(a))) * scale:
        warn(
            "The graph's values are greatest between the rows that share most neighbours, so they "
            "look like affinities, where distances are due. Pass the distances: with scanpy, "
            "obsp['distances'] and not obsp['connectivities']."
        )
