"""Fill in missing values before any distance is measured, so that they make no shortcuts.

A *gap* is a NaN. Gaps are first guessed by probabilistic PCA. Each row is then filled from the
affine combination of nearby complete rows, the *references*, that best matches its measured values.
Measured values are never changed.

A row is *vague* if its measured values say too little to fill its gaps, as when it could lie on
either of two layers of a fold. Vague rows do not shape the map.
"""

from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lsde.data.exact_index import least_columns
from lsde.data.points import EuclideanPoints
from lsde.exceptions import warn
from lsde.runtime.arrays import Array, Rows, slices, squared_norms
from lsde.runtime.loop_threads import LoopThreads
from lsde.runtime.threads import available_threads, serial_blas

# The references that a row is filled from. More of them average out more noise, but reach farther
# round a bend.
_NEIGHBORS = 24
# The most rows that are sampled to serve as references. More give nearer neighbours, but every row
# with a gap is compared with all of them.
_MOST_REFERENCES = 4000
# How often the references are filled from each other. Each round starts from better values than
# the last, and costs one more search.
_ROUNDS = 4
# The references' centre is the median of the first so many. A rough centre will do, as it serves
# only to keep digits in the inner products.
_CENTRE_ROWS = 99
# The horizon, at which weights fade to zero, over the distance to the farthest neighbour. It is
# just above 1 so that the weights do not all vanish when the distances tie.
_HORIZON_MARGIN = 1 + 1e-6
# The values in the arrays for one block of rows: few enough to stay in the cache.
_BLOCK_ENTRIES = 500_000

# The most factors of the probabilistic PCA. It is exact for rows that span no more dimensions, and
# each row costs a linear solve of this order.
_PCA_FACTORS = 10
# The iterations of the probabilistic PCA, which trade time against the quality of the first guess.
_PCA_STEPS = 25
# The most rows, of those that are complete already, that join the sample in that PCA.
_PCA_KNOWN_ROWS = 200
# The least variance of the noise, as a share of the total. The loadings are divided by its root.
_PCA_LEAST_NOISE = 1e-9

# A row is vague if its neighbours' unexplained variance in its gaps is over this many times their
# variance in its measured columns. A lower ratio keeps more rows from shaping the map, and a higher
# one lets in rows that were filled from two layers.
_VAGUE_VARIANCE_RATIO = 3
# The ridge of the regression that tries to explain it, as a share of that measured variance.
# Without one, the regression could explain anything by the noise in many measured columns.
_VAGUE_RIDGE = 0.01


class FilledPoints(EuclideanPoints):
    """Complete points that fill the gaps of any row that is measured against them."""

    fills_gaps: ClassVar[bool] = True

    def adapt(self, rows: Rows) -> Rows:
        rows = super().adapt(rows)
        if np.isnan(rows).any():
            rows, _ = fill_from(self.rows, rows)
        return rows

    def are_vague(self, rows: Rows) -> Array:
        """Return the mask of the input rows that say too little to be placed among these points."""
        _, vague = fill_from(self.rows, super().adapt(rows))
        return vague


def warn_of_vague_rows(count: int) -> None:
    """Tell the user that ``count`` rows are vague, unless that is zero."""
    if count:
        warn(
            "vague_rows",
            f"Too few values were measured in {count:,} of the rows to tell where they belong. "
            "They do not shape the map, and their own places on it are guesses. Drop those "
            "rows, or supply more of their values.",
        )


def refuse_disjoint_columns(rows: Array) -> None:
    """Raise if the rows fall into groups that share no measured column, as nothing relates them."""
    present = ~np.isnan(rows)
    # Rows with the same first measured column are related, so each such set counts as one row.
    first_columns = np.where(present.any(axis=1), present.argmax(axis=1), -1)
    sets = [present[first_columns == column].any(axis=0) for column in np.unique(first_columns)]
    # The nodes are those sets and then the columns, and each measured value joins one of each.
    links = sparse.csr_array(np.array(sets))
    bipartite = sparse.block_array([[None, links], [links.T, None]])
    _, components = csgraph.connected_components(bipartite)
    if np.ptp(components[: len(sets)]) > 0:
        raise ValueError(
            "Some groups of rows have no measured column in common, so they have no distance. "
            "Embed the groups separately, or impute their values."
        )


