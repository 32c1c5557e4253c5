"""Run every estimator of a study on every kind and level of spoiled data."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsde.data.conversion import check_block
from lsde.datasets import make_swiss_roll
from lsde.outliers.contamination import Kind, check_contamination
from lsde.outliers.corruption import CORRUPTIONS, check_corruption
from lsde.runtime.arrays import Array, dense
from lsde.runtime.workers import Workers
from lsde.study.runs import Run, Study, clean_map, record_of
from lsde.study.samples import Clean, Supply


def sweep(
    estimators: Mapping[str, Any],
    make_data: Any = make_swiss_roll,
    *,
    kinds: Iterable[Kind] | Mapping[str, Kind] = ("uniform",),
    shares: Iterable[float] | None = None,
    seeds: Iterable[int] = range(3),
    n_jobs: int | None = None,
    verbose: bool = False,
    outliers: ArrayLike | None = None,
    n_samples: Iterable[int] | int | None = None,
    held_out: float = 0.0,
) -> list[dict[str, Any]]:
    """Fit every estimator on every kind, share and seed of contamination, in parallel on Dask.

    Parameters
    ----------
    estimators : mapping of name to estimator
        Embedders, which have ``fit_transform``, and detectors such as ``LocalOutlierFactor`` and
        ``IsolationForest``. Each run gets a clone. All see the same data.
    make_data : array-like or callable
        The clean rows, alone or in a pair with their true coordinates, which need as many columns
        as the maps. Or a function, called as ``make_data(random_state=seed)``, that returns that.
    kinds : iterable, or mapping of name to kind
        As in ``lsde.datasets.contaminate``: names of built-in kinds, or your own functions. Or
        those of ``lsde.datasets.corrupt_distances``: then the data is a table or a sparse graph of
        distances, the estimators take ``metric="precomputed"``, and every row counts as an inlier.
        Under "gaussian", "cells" and a function that touches every row, the spoiled rows keep their
        true places and count in the errors.
    shares : iterable, default=(0, 0.01, 0.05, 0.1, 0.2)
        For "gaussian" and your own functions these are levels, which may be 1 or more.
    seeds : iterable
    outliers : array-like of shape (n_samples,)
        Labels for data that has real outliers: true or 1 for each. Nothing is then generated, and
        the kind is "labelled". By default the set is used whole. A share keeps all the inliers and
        draws that share of outliers, as far as there are enough.
    n_samples : int or iterable, default=None
        Numbers of clean rows to sweep. A function gets each as ``n_samples=``, and fixed rows are
        drawn from.
    held_out : float, default=0
        The share of those rows that is not fitted, but spoiled alike and placed by ``transform``.

    Returns
    -------
    list of dict
        One record a run, ready for ``pandas.DataFrame`` and ``lsde.plot.breakdown``. Figures that
        do not apply are NaN.

        - "estimator", "kind", "share", "seed", "n_samples", "seconds".
        - The map of the true inliers: "neighbor_recall", and "error", the Procrustes error against
          the true coordinates. Without those, "clean_error" is that against the same estimator's
          map of the clean rows, and "clean_neighbor_recall" is that map's recall.
        - "held_out_error": that of the held-out rows, in the frame that suits the fitted ones.
        - "laid_out" and "misfit": an lsde estimator's ``laid_out_`` and ``misfit_``.
        - The verdict: "precision", "recall" (also named "outliers_caught"), "f1", "inliers_kept",
          and "auc" of the scores. For wrong distances, the first three compare ``rejected_edges_``
          with the pairs that were changed.
        - "status", from the certificate; "warnings", those that lsde would have given; and
          "failure", the message if the fit raised.
    """
    named: dict[str, Any] = _named(kinds)
    seeds, workers = list(seeds), Workers(n_jobs, verbose)
    if outliers is not None:
        make_data, real = _split(make_data, outliers)
        named = {"labelled": partial(_with_some, real)}
        whole = len(real) / (len(real) + len(make_data))
        shares = [whole] if shares is None else dict.fromkeys(min(s, whole) for s in shares)
    shares = (0.0, 0.01, 0.05, 0.1, 0.2) if shares is None else shares
    of_distances = _are_of_distances(named)
    shares, sizes = list(shares), _sizes(n_samples)
    for kind, share in product(named.values(), shares):
        (check_corruption if of_distances else check_contamination)(kind, share)
    source = make_data if callable(make_data) else Clean.of(make_data)
    study = Study(dict(estimators), Supply(source, named, of_distances, held_out))
    _refuse_what_cannot_run(study, sizes, seeds)
    # Fixed rows that are all fitted have one clean map, whatever the seed.
    varies = callable(make_data) or n_samples is not None or held_out > 0
    clean = list(product(sizes, seeds if varies else seeds[:1], estimators))
    maps = dict(zip(clean, workers.map(clean_map, study, clean, "Clean fits")))
    runs = [
        Run(size, kind, share, seed, name, maps[size, seed if varies else seeds[0], name])
        for size, kind, share, seed, name in product(sizes, named, shares, seeds, estimators)
    ]
    return workers.map(record_of, study, runs, "Sweep")


def _sizes(n_samples: Any) -> list[Any]:
    if n_samples is None:
        return [None]
    sizes = list(n_samples) if isinstance(n_samples, Iterable) else [n_samples]
    if not sizes or not all(isinstance(size, Integral) and int(size) >= 2 for size in sizes):
        raise ValueError(f"n_samples must be whole numbers of at least 2, not {n_samples!r}.")
    return [int(size) for size in sizes]


def _refuse_what_cannot_run(study: Study, sizes: list[Any], seeds: list[int]) -> None:
    supply = study.supply
    if not 0 <= supply.held_out < 1:
        raise ValueError(f"held_out must be a share from 0 to below 1, not {supply.held_out}.")
    if supply.held_out and supply.of_distances:
        raise ValueError("Rows cannot be held out of a study of distances. Leave held_out at 0.")
    available = supply.source.rows.shape[0] if isinstance(supply.source, Clean) else np.inf
    if any(size and size > available for size in sizes):
        raise ValueError(f"The data has only {available:,} rows to draw from. Lower n_samples.")
    some = supply.clean(sizes[0], seeds[0] if seeds else 0)
    for estimator in study.estimators.values():
        if isinstance(width := getattr(estimator, "n_components", None), Integral):
            some.refuse_a_wider_map(int(width))


def _split(X: ArrayLike, outliers: ArrayLike) -> tuple[Array, Array]:
    """The inliers, and the outliers."""
    if callable(X):
        raise ValueError("outliers labels the rows of a data set. Pass those, not a function.")
    rows, labels = dense(check_block(X, "nan_euclidean")), np.asarray(outliers)
    if labels.shape != (len(rows),) or not np.isin(labels, (0, 1)).all() or labels.all():
        raise ValueError(
            f"outliers must hold one label for each of the {len(rows):,} rows: 1 or True for an "
            "outlier, and 0 for the others. For scikit-learn's labels, pass y == -1."
        )
    return rows[labels == 0], rows[labels == 1]


def _with_some(real: Array, rows: Array, share: float, random_state: Any) -> tuple[Array, Array]:
    drawn = random_state.permutation(real)[: round(len(rows) * share / (1 - share))]
    return np.vstack([rows, drawn]), np.arange(len(rows) + len(drawn)) < len(rows)


def _named(kinds: Any) -> dict[str, Kind]:
    if isinstance(kinds, Mapping):
        return dict(kinds)
    named = dict[str, Kind]()
    for kind in [kinds] if isinstance(kinds, str) or callable(kinds) else kinds:
        name = kind if isinstance(kind, str) else getattr(kind, "__name__", "custom")
        named[f"{name} {len(named) + 1}" if name in named else name] = kind
    return named


def _are_of_distances(kinds: dict[str, Any]) -> bool:
    if len(found := {kind in CORRUPTIONS for kind in kinds.values()}) > 1:
        raise ValueError(
            f"The kinds {CORRUPTIONS} need distances, and the others rows. Run two sweeps."
        )
    return any(found)
