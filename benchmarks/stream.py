"""IncrementalSDE on long streams."""

from copy import copy
from datetime import timedelta
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import shapes
from common import (
    fashion,
    glosses,
    header,
    isolated,
    load,
    main,
    peak_megabytes,
    row,
    target,
    timed,
    umap,
)
from measures import Judge
from scipy.spatial import cKDTree
from sklearn.preprocessing import scale

from lsde import IncrementalSDE, LandmarkSDE, datasets
from lsde.metrics import procrustes_error

REAL = "frey_faces", "cmu_mocap86", "usps", "mnist10k", "turbofans"
BESIDE_A_FIT = (
    "Seconds",
    "One fit's",
    "Worst batch",
    "Solves",
    "Recall",
    "The fit's",
    "Movement",
)


def sheet(n, seed=0):
    return datasets.make_swiss_roll(n, n_noise_features=20, hole=True, random_state=seed)


def run_stream(X, truth):
    """Seconds for each batch of 1,000 with its transform, and errors halfway and at the end."""
    model, times, errors = IncrementalSDE(), [], []
    for end in range(1000, len(X) + 1, 1000):
        times.append(
            timed(lambda batch: model.partial_fit(batch).transform(batch), X[end - 1000 : end])[0]
        )
        if end in (len(X) // 2, len(X)):
            errors.append(procrustes_error(truth[:end], model.embedding_))
    return np.array(times), errors, model


def batches(folder):
    """100 batches of 1,000 rows of a sheet with a hole"""
    X, truth = sheet(100_000, seed=7)
    orders = {"shuffled": slice(None), "ordered": np.argsort(truth[:, 0])}
    for order in orders.values():  # loads the compiled code
        run_stream(X[order][:4000], truth[order])
    runs = {name: run_stream(X[order], truth[order]) for name, order in orders.items()}
    header(
        "Order",
        "Seconds",
        "Whole solves",
        "Error halfway",
        "At the end",
        "Batches 11-40, ms",
        "71-100, ms",
        "Worst batch, s",
    )
    for name, (times, errors, model) in runs.items():
        row(
            name,
            times.sum(),
            model.n_solves_,
            *errors,
            1e3 * times[10:40].mean(),
            1e3 * times[70:].mean(),
            times.max(),
        )
    refits = 5 * sum(timed(LandmarkSDE().fit, X[:end])[0] for end in range(3000, len(X), 5000))
    print(f"\nRefitting LandmarkSDE after each batch, from every fifth: {refits:.0f} s")
    for name, (times, errors, _) in runs.items():
        target(f"{name}, error", max(errors), high=0.02)
        target(
            f"{name}, late batches over early ones", times[70:].mean() / times[10:40].mean(), high=2
        )
    target("shuffled, times less than refitting", refits / runs["shuffled"][0].sum(), low=10)
    known = np.split(sheet(100_000, seed=9)[0], 100)
    seconds = sum(timed(runs["shuffled"][2].partial_fit, batch)[0] for batch in known)
    print(f"In a known region: {100_000 / seconds:,.0f} rows a second")
    model, singles = runs["shuffled"][2], sheet(300, seed=8)[0][:, None]
    update, place = (
        np.median([timed(call, x)[0] for x in singles])
        for call in (model.partial_fit, model.transform)
    )
    print(f"Single rows: partial_fit {1e3 * update:.2f} ms, transform {1e3 * place:.2f} ms")
    target("single rows, partial_fit over transform", update / place, high=5)


def feed(model, X, size):
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size])
    return model


def small_batches(folder):
    """A roll of 5,000 rows in batches of 100, beside one fit"""
    X, truth = datasets.make_swiss_roll(5000, random_state=0)
    feed(IncrementalSDE(), X[:600], 200)  # loads the compiled code
    one_fit = min(timed(LandmarkSDE().fit, X)[0] for _ in range(2))
    header("Order", "Times one fit", "Error")
    for name, order in ("shuffled", slice(None)), ("in order", np.argsort(truth[:, 0])):
        seconds, model = timed(feed, IncrementalSDE(), X[order], 100)
        row(name, seconds / one_fit, procrustes_error(truth[order], model.embedding_))


