"""One run of a study: fit an estimator to spoiled data, and record how it did.

``sweep`` describes the keys of a record.
"""

import time
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from lsde.exceptions import collect_warnings, warn
from lsde.metrics import neighbor_recall, procrustes_error
from lsde.place.procrustes import Similarity
from lsde.runtime.arrays import Array, Rows
from lsde.study.samples import CleanData, DataSupply, SpoiledData

# The numbers in a record. Each is NaN unless the run gives it a value.
_FIGURES = (
    "error",
    "held_out_error",
    "clean_error",
    "neighbor_recall",
    "clean_neighbor_recall",
    "misfit",
    "inliers_kept",
    "outliers_caught",
    "precision",
    "recall",
    "f1",
    "auc",
    "seconds",
)


class Study(NamedTuple):
    """What all the runs of a study share."""

    estimators: dict[str, Any]
    supply: DataSupply


class Run(NamedTuple):
    """One combination of the values that a study sweeps."""

    n_samples: int | None
    kind: str
    share: float
    seed: int
    estimator: str
    clean_map: Array | None = None  # the estimator's map of the fitted rows before any were spoiled


class _RunData(NamedTuple):
    """The data of one run, before and after it was spoiled."""

    clean: CleanData
    spoiled: SpoiledData
    is_fitted: Array  # the mask of the spoiled rows that the estimator is fitted to

    @property
    def is_held_out(self) -> Array:
        """The mask of the spoiled rows that are only placed, and judged by where they land."""
        return self.spoiled.belongs_on_map & ~self.is_fitted


class _Outcome(NamedTuple):
    """What an estimator made of the rows that it was fitted to."""

    embedding: Array | None  # None for a detector
    is_kept: Array  # the mask of the rows that it takes for inliers
    scores: Array | None  # high for outliers, if it has any


def fit_clean_map(study: Study, case: tuple[int | None, int, str]) -> Array | None:
    """Return an embedder's map of the clean rows, which stands in for unknown true coordinates.

    ``case`` holds the number of rows, the seed and the estimator's name. The result is None if the
    true coordinates are known, if the estimator is no embedder, or if its fit fails.
    """
    n_samples, seed, name = case
    clean = study.supply.clean_data(n_samples, seed)
    model = clone(study.estimators[name])
    if clean.truth is not None or not hasattr(model, "fit_transform"):
        return None
    n_clean = clean.rows.shape[0]
    is_fitted = study.supply.fitted_mask(n_clean, n_clean, seed)
    with collect_warnings():
        try:
            return np.asarray(model.fit_transform(clean.rows[is_fitted]))
        except (ValueError, RuntimeError):  # the runs will record it
            return None


def record_run(study: Study, run: Run) -> dict[str, Any]:
    """Make one run, and return its record."""
    model = clone(study.estimators[run.estimator])
    data = _make_data(study.supply, run)
    record = _blank_record(run, data.clean.rows.shape[0])

    X = data.spoiled.rows[data.is_fitted]
    start = time.perf_counter()
    with collect_warnings() as notices:
        try:
            outcome = _fit(model, X)
            record["seconds"] = time.perf_counter() - start
            held_out_map = None if outcome.embedding is None else _place_held_out(model, data)
        except (ValueError, RuntimeError) as error:  # breaking down is a result
            return record | {"failure": f"{type(error).__name__}: {error}"}

    record["warnings"] = tuple(notice.message for notice in notices)
    for notice in notices:
        if notice.category is ConvergenceWarning:
            warn(*notice)

    is_lsde_embedder = hasattr(model, "certificate_")
    if is_lsde_embedder:
        record["status"] = str(model.certificate_.status)
        record["laid_out"] = model.laid_out_
        record["misfit"] = model.misfit_
    if outcome.embedding is not None:
        data.clean.refuse_a_wider_map(outcome.embedding.shape[1])
        metric = model.metric if is_lsde_embedder else None
        record |= _judge_map(
            data, outcome.embedding, held_out_map, run.clean_map, metric, study.supply.of_distances
        )
    wrong_pairs = data.spoiled.wrong_pairs
    if wrong_pairs is not None and len(wrong_pairs) and hasattr(model, "rejected_edges_"):
        record |= _judge_rejected_edges(wrong_pairs, model.rejected_edges_)
    return record | _judge_outliers(data.spoiled.is_untouched[data.is_fitted], outcome)


def _make_data(supply: DataSupply, run: Run) -> _RunData:
    clean = supply.clean_data(run.n_samples, run.seed)
    spoiled = supply.spoil(clean.rows, run.kind, run.share, run.seed)
    is_fitted = supply.fitted_mask(clean.rows.shape[0], spoiled.rows.shape[0], run.seed)
    return _RunData(clean, spoiled, is_fitted)


def _blank_record(run: Run, n_samples: int) -> dict[str, Any]:
    """Return a record that says which run this is, and has no results yet."""
    return {
        "estimator": run.estimator,
        "kind": run.kind,
        "share": run.share,
        "seed": run.seed,
        "n_samples": n_samples,
        **dict.fromkeys(_FIGURES, np.nan),
        "laid_out": None,
        "status": None,
        "warnings": (),
        "failure": None,
    }


def _fit(model: Any, X: Rows) -> _Outcome:
    """Fit an embedder, which is anything that has ``fit_transform``, or else a detector."""
    return _fit_embedder(model, X) if hasattr(model, "fit_transform") else _fit_detector(model, X)


