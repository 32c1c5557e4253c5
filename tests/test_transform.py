"""New rows, in every mode."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph
from support import MODES, batch_modes, cloud, every_mode, roll

from lsde import SDE, datasets


@pytest.fixture(scope="module", params=MODES)
def model(request):
    return MODES[request.param]().fit(roll(200))


def test_each_row_is_placed_alone(model):
    new = roll(20, seed=1)
    together = model.transform(new)
    np.testing.assert_allclose(model.transform(new[::-1])[::-1], together, atol=1e-9)
    np.testing.assert_allclose([model.transform([row])[0] for row in new], together, atol=1e-9)


def test_training_rows_map_to_their_embedding(model):
    np.testing.assert_allclose(model.transform(roll(200)[:50]), model.embedding_[:50], atol=1e-9)
    np.testing.assert_allclose(model.transform(roll(200) + 1e-9), model.embedding_, atol=1e-6)


def test_the_map_is_continuous(model):
    def largest_step(count):
        path = model.transform(np.linspace(roll(200)[0], roll(200)[1], count))
        return np.linalg.norm(np.diff(path, axis=0), axis=1).max()

    assert largest_step(20_000) < largest_step(2000) / 5


def test_transform_changes_nothing(model):
    before, new = model.embedding_.copy(), roll(200, seed=1)
    first = model.transform(new)
    expected, first[:] = first.copy(), 0
    np.testing.assert_array_equal(model.transform(new), expected)
    np.testing.assert_array_equal(model.embedding_, before)


@every_mode
def test_the_model_shares_no_memory_with_its_input_or_output(make):
    X, model = roll(60), make()
    output = model.fit_transform(X)
    expected, X[:], output[:] = output.copy(), 0, 0
    np.testing.assert_array_equal(model.embedding_, expected)
    np.testing.assert_allclose(model.transform(roll(60)), expected, atol=1e-9)


def test_far_rows_are_finite_and_known_to_be_far(model):
    rows = [roll(200)[0], np.zeros(3), roll(200)[0] + 1e6, np.full(3, 1e60)]
    assert np.isfinite(model.transform(rows)).all()
    distances = model.distance_to_data(rows)
    assert distances[0] == 0
    assert distances[2] > 1e6


def test_a_row_equally_far_from_all_neighbours():
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    model = SDE().fit(np.column_stack([np.cos(angles), np.sin(angles)]))
    np.testing.assert_allclose(model.transform([[0, 0]]), 0, atol=1e-6)


def test_many_rows_need_little_memory(model):
    X = roll(100_000, seed=2)
    tracemalloc.start()
    model.transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 100_000 * 200 / 5


@every_mode
@pytest.mark.parametrize("n_components", [1, 2, 8])
def test_inverse_transform(make, n_components):
    along = np.linspace(0, 4, 150)
    X = np.column_stack([np.cos(along), np.sin(along), along]) + 1e-3 * cloud(150, 3)
    model = make(n_components=n_components).fit(X[::2])
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), X, atol=0.03)
    assert np.isfinite(model.inverse_transform(1.1 * model.embedding_)).all()
    with pytest.raises(ValueError, match="columns"):
        model.inverse_transform(np.ones((1, n_components + 1)))


def test_round_trip_on_a_sheet():
    X, new = np.split(datasets.make_s_curve(500, random_state=0)[0], [400])
    model = SDE().fit(X)
    assert (
        np.median(np.linalg.norm(model.inverse_transform(model.transform(new)) - new, axis=1)) < 0.1
    )


@every_mode
@pytest.mark.parametrize("distance", [100, 1e4])
def test_far_rows_land_outside_the_map_in_any_direction(make, distance):
    model, directions = make().fit(roll(400)), cloud(200, 3, 1)
    far = distance * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    assert cdist(model.transform(far), model.embedding_).min() > distance / 4


@pytest.mark.parametrize("form", ["table", "graph"])
@pytest.mark.parametrize("X", [roll(330), cloud(330)], ids=["sheet", "cloud"])
@batch_modes
def test_distances_in_other_units_get_places(make, X, form):
    X, new = X[:300], X[300:]
    known = cdist(X, X) if form == "table" else kneighbors_graph(X, 12, mode="distance")
    model = make(metric="precomputed").fit(known)
    right = model.transform(cdist(new, X))
    for unit in 1e-9, 1e-3, 0.1, 0.2, 0.3, 10, 1e6:
        placed = model.transform(unit * cdist(new, X))
        assert np.isfinite(placed).all()
        if unit < 1:  # the nearest rows are still the same
            assert np.median(np.linalg.norm(placed - right, axis=1)) < 0.3 * right.std()