def drift(first, count):
    """Rows along a roll 21 wide that never ends, 20 to a unit of its length."""
    rng = np.random.default_rng(first)
    along = (first + np.sort(rng.random(count)) * count) / 20
    return shapes.wind(np.column_stack([along, 21 * rng.random(count)]))


def awkward(folder):
    """Awkward streams, beside a batch fit of the same rows"""
    X, flat = shapes.roll(6001)
    X[3000] = 1e4, 0, 0
    streams = {
        "a drift of 40,000 rows, no history": (*drift(0, 40_000), 4000),
        "one far row": (X, flat, 1000),
        "a grid in order": (*shapes.grid(70), 500),
        "a rolled grid in order": (*shapes.grid_roll(), 500),
        "a spiral in order": (*shapes.spiral(), 500),
    }
    for n in (2000, 10_000, 20_000):
        streams[f"a 100:1 step in density, {n:,} rows"] = *shapes.uneven_roll(n), n // 10
    streams["a band 100 times denser, 2,000 rows"] = *shapes.uneven_roll(2000, 0, (38, 42)), 200
    for n in (2000, 10_000):
        streams[f"clustered density, {n:,} rows"] = *shapes.clustered_roll(n), n // 10
    header("Stream", "Seconds", "Error", "LandmarkSDE's")
    excess = []
    for name, (X, flat, size) in streams.items():
        seconds, model = timed(feed, IncrementalSDE(keep_history="history" not in name), X, size)
        usual = np.abs(X).max(axis=1) < 1e4
        maps = model.transform(X), LandmarkSDE().fit_transform(X)
        errors = [procrustes_error(flat[usual], Y[usual]) for Y in maps]
        row(name, seconds, *errors)
        excess.append(errors[0] - errors[1] * ("density" in name))
    target("worst error; where density varies, beyond LandmarkSDE's", max(excess), high=0.02)


def real_rows(folder, name):
    X = load(folder, name)["X"].astype(float)
    return scale(X) if name == "turbofans" else X


def timed_stream(X, cuts, times=None, **options):
    """Feed batches of a size, or between these cuts. Returns each one's seconds and model."""
    cuts = range(cuts, X.shape[0], cuts) if np.isscalar(cuts) else cuts
    model, seconds, models = IncrementalSDE(**options), [], []
    for start, stop in pairwise([0, *cuts, X.shape[0]]):
        when = None if times is None else times[start:stop]
        seconds.append(timed(partial(model.partial_fit, times=when), X[start:stop])[0])
        models.append(copy(model))
    return np.array(seconds), models


def greatest_movement(models):
    """The mean distance that the kept rows move in a batch, over the map's radius, at most."""
    worst = 0.0
    for before, after in pairwise(models):
        if after.drift_:
            _, old, new = np.intersect1d(before.ids_, after.ids_, return_indices=True)
            steps = np.linalg.norm(after.embedding_[new] - (Y := before.embedding_)[old], axis=1)
            worst = max(worst, steps.mean() / np.linalg.norm(Y.std(axis=0)))
    return worst


def beside_a_fit(name, X, cuts, whole=None, times=None, **options):
    """Print a row. Returns the times, and their ratios to a fit's, its recall's and the movement.

    The time is beside a fit of all the rows, and the recall beside one of the rows that are kept.
    """
    seconds, models = timed_stream(X, cuts, times, **options)
    kept = models[-1].kept_indices_
    fit = LandmarkSDE(**{name: options[name] for name in options.keys() & {"metric", "robust"}})
    one_fit, batch = timed(fit.fit_transform, X)
    batch = batch if len(kept) == X.shape[0] else fit.fit_transform(X[kept])
    judge, moved = Judge((X if whole is None else whole)[kept]), greatest_movement(models)
    recalls = judge(models[-1].embedding_).recall, judge(batch).recall
    row(name, seconds.sum(), one_fit, seconds.max(), models[-1].n_solves_, *recalls, moved)
    ratios = seconds.sum() / one_fit, seconds.max() / one_fit, recalls[0] / recalls[1]
    return seconds, (*ratios, moved)


