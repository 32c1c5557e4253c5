"""What a release offered keeps working, and what it saved keeps opening."""

import inspect
import pickle
import pickletools
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from saved.make import CASES, SHEET, answers
from sklearn.base import clone
from support import run_python

import lsde
from lsde.io import container, models, schema
from lsde.metrics import procrustes_error

SAVED = Path(__file__).parent / "saved"
FILES = sorted(path for path in SAVED.glob("version_*/*") if path.stem in CASES)
FILES = [path for path in FILES if path.suffix != ".npz"]
REMOVED = "distortion_", "refinement_"  # see docs/upgrading.md
# What was saved is exact. These answers about new rows came from methods that have been replaced.
BY_TODAYS_METHOD = {"version_1": ("transform", "score"), "version_2": ("score",)}

SHARED = (
    "n_components n_neighbors C loss constraints robust metric solver tol max_iter "
    "neighbor_search n_jobs random_state verbose"
)
SHEETS = "n_samples n_noise_features noise random_state"
# Each name of 0.1, with the parameters that it took. Those before a star could go by position.
NAMES_OF_0_1 = {
    "SDE": SHARED.replace(" ", " * ", 1),
    "LandmarkSDE": SHARED.replace(" ", " * n_landmarks method max_anchors ", 1),
    "IncrementalSDE": SHARED.replace(" ", " * keep_history n_landmarks max_anchors ", 1),
    "SDEKernel": SHARED.replace(" ", " * base_kernel mix weight gamma degree n_landmarks ", 1),
    "load": "path",
    "Certificate": "trace objective upper_bound gap max_violation status C scope",
    "datasets.make_swiss_roll": SHEETS.replace(" ", " * hole ", 1),
    "datasets.make_s_curve": SHEETS.replace(" ", " * hole ", 1),
    "datasets.make_serpentine": SHEETS.replace(" ", " * hole ", 1),
    "datasets.make_trefoil": SHEETS.replace(" ", " * ", 1),
    "datasets.contaminate": "X kind share * random_state",
    "metrics.procrustes_error": "truth embedding",
    "metrics.edge_distortion": "X embedding edges * n_neighbors rescale",
    "study.sweep": "estimators make_data * kinds shares seeds n_jobs verbose",
    "plot.embedding": "model color * ax",
    "plot.thumbnails": "model images * count size ax",
    "plot.spectra": "kernels * count ax",
    "plot.graph": "model color * ax",
    "plot.convergence": "model * ax",
    **{
        f"{estimator}.{method}": f"self {parameters}"
        for estimator in ("SDE", "LandmarkSDE", "IncrementalSDE", "SDEKernel")
        for method, parameters in (("fit", "X y"), ("fit_transform", "X y"), ("save", "path"))
    },
    "IncrementalSDE.partial_fit": "self X y",
    "IncrementalSDE.refine": "self",
}
# What 0.2 added to those names, and the names that it added.
EMBEDDING = "polish contamination"
NAMES_OF_0_2 = {
    "SDE": f"n_components * {EMBEDDING}",
    "LandmarkSDE": f"n_components * {EMBEDDING}",
    "IncrementalSDE": f"n_components * window {EMBEDDING}",
    "SDEKernel": "n_components * contamination",
    "metrics.edge_distortion": "X embedding edges * metric",
    "metrics.neighbor_recall": "X Y * n_neighbors metric",
    "metrics.local_distortion": "X Y * n_neighbors metric",
    "plot.distortion": "model X * ax",
    "plot.distances": "model X * count ax",
    "plot.breakdown": "records figure * kind ax",
    **{
        f"{estimator}.{method}": "self X"
        for estimator in ("SDE", "LandmarkSDE", "IncrementalSDE")
        for method in ("novelty_pvalue", "distance_to_data", "score_samples", "inverse_transform")
    },
}
VALUES_OF_0_2 = "limits.SCS_SECONDS limits.ANCHORS"
VALUES_OF_0_1 = (
    "Status.OPTIMAL Status.MAX_ITER Status.STALLED ProblemTooLargeError DisconnectedGraphWarning "
    "NonEuclideanWarning datasets.CONTAMINATIONS limits.MEMORY_BYTES limits.OPERATIONS "
    "limits.EXACT_ROWS limits.FACTORIZED_LANDMARKS __version__"
)


