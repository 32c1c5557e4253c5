"""Compiled code is reused wherever it can be, and stale code never runs."""

import os
import runpy
import sys
from collections import namedtuple
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import numba
import pytest
from support import run_python

from lsde.runtime.compile_cache import keep_on_disk


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Define a pass afresh, as a new process would. Gives its answer, and whether it was cached."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def call(answer, x=0, imports="", **modules):
        for name, source in modules.items():
            (path := tmp_path / f"{name}.py").write_text(source)
            spec = spec_from_file_location(f"lsde.{name}", path)
            monkeypatch.setitem(sys.modules, spec.name, module := module_from_spec(spec))
            spec.loader.exec_module(module)
        (path := tmp_path / "passes.py").write_text(
            f"from lsde.runtime.compiler import compiled\n{imports}\n"
            f"@compiled\ndef f(x): return {answer}"
        )
        f = runpy.run_path(str(path), run_name="__main__")["f"]
        return f(x), bool(f.stats.cache_hits)

    return call


def refuse(*_):
    raise OSError("read-only or full")


ONCE_EACH = [(1, False), (1, True), (2, False), (2, True)]
STEP = "from lsde.runtime.compiler import step\n{}\n@step\ndef {}(): return {}"


def test_a_change_of_source_is_compiled_again(call):
    assert [call(1), call(1), call(2), call(2)] == ONCE_EACH


@pytest.mark.parametrize(
    ("answer", "imports"),
    [("N", "from lsde.far import N"), ("far.N", "from lsde import far")],
)
def test_a_constant_of_another_file_is_watched_but_not_the_rest_of_it(call, answer, imports):
    sources = "N = 1", "N = 1  # no matter", "N = 2", "N = 2"
    assert [call(answer, imports=imports, far=source) for source in sources] == ONCE_EACH


def test_a_step_two_files_away_is_watched(call):
    near = STEP.format("from lsde.far import h", "g", "h()")
    found = [
        call("g()", imports="from lsde.near import g", far=STEP.format("", "h", n), near=near)
        for n in (1, 1, 2, 2)
    ]
    assert found == ONCE_EACH


def test_the_fields_of_an_argument_are_watched(call, monkeypatch):
    def pair(fields):
        monkeypatch.setitem(globals(), "Pair", kind := namedtuple("Pair", fields))
        return kind(1, 2)

    first = pair("a b")
    assert [call("x.a", first), call("x.a", first)] == ONCE_EACH[:2]
    second = pair("b a")
    assert [call("x.a", second), call("x.a", second)] == ONCE_EACH[2:]


def test_builds_of_one_python_keep_their_code_apart(call, monkeypatch):
    found = []
    for flags in "", "t", "", "t":
        monkeypatch.setattr(sys, "abiflags", flags, raising=False)
        found.append(call(1)[1])
    assert found == [False, False, True, True]


@pytest.mark.parametrize("kept", [0, -1])
def test_a_damaged_entry_is_replaced(call, tmp_path, kept):
    call(1)
    [file] = tmp_path.rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:kept])
    assert [call(1), call(1)] == [(1, False), (1, True)]


def test_a_failed_write_passes_and_leaves_no_stale_code(call, tmp_path, monkeypatch):
    call(1)
    monkeypatch.setattr(Path, "replace", refuse)
    assert [call(2), call(2)] == [(2, False), (2, False)]
    assert not list(tmp_path.rglob("*.tmp"))


def test_a_filled_cache_is_read_where_nothing_can_be_written(call, monkeypatch):
    call(1)
    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert [call(1), call(2)] == [(1, True), (2, False)]


def test_the_users_folder_serves_where_the_packages_cannot(call, tmp_path):
    (tmp_path / "__pycache__").touch()
    assert [call(1), call(1)] == [(1, False), (1, True)]
    assert list((tmp_path / "home").rglob("*.nbc"))


@pytest.mark.parametrize("private", ["_reduce", "_rebuild"])
def test_a_numba_that_stores_code_otherwise_only_compiles_again(call, monkeypatch, private):
    monkeypatch.delattr(numba.core.compiler.CompileResult, private)
    assert [call(1), call(1)] == [(1, False), (1, False)]


def test_a_numba_without_the_hook_is_left_alone():
    del (dispatcher := numba.njit(refuse))._cache
    keep_on_disk(dispatcher, None)
    assert not hasattr(dispatcher, "_cache")


@pytest.mark.slow
def test_nothing_is_compiled_after_precompile_even_if_the_cache_is_read_only(tmp_path):
    def messages(code):
        prelude = "import logging, sys, lsde, numpy as np; logging.basicConfig(stream=sys.stdout)\n"
        return run_python("-c", prelude + code, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})

    small = "lsde.datasets.make_s_curve(200, random_state=0)[0]"
    assert messages(f"lsde.SDE(polish=False).fit({small})") == ""
    assert messages("lsde.precompile()").count("is compiling") == 1
    for path in [*tmp_path.rglob("*"), tmp_path]:
        path.chmod(0o555)
    fits = """
X = np.random.default_rng(1).normal(size=(7000, 30))
lsde.SDE(tol=1e-6).fit(X[:300]).kernel()
lsde.SDE(polish=True, robust=True).fit(lsde.datasets.make_s_curve(900, random_state=0)[0]).kernel()
for rows in X, X.astype("f"), (20 * X + 99).astype("B"):
    lsde.LandmarkSDE(3).fit(rows).transform(rows[:9] + 1)
lsde.IncrementalSDE().fit(X[:900]).partial_fit(X[900:1100])
from sklearn.neighbors import kneighbors_graph
lsde.LandmarkSDE(metric="precomputed").fit(kneighbors_graph(X[:900, :2], 9, mode="distance"))
"""
    assert messages(fits) == ""


def test_the_search_keeps_to_the_registers_that_numba_is_held_to():
    script = "from lsde.runtime.simd import PANEL_SUMS; print(PANEL_SUMS)"
    assert run_python("-c", script, env=os.environ | {"NUMBA_CPU_NAME": "generic"}) == "6\n"
