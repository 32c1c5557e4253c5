"""Every row of large real data: Fashion-MNIST beside UMAP, PaCMAP, openTSNE and pynndescent."""

import tempfile
from pathlib import Path

import numpy as np
from common import (
    fashion,
    forget_peak,
    glosses,
    header,
    isolated,
    main,
    peak_megabytes,
    row,
    target,
    timed,
    umap,
)
from measures import Figures, Judge
from scipy.spatial import cKDTree
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from threadpoolctl import threadpool_limits

from lsde import LandmarkSDE, stages
from lsde.embed.layout import levels
from lsde.neighbors.indexed_points import CHECKED_ROWS, build_index
from lsde.neighbors.lists import Neighbors
from lsde.neighbors.search import Search
from lsde.runtime.workers import Workers

TRAINING = 60_000


def maker(method):
    if method == "UMAP":
        return lambda X: umap().fit_transform(X)
    if method == "PaCMAP":
        from pacmap import PaCMAP

        return lambda X: PaCMAP().fit_transform(X)
    if method == "openTSNE":
        from openTSNE import TSNE

        return lambda X: np.array(TSNE(n_jobs=-1).fit(PCA(50).fit_transform(X)))
    return LandmarkSDE().fit_transform


def fit_alone(method, path):
    """Seconds, the peak memory of the whole process, and the map."""
    X, make = np.load(path), maker(method)
    if method != "openTSNE":  # compile
        make(X[: 13_000 if method == "LandmarkSDE" else 4200])
    forget_peak()
    seconds, Y = timed(make, X)
    return seconds, peak_megabytes(), Y


def compare(X, labels, methods):
    judge, results = Judge(X, labels), {}
    header("Method", "Seconds", "Peak MB", *Figures._fields)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "rows.npy"), X)
        for method in methods:
            seconds, memory, Y = isolated(fit_alone, method, path)
            results[method] = seconds, memory, (figures := judge(Y)).recall
            row(method, seconds, memory, *figures)
    return results


def whole_fit(folder):
    """All 70,000 x 784, as float32, each method in a process of its own"""
    X, y = fashion()
    found = compare(X.astype(np.float32), y, ["LandmarkSDE", "UMAP", "PaCMAP", "openTSNE"])
    seconds, memory, _ = found["LandmarkSDE"]
    target("times as fast as PaCMAP", found["PaCMAP"][0] / seconds, low=4)
    target("times as fast as openTSNE", found["openTSNE"][0] / seconds, low=10)
    target("peak MB", memory, high=1000)


def beside_umap(folder):
    """In one process: Fashion-MNIST, as the better of two runs; 500,000 x 50; and TF-IDF rows"""
    header("Data", "Method", "Seconds", *Figures._fields)
    images, labels = fashion()
    cases = [
        ("Fashion-MNIST", images.astype(np.float32), labels, "euclidean", 2, 3),
        ("500,000 shifted images", *shifted(500_000), "euclidean", 1, 3),
        ("32,000 definitions", *glosses(32_000), "cosine", 1, 1.5),
    ]
    for name, X, y, metric, runs, wanted in cases:
        judge, found = Judge(X, y), []
        for model in LandmarkSDE(metric=metric), umap(metric=metric):
            model.fit(X[:13_000])  # compile
            seconds = min(timed(model.fit, X)[0] for _ in range(runs))
            found.append((seconds, judge(model.embedding_)))
            row(name, type(model).__name__, seconds, *found[-1][1])
        (seconds, ours), (peer_s, theirs) = found
        target("times as fast as UMAP", peer_s / seconds, low=wanted)
        if name == "Fashion-MNIST":
            target("recall over UMAP's", ours.recall / theirs.recall, low=2)
            target("clusters over UMAP's", ours.clusters / theirs.clusters, low=0.98)


def by_cells(X):
    workers = Workers(-1)
    return Search(workers=workers).neighbors(build_index(X, False, False, 0, workers), 15).indices


