"""The scales and categories of a stream's columns, for ``standardize=True``.

They follow the rows that the stream holds, and must not give away one that has gone.
"""

from dataclasses import replace

import numpy as np

from lsde.data.categories import CategoryNames, find_categorical_columns
from lsde.data.scaling import ColumnSummary, Scaling
from lsde.runtime.arrays import Rows, round_on_log_scale
from lsde.stream.state import Stream

# A column's standard deviation is rounded to so many steps for each doubling, which changes it by
# up to 2%. An exact variance would be an equation for a lost row.
_DEVIATION_STEPS = 16


def update_scaling(stream: Stream) -> Stream:
    """Learn the scales and the categories again, from the rows that the stream holds now.

    If they change, so do all distances, and whatever was measured from the rows is dropped.
    """
    old = stream.scaling
    if old is None:
        return stream
    if not stream.store.n_rows:
        return replace(stream, scaling=Scaling.before_any_rows(old.kinds))
    summary = ColumnSummary.of(stream.store.rows_of(stream.store.numbers), old.kinds, old.names)
    new = Scaling.of(summary, old.kinds)
    new = replace(new, deviations=round_on_log_scale(new.deviations, _DEVIATION_STEPS))
    if _scale_alike(new, old):
        return replace(stream, scaling=new)
    chart = stream.last_chart
    if chart is not None:
        chart = chart.without_measurements()
    return replace(stream, scaling=new, last_chart=chart, cache={})


def _scale_alike(new: Scaling, old: Scaling) -> bool:
    """Return whether two scalings of one stream have the same deviations and categories."""
    if not np.array_equal(new.deviations, old.deviations):
        return False
    return all(np.array_equal(codes, old.codes[column]) for column, codes in new.codes.items())


def record_category_names(stream: Stream, rows: Rows, names: CategoryNames) -> Stream:
    """Add to the scaling the names of the categories that these stored rows have, and no others."""
    scaling = stream.scaling
    if scaling is None or not names:
        return stream
    codes = np.unique(rows[:, find_categorical_columns(scaling.kinds)]).tolist()
    known_names = scaling.names | {code: names[code] for code in codes}
    return replace(stream, scaling=replace(scaling, names=known_names))
