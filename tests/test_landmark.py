"""LandmarkSDE, and the options that must act in every mode."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from support import MODES, assert_certificate_is_true, roll, roll_truth

from lsde import SDE, LandmarkSDE, datasets
from lsde.landmarks.pinned import Region, solve_pinned
from lsde.metrics import edge_distortion, procrustes_error
from lsde.sdp.problem import Rods


@pytest.mark.parametrize("hole", [False, True])
def test_a_sheet_unfolds_and_refinement_helps(hole):
    X, truth = datasets.make_swiss_roll(8000, n_noise_features=20, hole=hole, random_state=1)
    model, rough = LandmarkSDE().fit(X), LandmarkSDE(refine_patches=False).fit(X)
    assert (
        procrustes_error(truth, model.embedding_) < procrustes_error(truth, rough.embedding_) < 0.01
    )
    assert model.refinement_.after < 0.7 * model.refinement_.before
    assert model.distortion_ == pytest.approx(edge_distortion(X, model.embedding_))
    np.testing.assert_array_equal(model.transform(X[:99]), model.embedding_[:99])


def test_landmarks_are_spread_and_certified():
    model = LandmarkSDE(n_landmarks=150).fit(X := roll(3000))
    assert len(set(model.landmark_indices_)) == 150
    assert pdist(roll_truth(3000)[model.landmark_indices_]).min() > 1.5
    assert model.certificate_.scope == "landmarks"
    assert_certificate_is_true(model, X)


def test_small_input_is_solved_exactly():
    np.testing.assert_allclose(
        LandmarkSDE().fit_transform(roll(200)), SDE().fit_transform(roll(200)), atol=1e-9
    )


@pytest.mark.parametrize("end", [50, 53, 56])
def test_loose_flaps_lie_flat(end):
    X, truth = datasets.make_swiss_roll(9000, hole=True, n_noise_features=20, random_state=end)
    cut = truth[:, 0] < end
    assert procrustes_error(truth[cut], LandmarkSDE().fit_transform(X[cut])) < 0.02


def test_a_tube_is_not_ironed_flat():
    angle, height = np.random.default_rng(0).random((2, 3000)) * [[2 * np.pi], [2.5]]
    X = np.column_stack([np.cos(angle), np.sin(angle), height])
    model = LandmarkSDE(3).fit(X)
    assert model.intrinsic_dimension_ == 3
    assert model.distortion_ < 0.05


def test_thinning_gives_a_dense_time_series_its_shape():
    t = np.linspace(0, 2 * np.pi, 20_000, endpoint=False)
    truth = np.column_stack([2 * np.sin(13 * t), np.sin(17 * t)])
    X = np.column_stack([np.cos(truth[:, 0]), np.sin(truth[:, 0]), truth[:, 1]])
    assert procrustes_error(truth, LandmarkSDE(n_landmarks=100).fit_transform(X)) < 0.03


def test_no_square_array():
    LandmarkSDE(n_landmarks=200).fit(roll(1000))
    tracemalloc.start()
    LandmarkSDE().fit(roll(20_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 20_000**2 / 20


@pytest.mark.parametrize("constraints", ["equality", "inequality"])
def test_the_factorised_method_unfolds(constraints):
    X, truth = datasets.make_swiss_roll(3000, n_noise_features=5, random_state=0)
    model = LandmarkSDE(
        method="factorized", n_landmarks=20, constraints=constraints, refine_patches=False
    ).fit(X)
    assert procrustes_error(truth, model.embedding_) < 0.08
    assert (model.certificate_.scope, model.certificate_.status) == ("factorized", "optimal")
    assert 0 <= model.certificate_.gap <= 1e-4
    assert model.kernel().shape == (20, 20)
    assert np.abs(model.edge_strain_.clip(0)).max() < 1e-3


@pytest.mark.parametrize(
    "make",
    [
        *MODES.values(),
        lambda **options: LandmarkSDE(method="factorized", n_landmarks=12, **options),
    ],
    ids=[*MODES, "factorized"],
)
def test_stiffness_loss_and_constraints_act(make):
    X = datasets.make_s_curve(150, n_noise_features=3, noise=0.5, random_state=0)[0]
    stiff, soft, absolute, loose = (
        make(**options).fit(X).certificate_.objective
        for options in (
            {},
            {"C": 3},
            {"C": 3, "loss": "absolute"},
            {"C": 3, "constraints": "inequality"},
        )
    )
    assert stiff * 1.001 < soft < loose / 1.001
    assert abs(absolute / soft - 1) > 0.01


def pulled_to(rods, lengths):
    """Where one free point ends up on a line, tied by rods to pins at 10 and pulled outwards."""
    edges = np.array([[0, 1]] * len(lengths))
    region = Region(
        np.array([[11.1], [10.0]]), 1, edges, np.array(lengths, float), np.ones(len(lengths)), 0.01
    )
    return solve_pinned(rods, region).item() - 10


def test_stiffness_loss_and_constraints_act_in_pinned_solves():
    assert pulled_to(Rods(), [1]) == pytest.approx(1, abs=1e-5)
    z = pulled_to(Rods().at_most(1), [1])
    assert (z**2 - 1) * z == pytest.approx(0.01 * (10 + z), rel=1e-4)
    assert pulled_to(Rods(), [1, 1, 4]) ** 2 == pytest.approx(2, abs=1e-4)  # the mean
    assert pulled_to(Rods(loss="absolute"), [1, 1, 4]) ** 2 == pytest.approx(
        1, abs=0.01
    )  # the median
    assert pulled_to(Rods(shrink_C=0), [1, 4, 4]) ** 2 == pytest.approx(1, abs=1e-3)  # the least


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_rigid_rods_of_the_factorised_method_still_resist_shrinking(loss):
    stiff, rigid, loose = (
        LandmarkSDE(method="factorized", n_landmarks=8, loss=loss, **options).fit(roll(120))
        for options in ({}, {"C": np.inf}, {"C": np.inf, "constraints": "inequality"})
    )
    assert rigid.certificate_.objective == pytest.approx(stiff.certificate_.objective, rel=1e-2)
    assert rigid.certificate_.objective < 0.9 * loose.certificate_.objective


@pytest.mark.parametrize("distinct", [1, 2, 3, 10])
def test_the_factorised_method_takes_few_distinct_rows(distinct):
    X = np.tile(roll(distinct), (5, 1))
    embedding = LandmarkSDE(method="factorized").fit_transform(X)
    assert len(np.unique(embedding, axis=0)) == distinct


def test_the_scope_claims_no_row_that_was_left_out():
    X = np.vstack([np.tile(roll(40), (625, 1)), roll(40, seed=1)])
    model = LandmarkSDE().fit(X)
    assert (model.certificate_.scope == "all") == (len(model.landmark_indices_) == 80)
