"""Labels, given neighbours and a starting map."""

import numpy as np
from common import header, load, main, row, target, timed, umap
from measures import Judge
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph

from lsde import LandmarkSDE
from lsde.metrics import procrustes_error


def labels(folder):
    """Accuracy on 2,000 held-out rows, of a vote among the ten nearest labelled rows on the map"""
    header("Data", "Labelled", "label_weight=0", "0.5", "Supervised UMAP")
    leads, rng = [], np.random.default_rng(0)
    for name in "usps", "mnist10k":
        order = rng.permutation(len((data := load(folder, name))["y"]))
        (new, X), (truth, y) = (np.split(data[part][order], [2000]) for part in "Xy")
        for share in 1, 0.1:
            known, found = rng.random(len(y)) < share, []
            for model in LandmarkSDE(), LandmarkSDE(label_weight=0.5), umap():
                model.fit(X.astype(np.float32), np.where(known, y.astype(int), -1))
                vote = KNeighborsClassifier(10).fit(model.embedding_[known], y[known])
                found.append(vote.score(model.transform(new.astype(np.float32)), truth))
            row(name, f"{share:.0%}", *found)
            leads.append(found[1] - found[2])
    target("accuracy less UMAP's, at least", min(leads), low=0)


def graphs(folder):
    """Seconds from the rows, and from their graph of 15 neighbours: the better of two runs"""
    header("Data", "Rows", "Graph", "Recall from rows", "From the graph")
    for name in "usps", "mnist10k", "thymus", "genomes", "coil20", "mammoth10k":
        judge = Judge(X := load(folder, name)["X"].astype(np.float32))
        models = LandmarkSDE(), LandmarkSDE(metric="precomputed")
        inputs = X, kneighbors_graph(X, 15, mode="distance")
        seconds = [
            min(timed(m.fit, given)[0] for _ in range(2)) for m, given in zip(models, inputs)
        ]
        row(name, *seconds, *(judge(model.embedding_).recall for model in models))


def starts(folder):
    """The error from the start, and recall over the default's. The earlier map lacks a fifth"""
    header("Data", "From UMAP's: error", "Recall", "From an earlier map: error", "Recall")
    found = []
    for name in "load_digits", "coil20", "cmu_mocap86", "usps", "mnist10k", "thymus":
        judge = Judge(X := load(folder, name)["X"].astype(np.float32))
        default = judge(LandmarkSDE().fit_transform(X)).recall
        earlier, old = np.full((len(X), 2), np.nan), np.random.default_rng(0).random(len(X)) < 0.8
        earlier[old] = LandmarkSDE().fit_transform(X[old])
        for start, known in (umap().fit_transform(X), slice(None)), (earlier, old):
            Y = LandmarkSDE(init=start).fit_transform(X)
            found.append((procrustes_error(start[known], Y[known]), judge(Y).recall / default))
        row(name, *found[-2], *found[-1])
    target("the greatest error", np.max(found, axis=0)[0], high=0.2)
    target("the least recall", np.min(found, axis=0)[1], low=0.95)


if __name__ == "__main__":
    main(__doc__, labels, graphs, starts)
