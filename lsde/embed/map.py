"""The result of a fit: coordinates for all its rows, and a way to place new ones.

The *sample* is the rows whose neighbours were sought, which for a small input is all of them. The
*anchors* are those of its rows that a model keeps, with their coordinates. Any other row is placed
from the anchors nearest to it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lsde.data.blocks import map_rows, skip_unmeasurable_rows, take_rows
from lsde.data.conversion import check_block
from lsde.data.points import Points
from lsde.place.fitted_map import FittedMap
from lsde.place.quality import Quality
from lsde.place.survey import place_and_measure
from lsde.runtime.arrays import Array
from lsde.sample.neighborhoods import Neighborhoods
from lsde.sample.source import Source


@dataclass(frozen=True, eq=False, repr=False)
class Map:
    """A finished map, which ``stages.restore`` and ``stages.layout`` return.

    Attributes
    ----------
    embedding : ndarray of shape (n_samples, n_components)
        One row for each row that ``neighbors`` was given.
    """

    fitted: FittedMap  # the anchors with their coordinates, from which other rows are placed
    sample: Neighborhoods  # the rows that shaped the map
    initial_sample: Neighborhoods  # the fit's first rows; a layout may take more or fewer
    # If a layout ran in tiles, the coordinates of every input row. Those that no tile laid out are
    # NaN until ``embedding_and_quality`` fills them in.
    tile_coordinates: Array | None = None

    def __repr__(self) -> str:
        return f"<Map of {len(self.fitted.rows):,} anchors in {self.fitted.width} columns>"

    @property
    def embedding(self) -> Array:
        return self.embedding_and_quality[0].copy()

    def place(self, X: ArrayLike) -> Array:
        """Return coordinates for new rows in memory, as an estimator's ``transform`` does."""
        metric = self.source.metric
        rows = check_block(X, metric, alone=True)
        n_columns = self.source.X.shape[1]
        if rows.shape[1] != n_columns:
            raise ValueError(
                f"X has {rows.shape[1]} columns, but the map was made from {n_columns}. Pass rows "
                "like those that neighbors was given."
            )
        names = tuple(getattr(X, "columns", ()))
        if names and self.source.names and names != self.source.names:
            raise ValueError(
                "X has other column names than the map was made from, or in another order. Select "
                "the same columns."
            )
        place_block = skip_unmeasurable_rows(FittedMap.place, metric, (self.fitted.width,))
        return map_rows(place_block, self.fitted, rows, self.sample.search.workers, "Placing")

    def with_anchors_moved(self, fitted: FittedMap) -> "Map":
        """Return a copy with ``fitted``, which has the same anchors turned, shifted or scaled.

        Any coordinates from tiles are moved by the same affine map.
        """
        if self.tile_coordinates is None:
            return replace(self, fitted=fitted)
        old_centre = self.fitted.shown.mean(axis=0)
        new_centre = fitted.shown.mean(axis=0)
        linear_map = np.linalg.lstsq(self.fitted.shown - old_centre, fitted.shown - new_centre)[0]
        tile_coordinates = self.tile_coordinates @ linear_map
        tile_coordinates += new_centre - old_centre @ linear_map
        return replace(self, fitted=fitted, tile_coordinates=tile_coordinates)

    def with_rows_in_place_of_graph(self) -> "Map":
        """Return a map that places new rows by X, if X came with the user's own neighbour graph.

        Such a fit works on the graph alone up to here. Any other map is returned as it is.
        """
        if self.sample.source is None or self.source.rows_of_graph is None:
            return self
        data = self.source.rows_of_graph
        source = replace(
            self.source,
            X=data.X,
            metric=data.metric,
            rows_of_graph=None,
            judged_by_graph=data.own_distances,
        )

        def points_at(rows: Array) -> Points:
            return data.points if len(rows) == len(data.points) else data.points.take(rows)

        def on_rows(sample: Neighborhoods) -> Neighborhoods:
            return replace(sample, points=points_at(sample.rows), source=source)

        anchors = self.sample.search.index_if_worthwhile(points_at(self.fitted.rows))
        fitted = replace(self.fitted, extension=replace(self.fitted.extension, points=anchors))
        return replace(
            self,
            fitted=fitted,
            sample=on_rows(self.sample),
            initial_sample=on_rows(self.initial_sample),
        )

    @property
    def source(self) -> Source:
        """All the input rows, and the part that each played in the fit."""
        assert self.sample.source is not None
        return self.sample.source

    @property
    def holds_the_sample(self) -> bool:
        """Whether the anchors are exactly the points of the sample."""
        return np.array_equal(self.fitted.rows, self.sample.rows)

    def positions_in_sample(self) -> Array:
        """Return the position in the sample of each input row, or of its copy, or -1."""
        row_numbers, sample_positions = self.sample.origins
        positions = np.full(len(self.source.status), -1)
        positions[row_numbers] = sample_positions
        return positions

    @cached_property
    def embedding_and_quality(self) -> tuple[Array, Quality | None]:
        """The coordinates of every input row, and the map's quality if that was measured too.

        Rows outside the sample may never have been in memory. So if there are any, the quality is
        measured in the same pass that places them.
        """
        if self.sample.sampled:
            return self._place_and_measure()
        X = self.source.X
        workers = self.sample.search.workers
        if not self.holds_the_sample:
            return map_rows(FittedMap.place, self.fitted, X, workers, "Placing"), None
        positions = self.positions_in_sample()
        embedding = self.fitted.shown[positions]
        left_out = np.flatnonzero(positions < 0)
        if len(left_out):
            rows = take_rows(X, left_out, workers)
            embedding[left_out] = map_rows(FittedMap.place, self.fitted, rows, workers, "Placing")
        return embedding, None

    def _place_and_measure(self) -> tuple[Array, Quality]:
        """Return the coordinates of every input row and the map's quality, from one pass.

        The pass works at the data's scale, as a starting map's units may be too small to square.
        """
        fitted = self.fitted
        known = self.tile_coordinates
        scale = fitted.extension.scale
        if scale != 1:
            coordinates = fitted.extension.coordinates / scale
            extension = replace(fitted.extension, coordinates=coordinates, scale=1.0)
            fitted = replace(fitted, extension=extension)
            known = None if known is None else known / scale
        workers = self.sample.search.workers
        embedding, quality = place_and_measure(
            fitted, self.source.X, self.source.inliers, workers, known
        )
        embedding *= scale
        return embedding, quality
