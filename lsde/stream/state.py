"""The state of a stream. Each step returns a new one, so a failed step changes nothing.

Only what cannot be worked out again is stored: the rows, the anchors' coordinates, the last solve
and a few counters. All that is measured from the rows is *derived* when it is first needed, and is
dropped whenever a row goes. So no filled-in value, distance, index or outlier limit outlasts a row.

Rows are known by their arrival numbers. The anchors are the rows whose coordinates are stored, and
from which all others are placed. A *vague* row has too many missing values to be placed well.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from lsde.data.blocks import map_rows
from lsde.data.imputation import FilledPoints, fill_gaps
from lsde.data.point_factory import points_from_rows
from lsde.data.points import Points
from lsde.data.scaling import Scaling
from lsde.embed.layout.maps import layout_extension
from lsde.neighbors.lists import LAYOUT_NEIGHBORS, Neighbors
from lsde.outliers.novelty import GROSS_SCORE, Calibration
from lsde.outliers.screening import screen_among_themselves
from lsde.place.extension import Extension
from lsde.place.fitted_map import FittedMap
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, Rows
from lsde.sample.neighborhoods import Neighborhoods
from lsde.solve.result import SolveResult
from lsde.stream.sampling import LATEST_ROWS, fair_sample
from lsde.stream.settings import StoredSettings
from lsde.stream.store import Store

T = TypeVar("T")

# The size of the uniform sample that outlier scores are measured from, besides the latest rows. A
# larger one shows thin regions better, but must be screened again after each lost row.
_REFERENCE_ROWS = 8000

# A search index lasts only until a row goes, so it has less time to repay its making than in a
# batch fit. It is made only if it would pay on this share of the points.
_INDEX_PAYBACK_SHARE = 0.3

# The cover radius is this quantile of the distances from each anchor to the nearest other. The
# greatest distance would let a few isolated anchors decide it.
_COVER_QUANTILE = 0.95


@dataclass(frozen=True)
class Chart:
    """The stored part of a stream's map."""

    numbers: Array  # the arrival numbers of the anchors, in no particular order
    coordinates: Array  # of the anchors, with shape (n_anchors, width)
    solve: SolveResult  # the last one, which knows its rows by their arrival numbers
    misfit: float  # how far that solve was from lying flat in the columns shown
    laid_out: bool  # whether the map is a layout, and not at true scale
    is_a_cloud: bool  # whether the data's neighbourhoods had over three dimensions at that solve
    scale: float = 1.0  # a layout's lengths between neighbours, over those in the data
    # Each anchor's neighbours in a layout, as positions among the anchors, or -1 for one that went.
    neighbor_indices: Array | None = None
    # The last two fields are what the last refit measured, and are kept until a row goes. Filled-in
    # values and a search index depend on the order in which the rows came, so a file keeps those.
    points: Points | None = None
    neighbor_lists: Neighbors | None = None

    @property
    def radius(self) -> np.floating:
        """The RMS distance of the anchors from their centre, on the map."""
        return np.linalg.norm(self.coordinates.std(axis=0))

    def with_neighborhoods(self, sample: Neighborhoods) -> "Chart":
        """Return a copy with the points and the neighbours that its layout was made from."""
        return replace(
            self,
            neighbor_indices=sample.indices.astype(np.int32),
            points=sample.points,
            neighbor_lists=sample.near,
        )

    def without_measurements(self) -> "Chart":
        """Return a copy without the points and the distances that the last refit measured."""
        return replace(self, points=None, neighbor_lists=None)


@dataclass(frozen=True)
class Counters:
    """The history that the schedule needs."""

    seen: int = 0  # rows so far, which is also the next arrival number
    seen_at_refit: int = 0  # the value of ``seen`` at the last refit
    seen_at_solve: int = 0  # its value at the last solve
    seen_at_calibration: int = 0  # its value when the reference for outlier scores was last chosen
    solves: int = 0
    rows_refitted: int = 0  # the anchors of all maps so far, which measure the work done

    def after_refit(self, n_anchors: int, has_new_solve: bool) -> "Counters":
        """Return a copy that also counts a refit with so many anchors."""
        counters = replace(
            self, seen_at_refit=self.seen, rows_refitted=self.rows_refitted + n_anchors
        )
        if has_new_solve:
            counters = replace(counters, seen_at_solve=self.seen, solves=self.solves + 1)
        return counters


def derived(name: str) -> Callable[[Callable[["Stream"], T]], Callable[["Stream"], T]]:
    """Make a method remember its result in ``Stream.cache``, under this name.

    A value of that name in ``Stream.as_saved`` is returned instead. Files store those names.
    """

    def decorate(method: Callable[["Stream"], T]) -> Callable[["Stream"], T]:
        @wraps(method)
        def cached_method(stream: "Stream") -> T:
            if name in stream.as_saved:
                return stream.as_saved[name]
            if name not in stream.cache:
                stream.cache[name] = method(stream)
            return stream.cache[name]

        return cached_method

    return decorate


