"""The end of a fit: coordinates for all its rows, and a way to place new ones."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lsde.data.blocks import map_rows, skipping_blanks, take_rows
from lsde.data.conversion import check_block
from lsde.data.points import Points
from lsde.place.fitted_map import FittedMap
from lsde.place.quality import Quality
from lsde.place.survey import survey
from lsde.runtime.arrays import Array
from lsde.sample.neighborhoods import Neighborhoods
from lsde.sample.source import Source


@dataclass(frozen=True, eq=False, repr=False)
class Map:
    """A finished map.

    Attributes
    ----------
    embedding : ndarray of shape (n_samples, n_components)
        One row for each row that ``neighbors`` was given.
    """

    fitted: FittedMap
    sample: Neighborhoods  # the rows that shaped it
    drawn: Neighborhoods  # those that the fit began with, of which a layout may take more or fewer
    known: Array | None = None  # the rows' places from the tiles, or NaN; ``placed`` fills it in

    def __repr__(self) -> str:
        return f"<Map of {len(self.fitted.rows):,} anchors in {self.fitted.width} columns>"

    @property
    def embedding(self) -> Array:
        return self.placed[0].copy()

    def place(self, X: ArrayLike) -> Array:
        """Coordinates for new rows in memory, as an estimator's ``transform`` gives them."""
        metric, columns = self.source.metric, self.source.X.shape[1]
        if (rows := check_block(X, metric, alone=True)).shape[1] != columns:
            raise ValueError(
                f"X has {rows.shape[1]} columns, but the map was made from {columns}. Pass rows "
                "like those that neighbors was given."
            )
        if (names := tuple(getattr(X, "columns", ()))) and self.source.names not in ((), names):
            raise ValueError(
                "X has other column names than the map was made from, or in another order. Select "
                "the same columns."
            )
        place = skipping_blanks(FittedMap.place, metric, (self.fitted.width,))
        return map_rows(place, self.fitted, rows, self.sample.search.workers, "Placing")

    def moved_with(self, fitted: FittedMap) -> "Map":
        """The same after its points have been turned, shifted or scaled together."""
        if self.known is None:
            return replace(self, fitted=fitted)
        before, after = (Y.mean(axis=0) for Y in (self.fitted.shown, fitted.shown))
        turn = np.linalg.lstsq(self.fitted.shown - before, fitted.shown - after)[0]
        known = self.known @ turn
        known += after - before @ turn
        return replace(self, fitted=fitted, known=known)

    def on_its_rows(self) -> "Map":
        """A map of a given graph rests on the rows beside it, if there are any."""
        if self.sample.source is None or (beside := self.source.beside) is None:
            return self
        source = replace(
            self.source,
            X=beside.X,
            metric=beside.metric,
            beside=None,
            judged_by_graph=beside.own_distances,
        )

        def points(rows: Array) -> Points:
            return beside.points if len(rows) == len(beside.points) else beside.points.take(rows)

        sample, drawn = (
            replace(s, points=points(s.rows), source=source) for s in (self.sample, self.drawn)
        )
        extension = replace(
            self.fitted.extension, points=sample.search.indexed(points(self.fitted.rows))
        )
        fitted = replace(self.fitted, extension=extension)
        return replace(self, fitted=fitted, sample=sample, drawn=drawn)

    @property
    def source(self) -> Source:
        assert self.sample.source is not None
        return self.sample.source

    @property
    def holds_the_sample(self) -> bool:
        return np.array_equal(self.fitted.rows, self.sample.rows)

    def points_of_rows(self) -> Array:
        """For each input row, the point of the sample that it is or is a copy of, or -1."""
        points = np.full(len(self.source.status), -1)
        points[self.sample.origins[0]] = self.sample.origins[1]
        return points

    @cached_property
    def placed(self) -> tuple[Array, Quality | None]:
        """Rows that were never in memory are measured in the pass that places them."""
        X, fitted, workers = self.source.X, self.fitted, self.sample.search.workers
        if self.sample.sampled:
            return self._surveyed()
        if not self.holds_the_sample:
            return map_rows(FittedMap.place, fitted, X, workers, "Placing"), None
        embedding = fitted.shown[points := self.points_of_rows()]
        if len(others := np.flatnonzero(points < 0)):
            rows = take_rows(X, others, workers)
            embedding[others] = map_rows(FittedMap.place, fitted, rows, workers, "Placing")
        return embedding, None

    def _surveyed(self) -> tuple[Array, Quality]:
        """Survey at the data's scale, as the units of a starting map may be too small to square."""
        fitted, known, scale = self.fitted, self.known, self.fitted.extension.scale
        if scale != 1:
            coordinates = fitted.extension.coordinates / scale
            extension = replace(fitted.extension, coordinates=coordinates, scale=1.0)
            fitted = replace(fitted, extension=extension)
            known = None if known is None else known / scale
        workers = self.sample.search.workers
        embedding, quality = survey(fitted, self.source.X, self.source.inliers, workers, known)
        embedding *= scale
        return embedding, quality