def measured_means(rows: Array) -> Array:
    """Return the mean of each column's measured values, or zero for a column that has none."""
    present = ~np.isnan(rows)
    return rows.sum(axis=0, where=present) / present.sum(axis=0).clip(1)


def fill_gaps(rows: Array, known: Array | None = None) -> tuple[Array, Array]:
    """Return the rows with their gaps filled, and the mask of the vague ones.

    They are filled from each other, and from any ``known`` rows, which are complete. A sample is
    filled over a few rounds, and in the last round all the rows are filled from that sample.
    """
    if known is None:
        known = rows[:0]
    n = len(rows)
    vague = np.zeros(n, bool)
    if not np.isnan(rows).any():
        return rows, vague

    sample = np.arange(0, n, n // _MOST_REFERENCES + 1)
    some_known = known[:: len(known) // _PCA_KNOWN_ROWS + 1]
    filled = rows.copy()
    filled[sample] = _fill_by_pca(np.vstack([rows[sample], some_known]))[: len(sample)]
    if n + len(known) == 1:
        return filled, vague

    trusted = sample  # the rows that serve as references
    for round_number in range(1, _ROUNDS + 1):
        targets = sample if round_number < _ROUNDS else np.arange(n)
        not_vague = sample[~vague[sample]]
        if len(not_vague) + len(known) >= 2:  # each row needs a reference other than itself
            trusted = not_vague
        own_positions = np.full(n, -1)
        own_positions[trusted] = np.arange(len(trusted))
        references = np.vstack([filled[trusted], known])
        filled[targets], vague[targets] = fill_from(
            references, rows[targets], own_positions[targets]
        )
    if vague.all() and not len(known):  # no row would be left to shape the map
        vague[:] = False
    return filled, vague


def fill_from(references: Array, rows: Array, own: Array | None = None) -> tuple[Array, Array]:
    """Return the rows filled from complete ``references``, and the mask of the vague rows.

    Each row's result depends on no other row. If some of the rows are references too, ``own`` gives
    each row's position among the references, or -1, so that none is filled from itself.
    """
    filled = rows.copy()
    vague = np.zeros(len(rows), bool)
    incomplete = np.flatnonzero(np.isnan(rows).any(axis=1))
    centre = np.median(references[:_CENTRE_ROWS], axis=0)
    references = references - centre
    # A row's mask and values times these terms give its squared distances to the references over
    # its measured columns, less a constant for the row.
    terms = np.hstack([references**2, -2 * references]).T
    n_usable = len(references) if own is None else len(references) - 1
    k = min(_NEIGHBORS + 1, n_usable)  # the last neighbour only marks the horizon
    # A search reads all the terms, so it takes larger blocks than wide rows' neighbours fit in.
    blocks = slices(len(incomplete), _BLOCK_ENTRIES // max(len(references), rows.shape[1]))
    rows_at_once = _BLOCK_ENTRIES // (k * rows.shape[1])

    def fill_blocks(first: int, end: int) -> None:
        for block in blocks[first:end]:
            targets = incomplete[block]
            present = ~np.isnan(rows[targets])
            values = np.nan_to_num(rows[targets] - centre)
            table = np.hstack([present, values]) @ terms
            if own is not None:
                also_references = np.flatnonzero(own[targets] >= 0)
                table[also_references, own[targets][also_references]] = np.inf
            nearest = least_columns(table, k)
            for part in slices(len(targets), rows_at_once):
                some = targets[part]
                guess, vague[some] = _guess(values[part], present[part], references[nearest[part]])
                filled[some] = np.where(present[part], rows[some], guess + centre)

    if blocks:
        with LoopThreads(available_threads()) as threads, serial_blas():
            threads.share(fill_blocks, len(blocks))
    return filled, vague


def _guess(values: Array, present: Array, neighbors: Array) -> tuple[Array, Array]:
    """Return the blend of each row's neighbours that best matches it, and the mask of vague rows.

    ``values`` has zeros where ``present`` is False, and ``neighbors`` has the shape (n, k, d).
    """
    offsets = neighbors - values[:, None]
    in_measured = offsets * present[:, None]
    offsets -= in_measured  # which leaves those in the gaps
    weights = _matching_weights(in_measured)
    return (weights[:, None] @ neighbors)[:, 0], _find_vague(in_measured, offsets)


def _matching_weights(offsets: Array) -> Array:
    """Return the affine weights (n, k) that best match n rows, from their ``offsets`` (n, k, d).

    The offsets lead from each row to its k neighbours, the farthest of which gets nearly no weight.
    """
    from lsde.data.affine import affine_weights

    distances = np.sqrt(squared_norms(offsets))
    horizon = distances.max(axis=1) * _HORIZON_MARGIN
    no_map = np.zeros((1, 0))
    no_indices = np.zeros(distances.shape, int)
    weights, _ = affine_weights(offsets @ offsets.mT, no_indices, distances, horizon, no_map)
    return weights


def _find_vague(in_measured: Array, in_gaps: Array) -> Array:
    """Return the mask of the rows whose neighbours differ in the gaps in a way that is unexplained.

    Those neighbours lie on several layers, or all over the data. Both arguments have the shape
    (rows, k, columns), and hold the offsets to the neighbours: the first in each row's measured
    columns, and the second in its gaps, with zeros elsewhere. The second is regressed on the first.
    """
    n, k, _ = in_measured.shape
    if k <= _NEIGHBORS:  # too few references to tell
        return np.zeros(n, bool)
    centred = in_measured - in_measured.mean(axis=1, keepdims=True)
    variance = squared_norms(centred).mean(axis=1)
    ridge = (_VAGUE_RIDGE * variance).clip(1e-300)
    gram = centred @ centred.mT / ridge[:, None, None]
    # This takes k values to their residuals under a ridge regression with an intercept.
    to_residuals = np.linalg.inv(gram + np.eye(k)) - 1 / k
    unexplained = squared_norms(to_residuals @ (in_gaps - in_gaps[:, :1])).sum(axis=1)
    degrees_of_freedom = squared_norms(to_residuals).sum(axis=1)
    return unexplained > _VAGUE_VARIANCE_RATIO * variance * degrees_of_freedom


def _fill_by_pca(rows: Array) -> Array:
    """Return the rows with their gaps filled by probabilistic PCA, starting from the means.

    Each iteration improves the axes by one step of subspace iteration, and then sets each gap to
    its expected value, given the row's measured ones.
    """
    n, width = rows.shape
    present = ~np.isnan(rows)
    filled = np.where(present, rows, measured_means(rows))
    n_factors = min(_PCA_FACTORS, width - 1, n - 1)
    if n_factors == 0 or not np.ptp(filled, axis=0).any():
        return filled
    axes = np.random.default_rng(0).normal(size=(width, n_factors))
    for _ in range(_PCA_STEPS):
        mean = filled.mean(axis=0)
        centred = filled - mean
        axes = np.linalg.svd(centred.T @ (centred @ axes), full_matrices=False).U
        loadings = _loadings(centred, axes)
        factors = _expected_factors(centred, present, loadings)
        filled = np.where(present, rows, mean + factors @ loadings.T)
    return filled


def _loadings(centred: Array, axes: Array) -> Array:
    """Return the loadings (columns, factors) along these axes, in deviations of the noise."""
    width, n_factors = axes.shape
    variances = ((centred @ axes) ** 2).mean(axis=0)
    total = squared_norms(centred).mean()
    noise = max((total - variances.sum()) / (width - n_factors), _PCA_LEAST_NOISE * total)
    return axes * np.sqrt((variances - noise).clip(0) / noise)


def _expected_factors(centred: Array, present: Array, loadings: Array) -> Array:
    """Return the posterior mean of each row's factors, given only its ``present`` columns."""
    width, n_factors = loadings.shape
    outer_products = (loadings[:, :, None] * loadings[:, None]).reshape(width, -1)
    precision = (present @ outer_products).reshape(-1, n_factors, n_factors) + np.eye(n_factors)
    projections = (centred * present) @ loadings
    return np.linalg.solve(precision, projections[:, :, None])[:, :, 0]
