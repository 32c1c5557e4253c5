"""Charts of a solve's spectrum and convergence, and of the records of ``lsde.study.sweep``."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from sklearn.base import BaseEstimator

from lsde.data.containers import load_matrix
from lsde.outliers.corruption import CORRUPTIONS
from lsde.plot.axes import escape_math, given_or_new, legend_entry
from lsde.plot.inputs import embedder_of
from lsde.runtime.arrays import Array, dense

Record = Mapping[str, Any]  # of one run of a study


def spectra(kernels: Mapping[str, Any], *, count: int = 10, ax: Axes | None = None) -> Axes:
    """Draw a bar for each kernel, in which its leading eigenvalues are stacked.

    Each is drawn as its share of the trace, and the rest of the trace is grey.

    Parameters
    ----------
    kernels : mapping of name to kernel
        Each is a fitted model, a kernel matrix (which is centred first) or all its eigenvalues.
    count : int, default=10
        The most eigenvalues to draw for each.
    ax : Axes or None, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    ax = given_or_new(ax)
    cmap = plt.get_cmap("tab10")
    for position, kernel in enumerate(kernels.values()):
        shares = _shares_of_trace(kernel)[:count]
        widths = np.append(shares, max(0, 1 - shares.sum()))
        colors = [*(cmap(i % cmap.N) for i in range(len(shares))), "0.85"]
        ax.barh(position, widths, left=widths.cumsum() - widths, color=colors)
    ax.set_yticks(range(len(kernels)), [escape_math(name) for name in kernels])
    ax.set(
        xlim=(0, 1),
        ylim=(len(kernels) - 0.5, -0.5),  # the first at the top
        xlabel="share of the trace (grey: the rest)",
    )
    return ax


def _shares_of_trace(kernel: Any) -> Array:
    """Return the eigenvalues of a value of ``spectra`` over their sum, the largest first."""
    if isinstance(kernel, BaseEstimator):
        return embedder_of(kernel).explained_variance_ratio_
    values = np.asarray(dense(load_matrix(kernel)), float)
    if values.ndim == 2:
        centred = values - values.mean(axis=0)
        values = np.linalg.eigvalsh(centred - centred.mean(axis=1, keepdims=True))
    return np.sort(values.clip(0))[::-1] / values.sum()


