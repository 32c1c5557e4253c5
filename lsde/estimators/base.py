"""What the estimators share: input checks, all-or-nothing fits, results and new rows."""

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
    frame_like,
    map_frame_lazily,
    map_rows,
    map_rows_lazily,
    skipping_blanks,
)
from lsde.data.categories import coded, kinds_of
from lsde.data.containers import is_dask_array, is_dask_table
from lsde.data.conversion import check_block
from lsde.data.labels import class_numbers, refuse_another_index
from lsde.data.passes import SizeCheck
from lsde.data.scaling import Scaling, learn_scaling, of_scaled_rows
from lsde.data.together import computed_with
from lsde.data.validation import check_frame_columns, check_rows
from lsde.embed.layout.starting_map import checked_start
from lsde.estimators.batch_state import batch_state
from lsde.estimators.turns import turn
from lsde.exceptions import FarGroupsError, ProblemTooLargeError, warn
from lsde.io import models
from lsde.io.parts import maybe, scaling_from, scaling_tree
from lsde.outliers.novelty import Calibration
from lsde.outliers.screen import Screen
from lsde.parameters import checked, count
from lsde.place.fitted_map import FittedMap
from lsde.place.nearest import HeldRows, nearest_held
from lsde.place.quality import Quality
from lsde.runtime.arrays import Array, Rows, dense
from lsde.runtime.workers import Workers
from lsde.sdp.certificate import Certificate
from lsde.skeleton.forecast import refuse_past_exact_rows
from lsde.solve.solve import Solve
from lsde.solve.spectrum import intrinsic_dimension


def check_kernel_size(rows: int, columns: int, copies: int) -> None:
    needed = 8.0 * copies * rows * columns
    if needed > limits.MEMORY_BYTES:
        raise ProblemTooLargeError(
            f"A dense {rows:,} x {columns:,} kernel needs {needed / 1e9:,.1f} GB to build; the "
            f"limit is {limits.MEMORY_BYTES / 1e9:g} GB. Use fewer rows, work with the embedding, "
            "or raise lsde.limits.MEMORY_BYTES."
        )