@pytest.mark.parametrize(("name", "parameters"), [*NAMES_OF_0_1.items(), *NAMES_OF_0_2.items()])
def test_calls_written_for_a_release_still_bind(name, parameters):
    positional, _, keywords = (part.split() for part in parameters.partition("*"))
    signature = inspect.signature(resolve_name(f"lsde:{name}"))
    assert list(signature.parameters)[: len(positional)] == positional
    assert set(keywords) <= signature.parameters.keys()
    signature.bind(*positional, **dict.fromkeys(keywords))


def test_the_values_and_modules_of_each_release_still_import():
    assert all(resolve_name(f"lsde:{name}") for name in f"{VALUES_OF_0_1} {VALUES_OF_0_2}".split())
    run_python("-c", "import lsde.datasets, lsde.limits, lsde.metrics, lsde.plot, lsde.study")


def assert_placed_alike(found, expected, distances):
    """Check each row. Two interpolations may differ by as much as it lies from the data."""
    errors = np.linalg.norm(found - expected, axis=1)
    np.testing.assert_array_less(errors, distances)
    np.testing.assert_array_less(errors, 0.3 * np.linalg.norm(expected, axis=1).max())


def assert_scored_alike(found, expected):
    """Today's score is the greatest of the old term and some others, so it can only be stricter."""
    np.testing.assert_array_less(1 - 1e-7, found / expected)
    np.testing.assert_array_less(found / expected, 1.5)


def open_saved(path):
    return lsde.load(path) if path.suffix == ".lsde" else pickle.loads(path.read_bytes())


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_saved_models_answer_as_they_did(path, tmp_path):
    """The answers include every method and attribute of the release that saved them."""
    model, (template, batches, rows) = open_saved(path), CASES[path.stem]
    for restored in (
        [model] if path.suffix == ".lsde" else [model, pickle.loads(pickle.dumps(model))]
    ):
        found, saved = answers(restored, rows), np.load(path.with_suffix(".npz"))
        is_old = path.parent.name != f"version_{schema.VERSION}"
        by_todays_method = BY_TODAYS_METHOD.get(path.parent.name, ())
        for name, expected in saved.items():
            if name.startswith(REMOVED):
                continue
            if name == "transform" and name in by_todays_method:
                assert_placed_alike(found[name], expected, saved["distance"])
            elif name == "score" and name in by_todays_method:
                assert_scored_alike(found[name], expected)
            elif name == "score" and model.robust in ("auto", False) and is_old:
                # It saved no screen, so its reference is chosen by today's method.
                np.testing.assert_array_less(found[name] / expected, 2)
                assert np.median(found[name] / expected) > 0.5
            elif expected.dtype.kind == "f":
                np.testing.assert_allclose(found[name], expected, 1e-7, 1e-7, err_msg=name)
            else:
                np.testing.assert_array_equal(found[name], expected, err_msg=name)
    if isinstance(model, lsde.SDE) and model.metric != "precomputed":
        placed, solved = np.asarray(model.transform(batches[0])), np.unique(model.edges_)
        np.testing.assert_allclose(placed[solved], model.embedding_[solved], atol=1e-6)
    assert model.get_params().keys() == template.get_params().keys()
    if path.suffix == ".lsde":
        model.save(tmp_path / "again")
        np.testing.assert_array_equal(
            lsde.load(tmp_path / "again").transform(rows), found["transform"]
        )
        twin = open_saved(path.with_suffix(".pickle"))  # which stands for both from here on
        answers(twin, rows)  # so that both have worked out their calibration
        np.testing.assert_equal(schema.encode(model), schema.encode(twin))
        return
    if hasattr(model, "novelty_pvalue") and model.metric != "precomputed":
        assert model.novelty_pvalue(rows).shape == model.score_samples(rows).shape == (5,)
    assert len(model.set_params(solver="auto").fit(batches[0]).transform(rows)) == 5


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(p, marks=[pytest.mark.slow] * (p.suffix == ".pickle"))
        for p in FILES
        if p.stem.startswith("stream") and p.parent.name != f"version_{schema.VERSION}"
    ],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_saved_streams_go_on(path):
    model, (X, truth) = open_saved(path), lsde.datasets.make_s_curve(1500, random_state=1)
    seen = model.set_params(n_landmarks="auto", max_anchors=1000).n_samples_seen_
    for batch in np.split(X, [1, 10, 150]):
        model.partial_fit(batch)
    assert model.n_samples_seen_ == seen + len(X)
    assert procrustes_error(truth, model.transform(X)) < 0.05
    assert len(model.embedding_) == len(model.kept_indices_)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/loose.pickle")), ids=lambda p: p.parent.name)
