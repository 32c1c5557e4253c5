"""IncrementalSDE, through its public names: bounds on its error, its movement and its work."""

import pickle
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import shapes
from scipy.linalg import orthogonal_procrustes
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from support import assert_same_shape, cloud, feed, roll, roll_truth

import lsde
from lsde import SDE, DisconnectedGraphWarning, IncrementalSDE, LandmarkSDE, datasets
from lsde.metrics import neighbor_recall, procrustes_error

several_seeds = pytest.mark.parametrize("seed", range(3))


def sheet(n, ordered=False, seed=4, **options):
    X, truth = datasets.make_swiss_roll(n, random_state=seed, **options)
    order = np.argsort(truth[:, 0]) if ordered else np.arange(n)
    return X[order], truth[order]


class Course(NamedTuple):
    """What some batches did to a stream. Work is in passes over the rows that it ends with."""

    movement: float  # the most that old rows moved in a batch, in the mean, over the map's radius
    reworked: float  # the rows held, summed over the batches that changed the map
    solved: float  # the same sum, over the batches that brought a new certificate


def follow(model, batches):
    """Feed a fitted stream that keeps its history, and return the Course that it took."""
    movement = reworked = solved = 0
    for batch in batches:
        before, kept, solves = model.embedding_, model.kept_indices_, model.n_solves_
        after = model.partial_fit(batch).embedding_
        _, old, new = np.intersect1d(kept, model.kept_indices_, return_indices=True)
        steps = np.linalg.norm(after[new] - before[old], axis=1)
        movement = max(movement, steps.mean() / np.sqrt(before.var(axis=0).sum()))
        reworked += len(after) * (model.drift_ > 0 or model.n_solves_ > solves)
        solved += len(after) * (model.n_solves_ - solves)
    return Course(movement, reworked / len(after), solved / len(after))


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.slow
def test_the_map_grows_in_a_stable_frame(ordered):
    X, truth = sheet(20_000, ordered, hole=True, n_noise_features=20)
    model, solved = IncrementalSDE().partial_fit(X[:2000]), 0
    for end in range(2500, 20_001, 500):
        before = model.transform(X[: end - 500 : 20])
        solves = model.n_solves_
        after = model.partial_fit(X[end - 500 : end]).transform(X[: end - 500 : 20])
        solved += end * (model.n_solves_ - solves)
        turn = orthogonal_procrustes(after - after.mean(axis=0), before - before.mean(axis=0))[0]
        np.testing.assert_allclose(turn, np.eye(2), atol=0.02)
        moved = np.sqrt(((after - before) ** 2).sum(axis=1).mean())
        assert model.drift_ == pytest.approx(moved, rel=0.5, abs=0.05)
        if end >= 10_000:
            assert procrustes_error(truth[: end - 500 : 20], after) < 0.02
    assert procrustes_error(truth, model.embedding_) < 0.01
    assert ordered or solved <= 3 * len(X)  # in order, each batch reaches new ground
    assert model.intrinsic_dimension_ == 2


@pytest.mark.parametrize("batches", [8, [1, 2, 3, 5, 20, 21, 100, 300]])
@pytest.mark.slow
def test_small_batches_approach_the_batch_fit(batches):
    model = feed(IncrementalSDE(), roll(400), batches)
    assert procrustes_error(SDE().fit_transform(roll(400)), model.embedding_) < 0.05


@several_seeds
def test_single_rows_extend_the_map_for_little_work(seed):
    X, truth = sheet(1000, ordered=True, seed=seed)
    model = IncrementalSDE().fit(X[:940])
    course = follow(model, X[940:, None])
    assert course.solved <= 4  # once for each ring of anchors that the sheet grows by
    assert course.movement < 0.02
    assert procrustes_error(truth, model.embedding_) < 0.015
    spectrum = np.linalg.eigvalsh(model.kernel())[::-1]
    np.testing.assert_allclose(model.eigenvalues_[:2], spectrum[:2], rtol=1e-6)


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