def check_beside_a_fit(ratios):
    target("time over one fit's, at most", max(r[0] for r in ratios), high=6)
    target("worst batch over one fit", max(r[1] for r in ratios), high=1)
    target("recall over the fit's, at least", min(r[2] for r in ratios), low=0.97)


def in_time(folder):
    """Flights to mid-March, standardised and clipped at 4, a day at a time"""
    table = pd.read_parquet(folder / "flights.parquet").drop(columns="pressure").dropna()
    times = table.select_dtypes(["datetime", "datetimetz"]).iloc[:, 0]
    days = times.dt.dayofyear.cummax().to_numpy()
    n = np.argmax(days >= 74)
    X, times = scale(table.select_dtypes("number")).clip(-4, 4)[:n], times.array[:n]
    cuts = np.flatnonzero(np.diff(days[:n])) + 1
    streams = {
        "all of them": {},
        "window=6000": {"window": 6000},
        "a window of 21 days": {"window": timedelta(days=21), "times": times},
        "no history": {"keep_history": False},
        "window=6000, no history": {"window": 6000, "keep_history": False},
    }
    timed_stream(X[:7000], 500)  # loads the compiled code
    header("Stream", *BESIDE_A_FIT)
    ratios = [beside_a_fit(name, X, cuts, **options)[1] for name, options in streams.items()]
    check_beside_a_fit(ratios)
    target("the greatest movement", max(r[3] for r in ratios), high=0.06)


def real(folder):
    """Real data in row order, batches of 100"""
    timed_stream(real_rows(folder, "usps")[:5000], 300)  # loads the compiled code
    header("Data", *BESIDE_A_FIT)
    check_beside_a_fit([beside_a_fit(name, real_rows(folder, name), 100)[1] for name in REAL])


def other_input(folder):
    """Gaps, screening and text, in batches of 100"""
    X, text = real_rows(folder, "usps"), glosses(8000)[0]
    kinds = {
        "usps, a tenth missing": (shapes.with_gaps(X, 0), X, {"metric": "nan_euclidean"}),
        "usps, robust=True": (X, X, {"robust": True}),
        "8,000 definitions": (text, text, {"metric": "cosine"}),
    }
    for rows, _, options in kinds.values():  # loads the compiled code
        timed_stream(rows[:2400], 300, **options)
    header("Data", *BESIDE_A_FIT)
    check_beside_a_fit(
        [beside_a_fit(name, A, 100, whole, **how)[1] for name, (A, whole, how) in kinds.items()]
    )


def movement(maps):
    """The greatest RMS move of the rows of one map in the next, over its radius, after a turn."""
    return max(procrustes_error(before, after[: len(before)]) for before, after in pairwise(maps))


def beside_umap(folder):
    """3,000 rows in order: 1,000 at once, and then batches of 200"""
    from umap import AlignedUMAP

    def by_lsde(X, ends):
        model = IncrementalSDE().fit(X[: ends[0]])
        return [
            model.embedding_,
            *(model.partial_fit(X[a:b]).embedding_ for a, b in pairwise(ends)),
        ]

    def by_update(X, ends):
        maps = [(model := umap().fit(X[: ends[0]])).embedding_.copy()]
        for a, b in pairwise(ends):
            model.update(X[a:b])
            maps.append(model.embedding_.copy())
        return maps

    def by_alignment(X, ends):
        relations = [{i: i for i in range(end)} for end in ends[:-1]]
        return AlignedUMAP().fit_transform([X[:end] for end in ends], relations=relations)

    methods = {"IncrementalSDE": by_lsde, "UMAP.update": by_update, "AlignedUMAP": by_alignment}
    for method in methods.values():  # compile
        method(real_rows(folder, "usps").astype(np.float32), [1000, 1200])
    header("Data", "Method", "Seconds", "Recall", "Greatest movement")
    for name in "cmu_mocap86", "usps":
        judge = Judge(X := real_rows(folder, name)[:3000].astype(np.float32))
        for label, method in methods.items():
            seconds, maps = timed(method, X, range(1000, 3001, 200))
            row(name, label, seconds, judge(maps[-1]).recall, movement(maps))


