"""The state of a stream. Each step returns a new one, so a failed step changes nothing.

Only what cannot be worked out again is stored: the rows, their places, the last solve and a few
counters. All that is measured from the rows is *derived* when it is first needed, and is dropped
whenever a row goes. So no filled gap, distance, index or outlier limit outlasts a row.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from lsde.data.blocks import map_rows
from lsde.data.filled import FilledPoints
from lsde.data.imputation import fill_gaps
from lsde.data.points import Points
from lsde.data.scaling import Scaling
from lsde.data.sources import points_from_rows
from lsde.embed.layout.maps import extension_of
from lsde.neighbors.lists import ATTRACTED, Neighbors
from lsde.outliers.novelty import GROSS, Calibration
from lsde.place.extension import Extension
from lsde.place.fitted_map import FittedMap
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, Rows
from lsde.sample.neighborhoods import Neighborhoods
from lsde.sample.screening import screen_among_themselves
from lsde.solve.solve import Solve
from lsde.stream.sampling import LATEST, fair_sample
from lsde.stream.settings import Measuring
from lsde.stream.store import Store

T = TypeVar("T")
_REFERENCE_ROWS = 8000  # that outlier scores are measured from, besides the latest
# An index that lasts only until a row goes must repay its making on this share of the rows.
_SEARCHED_SHARE = 0.3
_COVERED = 0.95  # the share of the anchors whose nearest other lies within the cover radius


@dataclass(frozen=True)
class Chart:
    """What is stored of a map."""

    numbers: Array  # the arrival numbers of its anchors
    coordinates: Array
    solve: Solve  # the last one
    misfit: float
    laid_out: bool
    is_a_cloud: bool
    scale: float = 1.0  # of a layout, relative to the data
    # Each anchor's neighbours in a layout, as places among the anchors, or -1 for one that went.
    listed: Array | None = None
    # What the last refit measured, until a row goes. Filled gaps and an index depend on the order
    # in which the rows came, so a file keeps those.
    points: Points | None = None
    near: Neighbors | None = None


def with_search_of(sample: Neighborhoods, chart: Chart) -> Chart:
    """Give a chart the points and the neighbours that its layout was made from."""
    listed = sample.indices.astype(np.int32)
    return replace(chart, listed=listed, points=sample.points, near=sample.near)


@dataclass(frozen=True)
class Counters:
    """The history that the schedule needs. Most are the number of rows seen at some event."""

    seen: int = 0
    mapped: int = 0  # at the last refit
    solved: int = 0  # at the last solve
    calibrated: int = 0  # when the reference for outlier scores was last chosen
    solves: int = 0
    work: int = 0  # the rows that all refits have laid out


def derived(function: Callable[["Stream"], T]) -> Callable[["Stream"], T]:
    """Remember a method's result in ``Stream.cache``, unless ``Stream.as_saved`` has it."""
    name = function.__name__

    @wraps(function)
    def remembered(stream: "Stream") -> T:
        if name in stream.as_saved:
            return stream.as_saved[name]
        if name not in stream.cache:
            stream.cache[name] = function(stream)
        return stream.cache[name]

    return remembered


