"""The learned kernel, mixed with a standard one for use in classifiers."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from lsde.data.blocks import map_rows, skipping_blanks, take_rows
from lsde.data.categories import coded, kinds_of
from lsde.data.containers import computed, is_lazy
from lsde.data.points import Metric
from lsde.data.sources import own_copy
from lsde.data.together import with_lengths
from lsde.data.validation import check_rows
from lsde.estimators.base import Embedder, Model, check_kernel_size
from lsde.estimators.base_kernels import base_kernel
from lsde.estimators.exact import SDE
from lsde.estimators.landmark import LandmarkSDE
from lsde.parameters import checked, choice, count, positive, share
from lsde.place.fitted_map import FittedMap, Mixture
from lsde.runtime.arrays import Array, Rows, squared_norms
from lsde.runtime.workers import Workers
from lsde.skeleton.forecast import refuse_past_exact_rows


class SDEKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Model):
    """A kernel for ``SVC(kernel="precomputed")`` that mixes the SDE kernel with a standard one.

    With K the learned kernel and B the base kernel, each scaled to a mean diagonal of 1 on the
    training rows, the result is::

        mix="product":  ((1 - weight) + weight K) * B
        mix="sum":      (1 - weight) B + weight K

    Both are positive semidefinite, and ``weight=0`` gives B alone. The five mixing parameters are
    read by ``transform``, so they can be changed without fitting again.

    Parameters
    ----------
    n_components : int or "auto", default=40
        The rank at which K is cut off.
    base_kernel : {"rbf", "linear", "poly"}, default="rbf"
        exp(-gamma |x - y|^2), or x.y or (1 + gamma x.y)^degree on centred rows.
    mix : {"product", "sum"}, default="product"
    weight : float from 0 to 1, default=0.5
    gamma : float or None, default=None
        None takes one over the mean squared distance between training rows.
    degree : int, default=4
    n_landmarks : None, int or "auto", default=None
        None learns K with ``SDE``; anything else with ``LandmarkSDE``.

    The other parameters are those of ``SDE``, except that ``metric`` cannot be "precomputed".

    Attributes
    ----------
    embedder_ : SDE or LandmarkSDE
        The fitted estimator behind K, with its certificate and spectrum.
    n_iter_ : int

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
        self._remember(locals())

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn K from the rows of X. Labels are not used."""
        self._check_mixing()
        embedder = (SDE if self.n_landmarks is None else LandmarkSDE)(polish=False)
        embedder.set_params(**{k: v for k, v in self.get_params().items() if k in vars(embedder)})
        checked(embedder.get_params())
        embedder.set_params(standardize=False)  # the base kernel needs the scaled rows too
        with self._all_or_nothing():
            check_size = refuse_past_exact_rows if self.n_landmarks is None else None
            rows = self._in_memory(self._training_rows(X, check_size))
            rank = count(vars(self), "n_components", 1, "auto")
            embedder.set_params(
                n_components=max(1, min(rank, rows.shape[0] - 1)) if rank else "auto"
            )
            self._state = Mixture(embedder.fit(rows), own_copy(rows, "euclidean"))
        return self

    def fit_transform(self, X: ArrayLike, y: Any = None) -> Array:
        """Learn K, and return the mixed kernel among all rows of X."""
        with self._all_or_nothing():
            table = coded(X, kinds_of(X)) if self.standardize else X
            check_rows(self, table, True, check_size=lambda n: check_kernel_size(n, n, copies=3))
            self.fit(X)
            return self._mix(self._fitted.rows, self.embedder_.embedding_)

    def transform(self, X: ArrayLike) -> Array:
        """The mixed kernel between the rows of X and the training rows."""
        fitted, columns = self.embedder_._map, self._n_features_out
        self._check_mixing()
        scaling = self._scaling
        X = X if scaling is None else coded(X, scaling.kinds)
        if is_lazy(X):  # it is refused before it is brought into memory
            check_kernel_size(with_lengths(X)[0].shape[0], columns, copies=3)
        rows = check_rows(self, computed(X), reset=False, alone=True)
        check_kernel_size(rows.shape[0], columns, copies=3)
        rows = rows if scaling is None else scaling(rows)
        place = skipping_blanks(FittedMap.place, self.metric, (fitted.width,))
        coordinates = map_rows(place, fitted, rows, Workers(self.n_jobs), "")
        if (placed := ~np.isnan(coordinates[:, 0])).all():
            return self._mix(rows, coordinates)
        kernel = np.full((len(placed), columns), np.nan)
        if placed.any():
            kernel[placed] = self._mix(rows[placed], coordinates[placed])
        return kernel

    @property
    def embedder_(self) -> Embedder:
        return self._fitted.embedder

    @property
    def n_iter_(self) -> int:
        return self.embedder_.n_iter_

    @property
    def _n_features_out(self) -> int:
        return self._fitted.rows.shape[0]

    def _in_memory(self, rows: Rows) -> Rows:
        return take_rows(rows, np.arange(rows.shape[0]), Workers(self.n_jobs))

    def _check_mixing(self) -> None:
        parameters = vars(self)
        choice(parameters, "base_kernel", "rbf", "linear", "poly")
        choice(parameters, "mix", "product", "sum")
        count(parameters, "degree", 1)
        if self.gamma is not None:
            positive(parameters, "gamma")
        share(parameters, "weight")
        if self.metric == "precomputed":
            raise ValueError("The base kernel needs the rows, so metric cannot be 'precomputed'.")

    def _mix(self, rows: Rows, coordinates: Array) -> Array:
        training = self.embedder_.embedding_
        base = base_kernel(rows, self._fitted.rows, self.base_kernel, self.gamma, self.degree)
        learned = coordinates @ training.T * (self.weight / (squared_norms(training).mean() or 1))
        if self.mix == "product":
            return base * (learned + 1 - self.weight)
        return learned + (1 - self.weight) * base
