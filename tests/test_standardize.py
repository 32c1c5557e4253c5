"""``standardize=True`` scales a table inside the model, whatever its columns hold."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.preprocessing import scale
from support import cloud

import lsde
from lsde import SDE, IncrementalSDE, LandmarkSDE, OutlierDetector, SDEKernel, plot
from lsde.data.categories import encode_categories
from lsde.data.scaling import learn_scaling
from lsde.metrics import procrustes_error

pytestmark = pytest.mark.filterwarnings("ignore::lsde.DisconnectedGraphWarning")
UNITS = np.array([1e-4, 1, 3e5, 7])
X = cloud(120, 4)
ESTIMATORS = [SDE(), LandmarkSDE(n_landmarks=20), IncrementalSDE(), SDEKernel(3), OutlierDetector()]
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)


def table(n=120, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "metres": 1e4 * rng.normal(size=n),
            "kind": rng.choice(["a", "<b>", "ü", None], n, p=[0.5, 0.3, 0.1, 0.1]),
            "late": rng.random(n) < 0.3,
            "grams": 1e-3 * rng.normal(size=n),
            "grade": pd.Categorical(rng.choice([3, 1, 2], n)),
            "constant": 0.1,
        }
    )


def standardized(estimator, **parameters):
    return clone(estimator).set_params(standardize=True, **parameters)


def answers(model, rows):
    return np.asarray(getattr(model, "transform", getattr(model, "score_samples", None))(rows))


@every_estimator
def test_it_is_a_scaler_before_the_estimator(estimator):
    """Powers of two change no digit, so even a stream's rounded scales agree."""
    units = 2.0 ** np.array([-13, 0, 18, 3])
    rows, new = scale(X[:100]), X[100:]
    expected = answers(clone(estimator).fit(rows), new)
    found = answers(standardized(estimator).fit(rows * units), new * units)
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize(
    "form", [lambda t: t, lambda t: dd.from_pandas(t, 5)], ids=["memory", "dask"]
)
def test_every_column_weighs_the_same_and_a_constant_nothing(form):
    rows = table(500)
    rows.loc[::7, "metres"] = np.nan
    scaling = learn_scaling(form(rows), None)
    scaled = scaling(encode_categories(rows, scaling.kinds).to_numpy(float))
    variances = np.bincount(scaling.origins, np.nanvar(scaled, axis=0))
    np.testing.assert_allclose(variances, [1, 1, 1, 1, 1, 0], atol=1e-12)


@pytest.mark.parametrize(
    "form", [sparse.csr_array, lambda rows: da.from_array(rows, (17, 2)), np.ndarray.tolist]
)
def test_the_scales_do_not_depend_on_the_form(form):
    rows = (X + 1) * UNITS * (X > 0)
    model = SDE(standardize=True).fit(form(rows))
    np.testing.assert_allclose(model._scaling.deviations, rows.std(axis=0), rtol=1e-12)


def test_sparse_rows_stay_sparse():
    rows = sparse.random_array((80, 3000), density=0.05, rng=0, format="csr")
    model = LandmarkSDE(standardize=True, n_landmarks=20).fit(rows)
    assert sparse.issparse(model._map.extension.points.rows)
    np.testing.assert_allclose(model.transform(rows[:5]), model.embedding_[:5], atol=1e-6)


@every_estimator
def test_one_file_serves_new_rows_with_any_categories(estimator, tmp_path):
    model, new = standardized(estimator).fit(table()), table(8, seed=1)
    new.loc[0, "kind"] = "never seen"
    expected = answers(model, new)
    assert np.isfinite(expected).all()
    model.save(tmp_path / "model")
    for restored in lsde.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(answers(restored, new), expected)
    other_types = new.astype({"kind": "category", "grade": float, "late": int})
    np.testing.assert_array_equal(answers(model, other_types), expected)
    np.testing.assert_allclose(answers(model, dd.from_pandas(new, 3)), expected, atol=1e-9)
    np.testing.assert_allclose(answers(model, new[3:4]), expected[3:4], atol=1e-9)


@pytest.mark.parametrize("estimator", [SDE, IncrementalSDE])
def test_inverse_transform_returns_the_tables_units_and_categories(estimator):
    model = estimator(standardize=True).fit(rows := table())
    found = model.inverse_transform(model.embedding_[:20])
    pd.testing.assert_frame_equal(found, rows[:20].astype({"grade": int}), rtol=1e-6)
    model.fit(X * UNITS)
    np.testing.assert_allclose(model.inverse_transform(model.embedding_), X * UNITS, rtol=1e-5)