def keys(folder):
    """Erasing a hundredth of the rows, beside the mean of twenty batches of as many"""
    header("Data", "forget, ms", "partial_fit, ms")
    ratios = []
    for name in "usps", "turbofans", "sheet":
        X = sheet(30_000)[0] if name == "sheet" else real_rows(folder, name)
        n, model = len(X) // 100, IncrementalSDE()
        model.fit(X[: -20 * n])
        adding = np.mean([timed(model.partial_fit, b)[0] for b in np.split(X[-20 * n :], 20)])
        erased = np.split(np.random.default_rng(0).permutation(len(X))[: 5 * n], 5)
        erasing = np.mean([timed(model.forget, some)[0] for some in erased])
        row(name, 1e3 * erasing, 1e3 * adding)
        ratios.append(erasing / adding)
    target("erasing over adding", max(ratios), high=1)


def novel_regions(folder):
    """After 5,000 rows and 200 of a new kind: the share of their ten nearest that are new too"""
    shifted, usps = np.random.default_rng(0).normal(size=(5200, 10)), load(folder, "usps")
    shifted[5000:, 0] += 6
    streams = {"Gaussian, shifted by 6": shifted}
    for digit in 2, 4, 9:
        new = usps["y"] == digit
        streams[f"usps, {digit}"] = np.vstack([usps["X"][~new][:5000], usps["X"][new][:200]])
    header("Data", "The stream", "A batch fit")
    for name, X in streams.items():
        maps = feed(IncrementalSDE(), X, 100).embedding_, LandmarkSDE().fit_transform(X)
        row(name, *(np.mean(cKDTree(Y).query(Y[5000:], 11)[1][:, 1:] >= 5000) for Y in maps))


def large(folder):
    """Fashion-MNIST in batches of 1,000"""
    timed_stream((X := fashion()[0].astype(np.float32))[:6000], 1000)
    header("Data", *BESIDE_A_FIT)
    times, ratios = beside_a_fit("Fashion", X, 1000)
    check_beside_a_fit([ratios])
    late, early = np.median(times[-10:]), np.median(times[10:20])
    target("median of the last ten batches over that of 11 to 20", late / early, high=2)


