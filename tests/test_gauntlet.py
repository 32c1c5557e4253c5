"""A seeded slice of benchmarks/gauntlet.py. The whole of it judges a change of method."""

import gauntlet
import numpy as np
import pytest

from lsde import SDE, LandmarkSDE

SLICE = {
    "SDE": ["roll, 3 components", "rolled grid", "near-copies", "flat heavy tails", "knot"],
    "LandmarkSDE": [
        "serpentine",
        "long roll",
        "ten holes",
        "step in density",
        "noise 0.2",
        "copies",
        "three rolls",
        "spiral, 1 component",
        "roll, 10 components",
        "heavy tails, 3 components",
    ],
    "In order": ["roll with a hole, 23 columns", "flat heavy tails", "L"],
    "Shuffled": ["flat grid", "comb"],
}


def assert_passes(shape, mode):
    """One run in about a hundred fails by chance, so a failure must not recur on two more seeds."""
    if failure := gauntlet.run(shape, mode, seed=0).failure:
        assert [gauntlet.run(shape, mode, seed).failure for seed in (1, 2)] == [None, None], failure


@pytest.mark.parametrize(("mode", "shape"), [(m, s) for m in SLICE for s in SLICE[m]])
def test_awkward_shapes_come_out_right(mode, shape):
    assert_passes(shape, mode)


@pytest.mark.parametrize(
    ("shape", "mode"),
    [
        ("tube", "LandmarkSDE"),
        ("noise 0.5, few rows", "SDE"),
        ("text", "SDE"),
        ("branches, 3 components", "LandmarkSDE"),
        ("journey", "In order"),
    ],
)
def test_clouds_and_further_surfaces_come_out_right(shape, mode):
    assert_passes(shape, mode)


@pytest.mark.parametrize("shape", ["L", "tree", "three rolls"])
def test_the_polish_mends_the_shapes_that_maximum_variance_folds(shape):
    shape = gauntlet.SHAPES[shape]
    X, truth = shape.make(shape.exact_rows, 0)
    assert shape.fault(truth, SDE(polish=True).fit_transform(X)) < shape.bound


def test_clusters_that_arrive_in_turn_keep_their_distances():
    runs = [gauntlet.run("eight clusters", "In order", seed) for seed in range(3)]
    assert sum(bool(run.failure) for run in runs) <= 1


def test_the_flat_l_is_not_the_optimum():
    """Its rods hold, but a crease gains variance, so no solver could return it."""
    X, flat = gauntlet.SHAPES["L"].make(900, 0)
    model = SDE().fit(X)
    chords, arcs = (np.linalg.norm(np.diff(Y[model.edges_], axis=1), axis=2) for Y in (X, flat))
    assert np.median(arcs / chords) < 1.01
    assert model.certificate_.objective > 1.01**2 * len(X) * flat.var(axis=0).sum()


@pytest.mark.parametrize("seed", range(3))
def test_spare_columns_keep_no_creases(seed):
    X, flat = gauntlet.SHAPES["L"].make(2000, seed)
    assert gauntlet.procrustes_error(flat, LandmarkSDE(3).fit_transform(X)) < 0.02


@pytest.mark.parametrize("lowest", [-1, 0.9])
def test_spare_columns_keep_curvature(lowest):
    sphere = np.random.default_rng(0).normal(size=(20_000, 3))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    sphere = sphere[sphere[:, 2] > lowest][:900]
    assert gauntlet.procrustes_error(sphere, LandmarkSDE(3).fit_transform(sphere)) < 0.02


@pytest.mark.slow
def test_single_rows_come_out_right():
    assert_passes("roll", "Row by row")
