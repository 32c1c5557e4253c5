"""IncrementalSDE."""

import pickle
import warnings

import numpy as np
import pytest
import shapes
from scipy.linalg import orthogonal_procrustes
from scipy.ndimage import gaussian_filter1d
from sklearn.datasets import load_digits
from support import assert_same_shape, cloud, feed, roll, roll_truth

from lsde import SDE, IncrementalSDE, LandmarkSDE, datasets
from lsde.data.points import EuclideanPoints
from lsde.embed.layout.new_rows import new_ground
from lsde.graph.counts import CellCounts, three_nearest
from lsde.graph.spreading import thin
from lsde.graph.strays import without_strays
from lsde.graph.witness import Witnesses
from lsde.metrics import neighbor_recall, procrustes_error
from lsde.neighbors.search import Search, exact_neighbors
from lsde.stream import admission, mapping, schedule


def sheet(n, ordered=False, **options):
    X, truth = datasets.make_swiss_roll(n, random_state=4, **options)
    order = np.argsort(truth[:, 0]) if ordered else np.arange(n)
    return X[order], truth[order]


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.slow
def test_the_map_grows_in_a_stable_frame(ordered):
    X, truth = sheet(20_000, ordered, hole=True, n_noise_features=20)
    model = IncrementalSDE().partial_fit(X[:2000])
    for end in range(2500, 20_001, 500):
        before = model.transform(X[: end - 500 : 20])
        after = model.partial_fit(X[end - 500 : end]).transform(X[: end - 500 : 20])
        turn = orthogonal_procrustes(after - after.mean(axis=0), before - before.mean(axis=0))[0]
        np.testing.assert_allclose(turn, np.eye(2), atol=0.02)
        moved = np.sqrt(((after - before) ** 2).sum(axis=1).mean())
        assert model.drift_ == pytest.approx(moved, rel=0.5, abs=0.05)
        if end >= 10_000:
            assert procrustes_error(truth[: end - 500 : 20], after) < 0.02
    assert procrustes_error(truth, model.embedding_) < 0.01
    assert model.n_solves_ < 12
    assert model.intrinsic_dimension_ == 2


@pytest.mark.parametrize("batches", [8, [1, 2, 3, 5, 20, 21, 100, 300]])
@pytest.mark.slow
def test_small_batches_approach_the_batch_fit(batches):
    model = feed(IncrementalSDE(), roll(400), batches)
    assert procrustes_error(SDE().fit_transform(roll(400)), model.embedding_) < 0.05


def test_single_rows_extend_the_map_without_a_whole_solve():
    X, truth = sheet(2500, ordered=True)
    model = feed(IncrementalSDE().fit(X[:2350]), X[2350:], 150)
    assert model.n_solves_ == 1
    assert procrustes_error(truth, model.embedding_) < 0.015
    anchors = model.embedding_[model.anchor_indices_]
    np.testing.assert_allclose(
        model.eigenvalues_[:2], np.linalg.eigvalsh(np.cov(anchors.T) * (len(anchors) - 1))[::-1]
    )


def test_known_ground_changes_nothing():
    X = sheet(3000)[0]
    model = IncrementalSDE().fit(X)
    before, near = model.embedding_, X[model.anchor_indices_[:5]] + 0.01
    assert (model.distance_to_data(near) < model.cover_radius_).all()
    assert model.partial_fit(near).drift_ == 0
    np.testing.assert_array_equal(model.embedding_[:3000], before)


@pytest.mark.parametrize("gap", [3, 25])
@pytest.mark.slow
def test_separate_pieces_are_joined_by_later_rows(gap):
    X, truth = sheet(8000)
    side = np.digitize(truth[:, 0], [40, 40 + gap])
    order = np.concatenate([np.flatnonzero(side == part) for part in (0, 2, 1)])
    model = IncrementalSDE()
    for part in (0, 2, 1):
        feed(model, X[side == part], 3)
    assert procrustes_error(truth[order], model.embedding_) < 0.02


@pytest.mark.slow
def test_a_loop_closes():
    X, circle = datasets.make_trefoil(900, random_state=0)
    assert procrustes_error(circle, feed(IncrementalSDE(), X, 30).embedding_) < 0.05


