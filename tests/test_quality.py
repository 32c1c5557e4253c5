"""quality_ and intrinsic_dimension_ say what their documentation does."""

from functools import partial

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from support import cloud, feed, roll

from lsde import SDE, IncrementalSDE, LandmarkSDE
from lsde.metrics import neighbor_recall

NOISE = np.random.default_rng(0).normal(size=(150, 40))


@pytest.mark.parametrize("estimator", [SDE, LandmarkSDE, IncrementalSDE])
def test_copies_do_not_count_as_kept_neighbours(estimator):
    model = estimator().fit(NOISE.repeat(12, axis=0))
    expected = neighbor_recall(NOISE, model.embedding_[::12])
    assert model.quality_.recall == pytest.approx(expected, abs=1e-3)


FORMS = {
    "array": lambda X: X,
    "blocks": lambda X: da.from_array(X, (400, -1)),
    "sparse": lambda X: sparse.csr_array(np.pad(X, ((0, 0), (0, 2100)))),
    "distances": lambda X: cdist(X, X),
}


@pytest.mark.parametrize("form", FORMS)
def test_neighbours_are_sought_among_all_distinct_rows_not_the_sample(form, monkeypatch):
    monkeypatch.setattr("lsde.sample.layout_rows.SAMPLE_ROWS", 300)
    X = cloud(1000, 4) * [1, 1, 0.4, 0.4]
    metric = "precomputed" if form == "distances" else "euclidean"
    model = LandmarkSDE(n_landmarks=50, metric=metric).fit(FORMS[form](np.vstack([X, X[:400]])))
    expected = [neighbor_recall(X, Y) for Y in (model.embedding_[:1000], PCA(2).fit_transform(X))]
    found = model.quality_.recall, model.quality_.pca_recall
    np.testing.assert_allclose(found, expected, atol=0.025)


def test_a_window_that_holds_only_outliers_still_has_figures():
    """Once the sheet has gone they are the data, so the figures are theirs and not the sheet's."""
    model, X = IncrementalSDE(robust=True, window=100, n_neighbors=5), 1e3 * cloud(150, 8)
    assert model.fit(np.pad(roll(300)[:100] * [0.1, 1, 0], ((0, 0), (0, 5)))).quality_.recall > 0.95
    assert (model.score_samples(X) < -1).all()
    inliers = feed(model, X, 3).inlier_mask_
    expected = neighbor_recall(X[-100:][inliers], model.embedding_[inliers])
    assert inliers.mean() > 0.9
    assert model.quality_.recall == pytest.approx(expected, abs=1e-3)
    assert 0.3 < expected < 0.9


@pytest.mark.parametrize(
    "make", [SDE, partial(LandmarkSDE, n_landmarks=160), partial(IncrementalSDE, n_landmarks=400)]
)
def test_the_intrinsic_dimension_holds_95_percent_of_the_trace(make):
    model = make(n_neighbors=6).fit(NOISE)
    values = np.linalg.eigvalsh(model.kernel())[::-1]
    expected = np.searchsorted(values.cumsum() / values.sum(), 0.95) + 1
    assert model.intrinsic_dimension_ == pytest.approx(expected, abs=1)
    assert expected > 11
    assert make(n_components="auto", n_neighbors=6).fit_transform(NOISE).shape[1] == expected
