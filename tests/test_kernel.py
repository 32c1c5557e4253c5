"""SDEKernel."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from support import assert_optimal, cloud

from lsde import SDE, LandmarkSDE, SDEKernel, datasets

X = cloud(60)


@pytest.mark.parametrize("base_kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("mix", ["product", "sum"])
@pytest.mark.parametrize("n_landmarks", [None, 15])
def test_mixtures_are_kernels_whatever_the_units(base_kernel, mix, n_landmarks):
    model = SDEKernel(base_kernel=base_kernel, mix=mix, n_landmarks=n_landmarks)
    K = model.fit_transform(X)
    assert isinstance(model.embedder_, LandmarkSDE if n_landmarks else SDE)
    np.testing.assert_allclose(K, K.T, atol=1e-12)
    assert np.linalg.eigvalsh(K)[0] > -1e-10
    np.testing.assert_allclose(model.transform(X[:7]), K[:7], atol=1e-9)
    np.testing.assert_allclose(model.fit_transform(1e4 * X + 5), K, atol=2e-3 * K.max())


def test_the_formulas():
    solved, D = SDE().fit(X), cdist(X, X, "sqeuclidean")
    learned = solved.kernel()
    assert_optimal(solved, X)
    assert np.trace(learned) > 1.01 * len(X) * X.var(axis=0).sum()
    learned, gaussian = learned / learned.diagonal().mean(), np.exp(-D / D.mean())
    model = SDEKernel()
    np.testing.assert_allclose(model.fit_transform(X), (1 + learned) * gaussian / 2, atol=1e-4)
    model.set_params(mix="sum", weight=0.2)
    np.testing.assert_allclose(model.transform(X), 0.2 * learned + 0.8 * gaussian, atol=1e-4)
    np.testing.assert_allclose(model.set_params(weight=0).transform(X), gaussian)


@pytest.mark.parametrize("base_kernel", ["rbf", "linear", "poly"])
def test_wide_sparse_rows(base_kernel):
    wide, model = (
        sparse.hstack([sparse.csr_array(X), sparse.csr_array((60, 9000))]),
        SDEKernel(base_kernel=base_kernel),
    )
    np.testing.assert_allclose(model.fit_transform(wide), model.fit_transform(X), atol=1e-5)


def test_with_few_labels_the_learned_kernel_beats_a_gaussian_of_any_width():
    rows, truth = datasets.make_swiss_roll(700, random_state=0)
    labels, model = truth[:, 0] > 45, SDEKernel().fit(rows[:500])

    def accuracy(**options):
        """The mean over 25 sets of twenty labels."""
        K, svm = model.set_params(**options).transform(rows), SVC(kernel="precomputed", C=10)
        return np.mean(
            [
                svm.fit(K[some][:, some], labels[some]).score(K[500:, some], labels[500:])
                for some in np.split(np.arange(500), 25)
            ]
        )

    default = accuracy()
    best = max(accuracy(weight=0, gamma=gamma) for gamma in np.logspace(-4, 0, 9))
    assert 1 - default < 0.75 * (1 - best)


@pytest.mark.slow
def test_grid_search_with_an_svm_prefers_the_learned_kernel():
    rows, truth = datasets.make_swiss_roll(1000, random_state=0)
    pipeline = make_pipeline(SDEKernel(base_kernel="linear", mix="sum"), SVC(kernel="precomputed"))
    search = GridSearchCV(pipeline, {"sdekernel__weight": [0, 0.5]}, cv=2)
    labels = truth[:, 0] > 45
    assert search.fit(rows[:900], labels[:900]).score(rows[900:], labels[900:]) > 0.95
    assert search.best_params_ == {"sdekernel__weight": 0.5}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("weight", 2),
        ("mix", "mean"),
        ("base_kernel", "sigmoid"),
        ("gamma", 0),
        ("degree", 0.5),
        ("metric", "precomputed"),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        SDEKernel(**{name: value}).fit(X)
