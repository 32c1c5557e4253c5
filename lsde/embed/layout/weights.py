"""The weights of a layout's terms, which ``separation`` chooses."""

from typing import NamedTuple

import numpy as np

_CROWDED_WIDTH = 10  # columns; a wider map has room for the lengths, which keep neighbours best


class Weights(NamedTuple):
    """The constants of the objective in ``objective.py``. Lengths are in a pair's own units."""

    crowding: float  # one over the strength of the repulsion; about the rows within a unit
    core: float  # the squared length past which a neighbour's attraction fades
    stiffness: float  # of a row's rods together, if it shares all its neighbours with them
    witness_power: float  # how steeply that falls with the share of neighbours in common
    rod_limit: float  # the error in a rod's length past which its force hardly grows
    own_spacing: float  # the share of it that is a row's unit, if its neighbours' spacing is less
    tie: float  # to the outline
    pressure: float  # repulsion over attraction; above 1 it draws loose parts in and fills the page

    @classmethod
    def at(cls, separation: float, width: int) -> "Weights":
        """Interpolate between true lengths at 0, the default at 0.5 and wide gaps at 1."""
        room = max(1, width / _CROWDED_WIDTH) ** 2
        logs = np.log([_TRUE_LENGTHS, _DEFAULT, _WIDE_GAPS]).T
        weights = cls(*(float(np.exp(np.interp(separation / room, [0, 0.5, 1], v))) for v in logs))
        return weights._replace(stiffness=weights.stiffness * room)


_TRUE_LENGTHS = Weights(
    crowding=1,
    core=0.25,
    stiffness=3.7,
    witness_power=0.7,
    rod_limit=80,
    own_spacing=1,
    tie=0.35,
    pressure=1,
)
_DEFAULT = Weights(
    crowding=7,
    core=1.9,
    stiffness=0.5,
    witness_power=16,
    rod_limit=30,
    own_spacing=0.5,
    tie=0.3,
    pressure=1.04,
)
_WIDE_GAPS = _DEFAULT._replace(crowding=30, tie=0.075, pressure=0.9)
