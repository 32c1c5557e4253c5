"""Which columns make a group or an outlier what it is, and which rows are like a given one."""

import doctest

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale
from support import cloud
from test_standardize import table

from lsde import SDE, IncrementalSDE, LandmarkSDE, OutlierDetector, explain, groups

LABELS = np.arange(300) % 3
ROWS = np.round(cloud(300, 6) + 2 * np.eye(6)[LABELS], 1) * (cloud(300, 6, seed=1) > -0.5)


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        sparse.csr_array,
        pd.DataFrame,
        lambda rows: da.from_array(rows, (70, 4)),
        lambda rows: dd.from_pandas(pd.DataFrame(rows), 4),
    ],
)
@pytest.mark.parametrize("gaps", [False, True])
def test_the_figures_are_the_means_and_the_area_under_the_curve(form, gaps):
    rows = np.where(gaps & (cloud(300, 6, seed=2) > 1), np.nan, ROWS)
    found = explain(form(rows), LABELS)
    assert found.index.names == ["group", "column"] and len(found) == 18
    for (group, column), figures in found.iterrows():
        known = ~np.isnan(rows[:, column])
        values, is_member = rows[known, column], LABELS[known] == group
        score = abs(2 * roc_auc_score(is_member, values) - 1)
        np.testing.assert_allclose(
            figures, [values[is_member].mean(), values[~is_member].mean(), score]
        )
    assert all(found.loc[group, "score"].is_monotonic_decreasing for group in range(3))


def test_a_sample_still_finds_a_tiny_group(monkeypatch):
    rows, labels = cloud(20_000, 5), np.arange(20_000) % 2
    labels[:8] = 2
    rows[:, :3] += np.eye(3)[labels] * [1, 1, 4]
    exact = explain(rows, labels)
    monkeypatch.setattr(groups, "_RANKED_VALUES", 10_000)
    sampled = explain(rows, labels).loc[exact.index]
    np.testing.assert_allclose(sampled[["mean", "others"]], exact[["mean", "others"]])
    assert 0 < np.abs(sampled["score"] - exact["score"])[[(0, 0), (1, 1), (2, 2)]].max() < 0.06


def test_a_mask_is_one_group_and_a_row_with_no_label_is_among_the_others():
    expected = explain(ROWS, LABELS).loc[1]
    for form, name in (LABELS == 1, True), (np.where(LABELS == 1, "one", None), "one"):
        found = explain(ROWS, form)
        assert found.index.get_level_values("group").unique().tolist() == [name]
        np.testing.assert_allclose(found, expected)


def test_words_and_categories_are_named():
    words = TfidfVectorizer()
    rows = words.fit_transform(["the red fox", "the red hen", "the blue cod", "the blue eel"] * 3)
    found = explain(rows, ["land", "land", "sea", "sea"] * 3, names=words.get_feature_names_out())
    assert set(found.loc["sea"].index[:2]) == {"red", "blue"}
    for form in (frame := table()), dd.from_pandas(frame, 3):
        found = explain(form, (frame["kind"] == "ü").to_numpy(), top=1)
        assert found.index.tolist() == [(True, "kind=ü")]
        np.testing.assert_allclose(found, [[1, 0, 1]])
    assert doctest.testmod(groups) == (0, 4)


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (LABELS[1:], {}, "each of X's 300 rows"),
        (LABELS > 5, {}, "parts no rows"),
        (0 * LABELS, {}, "parts no rows"),
        (LABELS, {"names": "ab"}, "2 names for 6"),
        (LABELS, {"top": 0}, "top must"),
        (pd.Series(LABELS)[::-1], {}, "another order"),
    ],
)
def test_groups_that_cannot_be_explained_are_refused(labels, options, cause):
    with pytest.raises(ValueError, match=cause):
        explain(pd.DataFrame(ROWS), labels, **options)


def share_with_spoiled_cells_first(rows, seed):
    """Of 100 rows in which one to three cells are moved by three to six deviations."""
    rng = np.random.default_rng(seed)
    new, known = np.split(rng.permutation(rows)[:2000], [100])
    counts = rng.integers(1, 4, (100, 1))
    is_spoiled = rng.random(new.shape).argsort(axis=1) < counts
    new = new + is_spoiled * rng.choice([-1, 1], new.shape) * rng.uniform(
        3, 6, new.shape
    ) * known.std(0)
    shares = OutlierDetector(standardize=True).fit(known).explain(new)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    return (((-shares).argsort(axis=1).argsort(axis=1) < counts) == is_spoiled).all(axis=1).mean()