def convergence(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the solver's gap and infeasibility at each iteration, and the gap that was proven.

    Parameters
    ----------
    model : fitted estimator of lsde
        The model whose ``convergence_`` and ``certificate_`` are drawn.
    ax : Axes or None, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    ax = given_or_new(ax)
    model = embedder_of(model)
    for name in ("gap", "infeasibility"):
        values = model.convergence_[name]
        iterations = np.arange(len(values)) + 1
        positive = np.where(values > 0, values, np.nan)  # the scale is logarithmic
        ax.plot(iterations, positive, ".-", label=name)
    ax.axhline(abs(model.certificate_.gap), color="0.4", linestyle=":", label="certified gap")
    ax.set(yscale="log", xlabel="iteration")
    ax.xaxis.set_major_locator(plt.MaxNLocator(integer=True))
    ax.legend()
    return ax


class _Curve(NamedTuple):
    """What the runs on one curve of ``breakdown`` have in common."""

    estimator: Any
    kind: str
    fixed_value: Any  # of whichever of "share" and "n_samples" is not on the x axis


def breakdown(
    records: Iterable[Mapping[str, Any]],
    figure: str | None = None,
    *,
    kind: str | None = None,
    against: str = "share",
    ax: Axes | None = None,
) -> Axes:
    """Draw how a figure of ``study.sweep`` changes with the share of outliers or with the rows.

    A line shows the median over the seeds, and a band their range. Each estimator that has the
    figure gets a curve for each kind of contamination, and for each value of whichever of "share"
    and "n_samples" is not on the x axis.

    Parameters
    ----------
    records : iterable of dict, or DataFrame
        The result of ``study.sweep``.
    figure : str or None, default=None
        The key of the figure to draw. None is "error" if true coordinates were given, and
        otherwise "f1".
    kind : str or None, default=None
        The one kind of contamination to draw. None draws them all.
    against : {"share", "n_samples"}, default="share"
        The quantity on the x axis.
    ax : Axes or None, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    if against not in ("share", "n_samples"):
        raise ValueError(f"against must be 'share' or 'n_samples', not {against!r}.")
    fixed = "n_samples" if against == "share" else "share"
    runs = [run for run in _as_records(records) if kind in (None, run["kind"])]
    if not figure:
        figure = "error" if any(np.isfinite(run["error"]) for run in runs) else "f1"

    # For each curve, the figures of its runs at each x.
    curves: dict[_Curve, dict[float, list[float]]] = {}
    for run in runs:
        if _has_figure(run, figure):
            curve = _Curve(run["estimator"], run["kind"], run.get(fixed))
            curves.setdefault(curve, {}).setdefault(run[against], []).append(run[figure])
    if not curves:
        raise ValueError(
            f"No record has a figure {figure!r} for kind={kind!r}. See help(lsde.study.sweep)."
        )

    ax = given_or_new(ax)
    kind_varies = len({curve.kind for curve in curves}) > 1
    fixed_value_varies = len({curve.fixed_value for curve in curves}) > 1
    for curve, figures_by_x in curves.items():
        words = [str(curve.estimator)]
        if kind_varies:
            words.append(str(curve.kind))
        if fixed_value_varies:
            words.append(f"{fixed} {curve.fixed_value}")
        _draw_median_and_range(ax, figures_by_x, legend_entry(", ".join(words)))

    kinds = {curve.kind for curve in curves}
    if against == "n_samples":
        ax.set_xlabel("rows")
    else:
        _label_share_axis(ax, kinds, max(run["share"] for run in runs))
    ax.set(ylabel=escape_math(figure), title="" if kind_varies else escape_math(*kinds))
    ax.legend()
    return ax


def _draw_median_and_range(ax: Axes, figures_by_x: dict[float, list[float]], label: str) -> None:
    """Draw a line through the median of the figures at each x, in a band that spans them all."""
    xs = sorted(figures_by_x)
    low, median, high = np.transpose([np.quantile(figures_by_x[x], [0, 0.5, 1]) for x in xs])
    [line] = ax.plot(xs, median, "o-", label=label)
    ax.fill_between(xs, low, high, color=line.get_color(), alpha=0.15, linewidth=0)


def _label_share_axis(ax: Axes, kinds: set[str], largest_share: float) -> None:
    """Label the x axis with what a study's "share" means for these kinds of contamination."""
    if largest_share >= 1 or "gaussian" in kinds:
        # They are numbers of pairs whose distance is wrong, or else levels of noise.
        ax.set_xlabel("wrong distances" if kinds <= set(CORRUPTIONS) else "level")
        return
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    spoiled = dict.fromkeys(CORRUPTIONS, "wrong distances") | {"cells": "wrong cells"}
    names = sorted({spoiled.get(kind, "outliers") for kind in kinds})
    ax.set_xlabel("share of " + " or ".join(names))


def detectors(
    records: Iterable[Mapping[str, Any]], figure: str = "auc", *, ax: Axes | None = None
) -> Axes:
    """Compare the estimators of a study by one figure, with a bar for the mean and a dot a run.

    Parameters
    ----------
    records : iterable of dict, or DataFrame
        The result of ``study.sweep``. Those of several data sets may be joined.
    figure : str, default="auc"
        The key of the figure to draw.
    ax : Axes or None, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    figures_by_name: dict[str, list[float]] = {}
    for run in _as_records(records):
        if _has_figure(run, figure):
            figures_by_name.setdefault(escape_math(run["estimator"]), []).append(run[figure])
    if not figures_by_name:
        raise ValueError(f"No record has a figure {figure!r}. See help(lsde.study.sweep).")

    ax = given_or_new(ax)
    means = [np.mean(figures) for figures in figures_by_name.values()]
    ax.barh(list(figures_by_name), means, color="0.8")
    for name, figures in figures_by_name.items():
        ax.plot(figures, [name] * len(figures), "o", markersize=4)
    ax.set(xlabel=escape_math(figure), ylim=(len(means) - 0.5, -0.5))  # the first at the top
    return ax


def _as_records(records: Any) -> Iterable[Record]:
    """Return the records of a study, which may have been put in a data frame."""
    return records.to_dict("records") if hasattr(records, "to_dict") else records


def _has_figure(run: Record, figure: str) -> bool:
    """Return whether a record has a finite number under this key."""
    return isinstance(run.get(figure), float) and bool(np.isfinite(run[figure]))
