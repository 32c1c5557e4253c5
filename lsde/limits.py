"""The sizes past which lsde refuses a request, or works in another way.

Assign to these names to change them, as on a larger machine: ``lsde.limits.MEMORY_BYTES = 32e9``.
Any number will do, such as 2e5 for a count of rows, or ``math.inf`` for no limit. A request that is
refused raises ``ProblemTooLargeError``, with the prediction and a remedy.
"""

import sys
from numbers import Real
from types import ModuleType

# The most memory, in bytes, that may be predicted for one solve, one dense kernel, the lists of a
# large ``n_neighbors``, or one tile of a layout.
MEMORY_BYTES = 8e9

# The most floating-point operations that may be predicted for one solve, or for the exact neighbour
# search of a layout. This is about half an hour at 50 GFlop/s.
OPERATIONS = 1e14

# The most rows that ``SDE`` accepts. Unlike the predictions, this can be checked before all the
# rows are read.
EXACT_ROWS = 200_000

# The most landmarks for ``method="factorized"``. SCS's work grows as the sixth power of this.
FACTORIZED_LANDMARKS = 100

# The most seconds for one solve by SCS, which then stops and warns.
SCS_SECONDS = 1800.0

# The most anchors (rows that a model keeps to place others from) that ``max_anchors="auto"`` takes
# on a surface. More resolve finer folds, and make a larger model and a slower fit.
ANCHORS = 100_000

# The most rows in memory that are laid out as a whole. More are cut into tiles, which are parts of
# the map that are laid out separately. That bounds the memory, but keeps slightly fewer neighbours.
LAYOUT_ROWS = 2_000_000

# The rows in one tile, and also the most rows of a Dask input that are laid out as a whole. Larger
# tiles have fewer seams, and need more memory on each worker.
TILE_ROWS = 100_000

# The type of each limit, which is that of its default. Every upper-case name above is a limit.
_TYPES = {name: type(value) for name, value in vars().items() if name.isupper()}
# What is stored for an infinite limit. It is finite, so that the code can round it.
_LARGEST = {int: sys.maxsize, float: sys.float_info.max}


class _Limits(ModuleType):
    """The type of this module, which checks each new limit and converts it to its own type."""

    def __setattr__(self, name: str, value: object) -> None:
        limit_type = _TYPES.get(name)
        if limit_type is not None:
            least = 1 if limit_type is int else 0
            if not (isinstance(value, Real) and float(value) >= least):  # NaN fails this too
                raise ValueError(
                    f"lsde.limits.{name} must be a number of at least {least}, not {value!r}. "
                    "Assign math.inf for no limit."
                )
            value = limit_type(min(float(value), _LARGEST[limit_type]))
        super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Limits
