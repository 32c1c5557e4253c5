"""The measures of a map, written apart from lsde's own so that they can judge it."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.neighbors import NearestNeighbors


class Figures(NamedTuple):
    recall: float
    wide_recall: float
    distortion: float
    density: float
    global_correlation: float
    accuracy: float
    clusters: float
    lost: float  # the share of rows with none of their ten nearest among their hundred on the map
    grain: float  # how uneven the map's texture is; a uniform scatter has about 0.25


def vote(labels):
    return np.eye(labels.max() + 1)[labels].sum(axis=1).argmax(axis=1)


class Judge:
    """Measures maps of X on 2,000 of its rows, whose neighbours are sought among all."""

    def __init__(self, X, labels=None):
        self.some = np.random.default_rng(0).permutation(X.shape[0])[:2000]
        found = NearestNeighbors(n_neighbors=101).fit(X).kneighbors(X[self.some])
        self.distances, self.near = (part[:, 1:] for part in found)
        paired = X[self.some[:1000]]
        self.pairs = pdist(
            paired[:, np.unique(paired.indices)].toarray() if issparse(X) else paired
        )
        self.labels = None if labels is None else np.unique(labels, return_inverse=True)[1]

    def __call__(self, Y):
        distances, near = (part[:, 1:] for part in cKDTree(Y).query(Y[self.some], 101))
        true = self.distances[:, :10]
        mapped = np.linalg.norm(Y[self.near[:, :10]] - Y[self.some, None], axis=2)
        accuracy = clusters = np.nan
        if self.labels is not None:
            own = self.labels[self.some]
            accuracy = np.mean(vote(self.labels[near[:, :10]]) == own)
            found = AgglomerativeClustering(self.labels.max() + 1).fit_predict(Y[self.some])
            clusters = adjusted_mutual_info_score(own, found)
        kept = (near[:, :, None] == self.near[:, None, :10]).any(axis=(1, 2))
        # In an even scatter, the volume that holds k rows is in proportion to k.
        tenth, hundredth = distances[:, [9, 99]].T.clip(1e-30)
        unevenness = np.log(10) + Y.shape[1] * np.log(tenth / hundredth)
        figures = (
            *((near[:, :k, None] == self.near[:, None, :k]).any(axis=2).mean() for k in (10, 100)),
            np.sqrt(1 - (mapped * true).sum() ** 2 / (mapped**2).sum() / (true**2).sum()),
            spearmanr(true.mean(axis=1), distances[:, :10].mean(axis=1)).statistic,
            spearmanr(self.pairs, pdist(Y[self.some[:1000]])).statistic,
            accuracy,
            clusters,
            1 - kept.mean(),
            np.abs(unevenness).mean(),
        )
        return Figures(*map(float, figures))
