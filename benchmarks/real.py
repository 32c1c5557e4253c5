"""Maps of real data: lsde beside PCA, Isomap, UMAP and PaCMAP. Saves real.png."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from common import REAL_SETS, header, load, main, real_sets, row, target, timed
from scipy.spatial.distance import pdist
from scipy.stats import gmean, spearmanr
from sklearn.datasets import load_sample_images
from sklearn.decomposition import PCA
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.manifold import Isomap, trustworthiness
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier

from lsde import SDE, LandmarkSDE, plot
from lsde.graph.neighbors import Search
from lsde.graph.points import EuclideanPoints
from lsde.metrics import edge_distortion, neighbor_recall, procrustes_error

FIGURES = "Recall", "Distortion", "Trustworthiness", "Rank correlation", "Seconds"
EXACT_ROWS = 5000


def methods():
    from pacmap import PaCMAP
    from umap import UMAP

    return {
        "PCA": PCA,
        "Isomap": lambda width: Isomap(n_neighbors=10, n_components=width),
        "UMAP": lambda width: UMAP(n_components=width),
        "PaCMAP": PaCMAP,
        "LandmarkSDE": LandmarkSDE,
        "SDE": SDE,
        "SDE, polished": lambda width: SDE(width, polish=True),
    }


def measure(X, Y):
    """The last two are taken on 2,000 of the rows."""
    pairs = Search().neighbors(EuclideanPoints(X), 10).pairs()[0]
    some = np.random.default_rng(0).permutation(len(X))[:2000]
    return (
        neighbor_recall(X, Y),
        edge_distortion(X, Y, pairs, rescale=True),
        trustworthiness(X[some], Y[some], n_neighbors=10),
        spearmanr(pdist(X[some]), pdist(Y[some])).statistic,
    )


def scoreboard(folder):
    """Default parameters; Isomap has 10 neighbours"""
    warnings.simplefilter("ignore")
    makers, results = methods(), {}
    for name in ("UMAP", "PaCMAP", "LandmarkSDE"):  # compile
        makers[name](2).fit_transform(load(folder, "usps")["X"][:4200])
    SDE().fit(load(folder, "uw_wifi")["X"])
    figure, axes = plt.subplots(len(REAL_SETS), len(makers), figsize=(21, 24), layout="constrained")
    header("Data", "Method", *FIGURES)
    for (name, X, width), panels in zip(real_sets(folder), axes):
        for (method, make), ax in zip(makers.items(), panels):
            ax.axis("off")
            if len(X) < EXACT_ROWS or not method.startswith("SDE"):
                seconds, Y = timed(make(width).fit_transform, X)
                results[name, method] = (*measure(X, Y), seconds)
                row(name, method, *results[name, method])
                color = load(folder, name).get("y", np.arange(len(X)))
                plot.embedding(Y, color, ax=ax, cmap="turbo", s=4000 / len(X)).set_title(
                    f"{name}, {method}"
                )
                if (name, method) == ("uw_wifi", "SDE"):
                    corridor = procrustes_error(load(folder, name)["position"], Y)
    figure.savefig("real.png", dpi=70)
    check_targets(results)
    target("SDE, error on uw_wifi", corridor, high=0.52)


def check_targets(results):
    def column(method, names=REAL_SETS):
        return np.array([results[name, method] for name in names]).T

    small = [name for name in REAL_SETS if (name, "SDE") in results]
    ours, isomap = column("LandmarkSDE"), column("Isomap")
    gain = ours[0] / np.maximum(isomap[0], column("PCA")[0])
    target("LandmarkSDE, least recall over the better of PCA and Isomap", gain.min(), low=0.95)
    target("its geometric mean", gmean(gain), low=1.4)
    target("its mean distortion", ours[1].mean(), high=isomap[1].mean())
    target(
        "its time over UMAP's, above 4,000 rows", max((ours[4] / column("UMAP")[4])[-3:]), high=2
    )
    exact, polished, ours = (column(m, small) for m in ("SDE", "SDE, polished", "LandmarkSDE"))
    target("SDE, least recall over Isomap's", min(exact[0] / column("Isomap", small)[0]), low=0.9)
    target("SDE polished, recall over LandmarkSDE's", gmean(polished[0] / ours[0]), low=1)


def held_out(folder):
    """Accuracy of five nearest neighbours on the map, with a fifth of the rows held out"""
    header("Data", "Training rows", "Held out")
    for name in ("coil20", "load_digits"):
        data, vote = load(folder, name), KNeighborsClassifier()
        X, new, y, labels = train_test_split(data["X"], data["y"], test_size=0.2, random_state=0)
        model = LandmarkSDE().fit(X)
        known = cross_val_score(vote, model.embedding_, y, cv=20).mean()
        row(
            name, known, unseen := vote.fit(model.embedding_, y).score(model.transform(new), labels)
        )
        target(f"{name}, loss of accuracy", known - unseen, high=0.05)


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
        row(name, seconds, *model.quality_.values())


def picture(folder):
    """The README's picture, saved as digits.png"""
    data, makers = load(folder, "load_digits"), methods()
    figure, axes = plt.subplots(1, 3, figsize=(12, 4.3), layout="constrained")
    for ax, method in zip(axes, ("PCA", "LandmarkSDE", "UMAP")):
        recall, distortion, *_ = measure(data["X"], Y := makers[method](2).fit_transform(data["X"]))
        plot.embedding(Y, data["y"], ax=ax, cmap="tab10", s=7).set(xticks=[], yticks=[])
        ax.set_title(
            f"{method}\nneighbours kept {recall:.0%}, their distances off by {distortion:.0%}"
        )
    figure.savefig("digits.png", dpi=80)


if __name__ == "__main__":
    main(__doc__, scoreboard, held_out, patches, picture)
