"""Pictures of embeddings, spectra, rods and convergence. Needs the ``plot`` extra.

Each function draws on ``ax``, or on a new figure if that is None, and returns the Axes.
"""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import SymLogNorm
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length

from lsde.arrays import Array

__all__ = ["convergence", "embedding", "graph", "spectra", "thumbnails"]


def embedding(model: Any, color: Any = None, *, ax: Axes | None = None, **scatter: Any) -> Axes:
    """Scatter the first two coordinates of a fitted model, or of an array, coloured by a value.

    Text labels get a legend. Other keywords go to ``Axes.scatter``.
    """
    points, ax = _plane(model), _map_axes(ax)
    style: dict[str, Any] = {"s": np.clip(20_000 / len(points), 0.5, 25), "lw": 0} | scatter
    if np.ndim(color):
        check_consistent_length(points, color)
        color = np.asarray(color)
    if np.ndim(color) and color.dtype.kind in "OSU":
        for label in np.unique(color := color.astype(str)):
            ax.scatter(*points[color == label].T, label=str(label), **style)
        ax.legend()
    else:
        ax.scatter(points[:, 0], points[:, 1], c=color, **style)
    return ax


def thumbnails(
    model: Any, images: ArrayLike, *, count: int = 30, size: float = 28, ax: Axes | None = None
) -> Axes:
    """Draw ``count`` well-spread images, each ``size`` points high, at their rows' coordinates.

    ``images`` has shape (n, height, width) or (n, height, width, 3).
    """
    points, pictures = _plane(model), np.asarray(images)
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
    ax.set_yticks(range(len(kernels)), list(kernels))
    ax.set(
        xlim=(0, 1), ylim=(len(kernels) - 0.5, -0.5), xlabel="share of the trace (grey: the rest)"
    )
    return ax


def graph(model: Any, color: str = "strain", *, ax: Axes | None = None) -> Axes:
    """Draw the rods of a fitted model on its map, coloured by "strain" or dual "weight"."""
    if color not in ("strain", "weight"):
        raise ValueError(f"color must be 'strain' or 'weight', not {color!r}.")
    model = _embedder(model)
    values = model.edge_strain_ if color == "strain" else model.edge_weights_
    points, order = _plane(model), np.argsort(np.abs(values))
    ends = model.edges_[order]
    if hasattr(model, "kept_indices_"):  # a stream may have dropped some of these rows
        known = np.isin(ends, model.kept_indices_).all(axis=1)
        order, ends = order[known], np.searchsorted(model.kept_indices_, ends[known])
    largest = np.abs(values).max(initial=0) or 1
    norm = SymLogNorm(largest / 100, vmin=-largest, vmax=largest)
    rods = LineCollection(
        list(points[ends]), array=values[order], cmap="coolwarm", norm=norm, lw=0.9
    )
    ax = _map_axes(ax)
    ax.add_collection(rods)
    ax.autoscale_view()
    ax.figure.colorbar(rods, ax=ax, label="strain" if color == "strain" else "dual weight")
    return ax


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


def _map_axes(ax: Axes | None) -> Axes:
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.set_aspect("equal", adjustable="datalim")
    return ax


def _embedder(model: Any) -> Any:
    return getattr(model, "embedder_", model)


def _plane(model: Any) -> Array:
    points = check_array(_embedder(model).embedding_ if isinstance(model, BaseEstimator) else model)
    return np.pad(points, ((0, 0), (0, 1)))[:, :2]


def _shares(kernel: Any) -> Array:
    if isinstance(kernel, BaseEstimator):
        return _embedder(kernel).explained_variance_ratio_
    values = np.asarray(kernel, float)
    if values.ndim == 2:
        centred = values - values.mean(axis=0)
        values = np.linalg.eigvalsh(centred - centred.mean(axis=1, keepdims=True))
    return np.sort(values.clip(0))[::-1] / values.sum()
