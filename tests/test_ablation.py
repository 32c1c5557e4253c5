"""benchmarks/ablation.py must follow the code that it switches off."""

import ablation
import pytest
from patching import Edit, returning, switched_off, watching
from switches import SWITCHES, Switch

from lsde.graph.geometry import neighbors_among

FEW = "graph.geometry:neighbors_among"


def test_the_target_of_every_switch_exists():
    with watching(SWITCHES):
        pass


@pytest.mark.parametrize(
    "edit",
    [
        returning("graph.gone:neighbors_among", "usual"),
        returning("graph.geometry:gone", "usual"),
        returning(FEW, "gone"),
        Edit(FEW, "n // 7", "usual"),
    ],
)
def test_a_switch_without_its_target_raises(edit):
    with pytest.raises(LookupError, match=r"gone|n // 7"), switched_off([edit]):
        pass


@pytest.mark.parametrize("edit", [returning(FEW, "usual"), Edit(FEW, "n // _PER_NEIGHBOR", "10")])
def test_a_switch_is_reached_only_where_it_would_matter_and_is_undone(edit):
    with watching({"few": Switch(edit)}) as reached:
        assert (neighbors_among(250, 10), reached) == (10, set())
        assert (neighbors_among(125, 10), reached) == (5, {"few"})
    with switched_off([edit]):
        assert neighbors_among(125, 10) == 10
    assert neighbors_among(125, 10) == 5


def test_an_ablation_finds_the_stage_that_matters_and_resumes(tmp_path, capsys, monkeypatch):
    command = [str(tmp_path), "1", "--shapes", "new rows past the rim"]
    command += ["--switches", "extrapolation", "rungs"]
    ablation.main(command)
    table = capsys.readouterr().out
    assert "| extrapolation | 1 | 1 | 1 | 1: new rows past the rim" in table
    assert "| rungs | 0 | 0 | 0 | 0 | 0 |" in table
    monkeypatch.setattr(ablation.gauntlet, "attempt", None)
    ablation.main(command)
    assert capsys.readouterr().out == table
