"""Make some of the distances in a table or a graph wrong."""

from numbers import Integral, Real

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph

from lsde.data.conversion import check_block
from lsde.data.precomputed import points_from_distances
from lsde.outliers.contamination import Seed
from lsde.runtime.arrays import Array, Rows

CORRUPTIONS = "shortcuts", "noise"
_FACTORS = 2.0, 4.0  # by which a noisy distance is too long or too short


def corrupt_distances(
    D: ArrayLike, kind: str = "shortcuts", share: float = 0.001, *, random_state: Seed = None
) -> tuple[Rows, Array]:
    """Return a symmetric copy of D with some distances wrong, and those pairs, as rows i < j.

    D is a square table, or a sparse graph, as for ``metric="precomputed"``. ``share`` is a share of
    the pairs that it has, or a number of pairs if it is an integer. ``kind`` is one of:

    - "shortcuts": a row seems to be as near as its nearest neighbour to one from the farther half
      of the others. In a graph, those are farther along its paths, and the pair is a new edge;
    - "noise": a distance is two to four times too long, or as much too short.
    """
    check_corruption(kind, share)
    matrix, rng = points_from_distances(check_block(D)).rows, np.random.default_rng(random_state)
    known = sparse.coo_array(sparse.triu(matrix, 1))
    known.eliminate_zeros()  # those of copies, which no factor would change
    count = int(share) if isinstance(share, Integral) else round(share * known.nnz)
    if kind == "shortcuts":
        pairs, values = _shortcuts(matrix, known, count, rng)
    else:
        pairs, values = _noise(known, count, rng)
    if len(pairs) < count:
        raise ValueError(f"D has too few pairs for {count:,} of the kind {kind!r}. Lower share.")
    changed, (i, j) = matrix.tolil() if sparse.issparse(matrix) else matrix, pairs.T
    if count:
        changed[i, j] = changed[j, i] = values
    return changed.tocsr() if sparse.issparse(changed) else changed, pairs


def check_corruption(kind: str, share: float) -> None:
    if kind not in CORRUPTIONS:
        raise ValueError(f"kind must be one of {CORRUPTIONS}, not {kind!r}.")
    if not isinstance(share, Real) or not 0 <= share < (
        np.inf if isinstance(share, Integral) else 1
    ):
        raise ValueError(
            f"share must be at least 0 and below 1, or a whole number of pairs, not {share!r}."
        )


def _noise(known: sparse.coo_array, count: int, rng: Generator) -> tuple[Array, Array]:
    chosen = np.sort(rng.choice(known.nnz, min(count, known.nnz), replace=False))
    factors = rng.uniform(*_FACTORS, len(chosen)) ** rng.choice([-1, 1], len(chosen))
    return np.column_stack(known.coords)[chosen].astype(np.intp), known.data[chosen] * factors


def _shortcuts(
    matrix: Rows, known: sparse.coo_array, count: int, rng: Generator
) -> tuple[Array, Array]:
    """They start from as many different rows as they can. Fewer, if the far pairs run out."""
    n, found = matrix.shape[0], dict[tuple[int, int], float]()
    taken: list[list[int]] = [[] for _ in range(n)]
    for turn, row in enumerate(rng.permutation(n)):
        if not (wanted := -((len(found) - count) // (n - turn))):
            break
        if sparse.issparse(matrix):
            apart, stored = csgraph.dijkstra(known, False, row), matrix[[row]].indices
        else:
            apart, stored = matrix[row], []
        if not (others := apart[np.isfinite(apart) & (apart > 0)]).size:
            continue
        far = np.setdiff1d(np.flatnonzero(apart > np.median(others)), [*taken[row], *stored])
        for other in rng.choice(far, min(wanted, len(far)), replace=False):
            found[min(row, other), max(row, other)] = others.min()
            taken[other].append(row)
    pairs = sorted(found)
    return np.array(pairs, np.intp).reshape(-1, 2), np.array([found[pair] for pair in pairs])
