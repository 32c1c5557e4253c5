"""The state of a stream. Each step returns a new one, so a failed step changes nothing."""

from dataclasses import dataclass, field

import numpy as np

from lsde.data.points import Points
from lsde.graph.geometry import Geometry
from lsde.neighbors.lists import Neighbors
from lsde.outliers.novelty import Novelty
from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Array, Rows
from lsde.stream.cover import Cover
from lsde.stream.keys import Ledger

LATEST = 2000  # rows


@dataclass(frozen=True)
class Admission:
    counted: Array  # whether the cover has each of the latest rows
    screened_at: int  # rows seen when they were last screened among themselves
    rejections: int  # by that screening
    suspects: int  # rows that have scored as outliers since


@dataclass(frozen=True)
class Empty:
    """A stream before its first row, or after all have been erased."""

    seen: int = 0
    solves: int = 0
    width: int = 0
    ledger: Ledger = field(default_factory=Ledger)
    warned: tuple[str, ...] = ()


@dataclass(frozen=True)
class Stream:
    """The cover follows every batch, and the map catches up with it on a schedule."""

    map: FittedMap
    cover: Cover
    novelty: Novelty | None
    seen: int
    ledger: Ledger
    history: tuple[Rows, ...]  # the latest rows in blocks, or none
    latest: tuple[Rows, ...]  # the very latest, outliers included: they show true density
    latest_numbers: Array
    admission: Admission | None  # if robust
    strays: Array  # the arrival numbers of anchors that the map has left out for their isolation
    near: Neighbors | None = None  # among the map's points, if those are a sample
    mapped: int = 0  # rows seen when the map last changed
    solved: int = 0  # and when it was last solved for
    added: int = 0  # anchors that it has taken in since then, or a layout's rows on new ground
    pieces: int = 1  # separate parts of the anchors' graph at that solve
    geometry: Geometry = Geometry.SURFACE  # at that solve
    spacing: float = 0.0  # between anchors, typically
    room: int = 0  # anchors that the folds were found to need
    streak: int = 0  # updates in a row that have found new ground
    solves: int = 0
    drift: float = 0.0
    warned: tuple[str, ...] = ()
    # The row number and column of each value that was filled in, for the anchors and recent rows.
    gaps: Array = field(default_factory=lambda: np.zeros((0, 2), np.intp))
    # With a window and no history: the last row in each cell, and the numbers of those rows.
    visitors: tuple[Rows, Array] | None = None
    screened_from: int = 0  # no row that the map's screen holds is older than this one
    novelty_from: int = 0  # rows seen when ``novelty`` was taken
    # Of the kept rows, if they are stored rather than worked out when read. A change drops them.
    embedding: Array | None = None
    scores: Array | None = None
    # False if an earlier release saved it, which kept measurements of rows that had gone.
    traces_removed: bool = False
    frame_blurred: bool = False  # whether ``traces.with_frame_blurred`` has moved the present map

    @property
    def points(self) -> Points:
        return self.cover.points

    @property
    def linked(self) -> Array:
        """The places of the anchors apart from strays."""
        return np.flatnonzero(~np.isin(self.cover.rows, self.strays))

    @property
    def waiting(self) -> Array:
        """The places of the anchors that have come since the map last changed."""
        return np.flatnonzero(~np.isin(self.cover.rows, np.append(self.map.rows, self.strays)))

    @property
    def kept_blocks(self) -> tuple[Rows, ...]:
        """The history, or without one the anchors, in order of arrival."""
        return self.history or (self.points.rows[np.argsort(self.cover.rows)],)

    @property
    def kept_numbers(self) -> Array:
        return self.numbers_from(0) if self.history else np.sort(self.cover.rows)

    @property
    def held_numbers(self) -> Array:
        """Numbers of the anchors, the map's rows, the latest and the visitors, in that order."""
        visitors = self.visitors[1] if self.visitors else self.strays[:0]
        return np.concatenate([self.cover.rows, self.map.rows, self.latest_numbers, visitors])

    def numbers_from(self, first: int) -> Array:
        """Of the rows in the history."""
        return self.ledger.numbers_from(max(first, self.ledger.complete_from))

    @property
    def width(self) -> int:
        return self.map.width

    @property
    def is_a_cloud(self) -> bool:
        return self.geometry is Geometry.CLOUD

    @property
    def lays_out_history(self) -> bool:
        return bool(self.history) and self.map.laid_out

    @property
    def lays_out_a_sample(self) -> bool:
        """Whether the map's rows are all the kept ones or a cloud's anchors, and so no cover."""
        return self.map.laid_out and (bool(self.history) or self.is_a_cloud)
