"""The weights of a layout's terms. Its coarse levels open the gaps, and its last the details."""

from typing import NamedTuple

import numpy as np

_ROOMY = 6  # columns; in fewer, stiffer lengths cost a cloud its neighbours
_TIED_ROWS = 1000


class Weights(NamedTuple):
    attraction: float
    lengths: float
    outline: float
    size: float
    room: float = 0.0  # a level starts wide enough for a row to be near only 1 / room others

    @classmethod
    def coarsest(cls, separation: float, width: int) -> "Weights":
        return _between(_COARSEST, separation, width)

    @classmethod
    def middle(cls, separation: float, width: int) -> "Weights":
        return _between(_MIDDLE, separation, width)

    @classmethod
    def last(cls, separation: float, width: int, n: int) -> "Weights":
        """Its outline is its own start, which holds the gaps open and keeps clumps from growing.

        The more rows there are, the less of the map's width each has to move.
        """
        weights = _between(_LAST, separation, width)
        return weights._replace(outline=weights.outline * max(1, n / _TIED_ROWS))


# At a separation of 0, 0.5 and 1.
_COARSEST = (1.0, 2.5, 1.2, 0.8), (2.0, 0.0, 1.2, 0.8), (2.5, 0.0, 0.1, 0.0)
_MIDDLE = (1.0, 2.5, 1.2, 0.8), (3.0, 0.0, 0.03, 0.8), (4.0, 0.0, 0.01, 0.0)
_LAST = (1.0, 2.5, 0.05, 0.8, 0.0), (1.08, 0.5, 0.5, 0.8, 0.01), (2.0, 0.0, 0.5, 0.0, 0.0)


def _between(path: tuple[tuple[float, ...], ...], separation: float, width: int) -> Weights:
    """Many columns have room for the lengths, which then keep the neighbours best."""
    room = max(1, width / _ROOMY) ** 2
    plane = Weights(*(float(np.interp(separation / room, [0, 0.5, 1], w)) for w in zip(*path)))
    return plane._replace(lengths=plane.lengths * room)
