"""The weights of a layout's terms, which the parameter ``separation`` chooses.

The symbols in the comments are those of ``objective``, which states the terms. A *unit* is the
length on the map that suits a row's surroundings, and a *rod* is a spring that tries to keep the
distance between two neighbours.
"""

from typing import NamedTuple

import numpy as np

# The most columns in which ``separation`` has its full effect. A wider map has room for the true
# lengths, which then keep neighbours best. So in d columns the rods are stiffer by (d / this)^2,
# and ``separation`` is divided by the same factor.
_CROWDED_WIDTH = 10


class Weights(NamedTuple):
    """The constants of the objective. Lengths are in units of the pair that they act on."""

    # kappa, one over the strength of the repulsion at the end of the schedule. It is about the
    # number of rows that come to lie within a unit of each, so a greater one tightens clusters.
    crowding: float
    # c, the squared length past which the attraction of a neighbour fades.
    core: float
    # b, the stiffness of all a row's rods together, if common neighbours fully bear them out.
    stiffness: float
    # r, how steeply a rod weakens as its rows have fewer neighbours in common.
    witness_power: float
    # L, the error in a rod's length past which its force hardly grows. Rods must still pull from
    # far away to keep a long curve whole.
    rod_limit: float
    # The share of a row's own spacing below which its unit does not fall. Otherwise the unit is
    # the mean spacing of its neighbours.
    own_spacing: float
    # m, the strength of the tie to the outline. A firmer tie keeps the overall shape, and so
    # steadies the map against small changes of input, but holds rows back from their neighbours.
    tie: float
    # The ratio of the repulsion's virial to the attraction's at which the map's size is held. Above
    # 1 it draws loose clusters in and fills the page.
    pressure: float

    @classmethod
    def at(cls, separation: float, width: int) -> "Weights":
        """Return the weights for a map of ``width`` columns, at a ``separation`` from 0 to 1.

        Each is interpolated geometrically between the three presets below.
        """
        room = max(1, width / _CROWDED_WIDTH) ** 2
        log_presets = np.log([_TRUE_LENGTHS, _DEFAULT, _WIDE_GAPS])
        logs = [np.interp(separation / room, [0, 0.5, 1], field) for field in log_presets.T]
        weights = cls(*(float(np.exp(log)) for log in logs))
        return weights._replace(stiffness=weights.stiffness * room)


# At a separation of 0, lengths come first and clusters overlap more. The rods are stiff, and the
# low power leaves them so in many dimensions too.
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
# At 0.5, the map keeps the most neighbours and opens clusters. The high power is nearly a switch:
# rods keep curves and surfaces whole, and leave rows in more dimensions free to join their nearest.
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
# At 1, the gaps are wide and lengths mean little. Weak repulsion tightens the clusters, and a loose
# tie and a pressure below 1 let them move apart.
_WIDE_GAPS = _DEFAULT._replace(crowding=30, tie=0.075, pressure=0.9)
