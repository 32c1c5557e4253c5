"""The estimator for streams."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import check_is_fitted

from lsde.data.blocks import map_rows
from lsde.data.containers import computed, has_no_rows
from lsde.data.filled import FilledPoints
from lsde.data.points import Metric, Points
from lsde.data.together import computed_with
from lsde.data.validation import NoRowsError, check_rows
from lsde.embed.alignment import principal_axes
from lsde.estimators.base import Embedder, LazyOutput
from lsde.estimators.turns import draft_of, reads_snapshots, snapshot, turn
from lsde.exceptions import held_back, warn
from lsde.neighbors.search import refuse_long_lists
from lsde.place.fitted_map import FittedMap
from lsde.place.quality import Quality
from lsde.place.survey import survey
from lsde.runtime.arrays import Array, Rows, stack
from lsde.runtime.workers import Workers
from lsde.sample.layout_limit import SAMPLE_ROWS
from lsde.stream import changes, history
from lsde.stream.kept_rows import solve_kept_rows
from lsde.stream.keys import checked_keys, is_indexed_otherwise
from lsde.stream.settings import Settings
from lsde.stream.state import Empty

_FIXED_BY_FIRST_BATCH = "n_components", "metric", "robust", "keep_history"


@reads_snapshots(
    *("transform", "inverse_transform", "kernel"),
    *("distance_to_data", "novelty_pvalue", "score_samples"),
)
class IncrementalSDE(LazyOutput, Embedder):
    """Semidefinite embedding of a stream, on a map that grows and corrects itself.

    It is the fit of ``LandmarkSDE`` on a schedule. Each row is placed on the present map. New rows
    are settled in once they are a twentieth of a layout, or at once if they lie on new ground, and
    as the rows multiply the landmarks are solved again. Each map is aligned with the last, so its
    columns need not be principal axes. On average, time per row does not grow with the stream.
    Rows have keys, by which they can be replayed, corrected and erased.

    Parameters
    ----------
    keep_history : bool, default=True
        Keep every row, so that ``embedding_`` and ``refine`` cover them all. With False only the
        anchors are kept, and memory is bounded.
    window : int or None, default=None
        Forget the ground that none of this many latest rows has visited, and keep no older rows.
        Narrowing it forgets those at once.
    n_landmarks : int or "auto", default="auto"
        Landmarks in a whole solve, as in ``LandmarkSDE``.
    max_anchors : int of at least 50 or "auto", default="auto"
        About the most rows that a sheet's map rests on, or any map without history. "auto" is
        2,000, or with history as many as the folds of a sheet need.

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
        The RMS distance that the map's points moved in the last update.
    cover_radius_ : float
        On a sheet, a row whose ``distance_to_data`` is within this adds no anchor. To tell whether
        a row is unusual, use ``novelty_pvalue``.
    n_samples_seen_, n_solves_ : int
        Rows and whole solves so far.

    The other attributes are those of ``SDE``. The spectrum is that of the current anchors. The
    certificate and the edges describe the last whole solve.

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
        window: int | None = None,
        n_landmarks: int | str = "auto",
        max_anchors: int | str = "auto",
        n_neighbors: int | str = "auto",
        C: float = 1e6,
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

    def fit(self, X: ArrayLike, y: Any = None, *, ids: Any = None) -> Self:
        """Forget all earlier rows and start a new stream with X."""
        with draft_of(self) as draft:
            draft._take_in(X, ids, afresh=True)
        return self

    def partial_fit(self, X: ArrayLike, y: Any = None, *, ids: Any = None) -> Self:
        """Take in a batch of any size. A call that fails leaves the model as it was.

        ``ids`` gives each row a key, an integer or a string; by default its arrival number. A key
        that comes again replaces its row, or with the same values changes nothing.
        """
        if not has_no_rows(X):
            with suppress(NoRowsError):  # Dask input may turn out to be empty as it is read
                with draft_of(self) as draft:
                    draft._purge()
                    draft._take_in(X, ids, afresh=not hasattr(draft, "_state"))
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
            draft._advance(lambda _, settings: solve_kept_rows(draft._fitted, settings))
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
        is_valid = isinstance(self.window, int | np.integer) and self.window > 1
        return changes.is_overdue(self._state, self.window if is_valid else None)

    def _purge(self) -> None:
        """Drop the rows from before the window, and traces that an earlier release left."""
        if self._is_overdue():
            self._advance(changes.purged)

    def _advance(self, step: Callable[[Any, Settings], Any]) -> None:
        """Replace the state of a stream that has begun by ``step(state, settings)``."""
        settings = Settings.of(self.get_params() | self._begun_with).as_wide_as(self._state.width)
        with self._all_or_nothing(), self._warning_once():
            self._state = step(self._state, settings)

    def _take_in(self, X: ArrayLike, ids: Any, afresh: bool) -> None:
        settings = Settings.of(self.get_params())
        if self.metric == "precomputed":
            raise ValueError(
                "A stream needs the rows themselves, so metric cannot be 'precomputed'. Pass a "
                "callable metric, or use SDE or LandmarkSDE."
            )
        if not afresh:
            self._check_unchanged()
        with self._all_or_nothing(), self._warning_once():
            ids, state = computed_with(X, ids, "ids"), Empty() if afresh else self._state
            rows = check_rows(self, X, reset=afresh)
            keys = None if ids is None else checked_keys(ids, rows.shape[0])
            refuse_long_lists(min(state.seen + rows.shape[0], SAMPLE_ROWS), settings.n_neighbors)
            if keys is None and is_indexed_otherwise(X, state.seen):
                ledger = replace(state.ledger, indexed_until=state.seen + rows.shape[0])
                state = replace(state, ledger=ledger)
            settings = settings if afresh else settings.as_wide_as(state.width)
            self._state = changes.take_in(state, rows, keys, settings)
            self._begun_with = {name: getattr(self, name) for name in _FIXED_BY_FIRST_BATCH}

    @contextmanager
    def _warning_once(self) -> Iterator[None]:
        """What is true of a stream stays true, so only a failed solve is news a second time."""
        with held_back() as warnings:
            yield
        for message, category in warnings:
            gist = re.sub(r"[\d,.%]", "", message)[:30]
            if category is ConvergenceWarning or gist not in self._state.warned:
                self._state = replace(
                    self._state, warned=tuple(sorted({*self._state.warned, gist}))
                )
                warn(message, category)

    @property
    def _is_empty(self) -> bool:
        return isinstance(super()._fitted, Empty)

    @property
    def _fitted(self) -> Any:
        if self._is_empty:
            raise NotFittedError("Every row has been forgotten. Pass some to partial_fit first.")
        return self._state

    @property
    def _n_features_out(self) -> int:
        return super()._fitted.width

    def _check_unchanged(self) -> None:
        check_is_fitted(self, "_state")
        for name, value in self._begun_with.items():
            if getattr(self, name) != value:
                raise ValueError(
                    f"{name} was {value!r} when this stream began and cannot change. Set it back, "
                    "or call fit to start afresh."
                )

    def _per_kept_row(self, function: Callable[[FittedMap, Rows], Array]) -> Array:
        blocks, workers = self._fitted.kept_blocks, Workers(self.n_jobs)
        return np.concatenate([map_rows(function, self._map, rows, workers, "") for rows in blocks])

    def distance_to_data(self, X: ArrayLike) -> Array:
        """How far each row lies from the nearest anchor, or from the nearest row laid out."""
        stream = self._fitted
        points = stream.map.extension.points if stream.lays_out_history else stream.points
        return self._per_row(Points.distance_from, X, (), points)

    def _quality(self) -> Quality:
        """Among the kept rows that belong on the map, or if there are none, among the anchors."""
        fitted, points = self._map, self._fitted.points
        if not self._fitted.history:
            return fitted.quality
        rows = stack(list(self._fitted.history))
        counted = np.ones(rows.shape[0], bool) if fitted.screen is None else self.inlier_mask_
        if isinstance(points, FilledPoints):
            counted &= ~points.are_vague(rows)
        return (
            survey(fitted, rows, counted, Workers(self.n_jobs))[1]
            if counted.any()
            else fitted.quality
        )

    def _outlier_scores(self) -> Array:
        stored = self._fitted.scores
        return self._per_kept_row(FittedMap.score) if stored is None else stored.copy()

    @property
    def embedding_(self) -> Array:
        if self._is_empty:
            return np.zeros((0, self._state.width))
        stream, fitted, kept = self._fitted, self._map, self.kept_indices_
        if stream.embedding is not None:
            return stream.embedding.copy()
        if not stream.lays_out_history:
            return self._per_kept_row(FittedMap.place)
        embedding, current = np.empty((len(kept), fitted.width)), fitted.rows >= kept[0]
        embedding[np.searchsorted(kept, fitted.rows[current])] = fitted.shown[current]
        if len(others := np.flatnonzero(~np.isin(kept, fitted.rows))):
            rows = history.latest(stream.history, len(kept) - others[0])[others - others[0]]
            embedding[others] = map_rows(FittedMap.place, fitted, rows, Workers(self.n_jobs), "")
        return embedding

    def _spectrum(self) -> tuple[Array, Array]:
        """Of the anchors' coordinates, and past those, of the last solve in proportion."""
        stream, fitted = self._fitted, self._map
        extension = fitted.extension
        if fitted.kernel is not None:
            extension = replace(extension, coordinates=fitted.kernel)
        values = principal_axes(extension.place(stream.points.rows[stream.linked]))[0]
        held, rest = np.split(fitted.solve.ratios, [len(values)])
        trace = values.sum() / (held.sum() or 1)
        values = -np.sort(-np.append(values, rest * trace))
        return values, values / (trace or 1)

    @property
    def eigenvalues_(self) -> Array:
        return self._spectrum()[0]

    @property
    def explained_variance_ratio_(self) -> Array:
        return self._spectrum()[1]

    @property
    def kept_indices_(self) -> Array:
        return np.zeros(0, int) if self._is_empty else self._state.kept_numbers

    @property
    def ids_(self) -> Array:
        return super()._fitted.ledger.keys_of(self.kept_indices_)

    @property
    def anchor_indices_(self) -> Array:
        return np.sort(self._fitted.cover.rows)

    @property
    def landmark_indices_(self) -> Array:
        return self._map.solve.landmark_rows.copy()

    @property
    def drift_(self) -> float:
        return 0.0 if self._is_empty else self._state.drift

    @property
    def cover_radius_(self) -> float:
        return self._fitted.cover.radius

    @property
    def n_samples_seen_(self) -> int:
        return super()._fitted.seen

    @property
    def n_solves_(self) -> int:
        return super()._fitted.solves
