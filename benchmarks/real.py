"""Maps of real data: lsde beside PCA, Isomap, UMAP, densMAP, PaCMAP, t-SNE and DensNE."""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from itertools import product
from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
from common import REAL_SETS, header, load, main, row, target, timed, umap
from joblib import cpu_count
from measures import Figures, Judge
from scipy.stats import gmean
from sklearn.cluster import HDBSCAN
from sklearn.datasets import load_sample_images
from sklearn.decomposition import PCA
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.manifold import Isomap
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from lsde import LandmarkSDE, plot
from lsde.metrics import procrustes_error

SETS = [*REAL_SETS, "mnist10k", "genomes", "thymus", "alanine"]
OURS = "LandmarkSDE"


def sets(folder, names=SETS):
    """Each set's name, rows, labels or None, and the components that it is shown in."""
    for name in names:
        data = load(folder, name)
        yield name, data["X"].astype(float), data.get("y"), 3 if name == "isomap_faces32" else 2


def from_pca(X, width):
    """The same layout, with PCA alone as its outline."""
    with patch("lsde.embed.layout.maps.outline_of", lambda p, *_: PCA(width).fit_transform(p.rows)):
        return LandmarkSDE(width).fit_transform(X)


def on_leading_axes(make):
    """For the t-SNE of manifolds-rs, which has two columns only and is meant for 50 or so."""

    def embed(X, width):
        if width != 2:
            return None
        if X.shape[1] > 50 and len(X) > 5000:
            X = PCA(50, random_state=0).fit_transform(X)
        approx = "fft" if len(X) > 8000 else "barnes_hut"
        return make(approx=approx).fit_transform(X.astype(np.float32))

    return embed


def methods():
    import manifolds_rs
    from openTSNE import TSNE
    from pacmap import PaCMAP
    from umap import UMAP

    return {
        "PCA": lambda X, width: PCA(width).fit_transform(X),
        "Isomap": lambda X, width: Isomap(n_neighbors=10, n_components=width).fit_transform(X),
        "UMAP": lambda X, width: umap(n_components=width).fit_transform(X.astype(np.float32)),
        "densMAP": lambda X, width: UMAP(n_components=width, densmap=True).fit_transform(X),
        "PaCMAP": lambda X, width: PaCMAP(width).fit_transform(X),
        "openTSNE": lambda X, width: np.array(TSNE(width, n_jobs=-1).fit(X)),
        "t-SNE": on_leading_axes(manifolds_rs.TSNE),
        "DensNE": on_leading_axes(manifolds_rs.DensNE),
        OURS: lambda X, width: LandmarkSDE(width).fit_transform(X),
        "separation=0": lambda X, width: LandmarkSDE(width, separation=0).fit_transform(X),
        "separation=1": lambda X, width: LandmarkSDE(width, separation=1).fit_transform(X),
        "PCA as the outline": from_pca,
    }


def judge_and_draw(folder, names, chosen, picture):
    """Map each set by each method. Returns each method's figures, as arrays over the sets."""
    warnings.simplefilter("ignore")
    makers, results = methods(), {method: [] for method in chosen}
    size = 4 * len(chosen), 4 * len(names)
    figure, axes = plt.subplots(len(names), len(chosen), figsize=size, layout="constrained")
    header("Data", "Method", *Figures._fields)
    for (name, X, y, width), panels in zip(sets(folder, names), axes):
        judge = Judge(X, y)
        for method, ax in zip(chosen, panels):
            ax.axis("off")
            if (Y := makers[method](X, width)) is None:
                results[method].append(np.full(len(Figures._fields), np.nan))
                continue
            results[method].append(figures := judge(Y))
            row(name, method, *figures)
            color = np.arange(len(X)) if y is None else judge.labels
            size = min(8, max(0.3, 12_000 / len(X)))
            plot.embedding(Y, color, ax=ax, colorbar=False, cmap="turbo", s=size)
            ax.set_title(f"{name}, {method}")
    figure.savefig(picture, dpi=80)
    print()
    header("Mean", *Figures._fields)
    for method in chosen:
        row(method, *np.nanmean(results[method], axis=0))
    return {method: Figures(*np.transpose(figures)) for method, figures in results.items()}