def test_pickled_results_and_unfitted_estimators(path):
    (certificate, figures), unfitted = pickle.loads(path.read_bytes())
    assert repr(figures).startswith(("Refinement(before=0.", "{'recall': "))
    if path.parent.name in ("version_1", "version_3"):  # their addresses exist only after an import
        code = f"import pickle; print(pickle.load(open({str(path)!r}, 'rb'))[0])"
        assert repr(figures) in run_python("-c", code)
    assert certificate.status is lsde.Status.OPTIMAL
    for estimator in unfitted:
        assert clone(estimator).fit(SHEET[:30]).n_components == 3


@pytest.mark.parametrize("path", sorted(SAVED.glob("first_files/*.lsde")), ids=lambda p: p.stem)
def test_the_first_files_still_open(path):
    model, expected = lsde.load(path), np.load(path.with_suffix(".npz"))
    embedder, rows = getattr(model, "embedder_", model), expected["rows"]
    assert_placed_alike(model.transform(rows), expected["output"], embedder.distance_to_data(rows))
    assert embedder.kernel().trace() == pytest.approx(expected["trace"])


@pytest.mark.parametrize("row", range(5))
def test_one_wrong_answer_is_not_alike(row):
    saved = np.load(SAVED / "version_1" / "landmark_robust.npz")
    places, scores = saved["transform"].copy(), saved["score"].copy()
    places[row], scores[row] = places[row - 1], 0.9 * scores[row]
    with pytest.raises(AssertionError):
        assert_placed_alike(places, saved["transform"], saved["distance"])
    with pytest.raises(AssertionError):
        assert_scored_alike(scores, saved["score"])


def stored_names(node, path=""):
    if isinstance(node, dict):
        for name, value in node["fields"].items():
            yield f"{path}{name}"
            if name != "tables":  # whose names are data
                yield from stored_names(value, f"{path}{name}/")
    elif isinstance(node, list):
        for item in node:
            yield from stored_names(item, path)


@pytest.mark.parametrize("case", CASES)
def test_the_stored_names_are_those_of_their_version(case):
    """If this fails, raise the version and write a migration. Never edit a released file."""
    folder = SAVED / f"version_{schema.VERSION}"
    assert list(models.MIGRATIONS) == list(range(1, schema.VERSION))
    found = set(stored_names(schema.encode(open_saved(folder / f"{case}.pickle"))))
    if (path := folder / f"{case}.lsde").exists():
        with path.open("rb") as file:
            assert found == set(stored_names(container.read(file, schema.VERSION)[1]))


@pytest.mark.parametrize("case", CASES)
def test_pickles_name_no_internal_class(case):
    model = open_saved(SAVED / f"version_{schema.VERSION}" / f"{case}.pickle")
    words = [word for _, word, _ in pickletools.genops(pickle.dumps(model))]
    assert {w for w in words if str(w).startswith("lsde.")} == {type(model).__module__}


def test_a_pickle_from_a_newer_release_says_so(monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(schema, "VERSION", 99)
        content = pickle.dumps(lsde.SDE())
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        pickle.loads(content)