def test_a_batch_with_no_old_neighbours():
    model = IncrementalSDE().fit(roll(100)).partial_fit(roll(100) + 1000)
    first, second = np.split(model.embedding_, 2)
    assert np.linalg.norm(first.mean(axis=0) - second.mean(axis=0)) > 1000


@pytest.mark.parametrize("k", [5, "auto"])
def test_refine_matches_the_exact_solve(k):
    X = sheet(600, n_noise_features=5)[0]
    model = feed(IncrementalSDE(n_neighbors=k, polish=False), X, 3).refine()
    exact = SDE(n_neighbors=k, polish=False).fit(X)
    assert model.certificate_.trace == pytest.approx(exact.certificate_.trace, rel=1e-6)
    assert model.certificate_.scope == "all"
    assert_same_shape(model.embedding_, exact.embedding_, 1e-6)
    assert model.partial_fit(X[:20] + 0.3).embedding_.shape == (620, 2)


@pytest.mark.slow
def test_refine_uses_landmarks_past_its_budget():
    model = IncrementalSDE().fit(roll(25_000)).refine()
    assert model.certificate_.scope == "landmarks"
    assert procrustes_error(roll_truth(25_000), model.embedding_) < 0.01


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.slow
def test_without_history_the_state_stays_bounded(robust):
    X, truth = sheet(40_000)
    model = feed(IncrementalSDE(keep_history=False, max_anchors=1000, robust=robust), X[:8000], 4)
    early = len(pickle.dumps(model))
    assert len(pickle.dumps(feed(model, X[8000:], 16))) < 1.3 * early
    assert procrustes_error(truth[model.kept_indices_], model.embedding_) < 0.02
    assert procrustes_error(truth, model.refine().transform(X)) < 0.02


def test_a_failed_batch_leaves_the_model_as_it_was(monkeypatch):
    model = IncrementalSDE().fit(roll(100))
    before = pickle.dumps(model)
    for bad in (np.full((3, 3), np.nan), np.ones((3, 4))):
        with pytest.raises(ValueError, match=r"NaN|features"):
            model.partial_fit(bad)

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(mapping, "align", interrupt)
    for call in (
        model.refine,
        lambda: model.partial_fit(roll(99, 1)),
    ):
        with pytest.raises(KeyboardInterrupt):
            call()
    monkeypatch.setattr(schedule, "is_due_a_solve", interrupt)  # a few rows start no solve
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(roll(3, 1))
    assert pickle.dumps(model) == before


def test_what_cannot_change_mid_stream_says_so():
    model = IncrementalSDE().fit(roll(50)).set_params(n_components=3)
    with pytest.raises(ValueError, match="n_components was 2"):
        model.partial_fit(roll(5, seed=1))
    assert model.fit(roll(20)).embedding_.shape == (20, 3)


@pytest.mark.parametrize(("keep_history", "scope"), [(True, "all"), (False, "landmarks")])
def test_the_certificate_claims_no_rows_that_were_dropped(keep_history, scope):
    model = IncrementalSDE(keep_history=keep_history, max_anchors=100).fit(roll(300))
    assert model.certificate_.scope == "landmarks"
    assert model.refine().certificate_.scope == scope
    assert model.partial_fit(roll(1, 1)).certificate_.scope == "landmarks"


def test_the_first_batch_settles_an_automatic_width():
    line = np.linspace([0, 0, 0], [1, 0, 0], 50)
    model = IncrementalSDE("auto").fit(line).partial_fit(np.random.default_rng(0).random((80, 3)))
    assert model.intrinsic_dimension_ >= 3
    assert model.embedding_.shape == model.refine().embedding_.shape == (130, 1)


def drifting(n, seed=0):
    X, flat = shapes.roll(n, n / 20, seed=seed)
    return X[np.argsort(flat[:, 0])], flat[np.argsort(flat[:, 0])]


