"""The state of a stream. Each step returns a new one, so a failed step changes nothing."""

from dataclasses import dataclass, field

import numpy as np

from lsde.fitting.result import FittedMap
from lsde.graph.points import Points
from lsde.numerics.arrays import Array, Rows
from lsde.outliers.novelty import Novelty
from lsde.stream.cover import Cover

LATEST = 2000  # rows


@dataclass(frozen=True)
class Admission:
    counted: Array  # whether the cover has each of the latest rows
    screened_at: int  # rows seen when they were last screened among themselves
    rejections: int  # by that screening
    suspects: int  # rows that have scored as outliers since


@dataclass(frozen=True)
class Stream:
    """The cover follows every batch, and the map catches up with it on a schedule."""

    map: FittedMap
    cover: Cover
    novelty: Novelty | None
    seen: int
    history: tuple[Rows, ...]  # the latest rows in blocks, or none
    latest: tuple[Rows, ...]  # the very latest, outliers included: they show true density
    latest_numbers: Array
    admission: Admission | None  # if robust
    strays: Array  # the arrival numbers of anchors that the map has left out for their isolation
    near: tuple[Array, Array] | None = (
        None  # the neighbours among the map's points, if those are the kept rows
    )
    mapped: int = 0  # rows seen when the map last changed
    solved: int = 0  # and when it was last solved for
    added: int = 0  # anchors that it has taken in since then
    pieces: int = 1  # separate parts of the anchors' graph at that solve
    many_dimensions: bool = False
    spacing: float = 0.0  # between anchors, typically
    solves: int = 0
    drift: float = 0.0
    warned: tuple[str, ...] = ()
    # Rows that an older release rejected although their scores pass, and their distances then.
    overruled: tuple[Array, Array] | None = None
    # The row number and column of each value that was filled in, for the anchors and recent rows.
    gaps: Array = field(default_factory=lambda: np.zeros((0, 2), np.intp))
    # With a window and no history: the last row in each cell, and the numbers of those rows.
    visitors: tuple[Rows, Array] | None = None
    screened_from: int = 0  # no row that the map's screen holds is older than this one

    @property
    def points(self) -> Points:
        return self.cover.points

    @property
    def linked(self) -> Array:
        """The places of the anchors apart from strays."""
        return np.flatnonzero(~np.isin(self.cover.rows, self.strays))

    @property
    def lays_out_history(self) -> bool:
        return bool(self.history) and self.map.kernel is not None
