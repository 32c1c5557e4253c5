"""Draw a map with plotly, as a page to explore in a browser. It needs the ``interactive`` extra."""

import html
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lsde.data.containers import is_dask_table
from lsde.data.frames import as_table
from lsde.data.pairing import as_paired_arrays, count_rows, draw_row_numbers, take_paired_rows
from lsde.plot.inputs import (
    MOST_DRAWN_ROWS,
    Frame,
    color_limits,
    embedder_of,
    embedding_of,
    first_two_coordinates,
)
from lsde.plot.labels import GREY, Classes, are_labels, as_quantity, label_texts
from lsde.runtime.arrays import Array

# Besides HTML, plotly reads %{...} in a template, and TeX between dollar signs.
_ESCAPES = str.maketrans({"$": "&#36;", "%": "&#37;"})

# The side, in pixels, of the square that the dots would fill if they were packed in a grid. Dots
# shrink as the rows grow, so that a map of many is not one blot.
_PACKED_SIDE = 600
# The least diameter of a dot, in pixels, at which it still shows.
_LEAST_DOT_SIZE = 2.5
# The diameter of a dot among few rows, in pixels.
_FULL_DOT_SIZE = 9


class _Trace(NamedTuple):
    """Some dots that plotly draws, and hides, together."""

    name: str | None  # in the legend, or None for no entry
    positions: Array  # of its rows, among those that are drawn
    marker: dict[str, Any]


def interactive(model: Any, color: Any = None, hover: Any = None) -> go.Figure:
    """Return a plotly figure of the first two coordinates of a map.

    Past 200,000 rows a sample is drawn, and the figure says so.

    Parameters
    ----------
    model : fitted estimator, or array-like of shape (n_samples, n_components)
        The map.
    color : array-like of shape (n_samples,), default=None
        Labels or a quantity, which are told apart as in ``embedding``. A click on the legend hides
        a class.
    hover : data frame, dictionary of columns or one column, default=None
        The values to show when the pointer is over a row. By default that is the row's number, or
        its key in a stream.

    Returns
    -------
    plotly.graph_objects.Figure
        The figure. Its ``write_html(path)`` saves one file that opens with no network.
    """
    if hover is None and hasattr(embedder_of(model), "ids_"):
        hover = {"id": embedder_of(model).ids_}
    hover_columns = _hover_columns(hover)

    # Take the same rows of the map, of each hover column and, last, of the colours.
    inputs = [embedding_of(model), *hover_columns.values()]
    if color is not None:
        inputs.append(color)
    inputs = as_paired_arrays(*inputs)
    n_samples = count_rows(inputs[0])
    row_numbers = draw_row_numbers(n_samples, MOST_DRAWN_ROWS)
    coordinates, *values = take_paired_rows(row_numbers, *inputs)
    points = first_two_coordinates(coordinates)
    color_values = None if color is None else values.pop()
    hover_values = dict(zip(hover_columns, values)) if hover_columns else {"row": row_numbers}

    figure = go.Figure()
    color_title = _escape(getattr(color, "name", None) or "")
    _add_dots(figure, points, _traces(color_values, len(points), color_title), hover_values)
    frame = Frame.around(points)
    _show_frame(figure, frame)

    notes = []
    if len(row_numbers) < n_samples:
        notes.append(f"a sample of {len(row_numbers):,} of the {n_samples:,} rows")
    if len(frame.marks):
        notes.append(frame.note)
    return figure.update_layout(
        template="plotly_white",
        title={"text": "; ".join(notes), "font": {"size": 12}},
        legend={"title": {"text": color_title}, "itemsizing": "constant"},
        margin={"l": 10, "r": 10, "t": 40, "b": 10},
    )


def _hover_columns(hover: Any) -> dict[Any, Any]:
    """Return the columns of the hover text by their names. Those on Dask stay there."""
    if hover is None:
        return {}
    if isinstance(hover, dict):
        return hover
    if not is_dask_table(hover) and hasattr(hover, "to_pandas"):  # polars or Arrow
        hover = as_table(hover)
    if hasattr(hover, "columns"):
        return {name: hover[name] for name in hover.columns}
    if np.ndim(hover) != 1:
        raise ValueError(
            f"hover has shape {np.shape(hover)}. Pass a data frame, a dictionary of columns, or "
            "one value for each row."
        )
    name = getattr(hover, "name", None) or "value"
    return {name: hover}


