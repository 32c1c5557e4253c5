"""Groups of rows keep their shapes, or the error names the column that parts them."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import shapes
from scipy import sparse
from scipy.spatial.distance import cdist
from support import batch_modes, cloud, every_mode, roll

from lsde import SDE, IncrementalSDE, LandmarkSDE, OutlierDetector
from lsde.data.far_groups import refuse_far_groups
from lsde.data.points import EuclideanPoints
from lsde.metrics import procrustes_error


def filled(X, value=2147483647, every=5, column=1):
    X = X.copy()
    X[::every, column] = value
    return X


@every_mode
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("value", [2147483647, 9.97e36, -99999])
@pytest.mark.parametrize(
    "X", [cloud(300, 3), roll(300), cloud(300, 12)], ids=["solid", "roll", "cloud"]
)
def test_a_fill_value_is_named(make, robust, value, X):
    with pytest.raises(ValueError, match=r"column 1 .*nan_euclidean") as caught:
        make(robust=robust).fit(filled(X, value))
    assert f"{value:.10g}" in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


X = cloud(1200, 5)
FORMS = {
    "four rows": filled(X, every=300),
    "most rows": np.where(np.arange(1200)[:, None] % 5 > 0, filled(X, every=1), X),
    "two values": filled(filled(X, -1e9, 7)),
    "several columns": filled(filled(filled(X, 1e9, 3, 0), 1e9, 4, 2)),
    "a shift": X + (np.arange(1200) % 2)[:, None] * [1e8, 1e9, 1e8, 1e8, 1e8],
    "beside a stray": np.vstack([filled(X), np.full(5, 1e15)]),
    "single precision": filled(X).astype(np.float32),
    "sparse": sparse.hstack([sparse.csr_array(filled(X)), sparse.csr_array((1200, 2100))], "csr"),
    "blocks": da.from_array(filled(X), (500, -1)),
}


@every_mode
@pytest.mark.parametrize("form", FORMS)
def test_it_is_named_in_any_form(make, form):
    with pytest.raises(ValueError, match="column [012] " if "columns" in form else "column 1 "):
        make().fit(FORMS[form])


@every_mode
def test_it_is_named_in_a_frame_with_gaps(make):
    frame = pd.DataFrame(shapes.with_gaps(filled(X), 0), columns=list("abcde"))
    with pytest.raises(ValueError, match="column 'b'"):
        make(metric="nan_euclidean").fit(frame)


@batch_modes
def test_a_table_of_such_distances_is_refused(make):
    with pytest.raises(ValueError, match="Embed them separately"):
        make(metric="precomputed").fit(cdist(rows := filled(X[:200]), rows))


@pytest.mark.parametrize("rows", [roll(260), cloud(260, 8)])
@pytest.mark.parametrize("size", [1, 10])
def test_a_stream_refuses_the_batch_and_goes_on(rows, size):
    model, bad = IncrementalSDE(n_landmarks=30).fit(rows[:200]), filled(rows[200:210], every=1)
    with pytest.raises(ValueError, match="column 1 "):
        for batch in np.split(bad, 10 // size):
            model.partial_fit(batch)
    assert model.partial_fit(rows[210:]).n_samples_seen_ <= 253


@pytest.mark.parametrize("estimator", [SDE, LandmarkSDE, IncrementalSDE])
def test_nearer_groups_keep_their_shapes(estimator):
    X, flat = shapes.roll(800, 30)
    X[::2, 1] += 1500
    Y = estimator().fit_transform(X)
    assert max(procrustes_error(flat[half::2], Y[half::2]) for half in (0, 1)) < 0.03


def test_a_few_such_rows_are_outliers_where_those_are_sought():
    rows = filled(roll(400), every=80)
    for model in OutlierDetector(), LandmarkSDE(robust=True, n_landmarks=40):
        assert not model.fit(rows).inlier_mask_[::80].any()


rng = np.random.default_rng(0)
LEVELS = rng.integers(5, size=(1200, 3)) * 1.0
ORDINARY = {
    "three far rows": filled(X, every=400),
    "copies of a far row": np.vstack([X, np.full((300, 5), 1e9)]),
    "scattered far rows": np.vstack([X, 1e12 * cloud(30, 5, 1)]),
    "heavy tails": shapes.heavy_tails(1200)[0],
    "an offset": X + 1e9,
    "a wide column": X * [1e9, 1, 1, 1, 1],
    "levels with jitter": LEVELS + 1e-6 * X[:, :3],
    "levels beside a faint column": np.column_stack([LEVELS, 1e-6 * X[:, 0]]),
    "two rows and their rounding": (LEVELS[:, :1] % 2 + 1) * (1 + 1e-15 * X),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_other_wide_data_is_let_through_until_it_has_a_far_group(name):
    points = EuclideanPoints(ORDINARY[name])
    refuse_far_groups(points, points.rows)
    with pytest.raises(ValueError, match="column 0"):
        refuse_far_groups(points, np.column_stack([filled(X, 1e20)[:, 1], points.rows[:1200]]))
