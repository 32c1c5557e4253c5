"""The state of a stream. Each step returns a new one, so a failed step changes nothing."""

from dataclasses import dataclass, field, replace

import numpy as np

from lsde.arrays import Array, Rows
from lsde.fitting.result import FittedMap
from lsde.graph.points import Points
from lsde.outliers.novelty import Novelty
from lsde.stream.memory import Memory
from lsde.stream.recent import RecentRows


@dataclass(frozen=True)
class Stream:
    map: FittedMap
    memory: Memory
    novelty: Novelty | None
    seen: int
    radius: float  # a row this close to an anchor is on known ground
    history: tuple[Rows, ...]  # the latest rows in blocks, or none
    recent: RecentRows | None  # if robust
    settled: Array  # per anchor: whether a solve has placed it, rather than only its neighbours
    pending: int = 0  # anchors, at the end, that came since the map last grew
    pieces: int = 1  # separate parts of the anchors' graph
    added: int = 0  # anchors since the last whole solve
    torn: bool = False  # whether a tear caused that solve, or it was not kept
    solves: int = 0
    drift: float = 0.0
    warned: tuple[str, ...] = ()
    # The row number and column of each value that was filled in, for the anchors and recent rows.
    gaps: Array = field(default_factory=lambda: np.zeros((0, 2), np.intp))

    @property
    def points(self) -> Points:
        return self.map.extension.points

    @property
    def mapped(self) -> Array:
        """The anchors apart from strays."""
        return self.settled | (np.arange(len(self.settled)) >= len(self.settled) - self.pending)

    def with_anchors(self, rows: Rows, numbers: Array) -> "Stream":
        """They are placed like any new row, until the map next grows."""
        return replace(
            self,
            map=self.map.with_anchors(rows, numbers),
            memory=self.memory.with_anchors(numbers),
            settled=np.pad(self.settled, (0, len(numbers))),
            pending=self.pending + len(numbers),
        )

    def keeping(self, kept: Array, memory: Memory | None = None) -> "Stream":
        """With these anchors alone, in ascending order."""
        return replace(
            self,
            map=self.map.take(kept),
            memory=memory or self.memory.take(kept),
            settled=self.settled[kept],
            pending=int((kept >= len(self.settled) - self.pending).sum()),
        )
