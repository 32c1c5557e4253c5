"""The public stages are the fit, and can be reused and edited."""

import doctest
import functools
import inspect

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from lsde import SDE, IncrementalSDE, LandmarkSDE, ProblemTooLargeError, datasets, stages
from lsde.metrics import global_correlation, neighbor_recall, procrustes_error

pytestmark = pytest.mark.filterwarnings("ignore::lsde.DisconnectedGraphWarning")
DIGITS = load_digits().data[:560]
SHEET, FLAT = datasets.make_s_curve(700, random_state=0)
STAGES = "neighbors", "graph", "unfold", "restore", "layout"


@pytest.fixture(scope="module")
def digits():
    neighbors = stages.neighbors(DIGITS)
    return neighbors, stages.unfold(stages.graph(neighbors), n_landmarks=40)


@pytest.mark.parametrize("X", [SHEET, DIGITS], ids=["sheet", "cloud"])
@pytest.mark.parametrize("exact", [False, True])
def test_the_stages_give_the_estimators_map(X, exact):
    X = X[:150] if exact else X
    model = (SDE() if exact else LandmarkSDE(n_landmarks=40)).fit(X)
    neighbors = stages.neighbors(X, exact=exact)
    count = {} if exact else {"n_landmarks": 40}
    unfolding = stages.unfold(stages.graph(neighbors, exact=exact, **count), **count)
    made = stages.restore(unfolding) if unfolding.fits else stages.layout(neighbors, unfolding)
    assert (unfolding.fits, unfolding.certificate) == (not model.laid_out_, model.certificate_)
    np.testing.assert_array_equal(made.embedding, model.embedding_)
    np.testing.assert_array_equal(made.place(X[:9] + 0.1), model.transform(X[:9] + 0.1))


@pytest.mark.parametrize("estimator", [SDE, LandmarkSDE, IncrementalSDE])
@pytest.mark.parametrize(("X", "last"), [(SHEET[:200], "restore"), (DIGITS[:90], "layout")])
def test_every_mode_calls_the_public_functions(estimator, X, last, monkeypatch):
    called = []

    def spying(stage):
        @functools.wraps(stage)
        def spy(*values, **parameters):
            called.append(stage.__name__)
            return stage(*values, **parameters)

        return spy

    for name in STAGES:
        monkeypatch.setattr(stages, name, spying(getattr(stages, name)))
    estimator().fit(X)
    assert called == ["neighbors", "graph", "unfold", last]


@pytest.mark.parametrize("name", STAGES)
def test_defaults_are_the_estimators(name):
    defaults, taken = (
        LandmarkSDE().get_params(),
        inspect.signature(getattr(stages, name)).parameters,
    )
    assert (shared := defaults.keys() & taken.keys())
    assert {key: taken[key].default for key in shared} == {key: defaults[key] for key in shared}


def test_results_can_be_used_again_and_again(digits):
    first = stages.layout(*digits).embedding
    assert procrustes_error(first, stages.layout(*digits, separation=1).embedding) > 0.05
    assert stages.restore(digits[1]).embedding.shape == first.shape
    np.testing.assert_array_equal(stages.layout(*digits).embedding, first)


@pytest.mark.parametrize("width", [1, 2, 3])
def test_a_layout_follows_an_outline_in_any_units(digits, width):
    outline = PCA(width).fit_transform(DIGITS)
    given = outline.copy()
    made, other = (stages.layout(digits[0], Y).embedding for Y in (outline, 1024 * outline))
    np.testing.assert_array_equal(outline, given)
    assert procrustes_error(made, other) < 0.01
    assert neighbor_recall(DIGITS, made) > neighbor_recall(DIGITS, outline) + 0.15
    assert global_correlation(outline, made) > 0.6


@pytest.mark.parametrize("form", ["copies", "sparse", "table", "graph", "outlier"])
def test_an_outline_serves_every_form_of_input(form):
    X = DIGITS[:200]
    X = {"copies": np.vstack([X, X[:50]]), "outlier": np.vstack([X, 50 * X[:1]])}.get(form, X)
    given, options = {
        "sparse": (sparse.csr_array(X), {}),
        "table": (cdist(X, X), {"metric": "precomputed"}),
        "graph": (kneighbors_graph(X, 12, mode="distance"), {"metric": "precomputed"}),
        "outlier": (X, {"robust": True}),
    }.get(form, (X, {}))
    outline = PCA(2).fit(X[:200]).transform(X).tolist()
    Y = stages.layout(stages.neighbors(given, **options), outline).embedding
    assert Y.shape == (len(X), 2)
    assert neighbor_recall(X[:200], Y[:200]) > 0.65


@pytest.mark.parametrize(("n", "exact"), [(1500, False), (400, True), (1200, True)])
def test_a_tube_lies_flat_once_its_graph_is_cut(n, exact):
    angle, height = (truth := np.random.default_rng(n).uniform(0, [2 * np.pi, 3], (n, 2))).T
    tube = np.column_stack([np.cos(angle), np.sin(angle), height])
    graph = stages.graph(stages.neighbors(tube, exact=exact), exact=exact)
    np.testing.assert_allclose(
        graph.distances, np.linalg.norm(np.subtract(*tube[graph.edges.T]), axis=1)
    )
    seam = np.ptp(angle[graph.edges], axis=1) > np.pi
    opened = stages.unfold(graph.with_edges(graph.edges[~seam]))
    assert opened.fits
    Y = stages.restore(opened).embedding
    assert procrustes_error(truth[graph.rows], Y[graph.rows]) < 0.02
    inner = np.abs(angle - np.pi) < 2.9  # a row beside the cut may land on its other side
    assert procrustes_error(truth[inner], Y[inner]) < 0.02
    assert seam.any() and len(graph.edges) == len(seam)


