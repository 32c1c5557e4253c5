"""Pictures of maps, their faults, solves and studies. Needs the ``plot`` extra.

Each function draws on ``ax``, or on a new figure if that is None, and returns the Axes. Labels and
names are drawn as they are written, never as mathematics. Of a Dask input, a sample is drawn.
"""

import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import LinearSegmentedColormap, SymLogNorm
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length

from lsde.data.containers import opened
from lsde.data.conversion import check_block
from lsde.data.sources import points_from_input
from lsde.data.together import computed_with, sampled
from lsde.metrics import local_distortion
from lsde.neighbors.search import exact_neighbors
from lsde.outliers.corruption import CORRUPTIONS
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, dense

__all__ = [
    "breakdown",
    "convergence",
    "detectors",
    "distances",
    "distortion",
    "embedding",
    "graph",
    "spectra",
    "thumbnails",
]
_MOST_CATEGORIES = 20
_DRAWN, _MEASURED = 200_000, 20_000  # rows of a Dask input
_MISSING = "0.75"
_PER_POINT = "s", "sizes", "alpha", "linewidth", "edgecolor"


def embedding(model: Any, color: Any = None, *, ax: Axes | None = None, **scatter: Any) -> Axes:
    """Scatter the first two coordinates of a fitted model, or of an array, coloured by a value.

    Labels get a colour each and a legend: text, booleans, categoricals, and up to 20 distinct
    integers, unless a smooth ``cmap``, limits or a ``label`` make those a scale. Rows whose value
    is missing are grey. Other keywords go to ``Axes.scatter``.
    """
    given = normalize_kwargs(scatter, PathCollection)
    given["c"] = given.get("c", color)
    per_row = [name for name in ("c", *_PER_POINT) if _is_per_row(given.get(name))]
    shown, *values = sampled(_DRAWN, _shown(model), *(given[name] for name in per_row))
    points, ax = _plane(shown), _map_axes(ax)
    style: dict[str, Any] = {"s": np.clip(20_000 / len(points), 0.5, 25), "linewidth": 0}
    style |= given | dict(zip(per_row, values))
    color = style.pop("c")
    if np.ndim(color):
        check_consistent_length(points, color)
    if np.ndim(color) != 1:
        ax.scatter(points[:, 0], points[:, 1], c=color, **style)
    elif _are_labels(color, style):
        _scatter_labels(ax, points, color, style)
    else:
        cmap = plt.get_cmap(style.pop("cmap", None)).with_extremes(bad=_MISSING)
        style.setdefault("plotnonfinite", True)
        values = color.to_numpy(float, na_value=np.nan) if hasattr(color, "iloc") else color
        ax.scatter(points[:, 0], points[:, 1], c=values, cmap=cmap, **style)
    return ax


def _is_per_row(value: Any) -> bool:
    return bool(np.ndim(value)) and not isinstance(value, tuple)


def _are_labels(color: Any, style: dict[str, Any]) -> bool:
    kind = (color if hasattr(color, "dtype") else np.asarray(color)).dtype.kind
    smooth = "cmap" in style and plt.get_cmap(style["cmap"]).N > _MOST_CATEGORIES
    scaled = smooth or style.keys() & {"norm", "vmin", "vmax", "label"}
    if kind in "iu" and not scaled:
        return len(set(_names(color)) - {None}) <= _MOST_CATEGORIES
    return kind in "OSTUb"


def _names(labels: Any) -> list[str | None]:
    """Each label as text, or None if it is missing."""
    values, pandas = np.asarray(labels, object), sys.modules.get("pandas")
    gaps = pandas.isna(values) if pandas else [value is None or value != value for value in values]
    missing = np.logical_or(gaps, np.ma.getmask(labels))
    return [
        None if gap else label.decode(errors="replace") if isinstance(label, bytes) else str(label)
        for label, gap in zip(values, missing)
    ]


