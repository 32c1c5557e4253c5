"""How many outliers does each method survive? Plot the breakdown curves."""

import argparse
import warnings
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.manifold import Isomap
from sklearn.neighbors import LocalOutlierFactor

from lsde import SDE, DisconnectedGraphWarning, datasets, study


class ScreenedIsomap(BaseEstimator):
    """Isomap on the rows that LocalOutlierFactor keeps."""

    def fit_transform(self, X):
        detector = LocalOutlierFactor()
        self.inlier_mask_ = detector.fit_predict(X) == 1
        self.outlier_scores_ = -detector.negative_outlier_factor_
        return Isomap(n_neighbors=8).fit(X[self.inlier_mask_]).transform(X)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=1000)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--kinds", nargs="+", default=["uniform"], choices=datasets.CONTAMINATIONS)
parser.add_argument("--shares", nargs="+", type=float, default=[0, 0.01, 0.05, 0.1, 0.2, 0.3])
parser.add_argument("--output", default="breakdown.png")
arguments = parser.parse_args()
warnings.simplefilter("ignore", DisconnectedGraphWarning)

estimators = {
    "SDE, stiff rods": SDE(n_neighbors=5),
    "SDE, C = 100": SDE(n_neighbors=5, C=100),
    "SDE, C = 1": SDE(n_neighbors=5, C=1),
    "SDE, robust": SDE(n_neighbors=5, robust=True),
    "Isomap": Isomap(n_neighbors=8),
    "Isomap after LOF": ScreenedIsomap(),
}
records = study.sweep(
    estimators,
    partial(datasets.make_swiss_roll, arguments.rows),
    kinds=arguments.kinds,
    shares=arguments.shares,
    seeds=range(arguments.seeds),
    n_jobs=-1,
    verbose=True,
)


def median_error(*setting):
    runs = (r for r in records if (r["estimator"], r["kind"], r["share"]) == setting)
    return np.median([run["error"] for run in runs])


columns = len(arguments.kinds)
figure, axes = plt.subplots(
    1, columns, figsize=(3 + 4 * columns, 4), squeeze=False, layout="constrained"
)
for ax, kind in zip(axes.flat, arguments.kinds):
    for name in estimators:
        errors = [median_error(name, kind, share) for share in arguments.shares]
        print(f"{kind:13s}{name:18s}", *(f"{error:.3f}" for error in errors))
        ax.semilogy(100 * np.array(arguments.shares), errors, "o-", label=name)
    ax.axhline(0.07, color="0.5", linestyle=":")
    ax.set(title=kind, xlabel="outliers (%)", ylabel="median error on the inliers")
figure.legend(*ax.get_legend_handles_labels(), loc="outside right center")
figure.savefig(arguments.output, dpi=80)
print(f"Saved {arguments.output}")
