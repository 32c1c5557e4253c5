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
from lsde.study.runs import Run, Study, fit_clean_map, record_run
from lsde.study.samples import CleanData, DataSupply

# The shares of outliers that are swept by default: from none to a fifth of the rows.
_DEFAULT_SHARES = 0.0, 0.01, 0.05, 0.1, 0.2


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
        Embedders, which have ``fit_transform``, and outlier detectors such as
        ``LocalOutlierFactor`` and ``IsolationForest``. Each run gets a clone, and all estimators
        see the same data.
    make_data : array-like, pair or callable, default=make_swiss_roll
        The clean rows, alone or in a pair with their true coordinates, which need at least as many
        columns as the maps. A function is called as ``make_data(random_state=seed)``, and must
        return one of those two.
    kinds : iterable, or mapping of name to kind, default=("uniform",)
        The ways to spoil the data. Each is a name that ``lsde.datasets.contaminate`` knows, or your
        own function as described there. Under "gaussian", "cells" and a function that touches every
        row, the spoiled rows keep their true coordinates and count in the errors.

        They may instead all be kinds of ``lsde.datasets.corrupt_distances``. The data is then a
        table or a sparse graph of distances, the estimators need ``metric="precomputed"``, and
        every row counts as an inlier.
    shares : iterable of float, default=(0, 0.01, 0.05, 0.1, 0.2)
        The shares of the data to spoil. For "gaussian" and your own functions these are levels,
        which may be 1 or more. For wrong distances, an integer is a number of pairs.
    seeds : iterable of int, default=range(3)
        The seeds for making and spoiling the data. Each run is repeated with each of them.
    n_jobs : int or None, default=None
        The number of threads that make the runs, or -1 for all cores. An active
        ``distributed.Client`` makes them instead.
    verbose : bool, default=False
        Whether to show progress bars.
    outliers : array-like of shape (n_samples,), default=None
        For data that has real outliers, True or 1 for each of them and 0 for the other rows.
        ``kinds`` is then ignored, and the records have the kind "labelled". Without ``shares`` the
        data is used whole. A share keeps all the inliers and draws that share of outliers, as far
        as there are enough.
    n_samples : int or iterable of int, default=None
        The numbers of clean rows to sweep. A function gets each as ``n_samples=``, and fixed rows
        are sampled. None takes the data as it comes.
    held_out : float, default=0
        The share of the clean rows that is spoiled like the rest, but is not fitted. Those rows are
        placed by ``transform``.

    Returns
    -------
    list of dict
        One record for each run, ready for ``pandas.DataFrame`` and ``lsde.plot.breakdown``. Figures
        that do not apply are NaN. The keys are:

        - "estimator", "kind", "share", "seed" and "n_samples", which say which run it was.
        - "neighbor_recall" of the map of the true inliers, and its "error", which is the Procrustes
          error against their true coordinates.
        - "clean_error", if there are no true coordinates: the Procrustes error against the same
          estimator's map of the clean rows. "clean_neighbor_recall" is the recall of that map.
        - "held_out_error": the error of the held-out rows, aligned as best suits the fitted ones.
        - "laid_out" and "misfit": an lsde estimator's ``laid_out_`` and ``misfit_``.
        - "precision", "recall" (also named "outliers_caught") and "f1" of the rows that were
          flagged as outliers. For wrong distances, they compare ``rejected_edges_`` with the pairs
          that were changed.
        - "inliers_kept": the share of the true inliers that were not flagged.
        - "auc": the area under the ROC curve of the outlier scores.
        - "seconds" that the fit took, the "status" of its certificate, the "warnings" that lsde
          would have given, and "failure", which is the error's message if the fit raised one.
    """
    kinds_by_name: dict[str, Any] = _name_kinds(kinds)
    seeds = list(seeds)
    if outliers is not None:
        make_data, real_outliers = _split_by_label(make_data, outliers)
        kinds_by_name = {"labelled": partial(_add_real_outliers, real_outliers)}
        full_share = len(real_outliers) / (len(real_outliers) + len(make_data))
        shares = _available_shares(shares, full_share)
    shares = list(_DEFAULT_SHARES if shares is None else shares)

    of_distances = _are_kinds_of_distances(kinds_by_name)
    sizes = _checked_sizes(n_samples)
    check_kind = check_corruption if of_distances else check_contamination
    for kind, share in product(kinds_by_name.values(), shares):
        check_kind(kind, share)
    source = make_data if callable(make_data) else CleanData.of(make_data)
    study = Study(dict(estimators), DataSupply(source, kinds_by_name, of_distances, held_out))
    _refuse_what_cannot_run(study, sizes, seeds)

    # Fixed rows that are all fitted have one clean map, whatever the seed.
    rows_depend_on_seed = callable(make_data) or n_samples is not None or held_out > 0
    clean_cases = list(product(sizes, seeds if rows_depend_on_seed else seeds[:1], estimators))
    workers = Workers(n_jobs, verbose)
    fitted_maps = workers.map(fit_clean_map, study, clean_cases, "Clean fits")
    clean_maps = dict(zip(clean_cases, fitted_maps))

    runs = []
    for size, kind, share, seed, name in product(sizes, kinds_by_name, shares, seeds, estimators):
        clean_seed = seed if rows_depend_on_seed else seeds[0]
        runs.append(Run(size, kind, share, seed, name, clean_maps[size, clean_seed, name]))
    return workers.map(record_run, study, runs, "Sweep")


def _name_kinds(kinds: Any) -> dict[str, Kind]:
    """Return the user's kinds by their names in the records. A repeated name gets a number."""
    if isinstance(kinds, Mapping):
        return dict(kinds)
    if isinstance(kinds, str) or callable(kinds):
        kinds = [kinds]
    kinds_by_name: dict[str, Kind] = {}
    for kind in kinds:
        name = kind if isinstance(kind, str) else getattr(kind, "__name__", "custom")
        if name in kinds_by_name:
            name = f"{name} {len(kinds_by_name) + 1}"
        kinds_by_name[name] = kind
    return kinds_by_name


