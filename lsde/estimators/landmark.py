"""``LandmarkSDE``: semidefinite embedding of large data, through a solve on landmarks."""

from typing import Any, Self

from numpy.typing import ArrayLike

from lsde.data.points import Metric
from lsde.estimators.base import Embedder, LazyOutput
from lsde.runtime.arrays import Array


class LandmarkSDE(LazyOutput, Embedder):
    """Semidefinite embedding of large data, through an exact solve on landmarks.

    On a *sheet*, which is a surface that can lie flat, passes over all rows choose evenly spread
    rows as *anchors* and show which of them are adjacent. Some of the anchors, the *landmarks*, are
    tied by *rods* (edges whose lengths are to be kept) and unfolded exactly, as in ``SDE``. The
    result is carried back to the anchors, and every row is placed from its nearest anchors, at true
    scale.

    Data that does not lie flat, as most real data does not, is *laid out* instead: every row is
    drawn near its neighbours, by an objective like that of t-SNE, around the overall shape that the
    solve found.

    The kernel, and so the spectrum, the edges and the certificate, describe the solve on the
    landmarks alone. By default, an input of up to 500 rows is solved as by ``SDE``.

    Parameters
    ----------
    n_components : int or "auto", default=2
        The number of columns of the map, up to 1,000. "auto" takes ``intrinsic_dimension_``.
    n_landmarks : int or "auto", default="auto"
        The number of rows in the exact solve. "auto" takes a quarter of the anchors, from 125 to
        1,000, or fewer if the solve would take too long. For data of many dimensions it takes 125
        or 200, and for the factorised method 30.
    method : {"skeleton", "factorized"}, default="skeleton"
        How the problem is reduced to the landmarks. "skeleton" puts rods between landmarks whose
        cells touch, where a cell is the rows nearest to a landmark. "factorized" is the classic
        K = Q L Q' of Weinberger, Packer and Saul (2005), and is always solved by SCS. Its rods
        resist shrinking with a stiffness of at most 10, as so few landmarks cannot meet every
        length.
    max_anchors : int or "auto", default="auto"
        The most rows that the model keeps to place others from, and so also the most that are laid
        out. "auto" adds anchors until they resolve the data's folds. An integer, of at least 50,
        gives a smaller model and a quicker, rougher map. It is raised to four times an integer
        ``n_landmarks``. A given graph with more rows is refused.
    n_neighbors : int or "auto", default="auto"
        An integer ties each anchor to that many nearest, besides the anchors that the rows show to
        be adjacent, and a layout draws that many neighbours of each row together. "auto" chooses
        the graph from the data, and averages out the noise around a curve or a sheet.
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
        "nan_euclidean" takes missing values. With "precomputed", X holds unsquared distances, and
        if it is sparse, its stored entries are the edges of the graph.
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
    label_weight : float from 0 to 1, default=0.0
        How far the classes in ``y`` are drawn apart. At 0, ``y`` is ignored, and above 0 the map is
        always a layout. Even random labels come apart, so the picture is no evidence that the
        classes differ.
    init : array-like of shape (n_samples, n_components) or None, default=None
        A map of the same rows, such as an earlier one, to start from and stay near. Rows that are
        NaN or masked in it are new, and go where their neighbours are.
    standardize : bool, default=False
        Whether to scale each column to unit variance. True also admits text and categorical
        columns, each of which then weighs as much as a numeric one. The model keeps the scales, so
        pass new rows in their own units.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The coordinates of the training rows.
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
    anchor_indices_ : ndarray of shape (n_anchors,)
        The input row numbers of the rows that the model holds to place others from.
    landmark_indices_ : ndarray of shape (n_landmarks,)
        The input row numbers of the landmarks, in the order of the rows of ``kernel()``.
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
        The rods between the landmarks, as pairs of input row numbers.
    edge_weights_ : ndarray of shape (n_edges,)
        The dual weight of each rod: how hard it pulls, or pushes if negative.
    edge_strain_ : ndarray of shape (n_edges,)
        How far each rod is stretched: the error in its squared length, over the usual squared
        length around it.
    rejected_edges_ : ndarray of shape (n_rejected, 2)
        The pairs of input rows whose distances were overruled (see ``robust``), the worst first.
    certificate_ : Certificate
        The proof of how near to optimal the kernel is, for the rows that its ``scope`` names. It
        does not say whether the map is good; ``quality_`` does.
    n_iter_ : int
        The number of iterations that the solver took.
    solver_ : str
        The solver that was used, or "flat" for data that had nothing to unfold.
    convergence_ : dict of ndarray
        The solver's "trace", "gap" and "infeasibility" at each iteration, or for SCS at each run.
    outlier_scores_ : ndarray of shape (n_samples,)
        Each row's outlier score, in which above 1 marks an outlier. Only with ``robust=True``.
    inlier_mask_ : ndarray of shape (n_samples,)
        True for each row that is not an outlier. Only with ``robust=True``.
    n_features_in_ : int
        The number of columns of the training input.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. Only if they all had names that are strings.

    See Also
    --------
    SDE : The exact solve on every row.
    IncrementalSDE : A map of rows that keep arriving.

    Notes
    -----
    Time grows about linearly with the rows. X may be a Dask array or data frame, which stays in
    blocks. Past 100,000 such rows, the workers lay them out in *tiles*, which are parts of the map,
    and the model keeps a sample to place new rows from.

    References
    ----------
    Weinberger, Packer and Saul (2005). Nonlinear dimensionality reduction by semidefinite
    programming and kernel matrix factorization.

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
        self._store_parameters(locals())

    def fit(self, X: ArrayLike, y: Any = None, *, neighbors: Any = None) -> Self:
        """Unfold X. A call that fails leaves the estimator as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows, or with ``metric="precomputed"`` the distances between them.
        y : array-like of shape (n_samples,), default=None
            Each row's class. It is ignored unless ``label_weight`` is above 0. A row whose label is
            missing or -1 follows its neighbours.
        neighbors : sparse matrix of shape (n_samples, n_samples), default=None
            A graph that takes the place of the neighbour search. It has an entry for each of a
            row's neighbours, which may be their distance but need not be.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, y, neighbors, exact=False)

    @property
    def landmark_indices_(self) -> Array:
        """The input row numbers of the landmarks, in the order of the rows of ``kernel()``."""
        return self._map.solve.landmark_rows.copy()

    @property
    def anchor_indices_(self) -> Array:
        """The input row numbers of the rows that the model holds to place others from."""
        return self._map.rows.copy()
