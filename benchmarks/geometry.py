"""Real measurements with true coordinates: each map's error, in as many columns as those have."""

import warnings
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
from common import header, load, main, row, target, umap
from scipy.spatial import procrustes
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE, Isomap

from lsde import SDE, LandmarkSDE
from lsde.metrics import procrustes_error

METHODS = {
    "LandmarkSDE": LandmarkSDE,
    "SDE": SDE,
    "PCA": PCA,
    "Isomap, 5": lambda width: Isomap(n_neighbors=5, n_components=width),
    "Isomap, 10": lambda width: Isomap(n_neighbors=10, n_components=width),
    "UMAP": lambda width: umap(n_components=width),
    "t-SNE": lambda width: TSNE(width, random_state=0),
}
OURS, ISOMAPS = 0, slice(3, 5)


def known_maps(folder):
    for name in ("sea", "wifi", "embryo", "paper", "ears"):
        yield name, (data := load(folder, f"geometry/{name}"))["X"], data["truth"]
    yield "uw_wifi", (data := load(folder, "uw_wifi"))["X"], data["position"]
    data = load(folder, "isomap_faces32")
    yield "isomap_faces32", data["X"], np.column_stack([data["pose"], data["light"]])


def errors_of(X, truth):
    maps = (make(truth.shape[1]).fit_transform(X.astype(float)) for make in METHODS.values())
    return [procrustes_error(truth, Y) for Y in maps]


def maps(folder):
    """Seven sets"""
    header("Data", *METHODS)
    errors = []
    for name, X, truth in known_maps(folder):
        errors.append(errors_of(X, truth))
        row(name, *errors[-1])
    row("Mean", *(means := np.mean(errors, axis=0)))
    better = np.array(errors)[:, ISOMAPS].min(axis=1).mean()
    target("error over Isomap's, with its better k for each set", means[OURS] / better, high=1)


def samples(folder):
    """The seven sets, each as the mean over ten random nine tenths of its rows"""
    names = "LandmarkSDE", "Isomap, 5", "Isomap, 10"
    header("Data", *names, "Our worst")
    means = []
    for name, X, truth in known_maps(folder):
        errors = []
        for seed in range(100, 110):
            some = np.random.default_rng(seed).permutation(len(X))[: int(0.9 * len(X))]
            rows = X[some].astype(float)
            found = (METHODS[method](truth.shape[1]).fit_transform(rows) for method in names)
            errors.append([procrustes_error(truth[some], Y) for Y in found])
        means.append(np.mean(errors, axis=0))
        row(name, *means[-1], np.max(errors, axis=0)[0])
    ours, better = np.array(means)[:, 0].mean(), np.array(means)[:, 1:].min(axis=1).mean()
    target("error over Isomap's, with its better k for each set", ours / better, high=0.8)


def with_blends(X, share, seed):
    """The rows, followed by the means of this share of random pairs, or of this number."""
    count = share if share >= 1 else round(share * len(X))
    return np.vstack([X, X[np.random.default_rng(seed).choice(len(X), (count, 2))].mean(axis=1)])


def blends(folder):
    """The same with rows that each blend two random rows. Saves blends.png"""
    shares, means = (0, 5, 0.01, 0.02, 0.05, 0.1), {}
    header("Data", "robust", "Clean", "Five blends", "1%", "2%", "5%", "10%")
    for (name, X, truth), robust in product(known_maps(folder), ("auto", False)):
        errors = np.zeros((10, len(shares)))
        for draw, column in np.ndindex(errors.shape):
            some = np.random.default_rng(100 + draw).permutation(len(X))[: int(0.9 * len(X))]
            rows = with_blends(X[some].astype(float), shares[column], draw)
            Y = LandmarkSDE(truth.shape[1], robust=robust).fit_transform(rows)
            errors[draw, column] = procrustes_error(truth[some], Y[: len(some)])
        means[name, robust] = errors.mean(axis=0)
        row(name, str(robust), *means[name, robust])
    ours, plain = (np.array([v for k, v in means.items() if k[1] == r]) for r in ("auto", False))
    target("the greatest rise from five blends", (ours[:, 1] - ours[:, 0]).max(), high=0.03)
    target("the greatest rise from 2%", (ours[:, 3] - ours[:, 0]).max(), high=0.08)
    target("the greatest harm to clean rows", (ours[:, 0] - plain[:, 0]).max(), high=0.01)
    draw_breakdown(folder, np.delete(shares, 1), {k: np.delete(v, 1) for k, v in means.items()})


def draw_breakdown(folder, shares, means):
    _, X, truth = next(found for found in known_maps(folder) if found[0] == "embryo")
    rows = with_blends(X.astype(float), 0.02, 0)
    _, (curves, *panels) = plt.subplots(1, 3, figsize=(13, 3.6), layout="constrained")
    for robust, ax in zip(("auto", False), panels):
        curves.plot(100 * shares, means["embryo", robust], "o-", label=f"robust={robust!r}")
        Y = LandmarkSDE(robust=robust).fit_transform(rows)[: len(X)]
        ax.scatter(*procrustes(truth, Y)[1].T, c=truth[:, 0], cmap="turbo", s=6, linewidth=0)
        ax.set_title(f"2% blends, robust={robust!r}: error {procrustes_error(truth, Y):.2f}")
        ax.set_aspect("equal")
        ax.axis("off")
    curves.set(xlabel="blends, % of the rows", ylabel="mean error", ylim=(0, 1))
    curves.legend()
    plt.savefig("blends.png", dpi=75, bbox_inches="tight")


def loops(folder):
    """The twenty objects of coil20, each against a circle"""
    data = load(folder, "coil20")
    circle = np.column_stack([np.cos(angle := np.radians(data["angle"])), np.sin(angle)])
    errors = [errors_of(data["X"][rows], circle[rows]) for rows in np.split(np.arange(1440), 20)]
    header("Data", *METHODS)
    row("Mean", *(means := np.mean(errors, axis=0)))
    target("mean error", means[OURS], high=0.57)


def picture(folder):
    """The README's Pacific, saved as pacific.png"""
    _, X, truth = next(known_maps(folder))
    east, north = ((truth - truth.min(axis=0)) / np.ptp(truth, axis=0)).T
    colors = plt.get_cmap("turbo")(east)[:, :3] * (1 - 0.45 * (north * 6 % 2 < 1))[:, None]
    _, axes = plt.subplots(1, 4, figsize=(14, 3.2), layout="constrained", sharex=True, sharey=True)
    panels = {"The true map": procrustes(truth, truth)[0]}
    for name in ("LandmarkSDE", "Isomap, 10", "UMAP"):
        Y = METHODS[name](2).fit_transform(X.astype(float))
        title = f"{name.split(',')[0]}: error {procrustes_error(truth, Y):.2f}"
        panels[title] = procrustes(truth, Y)[1]
    for ax, (title, Y) in zip(axes, panels.items()):
        ax.scatter(*Y.T, c=colors, s=9, linewidth=0)
        ax.set(title=title, aspect="equal")
        ax.axis("off")
    plt.savefig("pacific.png", dpi=75, bbox_inches="tight")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(__doc__, maps, samples, blends, loops, picture)
