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
_GROUP = 8  # rows in a clump or a bridge


def contaminate(
    X: ArrayLike, kind: Kind = "uniform", share: float = 0.05, *, random_state: Seed = None
) -> tuple[Array, Array]:
    """Return a copy of X with a share of its rows replaced, and the mask of untouched rows.

    Rows keep their places, so labels and true coordinates still line up. ``kind`` is one of:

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
    rows = np.array(dense(check_block(X, "nan_euclidean" if callable(kind) else None)), np.float64)
    if len(rows) < 2:
        raise ValueError("X has only one row. Give at least two.")
    rng = np.random.default_rng(random_state)
    if callable(kind):
        return _checked(kind(rows, share, random_state=rng), len(rows))
    if kind in NOISES:
        noisy = NOISES[kind](rows, share, rng)
        return noisy, (noisy == rows).all(axis=1)
    chosen = rng.choice(len(rows), round(share * len(rows)), replace=False)
    untouched = np.ones(len(rows), bool)
    if len(chosen):
        rows[chosen], untouched[chosen] = _MAKERS[kind](rows, chosen, rng), False
    return rows, untouched


def _checked(result: Any, n: int) -> tuple[Array, Array]:
    if isinstance(result, tuple) and len(result) == 2:
        rows, untouched = map(np.asarray, result)
        if untouched.dtype == bool and len(rows) == len(untouched) >= n and not untouched[n:].any():
            return rows, untouched
    raise ValueError(
        "A contamination function must return the rows, in their places and with any new ones "
        "last, and a boolean mask that is True for each untouched row."
    )


def check_contamination(kind: Kind, share: float) -> None:
    if kind not in (names := (*CONTAMINATIONS, *NOISES)) and not callable(kind):
        raise ValueError(f"kind must be one of {names} or a function, not {kind!r}.")
    if callable(kind) or kind == "gaussian":
        if not 0 <= share < np.inf:
            raise ValueError(f"The level of this kind must be finite and at least 0, not {share}.")
    elif not 0 <= share < 1:
        raise ValueError(f"share must be at least 0 and below 1, not {share}. 5% is 0.05.")


def _gaussian(X: Array, level: float, rng: Generator) -> Array:
    return rng.normal(X, level * np.sqrt(X.var(axis=0).mean()))


def _cells(X: Array, share: float, rng: Generator) -> Array:
    chosen = rng.choice(X.size, round(share * X.size), replace=False)
    rows, columns = np.divmod(chosen, X.shape[1])
    spoiled = X.copy()
    spoiled[rows, columns] = rng.uniform(X.min(axis=0)[columns], X.max(axis=0)[columns])
    return spoiled


def _neighbors(X: Array) -> Neighbors:
    return Search().neighbors(EuclideanPoints(X), 6)


def _directions(count: int, width: int, rng: Generator) -> Array:
    vectors = rng.normal(size=(count, width))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _uniform(X: Array, chosen: Array, rng: Generator) -> Array:
    return rng.uniform(X.min(axis=0), X.max(axis=0), X[chosen].shape)


def _far(X: Array, chosen: Array, rng: Generator) -> Array:
    centre = X.mean(axis=0)
    reach = np.linalg.norm(X - centre, axis=1).max() * rng.uniform(3, 10, (len(chosen), 1))
    return centre + reach * _directions(len(chosen), X.shape[1], rng)


def _clumps(X: Array, chosen: Array, rng: Generator) -> Array:
    centres = _uniform(X, chosen[::_GROUP], rng).repeat(_GROUP, axis=0)[: len(chosen)]
    width = 0.3 * np.median(_neighbors(X).reach())
    return centres + rng.normal(0, width / np.sqrt(X.shape[1]), centres.shape)


def _bridges(X: Array, chosen: Array, rng: Generator) -> Array:
    graph = connect(EuclideanPoints(X), _neighbors(X).pairs()[0])
    paths, chains = adjacency(graph.n, graph.edges, graph.distances), []
    for start in chosen[::_GROUP]:
        straight = np.linalg.norm(X - X[start], axis=1)
        detour = csgraph.dijkstra(paths, indices=start) / np.where(straight > 0, straight, np.inf)
        chains.append(np.linspace(X[start], X[detour.argmax()], _GROUP + 2)[1:-1])
    return np.vstack(chains)[: len(chosen)]


def _heavy_tailed(X: Array, chosen: Array, rng: Generator) -> Array:
    sizes = np.median(_neighbors(X).reach()) * rng.standard_cauchy((len(chosen), 1))
    return X[chosen] + sizes * _directions(len(chosen), X.shape[1], rng)


def _blends(X: Array, chosen: Array, rng: Generator) -> Array:
    return (X[chosen] + X[(chosen + rng.integers(1, len(X), len(chosen))) % len(X)]) / 2


_MAKERS: dict[str, Callable[[Array, Array, Generator], Array]] = {
    "uniform": _uniform,
    "far": _far,
    "clumps": _clumps,
    "bridges": _bridges,
    "heavy_tailed": _heavy_tailed,
    "blends": _blends,
}
CONTAMINATIONS = tuple(_MAKERS)
# Under these, a row is measured wrongly but still has its true place.
NOISES: dict[Kind, Callable[[Array, float, Generator], Array]] = {
    "gaussian": _gaussian,
    "cells": _cells,
}