def _scatter_labels(ax: Axes, points: Array, labels: Any, style: dict[str, Any]) -> None:
    names = _names(labels)
    distinct = sorted(name for name in set(names) if name is not None)
    if all(re.fullmatch(r"-?\d+", name) for name in distinct):
        distinct.sort(key=float)
    count = len(distinct)
    cmap = plt.get_cmap(
        style.pop("cmap", "tab10" if count <= 10 else "tab20" if count <= 20 else "turbo")
    )
    if count > cmap.N:
        cmap = LinearSegmentedColormap.from_list("stretched", cmap(np.arange(cmap.N)), count)
    colors = cmap(np.arange(count) if cmap.N <= _MOST_CATEGORIES else np.linspace(0, 1, count))
    style = {name: value for name, value in style.items() if name not in ("color", "label")}
    numbers = {None: -1} | {name: number for number, name in enumerate(distinct)}
    codes = np.array([numbers[name] for name in names])

    def draw(rows: Array, **more: Any) -> None:
        own: dict[str, Any] = {
            name: np.asarray(style[name])[rows]
            for name in _PER_POINT
            if np.shape(style.get(name, 0))[:1] == (len(points),)
        }
        ax.scatter(*points[rows].T, **style | own | more)

    if len(missing := np.flatnonzero(codes < 0)):
        draw(missing, color=_MISSING, label="(missing)" if "missing" in numbers else "missing")
    # In random order, or the last label would cover the others.
    order = np.random.default_rng(0).permutation(np.flatnonzero(codes >= 0))
    draw(order, color=colors[codes[order]])
    plain = {name: value for name, value in style.items() if name not in _PER_POINT}
    for name, color in zip(distinct, colors):  # for this legend, and any that replaces it
        ax.scatter([], [], color=color, label=_legend_entry(name), linewidth=0, **plain)
    for handle in ax.legend(ncols=count // 15 + 1, fontsize="small").legend_handles:
        if isinstance(handle, PathCollection):
            handle.set_sizes([25])


def _literal(name: Any) -> str:
    """Escaped, since matplotlib typesets what stands between dollar signs."""
    parsed = plt.rcParams["text.parse_math"] or plt.rcParams["text.usetex"]
    return str(name).replace("$", r"\$") if parsed else str(name)


def _legend_entry(name: Any) -> str:
    """A legend leaves out a label that is empty or starts with an underscore."""
    text = _literal(name)
    return f" {text}" if text[:1] in ("", "_") else text


def distortion(model: Any, X: ArrayLike, *, ax: Axes | None = None, **scatter: Any) -> Axes:
    """The map, with each row coloured by ``metrics.local_distortion``. X holds the mapped rows."""
    X, coordinates = _beside(model, X)
    values = local_distortion(X, coordinates, metric=_metric(model))
    ax = embedding(
        coordinates, values, ax=ax, **{"cmap": "viridis", "vmin": 0, "vmax": 1} | scatter
    )
    ax.figure.colorbar(ax.collections[-1], ax=ax, label="distortion", extend="max")
    return ax


def distances(model: Any, X: ArrayLike, *, count: int = 5000, ax: Axes | None = None) -> Axes:
    """Distances on the map against those in X, for about ``count`` near and as many random pairs.

    Unfolding moves far pairs apart, so only the neighbours belong on the diagonal.
    """
    X, coordinates = _beside(model, X)
    points = points_from_input(X, _metric(model))
    check_consistent_length(coordinates, points.rows)
    rng, n = np.random.default_rng(0), len(points)
    some = rng.permutation(n)[: count // NEAREST + 1]
    near = exact_neighbors(points, some, min(NEAREST, n - 1)).pairs()[0]
    groups = {
        "any two rows": rng.integers(n, size=(2, count)),
        "neighbours": np.array([some[near[:, 0]], near[:, 1]]),
    }
    ax = ax or plt.subplots(layout="constrained")[1]
    for label, (i, j) in groups.items():
        mapped = np.linalg.norm(coordinates[i] - coordinates[j], axis=1)
        ax.scatter(points.between(i, j), mapped, s=4, linewidth=0, alpha=0.5, label=label)
    ax.axline((0, 0), slope=1, color="0.4", linestyle=":")
    ax.set(xlabel="distance in the data", ylabel="distance on the map")
    ax.legend(markerscale=3)
    return ax


def thumbnails(
    model: Any, images: ArrayLike, *, count: int = 30, size: float = 28, ax: Axes | None = None
) -> Axes:
    """Draw ``count`` well-spread images, each ``size`` points high, at their rows' coordinates.

    ``images`` has shape (n, height, width) or (n, height, width, 3).
    """
    shown = computed_with(images, _shown(model), "the map")
    points, pictures = _plane(shown), np.asarray(opened(images))
    if pictures.ndim not in (3, 4) or len(pictures) != len(points):
        raise ValueError(
            f"images must hold one picture for each of the {len(points)} rows, not shape "
            f"{pictures.shape}. Try X.reshape(-1, height, width)."
        )
    ax = embedding(points, "0.6", ax=ax)
    low, high = float(pictures.min()), float(pictures.max())
    distance = np.full(len(points), np.inf)
    for _ in range(min(count, len(points))):
        row = distance.argmax()
        distance = np.minimum(distance, np.linalg.norm(points - points[row], axis=1))
        picture = (pictures[row] - low) / (high - low or 1)
        image = OffsetImage(
            picture, zoom=size / len(picture), cmap="gray", norm=plt.Normalize(0, 1)
        )
        ax.add_artist(AnnotationBbox(image, points[row], pad=0, frameon=False))
    ax.margins(0.1)
    return ax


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
    ax.set_yticks(range(len(kernels)), [_literal(name) for name in kernels])
    ax.set(
        xlim=(0, 1), ylim=(len(kernels) - 0.5, -0.5), xlabel="share of the trace (grey: the rest)"
    )
    return ax


def graph(model: Any, color: str = "strain", *, ax: Axes | None = None) -> Axes:
    """Draw the rods of a fitted model on its map, coloured by "strain" or dual "weight".

    "rejected" draws them grey, and over them ``rejected_edges_`` in red.
    """
    if color not in ("strain", "weight", "rejected"):
        raise ValueError(f"color must be 'strain', 'weight' or 'rejected', not {color!r}.")
    model = _embedder(model)
    points, ax = _plane(model), _map_axes(ax)
    lines, drawn = _lines(model, points, model.edges_)
    if color == "rejected":
        ax.add_collection(LineCollection(list(lines), colors=_MISSING, lw=0.6))
        wrong = _lines(model, points, model.rejected_edges_)[0]
        label = f"{len(wrong):,} rejected"
        ax.add_collection(LineCollection(list(wrong), colors="tab:red", lw=1, label=label))
        ax.legend(loc="upper right")
    else:
        values = model.edge_strain_ if color == "strain" else model.edge_weights_
        largest, order = np.abs(values).max(initial=0) or 1, np.argsort(np.abs(values[drawn]))
        norm = SymLogNorm(largest / 100, vmin=-largest, vmax=largest)
        rods = LineCollection(
            list(lines[order]), array=values[drawn][order], cmap="coolwarm", norm=norm, lw=0.9
        )
        ax.add_collection(rods)
        ax.figure.colorbar(rods, ax=ax, label="strain" if color == "strain" else "dual weight")
    ax.autoscale_view()
    return ax


def _lines(model: Any, points: Array, edges: Array) -> tuple[Array, Array]:
    """The ends of the edges on the map, and the mask of those whose rows a stream still keeps."""
    rows = getattr(model, "kept_indices_", np.arange(len(points)))
    known = np.isin(edges[:, 0], rows) & np.isin(edges[:, 1], rows)
    return points[np.searchsorted(rows, edges[known])], known


def convergence(model: Any, *, ax: Axes | None = None) -> Axes:
    """The solver's gap and infeasibility at each iteration, and the gap that was proven."""
    ax = ax or plt.subplots(layout="constrained")[1]
    model = _embedder(model)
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
        label = _legend_entry(", ".join(words))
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
    title = "" if several else _literal(key[1])
    ax.set(xlabel=what, ylabel=_literal(figure), title=title)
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
            values.setdefault(_literal(run["estimator"]), []).append(run[figure])
    if not values:
        raise ValueError(f"No record has a figure {figure!r}. See help(lsde.study.sweep).")
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.barh(list(values), [np.mean(runs) for runs in values.values()], color="0.8")
    for name, runs in values.items():
        ax.plot(runs, [name] * len(runs), "o", markersize=4)
    ax.set(xlabel=_literal(figure), ylim=(len(values) - 0.5, -0.5))
    return ax


def _map_axes(ax: Axes | None) -> Axes:
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.set_aspect("equal", adjustable="datalim")
    return ax


def _embedder(model: Any) -> Any:
    return getattr(model, "embedder_", model)


def _metric(model: Any) -> Any:
    return model.metric if hasattr(_embedder(model), "certificate_") else "euclidean"


def _shown(model: Any) -> Any:
    return _embedder(model).embedding_ if isinstance(model, BaseEstimator) else model


def _coordinates(model: Any) -> Array:
    return check_block(_shown(model))


def _beside(model: Any, X: Any) -> tuple[Any, Array]:
    """The rows and their coordinates. A table of distances is read whole."""
    X, shown = sampled(
        sys.maxsize if _metric(model) == "precomputed" else _MEASURED, X, _shown(model)
    )
    return X, _coordinates(shown)


def _plane(model: Any) -> Array:
    return np.pad(_coordinates(model), ((0, 0), (0, 1)))[:, :2]


def _shares(kernel: Any) -> Array:
    if isinstance(kernel, BaseEstimator):
        return _embedder(kernel).explained_variance_ratio_
    values = np.asarray(dense(opened(kernel)), float)
    if values.ndim == 2:
        centred = values - values.mean(axis=0)
        values = np.linalg.eigvalsh(centred - centred.mean(axis=1, keepdims=True))
    return np.sort(values.clip(0))[::-1] / values.sum()
