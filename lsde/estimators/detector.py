"""The outlier score by itself, with no solve."""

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
from lsde.outliers.blame import shares_by_column
from lsde.outliers.novelty import Calibration, Detection, Novelty
from lsde.outliers.screen import Screen
from lsde.parameters import checked, search_of
from lsde.runtime.arrays import Array
from lsde.sample.draw import sample_size
from lsde.sample.screening import score_all_rows, screen_among_themselves
from lsde.sample.source import gather


class OutlierDetector(OutlierMixin, Model):
    """Finds rows that lie far from the others, or off their surface.

    It is what ``robust=True`` runs before a solve. A row's score is the greater of two terms: its
    mean distance to its 100 nearest reference rows, and its height over the 12 nearest. Each is
    scaled so that a score above 1 marks an outlier. Training rows and new rows are judged alike.
    The reference comes from at most 10,000 rows, so time grows linearly past that.

    Parameters
    ----------
    contamination : "auto" or float, default="auto"
        The share of the training rows to flag, up to 0.5.
    metric : str or callable, default="euclidean"
        As in ``SDE``. Precomputed distances must be dense.
    n_jobs : int or None, default=None
        Threads. With None, ``fit`` takes all cores.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the sample of a large input. None is a fixed seed.
    verbose : bool, default=False
    standardize : bool, default=False
        Scale each column to unit variance, and take text and categorical columns, each of which
        then weighs as much as a numeric one. The model keeps the scales, so new rows come in their
        own units.

    Attributes
    ----------
    outlier_scores_, inlier_mask_ : ndarray of shape (n_samples,)
    offset_ : float
        Always -1: ``decision_function`` is ``score_samples`` less this.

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
        self._remember(locals())

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn what is ordinary from X. A call that fails leaves the estimator as it was."""
        p = checked(self.get_params())
        search, share = search_of(p).on_all_cores(), p["contamination"]
        with self._all_or_nothing():
            rows = self._training_rows(X)
            drawn = search.sample(rows.shape[0], sample_size(robust=True))
            points = gather(rows, drawn, self.metric, search, robust=True)[0]
            own = screen_among_themselves(points, share, search)
            screen, scores = score_all_rows(rows, own, share, search.workers)
            self._state = Detection(
                Novelty(screen.points, screen=screen, scores=own.scores), scores
            )
        return self

    def fit_predict(self, X: ArrayLike, y: Any = None) -> Array:
        """Fit, and return 1 for each inlier of X and -1 for each outlier."""
        return np.where(self.fit(X).inlier_mask_, 1, -1)

    @property
    def outlier_scores_(self) -> Array:
        return self._fitted.scores.copy()

    @property
    def inlier_mask_(self) -> Array:
        return self._fitted.scores <= 1

    @property
    def offset_(self) -> float:
        check_is_fitted(self, "_state")
        return -1.0

    def score_samples(self, X: ArrayLike) -> Array:
        """The opposite of each row's outlier score. Dask input gives a lazy result."""
        return -self._per_row(Screen.score, X, (), self._fitted.novelty.screen)

    def decision_function(self, X: ArrayLike) -> Array:
        """Negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> Array:
        """1 for an inlier and -1 for an outlier."""
        return 2 * (self.decision_function(X) >= 0) - 1

    def novelty_pvalue(self, X: ArrayLike) -> Array:
        """For each row, the share of ordinary rows that would score at least as high."""
        return self._per_row(Calibration.pvalue, X, (), self._fitted.novelty.calibration)

    def explain(self, X: ArrayLike) -> Any:
        """For each row, the share of its oddness that lies in each column. The shares add up to 1.

        They are those of its squared offset from what its 100 nearest reference rows predict, so
        they mean most for a row that scores high. A data frame gives one like it, and Dask input a
        lazy result.
        """
        points, width = self._fitted.novelty.screen.points, self.n_features_in_
        if not points.has_coordinates:
            raise ValueError(
                "explain needs columns, and metric='precomputed' has none. Fit on the rows."
            )
        scaling = self._scaling
        task = points, np.arange(width) if scaling is None else scaling.origins
        if is_dask_table(X):
            function, X = self._for_new_rows(shares_by_column, X, (width,))
            check_frame_columns(self, X, reset=False)
            names = np.arange(width) if self._columns is None else self._columns
            return map_frame_lazily(function, task, X, self.metric, names)
        shares = self._per_row(shares_by_column, X, (width,), task)
        table: Any = X if is_dask_array(X) else as_table(X)
        return type(table)(shares, table.index, table.columns) if hasattr(table, "iloc") else shares