def neighbors(folder):
    """The 15 nearest of every row, with the share that are right on 1,000 rows"""
    from pynndescent import NNDescent

    X = fashion()[0].astype(np.float32)
    true = NearestNeighbors(n_neighbors=16).fit(X).kneighbors(X[:1000])[1][:, 1:]
    searches = {
        "Cells": by_cells,
        "pynndescent": lambda X: NNDescent(X, n_neighbors=16).neighbor_graph[0][:, 1:],
    }
    header("Search", "Seconds", "Right")
    results = []
    for name, search in searches.items():
        search(X[:5000])
        seconds, found = timed(search, X)
        results.append((seconds, (found[:1000, :, None] == true[:, None]).any(axis=2).mean()))
        row(name, *results[-1])
    target("share right", results[0][1], low=0.95)
    target("times as fast as pynndescent", results[1][0] / results[0][0], low=5)


def new_rows(folder):
    """The 10,000 test images placed on the map of the 60,000 others"""
    X, y = fashion()
    X, results = X.astype(np.float32), []
    header("Method", "Seconds", "Accuracy")
    for model in LandmarkSDE(n_jobs=-1), umap():
        model.fit(X[:TRAINING]).transform(X[TRAINING : TRAINING + 100])
        seconds, Y = timed(model.transform, X[TRAINING:])
        vote = KNeighborsClassifier(10).fit(model.embedding_, y[:TRAINING])
        results.append((seconds, vote.score(Y, y[TRAINING:])))
        row(type(model).__name__, *results[-1])
    target("times as fast as UMAP", results[1][0] / results[0][0], low=5)
    target("accuracy less UMAP's", results[0][1] - results[1][1], low=0)


