"""A fitted map: everything needed to place, score and invert rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lsde.arrays import Array, Rows, row_width, slices
from lsde.extension import Chart
from lsde.graph.outliers import Screen
from lsde.modes.unfolding import Unfolding

_BLOCK_ROWS = 2048
_BLOCK_ENTRIES = 4_000_000


@dataclass(frozen=True)
class Refinement:
    """What patch refinement did.

    Attributes
    ----------
    before, after : float
        The distortion of the anchors' edges, as in ``lsde.metrics.edge_distortion``.
    """

    before: float
    after: float


@dataclass(frozen=True)
class Atlas:
    unfolding: Unfolding  # the last whole solve
    chart: Chart  # the anchors, with more coordinates than are shown
    rows: Array  # the input row of each anchor
    screen: Screen | None
    width: int  # coordinates shown
    refinement: Refinement | None = None

    def _in_blocks(self, function: Callable[[Rows], Array], rows: Rows) -> Array:
        width = row_width(self.chart.points.rows)
        blocks = slices(rows.shape[0], min(_BLOCK_ROWS, _BLOCK_ENTRIES // width))
        return np.concatenate([function(self.chart.points.adapt(rows[b])) for b in blocks])

    def place(self, rows: Rows) -> Array:
        return self._in_blocks(lambda block: self.chart.place(block)[:, : self.width], rows)

    def distance(self, rows: Rows) -> Array:
        return self._in_blocks(lambda block: self.chart.points.nearest(block, 1)[1][:, 0], rows)

    def score(self, rows: Rows) -> Array:
        screen = self.screen
        if screen is None:
            raise ValueError("The model was fitted without robust=True. Fit it again.")
        return self._in_blocks(lambda block: screen.score(self.chart.points, block), rows)

    def invert(self, coordinates: Array) -> Array:
        return Chart(self.chart.points, self.chart.coordinates[:, : self.width]).invert(coordinates)
