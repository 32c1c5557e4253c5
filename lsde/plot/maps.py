"""Draw a map together with what it was made from: its faults, its rows' images and its rods.

A *rod* is an edge of the neighbour graph, whose length the solve tries to keep.
"""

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

from lsde.data.categories import encode_categories
from lsde.data.containers import load_matrix
from lsde.data.conversion import check_block
from lsde.data.pairing import compute_paired, sample_if_lazy
from lsde.data.point_factory import points_from_input
from lsde.data.points import EuclideanPoints
from lsde.estimators.base import Model
from lsde.graph.farthest import even_subset
from lsde.metrics import local_distortion
from lsde.neighbors.search import exact_neighbors
from lsde.place.quality import NEAREST
from lsde.plot.axes import given_or_new
from lsde.plot.inputs import coordinates_of, embedder_of, embedding_of, first_two_coordinates
from lsde.plot.labels import GREY
from lsde.plot.scatter import embedding
from lsde.runtime.arrays import Array

# The most rows of a Dask input whose distances are measured for a plot, as in ``lsde.metrics``.
# They are brought into memory and searched exactly, whose cost can grow as their square.
_MOST_MEASURED_ROWS = 20_000
# The colours of rods are logarithmic from the largest value down to this many times less, and
# linear below. A few rods bear far more than the others, and would use up a linear scale.
_LOG_COLOR_RANGE = 100


