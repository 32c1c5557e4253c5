"""Compiled code is reused wherever it can be, and stale code never runs."""

import os
import runpy
from pathlib import Path

import numba
import pytest
from numba.core.caching import IndexDataCacheFile
from support import run_python

from lsde.numerics import compile_cache


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Define a pass afresh, as a new process would. Gives its answer, and whether it was cached."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))

    def call(answer):
        source = f"from lsde.numerics.compiler import compiled\n@compiled\ndef f(): return {answer}"
        (tmp_path / "passes.py").write_text(source)
        f = runpy.run_path(str(tmp_path / "passes.py"), run_name="__main__")["f"]
        return f(), bool(f.stats.cache_hits)

    return call


def refuse(*_):
    raise OSError("read-only or full")


def test_a_change_of_source_is_compiled_again(call, monkeypatch):
    assert [call(1), call(1), call(2), call(2)] == [(1, False), (1, True), (2, False), (2, True)]
    monkeypatch.setattr(compile_cache, "_shared_digest", lambda: "another")
    assert call(2) == (2, False)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_entry_is_replaced(call, tmp_path, suffix):
    call(1)
    [file] = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(b"")
    assert [call(1), call(1)] == [(1, False), (1, True)]


def test_a_failed_write_passes_and_leaves_no_stale_code(call, monkeypatch):
    call(1)
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", refuse)
    assert [call(2), call(2)] == [(2, False), (2, False)]


def test_a_filled_cache_is_read_where_nothing_can_be_written(call, monkeypatch):
    call(1)
    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", refuse)
    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    assert [call(1), call(2)] == [(1, True), (2, False)]


def test_the_shared_files_are_those_that_define_steps_for_other_files():
    package = Path(compile_cache.__file__).parents[1]
    defining = {p for p in package.rglob("*.py") if "intrinsic(" in p.read_text()}
    defining |= {p for p in package.rglob("*.py") if "@intrinsic" in p.read_text()}
    assert defining == {
        (package / "numerics" / name).resolve() for name in compile_cache._SHARED_FILES
    }


@pytest.mark.slow
def test_nothing_is_compiled_after_precompile_even_if_the_cache_is_read_only(tmp_path):
    def messages(code):
        prelude = "import logging, sys, lsde, numpy as np; logging.basicConfig(stream=sys.stdout)\n"
        return run_python("-c", prelude + code, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})

    assert messages("lsde.SDE().fit(lsde.datasets.make_s_curve(200, random_state=0)[0])") == ""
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
"""
    assert messages(fits) == ""
