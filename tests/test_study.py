"""The contamination models, and studies of robustness."""

from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_s_curve
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.metrics import f1_score
from sklearn.neighbors import LocalOutlierFactor
from support import cloud

from lsde import SDE, LandmarkSDE, datasets, plot, study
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


def test_noise_has_the_level_asked_for():
    clean = cloud(2000, 8)
    noisy, untouched = datasets.contaminate(clean, "gaussian", 1.5, random_state=0)
    assert (noisy - clean).std() == pytest.approx(1.5 * clean.std(), rel=0.02)
    assert not untouched.any()
    spoiled, untouched = datasets.contaminate(clean, "cells", 0.05, random_state=0)
    assert (spoiled != clean).sum() == 800
    np.testing.assert_array_equal(untouched, (spoiled == clean).all(axis=1))
    assert (spoiled.min(axis=0) >= clean.min(axis=0)).all()
    with pytest.raises(ValueError, match="below 1"):
        datasets.contaminate(clean, "cells", 1.5)


def shaken(rows, level, random_state):
    return random_state.normal(rows, level), np.zeros(len(rows), bool)


@pytest.mark.parametrize(("kind", "level"), [("gaussian", 0.5), ("cells", 0.1), (shaken, 2.0)])
def test_noisy_rows_count_in_the_error(kind, level):
    truth = 3 * cloud(300, 2)
    X = np.pad(truth, ((0, 0), (0, 1)))
    [record] = study.sweep({"pca": PCA(2)}, (X, truth), kinds=[kind], shares=[level], seeds=[4])
    noisy = datasets.contaminate(X, kind, level, random_state=np.random.default_rng([4, 1]))[0]
    Y = PCA(2).fit_transform(noisy)
    assert record["error"] == pytest.approx(procrustes_error(truth, Y))
    assert record["neighbor_recall"] == pytest.approx(neighbor_recall(X, Y))
    assert record["error"] > 0.2


def test_the_number_of_rows_is_swept_and_held_out_rows_are_judged_in_the_fitted_frame():
    class Mirroring(PCA):
        def transform(self, X):
            return -super().transform(X)

    def plane(n_samples, random_state):
        return np.pad(truth := cloud(n_samples, 2, random_state), ((0, 0), (0, 1))), truth

    estimators = {"lsde": LandmarkSDE(), "pca": PCA(2), "mirrored": Mirroring(2)}
    options = {"kinds": ["gaussian"], "shares": [0], "seeds": [0], "held_out": 0.25}
    records = study.sweep(estimators, plane, n_samples=[100, 200], **options)
    assert [record["n_samples"] for record in records] == [100] * 3 + [200] * 3
    ours, linear, mirrored = records[3:]
    assert (ours["laid_out"], ours["misfit"], linear["laid_out"]) == (False, 0, None)
    assert linear["held_out_error"] < 1e-9 < ours["held_out_error"] < 0.05
    assert mirrored["error"] < 1e-9 and mirrored["held_out_error"] > 1.5
    lines = plot.breakdown(records, "held_out_error", against="n_samples").lines
    assert [list(line.get_xdata()) for line in lines] == [[100, 200]] * 3
    drawn = study.sweep({"pca": PCA(2)}, cloud(200), n_samples=80, **options)
    assert drawn[0]["n_samples"] == 80 and drawn[0]["clean_error"] < 1e-6


def test_a_study_that_cannot_be_judged_is_refused():
    for words, data, options in [
        ("1 of the map's 2 columns", make_s_curve, {}),
        ("1 of the map's 2 columns", make_s_curve(50), {}),
        ("one row of true coordinates", (cloud(50), cloud(40)), {}),
        ("only 50 rows", cloud(50), {"n_samples": [60]}),
        ("held_out must", cloud(50), {"held_out": 1}),
        ("n_samples must", cloud(50), {"n_samples": [0.5]}),
    ]:
        with pytest.raises(ValueError, match=words):
            study.sweep({"pca": PCA(2)}, data, **options)
    with pytest.raises(ValueError, match="1 of the map's 3 columns"):
        study.sweep({"pca": PCA()}, make_s_curve)
    assert study.sweep({"pca": PCA(1)}, make_s_curve, shares=[0], seeds=[0])[0]["error"] < 1
