"""The gauntlet's shapes are what their truth says, are fair, and repeat with their seed."""

from functools import cache
from pathlib import Path

import gauntlet
import isomap
import manifolds
import numpy as np
import pytest
import random_shapes
import scoreboard
import textbook_shapes
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn.manifold import Isomap
from support import assert_same_shape

from lsde.metrics import procrustes_error

FAMILIES = manifolds.sheet, manifolds.cone, manifolds.curve, manifolds.loop


@pytest.mark.parametrize("family", FAMILIES)
def test_short_steps_are_as_long_on_the_manifold_as_in_its_truth(family):
    for seed in range(20):
        manifold = family(rng := np.random.default_rng(seed))
        starts = rng.uniform(1e-4, 1 - 1e-4, (200, manifold.dimension))
        ends = starts + rng.uniform(-1e-5, 1e-5, starts.shape)
        bent, flat = (
            np.linalg.norm(view(ends) - view(starts), axis=1)
            for view in (manifold.bent, manifold.flat)
        )
        np.testing.assert_allclose(bent, flat, rtol=5e-3, err_msg=manifold.description)


@cache
def drawn(name, seed):
    shape = gauntlet.RANDOM[name]
    return shape.make.draw(shape.exact_rows, seed)


def test_a_seed_gives_the_shapes_that_it_gave_for_the_baseline():
    baseline = scoreboard.load(Path(gauntlet.__file__).with_name("gauntlet-0.4.0.jsonl"))
    for name in gauntlet.RANDOM:
        assert gauntlet.checksum(drawn(name, 1).X) == baseline[name, "SDE", 1].checksum


def test_each_seed_and_each_number_gives_another_shape():
    draws = [drawn(name, 1) for name in gauntlet.RANDOM] + [drawn("random curve 1", 2)]
    assert len({draw.description for draw in draws}) == len(draws)
    assert len({draw.X.shape for draw in draws}) > len(draws) / 2


@pytest.mark.parametrize("name", gauntlet.RANDOM)
def test_a_method_that_knew_the_manifold_would_pass_and_noise_would_not(name):
    """Each row goes to the nearest point without noise, which a crossing would put far away."""
    X, truth, manifold, chart, _ = drawn(name, 1)
    clean, bound = manifold.bent(chart), gauntlet.RANDOM[name].bound
    nearest = cKDTree(clean).query(X[:, : clean.shape[1]])[1]
    assert procrustes_error(truth, truth[nearest]) < 0.7 * bound
    assert procrustes_error(truth, np.random.default_rng(0).permutation(truth)) > bound
    across, near = cKDTree(clean).query(clean, 5)
    along = np.linalg.norm(truth[near] - truth[:, None], axis=2)
    assert (along <= 1.5 * across).all()


def test_the_clearance_is_the_gap_between_layers():
    def manifold(bent):
        return manifolds.Manifold("", 1, lambda chart: chart, bent)

    chart = np.linspace(0, 1, 800)[:, None]
    angle = np.linspace(1.5 * np.pi, 6 * np.pi, 4000)[:, None]
    spiral, length = manifolds.by_arc_length(angle * np.hstack([np.cos(angle), np.sin(angle)]))
    rolled = manifold(lambda chart: spiral(length * chart[:, 0]) / length)
    assert random_shapes.clearance(rolled, chart) * length == pytest.approx(2 * np.pi, rel=0.02)
    assert random_shapes.clearance(manifold(lambda chart: chart), chart) == np.inf


def test_too_few_rows_for_a_fair_shape_are_refused(monkeypatch):
    monkeypatch.setattr(random_shapes, "ATTEMPTS", 3)
    with pytest.raises(ValueError, match="too few for a fair loop"):
        random_shapes.draw(manifolds.loop, 10, 0)


@pytest.mark.parametrize(
    "make", [textbook_shapes.s_curve, textbook_shapes.swiss_roll, textbook_shapes.plane_spiral]
)
def test_textbook_shapes_keep_their_lengths(make):
    X, truth = make(2000, 0)
    across, near = cKDTree(X).query(X, [2])
    np.testing.assert_allclose(
        np.linalg.norm(truth[near[:, 0]] - truth, axis=1), across[:, 0], 0.01
    )


@pytest.mark.parametrize("make", [textbook_shapes.s_curve, textbook_shapes.swiss_roll])
def test_noise_moves_the_rows_and_not_their_truth(make):
    (clean, truth), (noisy, same_truth) = make(2000, 0), make(2000, 0, noise=0.3)
    np.testing.assert_array_equal(same_truth, truth)
    np.testing.assert_allclose((noisy - clean).std(axis=0), 0.3, rtol=0.1)


def test_landmark_isomap_is_that_of_scikit_learn():
    X, truth = textbook_shapes.s_curve(400, 0, noise=0.05)
    graph = dict(zip(isomap.NEIGHBORS, isomap.neighbor_graphs(X, "euclidean")))[10]
    full = Isomap(n_neighbors=10).fit_transform(X)
    assert_same_shape(isomap.landmark_isomap(graph, 2, n_landmarks=400), full, 1e-6)
    error = procrustes_error(truth, isomap.landmark_isomap(graph, 2))
    assert error == pytest.approx(procrustes_error(truth, full), rel=0.15)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_isomap_joins_the_parts_of_a_curve_with_gaps(metric):
    X, truth = textbook_shapes.plane_spiral(600, 0)
    kept = truth[:, 0] % 30 > 3
    X, truth = X[kept], truth[kept]
    data = cdist(X, X) if metric == "precomputed" else X
    assert isomap.least_error(data, metric, 1, lambda Y: procrustes_error(truth, Y)) < 0.01
