"""Measure how embedding methods break down as outliers are added."""

import time
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from lsde.arrays import Array
from lsde.datasets import make_swiss_roll
from lsde.metrics import procrustes_error
from lsde.outliers.contamination import check_contamination, contaminate
from lsde.parallel.workers import Workers

__all__ = ["sweep"]

MakeData = Callable[..., tuple[Array, Array]]


def sweep(
    estimators: Mapping[str, Any],
    make_data: MakeData = make_swiss_roll,
    *,
    kinds: Iterable[str] = ("uniform",),
    shares: Iterable[float] = (0.0, 0.01, 0.05, 0.1, 0.2),
    seeds: Iterable[int] = range(3),
    n_jobs: int | None = None,
    verbose: bool = False,
) -> list[dict[str, Any]]:
    """Fit every estimator on every kind, share and seed of contamination, in parallel on Dask.

    Parameters
    ----------
    estimators : mapping of name to estimator
        Anything with ``fit_transform``. Each run gets a clone. All see the same data.
    make_data : callable
        Called as ``make_data(random_state=seed)``; returns rows and their true coordinates.
    kinds, shares
        As in ``lsde.datasets.contaminate``.

    Returns
    -------
    list of dict
        One record a run, ready for ``pandas.DataFrame``: "estimator", "kind", "share", "seed";
        "error", the Procrustes error on the true inliers; "inliers_kept" and "outliers_caught",
        from ``inlier_mask_``; "auc", from ``outlier_scores_``; "seconds"; "status", from the
        certificate; and "failure", the message if the fit raised. Figures that do not apply are
        NaN.
    """
    runs = list(product([kinds] if isinstance(kinds, str) else kinds, shares, seeds, estimators))
    for kind, share, _, _ in runs:
        check_contamination(kind, share)
    return Workers(n_jobs, verbose).map(_run, (dict(estimators), make_data), runs, "Sweep")


def _run(
    shared: tuple[dict[str, Any], MakeData], run: tuple[str, float, int, str]
) -> dict[str, Any]:
    (estimators, make_data), (kind, share, seed, name) = shared, run
    clean, truth = make_data(random_state=seed)
    # A separate stream of random numbers, or the outliers would echo the rows they replace.
    X, inlier = contaminate(clean, kind, share, random_state=np.random.default_rng([seed, 1]))
    record: dict[str, Any] = {"estimator": name, "kind": kind, "share": share, "seed": seed}
    record |= dict.fromkeys(("error", "inliers_kept", "outliers_caught", "auc", "seconds"), np.nan)
    record |= {"status": None, "failure": None}
    model, start = clone(estimators[name]), time.perf_counter()
    try:
        embedding = model.fit_transform(X)
    except (ValueError, RuntimeError) as error:  # breaking down is a result
        return record | {"failure": f"{type(error).__name__}: {error}"}
    record["seconds"] = time.perf_counter() - start
    record["error"] = procrustes_error(truth[inlier], embedding[inlier])
    kept = getattr(model, "inlier_mask_", np.ones(len(X), bool))
    scores = getattr(model, "outlier_scores_", None)
    if len(kept) < len(X):  # a stream that keeps no history
        scores = -model.score_samples(X)
        kept = scores <= 1
    record["inliers_kept"] = float(kept[inlier].mean())
    if not inlier.all():
        record["outliers_caught"] = float(1 - kept[~inlier].mean())
        if scores is not None:
            record["auc"] = float(roc_auc_score(~inlier, scores))
    if hasattr(model, "certificate_"):
        record["status"] = str(model.certificate_.status)
    return record
