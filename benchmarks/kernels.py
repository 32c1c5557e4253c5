"""SDEKernel against the Gaussian kernel, exp(-D / mean D), under an SVM with C = 10."""

import numpy as np
from common import digits, header, main, row, target
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit, cross_val_score
from sklearn.svm import SVC

from lsde import SDEKernel

PAIRS = (2, 3), (8, 9), (3, 5), (4, 9), (1, 7), (0, 6), (5, 8), (7, 9)
WEIGHTS = 0, 0.25, 0.5, 0.75
SVM = SVC(kernel="precomputed", C=10)


def errors(kernels, y, train, test):
    """Percent wrong with the Gaussian, the default weight, and a cross-validated weight.

    Each kernel has a row for every sample and a column for each of ``train``, at least.
    """
    folds, wrong, merit = StratifiedKFold(5), {}, {}
    for weight, K in kernels.items():
        wrong[weight] = 100 * np.mean(SVM.fit(K[train], y[train]).predict(K[test]) != y[test])
        merit[weight] = cross_val_score(SVM, K[train], y[train], cv=folds).mean()
    return wrong[0], wrong[0.5], wrong[max(merit, key=merit.get)]


def mixed(model, X):
    return {weight: model.set_params(weight=weight).transform(X) for weight in WEIGHTS}


def report(name, results):
    """``results`` has shape (pairs, splits, kernels)."""
    by_split = np.mean(results, axis=0)
    means, spreads = by_split.mean(axis=0), by_split.std(axis=0, ddof=1) / np.sqrt(len(by_split))
    row(name, *(f"{mean:.2f} ± {spread:.2f}" for mean, spread in zip(means, spreads)))
    return means, spreads


def digit_pairs(folder):
    """Mean error in percent over eight pairs of digits, 500 rows each, with its standard error"""
    few, many, unseen = [], [], []
    for pair in PAIRS:
        X, y = digits(folder, pair, 500)
        kernels = mixed(SDEKernel().fit(X), X)
        for results, size in ((few, 20), (many, 0.9)):
            splits = StratifiedShuffleSplit(10, train_size=size, random_state=pair[0]).split(X, y)
            results.append(
                [errors({w: K[:, a] for w, K in kernels.items()}, y, a, b) for a, b in splits]
            )
        splits = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
        unseen.append([errors(mixed(SDEKernel().fit(X[a]), X), y, a, b) for a, b in splits])
    header("Labels", "Gaussian", "SDEKernel()", "Weight by cross-validation")
    (gaussian, default, _), _ = report("20", few)
    checks = {
        name: report(name, results)
        for name, results in (("90%", many), ("80%, test rows unseen", unseen))
    }
    target("20 labels, error over the Gaussian's", default / gaussian, high=0.85)
    for name, (means, spreads) in checks.items():
        target(f"{name}, cross-validated error", means[2], high=means[0] + spreads[0])


if __name__ == "__main__":
    main(__doc__, digit_pairs)
