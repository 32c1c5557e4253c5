"""The estimator for large data."""

from typing import Any, Self

from numpy.typing import ArrayLike

from lsde.data.points import Metric
from lsde.estimators.base import Embedder, LazyOutput
from lsde.runtime.arrays import Array


class LandmarkSDE(LazyOutput, Embedder):
    """Semidefinite embedding of large data, through an exact solve on landmarks.

    On a sheet, passes over all rows choose evenly spread *anchors* and show which are adjacent.
    *Landmarks* among those are unfolded exactly, the answer is carried back to the anchors, and
    every row is placed from its nearest anchors. Data that does not lie flat is laid out instead,
    every row of it, around an outline from the solve. Time grows about linearly with the rows.
    X may be a Dask array or data frame, which stays in blocks. Past 100,000 such rows, the workers
    lay them out in tiles, and the model keeps a sample to place new rows from. By default, an
    input of up to 500 rows is solved as by ``SDE``.

    Parameters
    ----------
    n_landmarks : int or "auto", default="auto"
        "auto" takes a quarter of the anchors, from 125 to 1,000, or fewer if a budget of operations
        demands it; for data of many dimensions, 125 or 200; for the factorised method, 30.
    method : {"skeleton", "factorized"}, default="skeleton"
        "skeleton" joins the landmarks whose cells touch. "factorized" is the classic K = Q L Q'
        (Weinberger, Packer and Saul, 2005), always solved by SCS. Its rods resist shrinking
        with a stiffness of at most 10, as so few landmarks cannot meet every length.
    max_anchors : int or "auto", default="auto"
        "auto" adds anchors until they resolve the data's folds. An integer is a cap, raised to four
        for each landmark asked for. It also caps the rows that are laid out. A given graph with
        more rows is refused.
    n_neighbors : int or "auto", default="auto"
        An integer ties each anchor to that many nearest, besides the edges that the rows bear out.
    init : array of shape (n_samples, n_components) or None, default=None
        A map of the same rows, to start from and stay near. Missing or masked rows are new.

    The other parameters are those of ``SDE``.

    Attributes
    ----------
    landmark_indices_, anchor_indices_ : ndarray
        Input row numbers.

    The other attributes are those of ``SDE``. The certificate, spectrum and edges describe the
    solve on the landmarks, as ``certificate_.scope`` says.

    Examples
    --------
    >>> from lsde import LandmarkSDE, datasets, metrics
    >>> X, truth = datasets.make_swiss_roll(5000, hole=True, random_state=0)
    >>> metrics.procrustes_error(truth, LandmarkSDE().fit_transform(X)) < 0.01
    True
    """

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        n_landmarks: int | str = "auto",
        method: str = "skeleton",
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
        label_weight: float = 0.0,
        init: Any = None,
        standardize: bool = False,
    ) -> None:
        self._remember(locals())

    def fit(self, X: ArrayLike, y: Any = None, *, neighbors: Any = None) -> Self:
        """Unfold X. A call that fails leaves the estimator as it was.

        ``y`` is ignored unless ``label_weight`` is above 0. ``neighbors`` is a sparse matrix that
        lists each row's neighbours, with or without distances, in place of the search.
        """
        return self._fit(X, y, neighbors, exact=False)

    @property
    def landmark_indices_(self) -> Array:
        return self._map.solve.landmark_rows.copy()

    @property
    def anchor_indices_(self) -> Array:
        return self._map.rows.copy()
