"""The rows that a landmark fit lays out: all of them, unless a limit is in the way."""

from dataclasses import replace
from typing import TypeGuard

import numpy as np
from scipy import sparse

from lsde import limits
from lsde.exceptions import warn
from lsde.fitting.sample import Sample, gather_points, prepare_sample, sample_size
from lsde.fitting.settings import Settings
from lsde.graph.far_groups import refuse_far_groups
from lsde.graph.indexed import indexed, is_worth_indexing
from lsde.graph.points import EuclideanPoints, Metric, Points
from lsde.numerics.arrays import Array, Rows, dense, row_width
from lsde.parallel.blocks import take_rows
from lsde.polish.finish import LayoutRows

# At the peak of a fit, beyond the input. Rows are gathered, and then copied.
_BYTES_A_ROW, _BYTES_A_COLUMN, _BYTES_A_COORDINATE = 1800, 16, 100
_FEWEST = 1000  # rows, whatever the memory


def rows_wanted(n: int, like: Points, settings: Settings) -> int:
    """How many of n rows ``like`` these are to be laid out, if memory allows."""
    wanted = min(n, limits.LAYOUT_ROWS, settings.anchor_cap if settings.max_anchors else n)
    if not isinstance(like, EuclideanPoints) or like.fills_gaps:  # their search is quadratic
        return min(wanted, sample_size(settings))
    if settings.neighbor_search == "exact":
        return min(wanted, int(np.sqrt(limits.OPERATIONS / (row_width(like.rows) + 50))))
    return wanted


def rows_allowed(n: int, like: Points, settings: Settings) -> int:
    each = (
        _BYTES_A_ROW + _BYTES_A_COLUMN * row_width(like.rows) + _BYTES_A_COORDINATE * settings.rank
    )
    return min(rows_wanted(n, like, settings), max(_FEWEST, int(limits.MEMORY_BYTES / each)))


def gather_many(
    X: Rows, indices: Array, like: Points, metric: Metric, settings: Settings
) -> tuple[Points, Array]:
    """As ``gather_points``, but indexed by cells where that pays."""
    if not _pays_to_index(like, len(indices), settings):
        return gather_points(X, indices, metric, settings)
    rows, workers = dense(take_rows(X, indices, settings.workers)), settings.workers.on_all_cores()
    refuse_far_groups(like, rows)
    if like.spherical:
        rows = like.in_blocks(lambda adapted: adapted, rows)
    return indexed(rows, like.spherical, like.centred, settings.seed, workers), indices


def indexed_if_it_pays(points: Points, settings: Settings) -> Points:
    if not _pays_to_index(points, len(points), settings):
        return points
    workers = settings.workers.on_all_cores()
    return indexed(points.rows, points.spherical, points.centred, settings.seed, workers)


def _pays_to_index(like: Points, count: int, settings: Settings) -> TypeGuard[EuclideanPoints]:
    return (
        isinstance(like, EuclideanPoints)
        and not like.fills_gaps
        and not sparse.issparse(like.rows)
        and settings.neighbor_search == "auto"
        and is_worth_indexing(count, like.rows.shape[1])
    )


def gather_layout_rows(
    X: Rows,
    metric: Metric,
    sample: Sample,
    anchors: Array,
    inliers: Array | None,
    settings: Settings,
) -> LayoutRows:
    """The rows ``anchors``, and as many ``inliers`` as allowed. None stands for all rows."""
    n, points = X.shape[0], sample.points
    chosen = np.arange(n) if inliers is None else np.flatnonzero(inliers)
    count = rows_allowed(len(chosen), points, settings) if points.complete else n
    if count < rows_wanted(len(chosen), points, settings):
        warn(
            f"Laying out all {len(chosen):,} rows would pass lsde.limits.MEMORY_BYTES, so only "
            f"{max(count, len(anchors)):,} were, and the others were placed. "
            "Raise that limit for a finer map."
        )
    whole, sampled = count >= len(chosen), len(sample.groups)
    if len(points) <= count and sampled >= min(n, count) and np.isin(anchors, sample.rows).all():
        return LayoutRows(points, sample.rows, sample.nearest, whole=sampled == n)
    if not whole:
        others = np.random.default_rng(settings.seed).permutation(np.setdiff1d(chosen, anchors))
        chosen = np.union1d(anchors, others[: max(0, count - len(anchors))])
    points, numbers = gather_many(X, chosen, points, metric, settings)
    laid = prepare_sample(points, replace(settings, robust=False), numbers)
    return LayoutRows(laid.points, laid.rows, laid.nearest, whole)