@pytest.mark.parametrize("exact", [False, True])
def test_an_edit_is_obeyed_on_flat_data(exact):
    """A slit lets a ring open, which the shortcut for flat data must not overrule."""
    angle, radius = np.random.default_rng(0).uniform([0, 10], [2 * np.pi, 10.01], (600, 2)).T
    ring = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    graph = stages.graph(stages.neighbors(ring, exact=exact), exact=exact)
    slit = graph.with_edges(graph.edges[np.ptp(angle[graph.edges], axis=1) < np.pi])
    assert np.ptp(stages.restore(stages.unfold(slit)).embedding[:, 0]) > 30


def test_mistakes_are_named(digits):
    neighbors, unfolding = digits
    graph, small = stages.graph(neighbors), stages.graph(stages.neighbors(SHEET[:50]))
    for error, words, call in [
        (TypeError, "stages.neighbors returns", lambda: stages.graph(DIGITS)),
        (TypeError, "stages.graph returns", lambda: stages.unfold(neighbors)),
        (TypeError, "stages.unfold returns", lambda: stages.restore(graph)),
        (ValueError, "NaN", lambda: stages.neighbors([[0, np.nan], [1, 2]])),
        (ValueError, "C must", lambda: stages.unfold(graph, C=-1)),
        (ValueError, "each of the 560", lambda: stages.layout(neighbors, DIGITS[:9, :2])),
        (ValueError, "not all alike", lambda: stages.layout(neighbors, np.ones((560, 2)))),
        (ValueError, "other rows", lambda: stages.layout(stages.neighbors(SHEET), unfolding)),
        (ValueError, "other rows", lambda: stages.layout(stages.neighbors(-DIGITS), unfolding)),
        (TypeError, "its embedding", lambda: stages.layout(neighbors, stages.restore(unfolding))),
        (ValueError, "outline contains NaN", lambda: stages.layout(neighbors, DIGITS * np.nan)),
        (ValueError, "to neighbors too", lambda: stages.graph(neighbors, max_anchors=60)),
        (ValueError, "to graph too", lambda: stages.unfold(small, n_landmarks=20)),
        (ValueError, "no anchor", lambda: graph.with_edges([[0, 560]])),
        (ValueError, "pairs of row numbers", lambda: graph.with_edges([0.5, 1])),
        (ValueError, "3 columns", lambda: stages.restore(unfolding).place(SHEET)),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_every_parameter_of_the_estimators_reaches_a_stage():
    taken = {key for name in STAGES for key in inspect.signature(getattr(stages, name)).parameters}
    # The stages take rows that are scaled already.
    assert {*SDE().get_params(), *LandmarkSDE().get_params()} - taken == {"standardize"}


def test_results_cannot_be_changed_by_writing_into_them(digits):
    neighbors, unfolding = digits
    arrays = [neighbors.rows, neighbors.indices, neighbors.distances, unfolding.graph.distances]
    arrays += [unfolding.rows, unfolding.coordinates, unfolding.eigenvalues]
    assert not any(array.flags.writeable for array in arrays)


def test_columns_are_known_by_name():
    frame = pd.DataFrame(SHEET[:60], columns=list("xyz"))
    made = stages.restore(stages.unfold(stages.graph(stages.neighbors(frame))))
    np.testing.assert_array_equal(made.place(frame), made.place(SHEET[:60]))
    with pytest.raises(ValueError, match="another order"):
        made.place(frame[list("zyx")])


def test_the_limit_on_exact_rows_holds(monkeypatch):
    monkeypatch.setattr("lsde.limits.EXACT_ROWS", 50)
    with pytest.raises(ProblemTooLargeError, match="at most 50"):
        stages.neighbors(SHEET, exact=True)


def test_a_cap_keeps_the_landmarks_and_leaves_novelty_its_rows():
    sphere = normalize(np.random.default_rng(0).normal(size=(700, 3)))
    for X in sphere, DIGITS:
        model = LandmarkSDE(max_anchors=100, n_landmarks=20).fit(X)
        assert model.laid_out_ and len(model.anchor_indices_) == 100
        assert np.isin(model.landmark_indices_, model.anchor_indices_).all()
        assert model.novelty_pvalue(X[:1] + 50) < 0.003


def test_without_a_layout_its_limits_do_not_count(monkeypatch):
    monkeypatch.setattr("lsde.limits.LAYOUT_ROWS", 100)
    assert len(LandmarkSDE(polish=False, n_landmarks=20).fit(DIGITS).anchor_indices_) == len(DIGITS)


@pytest.mark.parametrize("estimator", [SDE, LandmarkSDE])
def test_dask_rows_that_are_all_drawn_are_read_only_for_that(estimator):
    reads, X = [], np.vstack([SHEET[:200], [[90.0, 90, 90]]])
    lazy = da.from_array(X, (101, 3)).map_blocks(lambda b: reads.append(1) or b, meta=X[:0])
    estimator(robust=True).fit(lazy)
    assert len(reads) <= 2 * 2  # blocks, times passes: for the checksums, and for the rows


def test_the_docstring_runs():
    failed, attempted = doctest.testmod(stages)
    assert attempted and not failed
