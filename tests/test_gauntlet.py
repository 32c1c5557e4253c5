"""A seeded slice of benchmarks/gauntlet.py. The whole of it judges a change of method."""

import gauntlet
import numpy as np
import pytest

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
