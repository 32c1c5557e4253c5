"""Saving, loading, pickling, and files that are not what they should be."""

import io
import os
import pickle
import struct
import subprocess
import sys
import tracemalloc
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import kneighbors_graph
from support import MODES, roll, run_python

import lsde
from lsde import SDE, IncrementalSDE, LandmarkSDE, SDEKernel, datasets
from lsde.io.atomic_write import replace_atomically

X = datasets.make_s_curve(80, random_state=0)[0]
CASES = {
    "patch": (SDE(solver="patch", C=np.inf, tol=0.01, constraints="inequality"), X),
    "robust frame": (
        SDE(robust=True).set_output(transform="pandas"),
        pd.DataFrame(X, columns=list("xyz")),
    ),
    "table": (SDE(metric="precomputed"), cdist(X, X)),
    "graph": (SDE(metric="precomputed"), kneighbors_graph(X, 8, mode="distance")),
    "sparse": (
        SDE(metric="cosine"),
        sparse.hstack([sparse.csr_array(X), sparse.csr_array((80, 5000))]),
    ),
    "metric": (SDE(metric="chebyshev", C=100, random_state=np.random.RandomState(0)), X),
    "generator": (SDE(random_state=np.random.RandomState(np.random.PCG64(0))), X),
    "landmark": (LandmarkSDE(n_landmarks=20), X),
    "factorized": (LandmarkSDE(n_landmarks=8, method="factorized"), X),
    "stream": (IncrementalSDE(robust=True), X),
    "kernel": (SDEKernel(), X),
}


@pytest.mark.parametrize("case", CASES)
def test_a_saved_model_comes_back_whole(case, tmp_path):
    model, rows = CASES[case]
    model.fit(rows).save(tmp_path / "model")
    for restored in (lsde.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert repr(restored).split("random_state")[0] == repr(model).split("random_state")[0]
        assert type(restored.transform(rows)) is type(model.transform(rows))
        np.testing.assert_array_equal(restored.transform(rows), model.transform(rows))
        left, right = (getattr(m, "embedder_", m) for m in (restored, model))
        np.testing.assert_array_equal(left.kernel(), right.kernel())
        for name in (name for name in dir(right) if name[0] != "_" and name.endswith("_")):
            np.testing.assert_equal(getattr(left, name, None), getattr(right, name, None))
    with np.load(tmp_path / "model", allow_pickle=False) as archive:
        assert all(array.dtype != object for array in archive.values())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"window": 400},
        {"window": 400, "keep_history": False, "max_anchors": 200},
        {"robust": True},
    ],
)
def test_a_stream_resumes_as_if_never_stopped(options, tmp_path):
    steady, resumed = IncrementalSDE(**options), IncrementalSDE(**options)
    for batch in np.split(roll(1100), [1, 40, 500, 520, 521, 620, 1000]):
        steady.partial_fit(batch)
        resumed.partial_fit(batch).save(tmp_path / "stream.npz")
        resumed = lsde.load(tmp_path / "stream.npz")
    np.testing.assert_array_equal(resumed.embedding_, steady.embedding_)


def test_joblib_memory_maps_load_in_a_new_process(tmp_path):
    models = [make().fit(X) for make in MODES.values()]
    joblib.dump((models, X + 0.1), tmp_path / "models")
    code = (
        "import joblib, numpy; models, X = joblib.load('models', mmap_mode='r');"
        "[m.kernel() for m in models]; numpy.save('out', [m.transform(X) for m in models]);"
        "models[-1].partial_fit(X[:2])"
    )
    run_python("-c", code, cwd=tmp_path)
    np.testing.assert_allclose(
        np.load(tmp_path / "out.npy"), [m.transform(X + 0.1) for m in models]
    )


def test_a_process_killed_while_saving_leaves_the_previous_file(tmp_path):
    (model := SDE().fit(X)).save(tmp_path / "model")
    code = (
        "import lsde, numpy, os; model = lsde.load('model')\n"
        "def die(file, **arrays): file.write(b'PK half'); file.flush(); os._exit(9)\n"
        "numpy.savez = die; model.save('model')"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 9
    np.testing.assert_array_equal(lsde.load(tmp_path / "model").embedding_, model.embedding_)
    [left] = tmp_path.glob("*.tmp")
    model.save(tmp_path / "other")
    assert left.exists()
    model.save(tmp_path / "model")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "other"]


def test_a_failed_save_leaves_nothing_behind(tmp_path):
    with pytest.raises(NotFittedError):
        SDE().save(tmp_path / "model")
    with pytest.raises(ValueError, match="pickle"):
        SDE(metric=lambda a, b: np.linalg.norm(a - b)).fit(X[:10]).save(tmp_path / "model")
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError):
        SDE().fit(X).save(tmp_path / "folder")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.npz"
    (model := SDE(solver="patch").fit(X[:20])).save(path)
    return path, model


def test_foreign_altered_and_newer_files(saved, tmp_path):
    arrays, path = dict(np.load(saved[0])), tmp_path / "other.npz"
    for content, complaint in [
        ({"X": X}, "not a model"),
        ({"X": np.array([print], object)}, "not a model"),
        (arrays | {"array_0": arrays["array_0"] + 1}, "checksum"),
        (arrays | {"lsde_format_version": 99}, "version 99.*upgrade"),
    ]:
        np.savez(path, **content)
        with pytest.raises(ValueError, match=complaint):
            lsde.load(path)


