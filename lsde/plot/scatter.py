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

from lsde.data.together import sampled
from lsde.plot.inputs import DRAWN, Frame, color_limits, plane_of, shown_by
from lsde.plot.labels import GREY, MOST_INTEGERS, Classes, are_labels, as_quantity
from lsde.plot.text import legend_entry, literal
from lsde.runtime.arrays import Array

_PER_POINT = "s", "sizes", "alpha", "linewidth", "edgecolor"
_LEGEND_ROWS = 21


def embedding(
    model: Any, color: Any = None, *, ax: Axes | None = None, colorbar: bool = True, **scatter: Any
) -> Axes:
    """Scatter the first two coordinates of a fitted model, or of an array, coloured by a value.

    Labels get a colour each and a legend beside the map: text, booleans, categoricals, a
    clusterer's numbers and up to 20 other integers, unless a smooth ``cmap``, limits or a ``label``
    make those a scale. Other numbers get a ``colorbar``. A missing value and a clusterer's -1 are
    grey. A few far rows are left outside the frame, and marked at its edge. Other keywords go to
    ``Axes.scatter``.
    """
    given = normalize_kwargs(scatter, PathCollection)
    given["c"] = given.get("c", color)
    per_row = [name for name in ("c", *_PER_POINT) if _is_per_row(given.get(name))]
    shown, *values = sampled(DRAWN, shown_by(model), *(given[name] for name in per_row))
    points, is_own_figure = plane_of(shown), ax is None
    style: dict[str, Any] = {"s": np.clip(20_000 / len(points), 0.5, 25), "linewidth": 0}
    style |= given | dict(zip(per_row, values))
    color = style.pop("c")
    if np.ndim(color):
        check_consistent_length(points, color)
    ax = ax or plt.subplots(layout="constrained")[1]
    showed = ax.dataLim.frozen()
    if np.ndim(color) != 1:
        ax.scatter(points[:, 0], points[:, 1], c=color, **style)
    elif are_labels(color, may_be_integers=not _asks_for_a_scale(style)):
        _scatter_labels(ax, points, Classes.of(color), style)
        _make_room_for_the_legend(ax, is_own_figure)
    else:
        _scatter_quantity(ax, points, color, style, colorbar)
    frame = _set_frame(ax, points, showed)
    if len(frame.marks):
        ax.plot(*frame.marks.T, "x", color="0.2", markersize=5)
        ax.text(0, 1.01, frame.note, fontsize="x-small", color="0.3", transform=ax.transAxes)
    return ax


def _is_per_row(value: Any) -> bool:
    return bool(np.ndim(value)) and not isinstance(value, tuple)


def _asks_for_a_scale(style: dict[str, Any]) -> bool:
    is_smooth = "cmap" in style and plt.get_cmap(style["cmap"]).N > MOST_INTEGERS
    return is_smooth or bool(style.keys() & {"norm", "vmin", "vmax", "label"})


def _set_frame(ax: Axes, points: Array, showed: Bbox) -> Frame:
    """Set limits that depend on the points alone, so that panels of one map are alike.

    What the axes ``showed`` stays in view, and whatever is drawn on them later widens them.
    """
    frame = Frame.around(points)
    ax.set_aspect("equal", adjustable="box")
    ax.margins(0)
    ax.dataLim.set(showed)
    ax.update_datalim([frame.low, frame.high])
    ax.autoscale_view()
    return frame


def _scatter_quantity(
    ax: Axes, points: Array, color: Any, style: dict[str, Any], colorbar: bool
) -> None:
    values, extend = as_quantity(color), "neither"
    if not style.keys() & {"norm", "vmin", "vmax"}:
        style["vmin"], style["vmax"] = low, high = color_limits(values)
        beyond = (values < low).any() + 2 * (values > high).any()
        extend = ("neither", "min", "max", "both")[beyond]
    cmap = plt.get_cmap(style.pop("cmap", None)).with_extremes(bad=GREY)
    style.setdefault("plotnonfinite", True)
    dots = ax.scatter(points[:, 0], points[:, 1], c=values, cmap=cmap, **style)
    if colorbar:
        name = style.get("label", getattr(color, "name", None))
        label = "" if name is None else literal(name)
        ax.figure.colorbar(dots, ax=ax, label=label, extend=extend, shrink=0.8)


def _scatter_labels(ax: Axes, points: Array, classes: Classes, style: dict[str, Any]) -> None:
    colors, codes = classes.colors, classes.codes
    if "cmap" in style:
        colors = _colors_from(style.pop("cmap"), classes)
    style = {name: value for name, value in style.items() if name not in ("color", "label")}

    def draw(rows: Array, **more: Any) -> None:
        own: dict[str, Any] = {
            name: np.asarray(style[name])[rows]
            for name in _PER_POINT
            if np.shape(style.get(name, 0))[:1] == (len(points),)
        }
        ax.scatter(*points[rows].T, **style | own | more)

    if len(missing := np.flatnonzero(codes < 0)):
        draw(missing, color=GREY, label=classes.missing)
    # In random order, or the last label would cover the others. Noise lies below them all.
    order = np.random.default_rng(0).permutation(np.flatnonzero(codes >= 0))
    order = order[np.argsort(classes.slots[codes[order]] >= 0, kind="stable")]
    draw(order, color=colors[codes[order]])
    plain = {name: value for name, value in style.items() if name not in _PER_POINT}
    for place in classes.listed:  # for this legend, and any that replaces it
        label = legend_entry(classes.names[place])
        ax.scatter([], [], color=colors[place], label=label, linewidth=0, **plain)
    if rest := len(classes.names) - len(classes.listed):
        ax.scatter([], [], color="none", label=f"and {rest:,} more")
    legend = ax.legend(
        ncols=len(classes.listed) // _LEGEND_ROWS + 1,
        fontsize="small" if len(classes.listed) < _LEGEND_ROWS else "x-small",
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        columnspacing=0.6,
        handletextpad=0.1,
    )
    for handle in legend.legend_handles:
        if isinstance(handle, PathCollection):
            handle.set_sizes([25])


def _colors_from(name: Any, classes: Classes) -> Array:
    """Take a colour for each class from a colour map. Noise stays grey."""
    cmap, is_a_class = plt.get_cmap(name), classes.slots >= 0
    count = int(is_a_class.sum())
    if count > cmap.N:
        cmap = LinearSegmentedColormap.from_list("stretched", cmap(np.arange(cmap.N)), count)
    colors = np.tile([*GREY, 1.0], (len(is_a_class), 1))
    places = np.arange(count) if cmap.N <= MOST_INTEGERS else np.linspace(0, 1, count)
    colors[is_a_class] = cmap(places)
    return colors


def _make_room_for_the_legend(ax: Axes, is_own_figure: bool) -> None:
    """Widen a new figure. In the user's, narrow the axes, unless a layout engine will."""
    figure, legend = ax.figure.figure, ax.get_legend()  # a subfigure's is the whole figure
    assert legend is not None
    width = legend.get_window_extent().width
    if is_own_figure:
        figure.set_figwidth(figure.get_figwidth() + width / figure.dpi)
    elif figure.get_layout_engine() is None:
        box = ax.get_position(original=True)
        share = min(0.5, width / (box.width * ax.figure.bbox.width))
        ax.set_position(box.shrunk(1 - share, 1))
