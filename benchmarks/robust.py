"""What the default and robust=True survive, flag and cost, and how well novelty is scored."""

import warnings
from functools import partial
from itertools import product

import numpy as np
import shapes
from common import fashion, header, load, main, real_sets, row, target, timed
from scipy.spatial.distance import cdist
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors, kneighbors_graph
from sklearn.preprocessing import StandardScaler, scale

from lsde import SDE, IncrementalSDE, LandmarkSDE, OutlierDetector, datasets, study
from lsde.metrics import procrustes_error

MODES, KINDS = (SDE, LandmarkSDE, IncrementalSDE), datasets.CONTAMINATIONS
SHEETS = datasets.make_swiss_roll, datasets.make_serpentine, datasets.make_s_curve


def sheet(random_state, n=2000):
    """The seed cycles through the three sheets, each with and without 20 noise columns."""
    make, columns = SHEETS[random_state % 3], 20 * (random_state % 2)
    return make(n, n_noise_features=columns, random_state=random_state)


PEERS = {
    "LOF": lambda X: -LocalOutlierFactor().fit(X).negative_outlier_factor_,
    "Isolation forest": lambda X: -IsolationForest(random_state=0).fit(X).score_samples(X),
    "Mean distance to 100": lambda X: (
        NearestNeighbors(n_neighbors=100).fit(X).kneighbors()[0].mean(axis=1)
    ),
}


def detect(X):
    return OutlierDetector().fit(X).outlier_scores_


def labelled(folder):
    """AUC on sets with real outliers, standardised"""
    detect(np.random.default_rng(0).random((6000, 900)))  # loads the compiled code
    header("Data", "lsde", *PEERS, "Inliers flagged", "Outliers flagged", "Seconds", "LOF's")
    rows = []
    for path in sorted((folder / "outliers").glob("*.npz")):
        X, y = scale(np.load(path)["X"].astype(float)), np.load(path)["y"] == 1
        seconds, scores = zip(*(timed(score, X) for score in (detect, *PEERS.values())))
        flagged = [np.mean(scores[0][y == kind] > 1) for kind in (False, True)]
        rows.append([*(roc_auc_score(y, found) for found in scores), *flagged, *seconds[:2]])
        row(path.stem, *rows[-1])
    row("Mean", *(means := np.mean(rows, axis=0)))
    target("mean AUC", means[0], low=means[1:4].max())
    behind = max(found[3] - found[0] for found in rows)
    target("the most behind the mean distance", behind, high=0.05)
    target("share of inliers flagged", means[4], high=0.05)
    target("time over LOF's", means[6] / means[7], high=4)


