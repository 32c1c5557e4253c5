"""Measure how embedders and outlier detectors break down as outliers are added."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from lsde.data.conversion import check_block
from lsde.datasets import make_swiss_roll
from lsde.exceptions import held_back, warn
from lsde.metrics import neighbor_recall, procrustes_error
from lsde.outliers.contamination import Kind, check_contamination, contaminate
from lsde.outliers.corruption import CORRUPTIONS, check_corruption, corrupt_distances
from lsde.runtime.arrays import Array, Rows, dense
from lsde.runtime.workers import Workers

__all__ = ["sweep"]

_FIGURES = (
    "error clean_error neighbor_recall clean_neighbor_recall inliers_kept outliers_caught "
    "precision recall f1 auc seconds"
)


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
) -> list[dict[str, Any]]:
    """Fit every estimator on every kind, share and seed of contamination, in parallel on Dask.

    Parameters
    ----------
    estimators : mapping of name to estimator
        Embedders, which have ``fit_transform``, and detectors such as ``LocalOutlierFactor`` and
        ``IsolationForest``. Each run gets a clone. All see the same data.
    make_data : array-like or callable
        The clean rows. Or a function, called as ``make_data(random_state=seed)``, that returns
        them, alone or in a pair with their true coordinates.
    kinds : iterable, or mapping of name to kind
        As in ``lsde.datasets.contaminate``: names of built-in kinds, or your own functions. Or
        those of ``lsde.datasets.corrupt_distances``: then the data is a table or a sparse graph of
        distances, the estimators take ``metric="precomputed"``, and every row counts as an inlier.
    shares : iterable, default=(0, 0.01, 0.05, 0.1, 0.2)
    seeds : iterable
    outliers : array-like of shape (n_samples,)
        Labels for data that has real outliers: true or 1 for each. Nothing is then generated, and
        the kind is "labelled". By default the set is used whole. A share keeps all the inliers and
        draws that share of outliers, as far as there are enough.

    Returns
    -------
    list of dict
        One record a run, ready for ``pandas.DataFrame`` and ``lsde.plot.breakdown``. Figures that
        do not apply are NaN.

        - "estimator", "kind", "share", "seed", "seconds".
        - The map of the true inliers: "neighbor_recall", and "error", the Procrustes error against
          the true coordinates. Without those, "clean_error" is that against the same estimator's
          map of the clean rows, and "clean_neighbor_recall" is that map's recall.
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
        named, whole = (
            {"labelled": partial(_with_some, real)},
            len(real) / (len(real) + len(make_data)),
        )
        shares = [whole] if shares is None else dict.fromkeys(min(s, whole) for s in shares)
    shares = (0.0, 0.01, 0.05, 0.1, 0.2) if shares is None else shares
    of_distances = _are_of_distances(named)
    runs = list(product(named, shares, seeds, estimators))
    for kind, share, _, _ in runs:
        (check_corruption if of_distances else check_contamination)(named[kind], share)
    study = _Study(
        dict(estimators),
        make_data if callable(make_data) else check_block(make_data, "nan_euclidean"),
        named,
        of_distances,
    )
    clean = list(product(seeds if callable(make_data) else seeds[:1], estimators))
    maps = dict(zip(clean, workers.map(_clean_map, study, clean, "Clean fits")))
    tasks = [(*run, maps[run[2] if callable(make_data) else seeds[0], run[3]]) for run in runs]
    return workers.map(_run, study, tasks, "Sweep")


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


class _Study(NamedTuple):
    estimators: dict[str, Any]
    source: Callable[..., Any] | Array
    kinds: dict[str, Any]
    of_distances: bool

    def data(self, seed: int) -> tuple[Rows, Array | None]:
        made = self.source(random_state=seed) if callable(self.source) else self.source
        rows, truth = made if isinstance(made, tuple) else (made, None)
        truth = None if truth is None else np.asarray(truth)
        rows = check_block(rows, "nan_euclidean")
        return rows if self.of_distances else dense(rows), truth

    def spoiled(
        self, clean: Rows, kind: str, share: float, seed: int
    ) -> tuple[Rows, Array, Array | None]:
        """The data of a run, the mask of its inliers, and any pairs whose distances are wrong."""
        # A separate stream of random numbers, or the outliers would echo the rows they replace.
        rng = np.random.default_rng([seed, 1])
        if not self.of_distances:
            return *contaminate(clean, self.kinds[kind], share, random_state=rng), None
        wrong, pairs = corrupt_distances(clean, self.kinds[kind], share, random_state=rng)
        return wrong, np.ones(wrong.shape[0], bool), pairs