def calls_in(action, model, interrupt_at=None):
    """Count the calls of lsde's numerical code that ``action(model)`` makes. Ctrl-C ends one."""
    package, count = Path(lsde.__file__).parent, 0
    plumbing = str(package / "estimators"), str(package / "runtime")

    def watch(frame, event, _):
        nonlocal count
        file = frame.f_code.co_filename
        if event == "call" and file.startswith(str(package)) and not file.startswith(plumbing):
            count += 1
            if count == interrupt_at:
                raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        action(model)
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize(
    "action",
    [
        lambda model: model.refine(),
        lambda model: model.partial_fit(roll(99, 1)),
        lambda model: model.partial_fit(roll(3, 1)),
    ],
    ids=["refine", "a large batch", "a small batch"],
)
def test_an_interrupted_call_leaves_the_model_as_it_was(action):
    fitted = pickle.dumps(IncrementalSDE().fit(roll(100)))
    action(pickle.loads(fitted))  # so that no import or compilation is counted
    calls = calls_in(action, pickle.loads(fitted))
    for share in 0.2, 0.6, 0.95:
        model = pickle.loads(fitted)
        before = pickle.dumps(model)
        with pytest.raises(KeyboardInterrupt):
            calls_in(action, model, int(share * calls))
        assert pickle.dumps(model) == before


def test_a_bad_batch_leaves_the_model_as_it_was():
    model = IncrementalSDE().fit(roll(100))
    before = pickle.dumps(model)
    for bad in (np.full((3, 3), np.nan), np.ones((3, 4))):
        with pytest.raises(ValueError, match=r"NaN|features"):
            model.partial_fit(bad)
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


def test_thinning_the_reservoir_makes_no_shortcut():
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


@pytest.mark.parametrize(
    ("seed", "far"), [(0, 1e4), pytest.param(1, 1e12, marks=pytest.mark.slow), (2, 1e4)]
)
def test_scattered_far_rows_do_not_gather_into_a_group(seed, far):
    X, flat = shapes.roll(4000, seed=seed)
    strays = far * np.random.default_rng(seed).normal(size=(10, 1, 3))
    model = IncrementalSDE(max_anchors=400)
    for batch, stray in zip(np.split(X, 10), strays):
        model.partial_fit(np.vstack([batch, stray]))
    assert procrustes_error(flat, model.transform(X)) < 0.02


@pytest.mark.slow
def test_a_few_rows_past_the_rim_get_their_places_and_move_nothing():
    """In about one draw in four they are taken for strays, and drawn among the known rows."""
    misplacements = []
    for seed in range(5):
        X, flat = shapes.roll(6000, seed=seed)
        known = np.flatnonzero(flat[:, 0] < 60)
        scouts = np.argsort(np.linalg.norm(flat - [63, 10], axis=1))[:5]
        batches = [X[scouts], X[known[3000:3400]]]
        model = IncrementalSDE(max_anchors=1000).fit(X[known[:3000]])
        assert follow(model, batches if seed % 2 else batches[::-1]).movement < 0.02
        found, true = (cdist(Y[scouts], Y[known[:100]]) for Y in (model.transform(X), flat))
        misplacements.append(np.median(np.abs(found - true).max(axis=1)))
    assert np.median(misplacements) < 1


@pytest.mark.parametrize(("n", "dense"), [(2000, (38, 42)), (5000, (0, 9)), (20_000, (44.5, 89))])
@pytest.mark.slow
def test_a_step_in_density_unfolds_in_a_stream_and_in_a_batch(n, dense):
    X, flat = shapes.uneven_roll(n, 11, dense)
    assert procrustes_error(flat, LandmarkSDE().fit_transform(X)) < 0.02
    assert procrustes_error(flat, feed(IncrementalSDE(), X, 10).embedding_) < 0.03


@several_seeds
@pytest.mark.slow
def test_thin_ground_that_fills_slowly_ends_as_in_a_batch(seed):
    """The first rows there are strays, and the first solves join them wrongly."""
    X, flat = shapes.uneven_roll(10_000, seed)
    order = np.random.default_rng([seed, 9]).permutation(len(X))
    assert procrustes_error(flat[order], feed(IncrementalSDE(), X[order], 5).embedding_) < 0.02


@several_seeds
def test_strays_do_not_crowd_a_sheet_out_of_its_anchors(seed):
    rng = np.random.default_rng(seed)
    X = np.pad(rng.uniform(0, 20, (3000, 2)), ((0, 0), (0, 30)))
    strays = rng.choice(np.arange(200, 3000), 30, replace=False)
    X[strays, np.arange(30) + 2] = 15  # each along an axis of its own
    model = IncrementalSDE(max_anchors=200, keep_history=False, robust=True)
    model.fit(X[:200]).partial_fit(X[200:])
    assert len(model.anchor_indices_) <= 1.2 * 200
    assert np.isin(model.anchor_indices_, strays).mean() < 0.1
    sheet_rows = np.delete(np.arange(3000), strays)
    assert procrustes_error(X[sheet_rows, :2], model.transform(X[sheet_rows])) < 0.02