def stillness(folder):
    """Probe rows, seen and unseen, on shuffled rows in batches of 100, after the first 2,000"""
    rng, forgetful = np.random.default_rng(0), {"window": 5000, "keep_history": False}
    sets = {name: rng.permutation(real_rows(folder, name)) for name in REAL[1:4]}
    streams = {
        **{name: (X, {}) for name, X in sets.items()},
        "usps, window=5000": (sets["usps"], {"window": 5000}),
        "usps, window=5000, no history": (sets["usps"], forgetful),
        "mnist10k, no history": (sets["mnist10k"], {"keep_history": False}),
    }
    header("Data", "Greatest move of rows seen", "Of new rows", "Greatest spread over least")
    worst = []
    for name, (X, options) in streams.items():
        model, probes = IncrementalSDE(**options), X[:1000]
        batches = np.array_split(X[500:], len(X) // 100 - 5)
        maps = np.array([model.partial_fit(batch).transform(probes) for batch in batches])[20:]
        spreads = np.linalg.norm(maps.std(axis=1), axis=1)
        moves = np.linalg.norm(np.diff(maps, axis=0), axis=2) / spreads[1:, None]
        new, seen = (part.mean(axis=1).max() for part in np.hsplit(moves, 2))
        worst.append((seen, new, spreads.max() / spreads.min()))
        row(name, *worst[-1])
    target("the greatest mean move, over the spread", np.max(worst, axis=0)[:2].max(), high=0.05)
    target("the greatest change of spread", np.max(worst, axis=0)[2], high=1.2)


def batch_sizes(folder):
    """Recall after 2,000 rows"""
    header("Data", "Batches of 1", "10", "1,000")
    spreads = []
    for name in "frey_faces", "usps":
        judge = Judge(X := real_rows(folder, name)[:2000])
        recalls = [judge(timed_stream(X, size)[1][-1].embedding_).recall for size in (1, 10, 1000)]
        row(name, *recalls)
        spreads.append(min(recalls) / max(recalls))
    target("least over greatest", min(spreads), low=0.9)


def forgetting(rows=1_000_000):
    model, records = IncrementalSDE(window=20_000, keep_history=False), []
    for first in range(0, rows, 10_000):
        X, flat = drift(first, 10_000)
        times = [timed(model.partial_fit, batch)[0] for batch in np.split(X, 5)]
        error = procrustes_error(flat, model.transform(X))
        records.append((error, np.mean(times), max(times), peak_megabytes()))
    return np.array(records)


def window(folder):
    """1,000,000 rows that drift for ever, in batches of 2,000, with window=20_000 and no history"""
    header(
        "Rows, thousands", "Worst error of the latest 10,000", "Mean batch, s", "Worst", "Peak MB"
    )
    for at, part in enumerate(parts := np.split(isolated(forgetting), 4)):
        row(f"to {250 * (at + 1)}", part[:, 0].max(), part[:, 1].mean(), *part[:, 2:].max(axis=0))
    target("error", np.max(parts, axis=(0, 1))[0], high=0.02)
    target(
        "time, last quarter over first", parts[-1][:, 1].mean() / parts[0][:, 1].mean(), high=1.3
    )
    target("memory, the same", parts[-1][-1, 3] / parts[0][-1, 3], high=1.1)


def forgetting_a_cloud():
    model, records = IncrementalSDE(window=20_000), []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        X = 3 * np.eye(20)[rng.integers(8, size=10_000)] + rng.normal(size=(10_000, 20))
        records.append((timed(feed, model, X, 1000)[0], peak_megabytes()))
    return np.array(records)


def window_on_a_cloud(folder):
    """1,000,000 rows of eight clusters, in batches of 1,000, with window=20_000"""
    header("Rows, thousands", "Seconds", "Peak MB")
    for at, part in enumerate(parts := np.split(isolated(forgetting_a_cloud), 4)):
        row(f"to {250 * (at + 1)}", part[:, 0].sum(), part[-1, 1])
    target("time, last quarter over first", parts[-1][:, 0].sum() / parts[0][:, 0].sum(), high=1.3)
    target("memory, the same", parts[-1][-1, 1] / parts[0][-1, 1], high=1.1)


def endless(rows):
    model = IncrementalSDE(keep_history=False)
    seconds = sum(timed(model.partial_fit, sheet(1000, seed)[0])[0] for seed in range(rows // 1000))
    return seconds, peak_megabytes()


def memory(folder):
    """keep_history=False"""
    header("Rows", "Seconds", "Peak MB")
    runs = {rows: isolated(endless, rows) for rows in (100_000, 1_000_000)}
    for rows, run in runs.items():
        row(rows, *run)
    target("peak memory, long over short", runs[1_000_000][1] / runs[100_000][1], high=1.2)


if __name__ == "__main__":
    on_real_data = (
        real,
        other_input,
        beside_umap,
        large,
        stillness,
        batch_sizes,
        keys,
        novel_regions,
    )
    on_sheets = small_batches, batches, awkward, window
    main(__doc__, in_time, *on_real_data, *on_sheets, window_on_a_cloud, memory)