def test_merging_anchors_at_the_cap_makes_no_shortcut():
    X, flat = drifting(16_000)
    model = feed(IncrementalSDE(keep_history=False, max_anchors=700), X, 8)
    assert len(model.anchor_indices_) <= 1.2 * 700
    assert procrustes_error(flat, model.transform(X)) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_long_strip_stays_straight_through_every_whole_solve(seed):
    (X, flat), model = drifting(40_000, seed), IncrementalSDE(keep_history=False)
    for batch in np.split(X, 10):
        model.partial_fit(batch)
        assert procrustes_error(flat[model.anchor_indices_], model.embedding_) < 0.008


def test_a_cap_that_is_too_small_warns():
    with pytest.warns(UserWarning, match="do not resolve.*Raise max_anchors"):
        feed(IncrementalSDE(max_anchors=150), shapes.roll(20_000, 400, 60)[0], 4)


@pytest.mark.parametrize("stray", [[1e4, 0, 0], [1e12, 0, 0], [0, 0, 60]])
def test_one_stray_row_does_no_harm(stray):
    X, flat = shapes.roll(3000)
    model = IncrementalSDE().fit(X[:1500]).partial_fit([stray]).partial_fit(X[1500:])
    assert model.certificate_.status == "optimal"
    assert procrustes_error(flat, model.transform(X)) < 0.02


@pytest.mark.parametrize(("seed", "far"), [(0, 1e4), (2, 1e4), (1, 1e12)])
def test_scattered_far_rows_do_not_gather_into_a_group(seed, far):
    X, flat = shapes.roll(4000, seed=seed)
    strays = far * np.random.default_rng(seed).normal(size=(10, 1, 3))
    model = IncrementalSDE(max_anchors=400)
    for batch, stray in zip(np.split(X, 10), strays):
        model.partial_fit(np.vstack([batch, stray]))
    assert procrustes_error(flat, model.transform(X)) < 0.02


def test_a_path_that_leaves_a_tight_cluster_in_long_steps_is_no_stray():
    idle, path = np.linspace(0, 0.01, 500), np.arange(1.0, 31)
    points = EuclideanPoints(np.append(idle, path)[:, None])
    kept = without_strays(points, exact_neighbors(points, np.arange(530), 10), np.zeros(530))
    assert np.isin(np.arange(505, 530), kept).all()


@pytest.mark.parametrize("sparse_first", [False, True])
def test_rows_on_thin_ground_are_taken_in_once_a_tenth_are_new(sparse_first):
    X, flat = shapes.roll(12_000)
    old, far = flat[:, 0] < 60, np.flatnonzero(abs(flat[:, 0] - 63) < 0.2)[:3]
    model, dense = IncrementalSDE(max_anchors=1000).fit(X[old][:6000]), X[old][6000:6700]
    drifts = [
        model.partial_fit(batch).drift_ for batch in [dense, X[far]][:: -1 if sparse_first else 1]
    ]
    assert drifts[0] == 0 < drifts[1]


def test_a_row_that_leads_from_dense_to_sparse_ground_is_no_stray():
    dense, sparse = np.linspace(0, 1, 30), 3 + 0.5 * np.arange(6)
    points = EuclideanPoints(np.concatenate([dense, [1.9], sparse, [100]])[:, None])
    near = exact_neighbors(points, np.arange(38), 4)
    np.testing.assert_array_equal(without_strays(points, near, np.zeros(38)), np.arange(37))


@pytest.mark.parametrize(("n", "dense"), [(2000, (38, 42)), (5000, (0, 9)), (20_000, (44.5, 89))])
@pytest.mark.slow
def test_a_step_in_density_unfolds_in_a_stream_and_in_a_batch(n, dense):
    X, flat = shapes.uneven_roll(n, 11, dense)
    assert procrustes_error(flat, LandmarkSDE().fit_transform(X)) < 0.02
    assert procrustes_error(flat, feed(IncrementalSDE(), X, 10).embedding_) < 0.03


@pytest.mark.parametrize("seed", [210, 212, 211])
def test_thin_ground_that_fills_slowly_ends_as_in_a_batch(seed):
    """The first rows there are strays, and the first solves join them wrongly."""
    X, flat = shapes.uneven_roll(10_000, seed)
    order = np.random.default_rng([seed, 9]).permutation(len(X))
    assert procrustes_error(flat[order], feed(IncrementalSDE(), X[order], 5).embedding_) < 0.02


