"""A robust stream's latest rows, outliers included. Unlike anchors, they show true density."""

from dataclasses import dataclass, replace

import numpy as np

from lsde.numerics.arrays import Array, Rows, stack

_ROWS = 2000


@dataclass(frozen=True)
class RecentRows:
    rows: Rows
    numbers: Array
    counted: Array  # whether the cover has each
    screened_at: int  # rows seen at the last screening
    rejections: int  # by that screening
    suspects: int  # rows that have scored as outliers since

    @classmethod
    def screened(cls, rows: Rows, numbers: Array, passed: Array) -> "RecentRows":
        kept = slice(-_ROWS, None)
        return cls(
            rows[kept],
            numbers[kept],
            passed[kept],
            int(numbers[-1]) + 1,
            int((~passed[kept]).sum()),
            0,
        )

    @property
    def has_room(self) -> bool:
        return len(self.numbers) < _ROWS

    def push(self, rows: Rows, numbers: Array, counted: Array, suspects: int) -> "RecentRows":
        kept = slice(-max(_ROWS, len(numbers)), None)
        return replace(
            self,
            rows=stack([self.rows, rows])[kept],
            numbers=np.append(self.numbers, numbers)[kept],
            counted=np.append(self.counted, counted)[kept],
            suspects=self.suspects + suspects,
        )