@pytest.mark.parametrize("shape", [(10**12,), (-(10**12),), (10**8,)])
def test_a_lying_header_allocates_nothing(shape, tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(tmp_path / "liar", "w") as archive:
        archive.writestr("array_0.npy", header.getvalue())
    tracemalloc.start()
    with pytest.raises(ValueError, match="larger than the file"):
        lsde.load(tmp_path / "liar")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@settings(max_examples=400)
@given(st.randoms(), st.sampled_from(["flip", "cut", "splice"]))
def test_fuzzed_files_load_intact_or_fail_clearly(saved, random, damage):
    (path, model), content = saved, bytearray(saved[0].read_bytes())
    at = random.randrange(len(content))
    if damage == "flip":
        content[at] ^= random.randrange(1, 256)
    else:
        content[at : None if damage == "cut" else at + random.randrange(64)] = random.randbytes(3)
    path.with_name("fuzzed").write_bytes(content)
    try:
        restored = lsde.load(path.with_name("fuzzed"))
    except ValueError as error:
        assert "fuzzed" in str(error)
    else:
        np.testing.assert_array_equal(restored.kernel(), model.kernel())


def test_saving_keeps_the_mode_of_the_file_and_takes_any_name(saved, tmp_path):
    path = tmp_path / ("m" * 250)
    path.touch(0o600)
    saved[1].save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    np.testing.assert_array_equal(lsde.load(path).embedding_, saved[1].embedding_)


class Labelled(SDE):
    pass


def test_a_subclass_pickles_with_its_own_attributes():
    model = Labelled().fit(X)
    model.label = {"kept": [1, 2]}
    restored = pickle.loads(pickle.dumps(model))
    assert (type(restored), restored.label) == (Labelled, model.label)
    np.testing.assert_array_equal(restored.transform(X + 0.1), model.transform(X + 0.1))


def test_saving_over_a_file_needs_no_right_to_change_modes(tmp_path, monkeypatch):
    SDE().fit(roll(20)).save(path := tmp_path / "model")
    monkeypatch.setattr("os.chmod", refuse)
    SDE().fit(roll(30)).save(path)
    assert len(lsde.load(path).embedding_) == 30


posix = pytest.mark.skipif(os.name != "posix", reason="needs owners, modes and locks")
as_root = pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="gives files away")


def test_a_save_spares_the_draft_of_one_that_is_under_way(saved, tmp_path):
    with replace_atomically(path := tmp_path / "model") as file:
        file.write(b"slower")
        saved[1].save(path)
    assert path.read_bytes() == b"slower"
    assert list(tmp_path.iterdir()) == [path]


@posix
def test_a_draft_that_is_removed_before_it_is_locked_is_begun_again(saved, tmp_path, monkeypatch):
    def overtaken(*_):
        monkeypatch.undo()
        saved[1].save(path)
        assert list(tmp_path.iterdir()) == [path]

    monkeypatch.setattr("fcntl.flock", overtaken)
    with replace_atomically(path := tmp_path / "model") as file:
        file.write(b"slower")
    assert path.read_bytes() == b"slower"


def refuse(*_):
    raise PermissionError


@posix
def test_a_draft_is_private_from_the_start(saved, tmp_path, monkeypatch):
    (path := tmp_path / "model").touch(0o600)
    monkeypatch.setattr("os.chmod", refuse)
    saved[1].save(path)
    assert path.stat().st_mode & 0o777 == 0o600


@as_root
@pytest.mark.parametrize(
    ("allowed", "before", "after"),
    [(True, 0o640, 0o640), (False, 0o664, 0o644), (False, 0o604, 0o600)],
)
def test_owner_and_group_are_kept_or_no_one_gains(
    saved, tmp_path, monkeypatch, allowed, before, after
):
    (path := tmp_path / "model").touch()
    os.chown(path, 1234, 5678)
    path.chmod(before)
    if not allowed:
        monkeypatch.setattr("os.chown", refuse)
    saved[1].save(path)
    status = path.stat()
    assert ((status.st_uid, status.st_gid) == (1234, 5678)) == allowed
    assert status.st_mode & 0o777 == after


@pytest.mark.parametrize("holder", ["file", "folder"])
def test_an_access_list_is_neither_lost_nor_gained(saved, tmp_path, holder):
    def lists():
        return {name: os.getxattr(path, name) for name in os.listxattr(path) if "acl" in name}

    (path := tmp_path / "model").touch(0o640)
    # The owner, one more reader, the group, the mask and the others.
    entries = (1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)
    value = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    where, kind = (path, "access") if holder == "file" else (tmp_path, "default")
    try:
        os.setxattr(where, f"system.posix_acl_{kind}", value)
    except (AttributeError, OSError):
        pytest.skip("no access lists here")
    before = lists()
    saved[1].save(path)
    assert lists() == before


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize(
    "make",
    [SDE, LandmarkSDE, IncrementalSDE, lambda: IncrementalSDE(robust=True), lambda: SDEKernel(3)],
)
def test_each_row_is_stored_once_as_it_came(make, dtype, tmp_path):
    """The rows are so wide that nothing else counts."""
    sheet = X[:50] @ np.random.default_rng(0).normal(size=(3, 12_000))
    rows = (255 * (sheet - sheet.min()) / np.ptp(sheet)).astype(dtype)
    model = make().fit(rows)
    model.save(tmp_path / "model")
    for size in (tmp_path / "model").stat().st_size, len(pickle.dumps(model)):
        assert rows.nbytes < size < rows.nbytes + 200_000
    new = rows[:5] + 0.5
    np.testing.assert_array_equal(
        lsde.load(tmp_path / "model").transform(new), model.transform(new)
    )


def test_a_masked_start_is_saved_with_its_gaps(tmp_path):
    model = LandmarkSDE(n_landmarks=15).fit(X)
    start = np.ma.masked_array(model.embedding_)
    start[:3] = np.ma.masked
    model.set_params(init=start).save(tmp_path / "model")
    np.testing.assert_array_equal(lsde.load(tmp_path / "model").init, start.filled(np.nan))
