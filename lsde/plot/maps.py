"""Pictures of a map beside its rows: its faults, its rods and its images."""

import sys
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import SymLogNorm
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from lsde.data.categories import coded
from lsde.data.containers import opened
from lsde.data.conversion import check_block
from lsde.data.points import EuclideanPoints
from lsde.data.sources import points_from_input
from lsde.data.together import computed_with, sampled
from lsde.estimators.base import Model
from lsde.graph.farthest import thin
from lsde.metrics import local_distortion
from lsde.neighbors.search import exact_neighbors
from lsde.place.quality import NEAREST
from lsde.plot.inputs import coordinates_of, embedder_of, plane_of, shown_by
from lsde.plot.labels import GREY
from lsde.plot.scatter import embedding
from lsde.runtime.arrays import Array

_MEASURED = 20_000  # rows of a Dask input


def distortion(model: Any, X: ArrayLike, *, ax: Axes | None = None, **scatter: Any) -> Axes:
    """The map, with each row coloured by ``metrics.local_distortion``. X holds the mapped rows."""
    X, coordinates = _beside(model, X)
    values = local_distortion(X, coordinates, metric=_metric(model))
    style = {"cmap": "viridis", "vmin": 0, "vmax": 1} | scatter
    ax = embedding(coordinates, values, ax=ax, colorbar=False, **style)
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
    shown = computed_with(images, shown_by(model), "the map")
    points, pictures = plane_of(shown), np.asarray(opened(images))
    if pictures.ndim not in (3, 4) or len(pictures) != len(points):
        raise ValueError(
            f"images must hold one picture for each of the {len(points)} rows, not shape "
            f"{pictures.shape}. Try X.reshape(-1, height, width)."
        )
    ax = embedding(points, "0.6", ax=ax)
    low, high = float(pictures.min()), float(pictures.max())
    for row in thin(EuclideanPoints(points), count):
        picture = (pictures[row] - low) / (high - low or 1)
        image = OffsetImage(
            picture, zoom=size / len(picture), cmap="gray", norm=plt.Normalize(0, 1)
        )
        ax.add_artist(AnnotationBbox(image, points[row], pad=0, frameon=False))
    ax.margins(0.1)
    return ax


def graph(model: Any, color: str = "strain", *, ax: Axes | None = None) -> Axes:
    """Draw the rods of a fitted model on its map, coloured by "strain" or dual "weight".

    "rejected" draws them grey, and over them ``rejected_edges_`` in red.
    """
    if color not in ("strain", "weight", "rejected"):
        raise ValueError(f"color must be 'strain', 'weight' or 'rejected', not {color!r}.")
    model = embedder_of(model)
    points, ax = plane_of(model), _map_axes(ax)
    lines, drawn = _lines(model, points, model.edges_)
    if color == "rejected":
        ax.add_collection(LineCollection(list(lines), colors=GREY, lw=0.6))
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


def _map_axes(ax: Axes | None) -> Axes:
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.set_aspect("equal", adjustable="datalim")
    return ax


def _metric(model: Any) -> Any:
    return model.metric if hasattr(embedder_of(model), "certificate_") else "euclidean"


def _beside(model: Any, X: Any) -> tuple[Any, Array]:
    """The rows and their coordinates. A table of distances is read whole."""
    scaling = model._scaling if isinstance(model, Model) else None
    X, shown = sampled(
        sys.maxsize if _metric(model) == "precomputed" else _MEASURED,
        X if scaling is None else coded(X, scaling.kinds),
        shown_by(model),
    )
    return X if scaling is None else scaling(check_block(X, model.metric)), coordinates_of(shown)