def test_a_merge_spares_the_latest_strays_and_no_more():
    rng = np.random.default_rng(0)
    X = np.pad(rng.uniform(0, 20, (3000, 2)), ((0, 0), (0, 30)))
    X[np.arange(30) * 10 + 500, np.arange(30) + 2] = 15  # each along an axis of its own
    model = IncrementalSDE(max_anchors=200).fit(X[:200]).partial_fit(X[200:])
    spared = model.anchor_indices_[X[model.anchor_indices_, 2:].any(axis=1)]
    np.testing.assert_array_equal(spared, np.arange(20, 30) * 10 + 500)


@pytest.mark.parametrize("seed", range(3))
def test_a_new_anchor_among_full_cells_is_no_separate_part(seed):
    rows = EuclideanPoints(np.random.default_rng(seed).uniform(0, 20, (20_000, 2)))
    anchors = rows.take(thin(rows, 200, 0.0))
    counts = CellCounts.of_rows(201, three_nearest(anchors, rows.rows))
    anchors = anchors.extend(np.array([[10.0, 10.0]]))
    near = exact_neighbors(anchors, np.arange(201), 10)
    graph = Witnesses.of(anchors, counts).graph(anchors, near)
    assert not graph.parts.any()
    assert (graph.edges == 200).sum() >= 3


@pytest.mark.parametrize("keep_history", [False, True])
def test_a_window_forgets_old_ground_in_bounded_memory(keep_history):
    X, flat = drifting(3200)
    model = feed(IncrementalSDE(window=800, keep_history=keep_history), X[:1600], 4)
    early = len(pickle.dumps(model))
    assert len(pickle.dumps(feed(model, X[1600:], 4))) < 1.3 * early
    assert model.kept_indices_.min() >= 2400
    assert procrustes_error(flat[model.kept_indices_], model.embedding_) < 0.02
    assert model.distance_to_data(X[:100]).min() > 10


@pytest.mark.slow
def test_each_warning_comes_once():
    X = np.vstack([roll(150, seed) + 100 * (seed % 3) for seed in range(9)])
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = feed(IncrementalSDE(n_landmarks=60), X, 9)
    assert model.n_solves_ > 3
    assert [warning.category.__name__ for warning in caught] == ["DisconnectedGraphWarning"]


@pytest.mark.slow
def test_real_rows_in_order_keep_their_neighbours_as_in_a_batch(real):
    X = real("uw_wifi")["X"]
    assert feed(IncrementalSDE(), X, 8).quality_.recall > 0.9 * LandmarkSDE().fit(X).quality_.recall


@pytest.mark.parametrize("batches", [1, 3, 12])
def test_merging_cells_counts_no_row_twice(batches):
    X, _ = drifting(1200)
    with warnings.catch_warnings(action="ignore"):  # the cap may be too small
        model = feed(IncrementalSDE(max_anchors=150), X, batches)
    counted = model._state.cover.cells.counted().counts.population.sum() + len(
        model.anchor_indices_
    )
    assert 0.5 * len(X) < counted <= len(X)


def test_steady_clutter_is_not_taken_for_new_ground(monkeypatch):
    X, _ = datasets.contaminate(sheet(6000, False)[0], "uniform", 0.05, random_state=0)
    model, screenings = IncrementalSDE(robust=True, n_landmarks=60).fit(X[:2000]), []
    screen = admission.screen_among_themselves
    monkeypatch.setattr(
        admission, "screen_among_themselves", lambda *given: screenings.append(1) or screen(*given)
    )
    feed(model, X[2000:], 4)
    assert len(screenings) <= 2  # once each time that the latest rows have all changed


def test_an_idle_sensor_does_not_bar_new_ground():
    X, flat = drifting(1600)
    model = IncrementalSDE(robust=True, n_landmarks=60).fit(X[:800])
    for batch in np.split(X[800:], 4):
        model.partial_fit(np.vstack([X[:1].repeat(1400, axis=0), batch]))
    assert np.mean(model.score_samples(X[800:]) < -1) < 0.05
    assert procrustes_error(flat, model.transform(X)) < 0.05


def clusters(n):
    return np.random.default_rng(0).permutation(shapes.clusters(n, seed=1)[0])


