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


@pytest.mark.parametrize(("mode", "shape"), [(m, s) for m in SLICE for s in SLICE[m]])
def test_awkward_shapes_come_out_right(mode, shape):
    assert gauntlet.run(shape, mode, seed=0)[0] is None


@pytest.mark.parametrize("shape", ["L", "tree", "three rolls"])
def test_the_polish_mends_the_shapes_that_maximum_variance_folds(shape):
    shape = gauntlet.SHAPES[shape]
    X, truth = shape.make(shape.exact_rows, 0)
    assert shape.fault(truth, SDE(polish=True).fit_transform(X)) < shape.bound


@pytest.mark.parametrize("seed", [62, 63])
def test_clusters_that_arrive_in_turn_keep_their_distances(seed):
    assert gauntlet.run("eight clusters", "In order", seed)[0] is None


def test_the_flat_l_is_not_the_optimum():
    """Its rods hold, but a crease gains variance, so no solver could return it."""
    X, flat = gauntlet.SHAPES["L"].make(900, 0)
    model = SDE().fit(X)
    chords, arcs = (np.linalg.norm(np.diff(Y[model.edges_], axis=1), axis=2) for Y in (X, flat))
    assert np.median(arcs / chords) < 1.01
    assert model.certificate_.objective > 1.01**2 * len(X) * flat.var(axis=0).sum()


def test_spare_columns_keep_curvature_but_no_creases():
    X, flat = gauntlet.SHAPES["L"].make(2000, 0)
    assert gauntlet.procrustes_error(flat, LandmarkSDE(3).fit_transform(X)) < 0.02
    sphere = np.random.default_rng(0).normal(size=(1500, 3))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    assert gauntlet.procrustes_error(sphere, LandmarkSDE(3).fit_transform(sphere)) < 0.02


@pytest.mark.slow
def test_single_rows_come_out_right():
    assert gauntlet.run("roll", "Row by row", seed=0)[0] is None


@pytest.mark.parametrize("shape", gauntlet.SHAPES)
def test_a_map_of_noise_fails_every_shape(shape):
    shape = gauntlet.SHAPES[shape]
    X, truth = shape.make(900, 0)
    noise = np.random.default_rng(0).normal(size=(len(X), shape.n_components))
    assert shape.fault(truth, noise) > shape.bound


def test_an_error_counts_as_a_failure_and_is_reported(monkeypatch, capsys):
    broken = gauntlet.Shape(lambda n, seed: (np.full((n, 2), np.inf), np.zeros((n, 2))))
    monkeypatch.setitem(gauntlet.SHAPES, "broken", broken)
    gauntlet.report({("broken", "SDE", 0): gauntlet.run("broken", "SDE", 0)}, ["broken"], ["SDE"])
    assert "1 of 1 runs fail\n- broken, SDE, seed 0: ValueError" in capsys.readouterr().out
