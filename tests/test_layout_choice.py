"""The choice between true scale and a layout: its figure, its override, and that it is no cliff."""

import pickle

import numpy as np
import pytest
import shapes
import textbook_shapes
from sklearn.datasets import load_digits
from support import every_mode, feed

from lsde import IncrementalSDE, LandmarkSDE, stages
from lsde.metrics import edge_distortion, neighbor_recall, procrustes_error

SHEET, FLAT = textbook_shapes.s_curve(300, seed=0)
DIGITS = load_digits().data[:150]


@every_mode
def test_the_misfit_chooses_unless_the_user_does(make):
    sheet, cloud = make().fit(SHEET), make().fit(DIGITS)
    assert 0 < sheet.misfit_ <= 0.13 < cloud.misfit_
    assert (sheet.laid_out_, cloud.laid_out_) == (False, True)
    laid, restored = make(layout=True).fit(SHEET), make(layout=False).fit(DIGITS)
    assert (laid.laid_out_, restored.laid_out_) == (True, False)
    assert laid.misfit_ == sheet.misfit_ == pickle.loads(pickle.dumps(laid)).misfit_
    assert restored.misfit_ > 0.13
    assert procrustes_error(FLAT, laid.embedding_) < 0.08
    assert neighbor_recall(DIGITS, restored.embedding_) < neighbor_recall(DIGITS, cloud.embedding_)
    np.testing.assert_array_equal(make(layout=False).fit(SHEET).embedding_, sheet.embedding_)


@pytest.mark.parametrize(("X", "layout"), [(SHEET, True), (DIGITS, False)], ids=["sheet", "cloud"])
def test_a_stream_keeps_to_the_choice(X, layout):
    model = feed(IncrementalSDE(layout=layout), X[:-10], 3).partial_fit(X[-10:])
    assert model.laid_out_ == model.refine().laid_out_ == layout
    assert np.isfinite(model.misfit_)


def test_without_the_polish_nothing_is_judged():
    assert np.isnan(LandmarkSDE(polish=False, n_landmarks=30).fit(SHEET).misfit_)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"layout": True, "polish": False}, "Set polish=True"),
        ({"layout": False, "separation": 1}, "layout=False forbids"),
        ({"layout": False, "label_weight": 0.5}, "layout=False forbids"),
        ({"layout": "yes"}, "layout must be one of"),
    ],
)
def test_contradictions_are_refused(parameters, words):
    with pytest.raises(ValueError, match=words):
        LandmarkSDE(**parameters).fit(SHEET, np.arange(300) % 2)


@pytest.mark.parametrize(
    "made",
    [textbook_shapes.s_curve(1000, 1, noise=0.1), shapes.ell(1000, 2), shapes.roll(1000, seed=3)],
    ids=["noisy S", "L", "roll"],
)
def test_a_sheet_that_is_laid_out_is_near_its_true_scale_map(made):
    neighbors = stages.neighbors(made[0])
    unfolding = stages.unfold(stages.graph(neighbors))
    restored, laid = stages.restore(unfolding), stages.layout(neighbors, unfolding)
    assert unfolding.fits
    assert procrustes_error(restored.embedding, laid.embedding) < 0.07


def test_true_scale_by_request_restores_the_lengths_of_a_kernel_that_does_not_fit():
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 1200))
    peaks = np.column_stack([x, y, 1.6 * np.sin(np.pi * x) * np.tanh(3 * y)])
    unfolding = stages.unfold(stages.graph(stages.neighbors(peaks)))
    own, forced = (stages.restore(unfolding, layout=asked).embedding for asked in ("auto", False))
    assert not unfolding.fits
    assert edge_distortion(peaks, forced) < 0.9 * edge_distortion(peaks, own)


@pytest.mark.slow
def test_the_ears_do_not_flip_between_samples(real):
    X, truth = real("geometry/ears")["X"].astype(float), real("geometry/ears")["truth"]
    samples = [np.random.default_rng(seed).permutation(710)[:639] for seed in range(10)]
    errors = [
        procrustes_error(truth[some], LandmarkSDE(3).fit_transform(X[some])) for some in samples
    ]
    assert np.quantile(errors, 0.9) < 0.47
