"""The scikit-learn contract, ordinary and bad input, and limits."""

import os
import pickle
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    estimator_checks_generator,
    parametrize_with_checks,
)
from support import cloud, every_mode, roll, roll_truth, run_python

import lsde
from lsde import (
    SDE,
    IncrementalSDE,
    LandmarkSDE,
    OutlierDetector,
    ProblemTooLargeError,
    SDEKernel,
    datasets,
)
from lsde.metrics import procrustes_error


# The checks use few rows, which take the landmark path only when there are fewer landmarks still.
@parametrize_with_checks(
    [SDE(), LandmarkSDE(n_landmarks=8), IncrementalSDE(n_landmarks=8), SDEKernel()]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "estimator",
    [
        SDE(n_neighbors=3),
        LandmarkSDE(n_landmarks=8),
        IncrementalSDE(n_landmarks=8),
        SDEKernel(n_landmarks=8),
        OutlierDetector(),
    ],
    ids=repr,
)
def test_column_names_are_checked_before_values(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    "estimator",
    [SDE(), SDE(robust=True), LandmarkSDE(n_landmarks=8, method="factorized"), OutlierDetector()],
    ids=repr,
)
def test_scikit_learn_checks_of_the_form_of_distances(estimator):
    checks = estimator_checks_generator(estimator.set_params(metric="precomputed"))
    for instance, check in checks:
        if check.func.__name__.endswith(("sparse_tag", "not_an_array", "predict1d")):
            check(instance)


@pytest.mark.slow
@parametrize_with_checks(
    [
        SDE(robust=True),
        SDE(metric="nan_euclidean"),
        SDE(metric="precomputed"),
        LandmarkSDE(),
        IncrementalSDE(),
    ]
)
def test_scikit_learn_checks_with_other_settings(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("make", "hole", "noise"),
    [
        (datasets.make_swiss_roll, True, 20),
        (datasets.make_serpentine, True, 0),
        (datasets.make_s_curve, False, 20),
    ],
)
@pytest.mark.slow
def test_defaults_unfold_a_sheet(make, hole, noise):
    X, truth = make(1300, hole=hole, n_noise_features=noise, random_state=3)
    model = SDE("auto").fit(X[:1000])
    assert model.intrinsic_dimension_ == model.embedding_.shape[1] == 2
    assert procrustes_error(truth[:1000], model.embedding_) < 0.04
    assert procrustes_error(truth[1000:], model.transform(X[1000:])) < 0.04


def test_defaults_untie_a_knot():
    X, circle = datasets.make_trefoil(300, n_noise_features=5, random_state=0)
    assert procrustes_error(circle, SDE().fit_transform(X)) < 0.03


def read_only(X):
    X.flags.writeable = False
    return X


FORMS = {
    "list": np.ndarray.tolist,
    "integers": lambda X: X.astype(np.int16),
    "float32": lambda X: X.astype(np.float32),
    "frame": pd.DataFrame,
    "coo": sparse.coo_array,
    "csc matrix": sparse.csc_matrix,
    "wide sparse": lambda X: sparse.hstack(
        [sparse.csr_array(X), sparse.csr_array((len(X), 10**5))]
    ),
    "read-only": read_only,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "fortran": np.asfortranarray,
}


@cache
def on_a_clean_array(make):
    X, new = np.split(np.round(100 * datasets.make_s_curve(260, random_state=0)[0]), [250])
    return X, new, make().fit(X)


@every_mode
@pytest.mark.parametrize("form", FORMS)
def test_ordinary_input_gives_the_same_result(make, form):
    X, new, clean = on_a_clean_array(make)
    model = make().fit(FORMS[form](X.copy()))
    atol = 1e-3  # the map is 5,000 wide
    np.testing.assert_allclose(model.embedding_, clean.embedding_, atol=atol)
    np.testing.assert_allclose(
        model.transform(FORMS[form](new.copy())), clean.transform(new), atol=atol
    )


@every_mode
@pytest.mark.parametrize(
    ("value", "complaint"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "Rescale")]
)
def test_bad_values_leave_the_model_as_it_was(make, value, complaint):
    model, bad = make().fit(roll(50)), cloud(50, 4)
    before, bad[7, 1] = model.transform(roll(5, seed=1)), value
    with pytest.raises(ValueError, match=complaint):
        model.fit(bad)
    with pytest.raises(ValueError, match=complaint):
        model.transform(bad[:10, :3])  # one NaN in more rows would only bring a warning
    with pytest.raises(ValueError, match="4 features"):
        model.transform(cloud(5, 4))
    np.testing.assert_array_equal(model.transform(roll(5, seed=1)), before)


@every_mode
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_components", 0),
        ("n_components", 10**9),
        ("n_neighbors", 2.5),
        ("n_neighbors", True),
        ("C", np.nan),
        ("C", 0),
        ("loss", "hinge"),
        ("constraints", None),
        ("robust", "yes"),
        ("metric", "mahalanobis"),
        ("metric", "no such"),
        ("solver", "csdp"),
        ("tol", -1),
        ("max_iter", 0),
        ("n_jobs", 0),
        ("neighbor_search", "fast"),
    ],
)
def test_bad_parameters_are_named(make, name, value):
    model = make(**{name: value})
    with pytest.raises(ValueError, match=name):
        model.fit(roll(20))
    assert not hasattr(model, "n_features_in_")