def test_gaps_are_filled_in_the_scaled_columns():
    rows = lsde.datasets.make_s_curve(300, random_state=0)[0]
    rows = scale(rows) @ np.linalg.qr(cloud(8, 3))[0].T
    gappy = np.where(np.random.default_rng(0).random(rows.shape) < 0.05, np.nan, scale(rows))
    model = LandmarkSDE(standardize=True, metric="nan_euclidean").fit(gappy * np.tile(UNITS, 2))
    assert procrustes_error(LandmarkSDE().fit_transform(scale(rows)), model.embedding_) < 0.1


def test_a_lazy_frame_of_coordinates_keeps_its_index():
    rows = table().set_index(np.arange(120) * 3)
    model = LandmarkSDE(standardize=True).set_output(transform="pandas")
    found = model.fit_transform(dd.from_pandas(rows, 3)).compute()
    assert found.index.equals(rows.index)
    np.testing.assert_allclose(found, model.embedding_, atol=1e-6)
    assert len(plot.distortion(model, rows).collections[0].get_array()) == 120


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (table(1200).assign(key=np.arange(1200).astype(str)), {}, "'key' has over 1,000"),
        (table().assign(day=pd.Timestamp("2030")), {}, "dates"),
        (table().assign(grams=np.nan), {}, "nan_euclidean"),
        (X, {"metric": "precomputed"}, "distances|rows themselves"),
        (table(), {"standardize": False}, "standardize=True"),
        (table(), {"standardize": "yes"}, "standardize must"),
    ],
)
@pytest.mark.parametrize("estimator", [LandmarkSDE, IncrementalSDE, OutlierDetector])
def test_what_cannot_be_scaled_is_refused_by_name(estimator, rows, options, cause):
    model = estimator(**{"standardize": True} | options)
    with pytest.raises(ValueError, match=cause):
        model.fit(rows)
    assert vars(model) == vars(clone(model))


def test_a_streams_scales_follow_its_rows():
    """At first one row has come, and then for a while one column does not vary."""
    rows = cloud(400, 2) * [1e-3, 1e3]
    rows[:50, 1] = 0
    model = IncrementalSDE(standardize=True)
    for batch in np.split(rows, [1, 50, 100, 200, 300]):
        model.partial_fit(batch)
    ratios = pdist(model.refine().embedding_) / pdist(scale(rows))
    assert ratios.min() > 0.97 and ratios.max() < 1.03


@pytest.mark.parametrize("way", ["erased", "expired"])
def test_a_lost_row_takes_its_category_and_its_part_of_the_scales(way, tmp_path):
    def without_the_first(rows):
        model = IncrementalSDE(standardize=True, window=120).fit(rows)
        return model.forget([0]) if way == "erased" else model.partial_fit(table(1, seed=2))

    rows = table()
    rows.loc[0, "kind"] = "alice@example.org"
    model, nudged = without_the_first(rows), rows.copy()
    nudged.loc[0, "metres"] += 1
    model.save(tmp_path / "model")
    assert b"alice" not in (tmp_path / "model").read_bytes() + pickle.dumps(model)
    deviations = without_the_first(nudged)._scaling.deviations
    np.testing.assert_array_equal(deviations, model._scaling.deviations)


def test_a_standardized_stream_resumes_exactly_and_learns_new_categories():
    rows = table(500)
    rows.loc[300:, "kind"] = "new"
    steady, resumed = (IncrementalSDE(standardize=True, n_landmarks=20) for _ in range(2))
    for start in range(0, 500, 100):
        steady.partial_fit(batch := rows[start : start + 100])
        resumed = pickle.loads(pickle.dumps(resumed.partial_fit(batch)))
    np.testing.assert_array_equal(resumed.embedding_, steady.embedding_)
    assert set(steady.inverse_transform(steady.embedding_[300:])["kind"]) == {"new"}
    with pytest.raises(ValueError, match="standardize was True"):
        steady.set_params(standardize=False).partial_fit(batch)


@pytest.mark.parametrize("estimator", [SDE, LandmarkSDE, IncrementalSDE, SDEKernel])
def test_far_groups_are_reported_in_the_tables_units(estimator):
    rows = pd.DataFrame(cloud(300, 2), columns=["a", "b"])
    rows[:100] += 1e7
    with pytest.raises(ValueError, match=r"column '[ab]'") as caught:
        estimator(standardize=True).fit(rows)
    assert caught.value.far == pytest.approx(1e7, rel=1e-3)
