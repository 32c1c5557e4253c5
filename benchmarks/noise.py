"""Draw the error of a Swiss roll's map against its noise, beside Isomap and LTSA.

Each rival gets its best number of neighbours, chosen with the truth.
"""

import argparse
import warnings
from functools import partial

import isomap
import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import KDTree
from sklearn.manifold import LocallyLinearEmbedding
from textbook_shapes import spiral_length, swiss_roll

from lsde import LandmarkSDE
from lsde.metrics import procrustes_error

ROWS, NOISES = 2500, (0, 0.2, 0.4, 0.6, 0.8, 1, 1.2)


def ours(X, error):
    return error(LandmarkSDE().fit_transform(X))


def best_isomap(X, error):
    return isomap.least_error(X, "euclidean", 2, error)


def best_ltsa(X, error):
    ltsa = partial(LocallyLinearEmbedding, method="ltsa", eigen_solver="dense")
    return min(error(ltsa(n_neighbors=k).fit_transform(X)) for k in (12, 25))


def on_the_true_roll(X, error):
    angles = np.linspace(1.5 * np.pi, 4.5 * np.pi, 5000)[:, None]
    nearest = KDTree(angles * np.hstack([np.cos(angles), np.sin(angles)])).query(X[:, ::2])[1]
    return error(np.column_stack([spiral_length(angles[nearest]), X[:, 1]]))


METHODS = {
    "LandmarkSDE": (ours, "C0"),
    "Isomap": (best_isomap, "C1"),
    "LTSA": (best_ltsa, "C2"),
    "Nearest point of the true roll": (on_the_true_roll, "0.6"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture")
    parser.add_argument("--draws", type=int, default=1, help="whose median is drawn")
    asked = parser.parse_args()
    _, ax = plt.subplots(figsize=(6.5, 3.6), layout="constrained")
    for name, (method, color) in METHODS.items():
        errors = []
        for noise in NOISES:
            draws = (swiss_roll(ROWS, seed, noise) for seed in range(asked.draws))
            errors.append(np.median([method(X, partial(procrustes_error, T)) for X, T in draws]))
        print(name, np.round(errors, 3))
        ax.plot(NOISES, errors, "o-", color=color, label=name, markersize=4)
    ax.set(xlabel="Standard deviation of the noise", ylabel="Procrustes error")
    ax.set_title(f"scikit-learn's Swiss roll, {ROWS:,} rows")
    ax.legend(frameon=False)
    plt.savefig(asked.picture, dpi=100)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
