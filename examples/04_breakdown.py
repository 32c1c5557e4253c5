"""Robustness studies of outliers among handwritten digits, and of wrong distances on a sheet."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import IsolationForest
from sklearn.manifold import Isomap
from sklearn.neighbors import LocalOutlierFactor, kneighbors_graph

from lsde import SDE, LandmarkSDE, datasets, plot, study


def overlaid(rows, share, random_state):
    """Our own kind of outlier: two digits written on top of each other."""
    chosen, others = random_state.choice(len(rows), (2, round(share * len(rows))), replace=False)
    rows[chosen] = np.maximum(rows[chosen], rows[others])
    return rows, ~np.isin(np.arange(len(rows)), chosen)


def measured(random_state):
    """The distances from each place on a bent sheet to its ten nearest, and the true places."""
    X, truth = datasets.make_s_curve(500, random_state=random_state)
    return kneighbors_graph(X, 10, mode="distance"), truth


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=1797)
parser.add_argument("--seeds", type=int, default=2)
parser.add_argument("--shares", nargs="+", type=float, default=[0.02, 0.05, 0.1, 0.2])
parser.add_argument("--wrong", nargs="+", type=float, default=[0, 0.001, 0.005, 0.02, 0.05])
parser.add_argument("--output", default="breakdown.png")
arguments = parser.parse_args()

records = study.sweep(
    {
        "robust LandmarkSDE": LandmarkSDE(robust=True),
        "LandmarkSDE": LandmarkSDE(),
        "LocalOutlierFactor": LocalOutlierFactor(),
        "IsolationForest": IsolationForest(random_state=0),
    },
    load_digits().data[: arguments.rows],
    kinds=["uniform", overlaid],
    shares=arguments.shares,
    seeds=range(arguments.seeds),
    n_jobs=-1,
    verbose=True,
)
for run in records:
    print("{kind:9} {share:4.0%} {estimator:19} F1 {f1:.2f}, AUC {auc:.2f}".format(**run))

distances = study.sweep(
    {
        "rigid": SDE(metric="precomputed", robust=False),
        "slack": SDE(metric="precomputed", robust=False, loss="absolute", C=5),
        "default": SDE(metric="precomputed"),
        "Isomap": Isomap(metric="precomputed", n_neighbors=None, radius=np.inf),
    },
    measured,
    kinds=["shortcuts", "noise"],
    shares=arguments.wrong,
    seeds=range(arguments.seeds),
    n_jobs=-1,
    verbose=True,
)
for run in distances:
    print("{kind:9} {share:4.1%} {estimator:8} error {error:.2f}, F1 {f1:.2f}".format(**run))

figure, axes = plt.subplots(4, 2, figsize=(10, 13), layout="constrained")
for (verdicts, maps), kind in zip(axes, ("uniform", "overlaid")):
    plot.breakdown(records, "f1", kind=kind, ax=verdicts)
    plot.breakdown(records, "neighbor_recall", kind=kind, ax=maps)
for (verdicts, maps), kind in zip(axes[2:], ("shortcuts", "noise")):
    plot.breakdown(distances, "f1", kind=kind, ax=verdicts)
    plot.breakdown(distances, "error", kind=kind, ax=maps)
figure.savefig(arguments.output, dpi=80)
print(f"Saved {arguments.output}")