def scoreboard(folder):
    """Thirteen sets, by default parameters. t-SNE and DensNE lack the 3-D one. Saves real.png"""
    variants = "separation=0", "separation=1", "PCA as the outline"
    found = judge_and_draw(folder, SETS, [OURS, "UMAP", "t-SNE", "DensNE", *variants], "real.png")
    ours, peer = found[OURS], found["UMAP"]
    target("recall", ours.recall.mean(), low=0.63)
    target("the least recall over UMAP's", min(ours.recall / peer.recall), low=0.9)
    target("wide recall", ours.wide_recall.mean(), low=0.59)
    target("lost", ours.lost.mean(), high=0.004)
    target("the most lost", ours.lost.max(), high=0.01)
    target("grain less t-SNE's", np.nanmean(ours.grain - found["t-SNE"].grain), high=0)
    target("accuracy less UMAP's", np.nanmean(ours.accuracy - peer.accuracy), low=-0.01)
    target("distortion over UMAP's", ours.distortion.mean() / peer.distortion.mean(), high=0.85)
    target("clusters over UMAP's", np.nanmean(ours.clusters) / np.nanmean(peer.clusters), low=1)
    target("density", ours.density.mean(), low=0.78)
    target("global correlation", ours.global_correlation.mean(), low=0.67)
    target("global correlation on coil20", ours.global_correlation[SETS.index("coil20")], low=0.6)
    target("separation=0, distortion", found["separation=0"].distortion.mean(), high=0.4)
    apart = np.nanmean(found["separation=1"].clusters - peer.clusters)
    target("separation=1, clusters less UMAP's", apart, low=-0.03)


def other_peers(folder):
    """The thirteen sets by the slower peers. Saves peers.png"""
    judge_and_draw(folder, SETS, ["PCA", "densMAP", "PaCMAP", "openTSNE"], "peers.png")


def true_lengths(folder):
    """The nine smaller sets, beside PCA and Isomap with 10 neighbours. Saves lengths.png"""
    found = judge_and_draw(folder, REAL_SETS, ["separation=0", "PCA", "Isomap"], "lengths.png")
    close, pca, isomap = found.values()
    gain = gmean(close.recall / np.maximum(pca.recall, isomap.recall))
    target("recall over the better of PCA and Isomap", gain, low=1.5)
    ratio = close.distortion.mean() / isomap.distortion.mean()
    target("distortion over Isomap's", ratio, high=0.85)


def larger_sets(folder):
    """Fashion-MNIST, sentence vectors and a table of flights. Saves larger.png"""
    wanted = {"fashion": 0.32, "sentences": 0.41, "flights": 0.55}
    ours = judge_and_draw(folder, wanted, [OURS, "UMAP", "t-SNE"], "larger.png")[OURS]
    for (name, least), recall in zip(wanted.items(), ours.recall):
        target(f"recall on {name}", recall, low=least)
    target("wide recall on fashion", ours.wide_recall[0], low=0.33)
    target("the most lost", ours.lost.max(), high=0.01)


def clustering(folder):
    """HDBSCAN, with clusters of 15 rows or more, on maps of 5 and 10 columns"""
    header("Data", "Columns", "Agreement", "UMAP's", "Noise", "UMAP's")
    makers, leads = methods(), []
    for (name, X, y, _), width in product(sets(folder, ["usps", "mnist10k", "sentences"]), (5, 10)):
        maps = (makers[method](X, width) for method in (OURS, "UMAP"))
        found = [HDBSCAN(min_cluster_size=15, copy=True).fit_predict(Y) for Y in maps]
        agreement = [adjusted_mutual_info_score(y, labels) for labels in found]
        noise = [np.mean(labels < 0) for labels in found]
        row(name, width, *agreement, *noise)
        leads.append((agreement[0] - agreement[1], noise[1] - noise[0]))
    target("the least lead in agreement", min(lead for lead, _ in leads), low=0)
    target("the least lead in rows clustered", min(lead for _, lead in leads), low=0)


def speed(folder):
    """Beside UMAP: the better of two warm runs. For one core, run it under taskset -c 0"""
    makers = {name: methods()[name] for name in (OURS, "UMAP")}
    for make, name in product(makers.values(), ("load_digits", "usps", "mammoth10k")):  # compile
        make(load(folder, name)["X"].astype(np.float32), 2)
    header("Data", *makers, "Times as fast")
    ratios, names = [], [*SETS, "sentences", "flights", "fashion"]
    for name, X, _, width in sets(folder, names):
        if len(X) >= 1500:
            X = X.astype(np.float32)
            ours, theirs = (
                min(timed(make, X, width)[0] for _ in range(2)) for make in makers.values()
            )
            row(name, ours, theirs, theirs / ours)
            ratios += [theirs / ours] * (len(X) >= 5000)
    on_one_core = cpu_count() == 1
    if on_one_core:
        target("times as fast as UMAP, in geometric mean", gmean(ratios), low=2.5)
    target("times as fast as UMAP, at least", min(ratios), low=1.5 if on_one_core else 1.3)