def test_large_problems_are_refused_with_a_prediction_and_a_remedy():
    with pytest.raises(ProblemTooLargeError, match=r"predicted.*GB.*LandmarkSDE"):
        SDE(n_neighbors=5, solver="dense").fit(np.random.default_rng(0).normal(size=(6000, 50)))
    with pytest.raises(ProblemTooLargeError, match="LandmarkSDE"):
        SDE().fit(np.broadcast_to(1.0, (10**7, 3)))
    with pytest.raises(ProblemTooLargeError, match=r"first 6,000 rows.*40,000.*LandmarkSDE"):
        SDE().fit(np.random.default_rng(0).normal(size=(40_000, 50)))
    with pytest.raises(ProblemTooLargeError, match="Lower n_neighbors"):
        SDE(n_neighbors=5000).fit(roll(10_000))
    with pytest.raises(ProblemTooLargeError, match="scs"):
        SDE(solver="scs", n_neighbors=4).fit(roll(3000))
    with pytest.raises(ProblemTooLargeError, match="factorized"):
        LandmarkSDE(method="factorized", n_landmarks=500).fit(roll(600))


def test_a_kernel_past_the_memory_limit_is_refused(monkeypatch):
    model = SDE().fit(roll(100))
    monkeypatch.setattr(lsde.limits, "MEMORY_BYTES", 1e4)
    for call in (model.kernel, lambda: SDEKernel().fit_transform(roll(100))):
        with pytest.raises(ProblemTooLargeError, match="100 x 100"):
            call()


@every_mode
def test_fits_repeat_even_with_tied_eigenvalues(make):
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    X = np.column_stack([np.cos(angles), np.sin(angles)])
    np.testing.assert_array_equal(make().fit_transform(X), make().fit_transform(X))


def test_signs_follow_the_largest_entry():
    embedding = SDE(3, polish=False).fit_transform(cloud(50))
    assert (embedding.max(axis=0) > -embedding.min(axis=0)).all()


@every_mode
@pytest.mark.slow
def test_grid_search_in_a_pipeline(make):
    search = GridSearchCV(make_pipeline(step := make(), SVC()), {"svc__C": [1, 10]}, cv=2)
    assert search.fit(roll(400), roll_truth(400)[:, 1] > 10).best_score_ > 0.7
    assert not hasattr(step, "embedding_")


@every_mode
def test_data_frames_keep_their_index_and_get_names(make):
    frame = pd.DataFrame(cloud(50, 5), columns=list("abcde"), index=[f"r{i}" for i in range(50)])
    model = make().set_output(transform="pandas")
    for output in (model.fit_transform(frame), model.transform(frame)):
        assert list(output.columns) == [f"{type(model).__name__.lower()}{i}" for i in range(2)]
        assert output.index.equals(frame.index)


@every_mode
def test_progress_bars_only_when_asked(make, capsys):
    make().fit(roll(50))
    assert capsys.readouterr() == ("", "")
    make(verbose=True).fit(roll(50))
    assert "gap=" in capsys.readouterr().err


def test_a_small_fit_imports_nothing_heavy():
    code = (
        "import sys, lsde; X = lsde.datasets.make_s_curve(100, random_state=0)[0];"
        "heavy = {'numba', 'cvxpy', 'dask', 'pynndescent', 'matplotlib'};"
        "lsde.SDE(polish=False).fit(X); print(heavy & {*sys.modules});"
        "lsde.SDE().fit(X); print(heavy & {*sys.modules})"
    )
    assert run_python("-c", code).split() == ["set()", "{'numba'}"]


@pytest.mark.slow
def test_the_compiled_solver_runs_with_nowhere_to_cache_and_the_jit_disabled(tmp_path):
    # A file in place of each cache folder blocks writing even for root.
    package = Path(lsde.__file__).parent
    shutil.copytree(package, tmp_path / "lsde", ignore=shutil.ignore_patterns("__pycache__"))
    for module in tmp_path.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    blocked = str(tmp_path / "lsde" / "__pycache__" / "cache")
    environment = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    environment["NUMBA_DISABLE_JIT"] = "1"
    code = (
        "import lsde; X = lsde.datasets.make_s_curve(100, random_state=0)[0];"
        "print(lsde.SDE(solver='patch').fit(X).certificate_.status, lsde.__file__)"
    )
    assert run_python("-c", code, cwd=tmp_path, env=environment).startswith(f"optimal {tmp_path}")


@every_mode
def test_warnings_point_at_the_caller(make):
    with pytest.warns(UserWarning, match="n_neighbors was lowered") as caught:
        make(n_neighbors=9).fit_transform(cloud(6))
    assert {warning.filename for warning in caught} == {__file__}


@every_mode
def test_a_random_state_is_not_advanced(make):
    state = np.random.RandomState(0)
    make(random_state=state).fit(roll(30))
    assert state.random() == np.random.RandomState(0).random()


@every_mode
def test_writing_into_an_attribute_changes_nothing(make):
    model = make(robust=True).fit(roll(100))
    before = pickle.dumps(model)
    values = [getattr(model, name, None) for name in dir(model) if name[0] != "_" == name[-1]]
    arrays = [v for v in (*values, *model.convergence_.values()) if isinstance(v, np.ndarray)]
    assert len(arrays) >= 11
    for array in arrays:
        array[...] = 0
    assert pickle.dumps(model) == before
