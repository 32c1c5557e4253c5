"""LandmarkSDE on awkward shapes, beside UMAP, and on a cluster."""

import tempfile
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import shapes
from common import forget_peak, header, isolated, main, peak_megabytes, row, target, timed, umap

from lsde import LandmarkSDE, datasets
from lsde.metrics import procrustes_error
from lsde.runtime.workers import Workers

BLOCK_ROWS = 100_000


def sheet(n, hole=False, seed=0):
    return datasets.make_swiss_roll(n, n_noise_features=20, hole=hole, random_state=seed)


def warm_umap():
    """Compile both libraries' code before anything is timed."""
    X = sheet(5000)[0]
    umap().fit(X), LandmarkSDE().fit(X)
    return umap


def awkward(folder):
    """Awkward shapes, default parameters: the worst of six draws where they are random"""
    fixed = {f"Flat {side} x {side} grid": partial(shapes.grid, side) for side in (40, 70, 100)}
    fixed |= {"Roll on a 120 x 40 grid": shapes.grid_roll, "Plane spiral": shapes.spiral}
    drawn = {
        "Roll 800 x 21": (partial(shapes.roll, 16_000, 800), 0.01),
        "Roll 888 x 60": (partial(shapes.roll, 200_000, 888, 60), 0.01),
        "Roll, outer half 100 times sparser": (partial(shapes.uneven_roll, 300_000), 0.01),
        "Roll with noise 0.6": (partial(shapes.roll, 50_000, noise=0.6), 0.07),
        "Three rolls, the worst": (shapes.three_rolls, 0.02),
        "L": (partial(shapes.ell, 20_000), 0.01),
        "Comb": (partial(shapes.comb, 20_000), 0.01),
        "Ten holes": (partial(shapes.ten_holes, 20_000), 0.01),
        "Bent solid": (partial(shapes.solid, 30_000), 0.01),
    }
    work = {name: ([make], 0.01) for name, make in fixed.items()}
    work |= {
        k: ([partial(f, seed=s) for s in range(10, 16)], most) for k, (f, most) in drawn.items()
    }
    LandmarkSDE().fit(sheet(2000)[0])
    header("Shape", "Rows", "Anchors", "Seconds", "Error")
    worst = {}
    for name, (makers, _) in work.items():
        runs, parts = [], 3 if name.startswith("Three") else 1
        for X, truth in (make() for make in makers):
            seconds, model = timed(LandmarkSDE(max(2, truth.shape[1])).fit, X)
            errors = map(
                procrustes_error, np.split(truth, parts), np.split(model.embedding_, parts)
            )
            runs.append((len(model.anchor_indices_), seconds, max(errors)))
        anchors, seconds, worst[name] = map(max, zip(*runs))
        row(name, f"{len(X):,}", f"{anchors:,}", seconds, worst[name])
    for name, error in worst.items():
        target(name, error, high=work[name][1])


