"""Spoil a data set: replace some rows with outliers of a chosen kind, or add noise to it."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.sparse import csgraph

from lsde.data.conversion import check_block
from lsde.data.points import EuclideanPoints
from lsde.graph.connect import connect
from lsde.neighbors.lists import Neighbors
from lsde.neighbors.search import Search
from lsde.runtime.arrays import Array, adjacency, dense

Seed: TypeAlias = int | Generator | np.random.RandomState | None
Kind: TypeAlias = str | Callable[..., tuple[ArrayLike, ArrayLike]]

# The rows in a clump or a bridge. It is under twelve, past which a dense group counts as data.
_GROUP_ROWS = 8
# The nearest rows that make a neighbourhood, for its radius and for the graph that bridges cross.
# Many more would reach from one layer of a sheet to the next.
_NEIGHBORS = 6
# The RMS radius of a clump, as a share of a neighbourhood's. It is tighter than the data.
_CLUMP_RADIUS = 0.3
# The range of a far point's distance from the centre, in radii of the data.
_FAR_RANGE = 3, 10


def contaminate(
    X: ArrayLike, kind: Kind = "uniform", share: float = 0.05, *, random_state: Seed = None
) -> tuple[Array, Array]:
    """Return a copy of X with a share of its rows replaced, and the mask of untouched rows.

    Rows keep their order, so labels and true coordinates still line up. ``kind`` is one of:

    - "uniform": clutter throughout the bounding box;
    - "far": lone points 3 to 10 times the data's radius from its centre;
    - "clumps": tight groups of 8 at random places in the box;
    - "bridges": chains of 8 between rows that are close in space but far apart along the data;
    - "heavy_tailed": the rows themselves, moved by Cauchy noise as wide as a neighbourhood;
    - "blends": the means of random pairs of rows;
    - "cells": no row is replaced, but this share of the single values is, each by a uniform draw
      from its column's range;
    - "gaussian": noise in every value. ``share`` is then its deviation over the RMS deviation of
      the columns, and may be 1 or more;
    - your own function, called as ``kind(rows, share, random_state=generator)``, which returns what
      this does. It may also add rows at the end, and take a ``share`` of 1 or more.
    """
    check_contamination(kind, share)
    metric = "nan_euclidean" if callable(kind) else None  # a user's function may take NaN
    rows = np.array(dense(check_block(X, metric)), np.float64)
    if len(rows) < 2:
        raise ValueError("X has only one row. Give at least two.")
    rng = np.random.default_rng(random_state)
    if callable(kind):
        return _check_result(kind(rows, share, random_state=rng), len(rows))
    if kind in NOISES:
        noisy = NOISES[kind](rows, share, rng)
        return noisy, (noisy == rows).all(axis=1)
    chosen = rng.choice(len(rows), round(share * len(rows)), replace=False)
    untouched = np.ones(len(rows), bool)
    if len(chosen):
        rows[chosen] = _OUTLIER_MAKERS[kind](rows, chosen, rng)
        untouched[chosen] = False
    return rows, untouched


def _check_result(result: Any, n: int) -> tuple[Array, Array]:
    """Check what a user's function returned for n rows. Return its rows and its mask as arrays."""
    if isinstance(result, tuple) and len(result) == 2:
        rows, untouched = map(np.asarray, result)
        if untouched.dtype == bool and len(rows) == len(untouched) >= n and not untouched[n:].any():
            return rows, untouched
    raise ValueError(
        "A contamination function must return the rows, in their places and with any new ones "
        "last, and a boolean mask that is True for each untouched row."
    )


def check_contamination(kind: Kind, share: float) -> None:
    """Refuse a kind that ``contaminate`` does not know, or a share that is out of its range."""
    names = (*CONTAMINATIONS, *NOISES)
    if kind not in names and not callable(kind):
        raise ValueError(f"kind must be one of {names} or a function, not {kind!r}.")
    if callable(kind) or kind == "gaussian":
        if not 0 <= share < np.inf:
            raise ValueError(f"The level of this kind must be finite and at least 0, not {share}.")
    elif not 0 <= share < 1:
        raise ValueError(f"share must be at least 0 and below 1, not {share}. 5% is 0.05.")


def _add_gaussian_noise(X: Array, level: float, rng: Generator) -> Array:
    """Return X with noise whose deviation is ``level`` times the RMS deviation of the columns."""
    return rng.normal(X, level * np.sqrt(X.var(axis=0).mean()))


