"""``OutlierDetector``: the outlier score of a robust fit by itself, with no solve."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from lsde.data.blocks import map_frame_lazily
from lsde.data.containers import is_dask_array, is_dask_table
from lsde.data.frames import as_table
from lsde.data.points import Metric
from lsde.data.validation import check_frame_columns
from lsde.estimators.base import Model
from lsde.outliers.attribution import shares_by_column
from lsde.outliers.novelty import Calibration, DetectorState, Novelty
from lsde.outliers.screen import Screen
from lsde.outliers.screening import score_all_rows, screen_among_themselves
from lsde.parameters import check_parameters, search_from
from lsde.runtime.arrays import Array
from lsde.sample.draw import sample_size
from lsde.sample.source import gather_points


class OutlierDetector(OutlierMixin, Model):
    """A detector of rows that lie far from the others, or off their surface.

    Each row is compared with *reference rows*, which are a sample of the training rows without the
    suspect ones. Its score is the greater of two terms: its mean distance to its 100 nearest
    reference rows, and its height over the plane of the 12 nearest. Each is scaled so that a score
    above 1 marks an outlier. Training rows and new rows are judged alike.

    The sample has at most 10,000 rows, so time grows linearly past that. The embedders run this
    detector before their solve if ``robust=True``.

    Parameters
    ----------
    contamination : "auto" or float, default="auto"
        The share of the training rows to flag as outliers, above 0 and up to 0.5. "auto" sets the
        limit from the spread of the scores. It is cautious, and flags few inliers but may miss
        outliers.
    metric : str or callable, default="euclidean"
        The distance between rows: the name of a scikit-learn metric, or a function of two rows.
        "nan_euclidean" takes missing values. With "precomputed", X is a dense matrix of unsquared
        distances.
    n_jobs : int or None, default=None
        The number of threads, or -1 for all cores. With None, ``fit`` takes all cores.
    random_state : int, RandomState, Generator or None, default=None
        The seed for the sample of a large input. None is a fixed seed, so results repeat.
    verbose : bool, default=False
        Whether to show progress bars.
    standardize : bool, default=False
        Whether to scale each column to unit variance. True also admits text and categorical
        columns, each of which then weighs as much as a numeric one. The model keeps the scales, so
        pass new rows in their own units.

    Attributes
    ----------
    outlier_scores_ : ndarray of shape (n_samples,)
        Each training row's score. Above 1 marks an outlier.
    inlier_mask_ : ndarray of shape (n_samples,)
        True for each training row that is not an outlier.
    offset_ : float
        What ``decision_function`` subtracts from ``score_samples``. It is always -1.
    n_features_in_ : int
        The number of columns of the training input.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. Only if they all had names that are strings.

    See Also
    --------
    sklearn.neighbors.LocalOutlierFactor : A detector that compares local densities.

    Examples
    --------
    >>> from lsde import OutlierDetector, datasets
    >>> X, _ = datasets.make_s_curve(500, random_state=0)
    >>> OutlierDetector().fit(X).predict([X[0] + 0.01, X[0] + 20]).tolist()
    [1, -1]
    """

    def __init__(
        self,
        *,
        contamination: float | str = "auto",
        metric: Metric = "euclidean",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
        standardize: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn what is ordinary from X. A call that fails leaves the estimator as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows, which may include outliers. With ``metric="precomputed"``, the distances
            between them.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted detector.
        """
        parameters = check_parameters(self.get_params())
        search = search_from(parameters).on_all_cores()
        contamination = parameters["contamination"]
        with self._all_or_nothing():
            rows = self._prepare_training_rows(X)
            sample_rows = search.sample(rows.shape[0], sample_size(robust=True))
            sample_points, _ = gather_points(rows, sample_rows, self.metric, search, robust=True)
            sample_screening = screen_among_themselves(sample_points, contamination, search)
            screen, scores = score_all_rows(rows, sample_screening, contamination, search.workers)
            novelty = Novelty(screen.points, screen=screen, scores=sample_screening.scores)
            self._state = DetectorState(novelty, scores)
        return self

    def fit_predict(self, X: ArrayLike, y: Any = None) -> Array:
        """Fit the detector to X, and return 1 for each of its inliers and -1 for each outlier."""
        return np.where(self.fit(X).inlier_mask_, 1, -1)

    @property
    def outlier_scores_(self) -> Array:
        """The score of each training row. Above 1 marks an outlier."""
        return self._fitted.scores.copy()

    @property
    def inlier_mask_(self) -> Array:
        """The mask of the training rows that are not outliers."""
        return self._fitted.scores <= 1

    @property
    def offset_(self) -> float:
        """The value of ``score_samples`` below which a row is an outlier, which is always -1."""
        check_is_fitted(self, "_state")
        return -1.0

    def score_samples(self, X: ArrayLike) -> Array:
        """Return the opposite of each row's outlier score, so that lower is more abnormal.

        Dask input gives a lazy result, here and in the other methods that take new rows.
        """
        return -self._apply_to_rows(Screen.score, X, (), self._fitted.novelty.screen)

    def decision_function(self, X: ArrayLike) -> Array:
        """Return ``score_samples`` less ``offset_``, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> Array:
        """Return 1 for each row of X that is an inlier, and -1 for each outlier."""
        is_inlier = self.decision_function(X) >= 0
        return 2 * is_inlier - 1  # ``np.where`` would not keep a Dask series lazy

    def novelty_pvalue(self, X: ArrayLike) -> Array:
        """Return for each row the share of ordinary rows that would score at least as high."""
        return self._apply_to_rows(Calibration.pvalue, X, (), self._fitted.novelty.calibration)

    def explain(self, X: ArrayLike) -> Any:
        """Say which columns make each row unusual.

        A row's squared offset from what its 100 nearest reference rows predict is split among its
        columns. So a value can be blamed that is ordinary by itself, but does not fit the row's
        other values. The shares mean little for a row that does not score high.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_queries, n_features)
            The rows to explain.

        Returns
        -------
        ndarray or DataFrame of shape (n_queries, n_features)
            Each column's share. Those of a row add up to 1. A data frame gives one with its index
            and columns, and Dask input a lazy result.
        """
        reference = self._fitted.novelty.screen.points
        n_features = self.n_features_in_
        if not reference.has_coordinates:
            raise ValueError(
                "explain needs columns, and metric='precomputed' has none. Fit on the rows."
            )
        scaling = self._scaling
        # The input column behind each column of the reference, where a category has its own.
        input_columns = np.arange(n_features) if scaling is None else scaling.origins
        shared = (reference, input_columns)

        if is_dask_table(X):
            function, X = self._prepare_for_new_rows(shares_by_column, X, (n_features,))
            check_frame_columns(self, X, reset=False)
            names = np.arange(n_features) if self._column_names is None else self._column_names
            return map_frame_lazily(function, shared, X, self.metric, names)

        shares = self._apply_to_rows(shares_by_column, X, (n_features,), shared)
        table: Any = X if is_dask_array(X) else as_table(X)
        if hasattr(table, "iloc"):  # a pandas frame
            return type(table)(shares, table.index, table.columns)
        return shares
