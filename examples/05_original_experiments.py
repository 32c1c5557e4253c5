"""Repeat the experiments of Weinberger, Sha and Saul (2004), and add the mixed kernels.

The Swiss roll is generated. Give a folder with teapots100.npz and usps.npz for the rest. Our data
differs from theirs: the roll is another draw, we have 100 of the 400 teapot images, and our 953
twos and threes are the first in USPS, not necessarily the ones they used.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics.pairwise import linear_kernel, polynomial_kernel, rbf_kernel
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.svm import SVC

from lsde import SDEKernel, datasets, plot


def data_sets(folder, rows):
    """Yield a name, rows, a colour, images, a Gaussian width and two-class labels."""
    X, truth = datasets.make_swiss_roll(rows, n_noise_features=20, random_state=0)
    along = truth[:, 0]
    yield "Swiss roll", X, along, None, 1.45, along > np.median(along)
    if folder is None:
        return
    teapots = np.load(folder / "teapots100.npz")
    X, angle = teapots["X"].astype(float), teapots["angle"]
    images = X.reshape(-1, *teapots["image_shape"])
    yield "Teapots, full turn", X, angle, images, 1541, None
    yield "Teapots, half turn", X[:50], angle[:50], images[:50], 1541, None
    usps = np.load(folder / "usps.npz")
    chosen = np.flatnonzero(np.isin(usps["y"], [2, 3]))[:953]
    X, digit = usps["X"][chosen].astype(float), usps["y"][chosen]
    yield "Twos and threes", X, digit, -X.reshape(-1, 16, 16), None, digit


def standard_kernels(X, width):
    """Without a width, the Gaussian is exp(-D / mean D)."""
    gamma = 1 / (2 * width**2) if width else 1 / (2 * X.var(axis=0).sum())
    return {
        "Linear": linear_kernel(X),
        "Polynomial": polynomial_kernel(X, degree=4, gamma=1, coef0=1),
        "Gaussian": rbf_kernel(X, gamma=gamma),
    }


def spectrum(K):
    centred = K - K.mean(axis=0)
    values = np.linalg.eigvalsh(centred - centred.mean(axis=1, keepdims=True))[::-1]
    return values / values.sum()


def svm_error(K, labels, train_size):
    """The mean error in percent over ten splits, and its standard error."""
    splits = StratifiedShuffleSplit(10, train_size=train_size, random_state=0)
    svm = SVC(kernel="precomputed", C=10)
    errors = 100 * (1 - cross_val_score(svm, K / K.diagonal().mean(), labels, cv=splits))
    return f"{errors.mean():5.2f} ± {errors.std(ddof=1) / np.sqrt(len(errors)):.2f}"


def mixtures(mixer, X):
    for base in ("linear", "poly", "rbf"):
        for mix, sign in (("sum", "+"), ("product", "x")):
            yield f"SDE {sign} {base}", mixer.set_params(base_kernel=base, mix=mix).transform(X)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="?", type=Path, help="a folder of .npz files")
parser.add_argument("--rows", type=int, default=800, help="of the Swiss roll")
parser.add_argument("--output", default="original_experiments.png")
arguments = parser.parse_args()

experiments = list(data_sets(arguments.data, arguments.rows))
figure, axes = plt.subplots(
    len(experiments), 2, figsize=(12, 3.3 * len(experiments)), squeeze=False, layout="constrained"
)
for (left, right), (name, X, color, images, width, labels) in zip(axes, experiments):
    mixer = SDEKernel(n_neighbors=4).fit(X)
    kernels = {"SDE": mixer.embedder_.kernel(), **standard_kernels(X, width)}
    shares = {kernel: spectrum(K) for kernel, K in kernels.items()}
    plot.spectra(shares, ax=left).set_title(name)
    if images is not None:
        plot.thumbnails(mixer.embedder_, images, count=8 if len(X) < 100 else 18, size=22, ax=right)
    plot.embedding(mixer.embedder_, color, ax=right, colorbar=False, s=8)

    print(f"\n{name}: shares of the trace in the first eigenvalue, and the first two")
    for kernel, values in shares.items():
        print(f"  {kernel:14s} {values[0]:.3f}  {values[:2].sum():.3f}")
    if labels is not None:
        print("SVM error in percent, with 90% labelled and with 20 labels")
        for kernel, K in (*kernels.items(), *mixtures(mixer, X)):
            print(f"  {kernel:14s} {svm_error(K, labels, 0.9)}  {svm_error(K, labels, 20)}")
figure.savefig(arguments.output, dpi=75)
print(f"Saved {arguments.output}")
