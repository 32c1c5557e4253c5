"""One row that is near to all the others changes nothing for them."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from support import MODES, cloud, every_mode

from lsde import SDE, IncrementalSDE, LandmarkSDE


def documents(n, seed=0):
    """Unit rows of three topics, which are farther from each other than from an empty one."""
    rng = np.random.default_rng(seed)
    topics = rng.integers(3, size=n)
    own = 100 * topics[:, None] + rng.integers(100, size=(n, 24))
    words = np.hstack([own, rng.integers(300, size=(n, 6))])
    return normalize(np.eye(300)[words].sum(axis=1)), topics


X, TOPICS = documents(240)
NEW, NEW_TOPICS = documents(100, seed=1)
HUBS = {
    "empty": np.zeros((1, 300)),
    "mean": X.mean(axis=0, keepdims=True),
    "several": np.vstack([np.zeros((20, 300)), X[:3] / 10]),
}


def accuracy(model):
    vote = KNeighborsClassifier().fit(model.transform(X), TOPICS)
    return vote.score(model.transform(NEW), NEW_TOPICS)


@every_mode
@pytest.mark.parametrize("hubs", HUBS)
def test_hubs_leave_new_rows_their_topics(make, hubs):
    rows = np.vstack([X, HUBS[hubs]])
    model = make(n_neighbors=4).fit(rows)
    assert accuracy(model) > 0.95
    assert not np.isin(model.edges_, np.arange(240, len(rows))).any()
    np.testing.assert_allclose(model.transform(rows), model.embedding_, atol=1e-8)


@pytest.mark.parametrize("mode", ["exact", "landmark"])
@pytest.mark.parametrize("options", [{"polish": False}, {"n_components": 5}, {"robust": True}])
def test_the_others_get_the_same_map(mode, options):
    model = MODES[mode](n_neighbors=3, **options)
    expected = model.fit(X[:120]).transform(NEW)
    found = model.fit(np.vstack([X[:120], HUBS["empty"]])).transform(NEW)
    np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("keep_history", [True, False])
@pytest.mark.parametrize("place", [pytest.param(0, marks=pytest.mark.slow), 205])
def test_a_hub_may_come_at_any_time(keep_history, place):
    rows = sparse.csr_array(np.insert(X, place, 0, axis=0))
    model = IncrementalSDE(keep_history=keep_history, n_landmarks=30)
    for start, end in (0, 20), (20, 200), (200, 230), (230, 241):
        model.partial_fit(rows[start:end])
    assert accuracy(model) > 0.95


def test_the_certificate_does_not_claim_a_hub():
    model = SDE(n_neighbors=3, polish=False).fit(np.vstack([X[:80], HUBS["empty"]]))
    assert (model.certificate_.scope, model.kernel().shape) == ("inliers", (81, 81))


@pytest.mark.parametrize("columns", [8, 40, 1000])
def test_the_most_central_rows_of_plain_noise_are_no_hubs(columns):
    assert len(LandmarkSDE(n_landmarks=20).fit(cloud(500, columns)).anchor_indices_) == 500