def test_spoiled_cells_come_first_among_correlated_columns():
    rows = (
        cloud(1000, 3) @ cloud(3, 10, seed=1) + 0.2 * cloud(1000, 10, seed=2)
    ) * 10.0 ** np.arange(10)
    assert share_with_spoiled_cells_first(rows, 0) >= 0.95


@pytest.mark.parametrize("name", ["cardio", "pendigits", "vowels", "wdbc"])
def test_spoiled_cells_come_first_in_real_tables(name, real):
    data = real(f"outliers/{name}")
    rows = data["X"][data["y"] == 0].astype(float)
    assert share_with_spoiled_cells_first(rows[:, rows.std(axis=0) > 0], 7) >= 0.9


def test_an_outliers_shares_come_in_the_form_of_its_table():
    rows = table(400).assign(heavy=lambda t: np.where(t["metres"] > 0, "far", "near"))
    detector, odd = OutlierDetector(standardize=True).fit(rows), rows[10:13].copy()
    odd.loc[10, "grams"], odd.loc[11, "kind"], odd.loc[12, "constant"] = 1.0, "unseen", 9.0
    shares = detector.explain(odd)
    assert shares.idxmax(axis=1).to_dict() == {10: "grams", 11: "kind", 12: "constant"}
    lazy = detector.explain(dd.from_pandas(odd, 2)).compute()
    pd.testing.assert_frame_equal(lazy, shares)


@pytest.mark.parametrize("form", [sparse.csr_array, da.from_array, np.ndarray.tolist])
@pytest.mark.parametrize("metric", ["euclidean", "nan_euclidean", "cosine", "cityblock"])
def test_shares_do_not_depend_on_the_form(form, metric):
    detector, rows = OutlierDetector(metric=metric).fit(cloud(60, 5) + 3), 3 + 9 * np.eye(5)
    shares = detector.explain(rows)
    np.testing.assert_array_equal(shares.argmax(axis=1), range(5))
    np.testing.assert_allclose(detector.explain(form(rows)), shares)


@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "correlation", "sqeuclidean", "cityblock"]
)
def test_kneighbors_agrees_with_scikit_learn(metric):
    rows, new = np.split(cloud(110, 6), [100])
    expected = NearestNeighbors(metric=metric, algorithm="brute").fit(rows).kneighbors(new, 7)
    model = LandmarkSDE(metric=metric, n_landmarks=15).fit(rows)
    for found in model.kneighbors(new, 7), model.kneighbors(da.from_array(new, (4, -1)), 7):
        np.testing.assert_allclose(found[0], expected[0], atol=1e-9)
        np.testing.assert_array_equal(found[1], expected[1])


def test_kneighbors_gives_input_row_numbers_in_the_scaled_columns():
    rows = np.vstack([cloud(60, 5)[:1].repeat(5, axis=0), cloud(60, 5)]) * [1, 1, 1, 1, 1e6]
    model = SDE(standardize=True).fit(rows)
    distances, numbers = model.kneighbors(rows[10:20], 3)
    np.testing.assert_array_equal(numbers[:, 0], range(10, 20))
    offsets = scale(rows)[numbers] - scale(rows)[10:20, None]
    np.testing.assert_allclose(distances, np.linalg.norm(offsets, axis=2), atol=1e-9)
    with pytest.raises(ValueError, match="holds only 60 rows"):
        model.kneighbors(rows, 61)
    with pytest.warns(UserWarning, match="NaN"):
        numbers = model.kneighbors(np.vstack([rows, np.nan * rows[0]]), return_distance=False)
    assert (numbers[-1] == -1).all() and numbers.shape == (66, 10)


def test_a_stream_finds_its_waiting_rows_and_no_erased_one():
    rows = cloud(305, 6)
    model = IncrementalSDE(n_landmarks=15).fit(rows[:300]).partial_fit(rows[300:]).forget([7])
    numbers = model.kneighbors(rows, 2, return_distance=False)
    np.testing.assert_array_equal(np.delete(numbers[:, 0], 7), model.kept_indices_)
    assert 7 not in numbers


def test_kneighbors_gives_a_boolean_metrics_own_distances():
    rows = cloud(40, 30) > 0
    distances, numbers = SDE(metric="yule", C=100).fit(rows).kneighbors(rows[:5], 3)
    np.testing.assert_allclose(
        distances, np.take_along_axis(cdist(rows[:5], rows, "yule"), numbers, 1)
    )
