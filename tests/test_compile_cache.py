"""Compiled code is reused wherever it can be, and stale code never runs."""

import runpy
from pathlib import Path

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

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