@several_seeds
def test_rows_in_a_small_hole_of_a_dense_sheet_are_no_separate_part(seed):
    X, flat = shapes.roll(8000, 30, seed=seed)
    inside = np.linalg.norm(flat - [15, 10], axis=1) < 2.5
    model = IncrementalSDE(max_anchors=200).fit(X[~inside])
    with warnings.catch_warnings(action="error", category=DisconnectedGraphWarning):
        model.partial_fit(X[inside][:2]).partial_fit(X[~inside][:2000] + 0.01)
    assert procrustes_error(flat, model.transform(X)) < 0.02


@pytest.mark.parametrize("keep_history", [False, pytest.param(True, marks=pytest.mark.slow)])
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
        feed(IncrementalSDE(n_landmarks=60), X, 9).refine()
    assert [warning.category.__name__ for warning in caught] == ["DisconnectedGraphWarning"]


@pytest.mark.slow
def test_real_rows_in_order_keep_their_neighbours_as_in_a_batch(real):
    X = real("uw_wifi")["X"]
    assert feed(IncrementalSDE(), X, 8).quality_.recall > 0.9 * LandmarkSDE().fit(X).quality_.recall


@pytest.mark.parametrize(("seed", "batches"), list(enumerate([1, 3, 12])))
def test_a_tight_cap_gives_the_same_sheet_in_any_number_of_batches(seed, batches):
    X, flat = drifting(1200, seed)
    with warnings.catch_warnings(action="ignore"):  # the cap may be too small
        model = feed(IncrementalSDE(max_anchors=150), X, batches)
    assert len(model.anchor_indices_) <= 1.2 * 150
    assert procrustes_error(flat, model.embedding_) < 0.05


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_steady_clutter_is_not_taken_for_new_ground(seed):
    clean, truth = sheet(1500, seed=seed)
    X, inlier = datasets.contaminate(clean, "uniform", 0.05, random_state=seed)
    model = IncrementalSDE(robust=True, n_landmarks=60).fit(X[:1100])
    course = follow(model, np.split(X[1100:], 2))
    assert course.movement < 0.05
    assert inlier[model.anchor_indices_].mean() > 0.97
    assert procrustes_error(truth[inlier], model.embedding_[inlier]) < 0.05


@pytest.mark.slow
def test_an_idle_sensor_does_not_bar_new_ground():
    X, flat = drifting(1600)
    model = IncrementalSDE(robust=True, n_landmarks=60).fit(X[:800])
    for batch in np.split(X[800:], 4):
        model.partial_fit(np.vstack([X[:1].repeat(1400, axis=0), batch]))
    assert np.mean(model.score_samples(X[800:]) < -1) < 0.05
    assert procrustes_error(flat, model.transform(X)) < 0.05


def clusters(n, seed=1):
    return np.random.default_rng(seed).permutation(shapes.clusters(n, seed=seed)[0])


@pytest.mark.parametrize(
    ("options", "most"),
    [({}, 0.05), ({"window": 3000, "keep_history": False, "max_anchors": 1500}, 0.08)],
)
@pytest.mark.slow
def test_an_unchanging_distribution_gives_a_map_that_settles(options, most):
    """Unseen rows move more under a window, which replaces the anchors around them."""
    movements = []
    for seed in range(3):
        unseen, early, late = np.split(clusters(6300, seed), [300, 3000])
        model = feed(IncrementalSDE(n_landmarks=60, **options), early, 3)
        maps, drifts = [model.transform(unseen)], []
        for batch in np.split(late, 11):
            maps.append(model.partial_fit(batch).transform(unseen))
            drifts.append(model.drift_)
        spreads = np.linalg.norm(np.std(maps, axis=1), axis=1)
        assert max(drifts) < 0.08 * spreads.min()
        assert spreads.max() < 1.2 * spreads.min()
        steps = np.linalg.norm(np.diff(maps, axis=0), axis=2).mean(axis=1)
        movements.append(steps.max() / spreads.min())
    assert np.median(movements) < most


def test_every_kept_row_is_laid_out_whatever_the_cap_and_the_batch_size():
    X = load_digits().data[:1200]
    batch = LandmarkSDE(n_landmarks=60).fit(X).quality_.recall
    for batches in 3, 240:
        model = feed(IncrementalSDE(max_anchors=300, n_landmarks=60), X, batches)
        assert len(model.anchor_indices_) > 0.9 * len(X)
        assert neighbor_recall(X, model.embedding_) > 0.85 * batch
        np.testing.assert_allclose(model.transform(X), model.embedding_, atol=1e-8)


