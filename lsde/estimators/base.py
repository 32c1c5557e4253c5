"""The base classes of the estimators.

``Model`` checks input, makes a fit all or nothing, applies functions to new rows, and saves.
``Embedder`` adds the attributes and methods of a map, and ``LazyOutput`` keeps the results for Dask
input lazy.

The *solve* is the semidefinite program that finds the kernel, and a *rod* is an edge whose length
it tries to keep. *Anchors* are the rows that a model holds to place others from, and *landmarks*
are the anchors that go into the solve. A *screen* holds the reference rows and the limits from
which outlier scores are measured.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Bunch, Tags
from sklearn.utils.validation import check_is_fitted

from lsde import limits, pipeline
from lsde.data.blocks import (
    BlockFunction,
    frame_with_index_of,
    map_frame_lazily,
    map_rows,
    map_rows_lazily,
    skip_unmeasurable_rows,
)
from lsde.data.categories import encode_categories, find_column_kinds
from lsde.data.containers import is_dask_array, is_dask_table
from lsde.data.conversion import check_block
from lsde.data.dask_passes import SizeCheck
from lsde.data.labels import class_numbers, refuse_another_index
from lsde.data.pairing import compute_paired
from lsde.data.scaling import Scaling, errors_in_input_units, learn_scaling, with_scaled_input
from lsde.data.validation import check_frame_columns, check_rows
from lsde.embed.layout.starting_map import checked_start
from lsde.estimators.batch_state import batch_state
from lsde.estimators.locking import write_lock
from lsde.exceptions import FarGroupsError, ProblemTooLargeError, warn
from lsde.io import models
from lsde.io.parts import apply_unless_none, scaling_from_tree, scaling_to_tree
from lsde.outliers.novelty import Calibration
from lsde.outliers.screen import Screen
from lsde.parameters import check_count, check_parameters
from lsde.place.fitted_map import FittedMap, HeldRows, find_nearest_held
from lsde.place.quality import Quality
from lsde.runtime.arrays import Array, Rows, dense
from lsde.runtime.workers import Workers
from lsde.sdp.certificate import Certificate
from lsde.skeleton.forecast import refuse_past_exact_rows
from lsde.solve.result import SolveResult
from lsde.solve.spectrum import intrinsic_dimension

# The arrays of the kernel's size that ``Embedder.kernel`` is allowed to hold at once, for its dense
# factors, their products and the symmetric result.
_KERNEL_COPIES = 5


def check_kernel_size(n_rows: int, n_columns: int, copies: int) -> None:
    """Refuse a dense kernel if so many float64 copies of it would pass ``limits.MEMORY_BYTES``."""
    needed = 8.0 * copies * n_rows * n_columns
    if needed > limits.MEMORY_BYTES:
        raise ProblemTooLargeError(
            f"A dense {n_rows:,} x {n_columns:,} kernel needs {needed / 1e9:,.1f} GB to build; the "
            f"limit is {limits.MEMORY_BYTES / 1e9:g} GB. Use fewer rows, work with the embedding, "
            "or raise lsde.limits.MEMORY_BYTES."
        )


class Model(BaseEstimator):
    """An estimator whose fitted state is one immutable object, ``_state``.

    With ``standardize=True``, a batch fit also stores the scales of the columns in ``_scales``.
    That is a tree of plain values, so that a pickle names none of lsde's inner classes.
    """

    _state: Any

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's ``locals()`` untouched, as scikit-learn requires."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def __dir__(self) -> list[str]:
        """List the attributes without computing each of them, as scikit-learn's method would."""
        absent_suffixes: tuple[str, ...] = ()
        if "_state" not in vars(self):
            absent_suffixes += ("_",)
        if not self._screens_outliers():
            absent_suffixes += ("inlier_mask_", "outlier_scores_")
        return [
            name
            for name in object.__dir__(self)
            if name.startswith("_") or not name.endswith(absent_suffixes)
        ]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_precomputed = self.metric == "precomputed"
        tags.input_tags.sparse = not is_precomputed or self._accepts_sparse_distances()
        tags.input_tags.allow_nan = self.metric == "nan_euclidean" or callable(self.metric)
        tags.input_tags.pairwise = is_precomputed
        tags.input_tags.positive_only = is_precomputed
        return tags

    def _screens_outliers(self) -> bool:
        """Return whether a fit scores every row. The detector has no ``robust``, and does."""
        return getattr(self, "robust", True) not in ("auto", False)

    def _accepts_sparse_distances(self) -> bool:
        """Return whether a graph will do. Screening and factorising need the distances it lacks."""
        return not self._screens_outliers() and getattr(self, "method", "") != "factorized"

    @property
    def _fitted(self) -> Any:
        """The fitted state. Reading it before a fit raises ``NotFittedError``."""
        check_is_fitted(self, "_state")
        return self._state

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Hold the write lock during a change, and restore every attribute if the change fails."""
        with write_lock(self):
            before = dict(vars(self))
            try:
                yield
            except BaseException as error:
                if isinstance(error, FarGroupsError) and isinstance(error.column, int):
                    self._name_column(error, error.column)
                self.__dict__ = before
                raise

    def _name_column(self, error: FarGroupsError, position: int) -> None:
        """Make an error about the column at this position give its name, if it has one."""
        if self._column_names is not None:
            error.column = self._column_names[position]

    @property
    def _scaling(self) -> Scaling | None:
        """The scaling that new rows must go through, or None without ``standardize``."""
        return apply_unless_none(scaling_from_tree, getattr(self, "_scales", None))

    @property
    def _column_names(self) -> Any:
        """The names of the training columns, or None if they had none."""
        return getattr(self, "feature_names_in_", None)

    def _prepare_training_rows(self, X: Any, check_size: SizeCheck | None = None) -> Rows:
        """Check the input of a fit, note its columns, and return its rows, scaled if that is asked.

        ``check_size`` may refuse the number of rows before all of them are read.
        """
        self.__dict__.pop("_scales", None)
        if not self.standardize:
            return check_rows(self, X, reset=True, check_size=check_size)
        rows = check_rows(
            self, encode_categories(X, find_column_kinds(X)), reset=True, check_size=check_size
        )
        scaling = learn_scaling(X, self._column_names)
        self._scales = scaling_to_tree(scaling)
        return scaling(rows)

    def _prepare_for_new_rows(
        self, function: BlockFunction, X: Any, row_shape: tuple[int, ...]
    ) -> tuple[BlockFunction, Any]:
        """Return ``function`` wrapped for the blocks of X, and X with its categories as numbers.

        The wrapper scales each block as the training rows were scaled. For a row that the metric
        cannot measure it gives NaN, in the ``row_shape`` that each row's result has.
        """
        function = skip_unmeasurable_rows(function, self.metric, row_shape)
        scaling = self._scaling
        if scaling is None:
            return function, X
        return with_scaled_input(function, scaling), encode_categories(X, scaling.kinds)

    def _apply_to_rows(
        self, function: BlockFunction, X: Any, row_shape: tuple[int, ...], shared: Any
    ) -> Array:
        """Check new rows, and return ``function(shared, block)`` over all their blocks.

        The result has the shape ``(n_rows, *row_shape)``, and is lazy if X is on Dask.
        """
        function, X = self._prepare_for_new_rows(function, X, row_shape)
        if is_dask_table(X) and row_shape == ():
            # Return a series, as the partitions of an array would not line up with the frame.
            check_frame_columns(self, X, reset=False)
            return map_frame_lazily(function, shared, X, self.metric, None)
        X = check_rows(self, X, reset=False, alone=True)
        if is_dask_array(X):
            return map_rows_lazily(function, shared, X, row_shape)
        return map_rows(function, shared, X, Workers(self.n_jobs, self.verbose), "Placing")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to exactly this path, atomically. ``lsde.load`` reads it."""
        with write_lock(self):
            check_is_fitted(self, "_state")
            models.save(path, self)

    def __getstate__(self) -> dict[str, Any]:
        return models.encode_for_pickle(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(models.decode_from_pickle(type(self), state))


class Embedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Model):
    """The attributes and methods that ``SDE``, ``LandmarkSDE`` and ``IncrementalSDE`` share.

    Attributes are copies, so that writing into one cannot change the model. The private members
    here read the state of a batch fit, and ``IncrementalSDE`` overrides those that differ.
    """

    def _fit(self, X: ArrayLike, y: Any, neighbors: Any, exact: bool) -> Self:
        """Run a batch fit: with every row in the solve if ``exact``, and otherwise on landmarks."""
        parameters = self.get_params() | {"exact": exact}
        with self._all_or_nothing():
            n_components = check_parameters(parameters)["n_components"]  # None for "auto"
            uses_labels = bool(parameters["label_weight"])

            # Bring what goes with the rows into memory, and make sure that it is in their order.
            y = compute_paired(X, y, "y") if uses_labels else None
            neighbors = compute_paired(X, neighbors, "neighbors")
            if "init" in parameters:
                parameters["init"] = compute_paired(X, parameters["init"], "init")
            refuse_another_index(X, y, "y")
            refuse_another_index(X, parameters.get("init"), "init")

            rows = self._prepare_training_rows(X, refuse_past_exact_rows if exact else None)
            n_samples = rows.shape[0]
            if (n_components or 1) >= n_samples:
                warn(
                    "zero_columns",
                    f"n_samples={n_samples} spans at most {n_samples - 1} dimensions, so the other "
                    "columns of the embedding are zero. Lower n_components or give more rows.",
                )

            # Labels and a starting map are used only after the solve, which takes a while. So they
            # are checked now.
            if uses_labels:
                y = class_numbers(y, n_samples)
            if parameters.get("init") is not None:
                start = checked_start(parameters["init"], n_samples, n_components)
                parameters["init"] = start
                parameters["n_components"] = start.shape[1]

            with errors_in_input_units(self._scaling):
                result = pipeline.fit(rows, parameters, y=y, given=neighbors)
            self._state = batch_state(result, with_kernel_rows=exact)
        return self

    @property
    def _map(self) -> FittedMap:
        """The anchors with their coordinates, from which any row can be placed."""
        return self._fitted.map

    @property
    def _solve(self) -> SolveResult:
        """The rods, the kernel and the spectrum of the last solve."""
        return self._map.solve

    @property
    def _screen(self) -> Screen | None:
        """The outlier screen of a fit with ``robust=True``, and otherwise None."""
        return self._map.screen

    @property
    def _calibration(self) -> Calibration:
        """A screen with the scores of ordinary rows. It is worked out on first use."""
        return self._fitted.novelty.calibration

    @property
    def _n_features_out(self) -> int:
        """The number of output columns, for scikit-learn's ``get_feature_names_out``."""
        return self._map.width

    @property
    def embedding_(self) -> Array:
        """The coordinates of the training rows, of shape (n_samples, n_components)."""
        return self._fitted.embedding.copy()

    @property
    def quality_(self) -> Bunch:
        """The map's recall, distortion, density and global correlation, beside those of PCA."""
        return Bunch(**asdict(self._quality()))

    def _quality(self) -> Quality:
        """Return the quality that the fit measured, or else measure it on the anchors."""
        return self._fitted.quality or self._map.quality

    @property
    def laid_out_(self) -> bool:
        """Whether the map is a layout, and so not at true scale everywhere."""
        return self._map.laid_out

    @property
    def misfit_(self) -> float:
        """The mean error in the log of the distances between near points, at true scale."""
        return self._map.misfit

    @property
    def n_neighbors_(self) -> int | None:
        """The number of neighbours that the graph was built from, or else its median degree."""
        return self._solve.n_neighbors

    @property
    def eigenvalues_(self) -> Array:
        """The leading eigenvalues of the learned kernel, the largest first."""
        return self._solve.eigenvalues.copy()

    @property
    def explained_variance_ratio_(self) -> Array:
        """The share of the learned kernel's trace that each of ``eigenvalues_`` holds."""
        return self._solve.ratios

    @property
    def intrinsic_dimension_(self) -> int:
        """The number of dimensions that hold about 95% of the learned kernel's trace."""
        return intrinsic_dimension(self.explained_variance_ratio_)

    @property
    def edges_(self) -> Array:
        """The rods of the solve, as pairs of input row numbers."""
        return self._solve.rows[self._solve.edges]

    @property
    def rejected_edges_(self) -> Array:
        """The pairs of input rows whose distances were overruled, the worst first."""
        return self._solve.rejected.copy()

    @property
    def edge_weights_(self) -> Array:
        """The dual weight of each of ``edges_``: how hard the rod pulls, or pushes if negative."""
        return self._solve.solution.weights.copy()

    @property
    def edge_strain_(self) -> Array:
        """The error in each rod's squared length, over the usual squared length around it."""
        return self._solve.solution.strain.copy()

    @property
    def certificate_(self) -> Certificate:
        """The proof of how near to optimal the learned kernel is."""
        return self._solve.solution.certificate

    @property
    def n_iter_(self) -> int:
        """The number of iterations that the solver took."""
        return self._solve.solution.n_iter

    @property
    def solver_(self) -> str:
        """The name of the solver that was used."""
        return self._solve.solution.solver

    @property
    def convergence_(self) -> dict[str, Array]:
        """The solver's "trace", "gap" and "infeasibility" at each iteration."""
        trace, gap, infeasibility = self._solve.solution.history.T.copy()
        return {"trace": trace, "gap": gap, "infeasibility": infeasibility}

    @property
    def outlier_scores_(self) -> Array:
        """The outlier score of each row, with ``robust=True``. Above 1 marks an outlier."""
        if self._screen is None:
            raise AttributeError("Rows are only scored in the fit with robust=True.")
        return self._outlier_scores()

    def _outlier_scores(self) -> Array:
        """Return the scores of the rows of ``embedding_``, after a fit with ``robust=True``."""
        return self._fitted.scores.copy()

    @property
    def inlier_mask_(self) -> Array:
        """The mask of the rows that are not outliers, with ``robust=True``."""
        return self.outlier_scores_ <= 1

    def kernel(self) -> Array:
        """Return the learned kernel K, as a dense matrix.

        Returns
        -------
        ndarray of shape (n, n)
            ``SDE`` gives a row and a column for each input row. The other estimators give one for
            each landmark, in the order of ``landmark_indices_``.
        """
        expansion = self._kernel_expansion()
        solution = self._solve.solution
        n = expansion.shape[0]
        check_kernel_size(n, n, _KERNEL_COPIES)
        root = solution.kernel.root()  # K = root root', in multiples of ``solution.unit``
        kernel = expansion @ (root @ (root.T @ expansion.T.toarray()))
        return (kernel + kernel.T) * (solution.unit / 2)

    def _kernel_expansion(self) -> sparse.csr_array:
        """Return the matrix that writes each row of ``kernel()`` in terms of the solve's points.

        Here it picks out the landmarks, which come first among those points.
        """
        solve = self._solve
        return sparse.eye_array(len(solve.landmark_rows), len(solve.rows), format="csr")

    def fit_transform(self, X: ArrayLike, y: Any = None, **fit_params: Any) -> Array:
        """Fit the model to X, and return the coordinates of its rows."""
        return self.fit(X, y, **fit_params)._training_coordinates(X)

    def _training_coordinates(self, training: ArrayLike) -> Array:
        """Return the coordinates of the rows that have just been fitted."""
        return self.embedding_

    def _training_coordinates_as_frame(self, training: Any) -> Any:
        """Return the coordinates of a Dask data frame that has just been fitted, as a lazy frame.

        The result of ``transform`` lines up with its input best. But rows that were laid out and
        that the model does not hold, as in tiles, have their own coordinates only in the embedding.
        """
        if self.laid_out_ and len(self._map.rows) < len(self._fitted.embedding):
            return frame_with_index_of(training, self.embedding_, self.get_feature_names_out())
        return self.transform(training)

    def transform(self, X: ArrayLike) -> Array:
        """Place rows on the map, each by itself."""
        return self._place(X)

    def _place(self, X: ArrayLike) -> Array:
        """Return the coordinates of rows as an array, whatever ``set_output`` asks for."""
        return self._apply_to_rows(FittedMap.place, X, (self._map.width,), self._map)

    def inverse_transform(self, X: ArrayLike) -> Any:
        """Turn coordinates back into rows, by interpolating between training rows.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_components)
            Coordinates on the map.

        Returns
        -------
        ndarray or DataFrame of shape (n_queries, n_features)
            The rows. With ``standardize=True`` they are in the table's own units, and are a data
            frame if it had boolean or categorical columns.
        """
        fitted = self._map
        coordinates = dense(check_block(X)).astype(np.float64)
        if coordinates.shape[1] != fitted.width:
            raise ValueError(
                f"X has {coordinates.shape[1]} columns, but the embedding has {fitted.width}. Pass "
                "coordinates such as transform returns."
            )
        rows = fitted.invert(coordinates)
        scaling = self._scaling
        return rows if scaling is None else scaling.unscale(rows, self._column_names)

    def kneighbors(
        self, X: ArrayLike, n_neighbors: int = 10, return_distance: bool = True
    ) -> tuple[Array, Array] | Array:
        """Find the rows nearest to each row of X, among those that the model holds.

        Those are all the rows of most layouts, but only the anchors of a large sheet.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The rows whose neighbours are wanted.
        n_neighbors : int, default=10
            The number of neighbours of each.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            The distances under ``metric``, nearest first, if ``return_distance`` is True. A row
            that the metric cannot measure gets NaN. Under "russellrao" they are half the Hamming
            distances, which the model uses in its place.
        indices : ndarray of shape (n_queries, n_neighbors)
            The neighbours' input row numbers, or a stream's arrival numbers. A row that the metric
            cannot measure gets -1.
        """
        k = check_count({"n_neighbors": n_neighbors}, "n_neighbors", 1)
        assert k is not None
        held = self._held_rows()
        n_held = sum(len(row_numbers) for _, row_numbers in held)
        if k > n_held:
            raise ValueError(
                f"n_neighbors={k}, but the model holds only {n_held:,} rows. Lower it."
            )
        # Each row's result is one array of floats: k distances, and then k row numbers.
        found = self._apply_to_rows(find_nearest_held, X, (2 * k,), (held, k))
        distances = _in_units_of_metric(found[:, :k], self.metric)
        indices = found[:, k:]
        indices = np.where(np.isnan(indices), -1, indices).astype(np.intp)
        return (distances, indices) if return_distance else indices

    def _held_rows(self) -> HeldRows:
        """Return the sets of points that ``kneighbors`` searches, each with its row numbers."""
        return [(self._map.extension.points, self._map.rows)]

    def distance_to_data(self, X: ArrayLike) -> Array:
        """Return how far each row lies from the nearest row that the map is built on.

        ``transform`` places any row, but its coordinates mean something only near the data.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The rows to measure. Dask input gives a lazy result.

        Returns
        -------
        ndarray of shape (n_queries,)
            The distances. Under "cosine" and "correlation" they are Euclidean distances between
            rows of unit length, and under "sqeuclidean" they are not squared.
        """
        return self._apply_to_rows(FittedMap.distance, X, (), self._map)

    def novelty_pvalue(self, X: ArrayLike) -> Array:
        """Return for each row the share of ordinary rows that would look at least as unusual.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The rows to test. Dask input gives a lazy result.

        Returns
        -------
        ndarray of shape (n_queries,)
            The p-values. About 2% of new rows that are drawn like those seen get less than 0.02.
            None is below 1 / (n + 1), for the n ordinary rows that they are compared with.
        """
        return self._apply_to_rows(Calibration.pvalue, X, (), self._calibration)

    def score_samples(self, X: ArrayLike) -> Array:
        """Return the opposite of each row's outlier score, which ``OutlierDetector`` describes.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The rows to score. Dask input gives a lazy result.

        Returns
        -------
        ndarray of shape (n_queries,)
            Lower is more abnormal, and below -1 marks an outlier.
        """
        screen = self._screen or self._calibration.screen
        return -self._apply_to_rows(Screen.score, X, (), screen)