@pytest.mark.parametrize(
    ("options", "most"),
    [({}, 0.05), ({"window": 3000, "keep_history": False, "max_anchors": 1500}, 0.07)],
)
def test_an_unchanging_distribution_gives_a_map_that_settles(options, most):
    """Unseen rows move more under a window, which replaces the anchors around them."""
    X, model = clusters(6300), IncrementalSDE(n_landmarks=60, **options)
    steps = [(model.partial_fit(b).transform(X[:300]), model.drift_) for b in np.split(X[300:], 20)]
    maps, drifts = map(np.array, zip(*steps))
    spreads = np.linalg.norm(maps[8:].std(axis=1), axis=1)
    assert drifts[8:].max() < 0.04 * spreads.min()
    assert spreads.max() < 1.2 * spreads.min()
    assert (
        np.linalg.norm(np.diff(maps[8:], axis=0), axis=2).mean(axis=1).max() < most * spreads.min()
    )


def test_every_kept_row_is_laid_out_whatever_the_cap_and_the_batch_size():
    X = load_digits().data[:1200]
    batch = LandmarkSDE(n_landmarks=60).fit(X).quality_.recall
    for batches in 3, 240:
        model = feed(IncrementalSDE(max_anchors=300, n_landmarks=60), X, batches)
        assert len(model.anchor_indices_) <= 1.2 * 300
        assert neighbor_recall(X, model.embedding_) > 0.85 * batch
        np.testing.assert_allclose(model.transform(X), model.embedding_, atol=1e-8)


def test_classes_that_arrive_in_turn_get_their_own_ground():
    X, y = load_digits(return_X_y=True)
    model = feed(IncrementalSDE(n_landmarks=60), X := X[np.argsort(y, kind="stable")], 18)
    batch = LandmarkSDE(n_landmarks=60).fit(X).quality_.recall
    assert neighbor_recall(X, model.embedding_) > 0.9 * batch


@pytest.mark.parametrize("seed", range(2))
def test_a_path_onto_new_ground_is_drawn_in_one_piece(seed):
    rng, X = np.random.default_rng(seed), load_digits().data[:1200]
    speed = gaussian_filter1d(rng.normal(size=(250, 64)), 15, axis=0)
    path = X[0] + (3 * speed / np.linalg.norm(speed, axis=1, keepdims=True)).cumsum(axis=0)
    model = IncrementalSDE(n_landmarks=60).fit(X).partial_fit(path)
    steps = np.linalg.norm(np.diff(model.embedding_[1220:], axis=0), axis=1)
    assert model.n_solves_ == 1
    assert steps.max() < 15 * np.median(steps)
    assert neighbor_recall(path, model.embedding_[1200:]) > 0.8


@pytest.mark.parametrize("faint", [0, 1e-7, 1])
def test_a_separate_class_lies_at_about_its_distance(faint):
    X = np.random.default_rng(0).normal(size=(1120, 8)) * [*[1] * 7, faint]
    X[1000:, 7] += 10
    Y = IncrementalSDE(n_landmarks=40).fit(X[:1000]).partial_fit(X[1000:]).embedding_
    assert 7 < np.linalg.norm(Y[1000:].mean(axis=0) - Y[:1000].mean(axis=0)) < 20


@pytest.mark.parametrize("robust", [False, True])
def test_a_window_may_fill_with_copies(robust):
    X, model = cloud(250, 8), IncrementalSDE(window=100, robust=robust)
    for batch in np.vstack([X[:100]] * 2), X[100:112], X[112:113].repeat(100, axis=0), X[150:]:
        assert np.isfinite(model.partial_fit(batch).embedding_).all()
    assert neighbor_recall(X[150:], model.embedding_) > 0.3


def test_new_ground_is_the_share_of_new_rows_that_lie_apart():
    X, new = cloud(3000), np.arange(3000) >= 2100
    for apart in 0, 900:
        moved = EuclideanPoints(X + 100 * (np.arange(3000) >= 3000 - apart)[:, None])
        share = new_ground(Search().neighbors(moved, 10), new)
        assert share == pytest.approx(apart / 3000, abs=0.01)


