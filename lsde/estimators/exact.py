"""The exact estimator."""

from typing import Any, Self

from numpy.typing import ArrayLike
from scipy import sparse

from lsde.data.points import Metric
from lsde.estimators.base import Embedder, LazyOutput


class SDE(LazyOutput, Embedder):
    """Semidefinite embedding, also called maximum variance unfolding, solved exactly.

    Each point is tied by rods to its neighbours, and they to each other. With d the rods' squared
    lengths and x_ij = K_ii + K_jj - 2 K_ij, the kernel K solves::

        maximise  tr K - 1/2 sum_e s_e (x_e - d_e)^2   over K positive semidefinite with K 1 = 0

    (Weinberger, Sha and Saul, 2004), and the embedding is kernel PCA of K, polished. An iteration
    costs about c^5 / 4 operations for each point eliminated from a patch of c points, or m^3 / 3
    for m edges if that is less. Memory grows as c^3 a point, or m^2. On a wide graph the low-rank
    solver takes m r operations a step at rank r, and n^2 memory for its proof.

    Parameters
    ----------
    n_components : int or "auto", default=2
        Output columns. "auto" takes the intrinsic dimension.
    n_neighbors : int or "auto", default="auto"
        An integer ties each point to that many, and those to each other. "auto" builds a sparser
        graph with no cracks or shortcuts; on a large sheet, most rows are tied only to a few evenly
        spread ones. It also averages out the noise around a curve or a sheet.
    C : float or "auto", default="auto"
        Stiffness of the rods; ``np.inf`` is rigid. "auto" is 1e6 under squared loss, where 1 / C is
        about the median strain, and 10 under absolute loss, at which a few rods give way.
    loss : {"squared", "absolute"}, default="squared"
        How a rod's error is punished.
    constraints : {"equality", "inequality"}, default="equality"
        With "inequality" a rod may shrink for free.
    polish : bool, default=True
        Restore the rods' lengths if K fits the columns shown, and otherwise lay the rows out. False
        is the original method, whose map is kernel PCA of K. K and its certificate are the same.
    layout : "auto" or bool, default="auto"
        "auto" lays the rows out if ``misfit_`` is over 0.13. True always does, and False never.
    robust : "auto" or bool, default="auto"
        Rows and distances that would fold the map do not shape it. True also keeps out the
        outliers that ``OutlierDetector`` finds. False trusts every rod.
    contamination : "auto" or float, default="auto"
        With ``robust=True``, the share of rows to flag, up to 0.5.
    metric : str or callable, default="euclidean"
        A scikit-learn metric, or "precomputed" for unsquared distances. The stored entries of a
        sparse matrix of distances are exactly the edges. "nan_euclidean" takes missing values.
    solver : {"auto", "patch", "dense", "lowrank", "scs"}, default="auto"
        "auto" takes the cheapest of the first three by predicted cost, and another if it falls
        short.
    tol : float, default=1e-4
        The relative duality gap to prove.
    max_iter : int or None, default=None
        None allows 150 interior-point iterations, 3,000 low-rank ones, or 50,000 of SCS.
    neighbor_search : {"auto", "exact", "approximate"}, default="auto"
        "approximate" uses pynndescent, in ``fit`` only, for the Euclidean, cosine and correlation
        metrics. Many rows under another metric are searched through Euclidean candidates, unless
        it is "exact".
    n_jobs : int or None, default=None
        Threads for the Dask stages. An active ``distributed.Client`` takes them over.
    random_state : int, RandomState, Generator or None, default=None
        Seeds sampling and approximate search. None is a fixed seed.
    verbose : bool, default=False
        Show progress bars.
    separation : float from 0 to 1, default=0.5
        In a layout, 0 keeps the lengths between neighbours and 1 opens gaps between clusters. It
        has no effect without ``polish``, or if K fits the columns.
    label_weight : float from 0 to 1, default=0.0
        How far the classes in ``y`` are drawn apart, in a layout. At 0, ``y`` is ignored. Rows
        whose label is missing or -1 follow their neighbours. Even random labels come apart.
    standardize : bool, default=False
        Scale each column to unit variance, and take text and categorical columns, each of which
        then weighs as much as a numeric one. The model keeps the scales, so new rows come in their
        own units.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    quality_ : Bunch
        The ``recall``, ``distortion``, ``density`` and ``global_correlation`` of ``embedding_``,
        and PCA's to compare, as ``pca_recall`` and so on. See ``lsde.metrics``.
    laid_out_ : bool
        Whether the map is a layout, and so not at true scale everywhere.
    misfit_ : float
        The mean error in the log of the distances between near points, in the map at true scale.
        It is infinite for flat data of more dimensions than the map, and NaN without ``polish``.
    n_neighbors_ : int
        The k that was used, or the median degree of a graph that was not made from one.
    eigenvalues_, explained_variance_ratio_ : ndarray
        At least ten leading eigenvalues of K, and their shares of its trace. They say nothing of
        the axes of a layout.
    intrinsic_dimension_ : int
    edges_ : ndarray of shape (n_edges, 2)
        Input row numbers. Among duplicates, the first.
    edge_weights_, edge_strain_ : ndarray of shape (n_edges,)
        The dual weights; and the error in each rod's squared length, over the usual one there.
    rejected_edges_ : ndarray of shape (n_rejected, 2)
        The input row numbers of the distances that were overruled, the worst first.
    certificate_ : Certificate
        How near to optimal K is. It does not say whether the map is good; ``quality_`` does.
    n_iter_ : int
    solver_ : str
    convergence_ : dict
        The solver's "trace", "gap" and "infeasibility" at each iteration; for SCS, each run.
    inlier_mask_, outlier_scores_ : ndarray of shape (n_samples,)
        With ``robust=True``. A score above 1 marks an outlier.

    See Also
    --------
    LandmarkSDE : For more than a few thousand rows.
    IncrementalSDE : For streams.

    Examples
    --------
    >>> from lsde import SDE, datasets, metrics
    >>> X, truth = datasets.make_swiss_roll(600, random_state=0)
    >>> metrics.procrustes_error(truth, SDE().fit_transform(X)) < 0.04
    True
    """

    def __init__(
        self,
        n_components: int | str = 2,
        *,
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
        standardize: bool = False,
    ) -> None:
        self._remember(locals())

    def fit(self, X: ArrayLike, y: Any = None, *, neighbors: Any = None) -> Self:
        """Unfold X. A call that fails leaves the estimator as it was.

        ``y`` is ignored unless ``label_weight`` is above 0. ``neighbors`` is a sparse matrix that
        lists each row's neighbours, with or without distances, in place of the search.
        """
        return self._fit(X, y, neighbors, exact=True)

    def _kernel_rows(self) -> sparse.csr_array:
        return self._fitted.expansion
