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
# The range of the factor by which a noisy distance is too long or too short.
_NOISE_FACTORS = 2.0, 4.0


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
    matrix = points_from_distances(check_block(D)).rows
    rng = np.random.default_rng(random_state)
    known = sparse.coo_array(sparse.triu(matrix, 1))
    known.eliminate_zeros()  # those of copies, which no factor would change
    count = int(share) if isinstance(share, Integral) else round(share * known.nnz)
    if kind == "shortcuts":
        pairs, values = _draw_shortcuts(matrix, known, count, rng)
    else:
        pairs, values = _draw_noisy_distances(known, count, rng)
    if len(pairs) < count:
        raise ValueError(f"D has too few pairs for {count:,} of the kind {kind!r}. Lower share.")
    changed = matrix.tolil() if sparse.issparse(matrix) else matrix
    if count:
        i, j = pairs.T
        changed[i, j] = values
        changed[j, i] = values
    if sparse.issparse(changed):
        changed = changed.tocsr()
    return changed, pairs


def check_corruption(kind: str, share: float) -> None:
    """Refuse a kind that ``corrupt_distances`` does not know, or a share that is out of range."""
    if kind not in CORRUPTIONS:
        raise ValueError(f"kind must be one of {CORRUPTIONS}, not {kind!r}.")
    upper_bound = np.inf if isinstance(share, Integral) else 1
    if not isinstance(share, Real) or not 0 <= share < upper_bound:
        raise ValueError(
            f"share must be at least 0 and below 1, or a whole number of pairs, not {share!r}."
        )


def _draw_noisy_distances(
    known: sparse.coo_array, count: int, rng: Generator
) -> tuple[Array, Array]:
    """Choose up to ``count`` of the ``known`` pairs. Return them, and their wrong distances."""
    chosen = np.sort(rng.choice(known.nnz, min(count, known.nnz), replace=False))
    sizes = rng.uniform(*_NOISE_FACTORS, len(chosen))
    factors = sizes ** rng.choice([-1, 1], len(chosen))
    pairs = np.column_stack(known.coords)[chosen].astype(np.intp)
    return pairs, known.data[chosen] * factors


def _draw_shortcuts(
    matrix: Rows, known: sparse.coo_array, count: int, rng: Generator
) -> tuple[Array, Array]:
    """Choose ``count`` pairs of far rows. Return them, and the short distances that they get.

    The pairs start from as many different rows as they can. They are fewer if the far pairs run
    out. ``known`` is the upper triangle of ``matrix``.
    """
    n = matrix.shape[0]
    shortcuts: dict[tuple[int, int], float] = {}
    partners: list[list[int]] = [[] for _ in range(n)]  # the earlier rows that chose each row
    for turn, row in enumerate(rng.permutation(n)):
        n_missing = count - len(shortcuts)
        if not n_missing:
            break
        rows_left = n - turn
        quota = (n_missing + rows_left - 1) // rows_left  # this row's share, rounded up
        if sparse.issparse(matrix):
            distances = csgraph.dijkstra(known, directed=False, indices=row)
            excluded = [*partners[row], *matrix[[row]].indices]
        else:
            distances = matrix[row]
            excluded = partners[row]
        to_others = distances[np.isfinite(distances) & (distances > 0)]
        if not to_others.size:
            continue
        far_rows = np.setdiff1d(np.flatnonzero(distances > np.median(to_others)), excluded)
        for other in rng.choice(far_rows, min(quota, len(far_rows)), replace=False):
            shortcuts[min(row, other), max(row, other)] = to_others.min()
            partners[other].append(row)
    pairs = sorted(shortcuts)
    values = np.array([shortcuts[pair] for pair in pairs])
    return np.array(pairs, np.intp).reshape(-1, 2), values
