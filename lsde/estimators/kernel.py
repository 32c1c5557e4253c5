"""``SDEKernel``: the learned kernel, mixed with a standard one for use in classifiers."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.impute import KNNImputer
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.utils.extmath import row_norms

from lsde.data.blocks import map_rows, skip_unmeasurable_rows, take_rows
from lsde.data.categories import encode_categories, find_column_kinds
from lsde.data.containers import compute_if_lazy, is_lazy
from lsde.data.pairing import as_paired_arrays
from lsde.data.point_factory import copy_as_float64
from lsde.data.points import Metric
from lsde.data.scaling import errors_in_input_units
from lsde.data.validation import check_rows
from lsde.estimators.base import Embedder, Model, check_kernel_size
from lsde.estimators.exact import SDE
from lsde.estimators.landmark import LandmarkSDE
from lsde.parameters import check_choice, check_count, check_parameters, check_positive, check_share
from lsde.place.fitted_map import FittedMap, KernelState
from lsde.runtime.arrays import Array, Rows, dense, squared_norms
from lsde.runtime.workers import Workers
from lsde.skeleton.forecast import refuse_past_exact_rows

# The arrays of the result's size that are held at once: the base kernel, K and their mixture.
_MIXING_COPIES = 3


class SDEKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Model):
    """A kernel for ``SVC(kernel="precomputed")`` that mixes the SDE kernel with a standard one.

    Let K be the kernel that ``SDE`` learns and B a standard *base kernel*, each scaled to a mean
    diagonal of 1 on the training rows. The result is::

        mix="product":  ((1 - weight) + weight K) * B
        mix="sum":      (1 - weight) B + weight K

    Both are positive semidefinite. ``base_kernel``, ``mix``, ``weight``, ``gamma`` and ``degree``
    are read by ``transform``, so they can be changed without fitting again. The other parameters
    say how K is learned, by keeping the lengths of *rods*, which are the edges between neighbours.

    Parameters
    ----------
    n_components : int or "auto", default=40
        The rank at which K is cut off. "auto" takes its intrinsic dimension.
    base_kernel : {"rbf", "linear", "poly"}, default="rbf"
        The base kernel B. "rbf" is exp(-gamma |x - y|^2). On centred rows, "linear" is x.y and
        "poly" is (1 + gamma x.y)^degree.
    mix : {"product", "sum"}, default="product"
        How K and B are combined, as above.
    weight : float from 0 to 1, default=0.5
        The weight of K in the mixture. 0 gives B alone.
    gamma : float or None, default=None
        The coefficient in "rbf" and "poly". None takes one over the mean squared distance between
        training rows.
    degree : int, default=4
        The degree of "poly".
    n_landmarks : None, int or "auto", default=None
        None learns K on every row, with ``SDE``. Anything else is passed to ``LandmarkSDE``, which
        learns it on so many rows and is quicker on large data.
    n_neighbors : int or "auto", default="auto"
        The number of nearest neighbours that each row is tied to by rods. "auto" chooses the graph
        from the data.
    C : float or "auto", default="auto"
        The stiffness of the rods. Lower it for noisy or non-Euclidean distances; ``np.inf`` is
        rigid. "auto" is 1e6 under squared loss, and 10 under absolute loss.
    loss : {"squared", "absolute"}, default="squared"
        The penalty on a rod's error. "squared" spreads the errors over all rods. With "absolute",
        most keep their length and a few give way.
    constraints : {"equality", "inequality"}, default="equality"
        With "equality" a rod resists both stretching and shrinking. With "inequality" it may shrink
        for free.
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
        needed. It applies to K only.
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
    standardize : bool, default=False
        Whether to scale each column to unit variance. True also admits text and categorical
        columns, each of which then weighs as much as a numeric one. The model keeps the scales, so
        pass new rows in their own units.

    Attributes
    ----------
    embedder_ : SDE or LandmarkSDE
        The fitted estimator behind K, with its certificate and spectrum.
    n_iter_ : int
        The number of iterations that the solver took.
    n_features_in_ : int
        The number of columns of the training input.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. Only if they all had names that are strings.

    See Also
    --------
    SDE : The estimator that learns K.

    Examples
    --------
    >>> from lsde import SDEKernel, datasets
    >>> X, _ = datasets.make_s_curve(120, random_state=0)
    >>> SDEKernel().fit(X[:100]).transform(X[100:]).shape
    (20, 100)
    """

    def __init__(
        self,
        n_components: int | str = 40,
        *,
        base_kernel: str = "rbf",
        mix: str = "product",
        weight: float = 0.5,
        gamma: float | None = None,
        degree: int = 4,
        n_landmarks: int | str | None = None,
        n_neighbors: int | str = "auto",
        C: float | str = "auto",
        loss: str = "squared",
        constraints: str = "equality",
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
        standardize: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn K from the rows of X. A call that fails leaves the estimator as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The training rows, labelled or not. The model keeps them all in memory.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_mixing_parameters()
        embedder = self._new_embedder()
        with self._all_or_nothing():
            check_size = refuse_past_exact_rows if self.n_landmarks is None else None
            rows = self._in_memory(self._prepare_training_rows(X, check_size))
            rank = check_count(vars(self), "n_components", 1, "auto")
            if rank is not None:
                # n rows span at most n - 1 dimensions, and the embedder would warn of more.
                embedder.set_params(n_components=max(1, min(rank, rows.shape[0] - 1)))
            with errors_in_input_units(self._scaling):
                embedder.fit(rows)
            self._state = KernelState(embedder, copy_as_float64(rows, "euclidean"))
        return self

    def _new_embedder(self) -> SDE | LandmarkSDE:
        """Return the unfitted estimator that is to learn K, with its parameters checked."""
        embedder_class = SDE if self.n_landmarks is None else LandmarkSDE
        embedder = embedder_class(polish=False)
        shared = {
            name: value for name, value in self.get_params().items() if name in vars(embedder)
        }
        embedder.set_params(**shared)
        check_parameters(embedder.get_params())
        # The rows are scaled before they reach it, as the base kernel needs the scaled ones too.
        embedder.set_params(standardize=False)
        return embedder

    def fit_transform(self, X: ArrayLike, y: Any = None) -> Array:
        """Learn K, and return the (n_samples, n_samples) mixed kernel among the rows of X."""

        def check_size(n_samples: int) -> None:
            check_kernel_size(n_samples, n_samples, _MIXING_COPIES)

        with self._all_or_nothing():
            # Refuse a result that is too large before the fit, which takes a while.
            table = encode_categories(X, find_column_kinds(X)) if self.standardize else X
            check_rows(self, table, reset=True, check_size=check_size)
            self.fit(X)
            return self._mixed_kernel(self._fitted.rows, self.embedder_.embedding_)

    def transform(self, X: ArrayLike) -> Array:
        """Return the mixed kernel between the rows of X and the training rows.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_queries, n_features)
            The rows, which are brought into memory.

        Returns
        -------
        ndarray of shape (n_queries, n_samples)
            The kernel. A row that the metric cannot measure gets NaN.
        """
        fitted = self.embedder_._map
        self._check_mixing_parameters()
        rows = self._new_rows_in_memory(X)
        place = skip_unmeasurable_rows(FittedMap.place, self.metric, (fitted.width,))
        coordinates = map_rows(place, fitted, rows, Workers(self.n_jobs), "")

        is_placed = ~np.isnan(coordinates[:, 0])
        if is_placed.all():
            return self._mixed_kernel(rows, coordinates)
        kernel = np.full((len(is_placed), self._n_features_out), np.nan)
        if is_placed.any():
            kernel[is_placed] = self._mixed_kernel(rows[is_placed], coordinates[is_placed])
        return kernel

    def _new_rows_in_memory(self, X: Any) -> Rows:
        """Check and scale new rows. Refuse them if their kernel would be too large."""
        n_training = self._n_features_out
        scaling = self._scaling
        if scaling is not None:
            X = encode_categories(X, scaling.kinds)
        if is_lazy(X):  # refuse it before it is brought into memory
            n_queries = as_paired_arrays(X)[0].shape[0]
            check_kernel_size(n_queries, n_training, _MIXING_COPIES)
        rows = check_rows(self, compute_if_lazy(X), reset=False, alone=True)
        check_kernel_size(rows.shape[0], n_training, _MIXING_COPIES)
        return rows if scaling is None else scaling(rows)

    @property
    def embedder_(self) -> Embedder:
        """The fitted ``SDE`` or ``LandmarkSDE`` behind K."""
        return self._fitted.embedder

    @property
    def n_iter_(self) -> int:
        """The number of iterations that the solver took."""
        return self.embedder_.n_iter_

    @property
    def _n_features_out(self) -> int:
        """The number of output columns, which is one for each training row."""
        return self._fitted.rows.shape[0]

    def _in_memory(self, rows: Rows) -> Rows:
        """Return checked rows in memory, which reads them if they are on Dask."""
        return take_rows(rows, np.arange(rows.shape[0]), Workers(self.n_jobs))

    def _check_mixing_parameters(self) -> None:
        """Check the parameters that ``transform`` reads, which may have changed since the fit."""
        parameters = vars(self)
        check_choice(parameters, "base_kernel", "rbf", "linear", "poly")
        check_choice(parameters, "mix", "product", "sum")
        check_count(parameters, "degree", 1)
        if self.gamma is not None:
            check_positive(parameters, "gamma")
        check_share(parameters, "weight")
        if self.metric == "precomputed":
            raise ValueError("The base kernel needs the rows, so metric cannot be 'precomputed'.")

    def _mixed_kernel(self, rows: Rows, coordinates: Array) -> Array:
        """Return the kernel between rows that have these coordinates and the training rows."""
        embedding = self.embedder_.embedding_
        base = _base_kernel(rows, self._fitted.rows, self.base_kernel, self.gamma, self.degree)
        mean_diagonal = squared_norms(embedding).mean() or 1
        weighted_learned = coordinates @ embedding.T * (self.weight / mean_diagonal)
        if self.mix == "product":
            return base * (weighted_learned + 1 - self.weight)
        return weighted_learned + (1 - self.weight) * base


def _base_kernel(rows: Rows, training: Rows, kind: str, gamma: float | None, degree: int) -> Array:
    """Return the "rbf", "linear" or "poly" kernel between rows and training rows.

    Both are centred on the training rows' mean. The kernel is scaled to have a mean diagonal of 1
    among the training rows, so that it can be mixed with another.
    """
    if not sparse.issparse(training) and np.isnan(training.sum() + rows.sum()):
        # Fill the gaps. A kernel of distances over shared columns is not positive semidefinite.
        imputer = KNNImputer(keep_empty_features=True).fit(training)
        rows = imputer.transform(dense(rows))
        training = imputer.transform(training)

    mean = training.mean(axis=0)
    if sparse.issparse(training):
        rows = sparse.csr_array(rows, dtype=np.float64)
    else:
        rows = dense(rows) - mean
        training = training - mean
        mean = 0 * mean  # that of the centred rows

    # Sparse rows must stay sparse, so their products are centred instead. For the mean m,
    # (x - m).(y - m) = x.y - shift(x) - shift(y), with shift(x) = x.m - m.m / 2.
    row_shifts = rows @ mean - mean @ mean / 2
    training_shifts = training @ mean - mean @ mean / 2
    squared_radii = row_norms(training, squared=True) - 2 * training_shifts
    variance = squared_radii.mean() or 1.0
    if gamma is None:
        gamma = 1 / (2 * variance)  # one over the mean squared distance

    if kind == "rbf":
        return rbf_kernel(rows, training, gamma)
    products = linear_kernel(rows, training) - row_shifts[:, None] - training_shifts
    if kind == "linear":
        return products / variance
    mean_diagonal = ((1 + gamma * squared_radii) ** degree).mean()
    return (1 + gamma * products) ** degree / mean_diagonal