def test_repeated_rows_join_their_originals_in_a_layout():
    X = load_digits().data[:900]
    model = IncrementalSDE(n_landmarks=40).fit(X)
    model.partial_fit(np.vstack([X[:60], X[60:120] + 1e-9, X[120:180] + 1, X[120:180] + 1]))
    Y = model.embedding_
    assert model.n_solves_ == 1
    np.testing.assert_allclose(Y[900:1020], Y[:120], atol=1e-5)
    np.testing.assert_allclose(Y[1020:1080], Y[1080:], atol=1e-5)


def test_solves_and_updates_come_ever_more_rarely():
    X, model, moved = clusters(4000), IncrementalSDE(n_landmarks=40), []
    for rows in np.split(X, 200):
        moved.append(model.partial_fit(rows).drift_ > 0)
    assert model.n_solves_ <= 2 + np.log2(200)
    assert 0 < sum(moved[100:]) <= np.log(2) / np.log(1.05)


def test_a_robust_stream_does_not_mind_the_size_of_its_batches():
    X, flat = shapes.roll(200, 40)
    for batches in 4, [*range(1, 40), *range(40, 200, 4)]:
        model = feed(IncrementalSDE(robust=True), X, batches)
        assert model.inlier_mask_.mean() > 0.95
        assert procrustes_error(flat, model.embedding_) < 0.05


def test_neighbours_are_kept_up_as_rows_arrive():
    points, search = EuclideanPoints(clusters(500)), Search()
    before, true = search.neighbors(points.take(np.arange(400)), 8), search.neighbors(points, 8)
    found = search.extended(points, before)
    np.testing.assert_array_equal(found.indices[400:], true.indices[400:])
    own = np.arange(500)[:, None]
    np.testing.assert_allclose(found.distances, points.between(own, found.indices))
    mutual = (true.indices[true.indices] == own[:, :, None]).any(axis=2)
    assert (true.indices[:, :, None] == found.indices[:, None]).any(axis=2)[mutual].all()


@pytest.mark.parametrize("digit", [3, 5, 8])
def test_a_new_class_in_a_window_gets_its_own_ground_without_a_solve(digit):
    X, y = load_digits(return_X_y=True)
    old, new = X[y != digit][:900], X[y == digit][:150]
    model = IncrementalSDE(window=900, n_landmarks=30).fit(old).partial_fit(new)
    assert model.n_solves_ == 1
    assert model.anchor_indices_.min() >= model.kept_indices_.min()
    assert not model.distance_to_data(new).any()
    nearest = Search().neighbors(EuclideanPoints(model.embedding_), 10).indices
    assert np.mean(nearest[-150:] >= 750) > 0.8


@pytest.mark.parametrize("old", [900, 300])
def test_a_separate_part_in_many_dimensions_brings_a_solve_and_is_then_known(old):
    X = clusters(old + 260)
    model = IncrementalSDE(window=old, n_landmarks=30).fit(X[:old]).partial_fit(X[old:] + 50)
    assert model.n_solves_ == 2
    assert model.anchor_indices_.min() >= model.kept_indices_.min()
    assert not model.distance_to_data(X[old:] + 50).any()
    assert np.mean(model.score_samples(X[old:] + 50) < -1) < 0.1


@pytest.mark.parametrize("seed", [7, 8])
def test_merged_anchors_leave_no_cracks_on_ground_that_is_not_visited_again(seed):
    X, flat = datasets.make_swiss_roll(100_000, n_noise_features=20, random_state=seed)
    first = np.argsort(flat[:, 0])[:16_000]
    model = feed(IncrementalSDE(), X[first], 16)
    assert procrustes_error(flat[first], model.embedding_) < 0.006


def test_listing_a_model_s_attributes_works_none_of_them_out(monkeypatch):
    model = IncrementalSDE()
    assert "embedding_" not in dir(model) and "partial_fit" in dir(model)
    model.fit(roll(100))
    monkeypatch.setattr("lsde.place.fitted_map.FittedMap.place", lambda *_: pytest.fail("placed"))
    assert {"embedding_", "quality_"} <= {*dir(model)} and "inlier_mask_" not in dir(model)
