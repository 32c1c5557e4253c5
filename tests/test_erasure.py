"""Nothing that a stream stores lets a row be worked out once it is erased or has expired."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from saved import make_traces as old
from scipy import sparse
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist
from support import cloud
from test_window import SHEET, rows_held, with_gaps

import lsde
from lsde import IncrementalSDE
from lsde.datasets import make_s_curve, make_trefoil

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TRACES = Path(__file__).parent / "saved" / "traces"


def stream(**parameters):
    return IncrementalSDE(n_landmarks=20, **parameters)


def stored_floats(model, folder):
    """The arrays of a saved file, which any reader gets from numpy."""
    model.save(folder / "model")
    with np.load(folder / "model") as file:
        return [array for array in file.values() if array.dtype.kind == "f"]


def pickled_floats(model):
    buffers = []
    pickle.dumps(model, 5, buffer_callback=buffers.append)
    views = map(memoryview, buffers)
    return [np.asarray(view) for view in views if view.format in ("d", "f")]


def wide(rows):
    return sparse.hstack([sparse.csr_array(rows), sparse.csr_array((len(rows), 2500))], "csr")


def are_places(array, model):
    """Whether these are the other rows' coordinates, on the map or in the kernel."""
    if array.ndim != 2 or array.shape[1] < 2:
        return False
    kernel, embedding = model.kernel(), model.embedding_
    if len(array) == len(kernel):
        gram = array @ array.T
        if np.allclose(gram / gram.trace(), kernel / kernel.trace()):
            return True
    return np.median(cdist(array[:, :2], embedding).min(axis=1)) < 1e-3 * embedding.std()


KINDS = {
    "cloud": (cloud(400, 8), {}),
    "sheet": (SHEET[:500], {"max_anchors": 200}),
    "flat": (cloud(400, 2), {}),
    "robust sheet": (SHEET[:500], {"robust": True}),
    "robust cloud": (cloud(400, 8), {"robust": True, "contamination": 0.05}),
    "gaps": (with_gaps(SHEET[:500]), {"metric": "nan_euclidean"}),
    "cloud with gaps": (with_gaps(cloud(400, 8)), {"metric": "nan_euclidean"}),
    "cosine": (cloud(400, 8), {"metric": "cosine"}),
    "sparse": (cloud(400, 8), {}),
    "indexed": (cloud(2400, 5) @ cloud(5, 700, seed=1), {}),  # large enough to search by cells
    "noisy sheet": (make_s_curve(900, jitter=0.8, random_state=0)[0], {}),
    "noisy loop": (make_trefoil(700, jitter=0.4, n_noise_features=30, random_state=0)[0], {}),
}
WAYS = [(way, history) for way in ("erased", "expired", "corrected") for history in (True, False)]


@pytest.mark.parametrize(
    ("kind", "way", "keep_history"),
    [
        pytest.param(kind, *way, marks=[pytest.mark.slow] * (j != i % 4))
        for i, kind in enumerate(KINDS)
        for j, way in enumerate(WAYS)
    ],
)
def test_only_the_places_of_the_others_depend_on_the_digits_of_a_row_that_is_gone(
    kind, way, keep_history, tmp_path
):
    """Two streams differ in the fifth digit of a landmark, and are compared once it has gone."""
    (X, options), form = KINDS[kind], wide if kind == "sparse" else np.array
    n = min(len(X) - 100, 2000)
    options = options | {"keep_history": keep_history, "window": n if way == "expired" else None}
    models = [stream(**options).fit(form(X[:n]))]
    row, other = int(models[0].landmark_indices_.min()), X[:n].copy()
    other[row] += 1e-5 * np.random.default_rng(0).normal(size=X.shape[1])
    models.append(stream(**options).fit(form(other)))
    for model in models:
        if way == "erased":
            model.forget([row])
        elif way == "expired":
            model.partial_fit(form(X[n : n + row + 1]))
        else:
            model.partial_fit(form(X[-1:]), ids=[row])
        assert row not in model.kept_indices_
    for read in pickled_floats, lambda model: stored_floats(model, tmp_path):
        arrays = list(zip(*map(read, models), strict=True))
        assert len(arrays) > 3
        for one, two in arrays:
            known = np.isfinite(one) & np.isfinite(two)
            apart = np.abs(one[known] - two[known]) / (1 + np.abs(one[known]))
            # A rounded value is the same in both, or a whole step apart.
            has_digits = ((apart > 1e-11) & (apart < 1e-4)).mean() > 1e-3 if known.any() else False
            assert not has_digits or are_places(one, models[0]), one.shape


