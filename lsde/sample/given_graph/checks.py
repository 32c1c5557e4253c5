"""Check the user's own neighbours: a sparse graph, which comes alone or with its rows."""

from typing import Any

import numpy as np
from scipy import sparse

from lsde.data.points import Metric, Points
from lsde.exceptions import warn
from lsde.graph.geometry import CLOUD_NEIGHBORS, OVERVIEW_POINTS
from lsde.neighbors.search import Search, exact_neighbors
from lsde.runtime.arrays import Array, Rows, label_components
from lsde.sample.given_graph.edge_lengths import (
    Lengths,
    are_affinities,
    choose_lengths,
    edge_lengths,
    restate_the_distances,
)
from lsde.sample.given_graph.entries import PADDING, Entries
from lsde.sample.given_graph.row_order import refuse_another_order
from lsde.sample.source import RowsOfGraph, gather_for_search, gather_points

# Rows that stored zeros mark as copies may be less than this share of the median positive distance
# apart. A lower share would catch more padding, but also refuse near-copies.
_COPY_DISTANCE_SHARE = 0.5


def check_graph_with_rows(
    X: Rows, graph: Any, metric: Metric, search: Search, robust: bool
) -> tuple[Rows, RowsOfGraph]:
    """Check a graph against its rows. Return it as distances in their units, and the loaded rows.

    The graph says which rows are neighbours. Its values are kept only if they are distances that
    the rows do not have, as after a batch correction. Any others are replaced.
    """
    n = X.shape[0]
    _check_arguments(n, graph, metric, robust)
    entries = Entries.of(graph)
    points = _gather_all_rows(X, metric, search)
    if not len(entries.values) and n > 1:
        raise ValueError(
            "neighbors links no two rows. Build it with a larger radius or more neighbours."
        )

    measured = points.between(entries.rows, entries.columns)
    is_positive = entries.values > 0
    kind = choose_lengths(entries.take(is_positive), measured[is_positive], points, search)
    is_surely_in_order = restate_the_distances(entries.values[is_positive], measured[is_positive])

    # Block formats fill their blocks with zeros, so a zero is an edge only if the rows bear it out.
    if kind is Lengths.MEASURED:
        is_edge = is_positive | (measured <= _distance_to_nearest_nonzero(entries, measured))
    else:
        is_edge = is_positive | (measured <= 0)
    entries = entries.take(is_edge)
    measured = measured[is_edge]

    entries = entries._replace(values=edge_lengths(kind, entries, measured, search.seed))
    if not is_surely_in_order:
        refuse_another_order(points, entries, search)
    distances = _link_isolated_rows(entries, points).matrix()
    return distances, RowsOfGraph(X, metric, points, own_distances=kind is Lengths.STORED)


def check_graph_alone(graph: Rows) -> None:
    """Check a sparse matrix of distances that comes without rows, as far as it can be checked."""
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


def _check_arguments(n: int, graph: Any, metric: Metric, robust: bool) -> None:
    """Refuse parameters that rule out a given graph, and a graph that is not sparse and n by n."""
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


def _gather_all_rows(X: Rows, metric: Metric, search: Search) -> Points:
    """Load every row of X as a point, or refuse X if some have too few measured values."""
    n = X.shape[0]
    # These rows do not shape the map, so far groups among them are let through, as in a robust fit.
    preview = gather_points(X, search.sample(n, OVERVIEW_POINTS), metric, search, robust=True)[0]
    points, numbers = gather_for_search(X, np.arange(n), preview, metric, search, robust=True)
    if len(numbers) < n:
        raise ValueError("Some rows have too few measured values. Drop them from X and neighbors.")
    return points


def _distance_to_nearest_nonzero(entries: Entries, measured: Array) -> Array:
    """Return for each entry the least ``measured`` distance among its row's positive entries.

    A row that stores only zeros gets the median of the other rows.
    """
    is_positive = entries.values > 0
    least = np.full(entries.n, np.inf)
    np.minimum.at(least, entries.rows[is_positive], measured[is_positive])
    if is_positive.any():
        least[np.isinf(least)] = np.median(least[np.isfinite(least)])
    return least[entries.rows]


def _refuse_false_zeros(entries: Entries) -> None:
    """Refuse a graph whose stored zeros mark rows as copies that it also puts well apart."""
    is_zero = entries.values == 0
    if is_zero.all() or not is_zero.any():
        return
    zero_pairs = np.column_stack([entries.rows, entries.columns])[is_zero]
    copy_groups = label_components(entries.n, zero_pairs)
    joins_copies = copy_groups[entries.rows] == copy_groups[entries.columns]
    is_long = entries.values >= _COPY_DISTANCE_SHARE * np.median(entries.values[~is_zero])
    wrong = entries.take(joins_copies & is_long)
    if len(wrong.values):
        raise ValueError(
            f"X's stored zeros mark rows {wrong.rows[0]} and {wrong.columns[0]} as copies, but it "
            f"also puts them {wrong.values[0]:.3g} apart. If the zeros are padding, as in a block "
            "format, convert X to CSR and call its eliminate_zeros()."
        )


def _link_isolated_rows(entries: Entries, points: Points) -> Entries:
    """Link each row that has no edge, as in a radius graph, to its few nearest in X."""
    isolated = np.setdiff1d(np.arange(entries.n), np.append(entries.rows, entries.columns))
    if not len(isolated) or entries.n == 1:
        return entries
    pairs, distances = exact_neighbors(
        points, isolated, min(CLOUD_NEIGHBORS, entries.n - 1)
    ).pairs()
    return Entries(
        entries.n,
        rows=np.append(entries.rows, isolated[pairs[:, 0]]),
        columns=np.append(entries.columns, pairs[:, 1]),
        values=np.append(entries.values, distances),
    )