def _fit_embedder(model: Any, X: Rows) -> _Outcome:
    """Fit an embedder. One that has no ``inlier_mask_`` is taken to keep every row."""
    embedding = np.asarray(model.fit_transform(X))
    is_kept = getattr(model, "inlier_mask_", np.ones(X.shape[0], bool))
    if len(is_kept) < X.shape[0]:  # the mask of a stream that does not hold every row
        scores = -model.score_samples(X)
        return _Outcome(embedding, scores <= 1, scores)
    return _Outcome(embedding, is_kept, getattr(model, "outlier_scores_", None))


def _fit_detector(model: Any, X: Rows) -> _Outcome:
    """Fit an outlier detector, and read its scores from wherever it has them."""
    labels = model.fit_predict(X) if hasattr(model, "fit_predict") else model.fit(X).predict(X)
    if hasattr(model, "negative_outlier_factor_"):
        scores = -model.negative_outlier_factor_
    elif hasattr(model, "outlier_scores_"):
        scores = model.outlier_scores_
    elif hasattr(model, "score_samples"):
        scores = -model.score_samples(X)
    else:
        scores = None
    return _Outcome(None, labels > 0, scores)


def _place_held_out(model: Any, data: _RunData) -> Array | None:
    """Return the held-out rows' coordinates, or None if there are none or no ``transform``."""
    if not (data.is_held_out.any() and hasattr(model, "transform")):
        return None
    return np.asarray(model.transform(data.spoiled.rows[data.is_held_out]))


def _judge_map(
    data: _RunData,
    embedding: Array,
    held_out_map: Array | None,
    clean_map: Array | None,
    metric: Any,
    of_distances: bool,
) -> dict[str, float]:
    """Return the figures of the map of the fitted rows, among those that belong on it.

    ``held_out_map`` has the coordinates of any held-out rows, and ``clean_map`` is as in ``Run``.
    If ``metric`` is None, the plain one for the data is used.
    """
    clean, spoiled, is_fitted = data
    n_clean = clean.rows.shape[0]
    is_judged = (spoiled.belongs_on_map & is_fitted)[:n_clean]  # a mask of the clean rows
    judged_map = embedding[spoiled.belongs_on_map[is_fitted]]

    # The true neighbours are those among the clean rows, whatever noise the fit saw.
    clean_rows = clean.rows if of_distances else clean.rows[is_judged]
    if metric is None:
        metric = _plain_metric(clean_rows, of_distances)
    figures = {"neighbor_recall": neighbor_recall(clean_rows, judged_map, metric=metric)}

    if clean.truth is not None:
        truth = clean.truth[is_judged]
        figures["error"] = procrustes_error(truth, judged_map)
        if held_out_map is not None:
            held_out_truth = clean.truth[data.is_held_out[:n_clean]]
            figures["held_out_error"] = _held_out_error(
                truth, judged_map, held_out_truth, held_out_map
            )
    if clean_map is not None:
        clean_map = clean_map[is_judged[is_fitted[:n_clean]]]
        figures["clean_error"] = procrustes_error(clean_map, judged_map)
        figures["clean_neighbor_recall"] = neighbor_recall(clean_rows, clean_map, metric=metric)
    return figures


def _plain_metric(rows: Rows, of_distances: bool) -> str:
    """Return the metric under which the map of another library's embedder is judged."""
    if of_distances:
        return "precomputed"
    return "nan_euclidean" if np.isnan(rows).any() else "euclidean"


def _held_out_error(
    fitted_truth: Array, fitted_map: Array, held_out_truth: Array, held_out_map: Array
) -> float:
    """Return the held-out rows' RMS error, over the RMS radius of the fitted rows' truth.

    They are aligned by the similarity transform that best suits the fitted rows.
    """
    zero_columns = ((0, 0), (0, fitted_truth.shape[1] - fitted_map.shape[1]))
    align = Similarity.fit(np.pad(fitted_map, zero_columns), fitted_truth)
    errors = align(np.pad(held_out_map, zero_columns)) - held_out_truth
    return float(np.sqrt((errors**2).mean() / fitted_truth.var(axis=0).mean()))


def _judge_rejected_edges(wrong_pairs: Array, rejected_pairs: Array) -> dict[str, float]:
    """Return how well the pairs that a fit rejected match those whose distance was made wrong."""
    wrong = {frozenset(pair) for pair in wrong_pairs.tolist()}
    rejected = {frozenset(pair) for pair in rejected_pairs.tolist()}
    n_caught = len(wrong & rejected)
    recall = n_caught / len(wrong_pairs)
    return {
        "precision": n_caught / len(rejected_pairs) if len(rejected_pairs) else np.nan,
        "f1": 2 * n_caught / (len(wrong_pairs) + len(rejected_pairs)),
        "recall": recall,
        "outliers_caught": recall,
    }


def _judge_outliers(is_inlier: Array, outcome: _Outcome) -> dict[str, float]:
    """Return how well an estimator told outliers from the true inliers among the fitted rows."""
    if not is_inlier.any():
        return {}
    figures = {"inliers_kept": float(outcome.is_kept[is_inlier].mean())}
    if is_inlier.all():
        return figures
    precision, recall, f1, _ = precision_recall_fscore_support(
        ~is_inlier, ~outcome.is_kept, average="binary", zero_division=np.nan
    )
    figures["precision"] = float(precision)
    figures["recall"] = float(recall)
    figures["outliers_caught"] = float(recall)
    figures["f1"] = float(f1)
    if outcome.scores is not None:
        figures["auc"] = float(roc_auc_score(~is_inlier, outcome.scores))
    return figures
