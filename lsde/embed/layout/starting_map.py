"""A map that the user gives to start from: its checks, and its frame."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_array

from lsde.data.conversion import LARGEST, as_floats
from lsde.embed.alignment import align
from lsde.place.fitted_map import FittedMap
from lsde.place.procrustes import relative_error
from lsde.runtime.arrays import Array

_NEAR = 0.2  # the error from a starting map, within which a map at true scale will do


def checked_start(init: Any, n: int, width: int | None) -> Array:
    """The start as an array, with NaN all along a row that has any missing value."""
    if isinstance(init, str):
        raise ValueError(f"init must be None or a map of the rows, not {init!r}. Pass an array.")
    start = check_array(
        as_floats(init), dtype=np.float64, ensure_all_finite="allow-nan", input_name="init"
    )
    if start.shape != (n, width or start.shape[1]):
        raise ValueError(
            f"init has shape {start.shape}, but the map will have {n:,} rows and "
            f"{width or start.shape[1]} columns. Give each new row a row of NaN."
        )
    known = ~np.isnan(start).any(axis=1)
    if np.abs(start[known]).max(initial=0) > LARGEST:
        raise ValueError(f"init holds values past the limit of {LARGEST:g}. Rescale it.")
    if not known.any() or not np.ptp(start[known], axis=0).any():
        raise ValueError("init gives no two rows different places. Pass a map, or None.")
    return np.where(known[:, None], start, np.nan)


def at_unit_size(places: Array) -> Array:
    """Scale a map by a power of two, which changes no digit, so that it can be squared."""
    return np.ldexp(places, -_exponent(places))


def is_near(start: Array | None, fitted: FittedMap) -> bool:
    """Whether the map has the shape of the start, if there is one."""
    if start is None:
        return True
    _, target, shown = _common(at_unit_size(start), fitted)
    return relative_error(shown, target) <= _NEAR


def turned_to(start: Array, fitted: FittedMap) -> FittedMap:
    """The map in the frame of the start. One at true scale keeps its size."""
    known, target, shown = _common(at_unit_size(start), fitted)
    centre, exponent = target.mean(axis=0), _exponent(start)
    sizes = [np.linalg.norm(Y.std(axis=0)) for Y in (target, shown)]
    scale = 1.0
    if fitted.laid_out and all(sizes):
        scale = float(np.ldexp(sizes[0] / sizes[1], exponent))
    turned = scale * align(fitted.extension.coordinates, fitted.width, known, target - centre)
    turned[:, : fitted.width] += np.ldexp(centre, exponent)
    return replace(fitted, extension=replace(fitted.extension, coordinates=turned, scale=scale))


def placed_in(start: Array, rows: Array) -> Array:
    """The places among these rows of those that the start has."""
    if len(known := np.flatnonzero(~np.isnan(start[rows, 0]))) < 2:
        raise ValueError(
            "init places fewer than two of the rows that the map rests on. Give places to more of "
            "the rows, or pass None."
        )
    return known


def _exponent(places: Array) -> int:
    return int(np.frexp(np.nanmax(np.abs(places)))[1])


def _common(start: Array, fitted: FittedMap) -> tuple[Array, Array, Array]:
    known = placed_in(start, fitted.rows)
    return known, start[fitted.rows[known]], fitted.shown[known]
