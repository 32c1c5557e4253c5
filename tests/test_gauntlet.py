"""A seeded slice of benchmarks/gauntlet.py. The whole of it judges a change of method."""

from dataclasses import replace

import gauntlet
import numpy as np
import pytest
import results
from sklearn.decomposition import PCA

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
    assert gauntlet.run(shape, mode, seed=0).failure is None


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
    assert gauntlet.run("roll", "Row by row", seed=0)[0] is None


def failures(shape, X, truth, Y):
    figures, bounds = shape.judge(X, truth)(Y), shape.bounds("LandmarkSDE")
    return gauntlet.past_their_bounds(figures, {name: bounds[name] for name in figures})


@pytest.mark.parametrize("shape", gauntlet.SHAPES)
def test_a_map_of_noise_fails_every_shape(shape):
    shape = gauntlet.SHAPES[shape]
    # Few rows are quick to judge, and have more neighbours in common by chance.
    X, truth = shape.make(150 if isinstance(shape, gauntlet.Cloud) else 900, 0)
    noise = np.random.default_rng(0).normal(size=(len(truth), shape.n_components))
    assert failures(shape, X, truth, noise)


def test_pca_fails_a_cloud_on_each_figure_that_it_loses():
    shape = gauntlet.SHAPES["two dominant axes"]
    X, truth = shape.make(shape.rows, 0)
    named = {failure.split()[0] for failure in failures(shape, X, truth, PCA(2).fit_transform(X))}
    assert named == {"recall", "wide_recall", "density", "clusters"}


def test_more_columns_that_keep_fewer_neighbours_fail(monkeypatch):
    def blurred_by_each_column(shape, mode, X, truth, seed):
        blur = np.random.default_rng(0).normal(0, shape.n_components / 20, X.shape)
        return gauntlet.Fit("optimal", X + blur)

    shape = replace(gauntlet.SHAPES["branches, 3 components"], rows=300)
    monkeypatch.setitem(gauntlet.SHAPES, "blurred", shape)
    monkeypatch.setattr(gauntlet, "fitted", blurred_by_each_column)
    assert gauntlet.run("blurred", "LandmarkSDE", 0).failure.startswith("recall_gained -")


def test_an_error_counts_as_a_failure_and_is_reported(monkeypatch, capsys):
    broken = gauntlet.Shape(lambda n, seed: (np.full((n, 2), np.inf), np.zeros((n, 2))))
    monkeypatch.setitem(gauntlet.SHAPES, "broken", broken)
    gauntlet.main(["0", "--shapes", "broken", "--modes", "SDE", "--jobs", "1"])
    assert "1 of 1 runs fail\n- broken, SDE, seed 0: ValueError" in capsys.readouterr().out


def test_a_saved_run_shows_what_has_changed(tmp_path, capsys):
    def runs(**faults):
        return {
            (name, "SDE", 0): results.Result("bad" if fault > 0.05 else None, {"fault": fault}, 1.0)
            for name, fault in faults.items()
        }

    results.save(runs(a=0.049, b=0.051, c=0.01, d=0.01), tmp_path / "saved.json")
    results.compare(results.load(tmp_path / "saved.json"), runs(a=0.051, b=0.049, c=0.03, d=0.01))
    assert capsys.readouterr().out.split("\n\n")[1:] == [
        "New failures: 1\n- a, SDE, seed 0: bad",
        "Mended: 1\n- b, SDE, seed 0: was bad",
        "Moved: 1\n- c, SDE, seed 0: fault 0.010 to 0.030\n",
    ]
