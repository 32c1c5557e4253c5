"""LandmarkSDE, and the options that must act in every mode."""

import tracemalloc

import numpy as np
import pytest
import shapes
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_digits
from sklearn.neighbors import kneighbors_graph
from support import MODES, assert_certificate_is_true, cloud, roll, roll_truth

from lsde import SDE, IncrementalSDE, LandmarkSDE, ProblemTooLargeError, datasets
from lsde.data.points import EuclideanPoints
from lsde.graph.farthest import even_subset
from lsde.graph.geometry import Geometry
from lsde.graph.witness import Witnesses
from lsde.metrics import edge_distortion, procrustes_error
from lsde.neighbors.search import Search
from lsde.place.extension import Extension


@pytest.mark.parametrize("hole", [False, True])
def test_a_sheet_unfolds_and_refinement_helps(hole):
    X, truth = datasets.make_swiss_roll(4000, n_noise_features=20, hole=hole, random_state=1)
    model, rough = LandmarkSDE().fit(X), LandmarkSDE(polish=False).fit(X)
    assert (
        procrustes_error(truth, model.embedding_) < procrustes_error(truth, rough.embedding_) < 0.01
    )
    anchors = model.anchor_indices_
    after, before = (edge_distortion(truth[anchors], m.embedding_[anchors]) for m in (model, rough))
    assert after < 0.7 * before
    np.testing.assert_array_equal(model.transform(X[:99]), model.embedding_[:99])


def test_landmarks_are_spread_and_certified():
    model = LandmarkSDE(n_landmarks=150).fit(X := roll(3000))
    assert len(set(model.landmark_indices_)) == 150
    assert pdist(roll_truth(3000)[model.landmark_indices_]).min() > 1.5
    assert model.certificate_.scope == "landmarks"
    assert_certificate_is_true(model, X)


def test_small_input_is_solved_exactly():
    np.testing.assert_allclose(
        LandmarkSDE().fit_transform(roll(200)), SDE(polish=True).fit_transform(roll(200)), atol=1e-9
    )


@pytest.mark.parametrize("end", [50, 53, 56])
@pytest.mark.slow
def test_loose_flaps_lie_flat(end):
    X, truth = datasets.make_swiss_roll(9000, hole=True, n_noise_features=20, random_state=end)
    cut = truth[:, 0] < end
    assert procrustes_error(truth[cut], LandmarkSDE().fit_transform(X[cut])) < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_a_strip_whose_landmarks_lie_in_a_line_keeps_its_true_scale(seed):
    X, flat = shapes.roll(4000, 400, seed=seed)
    model = LandmarkSDE(n_landmarks=45).fit(X)
    assert not model.laid_out_
    assert procrustes_error(flat, model.embedding_) < 0.02


def test_a_tube_is_not_flattened():
    angle, height = np.random.default_rng(0).random((2, 3000)) * [[2 * np.pi], [2.5]]
    X = np.column_stack([np.cos(angle), np.sin(angle), height])
    model = LandmarkSDE(3).fit(X)
    assert model.intrinsic_dimension_ == 3
    assert edge_distortion(X, model.embedding_) < 0.05