def solved_from_spacing(arrays, others):
    """The rows that would explain an array as the others' mean distances to their ten nearest."""
    nearest = np.sort(cdist(others, others), axis=1)[:, 1:11]
    for array in (array for array in arrays if array.shape == (len(others),)):
        distances = 10 * array - nearest[:, :9].sum(axis=1)
        some = distances < nearest[:, 9] - 1e-9
        if some.sum() > others.shape[1]:
            near, distances = others[some], distances[some]
            yield least_squares(
                lambda x, near=near, distances=distances: cdist([x], near)[0] - distances,
                near.mean(axis=0),
            ).x


def measurements_held(arrays, row, others):
    """How many of the row's distances to the others are stored, alone or in a sum of squares."""
    distances = np.sort(cdist([row], others)[0])[:20]
    squares = distances**2
    sums = (squares[:, None] + squares)[np.triu_indices(len(squares), 1)]
    stored = np.concatenate([array.ravel() for array in arrays])
    figures = np.concatenate([distances, squares, sums])
    return sum(np.isclose(stored, figure, rtol=1e-12, atol=0).any() for figure in figures)


def solved_from_the_mean(model, others, centred=slice(None)):
    """On a plane the map is a rigid motion, so its origin is the mean of those ``centred``."""
    motion = np.linalg.lstsq(np.column_stack([model.embedding_, np.ones(len(others))]), others)[0]
    return (len(others[centred]) + 1) * motion[-1] - others[centred].sum(axis=0)


def test_a_row_cannot_be_solved_for_from_the_spacing_of_its_neighbours(tmp_path):
    X = np.random.default_rng(0).normal(size=(600, 5))
    whole = pickle.dumps(stream().fit(X))
    for row in range(8):
        arrays = stored_floats(pickle.loads(whole).forget([row]), tmp_path)
        guesses = solved_from_spacing(arrays, np.delete(X, row, axis=0))
        assert all(np.linalg.norm(guess - X[row]) > 0.1 for guess in guesses)


@pytest.mark.parametrize("keep_history", [True, False])
@pytest.mark.parametrize("way", ["erased", "expired"])
def test_no_distance_is_kept_of_a_row_that_was_no_anchor(way, keep_history, tmp_path):
    model = stream(max_anchors=300, keep_history=keep_history).fit(SHEET[:500])
    gone = np.setdiff1d(range(500, 540), model.partial_fit(SHEET[500:]).anchor_indices_)
    model.forget(gone) if way == "erased" else model.set_params(window=360)
    arrays, others = stored_floats(model, tmp_path), SHEET[model.anchor_indices_]
    assert len(gone) > 10
    assert not any(measurements_held(arrays, row, others) for row in SHEET[gone])


@pytest.mark.parametrize("first", [1, 2, 10, 50])
def test_a_row_cannot_be_solved_for_from_the_origin_of_the_map(first):
    """Later maps are laid on the first, so they would keep the mean of its rows at the origin."""
    errors = []
    for seed in range(5):
        X = cloud(70, 2, seed)
        model = IncrementalSDE().fit(X[:first]).partial_fit(X[first:]).forget([0])
        errors.append(np.linalg.norm(solved_from_the_mean(model, X[1:], slice(first - 1)) - X[0]))
    assert np.median(errors) > 0.1 and min(errors) > 1e-3


