"""Fill the gaps in rows from the rows around them, and tell which rows say too little for that."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lsde.data.exact_index import least
from lsde.runtime.arrays import Array, slices, squared_norms
from lsde.runtime.loop_threads import LoopThreads
from lsde.runtime.threads import available_threads, serial_blas

_BLOCK_ENTRIES = 500_000  # few enough to stay in the cache
_NEAREST = 24  # rows that a gap is filled from
_ROUNDS = 4
_REFERENCES = 4000  # rows that the others are filled from, while the gaps are learned
_FACTORS, _STEPS = 10, 25  # of the linear model that gives the first guess
_RIDGE = 0.01  # of a neighbourhood's variance
_VAGUE = 3  # variance left in a row's gaps, over that of its neighbours in its measured columns


def measured_means(rows: Array) -> Array:
    """Each column's mean, or zero if nothing in it was measured."""
    present = ~np.isnan(rows)
    return rows.sum(axis=0, where=present) / present.sum(axis=0).clip(1)


def fill_gaps(rows: Array, known: Array | None = None) -> tuple[Array, Array]:
    """Fill rows from each other and from ``known`` ones. Also return the mask of vague rows.

    A sample of them is filled in a few rounds, and all the rows are then filled from that.
    """
    known = rows[:0] if known is None else known
    vague = np.zeros(len(rows), bool)
    if not np.isnan(rows).any():
        return rows, vague
    sample = np.arange(0, len(rows), len(rows) // _REFERENCES + 1)
    filled = rows.copy()
    guessed = _linear_guess(np.vstack([rows[sample], known[:: len(known) // 200 + 1]]))
    filled[sample] = guessed[: len(sample)]
    if len(rows) + len(known) == 1:
        return filled, vague
    definite = sample
    for some in *[sample] * (_ROUNDS - 1), np.arange(len(rows)):
        if np.count_nonzero(~vague[sample]) + len(known) >= 2:
            definite = sample[~vague[sample]]
        place = np.full(len(rows), -1)
        place[definite] = np.arange(len(definite))
        references = np.vstack([filled[definite], known])
        filled[some], vague[some] = fill_from(references, rows[some], place[some])
    return filled, vague & (len(known) > 0 or not vague.all())


def fill_from(references: Array, rows: Array, own: Array | None = None) -> tuple[Array, Array]:
    """Fill each row by itself, as the affine combination of complete ones that best matches it.

    ``own`` is each row's place among the references, or -1, if it must not be filled from itself.
    """
    filled, vague = rows.copy(), np.zeros(len(rows), bool)
    gappy, centre = np.flatnonzero(np.isnan(rows).any(axis=1)), np.median(references[:99], axis=0)
    references = references - centre
    terms = np.hstack([references**2, -2 * references]).T
    k = min(_NEAREST + 1, len(references) - (own is not None))
    blocks = slices(len(gappy), _BLOCK_ENTRIES // max(len(references), k * rows.shape[1]))

    def fill(first: int, last: int) -> None:
        for some in (gappy[block] for block in blocks[first:last]):
            present, values = ~np.isnan(rows[some]), np.nan_to_num(rows[some] - centre)
            table = np.hstack([present, values]) @ terms
            if own is not None:
                listed = np.flatnonzero(own[some] >= 0)
                table[listed, own[some][listed]] = np.inf
            nearest = references[least(table, k)]
            offsets = nearest - values[:, None]
            measured = offsets * present[:, None]
            guess = (_weights(measured)[:, None] @ nearest)[:, 0] + centre
            filled[some] = np.where(present, rows[some], guess)
            vague[some] = _are_vague(measured, offsets - measured)

    if blocks:
        with LoopThreads(available_threads()) as threads, serial_blas():
            threads.share(fill, len(blocks))
    return filled, vague


def _weights(offsets: Array) -> Array:
    """The farthest neighbour only marks where the weights have faded to zero."""
    from lsde.data.affine import affine_weights

    r = np.sqrt(squared_norms(offsets))
    horizon, unmapped = r.max(axis=1) * (1 + 1e-6), np.zeros((1, 0))
    return affine_weights(offsets @ offsets.mT, np.zeros(r.shape, int), r, horizon, unmapped)[0]


def _are_vague(measured: Array, gaps: Array) -> Array:
    """Whether a row's neighbours differ in its gaps by much that its measured columns leave open.

    They then lie on several layers, or all over the data.
    """
    k = measured.shape[1]
    if k <= _NEAREST:  # too few rows to tell
        return np.zeros(len(measured), bool)
    measured = measured - measured.mean(axis=1, keepdims=True)
    variance = squared_norms(measured).mean(axis=1)
    gram = measured @ measured.mT / (_RIDGE * variance).clip(1e-300)[:, None, None]
    residual = np.linalg.inv(gram + np.eye(k)) - 1 / k  # of a ridge regression with an intercept
    left = squared_norms(residual @ (gaps - gaps[:, :1])).sum(axis=1)
    return left > _VAGUE * variance * squared_norms(residual).sum(axis=1)


def _linear_guess(rows: Array) -> Array:
    """By probabilistic PCA, which is exact for rows that span few dimensions."""
    present, (n, width) = ~np.isnan(rows), rows.shape
    filled, count = np.where(present, rows, measured_means(rows)), min(_FACTORS, width - 1, n - 1)
    axes = np.random.default_rng(0).normal(size=(width, count))
    for _ in range(_STEPS * bool(count and np.ptp(filled, axis=0).any())):
        centred = filled - (mean := filled.mean(axis=0))
        axes = np.linalg.svd(centred.T @ (centred @ axes), full_matrices=False)[0]
        variances, total = ((centred @ axes) ** 2).mean(axis=0), squared_norms(centred).mean()
        noise = max((total - variances.sum()) / (width - count), 1e-9 * total)
        loadings = axes * np.sqrt((variances - noise).clip(0) / noise)
        outer = (loadings[:, :, None] * loadings[:, None]).reshape(width, -1)
        precision = (present @ outer).reshape(n, count, count) + np.eye(count)
        factors = np.linalg.solve(precision, (centred * present @ loadings)[:, :, None])[:, :, 0]
        filled = np.where(present, rows, mean + factors @ loadings.T)
    return filled


def check_columns_meet(rows: Array) -> None:
    """Nothing relates two groups of columns that no row has measured together."""
    present = ~np.isnan(rows)
    if present[:, present.any(axis=0)].all(axis=0).any():
        return
    links = sparse.csr_array(present)
    labels = csgraph.connected_components(sparse.block_array([[None, links], [links.T, None]]))[1]
    if np.ptp(labels[: len(rows)]):
        raise ValueError(
            "Some groups of rows have no measured column in common, so they have no distance. "
            "Embed the groups separately, or impute their values."
        )