@dataclass(frozen=True)
class Stream:
    """A store of rows, and their map."""

    stored_settings: StoredSettings
    width: int = 0  # the map's columns, once the first batch has settled their number
    store: Store = field(default_factory=Store)
    last_chart: Chart | None = None  # None while there are no rows
    scaling: Scaling | None = None  # with standardize=True; the store has the rows as they came
    counters: Counters = field(default_factory=Counters)
    drift: float = 0.0  # the RMS distance that the kept rows moved in the last change
    warned: tuple[str, ...] = ()  # the topics of the warnings that have been given
    # What an earlier release measured, which stands in for derived values until the first change.
    as_saved: Mapping[str, Any] = field(default_factory=dict)
    cache: dict[str, Any] = field(default_factory=dict)  # the values that have been ``derived``

    @property
    def chart(self) -> Chart:
        """The ``last_chart`` of a stream that is known to have one."""
        assert self.last_chart is not None
        return self.last_chart

    @property
    def map(self) -> FittedMap:
        """The map in the form that a batch fit gives, which can place any row."""
        chart = self.chart
        return FittedMap(
            chart.solve, self.extension(), chart.numbers, self.width, chart.laid_out, chart.misfit
        )

    @property
    def kept(self) -> Array:
        """The arrival numbers of ``embedding_``: of all rows, or without history of the anchors."""
        if "kept" in self.as_saved:
            return self.as_saved["kept"]
        if self.stored_settings.keep_history or self.last_chart is None:
            return self.store.numbers
        return np.sort(self.chart.numbers)

    def scaled(self, rows: Rows) -> Rows:
        """Apply this stream's scaling, if it has one, to rows in the form that a store holds."""
        return rows if self.scaling is None else self.scaling(rows)

    def rows_of(self, numbers: Array) -> Rows:
        """Return the stored rows with these arrival numbers, scaled."""
        return self.scaled(self.store.rows_of(numbers))

    @derived("points")
    def points(self) -> Points:
        """Return the anchors as points that are ready to be searched."""
        if self.chart.points is not None:
            return self.chart.points
        points, _ = searchable_points(self.rows_of(self.chart.numbers), self.stored_settings)
        return points

    @derived("neighbors")
    def neighbors(self) -> Neighbors:
        """Return each anchor's nearest neighbours among the others."""
        chart = self.chart
        if chart.neighbor_lists is not None:
            return chart.neighbor_lists
        search = self.stored_settings.search
        if chart.neighbor_indices is None:
            return search.neighbors(self.points(), LAYOUT_NEIGHBORS)
        return search.remeasure(self.points(), chart.neighbor_indices, NEAREST)

    @derived("extension")
    def extension(self) -> Extension:
        """Return the out-of-sample extension, which places any row from the anchors."""
        chart = self.chart
        if chart.laid_out:
            return layout_extension(self.points(), chart.coordinates, self.neighbors(), chart.scale)
        return Extension(self.points(), chart.coordinates, Extension.neighbors_for(self.width))

    @derived("cover_radius")
    def cover_radius(self) -> float:
        """Return the distance from the anchors within which a row lies in a known region."""
        return float(np.quantile(self.neighbors().spacing(1), _COVER_QUANTILE))

    @derived("calibration")
    def calibration(self) -> Calibration:
        """Return the screen that scores outliers, with the scores of the latest ordinary rows.

        It is made only from rows that had come at the last calibration, so it does not depend on
        when it is first asked for.
        """
        settings = self.stored_settings
        numbers = self.store.numbers
        numbers = numbers[numbers < self.counters.seen_at_calibration]
        numbers = np.union1d(fair_sample(numbers, _REFERENCE_ROWS), numbers[-LATEST_ROWS:])
        points, is_vague = points_of(self.rows_of(numbers), settings)
        points = points.take(np.flatnonzero(~is_vague))
        screen, scores = screen_among_themselves(points, settings.contamination, settings.search)
        ordinary = scores[-LATEST_ROWS:]
        if settings.robust:
            ordinary = ordinary[ordinary < GROSS_SCORE]
        return Calibration(screen, np.sort(ordinary))

    def coordinates_of(self, numbers: Array) -> Array:
        """Return the coordinates of the stored rows with these distinct arrival numbers.

        The anchors of a layout have their own. All other rows are placed as new ones would be.
        """
        chart = self.chart
        coordinates = np.empty((len(numbers), self.width))
        needs_placing = np.ones(len(numbers), bool)
        if chart.laid_out:
            _, in_numbers, in_chart = np.intersect1d(
                numbers, chart.numbers, assume_unique=True, return_indices=True
            )
            coordinates[in_numbers] = chart.coordinates[in_chart]
            needs_placing[in_numbers] = False
        if needs_placing.any():
            rows = self.rows_of(numbers[needs_placing])
            workers = self.stored_settings.search.workers
            placed = map_rows(FittedMap.place, self.map, rows, workers, "Placing")
            coordinates[needs_placing] = placed
        return coordinates

    def scores(self, numbers: Array) -> Array:
        """Return the outlier scores of these stored rows. An outlier's is above 1."""
        if not len(numbers):
            return np.zeros(0)
        screen = self.calibration().screen
        workers = self.stored_settings.search.workers.on_all_cores()
        return map_rows(type(screen).score, screen, self.rows_of(numbers), workers, "Scoring")


def points_of(rows: Rows, settings: StoredSettings) -> tuple[Points, Array]:
    """Return rows as points under the stream's metric, and the mask of the vague rows.

    Any missing values are filled from the other rows.
    """
    if settings.metric == "nan_euclidean" and not sparse.issparse(rows):
        filled, is_vague = fill_gaps(rows.astype(np.float64))
        return FilledPoints(filled), is_vague
    return points_from_rows(rows, settings.metric), np.zeros(rows.shape[0], bool)


def searchable_points(rows: Rows, settings: StoredSettings) -> tuple[Points, Array]:
    """Return rows as points, with a search index if they are many, and the mask of vague rows."""
    points, is_vague = points_of(rows, settings)
    if settings.search.would_index(points, int(_INDEX_PAYBACK_SHARE * len(points))):
        return settings.search.index_if_worthwhile(points), is_vague
    return points, is_vague
