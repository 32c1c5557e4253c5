"""LandmarkSDE beside UMAP and Isomap, on threads and on a cluster."""

import tempfile
import tracemalloc
from collections import Counter
from pathlib import Path

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
from common import header, load, main, row, target, timed
from sklearn.manifold import Isomap, trustworthiness

from lsde import LandmarkSDE, datasets, plot
from lsde.metrics import edge_distortion, procrustes_error
from lsde.parallel.workers import Workers


def sheet(n, hole=False, seed=0):
    return datasets.make_swiss_roll(n, n_noise_features=20, hole=hole, random_state=seed)


def warm_umap():
    """Compile both libraries' code before anything is timed."""
    from umap import UMAP

    X = sheet(5000)[0]
    UMAP(n_epochs=11).fit(X), LandmarkSDE().fit(X)
    return UMAP


def peers(folder):
    """Bent sheets in 23 columns, default parameters"""
    UMAP, results = warm_umap(), {}
    header("Rows", "Hole", "Method", "Seconds", "Error")
    for n, hole in ((10_000, False), (100_000, False), (100_000, True)):
        X, truth = sheet(n, hole)
        methods = {"skeleton": LandmarkSDE(), "factorized": LandmarkSDE(method="factorized")}
        methods |= {"Isomap": Isomap(n_neighbors=10)} if n == 10_000 else {"UMAP": UMAP()}
        for name, model in methods.items():
            seconds, embedding = timed(model.fit_transform, X)
            results[n, hole, name] = seconds, procrustes_error(truth, embedding)
            row(n, hole, name, *results[n, hole, name])
    speedup, gain = np.divide(results[10_000, False, "Isomap"], results[10_000, False, "skeleton"])
    target("times faster than Isomap", speedup, low=1)
    target("Isomap's error over ours", gain, low=1)
    for hole in (False, True):
        seconds, error = results[100_000, hole, "skeleton"]
        target(f"hole={hole}, error", error, high=0.01)
        target(
            f"hole={hole}, times faster than UMAP",
            results[100_000, hole, "UMAP"][0] / seconds,
            low=5,
        )


def real(folder):
    """Real data, default parameters; pictures in landmark_real.png"""
    UMAP, ratios = warm_umap(), {}
    figure, axes = plt.subplots(2, 3, figsize=(15, 9), layout="constrained")
    header("Data", "Method", "Seconds", "Trustworthiness", "Distortion")
    for column, name in zip(axes.T, ("mammoth50k", "usps", "cmu_mocap86")):
        data, times = load(folder, name), []
        X, some = data["X"], np.random.default_rng(0).permutation(len(data["X"]))[:4000]
        for ax, model in zip(column, (LandmarkSDE(), UMAP())):
            seconds, Y = timed(model.fit_transform, X)
            times.append(seconds)
            label = type(model).__name__
            row(
                name,
                label,
                seconds,
                trustworthiness(X[some], Y[some], n_neighbors=10),
                edge_distortion(X, Y, rescale=True),
            )
            plot.embedding(Y, data.get("y", X[:, 0]), ax=ax, cmap="turbo").set_title(
                f"{name}, {label}"
            )
        ratios[name] = times[0] / times[1]
    figure.savefig("landmark_real.png", dpi=80)
    for name, ratio in ratios.items():
        target(f"{name}, time over UMAP's", ratio, high=2)


def cluster(folder):
    """From disk, on two workers with 2 GB each"""
    from distributed import Client, get_task_stream

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with tempfile.TemporaryDirectory() as scratch:
        X, truth = sheet(1_000_000, hole=True)
        da.to_npy_stack(Path(scratch, "rows"), da.from_array(X, (25_000, -1)))
        size, X = X.nbytes, da.from_npy_stack(Path(scratch, "rows"))
        with Client(n_workers=2, threads_per_worker=1, memory_limit="2GB", **local) as client:
            LandmarkSDE().fit(X[:10_000])
            small = timed(LandmarkSDE().fit, X[:100_000])[0]
            with get_task_stream(client) as stream:
                seconds, model = timed(LandmarkSDE().fit, X)
            tracemalloc.start()
            LandmarkSDE().fit(X)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
    tasks = Counter(task["worker"] for task in stream.data)
    print(f"100,000 rows {small:.1f} s; a million {seconds:.1f} s; tasks {sorted(tasks.values())}")
    target("error", procrustes_error(truth, model.embedding_), high=0.01)
    target("workers that computed", len(tasks), low=2)
    target("client's peak allocation, MB", peak / 1e6, high=size / 1e6)
    target("time over that of 100,000 rows", seconds / small, high=12)


def threads(folder):
    """The parallel stages of a fit to 200,000 rows, best of five"""
    X, untimed, spent = sheet(200_000)[0], Workers.map, Counter()

    def timed_map(*arguments):
        seconds, result = timed(untimed, *arguments)
        spent[arguments[-1]] += seconds
        return result

    Workers.map, best = timed_map, {}
    for n_jobs in (1, 2) * 5:
        spent.clear()
        LandmarkSDE(n_jobs=n_jobs).fit(X)
        for stage, seconds in {**spent, "All": spent.total()}.items():
            best[stage, n_jobs] = min(seconds, best.get((stage, n_jobs), np.inf))
    Workers.map = untimed
    header("Stage", "One thread, s", "Two, s", "Speed-up")
    for stage in (*spent, "All"):
        row(stage, best[stage, 1], best[stage, 2], best[stage, 1] / best[stage, 2])
    target("speed-up", best["All", 1] / best["All", 2], low=1.5)


def refinement(folder):
    """Patch refinement on 100,000 rows"""
    LandmarkSDE().fit(sheet(2000)[0])
    header("Hole", "Distortion before", "After", "Error without", "With", "Seconds without", "With")
    for hole in (False, True):
        X, truth = sheet(100_000, hole, seed=1)
        (quick, rough), (slow, fine) = (
            timed(LandmarkSDE(refine_patches=on).fit, X) for on in (False, True)
        )
        errors = (procrustes_error(truth, model.embedding_) for model in (rough, fine))
        row(hole, fine.refinement_.before, fine.refinement_.after, *errors, quick, slow)


if __name__ == "__main__":
    main(__doc__, peers, real, cluster, threads, refinement)
