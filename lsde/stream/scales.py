"""The scales of a stream's columns, which follow its rows and must not give one away."""

from dataclasses import replace

import numpy as np

from lsde.data.categories import Names, categorical
from lsde.data.scaling import Scaling, Summary
from lsde.runtime.arrays import Rows, rounded
from lsde.stream.state import Stream

_STEPS = 16  # to each doubling of a scale; an exact variance would be an equation for a lost row


def rescaled(stream: Stream) -> Stream:
    """Learn the scales and the categories again, from the rows that the stream holds now."""
    old = stream.scaling
    if old is None:
        return stream
    if not stream.store.n_rows:
        return replace(stream, scaling=Scaling.before_any_rows(old.kinds))
    summary = Summary.of(stream.store.rows_of(stream.store.numbers), old.kinds, old.names)
    new = Scaling.of(summary, old.kinds)
    new = replace(new, deviations=rounded(new.deviations, _STEPS))
    is_same = np.array_equal(new.deviations, old.deviations) and all(
        np.array_equal(codes, old.codes[place]) for place, codes in new.codes.items()
    )
    if is_same:
        return replace(stream, scaling=new)
    chart = stream.last_chart and replace(stream.last_chart, points=None, near=None)
    return replace(stream, scaling=new, last_chart=chart, cache={})


def with_names(stream: Stream, rows: Rows, names: Names) -> Stream:
    """Note the names of the categories that these stored rows have, and of no others."""
    scaling = stream.scaling
    if scaling is None or not names:
        return stream
    codes = np.unique(rows[:, categorical(scaling.kinds)]).tolist()
    names = scaling.names | {code: names[code] for code in codes}
    return replace(stream, scaling=replace(scaling, names=names))