@dataclass(frozen=True)
class Stream:
    """A store of rows and their map, which is None while there are no rows."""

    measuring: Measuring
    width: int = 0  # of the map, once the first batch has settled it
    store: Store = field(default_factory=Store)
    last_chart: Chart | None = None
    scaling: Scaling | None = None  # with standardize=True; the store has the rows as they came
    counters: Counters = field(default_factory=Counters)
    drift: float = 0.0
    warned: tuple[str, ...] = ()
    # What an earlier release measured, which stands in for derived values until the first change.
    as_saved: Mapping[str, Any] = field(default_factory=dict)
    cache: dict[str, Any] = field(default_factory=dict)

    @property
    def chart(self) -> Chart:
        assert self.last_chart is not None
        return self.last_chart

    @property
    def map(self) -> FittedMap:
        chart = self.chart
        return FittedMap(
            chart.solve, self.extension(), chart.numbers, self.width, chart.laid_out, chart.misfit
        )

    @property
    def kept(self) -> Array:
        """The numbers of the rows of ``embedding_``: all, or without history the anchors."""
        if "kept" in self.as_saved:
            return self.as_saved["kept"]
        if self.measuring.keep_history or self.last_chart is None:
            return self.store.numbers
        return np.sort(self.chart.numbers)

    def scaled(self, rows: Rows) -> Rows:
        """Bring rows from a store into the columns that this stream measures."""
        return rows if self.scaling is None else self.scaling(rows)

    def rows_of(self, numbers: Array) -> Rows:
        """Return the stored rows with these arrival numbers, ``scaled``."""
        return self.scaled(self.store.rows_of(numbers))

    @derived
    def points(self) -> Points:
        """The anchors, ready to be searched."""
        if self.chart.points is not None:
            return self.chart.points
        return searchable(self.rows_of(self.chart.numbers), self.measuring)[0]

    @derived
    def neighbors(self) -> Neighbors:
        """The nearest of each anchor among the others."""
        search, listed = self.measuring.search, self.chart.listed
        if self.chart.near is not None:
            return self.chart.near
        if listed is None:
            return search.neighbors(self.points(), ATTRACTED)
        return search.remeasured(self.points(), listed, NEAREST)

    @derived
    def extension(self) -> Extension:
        """The anchors with their coordinates, from which any row can be placed."""
        chart = self.chart
        if chart.laid_out:
            return extension_of(self.points(), chart.coordinates, self.neighbors(), chart.scale)
        return Extension(self.points(), chart.coordinates, Extension.neighbors_for(self.width))

    @derived
    def cover_radius(self) -> float:
        """The distance from the anchors within which a row of a sheet lies on known ground."""
        return float(np.quantile(self.neighbors().spacing(1), _COVERED))

    @derived
    def calibration(self) -> Calibration:
        """A screen made from a sample of the rows, and the scores of the latest among those."""
        numbers, how = self.store.numbers, self.measuring
        numbers = numbers[numbers < self.counters.calibrated]
        numbers = np.union1d(fair_sample(numbers, _REFERENCE_ROWS), numbers[-LATEST:])
        points, is_vague = measurable(self.rows_of(numbers), how)
        points = points.take(np.flatnonzero(~is_vague))
        screen, scores = screen_among_themselves(points, how.contamination, how.search)
        latest = scores[-LATEST:]
        return Calibration(screen, np.sort(latest[latest < GROSS] if how.robust else latest))

    def places(self, numbers: Array) -> Array:
        """Return the coordinates of these stored rows: a layout's own, or else as placed."""
        chart, places = self.chart, np.empty((len(numbers), self.width))
        is_placed = np.ones(len(numbers), bool)
        if chart.laid_out:
            _, here, there = np.intersect1d(numbers, chart.numbers, True, return_indices=True)
            places[here] = chart.coordinates[there]
            is_placed[here] = False
        if is_placed.any():
            rows, workers = self.rows_of(numbers[is_placed]), self.measuring.search.workers
            places[is_placed] = map_rows(FittedMap.place, self.map, rows, workers, "Placing")
        return places

    def scores(self, numbers: Array) -> Array:
        """Return the outlier scores of these stored rows."""
        if not len(numbers):
            return np.zeros(0)
        screen, workers = self.calibration().screen, self.measuring.search.workers.on_all_cores()
        return map_rows(type(screen).score, screen, self.rows_of(numbers), workers, "Scoring")


def measurable(rows: Rows, how: Measuring) -> tuple[Points, Array]:
    """Return rows as points, with any gaps filled from each other, and the mask of vague ones."""
    if how.metric == "nan_euclidean" and not sparse.issparse(rows):
        filled, is_vague = fill_gaps(rows.astype(np.float64))
        return FilledPoints(filled), is_vague
    return points_from_rows(rows, how.metric), np.zeros(rows.shape[0], bool)


def searchable(rows: Rows, how: Measuring) -> tuple[Points, Array]:
    """Return what ``measurable`` does, with an index if the points are many."""
    points, is_vague = measurable(rows, how)
    if how.search.would_index(points, int(_SEARCHED_SHARE * len(points))):
        return how.search.indexed(points), is_vague
    return points, is_vague
