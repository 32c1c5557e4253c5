"""The two ways into a layout: from an outline, coarse to fine; or from a map of the same rows."""

from functools import partial

import numpy as np
from scipy.spatial import cKDTree

from lsde.embed.layout.coarsening import between_cells, drawn, parents_among
from lsde.embed.layout.descent import Descent, Stretch
from lsde.embed.layout.tether import Leeway
from lsde.embed.layout.weights import Weights
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array
from lsde.runtime.loop_threads import LoopThreads
from lsde.runtime.threads import available_threads

_COARSEST = 2000  # the most rows of the coarsest level
_FACTOR = 6  # the rows of a level, over those of the level above
_FEWEST_STEPS, _MOST_STEPS = 60, 300  # over the whole schedule
_WORK = 6e5  # rows times steps, between those bounds
# A coarse level stops early, as the level below would lose the fine texture that the end gives.
_COARSE_END = 0.6
# A warm start enters late, where the map is loose enough to settle but no longer rearranges.
_WARM_START = 0.5
_WARM_STEPS, _WARM_WORK = (40, 70), 2.5e5


def lay_out(outline: Array, near: Neighbors, weights: Weights, verbose: bool = False) -> Array:
    """Lay out rows that have these neighbours, around an outline in the units of the data."""
    return _level(outline, near, weights, 1, verbose)


def lay_out_from(
    start: Array,
    outline: Array,
    near: Neighbors,
    weights: Weights,
    leeway: Leeway,
    verbose: bool = False,
) -> Array:
    """Improve a map of these rows, in its own frame and within a ``leeway`` of where they are."""
    steps = int(np.clip(_WARM_WORK / len(start), *_WARM_STEPS))
    stretch = Stretch(_WARM_START, 1, steps)
    return Descent(outline, near, weights).run(start, stretch, leeway, verbose)


def _level(outline: Array, near: Neighbors, weights: Weights, end: float, verbose: bool) -> Array:
    """Run the schedule up to ``end``, from the level above or, with none, from the outline."""
    steps = int(end * np.clip(_WORK / len(outline), _FEWEST_STEPS, _MOST_STEPS))
    stretch = Stretch(0, end, steps)
    if len(outline) <= _COARSEST:
        return Descent(outline, near, weights).run(outline, stretch, verbose=verbose)
    with LoopThreads(available_threads()) as threads:
        start, descent = threads.both(
            partial(_from_above, outline, near, weights, verbose),
            partial(Descent, outline, near, weights),
        )
    return descent.run(start, stretch, verbose=verbose)


def _from_above(outline: Array, near: Neighbors, weights: Weights, verbose: bool) -> Array:
    """Lay out a coarser level, and return the place of each row's parent there."""
    chosen = drawn(near, len(outline) // _FACTOR)
    parents = parents_among(near, chosen)
    cells = between_cells(near, chosen, parents)
    above = _level(outline[chosen], cells, weights, _COARSE_END, verbose)
    if (orphans := parents < 0).any():  # a part with no row above goes where its outline does
        parents[orphans] = cKDTree(outline[chosen]).query(outline[orphans])[1]
    return above[parents]
