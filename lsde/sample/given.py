"""The user's own neighbours: a sparse graph, alone or beside its rows."""

from typing import Any

import numpy as np
from scipy import sparse

from lsde.data.points import Metric, Points
from lsde.exceptions import warn
from lsde.graph.geometry import LINKED, OVERVIEW
from lsde.neighbors.search import Search, exact_neighbors
from lsde.runtime.arrays import Array, Rows, label_components
from lsde.sample.edge_lengths import Lengths, are_affinities, choose_lengths, edge_lengths, restate
from lsde.sample.entries import PADDING, Entries
from lsde.sample.row_order import refuse_another_order
from lsde.sample.source import Beside, gather, gather_many


def graph_beside(
    X: Rows, graph: Any, metric: Metric, search: Search, robust: bool
) -> tuple[Rows, Beside]:
    """Check a graph against its rows. Return it as distances in their units, and the rows.

    The graph says which rows are neighbours. Its values are kept only if they are distances that
    the rows do not have, as after a batch correction. Any others are replaced.
    """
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
    entries = Entries.of(graph)
    like = gather(X, search.sample(n, OVERVIEW), metric, search, robust=True)[0]
    points, numbers = gather_many(X, np.arange(n), like, metric, search, robust=True)
    if len(numbers) < n:
        raise ValueError("Some rows have too few measured values. Drop them from X and neighbors.")
    if not len(entries.values) and n > 1:
        raise ValueError(
            "neighbors links no two rows. Build it with a larger radius or more neighbours."
        )
    measured = points.between(entries.rows, entries.columns)
    positive = entries.values > 0
    kind = choose_lengths(entries.take(positive), measured[positive], points, search)
    # Block formats fill their blocks with zeros, so a zero counts only if the rows bear it out.
    nearest = _nearest_with_a_value(entries, measured) if kind is Lengths.MEASURED else 0
    real = positive | (measured <= nearest)
    proves_order = restate(entries.values[positive], measured[positive])
    entries, measured = entries.take(real), measured[real]
    entries = entries._replace(values=edge_lengths(kind, entries, measured, search.seed))
    if not proves_order:
        refuse_another_order(points, entries, search)
    beside = Beside(X, metric, points, own_distances=kind is Lengths.STORED)
    return _with_no_row_alone(entries, points).matrix(), beside


def check_graph_alone(graph: Rows) -> None:
    """Check a sparse matrix of distances that comes without rows, as far as it can be."""
    if graph.shape[0] != graph.shape[1] or graph.min() < 0:
        return  # ``points_from_distances`` judges those
    if PADDING < graph.max() <= 2 * PADDING:
        raise ValueError(
            "X holds the largest float32, with which a vector index pads short lists. Remove those "
            "entries: X.data[X.data > 1e38] = 0, and then X.eliminate_zeros()."
        )
    stored = graph.tocoo()
    entries = Entries(graph.shape[0], stored.row, stored.col, stored.data)
    entries = entries.take(entries.rows != entries.columns)
    _refuse_false_zeros(entries)
    if are_affinities(entries):
        warn(
            "affinities",
            "The graph's values are greatest between the rows that share most neighbours, so they "
            "look like affinities, where distances are due. Pass the distances: with scanpy, "
            "obsp['distances'] and not obsp['connectivities'].",
        )


def _nearest_with_a_value(entries: Entries, measured: Array) -> Array:
    """For each entry, how far in X its row is from the nearest that it stores no zero for.

    A row that stores only zeros has the median of the others.
    """
    positive, nearest = entries.values > 0, np.full(entries.n, np.inf)
    np.minimum.at(nearest, entries.rows[positive], measured[positive])
    if positive.any():
        nearest[np.isinf(nearest)] = np.median(nearest[np.isfinite(nearest)])
    return nearest[entries.rows]


def _refuse_false_zeros(entries: Entries) -> None:
    """Zeros mark copies, so the graph can give no real distance between rows that they join."""
    zero = entries.values == 0
    if zero.all() or not zero.any():
        return
    groups = label_components(entries.n, np.column_stack([entries.rows, entries.columns])[zero])
    inside = groups[entries.rows] == groups[entries.columns]
    if (wrong := inside & (entries.values >= np.median(entries.values[~zero]) / 2)).any():
        first = entries.take(wrong)
        raise ValueError(
            f"X's stored zeros mark rows {first.rows[0]} and {first.columns[0]} as copies, but it "
            f"also puts them {first.values[0]:.3g} apart. If the zeros are padding, as in a block "
            "format, convert X to CSR and call its eliminate_zeros()."
        )


def _with_no_row_alone(entries: Entries, points: Points) -> Entries:
    """Link each row that has no edge, as in a radius graph, to its nearest in X."""
    alone = np.setdiff1d(np.arange(entries.n), np.append(entries.rows, entries.columns))
    if not len(alone) or entries.n == 1:
        return entries
    pairs, distances = exact_neighbors(points, alone, min(LINKED, entries.n - 1)).pairs()
    added = alone[pairs[:, 0]], pairs[:, 1], distances
    return Entries(entries.n, *(np.append(old, new) for old, new in zip(entries[1:], added)))
