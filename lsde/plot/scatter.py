"""Draw a map as dots, with a legend or a colour bar beside it."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import PathCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.transforms import Bbox
from sklearn.utils import check_consistent_length

from lsde.data.pairing import sample_if_lazy
from lsde.plot.axes import escape_math, given_or_new, legend_entry
from lsde.plot.inputs import (
    MOST_DRAWN_ROWS,
    Frame,
    color_limits,
    embedding_of,
    first_two_coordinates,
)
from lsde.plot.labels import GREY, MOST_INTEGER_LABELS, Classes, are_labels, as_quantity
from lsde.runtime.arrays import Array

# The keywords of ``Axes.scatter``, besides the colour, that may hold a value for each row.
_PER_ROW_KEYWORDS = "s", "sizes", "alpha", "linewidth", "edgecolor"
# The keywords that set the limits of a colour scale.
_LIMIT_KEYWORDS = {"norm", "vmin", "vmax"}

# The area that all the dots share, in square points, so that a map of many rows is not one blot.
_TOTAL_DOT_AREA = 20_000
# The least area of one dot, in square points, at which it still shows.
_LEAST_DOT_AREA = 0.5
# The area of a dot among few rows, and in a legend, in square points.
_FULL_DOT_AREA = 25

# A legend gets a further column for every so many entries, to fit the height of a usual figure.
_ENTRIES_PER_LEGEND_COLUMN = 21
# The greatest share of the width of the user's axes that is given up to a legend.
_MOST_LEGEND_SHARE = 0.5


def embedding(
    model: Any, color: Any = None, *, ax: Axes | None = None, colorbar: bool = True, **scatter: Any
) -> Axes:
    """Draw the first two coordinates of a map as dots, coloured by a value.

    A few far rows are left outside the frame, and marked at its edge. The frame depends on the
    coordinates alone, so panels of one map can be compared.

    Parameters
    ----------
    model : fitted estimator, or array-like of shape (n_samples, n_components)
        The map.
    color : array-like of shape (n_samples,), or a matplotlib colour, default=None
        Labels get a colour each, and a legend beside the map. They are text, booleans,
        categoricals, a clusterer's numbers, or up to 20 other integers. Other numbers are a
        quantity, and get a colour scale. So do integers, if a smooth ``cmap``, limits or a
        ``label`` are given. A missing value and a clusterer's -1 are grey.
    ax : Axes or None, default=None
        The axes to draw on. None makes a new figure.
    colorbar : bool, default=True
        Whether a quantity gets a colour bar.
    **scatter : dict
        Passed to ``Axes.scatter``.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    points, color, style = _dots_to_draw(model, color, scatter)
    is_own_figure = ax is None
    ax = given_or_new(ax)
    earlier_limits = ax.dataLim.frozen()

    if np.ndim(color) != 1:  # none, one for all, or each row's red, green and blue
        ax.scatter(points[:, 0], points[:, 1], c=color, **style)
    elif are_labels(color, may_be_integers=not _asks_for_a_scale(style)):
        _scatter_labels(ax, points, Classes.of(color), style)
        _make_room_for_the_legend(ax, is_own_figure)
    else:
        _scatter_quantity(ax, points, color, style, colorbar)

    frame = Frame.around(points)
    _show_frame(ax, frame, earlier_limits)
    if len(frame.marks):
        ax.plot(*frame.marks.T, "x", color="0.2", markersize=5)
        # The note goes inside the axes, as the user's title may be above them.
        style = {"fontsize": "x-small", "color": "0.3", "va": "bottom"}
        ax.text(0.01, 0.01, frame.note, transform=ax.transAxes, **style)
    return ax


def _dots_to_draw(
    model: Any, color: Any, keywords: dict[str, Any]
) -> tuple[Array, Any, dict[str, Any]]:
    """Return the dots' (n, 2) coordinates, their colour, and the other keywords for ``scatter``.

    If any input is on Dask, the same sample is taken of all that have a value for each row.
    """
    given = normalize_kwargs(keywords, PathCollection)
    given.setdefault("c", color)
    per_row_names = [name for name in ("c", *_PER_ROW_KEYWORDS) if _is_per_row(given.get(name))]
    coordinates, *per_row_values = sample_if_lazy(
        MOST_DRAWN_ROWS, embedding_of(model), *(given[name] for name in per_row_names)
    )
    points = first_two_coordinates(coordinates)

    dot_area = np.clip(_TOTAL_DOT_AREA / len(points), _LEAST_DOT_AREA, _FULL_DOT_AREA)
    defaults: dict[str, Any] = {"s": dot_area, "linewidth": 0}
    style = defaults | given | dict(zip(per_row_names, per_row_values))
    color = style.pop("c")
    if np.ndim(color):
        check_consistent_length(points, color)
    return points, color, style


def _is_per_row(value: Any) -> bool:
    """Return whether a keyword holds a value for each row. A tuple is taken for one colour."""
    return np.ndim(value) > 0 and not isinstance(value, tuple)


def _asks_for_a_scale(style: dict[str, Any]) -> bool:
    """Return whether the user's keywords show that integers are meant as a quantity."""
    has_smooth_cmap = "cmap" in style and plt.get_cmap(style["cmap"]).N > MOST_INTEGER_LABELS
    return has_smooth_cmap or "label" in style or not _LIMIT_KEYWORDS.isdisjoint(style)


