"""A map to explore in a browser. Needs the ``interactive`` extra."""

import html
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lsde.data.containers import is_dask_table
from lsde.data.frames import as_table
from lsde.data.together import drawn, length, rows_at, with_lengths
from lsde.plot.inputs import DRAWN, Frame, color_limits, embedder_of, plane_of, shown_by
from lsde.plot.labels import GREY, Classes, are_labels, as_quantity, names_of
from lsde.runtime.arrays import Array

# plotly reads tags and entities in any text, %{...} in a template, and TeX between dollar signs.
_ESCAPES = str.maketrans({"$": "&#36;", "%": "&#37;"})


def interactive(model: Any, color: Any = None, hover: Any = None) -> go.Figure:
    """Return a plotly figure of the first two coordinates of a fitted model, or of an array.

    ``color`` is read as in ``embedding``, and a click on the legend hides a class. ``hover`` is a
    data frame, a dictionary of columns or one column, with a value for each row; by default the
    row's number, or its key in a stream. Past 200,000 rows a sample is drawn, and the figure says
    so. ``write_html(path)`` saves one file that opens with no network.
    """
    if hover is None and hasattr(embedder_of(model), "ids_"):
        hover = {"id": embedder_of(model).ids_}
    columns = _columns(hover)
    inputs = with_lengths(shown_by(model), *columns.values(), *[color] * (color is not None))
    n = length(inputs[0])
    rows = drawn(n, DRAWN)
    shown, *values = rows_at(rows, *inputs)
    points, colors = plane_of(shown), None if color is None else values.pop()
    details = dict(zip(columns, values)) or {"row": rows}
    cells = np.column_stack([_as_text(column) for column in details.values()])
    lines = (f"{_literal(name)}: %{{customdata[{i}]}}" for i, name in enumerate(details))
    style = {"mode": "markers", "hovertemplate": "<br>".join(lines)}
    size = float(np.clip(600 / np.sqrt(len(points)), 2.5, 9))

    figure, title = go.Figure(), _literal(getattr(color, "name", None) or "")
    for name, own, marker in _groups(colors, len(points), title):
        x, y = points[own].T
        trace = {"x": x, "y": y, "customdata": cells[own], "marker": marker | {"size": size}}
        figure.add_scattergl(name=name or "", showlegend=name is not None, **trace, **style)
    frame, notes = Frame.around(points), list[str]()
    if len(rows) < n:
        notes.append(f"a sample of {len(rows):,} of the {n:,} rows")
    if len(frame.marks):
        notes.append(frame.note)
        x, y = frame.marks.T
        marker = {"symbol": "x", "color": "#333"}
        figure.add_scatter(
            x=x, y=y, mode="markers", marker=marker, showlegend=False, hoverinfo="skip"
        )
    figure.update_xaxes(range=[frame.low[0], frame.high[0]], visible=False)
    figure.update_yaxes(range=[frame.low[1], frame.high[1]], visible=False, scaleanchor="x")
    return figure.update_layout(
        template="plotly_white",
        title={"text": "; ".join(notes), "font": {"size": 12}},
        legend={"title": {"text": title}, "itemsizing": "constant"},
        margin={"l": 10, "r": 10, "t": 40, "b": 10},
    )


def _columns(hover: Any) -> dict[Any, Any]:
    """Return the columns of the hover text by their names. Those on Dask stay there."""
    if hover is None or isinstance(hover, dict):
        return hover or {}
    if not is_dask_table(hover) and hasattr(hover, "to_pandas"):
        hover = as_table(hover)
    if hasattr(hover, "columns"):
        return {name: hover[name] for name in hover.columns}
    if np.ndim(hover) != 1:
        raise ValueError(
            f"hover has shape {np.shape(hover)}. Pass a data frame, a dictionary of columns, or "
            "one value for each row."
        )
    return {getattr(hover, "name", None) or "value": hover}


def _groups(colors: Any, n: int, title: str) -> list[tuple[str | None, Array, dict[str, Any]]]:
    """Split the rows into traces: each one's name in the legend, its rows and its marker."""
    grey = {"color": _css(GREY)}
    if colors is None:
        return [(None, np.arange(n), {})]
    if np.ndim(colors) != 1:
        raise ValueError(f"color has shape {np.shape(colors)}. Pass one value for each row.")
    if not are_labels(colors):
        values = as_quantity(colors)
        low, high = color_limits(values)
        missing, known = np.flatnonzero(np.isnan(values)), np.flatnonzero(~np.isnan(values))
        scale = {"color": values[known], "cmin": low, "cmax": high, "colorscale": "Viridis"}
        scale["colorbar"] = {"title": {"text": title}}
        return [(None, missing, grey)] * bool(len(missing)) + [(None, known, scale)]
    classes = Classes.of(colors)
    codes, palette = classes.codes, [*map(_css, classes.colors)]
    groups: list[tuple[str | None, Array, dict[str, Any]]] = []
    if len(missing := np.flatnonzero(codes < 0)):
        groups.append((classes.missing, missing, grey))
    for place in classes.listed:
        name = _literal(classes.names[place]) or " "  # plotly would number a trace with no name
        groups.append((name, np.flatnonzero(codes == place), {"color": palette[place]}))
    if len(rest := np.flatnonzero((codes >= 0) & ~np.isin(codes, classes.listed))):
        name = f"{len(classes.names) - len(classes.listed):,} more"
        groups.append((name, rest, {"color": np.array(palette)[codes[rest]]}))
    return groups


def _as_text(column: Any) -> Array:
    """Write each value as plotly must be given it. Each distinct one is written once."""
    codes, distinct = pd.factorize(pd.Series(column))
    if distinct.dtype.kind == "f":
        texts = [f"{value:.0f}" if value.is_integer() else f"{value:.6g}" for value in distinct]
    else:
        texts = [_literal(name) for name in names_of(distinct)]
    return np.array([*texts, "missing"], object)[codes]


def _literal(text: Any) -> str:
    return html.escape(str(text), quote=False).translate(_ESCAPES)


def _css(color: Any) -> str:
    return "#" + bytes(round(255 * part) for part in color).hex()