def test_a_row_cannot_be_solved_for_from_the_axes_of_the_map():
    errors = []
    for seed in range(5):
        model = IncrementalSDE().fit(cloud(50, 2, seed))
        place, others = model.embedding_[0], model.forget([0]).embedding_
        product = -np.cov(others.T, bias=True)[0, 1] * len(others)
        errors.append(abs(product - place[0] * place[1]))
    assert np.median(errors) > 0.05


@pytest.mark.parametrize("keep_history", [True, False])
def test_a_value_that_filled_the_gaps_of_others_goes_with_its_row(keep_history, tmp_path):
    X = np.column_stack([SHEET[:200], np.full(200, np.nan)])
    X[5, 3] = 1234.5
    model = stream(metric="nan_euclidean", keep_history=keep_history).fit(X)
    assert model.inverse_transform(model.embedding_[-1:])[0, 3] == pytest.approx(1234.5)
    arrays = stored_floats(model.forget([5]), tmp_path)
    assert not any(np.isclose(array, 1234.5).any() for array in arrays)


@pytest.mark.parametrize("X", [cloud(400, 8), SHEET[:400], cloud(400, 2)])
def test_erasing_rows_leaves_the_other_anchors_exactly_where_they_were(X):
    model = stream().fit(X)
    before, anchors = model.embedding_, np.setdiff1d(model.anchor_indices_, range(30))
    after = model.forget(range(30)).embedding_
    np.testing.assert_allclose(after[anchors - 30], before[anchors], atol=1e-9)


def opened(name):
    """A stream of an earlier release, which must first answer as it did."""
    model = lsde.load(TRACES / f"{name}.lsde")
    np.testing.assert_allclose(model.embedding_, np.load(TRACES / f"{name}.npy"), atol=1e-7)
    return model


def test_the_spacing_that_0_4_0_left_is_not_stored_again(tmp_path):
    def least_error(arrays):
        guesses = solved_from_spacing(arrays, np.delete(old.CLOUD, old.ERASED, axis=0))
        return min((np.linalg.norm(x - old.CLOUD[old.ERASED]) for x in guesses), default=np.inf)

    with np.load(TRACES / "cloud.lsde") as file:
        assert least_error(file.values()) < 1e-6
    assert least_error(pickled_floats(opened("cloud"))) > 0.1
    assert least_error(stored_floats(model := opened("cloud"), tmp_path)) > 0.1
    assert pickle.dumps(lsde.load(tmp_path / "model").embedding_) == pickle.dumps(model.embedding_)


def test_the_mean_that_0_4_0_left_is_not_stored_again(tmp_path):
    others, row = np.delete(old.PLANE, old.ERASED, axis=0), old.PLANE[old.ERASED]
    np.testing.assert_allclose(solved_from_the_mean(model := opened("plane"), others), row)
    model.save(tmp_path / "model")
    assert np.linalg.norm(solved_from_the_mean(lsde.load(tmp_path / "model"), others) - row) > 0.02


@pytest.mark.parametrize("name", ["window", "narrowed"])
def test_expired_rows_that_an_earlier_release_saved_are_not_stored_again(name, tmp_path):
    np.testing.assert_array_equal(rows_held(opened(name), old.SHEET, tmp_path), np.arange(10, 160))


@pytest.mark.parametrize("name", ["gaps", "gaps_no_history"])
@pytest.mark.parametrize("erased", [range(0, 200, 3), range(90, 140), range(1, 200)], ids=str)
def test_rows_are_erased_from_a_stream_of_0_3_that_left_out_vague_ones(name, erased, tmp_path):
    model = opened(name).forget(erased)
    held = rows_held(model, old.GAPPY, tmp_path)
    assert not np.isin(erased, held).any() and np.isin(model.ids_, held).all()
    assert np.isfinite(model.partial_fit(old.GAPPY[:50] + 0.01).embedding_).all()


def test_a_cosine_stream_of_0_4_0_knows_a_replay():
    assert opened("cosine").partial_fit(old.CLOUD[:40], ids=range(40)).n_samples_seen_ == 40