def _replace_values(X: Array, share: float, rng: Generator) -> Array:
    """Return a copy of X with a share of its values drawn uniformly from their columns' ranges."""
    chosen = rng.choice(X.size, round(share * X.size), replace=False)
    rows, columns = np.divmod(chosen, X.shape[1])
    spoiled = X.copy()
    spoiled[rows, columns] = rng.uniform(X.min(axis=0)[columns], X.max(axis=0)[columns])
    return spoiled


def _find_neighbors(X: Array) -> Neighbors:
    return Search().neighbors(EuclideanPoints(X), _NEIGHBORS)


def _neighborhood_radius(X: Array) -> float:
    """Return the median distance from a row to the last of its neighbours."""
    return np.median(_find_neighbors(X).reach())


def _random_directions(count: int, width: int, rng: Generator) -> Array:
    """Return ``count`` vectors of ``width`` columns, uniform on the unit sphere."""
    vectors = rng.normal(size=(count, width))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _make_uniform(X: Array, chosen: Array, rng: Generator) -> Array:
    """Make outliers throughout the bounding box."""
    return rng.uniform(X.min(axis=0), X.max(axis=0), X[chosen].shape)


def _make_far(X: Array, chosen: Array, rng: Generator) -> Array:
    """Make lone outliers at several times the data's radius from its centre."""
    centre = X.mean(axis=0)
    radius = np.linalg.norm(X - centre, axis=1).max()
    distances = radius * rng.uniform(*_FAR_RANGE, (len(chosen), 1))
    return centre + distances * _random_directions(len(chosen), X.shape[1], rng)


def _make_clumps(X: Array, chosen: Array, rng: Generator) -> Array:
    """Make tight Gaussian groups of outliers, whose centres are uniform in the bounding box."""
    centres = _make_uniform(X, chosen[::_GROUP_ROWS], rng)
    centres = centres.repeat(_GROUP_ROWS, axis=0)[: len(chosen)]
    radius = _CLUMP_RADIUS * _neighborhood_radius(X)
    return centres + rng.normal(0, radius / np.sqrt(X.shape[1]), centres.shape)


def _make_bridges(X: Array, chosen: Array, rng: Generator) -> Array:
    """Make straight chains of outliers, each from a row to the row with the greatest detour.

    The detour is the length of the path along the data, over the straight distance.
    """
    graph = connect(EuclideanPoints(X), _find_neighbors(X).pairs()[0])
    edge_lengths = adjacency(graph.n, graph.edges, graph.distances)
    chains = []
    for start in chosen[::_GROUP_ROWS]:
        straight = np.linalg.norm(X - X[start], axis=1)
        along_the_data = csgraph.dijkstra(edge_lengths, indices=start)
        detours = along_the_data / np.where(straight > 0, straight, np.inf)
        with_ends = np.linspace(X[start], X[detours.argmax()], _GROUP_ROWS + 2)
        chains.append(with_ends[1:-1])
    return np.vstack(chains)[: len(chosen)]


def _make_heavy_tailed(X: Array, chosen: Array, rng: Generator) -> Array:
    """Move the chosen rows in random directions, by Cauchy noise as wide as a neighbourhood."""
    distances = _neighborhood_radius(X) * rng.standard_cauchy((len(chosen), 1))
    return X[chosen] + distances * _random_directions(len(chosen), X.shape[1], rng)


def _make_blends(X: Array, chosen: Array, rng: Generator) -> Array:
    """Average each chosen row with a random other row."""
    partners = (chosen + rng.integers(1, len(X), len(chosen))) % len(X)
    return (X[chosen] + X[partners]) / 2


# Each takes X and the numbers of the chosen rows, and returns the outliers that replace those.
_OUTLIER_MAKERS: dict[str, Callable[[Array, Array, Generator], Array]] = {
    "uniform": _make_uniform,
    "far": _make_far,
    "clumps": _make_clumps,
    "bridges": _make_bridges,
    "heavy_tailed": _make_heavy_tailed,
    "blends": _make_blends,
}
CONTAMINATIONS = tuple(_OUTLIER_MAKERS)
# Under these kinds, a row is measured wrongly but still has its true coordinates.
NOISES: dict[Kind, Callable[[Array, float, Generator], Array]] = {
    "gaussian": _add_gaussian_noise,
    "cells": _replace_values,
}
