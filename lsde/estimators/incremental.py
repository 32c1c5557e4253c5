"""``IncrementalSDE``: semidefinite embedding of a stream.

``lsde.stream`` stores the rows and decides when to refit. This module checks each batch, and makes
each change on a draft of the estimator, which replaces it whole (see ``locking``).
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
    CategoryNames,
    ColumnKinds,
    encode_categories,
    find_column_kinds,
    refuse_too_many_categories,
)
from lsde.data.containers import compute_if_lazy, has_no_rows
from lsde.data.imputation import FilledPoints
from lsde.data.pairing import compute_paired
from lsde.data.points import Metric, Points
from lsde.data.scaling import Scaling, summarise_columns
from lsde.data.validation import NoRowsError, check_rows
from lsde.estimators.base import Embedder, LazyOutput
from lsde.estimators.locking import draft_of, reads_snapshots, snapshot, write_lock
from lsde.exceptions import collect_warnings, warn
from lsde.neighbors.search import refuse_long_lists
from lsde.outliers.novelty import Calibration
from lsde.outliers.screen import Screen
from lsde.parameters import check_window
from lsde.place.fitted_map import HeldRows
from lsde.place.quality import Quality
from lsde.place.survey import place_and_measure
from lsde.runtime.arrays import Array
from lsde.runtime.workers import Workers
from lsde.sample.layout_rows import SAMPLE_ROWS
from lsde.solve.result import SolveResult
from lsde.stream import changes
from lsde.stream.keys import checked_keys, has_misleading_index
from lsde.stream.settings import Settings
from lsde.stream.state import Stream
from lsde.stream.window import checked_times, lacks_times

_FIXED_BY_FIRST_BATCH = "n_components", "metric", "robust", "keep_history", "standardize"


@reads_snapshots(
    "transform",
    "inverse_transform",
    "kernel",
    "kneighbors",
    "distance_to_data",
    "novelty_pvalue",
    "score_samples",
)
class IncrementalSDE(LazyOutput, Embedder):
    """Semidefinite embedding of a stream, on a map that grows and holds still.

    The model stores the rows and places each on the present map. From time to time it refits that
    map with the stages of ``LandmarkSDE``, starting from where it was. A refit comes when a share
    of the rows are new, or early if they lie in a region that the map does not cover, so on average
    the time for a row does not grow with the stream. Each map is turned to lie on the last, so its
    columns need not be principal axes.

    Each row has a *key*, by which it can be replayed, corrected and erased, and an *arrival
    number*, which counts the rows before it and takes the place of an input row number. As in
    ``LandmarkSDE``, *anchors* are the rows that others are placed from, *landmarks* are the anchors
    in the exact solve, and *rods* are the edges whose lengths it tries to keep. The spectrum, the
    edges and the certificate describe the last solve.

    ``n_components``, ``metric``, ``robust``, ``keep_history`` and ``standardize`` are fixed by the
    first batch. The other parameters take effect when they are next used.

    Parameters
    ----------
    n_components : int or "auto", default=2
        The number of columns of the map, up to 1,000. "auto" takes ``intrinsic_dimension_``.
    keep_history : bool, default=True
        Whether to keep every row, so that ``embedding_`` and ``refine`` cover them all. With False
        only a sample is kept, and memory is bounded.
    window : int, timedelta or None, default=None
        The rows to keep: so many of the latest, or those whose ``times`` are within this span of
        the latest. None sets no limit. Narrowing it erases the other rows at once.
    n_landmarks : int or "auto", default="auto"
        The number of rows in each exact solve. "auto" is as in ``LandmarkSDE``, and at most 1,000.
    max_anchors : int or "auto", default="auto"
        About the most anchors of a map at true scale, or of any map without history. It must be at
        least 50. "auto" is 2,000 without history, and otherwise as many as the data's folds need.
    n_neighbors : int or "auto", default="auto"
        The number of nearest neighbours that each anchor is tied to, as in ``LandmarkSDE``. "auto"
        chooses the graph from the data.
    C : float or "auto", default="auto"
        The stiffness of the rods. Lower it for noisy or non-Euclidean distances; ``np.inf`` is
        rigid. "auto" is 1e6 under squared loss, and 10 under absolute loss.
    loss : {"squared", "absolute"}, default="squared"
        The penalty on a rod's error. "squared" spreads the errors over all rods. With "absolute",
        most keep their length and a few give way.
    constraints : {"equality", "inequality"}, default="equality"
        With "equality" a rod resists both stretching and shrinking. With "inequality" it may shrink
        for free.
    polish : bool, default=True
        Whether to improve on the kernel's own map: by restoring the rods' lengths if the kernel
        fits in ``n_components`` columns, and otherwise by a layout. The kernel and its certificate
        are the same either way.
    layout : "auto" or bool, default="auto"
        Whether to lay the rows out, which keeps neighbours together but gives up true scale. "auto"
        does so if ``misfit_`` is over 0.13. True needs ``polish``.
    robust : "auto" or bool, default="auto"
        With "auto", stray rows and wrong distances that would fold the map do not shape it. True
        also scores every row as ``OutlierDetector`` does, and keeps the outliers out of the solve.
        False trusts every rod. Every row gets coordinates in any case.
    contamination : "auto" or float, default="auto"
        The share of the rows to flag as outliers, above 0 and up to 0.5. A number needs
        ``robust=True``. "auto" sets the limit from the spread of the scores.
    metric : str or callable, default="euclidean"
        The distance between rows: the name of a scikit-learn metric, or a function of two rows.
        "nan_euclidean" takes missing values. It cannot be "precomputed", as the rows themselves are
        needed.
    solver : {"auto", "patch", "dense", "lowrank", "scs"}, default="auto"
        The solver of the semidefinite program; see ``SDE``. "auto" takes the one that is predicted
        to be cheapest, and another if that falls short.
    tol : float, default=1e-4
        The solver stops once it has proved that no kernel is better by more than this share of the
        trace. This is the relative duality gap.
    max_iter : int or None, default=None
        The most iterations of the solver. None allows 150 for "patch" and "dense", 3,000 for
        "lowrank" and 50,000 for "scs".
    neighbor_search : {"auto", "exact", "approximate"}, default="auto"
        How nearest neighbours are found. "auto" searches small inputs exactly, and large ones
        approximately, with a check on a sample. "exact" is always exact. "approximate" uses
        pynndescent, while fitting only, for the Euclidean, cosine and correlation metrics.
    n_jobs : int or None, default=None
        The number of threads for the stages that run on Dask, or -1 for all cores. None takes all
        cores for Euclidean searches, outlier scores and tiles, and one for the rest. An active
        ``distributed.Client`` runs these stages instead.
    random_state : int, RandomState, Generator or None, default=None
        The seed for sampling and approximate search. None is a fixed seed, so results repeat.
    verbose : bool, default=False
        Whether to show progress bars.
    separation : float from 0 to 1, default=0.5
        How far a layout draws clusters apart. 0 keeps the lengths between neighbours best, and 1
        opens the widest gaps. It has no effect on a map at true scale, and other values than the
        default need ``polish``.
    standardize : bool, default=False
        Whether to scale each column to unit variance. True also admits text and categorical
        columns, each of which then weighs as much as a numeric one. The model learns the scales
        again as its rows change, so pass rows in their own units.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_kept, n_components)
        The coordinates of the kept rows on the current map, in arrival order. Without history,
        those rows are the anchors. It is computed each time that it is read.
    ids_ : ndarray of shape (n_kept,)
        The keys of the rows of ``embedding_``. A row that was replaced comes where its latest
        values arrived.
    kept_indices_ : ndarray of shape (n_kept,)
        The arrival numbers of the rows of ``embedding_``.
    anchor_indices_ : ndarray of shape (n_anchors,)
        The arrival numbers of the anchors.
    landmark_indices_ : ndarray of shape (n_landmarks,)
        The arrival numbers of the last solve's landmarks, in the order of the rows of ``kernel()``.
    drift_ : float
        The RMS distance that the kept rows moved on the map in the last change.
    cover_radius_ : float
        On a map at true scale, a row whose ``distance_to_data`` is within this lies in a region
        that the map covers. To tell whether a row is unusual, use ``novelty_pvalue``.
    n_samples_seen_ : int
        The number of rows taken in so far, including those that have since gone.
    n_solves_ : int
        The number of exact solves so far.
    quality_ : Bunch
        How good the map is: its ``recall`` of each row's nearest neighbours, the ``distortion`` of
        the distances to them, and how well it keeps ``density`` and far distances
        (``global_correlation``). PCA's figures are beside them, as ``pca_recall`` and so on. See
        ``lsde.metrics``.
    laid_out_ : bool
        Whether the map is a layout. If not, distances on it are distances along the data, as far as
        the kernel fits in ``n_components`` columns.
    misfit_ : float
        The figure that chose between true scale and a layout: the mean error that a map at true
        scale leaves in the log of the distances between near points. It is infinite for flat data
        of more dimensions than the map, and NaN without ``polish``.
    n_neighbors_ : int
        The number of neighbours that the graph was built from. For a graph that was not built from
        one number, it is the median number of rods at a point.
    eigenvalues_ : ndarray of shape (n_eigenvalues,)
        The leading eigenvalues of the kernel, at least ten, the largest first.
    explained_variance_ratio_ : ndarray of shape (n_eigenvalues,)
        The share of the kernel's trace that each eigenvalue holds. It says nothing of the axes of a
        layout.
    intrinsic_dimension_ : int
        The number of columns that the kernel needs: about those that hold 95% of its trace.
    edges_ : ndarray of shape (n_edges, 2)
        The rods between the landmarks, as pairs of arrival numbers.
    edge_weights_ : ndarray of shape (n_edges,)
        The dual weight of each rod: how hard it pulls, or pushes if negative.
    edge_strain_ : ndarray of shape (n_edges,)
        How far each rod is stretched: the error in its squared length, over the usual squared
        length around it.
    rejected_edges_ : ndarray of shape (n_rejected, 2)
        The pairs of arrival numbers whose distances were overruled (see ``robust``), the worst
        first.
    certificate_ : Certificate
        The proof of how near to optimal the kernel is, for the rows that its ``scope`` names. It
        does not say whether the map is good; ``quality_`` does.
    n_iter_ : int
        The number of iterations that the solver took.
    solver_ : str
        The solver that was used, or "flat" for data that had nothing to unfold.
    convergence_ : dict of ndarray
        The solver's "trace", "gap" and "infeasibility" at each iteration, or for SCS at each run.
    outlier_scores_ : ndarray of shape (n_kept,)
        Each kept row's present outlier score, in which above 1 marks an outlier. Only with
        ``robust=True``.
    inlier_mask_ : ndarray of shape (n_kept,)
        True for each kept row that is not an outlier. Only with ``robust=True``.
    n_features_in_ : int
        The number of columns of the training input.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. Only if they all had names that are strings.

    See Also
    --------
    LandmarkSDE : A map of rows that are all at hand.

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
        self._store_parameters(locals())

    def __setattr__(self, name: str, value: Any) -> None:
        """Set an attribute once no other thread is changing the model. Apply a window at once."""
        with write_lock(self):
            if name == "window" and "_state" in vars(self):
                with draft_of(self) as draft:
                    object.__setattr__(draft, name, value)
                    draft._purge()
            else:
                super().__setattr__(name, value)

    def fit(self, X: ArrayLike, y: Any = None, *, ids: Any = None, times: Any = None) -> Self:
        """Forget all earlier rows and start a new stream with X.

        The arguments and the result are those of ``partial_fit``, except that X must have rows.
        """
        with draft_of(self) as draft:
            draft._add_batch(X, ids, times, afresh=True)
        return self

    def partial_fit(
        self, X: ArrayLike, y: Any = None, *, ids: Any = None, times: Any = None
    ) -> Self:
        """Take in a batch of any size. A call that fails leaves the model as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_rows, n_features)
            The batch. An empty one changes nothing.
        y : None
            Ignored.
        ids : sequence of int or str, of length n_rows, default=None
            Each row's key, which by default is its arrival number. A key that comes again replaces
            its row, or with the same values and time changes nothing.
        times : date and time, or sequence of n_rows of them, default=None
            The time of the whole batch or of each row, by which rows leave the ``window``. A row
            that is already too old for the window is passed over.

        Returns
        -------
        self
            The updated estimator.
        """
        is_empty = has_no_rows(X)
        if not is_empty:
            try:
                with draft_of(self) as draft:
                    draft._purge()
                    draft._add_batch(X, ids, times, afresh=not hasattr(draft, "_state"))
            except NoRowsError:  # Dask input may turn out to be empty as it is read
                is_empty = True
        if is_empty and ids is not None:
            checked_keys(compute_if_lazy(ids), 0)  # refuse keys that have no rows
        return self

    def forget(self, ids: Any) -> Self:
        """Erase the rows with these keys, so that their values are in no part of the model.

        The other rows stay where they are.

        Parameters
        ----------
        ids : int, str or a collection of them
            The keys. Unknown ones are passed over, but keys of the wrong type are refused. So are
            integers, if rows came without ``ids`` from a data frame whose index has numbers of its
            own, as they could then mean either those or arrival numbers.

        Returns
        -------
        self
            The updated estimator.
        """
        keys = checked_keys(compute_if_lazy(ids))
        with draft_of(self) as draft:
            if hasattr(draft, "_state"):
                draft._check_fixed_parameters()
                draft._purge()
                draft._advance(lambda stream, settings: changes.forget(stream, keys, settings))
        return self

    def refine(self) -> Self:
        """Fit all the kept rows afresh, and return the estimator.

        The solve is exact, as in ``SDE``, if that is affordable, and is otherwise on landmarks. The
        new map is turned to lie on the last, but may differ from it.
        """
        with draft_of(self) as draft:
            draft._check_fixed_parameters()
            draft._purge()
            draft._advance(lambda _, settings: changes.refine(draft._fitted, settings))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to exactly this path, atomically. ``lsde.load`` reads it."""
        # Hold the lock until the file is in place, or it could replace one saved after an erasure.
        with write_lock(self):
            Embedder.save(self._purged_snapshot(), path)

    def __getstate__(self) -> dict[str, Any]:
        return Embedder.__getstate__(self._purged_snapshot())

    def _purged_snapshot(self) -> Self:
        """Return a snapshot to store, without anything that ``_purge`` would drop.

        The model itself is purged too, so that it and the stored copy go on alike.
        """
        present = snapshot(self)
        if not present._needs_purge():
            return present
        with draft_of(self) as draft:
            draft._purge()
            return snapshot(draft)

    def _needs_purge(self) -> bool:
        """Return whether ``_purge`` has anything to drop.

        A window that cannot be applied has no effect here. The next batch reports it.
        """
        if "_state" not in vars(self):
            return False
        try:
            window = check_window(self.window)
        except ValueError:
            return False
        if lacks_times(self._state.store, window):
            return False
        return changes.needs_purge(self._state, window)

    def _purge(self) -> None:
        """Drop the rows outside the window, and what an earlier release kept of erased rows."""
        if self._needs_purge():
            self._advance(changes.purge)

    def _advance(self, step: Callable[[Stream, Settings], Stream]) -> None:
        """Replace the state of a stream that has begun by ``step(state, settings)``."""
        settings = Settings.of(self.get_params() | self._begun_with)
        with self._all_or_nothing(), self._warning_once():
            self._state = step(self._state, settings)

    def _add_batch(self, X: ArrayLike, ids: Any, times: Any, afresh: bool) -> None:
        """Check a batch and add it to the stream, or if ``afresh`` to a new and empty one."""
        settings = Settings.of(self.get_params())
        stream = self._stream_to_extend(settings, afresh)
        with self._all_or_nothing(), self._warning_once():
            ids = compute_paired(X, ids, "ids")
            times = compute_paired(X, times, "times")

            if afresh and self.standardize:
                stream = replace(stream, scaling=Scaling.before_any_rows(find_column_kinds(X)))
            column_kinds = stream.scaling.kinds if stream.scaling else ()
            rows = check_rows(self, encode_categories(X, column_kinds), reset=afresh)
            category_names = self._category_names(X, stream, column_kinds)

            n_rows = rows.shape[0]
            seen_before = stream.counters.seen
            seen_after = seen_before + n_rows
            keys = None if ids is None else checked_keys(ids, n_rows)
            times = checked_times(times, n_rows, settings.window)
            refuse_long_lists(min(seen_after, SAMPLE_ROWS), settings.n_neighbors)
            if keys is None and has_misleading_index(X, seen_before):
                # The frame's labels could be mistaken for keys, so ``forget`` will refuse integers.
                stream = replace(stream, store=replace(stream.store, ambiguous_until=seen_after))

            self._state = changes.add_rows(stream, rows, keys, times, category_names, settings)
            self._begun_with = {name: getattr(self, name) for name in _FIXED_BY_FIRST_BATCH}

    def _stream_to_extend(self, settings: Settings, afresh: bool) -> Stream:
        """Return the stream that a batch will join. Refuse parameters that do not suit it."""
        if self.metric == "precomputed":
            raise ValueError(
                "A stream needs the rows themselves, so metric cannot be 'precomputed'. Pass a "
                "callable metric, or use SDE or LandmarkSDE."
            )
        if afresh:
            stream = Stream(settings.stored_settings)
        else:
            self._check_fixed_parameters()
            stream = self._state
        if lacks_times(stream.store, settings.window):
            raise ValueError(
                "The window is a span of time, but the stream has rows that came without times. "
                "Set the window back, or call fit with times= to start afresh."
            )
        return stream

    def _check_fixed_parameters(self) -> None:
        """Refuse a change to a parameter that the first batch fixed, as ``_begun_with`` records."""
        check_is_fitted(self, "_state")
        # A stream that an earlier release saved has no record of ``standardize``.
        fixed = {"standardize": False} | self._begun_with
        for name, value in fixed.items():
            if getattr(self, name) != value:
                raise ValueError(
                    f"{name} was {value!r} when this stream began and cannot change. Set it back, "
                    "or call fit to start afresh."
                )

    def _category_names(
        self, X: ArrayLike, stream: Stream, column_kinds: ColumnKinds
    ) -> CategoryNames:
        """Return the value that each code in a batch's categorical columns stands for.

        Refuse the batch if it would give one of the stream's columns too many categories.
        """
        if CATEGORY not in column_kinds:
            return {}
        summary = summarise_columns(X, column_kinds, self._column_names)
        if summary is None:
            return {}
        # The total over all columns is cheap to count, and no one column can have more.
        if stream.scaling and len(stream.scaling.names | summary.names) > MOST_CATEGORIES:
            codes_by_column = {}
            for column, new_codes in summary.levels.items():
                stored_codes = [block.rows[:, column] for block in stream.store.blocks]
                all_codes = np.concatenate([list(new_codes), *stored_codes])
                codes_by_column[column] = np.unique(all_codes)
            refuse_too_many_categories(codes_by_column, self._column_names)
        return summary.names

    @contextmanager
    def _warning_once(self) -> Iterator[None]:
        """Give the warnings of a change after it, without those that this stream gave before.

        What is true of a stream's data stays true, so each topic is reported once. A solve that
        falls short is reported every time.
        """
        with collect_warnings() as notices:
            yield
        for notice in notices:
            known_topics = self._state.warned
            if notice.category is ConvergenceWarning or notice.topic not in known_topics:
                topics = tuple(sorted({*known_topics, notice.topic}))
                self._state = replace(self._state, warned=topics)
                warn(*notice)

    @property
    def _stream(self) -> Stream:
        """The state of a stream that has begun, even if all its rows have since been forgotten."""
        return super()._fitted

    @property
    def _is_empty(self) -> bool:
        """Whether every row has been forgotten, so that there is no map."""
        return self._stream.last_chart is None

    @property
    def _fitted(self) -> Stream:
        """The state of a stream that has a map. For any other it raises ``NotFittedError``."""
        if self._is_empty:
            raise NotFittedError("Every row has been forgotten. Pass some to partial_fit first.")
        return self._state

    @property
    def _n_features_out(self) -> int:
        return self._stream.width

    @property
    def _scaling(self) -> Scaling | None:
        return self._fitted.scaling

    @property
    def _solve(self) -> SolveResult:
        return self._fitted.chart.solve

    @property
    def _screen(self) -> Screen | None:
        return self._calibration.screen if self._fitted.stored_settings.robust else None

    @property
    def _calibration(self) -> Calibration:
        return self._fitted.calibration()

    def _training_coordinates(self, training: ArrayLike) -> Array:
        """Place the rows of the batch, as ``embedding_`` need not have one for each of them."""
        return self._place(training)

    def _training_coordinates_as_frame(self, training: Any) -> Any:
        return self.transform(training)

    def distance_to_data(self, X: ArrayLike) -> Array:
        """Return how far each row of X lies from the nearest anchor.

        In a layout, every row that was laid out is an anchor. Dask input gives a lazy result.
        """
        return self._apply_to_rows(Points.distance_from, X, (), self._fitted.points())

    def _held_rows(self) -> HeldRows:
        """Return the anchors, and the rows that have come since the map was last fitted."""
        stream = self._fitted
        held = super()._held_rows()
        anchors, anchor_numbers = held[0]
        recent_numbers = np.setdiff1d(
            stream.store.numbers_from(stream.counters.seen_at_refit), anchor_numbers
        )
        if not len(recent_numbers):
            return held
        recent = anchors.of_rows(anchors.adapt(stream.rows_of(recent_numbers)), recent_numbers)
        return [*held, (recent, recent_numbers)]

    def _quality(self) -> Quality:
        """Measure the map on the kept rows, without outliers and rows with too many gaps.

        If none is left, or the stream has no history, measure it on the anchors.
        """
        stream = self._fitted
        fitted = self._map
        if not stream.stored_settings.keep_history:
            return fitted.quality
        rows = stream.rows_of(stream.kept)
        is_counted = (
            self.inlier_mask_ if stream.stored_settings.robust else np.ones(rows.shape[0], bool)
        )
        anchors = stream.points()
        if isinstance(anchors, FilledPoints):
            is_counted &= ~anchors.are_vague(rows)
        if not is_counted.any():
            return fitted.quality
        _, quality = place_and_measure(fitted, rows, is_counted, Workers(self.n_jobs))
        return quality

    # A stream from an earlier release has the results that it was saved with in ``as_saved``. They
    # stand in for those below until the stream next changes.

    def _outlier_scores(self) -> Array:
        stream = self._fitted
        saved = stream.as_saved.get("scores")
        return stream.scores(stream.kept) if saved is None else saved.copy()

    @property
    def embedding_(self) -> Array:
        """The coordinates of the kept rows, in arrival order. They are computed on each read."""
        if self._is_empty:
            return np.zeros((0, self._state.width))
        stream = self._fitted
        saved = stream.as_saved.get("embedding")
        return stream.coordinates_of(stream.kept) if saved is None else saved.copy()

    @property
    def eigenvalues_(self) -> Array:
        """The leading eigenvalues of the last solve's kernel, the largest first."""
        return self._fitted.as_saved.get("eigenvalues", self._solve.eigenvalues).copy()

    @property
    def explained_variance_ratio_(self) -> Array:
        """The share of the last solve's trace that each of ``eigenvalues_`` holds."""
        return self._fitted.as_saved.get("ratios", self._solve.ratios).copy()

    @property
    def anchor_indices_(self) -> Array:
        """The arrival numbers of the anchors, ascending."""
        stream = self._fitted
        return np.sort(stream.as_saved.get("anchors", stream.chart.numbers))

    @property
    def landmark_indices_(self) -> Array:
        """The arrival numbers of the last solve's landmarks."""
        return self._solve.landmark_rows.copy()

    @property
    def kept_indices_(self) -> Array:
        """The arrival numbers of the rows of ``embedding_``."""
        return self._stream.kept.copy()

    @property
    def ids_(self) -> Array:
        """The keys of the rows of ``embedding_``."""
        return self._stream.store.keys_of(self.kept_indices_)

    @property
    def drift_(self) -> float:
        """The RMS distance that the kept rows moved on the map in the last change."""
        return self._stream.drift

    @property
    def cover_radius_(self) -> float:
        """The distance from the anchors within which a map at true scale covers the data."""
        return self._fitted.cover_radius()

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows taken in so far, including those that have since gone."""
        return self._stream.counters.seen

    @property
    def n_solves_(self) -> int:
        """The number of exact solves so far."""
        return self._stream.counters.solves