def spoiled_cells(folder):
    """The share of 200 rows in which OutlierDetector.explain ranks just the spoiled cells first"""
    tables = {}
    for path in sorted((folder / "outliers").glob("*.npz")):
        tables[path.stem] = (data := np.load(path))["X"][data["y"] == 0].astype(float)
    tables["flights"] = load(folder, "flights")["X"]
    header("Data", "Moved by 3 to 6 deviations", "By 2 to 3")
    found, rng = [], np.random.default_rng(0)
    for name, X in tables.items():
        X = rng.permutation(X[:, X.std(axis=0) > 0])
        new, known = np.split(X, [min(200, len(X) // 3)])
        detector = OutlierDetector(standardize=True).fit(known)
        counts = rng.integers(1, 4, (len(new), 1))
        is_spoiled = rng.random(new.shape).argsort(axis=1) < counts
        steps = is_spoiled * rng.choice([-1, 1], new.shape) * known.std(axis=0)
        found.append([])
        for low, high in (3, 6), (2, 3):
            shares = detector.explain(new + steps * rng.uniform(low, high, new.shape))
            is_blamed = (-shares).argsort(axis=1).argsort(axis=1) < counts
            found[-1].append((is_blamed == is_spoiled).all(axis=1).mean())
        row(name, *found[-1])
    row("Mean", *(means := np.mean(found, axis=0)))
    target("mean share, at 3 to 6 deviations", means[0], low=0.9)


def monitoring(folder):
    """skab: fit the first 400 rows of each run, and score the others. Mean AUC"""
    data, areas = dict(load(folder, "skab")), []
    for run in np.unique(data["run"]):
        X, y = (data[name][data["run"] == run] for name in "Xy")
        X = StandardScaler().fit(X[:400]).transform(X.astype(float))
        models = OutlierDetector().fit(X[:400]), LocalOutlierFactor(novelty=True).fit(X[:400])
        areas.append([roc_auc_score(y[400:], -model.score_samples(X[400:])) for model in models])
    target("AUC, against LOF's", np.mean(areas, axis=0)[0], low=np.mean(areas, axis=0)[1])


def many_rows(folder):
    """Fashion-MNIST"""
    detect((X := fashion()[0].astype(np.float32))[:8000])
    ours, theirs = (timed(score, X)[0] for score in (detect, PEERS["LOF"]))
    print(f"OutlierDetector {ours:.1f} s, LOF {theirs:.1f} s")
    target("times as fast as LOF", theirs / ours, low=3)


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
    for share, needed in ((0, 1), (0.05, 1), (0.1, 1), (0.2, 1), (0.3, 11 / 12)):
        target(f"{share:.0%} clutter, share of draws unfolded", results[share], low=needed)


def kinds(folder):
    """The other kinds of contamination"""
    header("Kind", "Share", "Unfolded", "Median error", "Fewest kept")
    for kind in ("far", "heavy_tailed", "clumps", "bridges"):
        for share in (0.004, 0.02, 0.05) if kind in ("clumps", "bridges") else (0.05, 0.2):
            if (unfolded := sweep(kind, share, 6)) < 1:
                target(f"{kind} at {share:.1%}, share of draws unfolded", unfolded, low=1)


def fit_in_mode(estimator, X, width, **parameters):
    """A stream gets the rows in their order, in ten batches."""
    model = estimator(width, **parameters)
    for batch in np.array_split(X, 10) if estimator is IncrementalSDE else [X]:
        getattr(model, "partial_fit", model.fit)(batch)
    return model


def strays(folder):
    """No parameter set, and uniform clutter: the draws with an error under 0.05, of 6"""
    uneven = shapes.clustered_roll, shapes.thin_end
    makers = {"even": sheet, "uneven": lambda seed, n: uneven[seed % 2](n, seed)}
    header("Mode", "Rows", *(f"{name}, {share}" for name in makers for share in ("1%", "5%")))
    passed = []
    for mode, n in (SDE, 2000), (LandmarkSDE, 2000), (LandmarkSDE, 20_000), (IncrementalSDE, 4000):
        errors = []
        for make, share, seed in product(makers.values(), (0.01, 0.05), range(700, 706)):
            rows, truth = make(seed, n)
            X, inlier = datasets.contaminate(rows, share=share, random_state=seed + 100)
            Y = fit_in_mode(mode, X, 2).embedding_
            errors.append(procrustes_error(truth[inlier], Y[inlier]))
        passed.append(np.reshape(errors, (4, -1)) < 0.05)
        row(mode.__name__, n, *passed[-1].sum(axis=1))
    target("share unfolded", np.mean(passed), low=0.95)


def distances_on_a_roll(neighbors, hole, random_state):
    X, truth = datasets.make_swiss_roll(1000, hole=hole, random_state=random_state)
    return kneighbors_graph(X, neighbors, mode="distance") if neighbors else cdist(X, X), truth


def wrong_distances(folder):
    """No parameter set. A roll of 1,000 rows; both batch modes, each with 1, 10 and 50 shortcuts"""
    header("Input", "Wrong", "Bound", "Within it", "Median error", "Found", "Precision")
    estimators = {mode.__name__: mode(metric="precomputed") for mode in MODES[:2]}
    cases = [(k, hole, "shortcuts") for k in (None, 7, 10) for hole in (False, True)]
    for k, hole, kind in [*cases, (7, False, "noise"), (10, False, "noise")]:
        shares, bound = ([0.05], 0.03) if kind == "noise" else ([1, 10, 50], 0.1 if hole else 0.05)
        make, seeds = partial(distances_on_a_roll, k, hole), range(700, 700 + 15 // len(shares))
        runs = study.sweep(estimators, make, kinds=[kind], shares=shares, seeds=seeds, n_jobs=-1)
        error, found, precision = (
            np.array([run[figure] for run in runs]) for figure in ("error", "recall", "precision")
        )
        name = (f"{k} neighbours" if k else "Table") + ", with a hole" * hole
        within = f"{(error < bound).sum()} of {len(runs)}"
        row(name, kind, bound, within, np.median(error), found.mean(), np.nanmean(precision))


def clean(folder):
    """Percent of clean rows flagged. SDE is left out above 5,000 rows"""
    header("Data", *(mode.__name__ for mode in MODES), "LocalOutlierFactor")
    # The verdict comes before the solve and the polish.
    quick, shares = {mode: {"robust": True, "polish": False} for mode in MODES}, []
    quick[SDE] |= {"n_neighbors": 4, "tol": 0.1}
    for name, X, width in [*real_sets(folder), ("teapots100", load(folder, "teapots100")["X"], 2)]:
        shares.append(
            [
                100 * np.mean(~fit_in_mode(mode, X, width, **quick[mode]).inlier_mask_)
                if mode is not SDE or len(X) < 5000
                else np.nan
                for mode in MODES
            ]
        )
        row(name, *shares[-1], 100 * np.mean(LocalOutlierFactor().fit_predict(X) < 0))
    target("most on any set", np.nanmax(shares), high=5)
    target("mean in the worst mode", np.nanmean(shares, axis=0).max(), high=2.5)


def dirty(folder):
    """The real sets, cut to 2,000 rows, with 5% of each kind: means over the sets"""
    runs = []
    for _, X, width in real_sets(folder):
        estimators = {
            "robust": LandmarkSDE(width, robust=True),
            "plain": LandmarkSDE(width, robust=False),
            "LOF": LocalOutlierFactor(),
            "forest": IsolationForest(random_state=0),
        }
        X = X[np.sort(np.random.default_rng(0).permutation(len(X))[:2000])]
        runs += study.sweep(estimators, X, kinds=KINDS, shares=[0.05], seeds=[0], n_jobs=-1)
    header("Kind", "F1", "LOF's", "Isolation forest's", "Recall, robust", "Plain", "Clean rows")
    columns = [(name, "f1") for name in ("robust", "LOF", "forest")]
    columns += [("robust", "neighbor_recall"), ("plain", "neighbor_recall")]
    for kind in [*KINDS, "all"]:
        chosen = [run for run in runs if kind in (run["kind"], "all")]
        means = [
            np.mean([run[figure] for run in chosen if run["estimator"] == name])
            for name, figure in [*columns, ("plain", "clean_neighbor_recall")]
        ]
        row(kind, *means)
    target("F1", means[0], low=max(means[1:3]))
    target("recall over the clean fit's", means[3] / means[5], low=0.95)
    target("recall over the plain fit's", means[3] / means[4], low=1)


def calibration(folder):
    """Percent of a held-out third whose novelty_pvalue is below 0.02"""
    header("Data", "Rows", *(mode.__name__ for mode in MODES), "LandmarkSDE, robust")
    shares = []
    for name, X, width in real_sets(folder):
        new, X = np.split(X[np.random.default_rng(0).permutation(len(X))], [len(X) // 3])
        models = [SDE(width, n_neighbors=4, tol=0.1) if len(X) < 1500 else None]
        models = [model and model.fit(X) for model in models]
        models += [fit_in_mode(mode, X, width, polish=False) for mode in MODES[1:]]
        models.append(LandmarkSDE(width, robust=True, polish=False).fit(X))
        found = [100 * np.mean(m.novelty_pvalue(new) < 0.02) if m else np.nan for m in models]
        row(name, len(new), *found)
        shares += found * (len(new) >= 400)
    target("least, with 400 rows or more", np.nanmin(shares), low=0.5)
    target("most", np.nanmax(shares), high=4)


def new_class(folder):
    """AUC for a class that the fit never saw: the mean over up to five"""
    header("Data", "LandmarkSDE", "IncrementalSDE", "LocalOutlierFactor")
    means, rng = [], np.random.default_rng(0)
    for name in ("load_digits", "coil20", "cmu_mocap86"):
        X = (data := load(folder, name))["X"]
        y, areas = data["y"], []
        for label in rng.permutation(np.unique(y))[:5]:
            test = (y == label) | (rng.random(len(X)) < 0.2)
            known = rng.permutation(X[~test])
            scores = [
                fit_in_mode(mode, known, 2, polish=False).novelty_pvalue(X[test])
                for mode in MODES[1:]
            ]
            scores.append(LocalOutlierFactor(novelty=True).fit(known).score_samples(X[test]))
            areas.append([roc_auc_score(y[test] != label, score) for score in scores])
        row(name, *(mean := np.mean(areas, axis=0)))
        means.append(mean)
    target("mean AUC", np.mean(means, axis=0)[:2].min(), low=np.mean(means, axis=0)[2])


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
    warnings.simplefilter("ignore", UserWarning)
    main(
        __doc__,
        labelled,
        spoiled_cells,
        monitoring,
        many_rows,
        strays,
        wrong_distances,
        clutter,
        kinds,
        clean,
        dirty,
        calibration,
        new_class,
        large,
        cost,
    )
