"""Each rule of thumb pays: some input comes out well with it, and badly without."""

import numpy as np
import pytest
import shapes
from support import feed

from lsde import SDE, IncrementalSDE, LandmarkSDE, datasets
from lsde.fitting.sample import prepare_sample
from lsde.graph.points import EuclideanPoints
from lsde.landmarks.witness import weigh_testimony
from lsde.metrics import procrustes_error
from lsde.stream.settling import settle

pytestmark = pytest.mark.slow
NO_PAIRS = np.zeros((0, 2), np.intp)
ROUGH_FIT = LandmarkSDE(n_landmarks=60, refine_patches=False)


def error(model, X, truth, parts=1):
    pieces = (np.split(rows, parts) for rows in (truth, model.fit_transform(X)))
    return max(map(procrustes_error, *pieces))


def dirty_error(model, sheet, kind, seed, share=0.05):
    X, inlier = datasets.contaminate(sheet[0], kind, share, random_state=seed)
    return procrustes_error(sheet[1][inlier], model.fit_transform(X)[inlier])


def streamed_error(X, truth, batches):
    return procrustes_error(truth, feed(IncrementalSDE(), X, batches).embedding_)


def share_flagged(X):
    return np.mean(prepare_sample(EuclideanPoints(X), SDE(robust=True)._settings()).groups < 0)


def keep_every_edge(points, near, *others):
    return near


def walled_roll():
    sheet = datasets.make_swiss_roll(2000, n_noise_features=20, random_state=615)
    return dirty_error(LandmarkSDE(robust=True, n_landmarks=150), sheet, "bridges", 15)


def bridged_s_curve():
    sheet = datasets.make_s_curve(2000, n_noise_features=20, random_state=601)
    return dirty_error(LandmarkSDE(robust=True, n_landmarks=150), sheet, "bridges", 1)


def bridged_roll():
    sheet = datasets.make_swiss_roll(2000, n_noise_features=20, random_state=603)
    seed = np.random.default_rng([603, 1])
    return dirty_error(LandmarkSDE(robust=True, n_landmarks=100), sheet, "bridges", seed)


def share_missed(sheet, kind, batches):
    X, inlier = datasets.contaminate(sheet[0], kind, 0.05, random_state=9)
    return feed(IncrementalSDE(robust=True), X, batches).inlier_mask_[~inlier].mean()


def five_blobs():
    rng = np.random.default_rng(0)
    return np.vstack([rng.normal(size=5) * 8 + rng.normal(size=(50, 5)) for _ in range(5)])


def gapped_roll():
    return shapes.wind(shapes.scatter(2000, (89, 21), 0, lambda f, _: np.abs(f[:, 0] - 40) > 1.2))