def small(folder):
    """Twelve sheets of each size: three shapes, with and without a hole and noise"""
    makers = datasets.make_swiss_roll, datasets.make_s_curve, datasets.make_serpentine
    header("Rows", "Median error", "Worst")
    for n in (600, 1000, 2500, 5000):
        errors = []
        for seed in range(12):
            options = {"hole": seed % 2, "n_noise_features": 20 * (seed // 6)}
            X, truth = makers[seed % 3](n, random_state=n + seed, **options)
            errors.append(procrustes_error(truth, LandmarkSDE().fit_transform(X)))
        row(n, np.median(errors), max(errors))


def peers(folder):
    """Large sheets beside UMAP, default parameters"""
    UMAP, (X, truth), (long, flat) = warm_umap(), sheet(100_000), shapes.roll(500_000, 3200, 60)
    work = {
        "100,000 x 23, LandmarkSDE": (LandmarkSDE(), X, truth),
        "The same, factorised": (LandmarkSDE(method="factorized"), X, truth),
        "The same, UMAP": (UMAP(), X, truth),
        "Roll 3,200 x 60, 500,000 rows, LandmarkSDE": (LandmarkSDE(), long, flat),
    }
    header("Work", "Seconds", "Error")
    results = []
    for name, (model, rows, coordinates) in work.items():
        seconds, embedding = timed(model.fit_transform, rows)
        results.append((seconds, procrustes_error(coordinates, embedding)))
        row(name, *results[-1])
    ours, _, theirs, roll = results
    target("error", ours[1], high=0.004)
    target("times faster than UMAP", theirs[0] / ours[0], low=20)
    target("long roll, error", roll[1], high=0.01)
    target("long roll, time over UMAP's for 100,000", roll[0] / theirs[0], high=1)


def fit_wide(name):
    model = warm_umap()() if name == "UMAP" else LandmarkSDE().fit(sheet(5000)[0])
    rng, (X, truth) = np.random.default_rng(0), shapes.roll(200_000)
    X = (X @ np.linalg.qr(rng.normal(size=(784, 3)))[0].T).astype(np.float32)
    X += 0.01 * rng.standard_normal(X.shape, np.float32)
    forget_peak()
    seconds, embedding = timed(model.fit_transform, X)
    return seconds, peak_megabytes(), procrustes_error(truth, embedding)


def wide(folder):
    """A roll in 200,000 x 784, float32 (627 MB), with noise in every column"""
    header("Method", "Seconds", "Peak MB", "Error")
    runs = {name: isolated(fit_wide, name) for name in ("LandmarkSDE", "UMAP")}
    for name, run in runs.items():
        row(name, *run)
    target("times faster than UMAP", runs["UMAP"][0] / runs["LandmarkSDE"][0], low=1)


@contextmanager
def time_in_tasks():
    """Count the seconds that a fit waits for tasks. The rest is serial."""
    untimed, spent = Workers._run, Counter()

    def timed_run(*arguments):
        seconds, result = timed(untimed, *arguments)
        spent[arguments[-1]] += seconds
        return result

    Workers._run = timed_run
    yield spent
    Workers._run = untimed


def cluster(folder):
    """A roll with a hole in 23 columns, from disk, on workers with 2 GB each"""
    from distributed import Client

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    header("Rows", "Workers", "Seconds", "Serial, s", "Error")
    with tempfile.TemporaryDirectory() as scratch:
        blocks, truths, seconds = [], [], {}
        for seed in range(100):
            X, truth = sheet(BLOCK_ROWS, hole=True, seed=seed)
            np.save(path := Path(scratch, f"{seed}.npy"), X)
            blocks.append(da.from_delayed(dask.delayed(np.load)(path), X.shape, X.dtype))
            truths.append(truth)
        for count, sizes in ((1, [100]), (2, [10, 100])):
            with Client(n_workers=count, threads_per_worker=1, memory_limit="2GB", **local):
                LandmarkSDE().fit(da.concatenate(blocks[:4]))
                for size in sizes:
                    X = da.concatenate(blocks[:size])
                    before = forget_peak()
                    with time_in_tasks() as spent:
                        seconds[size, count], model = timed(LandmarkSDE().fit, X)
                    growth = peak_megabytes() - before
                    error = procrustes_error(np.vstack(truths[:size]), model.embedding_)
                    serial = seconds[size, count] - spent.total()
                    row(f"{len(X):,}", count, seconds[size, count], serial, error)
    print("\nSeconds in tasks:", {stage: round(value, 1) for stage, value in spent.items()})
    target("error", error, high=0.004)
    target("time over that of a million rows", seconds[100, 2] / seconds[10, 2], high=12)
    target("speed-up from the second worker", seconds[100, 1] / seconds[100, 2], low=1.6)
    target("growth of the client's memory, MB", growth, high=X.nbytes / 4e6)


def chunks(folder):
    """40,000 rows as one chunk, and as 4,000"""
    X = sheet(40_000)[0]
    LandmarkSDE().fit(da.from_array(X))
    one, many = (timed(LandmarkSDE().fit, da.from_array(X, (size, -1)))[0] for size in (40_000, 10))
    target(f"{many:.1f} s over {one:.1f} s", many / one, high=2)


if __name__ == "__main__":
    main(__doc__, awkward, small, peers, wide, cluster, chunks)