def _show_frame(ax: Axes, frame: Frame, earlier_limits: Bbox) -> None:
    """Set the axes' limits to the frame, widened to keep in view what they showed before.

    Autoscaling stays on, so whatever is drawn on them later widens them too.
    """
    ax.set_aspect("equal", adjustable="box")
    ax.margins(0)
    ax.dataLim.set(earlier_limits)
    ax.update_datalim([frame.low, frame.high])
    ax.autoscale_view()


def _scatter_quantity(
    ax: Axes, points: Array, color: Any, style: dict[str, Any], colorbar: bool
) -> None:
    """Draw dots coloured by a number, on a scale that a few far values do not stretch."""
    values = as_quantity(color)
    extend = "neither"
    if _LIMIT_KEYWORDS.isdisjoint(style):
        low, high = color_limits(values)
        style["vmin"] = low
        style["vmax"] = high
        extend = _exceeded_ends(values, low, high)
    cmap = plt.get_cmap(style.pop("cmap", None)).with_extremes(bad=GREY)
    style.setdefault("plotnonfinite", True)
    dots = ax.scatter(points[:, 0], points[:, 1], c=values, cmap=cmap, **style)
    if colorbar:
        name = style.get("label", getattr(color, "name", None))
        label = "" if name is None else escape_math(name)
        ax.figure.colorbar(dots, ax=ax, label=label, extend=extend, shrink=0.8)


def _exceeded_ends(values: Array, low: float, high: float) -> str:
    """Return the ends of a scale that some values lie beyond, as a colour bar's ``extend``."""
    any_above = (values > high).any()
    if (values < low).any():
        return "both" if any_above else "min"
    return "max" if any_above else "neither"


def _scatter_labels(ax: Axes, points: Array, classes: Classes, style: dict[str, Any]) -> None:
    """Draw dots coloured by class, and their legend."""
    colors = _colors_from_cmap(style["cmap"], classes) if "cmap" in style else classes.colors
    style = {name: value for name, value in style.items() if name not in ("cmap", "color", "label")}

    def draw(rows: Array, **overrides: Any) -> None:
        """Draw these rows, with their own part of each keyword that has a value for every row."""
        of_these_rows: dict[str, Any] = {
            name: np.asarray(style[name])[rows]
            for name in _PER_ROW_KEYWORDS
            if np.shape(style.get(name, 0))[:1] == (len(points),)
        }
        ax.scatter(*points[rows].T, **(style | of_these_rows | overrides))

    unlabelled = np.flatnonzero(classes.codes < 0)
    if len(unlabelled):
        draw(unlabelled, color=GREY, label=classes.name_for_missing)

    # In random order, or the last label would cover the others. Noise lies below them all.
    order = np.random.default_rng(0).permutation(np.flatnonzero(classes.codes >= 0))
    is_in_a_class = classes.color_numbers[classes.codes[order]] >= 0
    order = order[np.argsort(is_in_a_class, kind="stable")]
    draw(order, color=colors[classes.codes[order]])

    _add_legend(ax, classes, colors, style)


def _add_legend(ax: Axes, classes: Classes, colors: Array, style: dict[str, Any]) -> None:
    """Put a legend of the classes, which have these colours, to the right of the axes."""
    listed = classes.listed
    common_style = {name: value for name, value in style.items() if name not in _PER_ROW_KEYWORDS}
    # The entries are empty scatters on the axes, so that a legend that replaces this one has them.
    for position in listed:
        label = legend_entry(classes.names[position])
        ax.scatter([], [], color=colors[position], label=label, linewidth=0, **common_style)
    n_unlisted = len(classes.names) - len(listed)
    if n_unlisted:
        ax.scatter([], [], color="none", label=f"and {n_unlisted:,} more")

    n_columns = len(listed) // _ENTRIES_PER_LEGEND_COLUMN + 1
    legend = ax.legend(
        ncols=n_columns,
        fontsize="small" if n_columns == 1 else "x-small",
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        columnspacing=0.6,
        handletextpad=0.1,
    )
    for handle in legend.legend_handles:
        if isinstance(handle, PathCollection):
            handle.set_sizes([_FULL_DOT_AREA])


def _colors_from_cmap(cmap_or_name: Any, classes: Classes) -> Array:
    """Return an RGBA colour for each class from the user's colour map. Noise stays grey.

    A qualitative map gives its colours in order, and a smooth one gives evenly spaced colours.
    """
    cmap = plt.get_cmap(cmap_or_name)
    is_a_class = classes.color_numbers >= 0
    n_classes = int(is_a_class.sum())
    if n_classes > cmap.N:
        cmap = LinearSegmentedColormap.from_list("stretched", cmap(np.arange(cmap.N)), n_classes)
    is_qualitative = cmap.N <= MOST_INTEGER_LABELS
    positions = np.arange(n_classes) if is_qualitative else np.linspace(0, 1, n_classes)
    colors = np.tile([*GREY, 1.0], (len(is_a_class), 1))
    colors[is_a_class] = cmap(positions)
    return colors


def _make_room_for_the_legend(ax: Axes, is_own_figure: bool) -> None:
    """Widen a new figure. In the user's, narrow the axes, unless a layout engine will."""
    figure = ax.figure.figure  # the whole figure, even if the axes are in a subfigure
    legend = ax.get_legend()
    assert legend is not None
    legend_pixels = legend.get_window_extent().width
    if is_own_figure:
        figure.set_figwidth(figure.get_figwidth() + legend_pixels / figure.dpi)
    elif figure.get_layout_engine() is None:
        box = ax.get_position(original=True)
        axes_pixels = box.width * ax.figure.bbox.width
        legend_share = min(_MOST_LEGEND_SHARE, legend_pixels / axes_pixels)
        ax.set_position(box.shrunk(1 - legend_share, 1))