def _add_dots(
    figure: go.Figure, points: Array, traces: list[_Trace], hover_values: dict[Any, Any]
) -> None:
    """Draw the traces at these (n, 2) points, with a line of hover text for each named column."""
    hover_texts = np.column_stack([_hover_texts(column) for column in hover_values.values()])
    hover_template = "<br>".join(
        f"{_escape(name)}: %{{customdata[{i}]}}" for i, name in enumerate(hover_values)
    )
    dot_size = float(np.clip(_PACKED_SIDE / np.sqrt(len(points)), _LEAST_DOT_SIZE, _FULL_DOT_SIZE))
    for trace in traces:
        x, y = points[trace.positions].T
        figure.add_scattergl(
            x=x,
            y=y,
            name=trace.name or "",
            showlegend=trace.name is not None,
            mode="markers",
            marker=trace.marker | {"size": dot_size},
            customdata=hover_texts[trace.positions],
            hovertemplate=hover_template,
        )


def _show_frame(figure: go.Figure, frame: Frame) -> None:
    """Limit the view to the frame, with one scale on both axes, and mark the rows outside it."""
    if len(frame.marks):
        x, y = frame.marks.T
        cross = {"symbol": "x", "color": "#333"}
        figure.add_scatter(
            x=x, y=y, mode="markers", marker=cross, showlegend=False, hoverinfo="skip"
        )
    figure.update_xaxes(range=[frame.low[0], frame.high[0]], visible=False)
    figure.update_yaxes(range=[frame.low[1], frame.high[1]], visible=False, scaleanchor="x")


def _traces(color_values: Any, n_rows: int, color_title: str) -> list[_Trace]:
    """Split the rows that are drawn into traces, by their colour values if they have any."""
    if color_values is None:
        return [_Trace(None, np.arange(n_rows), {})]
    if np.ndim(color_values) != 1:
        raise ValueError(f"color has shape {np.shape(color_values)}. Pass one value for each row.")
    if are_labels(color_values):
        return _traces_of_classes(Classes.of(color_values))
    return _traces_of_quantity(as_quantity(color_values), color_title)


def _traces_of_quantity(values: Array, title: str) -> list[_Trace]:
    """Return a grey trace for any missing values, and one with a colour bar for the others."""
    traces = []
    is_missing = np.isnan(values)
    if is_missing.any():
        traces.append(_Trace(None, np.flatnonzero(is_missing), {"color": _css_color(GREY)}))
    known = np.flatnonzero(~is_missing)
    low, high = color_limits(values)
    marker = {
        "color": values[known],
        "cmin": low,
        "cmax": high,
        "colorscale": "Viridis",
        "colorbar": {"title": {"text": title}},
    }
    traces.append(_Trace(None, known, marker))
    return traces


def _traces_of_classes(classes: Classes) -> list[_Trace]:
    """Return a trace for any unlabelled rows, one for each listed class, and one for the rest."""
    codes = classes.codes
    listed = classes.listed
    palette = [_css_color(color) for color in classes.colors]
    traces = []

    unlabelled = np.flatnonzero(codes < 0)
    if len(unlabelled):
        traces.append(_Trace(classes.name_for_missing, unlabelled, {"color": _css_color(GREY)}))

    for code in listed:
        name = _escape(classes.names[code]) or " "  # plotly would number a trace with no name
        traces.append(_Trace(name, np.flatnonzero(codes == code), {"color": palette[code]}))

    unlisted = np.flatnonzero((codes >= 0) & ~np.isin(codes, listed))
    if len(unlisted):
        name = f"{len(classes.names) - len(listed):,} more"
        traces.append(_Trace(name, unlisted, {"color": np.array(palette)[codes[unlisted]]}))
    return traces


def _hover_texts(column: Any) -> Array:
    """Return each value of a column as escaped text. Each distinct one is formatted only once."""
    codes, distinct = pd.factorize(pd.Series(column))
    if distinct.dtype.kind == "f":
        texts = [f"{value:.0f}" if value.is_integer() else f"{value:.6g}" for value in distinct]
    else:
        texts = [_escape(name) for name in label_texts(distinct)]
    return np.array([*texts, "missing"], object)[codes]  # a missing value has the code -1


def _escape(text: Any) -> str:
    """Return text that plotly will show as it is written, and not read as markup."""
    return html.escape(str(text), quote=False).translate(_ESCAPES)


def _css_color(rgb: Any) -> str:
    """Return red, green and blue from 0 to 1 in the form "#rrggbb"."""
    return "#" + bytes(round(255 * channel) for channel in rgb).hex()