def _are_kinds_of_distances(kinds_by_name: dict[str, Any]) -> bool:
    """Return whether the kinds spoil distances and not rows. Refuse a mixture of the two."""
    spoils_distances = [kind in CORRUPTIONS for kind in kinds_by_name.values()]
    if any(spoils_distances) and not all(spoils_distances):
        raise ValueError(
            f"The kinds {CORRUPTIONS} need distances, and the others rows. Run two sweeps."
        )
    return any(spoils_distances)


def _split_by_label(X: ArrayLike, outliers: ArrayLike) -> tuple[Array, Array]:
    """Return the rows of X that are labelled as inliers, and those labelled as outliers."""
    if callable(X):
        raise ValueError("outliers labels the rows of a data set. Pass those, not a function.")
    rows = dense(check_block(X, "nan_euclidean"))
    labels = np.asarray(outliers)
    if labels.shape != (len(rows),) or not np.isin(labels, (0, 1)).all() or labels.all():
        raise ValueError(
            f"outliers must hold one label for each of the {len(rows):,} rows: 1 or True for an "
            "outlier, and 0 for the others. For scikit-learn's labels, pass y == -1."
        )
    return rows[labels == 0], rows[labels == 1]


def _available_shares(shares: Iterable[float] | None, full_share: float) -> list[float]:
    """Return the shares capped at that of all the real outliers, each once. None gives that one."""
    if shares is None:
        return [full_share]
    return list(dict.fromkeys(min(share, full_share) for share in shares))


def _add_real_outliers(
    real_outliers: Array, inliers: Array, share: float, random_state: Any
) -> tuple[Array, Array]:
    """Append random real outliers until they are this share of the rows, as a custom kind does.

    Return all the rows, and the mask of the inliers among them.
    """
    n_outliers = round(len(inliers) * share / (1 - share))
    rows = np.vstack([inliers, random_state.permutation(real_outliers)[:n_outliers]])
    return rows, np.arange(len(rows)) < len(inliers)


def _checked_sizes(n_samples: Any) -> list[Any]:
    """Return the numbers of rows to sweep, in which None stands for the data's own number."""
    if n_samples is None:
        return [None]
    sizes = list(n_samples) if isinstance(n_samples, Iterable) else [n_samples]
    if not sizes or not all(isinstance(size, Integral) and int(size) >= 2 for size in sizes):
        raise ValueError(f"n_samples must be whole numbers of at least 2, not {n_samples!r}.")
    return [int(size) for size in sizes]


def _refuse_what_cannot_run(study: Study, sizes: list[Any], seeds: list[int]) -> None:
    """Raise before any fit if the data cannot be split, drawn or judged as the study asks."""
    supply = study.supply
    if not 0 <= supply.held_out < 1:
        raise ValueError(f"held_out must be a share from 0 to below 1, not {supply.held_out}.")
    if supply.held_out and supply.of_distances:
        raise ValueError("Rows cannot be held out of a study of distances. Leave held_out at 0.")
    if isinstance(supply.source, CleanData):
        available = supply.source.rows.shape[0]
        if any(size is not None and size > available for size in sizes):
            raise ValueError(f"The data has only {available:,} rows to draw from. Lower n_samples.")
    example = supply.clean_data(sizes[0], seeds[0] if seeds else 0)
    for estimator in study.estimators.values():
        n_components = getattr(estimator, "n_components", None)
        if isinstance(n_components, Integral):
            example.refuse_a_wider_map(int(n_components))
