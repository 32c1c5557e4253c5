"""One run of a study: fit an estimator to spoiled data, and record how it did."""

import time
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from lsde.exceptions import held_back, warn
from lsde.metrics import neighbor_recall, procrustes_error
from lsde.place.procrustes import Similarity
from lsde.runtime.arrays import Array, Rows
from lsde.study.samples import Supply

_FIGURES = (
    *("error", "held_out_error", "clean_error", "neighbor_recall", "clean_neighbor_recall"),
    *("misfit", "inliers_kept", "outliers_caught", "precision", "recall", "f1", "auc", "seconds"),
)


class Study(NamedTuple):
    estimators: dict[str, Any]
    supply: Supply


class Run(NamedTuple):
    n_samples: int | None
    kind: str
    share: float
    seed: int
    estimator: str
    clean_map: Array | None = None  # of the same rows before they were spoiled


def clean_map(study: Study, run: tuple[int | None, int, str]) -> Array | None:
    """Map the clean rows, for a number of rows, a seed and an estimator, if they have no truth."""
    n_samples, seed, name = run
    clean, model = study.supply.clean(n_samples, seed), clone(study.estimators[name])
    if clean.truth is not None or not hasattr(model, "fit_transform"):
        return None
    n = clean.rows.shape[0]
    with held_back():
        try:
            return np.asarray(model.fit_transform(clean.rows[study.supply.fitted_rows(n, n, seed)]))
        except (ValueError, RuntimeError):  # the runs will record it
            return None


def record_of(study: Study, run: Run) -> dict[str, Any]:
    """Make one run, and return the record that ``sweep`` describes."""
    supply, model = study.supply, clone(study.estimators[run.estimator])
    clean = supply.clean(run.n_samples, run.seed)
    spoiled, n = supply.spoiled(clean.rows, run.kind, run.share, run.seed), clean.rows.shape[0]
    fitted = supply.fitted_rows(n, spoiled.rows.shape[0], run.seed)
    X, held_out = spoiled.rows[fitted], spoiled.has_a_place & ~fitted
    record: dict[str, Any] = {"estimator": run.estimator, "kind": run.kind, "share": run.share}
    record |= {"seed": run.seed, "n_samples": n} | dict.fromkeys(_FIGURES, np.nan)
    record |= {"laid_out": None, "status": None, "warnings": (), "failure": None}
    start, placed = time.perf_counter(), None
    with held_back() as caught:
        try:
            embedding, kept, scores = _fit(model, X)
            record["seconds"] = time.perf_counter() - start
            if held_out.any() and embedding is not None and hasattr(model, "transform"):
                placed = np.asarray(model.transform(spoiled.rows[held_out]))
        except (ValueError, RuntimeError) as error:  # breaking down is a result
            return record | {"failure": f"{type(error).__name__}: {error}"}
    record["warnings"] = tuple(notice.message for notice in caught)
    for notice in caught:
        if notice.category is ConvergenceWarning:
            warn(*notice)
    if is_ours := hasattr(model, "certificate_"):
        record["status"] = str(model.certificate_.status)
        record |= {"laid_out": model.laid_out_, "misfit": model.misfit_}
    if embedding is not None:
        clean.refuse_a_wider_map(embedding.shape[1])
        judged = (spoiled.has_a_place & fitted)[:n]
        shown = embedding[spoiled.has_a_place[fitted]]
        # Neighbours are true among the clean rows, whatever noise the fit saw.
        true = clean.rows if supply.of_distances else clean.rows[judged]
        metric = model.metric if is_ours else _plain_metric(true, supply.of_distances)
        record["neighbor_recall"] = neighbor_recall(true, shown, metric=metric)
        if clean.truth is not None:
            record["error"] = procrustes_error(clean.truth[judged], shown)
        if clean.truth is not None and placed is not None:
            truths = clean.truth[judged], clean.truth[held_out[:n]]
            record["held_out_error"] = _held_out_error(*truths, shown, placed)
        if run.clean_map is not None:
            before = run.clean_map[judged[fitted[:n]]]
            record["clean_error"] = procrustes_error(before, shown)
            record["clean_neighbor_recall"] = neighbor_recall(true, before, metric=metric)
    planted = spoiled.wrong_pairs
    if planted is not None and len(planted) and hasattr(model, "rejected_edges_"):
        record |= _judge_rejections(planted, model.rejected_edges_)
    return record | _judge_verdict(spoiled.untouched[fitted], kept, scores)


def _held_out_error(truth: Array, held_truth: Array, shown: Array, placed: Array) -> float:
    """The error of placed rows, under the similarity transform that suits the fitted ones."""
    spare = (0, 0), (0, truth.shape[1] - shown.shape[1])
    shown, placed = np.pad(shown, spare), np.pad(placed, spare)
    misses = Similarity.fit(shown, truth)(placed) - held_truth
    return float(np.sqrt((misses**2).mean() / truth.var(axis=0).mean()))


def _plain_metric(rows: Rows, of_distances: bool) -> str:
    if of_distances:
        return "precomputed"
    return "nan_euclidean" if np.isnan(rows).any() else "euclidean"


def _judge_rejections(planted: Array, rejected: Array) -> dict[str, float]:
    found = len({*map(frozenset, planted.tolist())} & {*map(frozenset, rejected.tolist())})
    return {
        "precision": found / len(rejected) if len(rejected) else np.nan,
        "f1": 2 * found / (len(planted) + len(rejected)),
        **dict.fromkeys(("recall", "outliers_caught"), found / len(planted)),
    }


def _fit(model: Any, X: Rows) -> tuple[Array | None, Array, Array | None]:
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
    if not inlier.any():
        return {}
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