def test_classes_that_arrive_in_turn_get_their_own_ground():
    X, y = load_digits(return_X_y=True)
    model = feed(IncrementalSDE(n_landmarks=60), X := X[np.argsort(y, kind="stable")], 18)
    batch = LandmarkSDE(n_landmarks=60).fit(X).quality_.recall
    assert neighbor_recall(X, model.embedding_) > 0.9 * batch


def test_a_path_onto_new_ground_is_drawn_in_one_piece():
    X = load_digits().data[:1200]
    fitted, longest_steps = pickle.dumps(IncrementalSDE(n_landmarks=60).fit(X)), []
    for seed in range(5):
        speed = gaussian_filter1d(np.random.default_rng(seed).normal(size=(250, 64)), 15, axis=0)
        path = X[0] + (3 * speed / np.linalg.norm(speed, axis=1, keepdims=True)).cumsum(axis=0)
        model = pickle.loads(fitted)
        assert follow(model, [path]).movement < 0.15
        assert neighbor_recall(path, model.embedding_[1200:]) > 0.8
        steps = np.linalg.norm(np.diff(model.embedding_[1220:], axis=0), axis=1)
        longest_steps.append(steps.max() / np.median(steps))
    assert np.median(longest_steps) < 15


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


def test_repeated_rows_join_their_originals_in_a_layout():
    X = load_digits().data[:900]
    model = IncrementalSDE(n_landmarks=40).fit(X)
    repeats = np.vstack([X[:60], X[60:120] + 1e-9, X[120:180] + 1, X[120:180] + 1])
    assert follow(model, [repeats]).movement < 0.06
    Y = model.embedding_
    np.testing.assert_allclose(Y[900:1020], Y[:120], atol=1e-5)
    np.testing.assert_allclose(Y[1020:1080], Y[1080:], atol=1e-5)


@several_seeds
def test_the_work_of_many_small_batches_is_linear_in_the_rows(seed):
    """Reworking the map at each twentieth of growth takes 11 passes to double the rows.

    Doing so at each of these batches would take 38, and solving at each tenth takes 6.
    """
    X = clusters(2000, seed)
    course = follow(IncrementalSDE(n_landmarks=40).fit(X[:1000]), np.split(X[1000:], 50))
    assert 0 < course.reworked <= 11
    assert course.solved <= 6
    assert course.movement < 0.06


@pytest.mark.slow
def test_a_robust_stream_does_not_mind_the_size_of_its_batches():
    X, flat = shapes.roll(200, 40)
    for batches in 4, [*range(1, 40), *range(40, 200, 4)]:
        model = feed(IncrementalSDE(robust=True), X, batches)
        assert model.inlier_mask_.mean() > 0.95
        assert procrustes_error(flat, model.embedding_) < 0.05


@pytest.mark.parametrize("digit", [0, 1, 3, 5, 8, 9])
def test_a_new_class_in_a_window_is_drawn_apart_while_the_others_stay(digit):
    X, y = load_digits(return_X_y=True)
    old, new = X[y != digit][:900], X[y == digit][:150]
    model = IncrementalSDE(window=900, n_landmarks=30).fit(old)
    assert follow(model, [new]).movement < 0.15
    assert model.anchor_indices_.min() >= model.kept_indices_.min()
    assert not model.distance_to_data(new).any()
    nearest = cKDTree(Y := model.embedding_).query(Y[-150:], 11)[1][:, 1:]
    assert np.mean(nearest >= 750) > 0.8


@pytest.mark.parametrize("window", [900, 300])
def test_a_separate_part_in_many_dimensions_is_drawn_apart_and_is_then_known(window):
    flagged = []
    for seed in range(3):
        old, new = np.split(clusters(window + 260, seed), [window])
        model = IncrementalSDE(window=window, n_landmarks=30).fit(old).partial_fit(new := new + 50)
        assert model.anchor_indices_.min() >= model.kept_indices_.min()
        assert not model.distance_to_data(new).any()
        nearest = cKDTree(Y := model.embedding_).query(Y[-260:], 11)[1]
        assert np.mean(nearest >= window - 260) > 0.95
        flagged.append(np.mean(model.score_samples(new) < -1))
    assert np.median(flagged) < 0.1


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_no_cracks_open_on_ground_that_is_not_visited_again(seed):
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
