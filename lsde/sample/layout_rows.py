"""The rows that a layout takes: all of them, or the sample that its tiles start from."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from lsde.runtime.arrays import Array
from lsde.sample.neighborhoods import Neighborhoods, neighborhoods_of
from lsde.sample.source import Status, gather_many

# For each sample that is still in use, its searches by the rows that they had to include.
_SEARCHED = WeakKeyDictionary[Neighborhoods, dict[bytes, Neighborhoods]]()


def layout_rows(sample: Neighborhoods, including: Array | None = None) -> Neighborhoods:
    """Return as many inliers as the source's limit allows, ``including`` these input rows.

    That may be the sample itself. Any others are searched once, however many layouts are made.
    """
    source, search, like = sample.source, sample.search, sample.points
    if source is None or source.limit is None:
        return sample
    including = sample.rows[:0] if including is None else including
    inliers = np.flatnonzero(source.status == Status.INLIER)
    count = source.limit.allowed(len(inliers), like, search)
    has_enough = not sample.sampled or len(sample.origins[0]) >= count
    if has_enough and len(like) <= count and np.isin(including, sample.rows).all():
        return sample
    searched = _SEARCHED.setdefault(sample, {})
    if (key := including.tobytes()) not in searched:
        others = np.setdiff1d(inliers, including)
        room = max(0, count - len(including))
        chosen = np.union1d(including, others[search.sample(len(others), room)])
        is_robust = source.screen is not None
        points, numbers = gather_many(source.X, chosen, like, source.metric, search, is_robust)
        found = neighborhoods_of(points, numbers, search, sample.indices.shape[1], sample.geometry)
        searched[key] = replace(found, source=source, sampled=count < len(inliers))
    return searched[key]
