"""Labels as numpy and pandas give them, and what they do for a rare class."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import shapes
from scipy.spatial import cKDTree
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from lsde import LandmarkSDE, limits, stages

DIGITS, LABELS = load_digits(return_X_y=True)
X, Y = DIGITS[:200], LABELS[:200]
KNOWN = np.arange(200) % 3 > 0


def guided(rows, y):
    return LandmarkSDE(n_landmarks=20, label_weight=0.5).fit_transform(rows, y)


def purity(embedding, labels):
    return np.mean(labels[cKDTree(embedding).query(embedding, 11)[1][:, 1:]] == labels[:, None])


def test_labels_of_any_type_give_one_map():
    numbers = np.where(KNOWN, Y, -1)
    floats = np.where(KNOWN, Y, np.nan)
    text = np.where(KNOWN, np.char.add("digit ", Y.astype(str)), None)
    expected = guided(X, numbers)
    for y in (
        floats,
        floats.astype(str),
        numbers.astype(np.uint8),
        numbers.astype(np.uint64),
        numbers.astype(str),
        numbers.astype(bytes),
        np.where(KNOWN, 100 - 7 * Y, -1),
        np.ma.array(np.where(KNOWN, Y, 0.5), mask=~KNOWN),
        np.where(KNOWN, text, ""),
        text.tolist(),
        pd.Series(text, dtype="category"),
        pd.Series(text, dtype="string"),
        pd.Categorical(floats / 4),
        pd.array(floats, "Int64"),
        pd.array(floats, "UInt8"),
        pd.DataFrame({"digit": pd.array(floats, "Int64")}),
        da.from_array(numbers[:, None], 100),
    ):
        np.testing.assert_array_equal(guided(X, y), expected)


def test_booleans_are_two_classes():
    expected = guided(X, np.where(KNOWN, Y % 2, -1))
    y = pd.array(np.where(KNOWN, Y % 2 > 0, None), "boolean")
    np.testing.assert_array_equal(guided(X, y), expected)
    np.testing.assert_array_equal(guided(X, Y % 2 > 0), guided(X, Y % 2))


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (np.full(200, -1), "no class"),
        (np.zeros(200), "only the class 0"),
        (2 * (Y % 2) - 1, "If -1 is a class"),
        (np.arange(200), "ids or a quantity"),
        (np.arange(200).astype(str), "ids or a quantity"),
        (X.sum(axis=1).astype(int) // 2, "looks like a quantity"),
        (np.random.default_rng(0).integers(50, size=200), "looks like a quantity"),
    ],
)
def test_labels_that_are_no_set_of_classes_are_refused(y, cause):
    with pytest.raises(ValueError, match=cause):
        guided(X, y)


def test_a_smooth_quantity_is_refused_unless_it_is_declared_to_be_classes():
    rows, flat = shapes.roll(800, 60)
    with pytest.raises(ValueError, match=r"pandas\.Categorical"):
        guided(rows, y := flat[:, 0].round())
    assert purity(guided(rows, pd.Categorical(y)), y) > 0.6


def test_many_real_classes_are_taken():
    rows, y = make_blobs(600, 10, centers=60, cluster_std=4, random_state=0)
    assert purity(guided(rows, y), y) > 0.8


def test_an_index_in_another_order_is_refused():
    frame = pd.DataFrame(X).sample(frac=1, random_state=0)
    y, start = pd.Series(Y), pd.DataFrame(X[:, 20:22])
    with pytest.raises(ValueError, match=r"y\.loc\[X\.index\]"):
        guided(frame, y)
    with pytest.raises(ValueError, match=r"init\.loc\[X\.index\]"):
        LandmarkSDE(init=start).fit(frame)
    assert purity(guided(frame, y.loc[frame.index]), Y[frame.index]) > 0.95


@pytest.mark.parametrize("tiled", [False, True])
def test_the_labels_of_copies_count_in_any_order(tiled, monkeypatch):
    if tiled:
        monkeypatch.setattr(limits, "TILE_ROWS", 700)
        monkeypatch.setattr("lsde.sample.layout_rows.SAMPLE_ROWS", 700)
    rng = np.random.default_rng(0)
    rows, classes = np.vstack([DIGITS[:800], DIGITS[:400]]), rng.integers(3, size=400)
    y = np.append(np.full(800, -1), classes)
    for order in np.arange(1200), rng.permutation(1200):
        given = da.from_array(rows[order], (500, -1)) if tiled else rows[order]
        embedding = guided(given, y[order])[order.argsort()]
        assert purity(embedding[800:], classes) > 0.8


def test_copies_that_disagree_go_by_the_majority():
    rows, wrong = np.tile(X, (3, 1)), np.roll(Y, 1)
    np.testing.assert_array_equal(
        guided(rows, np.concatenate([wrong, Y, Y])), guided(rows, np.tile(Y, 3))
    )


def shifted_rows(rng):
    rows, y = rng.normal(size=(2000, 30)), np.arange(2000) < 50
    rows[y, :4] += 2
    return rows, y.astype(int), 1


def rare_eights(rng):
    kept = (LABELS != 8) | (rng.random(len(LABELS)) < 0.25)
    return DIGITS[kept], LABELS[kept], 8


@pytest.mark.parametrize("draw", [shifted_rows, rare_eights])
def test_labels_do_not_hide_the_unlabelled_members_of_a_rare_class(draw):
    scores = {0: [], 0.5: [], 1: []}
    for seed in range(4):
        rows, y, rare = draw(rng := np.random.default_rng(seed))
        known, neighbors = rng.random(len(y)) < 0.5, stages.neighbors(rows)
        outline = stages.unfold(stages.graph(neighbors, n_landmarks=30), n_landmarks=30)
        for weight, found in scores.items():
            made = stages.layout(neighbors, outline, y=np.where(known, y, -1), label_weight=weight)
            vote = KNeighborsClassifier(10).fit(made.embedding[known], y[known] == rare)
            chances = vote.predict_proba(made.embedding[~known])[:, 1]
            found.append(roc_auc_score(y[~known] == rare, chances))
    assert min(np.mean(scores[0.5]), np.mean(scores[1])) > np.mean(scores[0]) - 0.01
