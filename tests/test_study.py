"""The contamination models, and studies of robustness."""

from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.metrics import f1_score
from sklearn.neighbors import LocalOutlierFactor
from support import cloud

from lsde import SDE, datasets, study
from lsde.metrics import neighbor_recall, procrustes_error


@pytest.mark.parametrize("kind", datasets.CONTAMINATIONS)
def test_contamination_replaces_its_share_and_nothing_else(kind):
    clean = datasets.make_swiss_roll(1000, random_state=0)[0]
    X, inlier = datasets.contaminate(clean, kind, 0.05, random_state=1)
    np.testing.assert_array_equal((clean == X).all(axis=1), inlier)
    assert inlier.sum() == 950
    assert np.median(cdist(X[~inlier], clean).min(axis=1)) > 0.8
    np.testing.assert_array_equal(X, datasets.contaminate(clean, kind, 0.05, random_state=1)[0])


def test_the_sweep_gives_tidy_records_whatever_the_thread_count():
    estimators = {"robust": SDE(robust=True), "pca": PCA(2), "broken": SDE(C=-1)}
    one, two = (
        study.sweep(
            estimators,
            partial(datasets.make_s_curve, 400),
            kinds=["far"],
            shares=[0, 0.02],
            seeds=[0],
            n_jobs=n_jobs,
        )
        for n_jobs in (1, 2)
    )
    np.testing.assert_allclose([r["error"] for r in one], [r["error"] for r in two], atol=1e-6)
    assert [(r["share"], r["estimator"]) for r in one] == [
        (s, e) for s in (0, 0.02) for e in estimators
    ]
    robust, pca, broken = one[3:]
    assert robust["error"] < 0.07 < pca["error"]
    assert (robust["outliers_caught"], robust["auc"], robust["status"]) == (1, 1, "optimal")
    assert "C must be" in broken["failure"]
    with pytest.raises(ValueError, match="kind"):
        study.sweep(estimators, kinds=["typo"])


def test_a_study_without_truth_with_its_own_outliers_and_with_detectors():
    X = cloud(200)

    def appended(rows, share, random_state):
        extra = 30 + 9 * cloud(round(share * len(rows)), seed=1)
        return np.vstack([rows, extra]), np.arange(len(rows) + len(extra)) < len(rows)

    estimators = {
        "pca": PCA(2),
        "lof": LocalOutlierFactor(),
        "forest": IsolationForest(random_state=0),
    }
    pca, lof, forest = study.sweep(estimators, X, kinds=[appended], shares=[0.05], seeds=[0])
    dirty, inlier = appended(X, 0.05, None)
    clean, spoiled = PCA(2).fit_transform(X), PCA(2).fit_transform(dirty)[inlier]
    assert (pca["kind"], pca["recall"], np.isnan(pca["error"])) == ("appended", 0, True)
    assert pca["clean_error"] == pytest.approx(procrustes_error(clean, spoiled))
    assert pca["neighbor_recall"] == pytest.approx(neighbor_recall(X, spoiled))
    assert pca["clean_neighbor_recall"] == pytest.approx(neighbor_recall(X, clean))
    assert lof["f1"] == f1_score(~inlier, LocalOutlierFactor().fit_predict(dirty) < 0)
    assert min(lof["recall"], forest["auc"]) > 0.99
    with pytest.raises(ValueError, match="must return the rows"):
        study.sweep(estimators, X, kinds=[lambda rows, *_, **__: rows], shares=[0.05], seeds=[0])