class Model(BaseEstimator):
    """An estimator whose whole fitted state is one immutable object, ``_state``."""

    _state: Any

    def _remember(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments untouched, as scikit-learn requires."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def __dir__(self) -> list[str]:
        """scikit-learn's would work out every attribute to see whether it exists."""
        absent: tuple[str, ...] = () if "_state" in vars(self) else ("_",)
        if getattr(self, "robust", True) in ("auto", False):
            absent += "inlier_mask_", "outlier_scores_"
        return [n for n in object.__dir__(self) if n.startswith("_") or not n.endswith(absent)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric != "precomputed" or self._takes_a_graph()
        tags.input_tags.allow_nan = self.metric == "nan_euclidean" or callable(self.metric)
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _takes_a_graph(self) -> bool:
        """Outlier scores and factorizing need distances that a sparse graph lacks."""
        screens = getattr(self, "robust", True) not in ("auto", False)
        return not screens and getattr(self, "method", "") != "factorized"

    @property
    def _fitted(self) -> Any:
        check_is_fitted(self, "_state")
        return self._state

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Wait for other threads' changes, and undo this one if it fails."""
        with turn(self):
            before = dict(vars(self))
            try:
                yield
            except BaseException as error:
                if isinstance(error, FarGroupsError) and isinstance(error.column, int):
                    self._put_in_the_users_terms(error, error.column)
                self.__dict__ = before
                raise

    def _put_in_the_users_terms(self, error: FarGroupsError, column: int) -> None:
        scaling = maybe(scaling_from, getattr(self, "_scales", None))
        if scaling is not None:
            column = int(scaling.origins[column])
            error.usual *= scaling.deviations[column]
            error.far *= scaling.deviations[column]
        error.column = column if self._columns is None else self._columns[column]

    @property
    def _scaling(self) -> Scaling | None:
        """What ``standardize=True`` learned. It is kept as a tree, as a pickle names no class."""
        return maybe(scaling_from, getattr(self, "_scales", None))

    @property
    def _columns(self) -> Any:
        return getattr(self, "feature_names_in_", None)

    def _training_rows(self, X: Any, check_size: SizeCheck | None = None) -> Rows:
        """Check the input of a fit, note its columns, and learn any scaling and apply it."""
        self.__dict__.pop("_scales", None)
        if not self.standardize:
            return check_rows(self, X, reset=True, check_size=check_size)
        rows = check_rows(self, coded(X, kinds_of(X)), reset=True, check_size=check_size)
        scaling = learn_scaling(X, self._columns)
        self._scales = scaling_tree(scaling)
        return scaling(rows)

    def _for_new_rows(
        self, function: BlockFunction, X: Any, shape: tuple[int, ...]
    ) -> tuple[BlockFunction, Any]:
        """Return a function that takes blocks of X as they are checked, and X with its codes."""
        function = skipping_blanks(function, self.metric, shape)
        if (scaling := self._scaling) is None:
            return function, X
        return of_scaled_rows(function, scaling), coded(X, scaling.kinds)

    def _per_row(
        self, function: BlockFunction, X: Any, shape: tuple[int, ...], state: Any
    ) -> Array:
        function, X = self._for_new_rows(function, X, shape)
        if is_dask_table(X) and not shape:  # an array's partitions would not line up with it
            check_frame_columns(self, X, reset=False)
            return map_frame_lazily(function, state, X, self.metric, None)
        if is_dask_array(X := check_rows(self, X, reset=False, alone=True)):
            return map_rows_lazily(function, state, X, shape)
        return map_rows(function, state, X, Workers(self.n_jobs, self.verbose), "Placing")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to exactly this path, atomically. ``lsde.load`` reads it."""
        with turn(self):
            check_is_fitted(self, "_state")
            models.save(path, self)

    def __getstate__(self) -> dict[str, Any]:
        return models.pickled(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(models.unpickled(type(self), state))


class Embedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Model):
    """The results and methods that the three modes have in common.

    Attributes are copies, so that writing into one cannot change the model.
    """

    def _fit(self, X: ArrayLike, y: Any, neighbors: Any, exact: bool) -> Self:
        parameters = self.get_params() | {"exact": exact}
        with self._all_or_nothing():
            width = checked(parameters)["n_components"]
            y = computed_with(X, y, "y") if parameters["label_weight"] else None
            neighbors = computed_with(X, neighbors, "neighbors")
            if "init" in parameters:
                parameters["init"] = computed_with(X, parameters["init"], "init")
            refuse_another_index(X, y, "y")
            refuse_another_index(X, parameters.get("init"), "init")
            rows = self._training_rows(X, refuse_past_exact_rows if exact else None)
            if (width or 1) >= (n := rows.shape[0]):
                warn(
                    "zero_columns",
                    f"n_samples={n} spans at most {n - 1} dimensions, so the other columns of the "
                    "embedding are zero. Lower n_components or give more rows.",
                )
            # Before the solve, which takes a while.
            y = class_numbers(y, n) if parameters["label_weight"] else None
            if parameters.get("init") is not None:
                parameters["init"] = start = checked_start(parameters["init"], n, width)
                parameters["n_components"] = start.shape[1]
            made = pipeline.fit(rows, parameters, y=y, given=neighbors)
            self._state = batch_state(made, with_kernel_rows=exact)
        return self

    @property
    def _map(self) -> FittedMap:
        return self._fitted.map

    @property
    def _solve(self) -> Solve:
        return self._map.solve

    @property
    def _screen(self) -> Screen | None:
        """The screen of a robust fit."""
        return self._map.screen

    @property
    def _n_features_out(self) -> int:
        return self._map.width

    @property
    def embedding_(self) -> Array:
        return self._fitted.embedding.copy()

    @property
    def quality_(self) -> Bunch:
        return Bunch(**asdict(self._quality()))

    def _quality(self) -> Quality:
        return self._fitted.quality or self._map.quality

    @property
    def laid_out_(self) -> bool:
        return self._map.laid_out

    @property
    def misfit_(self) -> float:
        return self._map.misfit

    @property
    def n_neighbors_(self) -> int | None:
        return self._solve.n_neighbors

    @property
    def eigenvalues_(self) -> Array:
        return self._solve.eigenvalues.copy()

    @property
    def explained_variance_ratio_(self) -> Array:
        return self._solve.ratios

    @property
    def intrinsic_dimension_(self) -> int:
        return intrinsic_dimension(self.explained_variance_ratio_)

    @property
    def edges_(self) -> Array:
        return self._solve.rows[self._solve.edges]

    @property
    def rejected_edges_(self) -> Array:
        return self._solve.rejected.copy()

    @property
    def edge_weights_(self) -> Array:
        return self._solve.solution.weights.copy()

    @property
    def edge_strain_(self) -> Array:
        return self._solve.solution.strain.copy()

    @property
    def certificate_(self) -> Certificate:
        return self._solve.solution.certificate

    @property
    def n_iter_(self) -> int:
        return self._solve.solution.n_iter

    @property
    def solver_(self) -> str:
        return self._solve.solution.solver

    @property
    def convergence_(self) -> dict[str, Array]:
        return dict(zip(("trace", "gap", "infeasibility"), self._solve.solution.history.T.copy()))

    @property
    def outlier_scores_(self) -> Array:
        if self._screen is None:
            raise AttributeError("Rows are only scored in the fit with robust=True.")
        return self._outlier_scores()

    @property
    def inlier_mask_(self) -> Array:
        return self.outlier_scores_ <= 1

    def _outlier_scores(self) -> Array:
        return self._fitted.scores.copy()

    def _kernel_rows(self) -> sparse.csr_array:
        """The rows of ``kernel()`` in terms of the points of the solve."""
        solve = self._solve
        return sparse.eye_array(len(solve.landmark_rows), len(solve.rows), format="csr")

    def kernel(self) -> Array:
        """The learned kernel K, as a dense matrix.

        ``SDE`` gives one row for each input row. The other modes give one for each landmark, in the
        order of ``landmark_indices_``.
        """
        rows, solution = self._kernel_rows(), self._solve.solution
        check_kernel_size(rows.shape[0], rows.shape[0], copies=5)
        root = solution.kernel.root()
        kernel = rows @ (root @ (root.T @ rows.T.toarray()))
        return (kernel + kernel.T) * (solution.unit / 2)

    def fit_transform(self, X: ArrayLike, y: Any = None, **fit_params: Any) -> Array:
        return self.fit(X, y, **fit_params)._coordinates_of(X)

    def _as_frame_like(self, training: Any) -> Any:
        """``transform`` lines up with its input best, but cannot give the places of tiles."""
        if self.laid_out_ and len(self._map.rows) < len(self._fitted.embedding):
            return frame_like(training, self.embedding_, self.get_feature_names_out())
        return self.transform(training)

    def _coordinates_of(self, training: ArrayLike) -> Array:
        return self.embedding_

    def transform(self, X: ArrayLike) -> Array:
        return self._per_row(FittedMap.place, X, (self._map.width,), self._map)

    def inverse_transform(self, X: ArrayLike) -> Any:
        """Turn coordinates back into rows, by interpolating between training rows.

        With ``standardize=True`` they are in the table's own units, and are a data frame if it had
        boolean or categorical columns.
        """
        fitted, coordinates = self._map, dense(check_block(X)).astype(np.float64)
        if coordinates.shape[1] != fitted.width:
            raise ValueError(
                f"X has {coordinates.shape[1]} columns, but the embedding has {fitted.width}. Pass "
                "coordinates such as transform returns."
            )
        rows, scaling = fitted.invert(coordinates), self._scaling
        return rows if scaling is None else scaling.undone(rows, self._columns)

    def kneighbors(
        self, X: ArrayLike, n_neighbors: int = 10, return_distance: bool = True
    ) -> tuple[Array, Array] | Array:
        """Find the rows nearest to each row of X, among those that the map is built on.

        Returns their distances and their input row numbers, nearest first. A row that the metric
        cannot measure gets NaN and -1.
        """
        k = count({"n_neighbors": n_neighbors}, "n_neighbors", 1) or 0
        held = self._held_rows()
        if k > (n := sum(len(numbers) for _, numbers in held)):
            raise ValueError(f"n_neighbors={k}, but the model holds only {n:,} rows. Lower it.")
        found = self._per_row(nearest_held, X, (2 * k,), (held, k))
        distances, numbers = found[:, :k], found[:, k:]
        numbers = np.where(np.isnan(numbers), -1, numbers).astype(np.intp)
        if self.metric in ("cosine", "correlation", "sqeuclidean"):  # the model takes their roots
            distances = distances**2 / (1 if self.metric == "sqeuclidean" else 2)
        return (distances, numbers) if return_distance else numbers

    def _held_rows(self) -> HeldRows:
        return [(self._map.extension.points, self._map.rows)]

    def distance_to_data(self, X: ArrayLike) -> Array:
        """How far each row lies from the nearest point that the map is built on.

        ``transform`` places any row, but only those near the data mean something.
        """
        return self._per_row(FittedMap.distance, X, (), self._map)

    def novelty_pvalue(self, X: ArrayLike) -> Array:
        """For each row, the share of rows like those seen that would look at least as unusual.

        About 2% of ordinary new rows get less than 0.02. No value is below one over the number of
        rows that it was calibrated on, plus one.
        """
        return self._per_row(Calibration.pvalue, X, (), self._calibration)

    @property
    def _calibration(self) -> Calibration:
        return self._fitted.novelty.calibration

    def score_samples(self, X: ArrayLike) -> Array:
        """The opposite of each row's outlier score: lower is more abnormal, below -1 an outlier."""
        return -self._per_row(Screen.score, X, (), self._screen or self._calibration.screen)


class LazyOutput:
    """Keeps the results for Dask input lazy. scikit-learn's ``set_output`` would compute them.

    It wraps the methods of any class that derives from its own, so this one must stand beside them.
    """

    def _wants_frames(self) -> bool:
        own = getattr(self, "_sklearn_output_config", {})
        return own.get("transform", get_config()["transform_output"]) == "pandas"

    def transform(self: Any, X: ArrayLike) -> Any:
        """Place rows on the map, each by itself.

        A Dask array or data frame gives a lazy Dask array, or a lazy data frame with the same index
        after ``set_output(transform="pandas")``. With ``metric="precomputed"``, X holds the
        distances from each new row to the training rows. A row that the metric cannot measure,
        such as an empty document under "cosine" or one with a stray NaN, gets NaN and a warning.
        """
        if not ((is_dask_table(X) or is_dask_array(X)) and self._wants_frames()):
            return super().transform(X)  # type: ignore[misc]
        names = self.get_feature_names_out()
        if is_dask_array(X):
            lazy = self._per_row(FittedMap.place, X, (self._map.width,), self._map)
            return lazy.to_dask_dataframe(columns=list(names))
        place, X = self._for_new_rows(FittedMap.place, X, (self._map.width,))
        check_frame_columns(self, X, reset=False)
        return map_frame_lazily(place, self._map, X, self.metric, names)

    def fit_transform(self: Any, X: ArrayLike, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and return the coordinates of X. Those in a Dask data frame stay lazy."""
        if is_dask_table(X) and self._wants_frames():
            return self.fit(X, y, **fit_params)._as_frame_like(X)
        return super().fit_transform(X, y, **fit_params)  # type: ignore[misc]