def _in_units_of_metric(distances: Array, metric: Any) -> Array:
    """Convert a model's distances to those of ``metric``, where it uses their roots instead."""
    if metric in ("sqeuclidean", "yule"):
        return distances**2
    if metric in ("cosine", "correlation"):
        return distances**2 / 2  # between rows of unit length, |x - y|^2 = 2 (1 - x.y)
    return distances


class LazyOutput:
    """A mixin that keeps the results for Dask input lazy under ``set_output(transform="pandas")``.

    scikit-learn wraps ``transform`` and ``fit_transform`` in every subclass of its
    ``TransformerMixin``, and its wrapper would compute a lazy result. So this class does not derive
    from ``Embedder``, but comes before it among an estimator's bases.
    """

    def _wants_frames(self) -> bool:
        """Return whether ``set_output``, or else scikit-learn's configuration, asks for pandas."""
        own_config = getattr(self, "_sklearn_output_config", {})
        return own_config.get("transform", get_config()["transform_output"]) == "pandas"

    def transform(self: Any, X: ArrayLike) -> Any:
        """Place rows on the map, each by itself.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_queries, n_features)
            The rows to place. With ``metric="precomputed"``, the distances from each of them to the
            training rows.

        Returns
        -------
        ndarray of shape (n_queries, n_components)
            The coordinates. Dask input gives a lazy Dask array, or a lazy data frame with the same
            index after ``set_output(transform="pandas")``. A row that the metric cannot measure,
            such as an empty document under "cosine" or one with a stray NaN, gets NaN and a
            warning.
        """
        is_on_dask = is_dask_table(X) or is_dask_array(X)
        if not (is_on_dask and self._wants_frames()):
            return super().transform(X)  # type: ignore[misc]
        names = self.get_feature_names_out()
        if is_dask_array(X):
            return self._place(X).to_dask_dataframe(columns=list(names))
        place, X = self._prepare_for_new_rows(FittedMap.place, X, (self._map.width,))
        check_frame_columns(self, X, reset=False)
        return map_frame_lazily(place, self._map, X, self.metric, names)

    def fit_transform(self: Any, X: ArrayLike, y: Any = None, **fit_params: Any) -> Any:
        """Fit the model to X, and return the coordinates of its rows.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), default=None
            Passed to ``fit``.
        **fit_params : dict
            Passed to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The coordinates. After ``set_output(transform="pandas")``, a Dask data frame gives a
            lazy data frame with the same index.
        """
        if is_dask_table(X) and self._wants_frames():
            return self.fit(X, y, **fit_params)._training_coordinates_as_frame(X)
        return super().fit_transform(X, y, **fit_params)  # type: ignore[misc]
