"""Charts of solves and of studies."""

from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from sklearn.base import BaseEstimator

from lsde.data.containers import opened
from lsde.outliers.corruption import CORRUPTIONS
from lsde.plot.inputs import embedder_of
from lsde.plot.text import legend_entry, literal
from lsde.runtime.arrays import Array, dense


def spectra(kernels: Mapping[str, Any], *, count: int = 10, ax: Axes | None = None) -> Axes:
    """Stack each kernel's leading eigenvalues, as shares of its trace, in one bar.

    A value is a fitted model, a kernel matrix (which is centred first) or all the eigenvalues.
    """
    ax = ax or plt.subplots(layout="constrained")[1]
    colors = plt.get_cmap("tab10")
    for position, kernel in enumerate(kernels.values()):
        shares = _shares(kernel)[:count]
        widths = np.append(shares, max(0, 1 - shares.sum()))
        palette = [*(colors(i % 10) for i in range(len(shares))), "0.85"]
        ax.barh(position, widths, left=widths.cumsum() - widths, color=palette)
    ax.set_yticks(range(len(kernels)), [literal(name) for name in kernels])
    ax.set(
        xlim=(0, 1), ylim=(len(kernels) - 0.5, -0.5), xlabel="share of the trace (grey: the rest)"
    )
    return ax


def convergence(model: Any, *, ax: Axes | None = None) -> Axes:
    """The solver's gap and infeasibility at each iteration, and the gap that was proven."""
    ax = ax or plt.subplots(layout="constrained")[1]
    model = embedder_of(model)
    for name in ("gap", "infeasibility"):
        values = model.convergence_[name]
        ax.plot(np.arange(len(values)) + 1, np.where(values > 0, values, np.nan), ".-", label=name)
    ax.axhline(abs(model.certificate_.gap), color="0.4", linestyle=":", label="certified gap")
    ax.set(yscale="log", xlabel="iteration")
    ax.xaxis.set_major_locator(plt.MaxNLocator(integer=True))
    ax.legend()
    return ax


def breakdown(
    records: Iterable[Mapping[str, Any]],
    figure: str | None = None,
    *,
    kind: str | None = None,
    against: str = "share",
    ax: Axes | None = None,
) -> Axes:
    """A figure of ``study.sweep`` against "share" or "n_samples": its median and range over seeds.

    Each estimator that has the figure gets a curve for each kind, or for ``kind`` alone, and for
    each value of the other of those two. The default figure is "error" where true coordinates were
    given, and otherwise "f1".
    """
    if against not in ("share", "n_samples"):
        raise ValueError(f"against must be 'share' or 'n_samples', not {against!r}.")
    other = "n_samples" if against == "share" else "share"
    records = records.to_dict("records") if hasattr(records, "to_dict") else records
    runs = [run for run in records if kind in (None, run["kind"])]
    figure = figure or ("error" if any(np.isfinite(run["error"]) for run in runs) else "f1")
    curves: dict[tuple[str, str, Any], dict[float, list[float]]] = {}
    for run in runs:
        if isinstance(run.get(figure), float) and np.isfinite(run[figure]):
            curve = curves.setdefault((run["estimator"], run["kind"], run.get(other)), {})
            curve.setdefault(run[against], []).append(run[figure])
    if not curves:
        raise ValueError(
            f"No record has a figure {figure!r} for kind={kind!r}. See help(lsde.study.sweep)."
        )
    ax, several = ax or plt.subplots(layout="constrained")[1], len({key[1] for key in curves}) > 1
    other_varies = len({key[2] for key in curves}) > 1
    for key, curve in curves.items():
        shares = sorted(curve)
        low, median, high = np.transpose([np.quantile(curve[s], [0, 0.5, 1]) for s in shares])
        words = [*map(str, key[: 1 + several]), *[f"{other} {key[2]}"] * other_varies]
        label = legend_entry(", ".join(words))
        [line] = ax.plot(shares, median, "o-", label=label)
        ax.fill_between(shares, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    what = "wrong distances" if key[1] in CORRUPTIONS else "outliers"
    what = "wrong cells" if key[1] == "cells" else what
    is_a_share = max(run["share"] for run in runs) < 1
    if against == "n_samples":
        what = "rows"
    elif key[1] == "gaussian" or not (is_a_share or key[1] in CORRUPTIONS):
        what = "level"
    elif is_a_share:  # otherwise they are numbers of pairs
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        what = f"share of {what}"
    title = "" if several else literal(key[1])
    ax.set(xlabel=what, ylabel=literal(figure), title=title)
    ax.legend()
    return ax


def detectors(
    records: Iterable[Mapping[str, Any]], figure: str = "auc", *, ax: Axes | None = None
) -> Axes:
    """Compare the estimators of ``study.sweep`` by one figure: a bar for the mean.

    Each run is a dot. Records of several data sets may be joined.
    """
    records = records.to_dict("records") if hasattr(records, "to_dict") else records
    values: dict[str, list[float]] = {}
    for run in records:
        if isinstance(run.get(figure), float) and np.isfinite(run[figure]):
            values.setdefault(literal(run["estimator"]), []).append(run[figure])
    if not values:
        raise ValueError(f"No record has a figure {figure!r}. See help(lsde.study.sweep).")
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.barh(list(values), [np.mean(runs) for runs in values.values()], color="0.8")
    for name, runs in values.items():
        ax.plot(runs, [name] * len(runs), "o", markersize=4)
    ax.set(xlabel=literal(figure), ylim=(len(values) - 0.5, -0.5))
    return ax


def _shares(kernel: Any) -> Array:
    if isinstance(kernel, BaseEstimator):
        return embedder_of(kernel).explained_variance_ratio_
    values = np.asarray(dense(opened(kernel)), float)
    if values.ndim == 2:
        centred = values - values.mean(axis=0)
        values = np.linalg.eigvalsh(centred - centred.mean(axis=1, keepdims=True))
    return np.sort(values.clip(0))[::-1] / values.sum()
