"""What lsde refuses to attempt. Assign to these to allow more on a larger machine.

Any number will do, such as 2e5 for a count of rows, or ``math.inf`` for no limit.
"""

import sys
from numbers import Real
from types import ModuleType

MEMORY_BYTES = 8e9  # predicted for one solve, or for one dense kernel
OPERATIONS = 1e14  # predicted for one solve: about half an hour at 50 GFlop/s
EXACT_ROWS = 200_000  # rows given to SDE
FACTORIZED_LANDMARKS = 100  # SCS's work grows as the sixth power of this
SCS_SECONDS = 1800.0  # for one solve by SCS, which then stops and warns
ANCHORS = 100_000  # with max_anchors="auto"
LAYOUT_ROWS = 2_000_000  # in memory, that are laid out as a whole; more go in tiles
TILE_ROWS = 100_000  # in a tile; also the most of a Dask input that are laid out as a whole

_TYPES = {name: type(value) for name, value in vars().items() if name.isupper()}
_LARGEST = {int: sys.maxsize, float: sys.float_info.max}  # finite, so that they can be rounded


class _Limits(ModuleType):
    """The type of this module. It stores each limit as the type that the code computes with."""

    def __setattr__(self, name: str, value: object) -> None:
        if (kind := _TYPES.get(name)) is not None:
            least = 1 if kind is int else 0
            if not isinstance(value, Real) or not float(value) >= least:
                raise ValueError(
                    f"lsde.limits.{name} must be a number of at least {least}, not {value!r}. "
                    "Assign math.inf for no limit."
                )
            value = kind(min(float(value), _LARGEST[kind]))
        super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Limits