def test_a_dense_time_series_gets_its_shape():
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
        method="factorized", n_landmarks=20, constraints=constraints, polish=False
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
@pytest.mark.slow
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


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_rigid_rods_of_the_factorised_method_still_resist_shrinking(loss):
    stiff, rigid, loose = (
        LandmarkSDE(method="factorized", n_landmarks=8, loss=loss, **options).fit(roll(120))
        for options in ({"C": 1e6}, {"C": np.inf}, {"C": np.inf, "constraints": "inequality"})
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
    assert model.certificate_.scope == "landmarks"
    assert len(np.unique(X[model.landmark_indices_], axis=0)) == 80


AWKWARD = {
    "grid": lambda: shapes.grid(50),
    "grid roll": shapes.grid_roll,
    "scan lines": lambda: shapes.grid_roll(600, 20),
    "spiral": shapes.spiral,
    "long roll": lambda: shapes.roll(16_000, 800, seed=1),
    "uneven": lambda: shapes.uneven_roll(40_000),
    "comb": lambda: shapes.comb(3000),
    "L": lambda: shapes.ell(2000),
}


@pytest.mark.parametrize("shape", AWKWARD)
def test_awkward_shapes_unfold(shape):
    X, truth = AWKWARD[shape]()
    assert procrustes_error(truth, LandmarkSDE().fit_transform(X)) < 0.01


def test_noise_as_wide_as_the_anchors_spacing_does_not_tie_the_layers():
    X, truth = shapes.roll(50_000, noise=0.6)
    assert procrustes_error(truth, LandmarkSDE().fit_transform(X)) < 0.07


def test_separate_sheets_are_each_unfolded():
    X, truth = shapes.three_rolls(1500)
    embedding = LandmarkSDE().fit_transform(X)
    assert max(map(procrustes_error, np.split(truth, 3), np.split(embedding, 3))) < 0.02


def test_anchors_are_added_until_the_folds_are_resolved_and_a_cap_warns():
    X, truth = shapes.roll(50_000, 1800, 60)
    model = LandmarkSDE().fit(X)
    assert len(model.anchor_indices_) > 3000
    assert procrustes_error(truth, model.embedding_) < 0.01
    with pytest.warns(UserWarning, match="600 anchors do not resolve.*Raise max_anchors"):
        assert len(LandmarkSDE(max_anchors=600, n_landmarks=60).fit(X).anchor_indices_) == 600


@pytest.mark.slow
def test_ground_that_the_sample_misses_gets_anchors():
    laid = np.random.default_rng(0).random((200_000, 2))
    spur = np.linspace([1, 0.5], [3, 0.5], 40)
    rows = LandmarkSDE(n_landmarks=100).fit(np.vstack([laid, spur])).anchor_indices_
    assert (rows >= 200_000).sum() > 20


@pytest.mark.filterwarnings("ignore::lsde.NonEuclideanWarning")
@pytest.mark.parametrize("metric", ["cosine", "cityblock", "sparse"])
def test_the_counts_serve_other_metrics_and_sparse_rows(metric, monkeypatch):
    monkeypatch.setattr("lsde.sample.layout_rows.SAMPLE_ROWS", 1000)
    X, truth = datasets.make_s_curve(2000, random_state=0)
    if metric == "sparse":
        X, metric = sparse.hstack([sparse.csr_array(X), sparse.csr_array((2000, 5000))]), "l2"
    else:  # far from the origin, a sphere is flat; in many turned axes, blocks are round
        X = np.c_[X, np.full(2000, 1e3)] @ np.linalg.qr(cloud(60, 4))[0].T
    model = LandmarkSDE(metric=metric, max_anchors=400).fit(X)
    assert procrustes_error(truth, model.embedding_) < 0.1


def test_very_many_landmarks_are_refused_before_they_are_built(monkeypatch):
    monkeypatch.setattr("lsde.sample.even_anchors.choose_anchors", None)
    with pytest.raises(ProblemTooLargeError, match=r"50,000 landmarks.*Lower n_landmarks"):
        LandmarkSDE(n_landmarks=50_000).fit(roll(100_000))


def test_new_rows_take_nothing_from_another_layer():
    """The anchors are so few that the next layer supplies some of the twelve nearest."""
    X, truth = shapes.roll(2400, 400)
    anchors = even_subset(EuclideanPoints(X[:2000]), 600)
    extension = Extension(EuclideanPoints(X[anchors]), truth[anchors])
    nearest = extension.points.nearest(X[2000:], 12)[0]
    strangers = np.abs(truth[anchors][nearest, 0] - truth[2000:, :1]) > 30
    assert strangers.any(axis=1).mean() > 0.5
    weights = np.take_along_axis(extension.weights(X[2000:]).toarray(), nearest, 1)
    assert np.abs(weights[strangers]).max() < 1e-3
    errors = np.linalg.norm(extension.place(X[2000:]) - truth[2000:], axis=1)
    assert errors.max() < np.median(extension.points.nearest(X[anchors], 2)[1][:, 1])


def test_a_stream_of_tied_rows_keeps_both_halves():
    X, truth = shapes.grid(45)
    assert procrustes_error(truth, IncrementalSDE().fit_transform(X)) < 0.01


def test_anchors_are_not_added_for_ever_in_many_dimensions(monkeypatch):
    monkeypatch.setattr("lsde.sample.even_anchors._FIRST_ANCHORS", 300)
    monkeypatch.setattr("lsde.graph.witness.Witnesses.unresolved_cells", lambda _: np.arange(30))
    monkeypatch.setattr(Geometry, "of", lambda *_: Geometry.SURFACE)
    model = LandmarkSDE(n_landmarks=30, polish=False).fit(cloud(5000, 10))
    assert 300 < len(model.anchor_indices_) < 700


@pytest.mark.parametrize("others", [1, 20])
def test_a_cell_of_few_rows_guesses_no_edge_to_another_layer(others):
    """Two layers, hinged at a corner, each with a cell of one row far from that."""
    layer = np.indices((12, 12, 1)).reshape(3, -1).T
    anchors = EuclideanPoints(np.vstack([layer, layer + np.array([0, 0, 1.6])]))
    sure = np.vstack([np.argwhere(np.triu(squareform(pdist(anchors.rows)) == 1)), [0, 144]])
    population, none = np.where(np.arange(288) % 144 == 117, 1, others), sure[:0]
    witnesses = Witnesses(sure, none, none, none, population, np.bincount(sure.ravel()))
    near = Search().neighbors(anchors, 12)
    assert 261 in near.indices[117]
    assert [117, 261] not in witnesses.graph(anchors, near).edges.tolist()


def fit_in_mode(mode, X, n_landmarks):
    if mode == "graph":
        return LandmarkSDE(n_landmarks=n_landmarks).fit(X, neighbors=kneighbors_graph(X, 10))
    return (IncrementalSDE if mode == "stream" else LandmarkSDE)(n_landmarks=n_landmarks).fit(X)


@pytest.mark.parametrize("mode", ["rows", "graph", "stream"])
def test_few_landmarks_bring_no_step_in_quality(mode):
    digits = load_digits().data[:600]
    usual = fit_in_mode(mode, digits, 60).quality_.recall
    for seed, n_landmarks in enumerate([3, 6, 12]):
        assert fit_in_mode(mode, digits, n_landmarks).quality_.recall > usual - 0.03
        X, truth = datasets.make_swiss_roll(1000, random_state=seed)
        sheet = fit_in_mode(mode, X, n_landmarks)
        assert not sheet.laid_out_ and procrustes_error(truth, sheet.embedding_) < 0.03


@pytest.mark.filterwarnings("ignore:.*Raise max_anchors")
@pytest.mark.parametrize("n", [60, 400])
def test_max_anchors_is_kept_to_or_refused(n):
    for X in roll(n), cloud(n), cloud(n, 2):
        model = LandmarkSDE(max_anchors=50).fit(X)
        assert len(model.anchor_indices_) <= 50 and len(model.embedding_) == n
    graph = kneighbors_graph(X, 10, mode="distance")
    with pytest.raises(ValueError, match="Leave max_anchors 'auto'"):
        LandmarkSDE(max_anchors=50).fit(X, neighbors=graph)
    with pytest.raises(ValueError, match="Leave max_anchors 'auto'"):
        LandmarkSDE(max_anchors=50, metric="precomputed").fit(graph)


@pytest.mark.parametrize("n_landmarks", ["auto", 150, 250])
def test_many_landmarks_of_a_small_sheet_get_the_patch_solver(n_landmarks):
    X, _ = datasets.make_swiss_roll(1000, random_state=0)
    assert LandmarkSDE(n_landmarks=n_landmarks).fit(X).solver_ == "patch"
