"""Optima that CSDP agrees with, and shapes that are known, on real data sets."""

import numpy as np
import pytest
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.svm import SVC

from lsde import SDE, IncrementalSDE, LandmarkSDE, SDEKernel
from lsde.metrics import procrustes_error


@pytest.mark.parametrize(
    ("name", "constraints", "optimum"),
    [
        ("teapots100", "equality", 4.7160e8),
        ("swiss_roll800", "equality", 730.1),
        ("swiss_roll800", "inequality", 819.4),
        ("isomap_faces32", "equality", 306.70),
    ],
)
def test_known_optima(real, name, constraints, optimum):
    X = real(name)["X"]
    model = SDE(n_neighbors=4, solver="patch", constraints=constraints).fit(X)
    assert model.certificate_.trace / len(X) == pytest.approx(optimum, rel=1e-3)


def test_digits_go_to_the_low_rank_solver(real):
    usps = real("usps")
    model = SDE(n_neighbors=4).fit(usps["X"][np.isin(usps["y"], [2, 3])][:953])
    assert model.solver_ == "lowrank"
    assert model.certificate_.trace / 953 == pytest.approx(475.95, rel=1e-4)


@pytest.mark.parametrize("name", ["cmu_mocap86", "mammoth10k"])
@pytest.mark.slow
def test_thousands_of_points_are_certified(real, name):
    assert 0 <= SDE(n_neighbors=4).fit(real(name)["X"]).certificate_.gap <= 1e-4


@pytest.mark.parametrize("k", [4, "auto"])
def test_teapots_form_a_circle_in_order_and_half_of_them_a_line(real, k):
    X = real("teapots100")["X"]
    model = SDE(n_neighbors=k).fit(X)
    points = model.embedding_ @ [1, 1j]
    assert abs(np.sign(np.angle(np.roll(points, 1) / points)).sum()) == 100
    assert np.abs(points).std() < 0.05 * np.abs(points).mean()
    assert model.explained_variance_ratio_[:2].sum() > 0.98
    assert model.fit(X[:50]).explained_variance_ratio_[0] > 0.95


def test_the_mixed_kernel_helps_with_few_labels(real):
    usps = real("usps")
    rows = np.flatnonzero(np.isin(usps["y"], [8, 9]))[:300]
    X, y, model = usps["X"][rows], usps["y"][rows], SDEKernel()
    splits = StratifiedShuffleSplit(30, train_size=20, random_state=0)
    mixed, gaussian = (
        1 - cross_val_score(SVC(kernel="precomputed", C=10), K, y, cv=splits).mean()
        for K in (model.fit_transform(X), model.set_params(weight=0).transform(X))
    )
    assert mixed < 0.85 * gaussian


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("estimator", [SDE, LandmarkSDE, IncrementalSDE])
@pytest.mark.slow
def test_the_teapots_stay_a_circle(real, estimator, robust):
    teapots = real("teapots100")
    angle = np.radians(teapots["angle"])
    embedding = estimator(robust=robust).fit_transform(teapots["X"])
    assert procrustes_error(np.column_stack([np.cos(angle), np.sin(angle)]), embedding) < 0.06


def test_a_recorded_motion_is_drawn_in_one_piece(real):
    Y = LandmarkSDE().fit_transform(real("cmu_mocap86")["X"])
    steps = np.linalg.norm(np.diff(Y, axis=0), axis=1) / np.linalg.norm(Y.std(axis=0))
    assert (steps > 0.2).sum() <= 2