def first_call(folder):
    """A whole process that fits the digits: from an empty cache, again, and with t-SNE instead"""
    data = "from sklearn.datasets import load_digits; X = load_digits().data;"
    ours = data + "from lsde import LandmarkSDE; LandmarkSDE().fit(X)"
    theirs = data + "from sklearn.manifold import TSNE; TSNE().fit(X)"
    with tempfile.TemporaryDirectory() as cache:
        run = partial(subprocess.run, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
        seconds = [timed(run, [sys.executable, "-c", code])[0] for code in (ours, ours, theirs)]
    header("First", "Later", "TSNE")
    row(*seconds)
    target("the first over t-SNE's", seconds[0] / seconds[2], high=1)


def held_out(folder):
    """Accuracy of a vote among the ten nearest on the map, with each fifth held out in turn"""

    def accuracies(X, y, width, known, new):
        model = LandmarkSDE(width).fit(X[known])
        vote = KNeighborsClassifier(10).fit(model.embedding_, y[known])
        return np.mean(vote.predict(None) == y[known]), vote.score(model.transform(X[new]), y[new])

    header("Data", "Training rows", "Held out")
    losses, folds = [], KFold(shuffle=True, random_state=0)
    for name, X, y, width in sets(folder):
        if y is not None:
            known, new = np.mean(
                [accuracies(X, y, width, *fold) for fold in folds.split(X)], axis=0
            )
            row(name, known, new)
            losses.append(known - new)
    target("the greatest loss of accuracy", max(losses), high=0.02)


def stability(folder):
    """The Procrustes error between two maps of nearly the same input"""
    header("Data", "One row fewer", "Shuffled", "Other units")
    worst, rng = 0, np.random.default_rng(0)
    for name, X, _, width in sets(folder):
        Y, rows = LandmarkSDE(width).fit_transform(X), np.arange(len(X))
        changes = (np.delete(rows, rng.choice(rows)), 1), (rng.permutation(rows), 1), (rows, 1000)
        errors = [
            procrustes_error(Y[kept], LandmarkSDE(width).fit_transform(unit * X[kept]))
            for kept, unit in changes
        ]
        row(name, *errors)
        worst = max(worst, *errors)
    target("the greatest", worst, high=0.1)


def patches(folder):
    """500,000 patches of scikit-learn's sample photographs; the figures are quality_"""
    header("Patches", "Seconds", "Recall", "Distortion", "PCA's recall", "PCA's distortion")
    photographs = load_sample_images().images
    kinds = {"5 x 5, colour": (5, photographs), "8 x 8, grey": (8, np.mean(photographs, axis=3))}
    for name, (side, images) in kinds.items():
        cut = [
            extract_patches_2d(image, (side, side), max_patches=250_000, random_state=0)
            for image in images
        ]
        seconds, model = timed(LandmarkSDE(n_jobs=-1).fit, np.reshape(cut, (500_000, -1)))
        row(name, seconds, *list(model.quality_.values())[:4])


def picture(folder):
    """The README's picture, saved as real_maps.png"""
    makers = methods()
    figure, axes = plt.subplots(2, 3, figsize=(12, 8.4), layout="constrained")
    for (name, X, y, _), panels in zip(sets(folder, ["mnist10k", "alanine"]), axes):
        judge = Judge(X)
        for ax, method in zip(panels, (OURS, "UMAP", "t-SNE")):
            found = judge(Y := makers[method](X, 2))
            if y is None:  # by how crowded each row is in the data
                reach = NearestNeighbors(n_neighbors=10).fit(X).kneighbors()[0].mean(axis=1)
                plot.embedding(Y, -np.log(reach), ax=ax, colorbar=False, s=1.5)
            else:
                plot.embedding(Y, y, ax=ax, s=1.5).get_legend().remove()
            figures = f"neighbours kept {found.recall:.0%}, density kept {found.density:.2f}"
            ax.set(xticks=[], yticks=[], title=f"{name}: {method}", xlabel=figures)
            ax.set(adjustable="datalim", frame_on=False)
    figure.savefig("real_maps.png", dpi=75)


if __name__ == "__main__":
    maps = scoreboard, other_peers, true_lengths, larger_sets, clustering
    main(__doc__, *maps, speed, first_call, held_out, stability, patches, picture)