# What to replace and with what, and a fault that then passes its bound.
RULES = {
    "stitches close cracks": (
        {"fitting.candidates.stitches": lambda *_: NO_PAIRS},
        lambda: error(SDE(), *datasets.make_swiss_roll(600, random_state=0)),
        0.01,
    ),
    "strings side by side form a surface": (
        {"landmarks.witness._STRING": -1},
        lambda: error(LandmarkSDE(n_landmarks=150), *shapes.grid_roll(600, 20)),
        0.01,
    ),
    "near-copies witness nothing": (
        {"landmarks.census._COPY": 0},
        lambda: error(LandmarkSDE(), *shapes.three_rolls(700), parts=3),
        0.03,
    ),
    "flattening removes creases": (
        {"polish.refinement.typical_dimension": lambda *_: 0},
        lambda: error(LandmarkSDE(), *shapes.comb(3000)),
        0.01,
    ),
    "noise is taken out of the lengths": (
        {"polish.refinement.without_noise": lambda lengths, _: lengths},
        lambda: error(
            LandmarkSDE(n_landmarks=150),
            *datasets.make_swiss_roll(3000, n_noise_features=20, noise=0.2, random_state=0),
        ),
        0.0046,
    ),
    "seams join parts all along a gap": (
        {"landmarks.witness._seams": lambda *_: NO_PAIRS},
        lambda: error(LandmarkSDE(n_landmarks=150), *gapped_roll()),
        0.01,
    ),
    "weak edges between adjacent anchors save anchors": (
        {
            "landmarks.anchors.weigh_testimony": (
                lambda *given: weigh_testimony(*given)._replace(likely=NO_PAIRS)
            )
        },
        lambda: len(ROUGH_FIT.fit(shapes.roll(20_000, noise=0.6)[0]).anchor_indices_),
        3000,
    ),
    "a stream guesses no shortcuts": (
        {"landmarks.witness.without_shortcuts": keep_every_edge},
        lambda: streamed_error(*shapes.clustered_roll(2000), 10),
        0.03,
    ),
    "a stream solves again when a rod is refuted": (
        {"stream.linking._DETOUR": np.inf},
        lambda: streamed_error(*shapes.uneven_roll(10_000, 2), 10),
        0.03,
    ),
    "a merge does not remember long guesses": (
        {"stream.memory._SHORT": np.inf},
        lambda: streamed_error(*shapes.uneven_roll(20_000, 20), 10),
        0.03,
    ),
    "a flap that swings over contradicts the map": (
        {"stream.growth._SWUNG": np.inf},
        lambda: streamed_error(*shapes.uneven_roll(20_000, 16), 10),
        0.03,
    ),
    "a torn map is solved again at the next review": (
        {"stream.update.settle": lambda stream, settings, _: settle(stream, settings)},
        lambda: streamed_error(*shapes.uneven_roll(12_000, 15), 10),
        0.03,
    ),
    "one-sided neighbours may be shortcuts": (
        {"landmarks.witness._two_sided": lambda near, _: near},
        lambda: streamed_error(*shapes.uneven_roll(12_000, 12), 10),
        0.03,
    ),
    "points that their neighbours' planes disown are suspects": (
        {"outliers.surface._DISOWNED": 2},
        lambda: dirty_error(
            LandmarkSDE(robust=True, n_landmarks=100),
            datasets.make_serpentine(2000, random_state=14),
            "uniform",
            14,
            0.3,
        ),
        0.03,
    ),
    "scraps end at creases": ({"outliers.surface._CREASED": 99}, walled_roll, 0.03),
    "bridges are not acquitted": (
        {"outliers.verdict.on_bridges": lambda *_: np.False_},
        bridged_roll,
        0.03,
    ),
    "anchors lose their false edges": (
        {"landmarks.anchors.without_false_edges": keep_every_edge},
        bridged_s_curve,
        0.03,
    ),
    "a young stream loses its false edges": (
        {
            f"stream.{module}.without_false_edges": keep_every_edge
            for module in ("linking", "settling")
        },
        lambda: dirty_error(
            IncrementalSDE(robust=True), datasets.make_swiss_roll(302, random_state=3), "uniform", 9
        ),
        0.05,
    ),
    "a young stream screens its anchors again": (
        {"stream.update.screened_again": lambda stream, _: stream},
        lambda: share_missed(datasets.make_swiss_roll(1200, random_state=0), "uniform", 12),
        0.33,
    ),
    "a stream remembers the rows that it rejected": (
        {"stream.admission._rejecting": lambda recent, *_: recent},
        lambda: share_missed(datasets.make_swiss_roll(800, random_state=1), "bridges", 1),
        0.2,
    ),
    "ties keep separate parts in shape": (
        {"fitting.trials._FOR_SHAPE": -np.inf},
        lambda: SDE().fit(five_blobs()).quality_.distortion,
        0.43,
    ),
    "planes narrow where sampling is thin": (
        {"outliers.residuals._ROUGH": np.inf},
        lambda: share_flagged(datasets.make_serpentine(400, random_state=1)[0]),
        0.02,
    ),
    "smooth groups are acquitted": (
        {"outliers.verdict.in_sound_groups": lambda *_: False},
        lambda: share_flagged(datasets.make_swiss_roll(300, random_state=0)[0]),
        0.06,
    ),
}
RULES_FOR_REAL_DATA = {
    "a short path makes a doubtful edge believed": (
        {"landmarks.witness.within_three_hops": lambda _, __, pairs: np.zeros(len(pairs), bool)},
        lambda real: 1 - LandmarkSDE().fit(real("oil_flow")["X"]).quality_.recall,
        0.235,
    ),
    "intruders are pushed to their distance in the data": (
        {"polish.pressing.outline": lambda points, _: np.zeros((len(points), 1))},
        lambda real: 1 - LandmarkSDE().fit(real("mammoth10k")["X"]).quality_.recall,
        0.28,
    ),
    "scraps are left out of the surface": (
        {"outliers.surface._SCRAP": 0},
        lambda real: share_flagged(real("cmu_mocap86")["X"].astype(float)),
        0.03,
    ),
    "near misses are acquitted": (
        {"outliers.verdict.near_misses": lambda *_: False},
        lambda real: share_flagged(real("uw_wifi")["X"].astype(float)),
        0.03,
    ),
}


def assert_it_pays(replacements, fault, bound, monkeypatch, *data):
    with_rule = fault(*data)
    for name, value in replacements.items():
        monkeypatch.setattr(f"lsde.{name}", value)
    assert with_rule < bound < fault(*data)


@pytest.mark.parametrize("rule", RULES)
def test_the_rule_pays(rule, monkeypatch):
    assert_it_pays(*RULES[rule], monkeypatch)


@pytest.mark.parametrize("rule", RULES_FOR_REAL_DATA)
def test_the_rule_pays_on_real_data(rule, monkeypatch, real):
    assert_it_pays(*RULES_FOR_REAL_DATA[rule], monkeypatch, real)
