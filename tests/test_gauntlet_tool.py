"""benchmarks/gauntlet.py fails what is wrong, and says truly what a change has done."""

from dataclasses import replace

import gauntlet
import numpy as np
import pytest
import scoreboard
from sklearn.decomposition import PCA


def failures(shape, X, truth, Y):
    figures, bounds = shape.judge(X, truth)(Y), shape.bounds("LandmarkSDE")
    return gauntlet.past_their_bounds(figures, {name: bounds[name] for name in figures})


@pytest.mark.parametrize("shape", gauntlet.OLD | gauntlet.TEXTBOOK)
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


@pytest.mark.parametrize(
    ("isomap", "error", "behind"),
    [
        (0.02, 0.051, True),
        (0.02, 0.049, False),
        (0.09, 0.181, True),
        (0.09, 0.179, False),
        (0.101, 0.9, False),
        (None, 0.9, False),
    ],
)
def test_what_is_clearly_behind_isomap(isomap, error, behind):
    assert scoreboard.Result(None, {"fault": error}, 1.0, isomap).behind == behind


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the gauntlet on a small S-curve with a method of known error, and return the output."""

    def run(*arguments, blur=0.0):
        def blurred_truth(shape, mode, X, truth, seed):
            return gauntlet.Fit("optimal", np.random.default_rng(0).normal(truth, blur))

        monkeypatch.setattr(gauntlet, "fitted", blurred_truth)
        choice = ["--shapes", "S-curve", "--modes", "SDE", "Shuffled", "--rows", "500"]
        gauntlet.main([*map(str, arguments), *choice, "--jobs", "1"])
        return capsys.readouterr().out

    return run


def test_a_run_within_its_bound_fails_if_it_is_behind_isomap(command, monkeypatch):
    monkeypatch.setitem(gauntlet.SHAPES, "S-curve", replace(gauntlet.SHAPES["S-curve"], bound=0.5))
    assert "0 of 2 runs fail" in command(0, blur=0.02)
    assert command(0, blur=0.4).count("behind Isomap's 0.0") == 2


def test_an_error_counts_as_a_failure_and_as_the_worst_map(command):
    output = command(0, blur=-1)  # numpy refuses it
    assert "2 of 2 runs fail\n- S-curve, SDE, seed 0: ValueError" in output
    assert "| textbook | **all** | 2 | 2 | 2 | 1.0000 |" in output


def test_a_comparison_repeats_the_saved_runs_without_isomap(command, tmp_path, monkeypatch):
    good, bad = tmp_path / "good.jsonl", tmp_path / "bad.jsonl"
    command(3, 4, "--save", good)
    monkeypatch.setattr(gauntlet.isomap, "least_error", lambda *_: pytest.fail("ran Isomap"))
    output = command("--compare", good, "--save", bad, blur=0.4)
    assert "| textbook | **all** | 4 | 0 → 4 | 0 → 4 | 0.0000 → 0." in output
    assert "New failures: 4" in output
    assert "Mended: 4" in command("--load", good, "--compare", bad, blur=-1)
    with pytest.raises(SystemExit):
        command(5, "--save", good)
    assert len(scoreboard.load(good)) == 4


def test_runs_on_other_rows_are_not_compared(command, tmp_path, monkeypatch):
    command(0, "--save", saved := tmp_path / "saved.jsonl")
    monkeypatch.setitem(gauntlet.SHAPES, "S-curve", gauntlet.SHAPES["Swiss roll with a hole"])
    output = command("--compare", saved, "--save", other := tmp_path / "other.jsonl")
    assert "0 of these 2 runs were saved with the same rows" in output
    before, after = (scoreboard.load(path)["S-curve", "SDE", 0] for path in (saved, other))
    assert before.isomap != after.isomap


def test_a_comparison_lists_what_has_changed(capsys):
    def runs(**faults):
        return {
            (name, "SDE", 0): scoreboard.Result(
                "bad" if fault > 0.05 else None, {"fault": fault}, 1
            )
            for name, fault in faults.items()
        }

    before, after = runs(a=0.049, b=0.051, c=0.01, d=0.01), runs(a=0.051, b=0.049, c=0.03, d=0.01)
    scoreboard.compare(before, after, {})
    assert capsys.readouterr().out.split("\n\n")[2:] == [
        "New failures: 1\n- a, SDE, seed 0: bad",
        "Mended: 1\n- b, SDE, seed 0: was bad",
        "Figures that moved: 1, the greatest first\n- c, SDE, seed 0: fault 0.010 to 0.030\n",
    ]
