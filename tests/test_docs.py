"""The examples, the manual's code and the docstrings all run."""

import doctest
import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from support import run_python

import lsde

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    "01_swiss_roll.py": ([], r"optimal[\s\S]*true sheet: 0\.0[0-3]"),
    "02_cluster.py": (["--rows", "110000"], r"Recall 0\.[1-9]"),
    "03_stream.py": ([], r"6000 rows"),
    "04_breakdown.py": (
        ["--rows", "600", "--seeds", "1", "--shares", "0.05", "--wrong", "0.002"],
        r"uniform +5% robust LandmarkSDE +F1 (0\.[89]|1)[\s\S]*shortcuts 0.2% default +error 0\.0",
    ),
    "05_original_experiments.py": (["--rows", "400"], r"SDE +0\.\d+ +(0\.9[89]|1\.0)"),
    "06_cells.py": ([], r"h5ad with recall 0\.[3-9]"),
    "07_free_energy.py": (["--frames", "4000"], r"lsde: free energy off by 0\.[0-4]"),
    "08_separation.py": ([], r"=0: .*distortion 0\.[3-5][\s\S]*=1: .*distortion 0\.[89]"),
    "09_monitoring.py": ([], r"detector: flags 100%.*\nStream: flags \d%"),
    "10_stages.py": ([], r"cloud.* 125 landmarks[\s\S]*discriminants: recall 0\.[5-9]"),
    "12_table.py": ([], r"flight_id +x +y +cluster[\s\S]*score[\s\S]*share of its oddness"),
    "11_text.py": ([], r"among: animal\nstew .*: food\nLyon .*: place\naorta .*\noak .*: plant"),
}
SLOW = {*list(EXAMPLES)[1:], "kernels.md", "large-data.md", "outliers.md", "streams.md"}


def cases(paths):
    return [pytest.param(p, id=p.name, marks=[pytest.mark.slow] * (p.name in SLOW)) for p in paths]


@pytest.mark.parametrize("script", cases(sorted((ROOT / "examples").glob("*.py"))))
def test_examples(script, tmp_path, request):
    if "cells" in script.name:
        pytest.importorskip("scanpy")
    if "text" in script.name and not Path("/usr/share/wordnet").is_dir():
        pytest.skip("no WordNet")
    arguments, expected = EXAMPLES[script.name]
    if "table" in script.name:
        arguments = [request.getfixturevalue("data_folder") / "flights.parquet"]
    output = run_python(script, *arguments, cwd=tmp_path)
    assert re.search(expected, output), output
    assert all((tmp_path / name).stat().st_size for name in re.findall(r"Saved (\S+)", output))


@pytest.mark.slow
def test_the_stream_example_on_motion_capture(data_folder, tmp_path):
    script = ROOT / "examples" / "03_stream.py"
    assert "4579 rows" in run_python(script, data_folder / "cmu_mocap86.npz", cwd=tmp_path)


@pytest.mark.parametrize("page", cases(p for p in PAGES if "```python" in p.read_text()))
def test_the_code_on_each_page(page, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join(blocks))
    monkeypatch.chdir(tmp_path)
    runpy.run_path("page.py", run_name="__main__")
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    "estimator",
    [lsde.SDE, lsde.LandmarkSDE, lsde.IncrementalSDE, lsde.SDEKernel, lsde.OutlierDetector],
)
def test_docstring_examples_and_documented_parameters(estimator):
    failed, attempted = doctest.testmod(sys.modules[estimator.__module__])
    assert attempted and not failed
    reference = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in estimator().get_params() if f"`{name}`" not in reference] == []
