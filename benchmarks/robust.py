"""How much contamination robust=True survives, and what it costs."""

import numpy as np
from common import header, load, main, row, target, timed
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

from lsde import SDE, IncrementalSDE, LandmarkSDE, datasets, study
from lsde.metrics import procrustes_error

SHEETS = datasets.make_swiss_roll, datasets.make_serpentine, datasets.make_s_curve


def sheet(random_state, n=2000):
    """The seed cycles through the three sheets, each with and without 20 noise columns."""
    make, columns = SHEETS[random_state % 3], 20 * (random_state % 2)
    return make(n, n_noise_features=columns, random_state=random_state)


def sweep(kind, share, draws):
    estimators = {"robust": SDE(n_neighbors=5, robust=True)}
    runs = study.sweep(
        estimators, sheet, kinds=[kind], shares=[share], seeds=range(600, 600 + draws), n_jobs=-1
    )
    errors, kept = ([run[figure] for run in runs] for figure in ("error", "inliers_kept"))
    unfolded = sum(error <= 0.07 and part >= 0.97 for error, part in zip(errors, kept))
    row(kind, f"{100 * share:g}%", f"{unfolded} of {draws}", np.median(errors), min(kept))
    return unfolded / draws


def clutter(folder):
    """2,000 points, k = 5. Unfolded: error at most 0.07, with 97% of the inliers kept"""
    header("Kind", "Share", "Unfolded", "Median error", "Fewest kept")
    results = {share: sweep("uniform", share, 12) for share in (0, 0.05, 0.1, 0.2, 0.3)}
    for share, needed in ((0, 1), (0.05, 1), (0.1, 5 / 6)):
        target(f"{share:.0%} clutter, share of draws unfolded", results[share], low=needed)


def kinds(folder):
    """The other kinds of contamination"""
    header("Kind", "Share", "Unfolded", "Median error", "Fewest kept")
    for kind in ("far", "heavy_tailed", "clumps", "bridges"):
        for share in (0.004, 0.02, 0.05) if kind in ("clumps", "bridges") else (0.05, 0.2):
            sweep(kind, share, 6)


def large(folder):
    """100,000 rows with 5% clutter"""
    LandmarkSDE(robust=True).fit(sheet(0)[0])
    for seed in (0, 3):
        clean, truth = sheet(seed, 100_000)
        X, inlier = datasets.contaminate(clean, random_state=9)
        plain = timed(LandmarkSDE().fit, clean)[0]
        seconds, batch = timed(LandmarkSDE(robust=True).fit, X)
        stream = IncrementalSDE(robust=True)
        streamed = sum(timed(stream.partial_fit, rows)[0] for rows in np.split(X, 100))
        print(
            f"{X.shape[1]} columns: plain {plain:.1f}, robust {seconds:.1f}, stream {streamed:.1f}"
        )
        for model in (batch, stream):
            error = procrustes_error(truth[inlier], model.embedding_[inlier])
            target(f"{type(model).__name__}, inlier error", error, high=0.03)
        target("LandmarkSDE, cost over a plain fit", seconds / plain, high=3)


def faces(folder):
    """isomap_faces32 with 5% of its images blended in random pairs, k = 4"""
    clean = load(folder, "isomap_faces32")["X"]
    reference = SDE(3, n_neighbors=4).fit_transform(clean)
    header("Draw", "AUC", "LocalOutlierFactor's", "Error, robust", "Plain")
    for seed in range(3):
        X, inlier = datasets.contaminate(clean, "blends", random_state=seed)
        robust, plain = (SDE(3, n_neighbors=4, robust=on).fit(X) for on in (True, False))
        scores = robust.outlier_scores_, -LocalOutlierFactor().fit(X).negative_outlier_factor_
        errors = (
            procrustes_error(reference[inlier], m.embedding_[inlier]) for m in (robust, plain)
        )
        row(seed, *(roc_auc_score(~inlier, score) for score in scores), *errors)


def cost(folder):
    """A robust fit with 5% clutter over a plain fit of the clean rows"""
    SDE(solver="patch").fit(sheet(0, 100)[0])
    ratios = []
    for seed in range(6):
        X = datasets.contaminate(clean := sheet(seed)[0], random_state=99)[0]
        ratios.append(
            timed(SDE(n_neighbors=5, robust=True).fit, X)[0]
            / timed(SDE(n_neighbors=5).fit, clean)[0]
        )
    target("worst of six draws", max(ratios), high=3)


if __name__ == "__main__":
    main(__doc__, clutter, kinds, large, faces, cost)