def distortion(model: Any, X: ArrayLike, *, ax: Axes | None = None, **scatter: Any) -> Axes:
    """Draw a map with each row coloured by ``metrics.local_distortion``, to show where it is wrong.

    Parameters
    ----------
    model : fitted estimator, or array-like of shape (n_samples, n_components)
        The map. An estimator of lsde also supplies the metric and any scaling of the columns.
    X : array-like of shape (n_samples, n_features)
        The rows that were mapped.
    ax : Axes or None, default=None
        The axes to draw on. None makes a new figure.
    **scatter : dict
        Passed to ``Axes.scatter``.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    X, coordinates = _rows_and_coordinates(model, X)
    values = local_distortion(X, coordinates, metric=_metric_of(model))
    style = {"cmap": "viridis", "vmin": 0, "vmax": 1} | scatter
    ax = embedding(coordinates, values, ax=ax, colorbar=False, **style)
    ax.figure.colorbar(ax.collections[-1], ax=ax, label="distortion", extend="max")
    return ax


def distances(model: Any, X: ArrayLike, *, count: int = 5000, ax: Axes | None = None) -> Axes:
    """Draw distances on a map against those in the data, as a Shepard diagram.

    Unfolding moves far pairs apart, so only the neighbours belong on the diagonal.

    Parameters
    ----------
    model : fitted estimator, or array-like of shape (n_samples, n_components)
        The map. An estimator of lsde also supplies the metric and any scaling of the columns.
    X : array-like of shape (n_samples, n_features)
        The rows that were mapped.
    count : int, default=5000
        The number of random pairs to draw. About as many pairs of neighbours are drawn too.
    ax : Axes or None, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    X, coordinates = _rows_and_coordinates(model, X)
    points = points_from_input(X, _metric_of(model))
    check_consistent_length(coordinates, points.rows)

    rng = np.random.default_rng(0)
    n = len(points)
    queries = rng.permutation(n)[: count // NEAREST + 1]
    # Each pair holds a position in ``queries``, and the row number of one of its neighbours.
    near_pairs = exact_neighbors(points, queries, min(NEAREST, n - 1)).pairs()[0]
    ends_by_label = {
        "any two rows": rng.integers(n, size=(2, count)),
        "neighbours": np.array([queries[near_pairs[:, 0]], near_pairs[:, 1]]),
    }

    ax = given_or_new(ax)
    for label, (i, j) in ends_by_label.items():
        on_map = np.linalg.norm(coordinates[i] - coordinates[j], axis=1)
        ax.scatter(points.between(i, j), on_map, s=4, linewidth=0, alpha=0.5, label=label)
    ax.axline((0, 0), slope=1, color="0.4", linestyle=":")
    ax.set(xlabel="distance in the data", ylabel="distance on the map")
    ax.legend(markerscale=3)
    return ax


def thumbnails(
    model: Any, images: ArrayLike, *, count: int = 30, size: float = 28, ax: Axes | None = None
) -> Axes:
    """Draw a map in grey, with the images of some evenly spread rows at their coordinates.

    Parameters
    ----------
    model : fitted estimator, or array-like of shape (n_samples, n_components)
        The map.
    images : array-like of shape (n_samples, height, width) or (n_samples, height, width, 3)
        An image for each row, in any range of values.
    count : int, default=30
        The number of images to draw.
    size : float, default=28
        The height of each, in points.
    ax : Axes or None, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    points = first_two_coordinates(compute_paired(images, embedding_of(model), "the map"))
    pictures = np.asarray(load_matrix(images))
    if pictures.ndim not in (3, 4) or len(pictures) != len(points):
        raise ValueError(
            f"images must hold one picture for each of the {len(points)} rows, not shape "
            f"{pictures.shape}. Try X.reshape(-1, height, width)."
        )
    ax = embedding(points, "0.6", ax=ax)
    darkest = float(pictures.min())
    value_range = (float(pictures.max()) - darkest) or 1
    for row in even_subset(EuclideanPoints(points), count):
        picture = (pictures[row] - darkest) / value_range
        image = OffsetImage(
            picture, zoom=size / len(picture), cmap="gray", norm=plt.Normalize(0, 1)
        )
        ax.add_artist(AnnotationBbox(image, points[row], pad=0, frameon=False))
    ax.margins(0.1)
    return ax


def graph(model: Any, color: str = "strain", *, ax: Axes | None = None) -> Axes:
    """Draw the ``edges_`` of a fitted model on its map.

    Parameters
    ----------
    model : fitted estimator of lsde
        The model whose edges and map are drawn.
    color : {"strain", "weight", "rejected"}, default="strain"
        "strain" colours the edges by ``edge_strain_``, and "weight" by ``edge_weights_``.
        "rejected" draws them grey, and over them ``rejected_edges_`` in red.
    ax : Axes or None, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    if color not in ("strain", "weight", "rejected"):
        raise ValueError(f"color must be 'strain', 'weight' or 'rejected', not {color!r}.")
    model = embedder_of(model)
    points = first_two_coordinates(model)
    ax = given_or_new(ax)
    ax.set_aspect("equal", adjustable="datalim")
    if color == "strain":
        _draw_rods_by_value(ax, model, points, model.edge_strain_, "strain")
    elif color == "weight":
        _draw_rods_by_value(ax, model, points, model.edge_weights_, "dual weight")
    else:
        _draw_rejected_rods(ax, model, points)
    ax.autoscale_view()
    return ax


def _draw_rods_by_value(ax: Axes, model: Any, points: Array, values: Array, label: str) -> None:
    """Draw the rods coloured by a signed value for each, with those of greatest size on top."""
    segments, is_on_map = _segments(model, points, model.edges_)
    largest = np.abs(values).max(initial=0) or 1
    norm = SymLogNorm(largest / _LOG_COLOR_RANGE, vmin=-largest, vmax=largest)
    values = values[is_on_map]
    order = np.argsort(np.abs(values))
    rods = LineCollection(
        list(segments[order]), array=values[order], cmap="coolwarm", norm=norm, lw=0.9
    )
    ax.add_collection(rods)
    ax.figure.colorbar(rods, ax=ax, label=label)


def _draw_rejected_rods(ax: Axes, model: Any, points: Array) -> None:
    """Draw the rods in grey, and over them in red the distances that the fit overruled."""
    kept, _ = _segments(model, points, model.edges_)
    rejected, _ = _segments(model, points, model.rejected_edges_)
    label = f"{len(rejected):,} rejected"
    ax.add_collection(LineCollection(list(kept), colors=GREY, lw=0.6))
    ax.add_collection(LineCollection(list(rejected), colors="tab:red", lw=1, label=label))
    ax.legend(loc="upper right")


def _segments(model: Any, points: Array, edges: Array) -> tuple[Array, Array]:
    """Return the coordinates of the ends of edges, as (n, 2, 2), and the mask of those edges.

    ``edges`` holds input row numbers, or a stream's arrival numbers. An edge is left out if the
    embedding of a stream lacks one of its rows.
    """
    row_numbers = getattr(model, "kept_indices_", np.arange(len(points)))
    is_on_map = np.isin(edges[:, 0], row_numbers) & np.isin(edges[:, 1], row_numbers)
    return points[np.searchsorted(row_numbers, edges[is_on_map])], is_on_map


def _metric_of(model: Any) -> Any:
    """Return the metric of one of lsde's embedders, and "euclidean" for any other map."""
    return model.metric if hasattr(embedder_of(model), "certificate_") else "euclidean"


def _rows_and_coordinates(model: Any, X: Any) -> tuple[Any, Array]:
    """Return the rows of X, scaled as the model scales them, and their coordinates on its map.

    Of Dask input a sample is returned. A table of distances is read whole, as it must stay square.
    """
    scaling = model._scaling if isinstance(model, Model) else None
    most_rows = sys.maxsize if _metric_of(model) == "precomputed" else _MOST_MEASURED_ROWS
    if scaling is not None:
        X = encode_categories(X, scaling.kinds)
    X, coordinates = sample_if_lazy(most_rows, X, embedding_of(model))
    if scaling is not None:
        X = scaling(check_block(X, model.metric))
    return X, coordinates_of(coordinates)
