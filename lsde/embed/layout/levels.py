"""Run a layout: from an outline by the multilevel method, or by a warm start from an earlier map.

The multilevel method lays out a coarser version of the neighbour graph first, and starts each row
at its *parent*, the row that stands for it there. The coarsest level starts from the *outline*, the
overall shape to which every level is tied. Times are those of the schedule in ``descent``, which
runs from 0 to 1.
"""

from functools import partial

import numpy as np
from scipy.spatial import cKDTree

from lsde.embed.layout.coarsening import cell_neighbors, choose_cell_centres, parents_among
from lsde.embed.layout.constraints import DisplacementLimit
from lsde.embed.layout.descent import Descent, Span
from lsde.embed.layout.weights import Weights
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array
from lsde.runtime.loop_threads import LoopThreads
from lsde.runtime.threads import available_threads

# The most rows that start straight from the outline. So many can still afford ``_MOST_STEPS``.
_COARSEST_ROWS = 2000
# The rows of a level, over those of the next coarser one. A greater factor makes the coarse levels
# cheaper, and leaves more for each finer one to arrange.
_COARSENING_FACTOR = 6
# The time at which a coarse level stops. The next level would lose the fine texture that the rest
# of the schedule gives.
_COARSE_END = 0.6

# The budget for the whole schedule, in rows times steps, and the bounds on the steps that it gives:
# the most up to 2,000 rows, and the fewest from 10,000 on. Steps trade time for neighbours kept.
# A small level can afford many, and a large one starts from the arrangement of its coarser levels.
_ROW_STEPS = 6e5
_FEWEST_STEPS = 60
_MOST_STEPS = 300

# The time at which a warm start enters. The map is then loose enough to settle, but no longer
# rearranges.
_WARM_BEGIN = 0.5
# The budget for a warm start, in rows times steps, and the bounds on its steps: the most up to
# about 3,500 rows, and the fewest from about 6,000 on. A stream pays for them at every refit.
_WARM_ROW_STEPS = 2.5e5
_FEWEST_WARM_STEPS = 40
_MOST_WARM_STEPS = 70


def lay_out(outline: Array, near: Neighbors, weights: Weights, verbose: bool = False) -> Array:
    """Lay out rows that have these neighbours, around an outline in the units of the data.

    The map is centred, but not in the data's units.
    """
    return _lay_out_level(outline, near, weights, end=1, verbose=verbose)


def refine_layout(
    start: Array,
    outline: Array,
    near: Neighbors,
    weights: Weights,
    displacement_limit: DisplacementLimit,
    verbose: bool = False,
) -> Array:
    """Improve the map ``start`` by a warm start, keeping its origin and its scale."""
    steps = int(np.clip(_WARM_ROW_STEPS / len(start), _FEWEST_WARM_STEPS, _MOST_WARM_STEPS))
    span = Span(_WARM_BEGIN, 1, steps)
    return Descent(outline, near, weights).run(start, span, displacement_limit, verbose)


def _lay_out_level(
    outline: Array, near: Neighbors, weights: Weights, end: float, verbose: bool
) -> Array:
    """Run the schedule up to the time ``end``, after any coarser levels, and return the map."""
    steps = int(end * np.clip(_ROW_STEPS / len(outline), _FEWEST_STEPS, _MOST_STEPS))
    span = Span(0, end, steps)
    if len(outline) <= _COARSEST_ROWS:
        return Descent(outline, near, weights).run(outline, span, verbose=verbose)
    # This level's springs are built while the coarser levels run.
    with LoopThreads(available_threads()) as threads:
        start, descent = threads.both(
            partial(_start_from_coarser_level, outline, near, weights, verbose),
            partial(Descent, outline, near, weights),
        )
    return descent.run(start, span, verbose=verbose)


def _start_from_coarser_level(
    outline: Array, near: Neighbors, weights: Weights, verbose: bool
) -> Array:
    """Lay out the next coarser level, and return the coordinates there of each row's parent."""
    centres = choose_cell_centres(near, len(outline) // _COARSENING_FACTOR)
    parents = parents_among(near, centres)
    coarse_near = cell_neighbors(near, centres, parents)
    coarse_map = _lay_out_level(outline[centres], coarse_near, weights, _COARSE_END, verbose)
    # Rows whose lists lead to no centre take the one that is nearest in the outline.
    orphans = parents < 0
    if orphans.any():
        parents[orphans] = cKDTree(outline[centres]).query(outline[orphans])[1]
    return coarse_map[parents]
