"""The estimator for streams."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import check_is_fitted

from lsde.data.categories import (
    CATEGORY,
    MOST_CATEGORIES,
    Kinds,
    Names,
    coded,
    kinds_of,
    refuse_too_many,
)
from lsde.data.containers import computed, has_no_rows
from lsde.data.filled import FilledPoints
from lsde.data.points import Metric, Points
from lsde.data.scaling import Scaling, summarise
from lsde.data.together import computed_with
from lsde.data.validation import NoRowsError, check_rows
from lsde.estimators.base import Embedder, LazyOutput
from lsde.estimators.turns import draft_of, reads_snapshots, snapshot, turn
from lsde.exceptions import held_back, warn
from lsde.neighbors.search import refuse_long_lists
from lsde.outliers.novelty import Calibration
from lsde.outliers.screen import Screen
from lsde.parameters import window_of
from lsde.place.fitted_map import FittedMap
from lsde.place.nearest import HeldRows
from lsde.place.quality import Quality
from lsde.place.survey import survey
from lsde.runtime.arrays import Array
from lsde.runtime.workers import Workers
from lsde.sample.layout_limit import SAMPLE_ROWS
from lsde.solve.solve import Solve
from lsde.stream import changes
from lsde.stream.keys import checked_keys, is_indexed_otherwise
from lsde.stream.settings import Settings
from lsde.stream.state import Stream
from lsde.stream.window import checked_times, lacks_times

_FIXED_BY_FIRST_BATCH = "n_components", "metric", "robust", "keep_history", "standardize"


@reads_snapshots(
    *("transform", "inverse_transform", "kernel", "kneighbors"),
    *("distance_to_data", "novelty_pvalue", "score_samples"),
)
class IncrementalSDE(LazyOutput, Embedder):
    """Semidefinite embedding of a stream, on a map that grows and holds still.

    It stores the rows, places each on the present map, and refits that with the stages of
    ``LandmarkSDE``, starting from where it was. A refit comes when a share of the rows are new, or
    early if they lie on new ground, so on average the time for a row does not grow with the stream.
    Each map lies on the last, so its columns need not be principal axes. Rows have keys, by which
    they can be replayed, corrected and erased.

    Parameters
    ----------
    keep_history : bool, default=True
        Keep every row, so that ``embedding_`` and ``refine`` cover them all. With False only a
        sample is kept, and memory is bounded.
    window : int, timedelta or None, default=None
        Keep only this many latest rows, or the rows whose ``times`` are within this span of the
        latest. Narrowing it forgets the others at once.
    n_landmarks : int or "auto", default="auto"
        Landmarks in a whole solve, as in ``LandmarkSDE``.
    max_anchors : int of at least 50 or "auto", default="auto"
        About the most rows that a sheet's map rests on, or any map without history. "auto" is
        2,000 without history, and otherwise as many as the folds of a sheet need.

    The other parameters are those of ``SDE``, without ``label_weight``, and ``metric`` cannot be
    "precomputed".

    Attributes
    ----------
    embedding_ : ndarray of shape (n_kept, n_components)
        The kept rows on the current map, in arrival order. It is computed when read.
    ids_ : ndarray of shape (n_kept,)
        Their keys. A row that was replaced comes where its latest values arrived.
    kept_indices_, anchor_indices_, landmark_indices_ : ndarray
        Arrival numbers of the kept rows, the anchors and the last whole solve's landmarks.
    drift_ : float
        The RMS distance that the kept rows moved in the last change.
    cover_radius_ : float
        On a sheet, a row whose ``distance_to_data`` is within this lies on known ground. To tell
        whether a row is unusual, use ``novelty_pvalue``.
    n_samples_seen_, n_solves_ : int
        Rows and whole solves so far.

    The other attributes are those of ``SDE``. The spectrum, the certificate and the edges describe
    the last solve.

    Examples
    --------
    >>> from lsde import IncrementalSDE, datasets
    >>> X, _ = datasets.make_s_curve(600, random_state=0)
    >>> model = IncrementalSDE().partial_fit(X[:300]).partial_fit(X[300:])
    >>> model.embedding_.shape
    (600, 2)
    """

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        keep_history: bool = True,
        window: int | timedelta | None = None,
        n_landmarks: int | str = "auto",
        max_anchors: int | str = "auto",
        n_neighbors: int | str = "auto",
        C: float | str = "auto",
        loss: str = "squared",
        constraints: str = "equality",
        polish: bool = True,
        layout: bool | str = "auto",
        robust: bool | str = "auto",
        contamination: float | str = "auto",
        metric: Metric = "euclidean",
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int | None = None,
        neighbor_search: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
        separation: float = 0.5,
        standardize: bool = False,
    ) -> None:
        self._remember(locals())

    def __setattr__(self, name: str, value: Any) -> None:
        """Wait for other threads' changes, and apply a new window at once."""
        with turn(self):
            if name != "window" or "_state" not in vars(self):
                super().__setattr__(name, value)
                return
            with draft_of(self) as draft:
                object.__setattr__(draft, name, value)
                draft._purge()

    def fit(self, X: ArrayLike, y: Any = None, *, ids: Any = None, times: Any = None) -> Self:
        """Forget all earlier rows and start a new stream with X."""
        with draft_of(self) as draft:
            draft._take_in(X, ids, times, afresh=True)
        return self

    def partial_fit(
        self, X: ArrayLike, y: Any = None, *, ids: Any = None, times: Any = None
    ) -> Self:
        """Take in a batch of any size. A call that fails leaves the model as it was.

        ``ids`` gives each row a key, an integer or a string; by default its arrival number. A key
        that comes again replaces its row, or with the same values and time changes nothing.

        ``times`` gives each row a date and time, or one to the whole batch, by which it leaves the
        ``window``. A row that is too old for the window already is passed over.
        """
        if not has_no_rows(X):
            with suppress(NoRowsError):  # Dask input may turn out to be empty as it is read
                with draft_of(self) as draft:
                    draft._purge()
                    draft._take_in(X, ids, times, afresh=not hasattr(draft, "_state"))
                return self
        checked_keys([] if ids is None else computed(ids), 0)
        return self

    def forget(self, ids: Any) -> Self:
        """Erase the rows with these keys, so that their values are in no part of the model.

        The other rows stay where they are. Keys that it does not know are passed over, but keys of
        the wrong type are refused. So are integers, if rows came without ``ids`` from a data frame
        whose index has numbers of its own.
        """
        keys = checked_keys(computed(ids))
        with draft_of(self) as draft:
            if hasattr(draft, "_state"):
                draft._check_unchanged()
                draft._purge()
                draft._advance(lambda state, settings: changes.forget(state, keys, settings))
        return self

    def _coordinates_of(self, training: ArrayLike) -> Array:
        return self._per_row(FittedMap.place, training, (self._map.width,), self._map)

    def _as_frame_like(self, training: Any) -> Any:
        return self.transform(training)

    def refine(self) -> Self:
        """Solve over all kept rows: exactly, as ``SDE`` would, if affordable, else by landmarks."""
        with draft_of(self) as draft:
            draft._check_unchanged()
            draft._purge()
            draft._advance(lambda _, settings: changes.refine(draft._fitted, settings))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to exactly this path, atomically. ``lsde.load`` reads it."""
        # The turn lasts until the file is in place, or it could replace one saved after an erasure.
        with turn(self):
            Embedder.save(self._purged_snapshot(), path)

    def __getstate__(self) -> dict[str, Any]:
        return Embedder.__getstate__(self._purged_snapshot())

    def _purged_snapshot(self) -> Self:
        """The model is purged along with what is stored, so that both go on alike."""
        if not (present := snapshot(self))._is_overdue():
            return present
        with draft_of(self) as draft:
            draft._purge()
            return snapshot(draft)

    def _is_overdue(self) -> bool:
        """A window that is not valid has no effect here. The next batch reports it."""
        if "_state" not in vars(self):
            return False
        try:
            window = window_of(self.window)
        except ValueError:
            return False
        return not lacks_times(self._state.store, window) and changes.is_overdue(
            self._state, window
        )

    def _purge(self) -> None:
        """Drop the rows from before the window, and traces that an earlier release left."""
        if self._is_overdue():
            self._advance(changes.purge)

    def _advance(self, step: Callable[[Stream, Settings], Stream]) -> None:
        """Replace the state of a stream that has begun by ``step(state, settings)``."""
        settings = Settings.of(self.get_params() | self._begun_with)
        with self._all_or_nothing(), self._warning_once():
            self._state = step(self._state, settings)

    def _take_in(self, X: ArrayLike, ids: Any, times: Any, afresh: bool) -> None:
        settings = Settings.of(self.get_params())
        if self.metric == "precomputed":
            raise ValueError(
                "A stream needs the rows themselves, so metric cannot be 'precomputed'. Pass a "
                "callable metric, or use SDE or LandmarkSDE."
            )
        if not afresh:
            self._check_unchanged()
        stream = Stream(settings.measuring) if afresh else self._state
        if lacks_times(stream.store, settings.window):
            raise ValueError(
                "The window is a span of time, but the stream has rows that came without times. "
                "Set the window back, or call fit with times= to start afresh."
            )
        with self._all_or_nothing(), self._warning_once():
            ids, times = computed_with(X, ids, "ids"), computed_with(X, times, "times")
            if afresh and self.standardize:
                stream = replace(stream, scaling=Scaling.before_any_rows(kinds_of(X)))
            kinds = stream.scaling.kinds if stream.scaling else ()
            rows = check_rows(self, coded(X, kinds), reset=afresh)
            names = self._names_of_categories(X, stream, kinds)
            count, seen = rows.shape[0], stream.counters.seen
            keys = None if ids is None else checked_keys(ids, count)
            times = checked_times(times, count, settings.window)
            refuse_long_lists(min(seen + count, SAMPLE_ROWS), settings.n_neighbors)
            if keys is None and is_indexed_otherwise(X, seen):
                stream = replace(stream, store=replace(stream.store, indexed_until=seen + count))
            self._state = changes.take_in(stream, rows, keys, times, names, settings)
            self._begun_with = {name: getattr(self, name) for name in _FIXED_BY_FIRST_BATCH}

    def _names_of_categories(self, X: ArrayLike, stream: Stream, kinds: Kinds) -> Names:
        """Read them from a batch, and refuse it if the stream would then have too many."""
        summary = summarise(X, kinds, self._columns) if CATEGORY in kinds else None
        if summary is None:
            return {}
        blocks = [block.rows for block in stream.store.blocks]
        if stream.scaling and len(stream.scaling.names | summary.names) > MOST_CATEGORIES:
            codes = {
                place: np.unique(np.concatenate([list(new), *(rows[:, place] for rows in blocks)]))
                for place, new in summary.levels.items()
            }
            refuse_too_many(codes, self._columns)
        return summary.names

    @contextmanager
    def _warning_once(self) -> Iterator[None]:
        """What is true of a stream stays true, so only a failed solve is news a second time."""
        with held_back() as notices:
            yield
        for notice in notices:
            warned = self._state.warned
            if notice.category is ConvergenceWarning or notice.topic not in warned:
                self._state = replace(self._state, warned=tuple(sorted({*warned, notice.topic})))
                warn(*notice)

    @property
    def _is_empty(self) -> bool:
        return super()._fitted.last_chart is None

    @property
    def _fitted(self) -> Stream:
        if self._is_empty:
            raise NotFittedError("Every row has been forgotten. Pass some to partial_fit first.")
        return self._state

    @property
    def _n_features_out(self) -> int:
        return super()._fitted.width

    def _check_unchanged(self) -> None:
        check_is_fitted(self, "_state")
        for name, value in ({"standardize": False} | self._begun_with).items():
            if getattr(self, name) != value:
                raise ValueError(
                    f"{name} was {value!r} when this stream began and cannot change. Set it back, "
                    "or call fit to start afresh."
                )

    def distance_to_data(self, X: ArrayLike) -> Array:
        """How far each row lies from the nearest anchor. In a layout, each of its rows is one."""
        stream = self._fitted
        return self._per_row(Points.distance_from, X, (), stream.points())

    def _held_rows(self) -> HeldRows:
        """The anchors, and the rows that have come since the map was last fitted."""
        stream, held = self._fitted, super()._held_rows()
        waiting = np.setdiff1d(stream.store.numbers_from(stream.counters.mapped), held[0][1])
        if not len(waiting):
            return held
        anchors = held[0][0]
        return [*held, (anchors.of_rows(anchors.adapt(stream.rows_of(waiting)), waiting), waiting)]

    @property
    def _scaling(self) -> Scaling | None:
        return self._fitted.scaling

    @property
    def _solve(self) -> Solve:
        return self._fitted.chart.solve

    @property
    def _screen(self) -> Screen | None:
        return self._calibration.screen if self._fitted.measuring.robust else None

    @property
    def _calibration(self) -> Calibration:
        return self._fitted.calibration()

    def _quality(self) -> Quality:
        """Judge the kept rows that belong on the map, or if there are none, the anchors."""
        stream, fitted = self._fitted, self._map
        if not stream.measuring.keep_history:
            return fitted.quality
        rows = stream.rows_of(stream.kept)
        counted = self.inlier_mask_ if stream.measuring.robust else np.ones(rows.shape[0], bool)
        if isinstance(points := stream.points(), FilledPoints):
            counted &= ~points.are_vague(rows)
        if not counted.any():
            return fitted.quality
        return survey(fitted, rows, counted, Workers(self.n_jobs))[1]

    def _outlier_scores(self) -> Array:
        stream = self._fitted
        saved = stream.as_saved.get("scores")
        return stream.scores(stream.kept) if saved is None else saved.copy()

    @property
    def embedding_(self) -> Array:
        if self._is_empty:
            return np.zeros((0, self._state.width))
        stream = self._fitted
        saved = stream.as_saved.get("embedding")
        return stream.places(stream.kept) if saved is None else saved.copy()

    @property
    def eigenvalues_(self) -> Array:
        return self._fitted.as_saved.get("eigenvalues", self._solve.eigenvalues).copy()

    @property
    def explained_variance_ratio_(self) -> Array:
        return self._fitted.as_saved.get("ratios", self._solve.ratios).copy()

    @property
    def kept_indices_(self) -> Array:
        return super()._fitted.kept.copy()

    @property
    def ids_(self) -> Array:
        return super()._fitted.store.keys_of(self.kept_indices_)

    @property
    def anchor_indices_(self) -> Array:
        stream = self._fitted
        return np.sort(stream.as_saved.get("anchors", stream.chart.numbers))

    @property
    def landmark_indices_(self) -> Array:
        return self._solve.landmark_rows.copy()

    @property
    def drift_(self) -> float:
        return super()._fitted.drift

    @property
    def cover_radius_(self) -> float:
        return self._fitted.cover_radius()

    @property
    def n_samples_seen_(self) -> int:
        return super()._fitted.counters.seen

    @property
    def n_solves_(self) -> int:
        return super()._fitted.counters.solves