def shifted(n):
    """Images moved by up to two pixels, none twice alike, in 50 principal components."""
    (X, y), rng = fashion(), np.random.default_rng(0)
    shifts, images = np.divmod(rng.permutation(25 * len(X))[:n], len(X))
    padded = np.pad(X.reshape(-1, 28, 28), ((0, 0), (2, 2), (2, 2)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (28, 28), (1, 2))
    rows = windows[images, shifts // 5, shifts % 5].reshape(n, -1)
    axes = PCA(50).fit(rows[:20_000].astype(np.float32))
    parts = [axes.transform(part.astype(np.float32)) for part in np.array_split(rows, 50)]
    return np.vstack(parts), y[images]


def kernels(folder):
    """Each main kernel of a fit on one core, beside the machine's limits"""
    from lsde.data.compiled_search import measure_listed_rows
    from lsde.embed.layout.objective import Objective
    from lsde.embed.layout.springs import Springs
    from lsde.embed.layout.weights import Weights
    from lsde.neighbors.scan import Panels
    from lsde.runtime.loop_threads import LoopThreads

    def best(function, *arguments):
        return min(timed(function, *arguments)[0] for _ in range(4))

    X = fashion()[0]
    points, Y = build_index(X, False, False, 0, Workers(-1)), LandmarkSDE().fit_transform(X)
    near = Search(workers=Workers(-1)).neighbors(points, 15)
    A, copied = np.ones((2000, 2000), np.float32), np.ones(20_000_000)
    with threadpool_limits(1):
        flops, traffic = (
            2 * 2000**3 / best(np.matmul, A, A),
            16 * len(copied) / best(np.copyto, copied.copy(), copied),
        )
    print(f"Matrix product {flops / 1e9:.0f} GFlop/s, copy {traffic / 1e9:.0f} GB/s\n")
    header("Kernel", "Rate", "Share of the limit")
    reduced = points.index().reduced[:4096]
    panels = Panels.of(reduced[:2048], np.zeros(2048, int), np.zeros_like(reduced[:1]))
    rate = 2 * 2048 * reduced.size / best(panels.nearest, reduced, np.zeros((4096, 1), int), 32)
    row("Scanning cells", f"{rate / 1e9:.0f} GFlop/s", rate / flops)
    found = near.indices.astype(np.int32)
    rate = found.size * X.shape[1] / best(measure_listed_rows, points.rows, points.rows, found)
    row("Measuring candidates", f"{rate / 1e9:.0f} GB/s", rate / traffic)
    order = cKDTree(Y).indices
    near = Neighbors(np.argsort(order)[near.indices[order]], near.distances[order])
    with LoopThreads(1) as threads:
        weights = Weights.at(0.5, 2)
        objective = Objective(Springs.between(near, weights), Y[order], weights, threads)
        Y = (Y[order] * np.sqrt(len(Y) / 2) / Y.std()).astype(
            np.float32
        )  # as the last steps see it
        objective.repulsion.regroup(Y)
        repulsion = best(objective.repulsion, Y)
        step = best(objective.evaluate, Y, objective.repulsion(Y), weights.crowding, 1.0, None)
    rate = 20 * len(objective.springs.ends) / step
    row("Springs", f"{rate / 1e9:.0f} GB/s", rate / traffic)
    row("Repulsion", f"{1e9 * repulsion / len(Y):.0f} ns a row", "")


def stage_by_stage(folder):
    """Fashion-MNIST on all cores. The share is the time that the limit allows, over that taken"""
    X, A = fashion()[0].astype(np.float32), np.ones((3000, 3000), np.float32)
    copy, workers = X.copy(), Workers(-1)

    def best(function, *arguments):
        return min((timed(function, *arguments) for _ in range(3)), key=lambda run: run[0])

    flops = 2 * len(A) ** 3 / best(np.matmul, A, A)[0]
    traffic = 2 * X.nbytes / best(np.copyto, copy, X)[0]
    print(f"Matrix product {flops / 1e9:.0f} GFlop/s, copy {traffic / 1e9:.0f} GB/s\n")
    header("Stage", "Seconds", "Limit", "Share")
    seconds, points = best(build_index, X, False, False, 0, workers)
    axes, cells = points.index().reduced.shape[1], points.cells
    row(
        "Axes and cells",
        seconds,
        "arithmetic",
        2 * X.size * (axes + CHECKED_ROWS) / flops / seconds,
    )
    seconds = best(Search(workers=workers).neighbors, points, 15)[0]
    pairs = len(X) ** 2 * cells.probes / len(cells.means)
    row("Search", seconds, "arithmetic", 2 * axes * pairs / flops / seconds)
    seconds, graph = best(stages.graph, near := stages.neighbors(X))
    row("Graph", seconds, "memory", 2 * near.distances.nbytes / traffic / seconds)
    seconds, unfolding = best(stages.unfold, graph)
    operations = unfolding.skeleton.plan.solver.operations * unfolding.solve.solution.n_iter
    row("Landmarks and solve", seconds, "arithmetic", operations / flops / seconds)
    seconds = best(stages.layout, near, unfolding)[0]
    springs = 20 * 2 * near.indices.size * levels._FEWEST_STEPS * (1 + levels._COARSE_END / 6)
    row("Layout", seconds, "memory", springs / traffic / seconds)
    row("The whole fit", best(LandmarkSDE().fit, X)[0], "", "")


def million(folder):
    """70,000 shifted images, and a million"""
    X, y = shifted(1_000_000)
    small, large = (compare(X[:n], y[:n], ["LandmarkSDE"])["LandmarkSDE"] for n in (70_000, None))
    target("time over that of 70,000", large[0] / small[0], high=20)
    target("peak MB", large[1], high=4000)


def million_by_umap(folder):
    """The same million, for the recall that lsde must pass"""
    compare(*shifted(1_000_000), ["UMAP"])


if __name__ == "__main__":
    on_fashion = whole_fit, stage_by_stage, kernels, neighbors, new_rows
    main(__doc__, beside_umap, *on_fashion, million, million_by_umap)