def _clean_map(study: _Study, run: tuple[int, str]) -> Array | None:
    (X, truth), model = study.data(run[0]), clone(study.estimators[run[1]])
    if truth is not None or not hasattr(model, "fit_transform"):
        return None
    with held_back():
        try:
            return np.asarray(model.fit_transform(X))
        except (ValueError, RuntimeError):  # the runs will record it
            return None


def _run(study: _Study, run: tuple[str, float, int, str, Array | None]) -> dict[str, Any]:
    kind, share, seed, name, clean_map = run
    clean, truth = study.data(seed)
    X, inlier, planted = study.spoiled(clean, kind, share, seed)
    record: dict[str, Any] = {"estimator": name, "kind": kind, "share": share, "seed": seed}
    record |= dict.fromkeys(_FIGURES.split(), np.nan) | {
        "status": None,
        "warnings": (),
        "failure": None,
    }
    model, start = clone(study.estimators[name]), time.perf_counter()
    with held_back() as caught:
        try:
            embedding, kept, scores = _fit(model, X)
        except (ValueError, RuntimeError) as error:  # breaking down is a result
            return record | {"failure": f"{type(error).__name__}: {error}"}
    record |= {
        "seconds": time.perf_counter() - start,
        "warnings": tuple(text for text, _ in caught),
    }
    for text, category in caught:
        if category is ConvergenceWarning:
            warn(text, category)
    if hasattr(model, "certificate_"):
        record["status"] = str(model.certificate_.status)
    if embedding is not None:
        if study.of_distances:
            true, metric = clean, "precomputed"
        else:
            true = X[inlier]
            metric = model.metric if hasattr(model, "certificate_") else _plain_metric(X)
        record["neighbor_recall"] = neighbor_recall(true, embedding[inlier], metric=metric)
        if truth is not None:
            record["error"] = procrustes_error(truth[inlier[: len(truth)]], embedding[inlier])
        if clean_map is not None:
            before = clean_map[inlier[: clean.shape[0]]]
            record["clean_error"] = procrustes_error(before, embedding[inlier])
            record["clean_neighbor_recall"] = neighbor_recall(true, before, metric=metric)
    if planted is not None and len(planted) and hasattr(model, "rejected_edges_"):
        record |= _judge_rejections(planted, model.rejected_edges_)
    return record | _judge_verdict(inlier, kept, scores)


def _judge_rejections(planted: Array, rejected: Array) -> dict[str, float]:
    found = len({*map(frozenset, planted.tolist())} & {*map(frozenset, rejected.tolist())})
    return {
        "precision": found / len(rejected) if len(rejected) else np.nan,
        "f1": 2 * found / (len(planted) + len(rejected)),
        **dict.fromkeys(("recall", "outliers_caught"), found / len(planted)),
    }


def _plain_metric(X: Array) -> str:
    return "nan_euclidean" if np.isnan(X).any() else "euclidean"


def _fit(model: Any, X: Array) -> tuple[Array | None, Array, Array | None]:
    """The map, the mask of rows kept, and scores that are high for outliers."""
    if not hasattr(model, "fit_transform"):
        kept = (
            model.fit_predict(X) if hasattr(model, "fit_predict") else model.fit(X).predict(X)
        ) > 0
        if hasattr(model, "negative_outlier_factor_"):
            return None, kept, -model.negative_outlier_factor_
        if hasattr(model, "outlier_scores_"):
            return None, kept, model.outlier_scores_
        return None, kept, -model.score_samples(X) if hasattr(model, "score_samples") else None
    embedding = np.asarray(model.fit_transform(X))
    kept = getattr(model, "inlier_mask_", np.ones(X.shape[0], bool))
    if len(kept) < X.shape[0]:  # a stream that does not keep every row
        return embedding, (scores := -model.score_samples(X)) <= 1, scores
    return embedding, kept, getattr(model, "outlier_scores_", None)


def _judge_verdict(inlier: Array, kept: Array, scores: Array | None) -> dict[str, float]:
    figures = {"inliers_kept": float(kept[inlier].mean())}
    if not inlier.all():
        found = precision_recall_fscore_support(
            ~inlier, ~kept, average="binary", zero_division=np.nan
        )
        figures |= dict(zip(("precision", "recall", "f1"), map(float, found[:3])))
        figures["outliers_caught"] = figures["recall"]
        if scores is not None:
            figures["auc"] = float(roc_auc_score(~inlier, scores))
    return figures
