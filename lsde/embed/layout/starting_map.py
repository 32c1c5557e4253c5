"""Check the starting map that a user passes as ``init``, and align a fitted map with it.

A *start* has a row for each row of the input, in any units. A new row is NaN in every column.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_array

from lsde.data.conversion import LARGEST_VALUE, as_floats
from lsde.embed.alignment import align
from lsde.place.fitted_map import FittedMap
from lsde.place.procrustes import relative_error
from lsde.runtime.arrays import Array

# The Procrustes error, in RMS radii of the start, within which a map at true scale has the start's
# shape. It is the error that ``init`` promises. Past it, the rows are laid out from the start.
_SAME_SHAPE_ERROR = 0.2


def checked_start(init: Any, n: int, width: int | None) -> Array:
    """Return ``init`` as a start of n rows and ``width`` columns, or of any number if that is None.

    A row that has any missing value becomes NaN throughout.
    """
    if isinstance(init, str):
        raise ValueError(f"init must be None or a map of the rows, not {init!r}. Pass an array.")
    start = check_array(
        as_floats(init), dtype=np.float64, ensure_all_finite="allow-nan", input_name="init"
    )
    columns = width or start.shape[1]
    if start.shape != (n, columns):
        raise ValueError(
            f"init has shape {start.shape}, but the map will have {n:,} rows and "
            f"{columns} columns. Give each new row a row of NaN."
        )
    is_known = ~np.isnan(start).any(axis=1)
    if np.abs(start[is_known]).max(initial=0) > LARGEST_VALUE:
        raise ValueError(f"init holds values past the limit of {LARGEST_VALUE:g}. Rescale it.")
    if not is_known.any() or not np.ptp(start[is_known], axis=0).any():
        raise ValueError("init gives no two rows different places. Pass a map, or None.")
    return np.where(is_known[:, None], start, np.nan)


def at_unit_size(coordinates: Array) -> Array:
    """Return a map scaled to a size of about 1, so that its squares stay in range.

    The factor is a power of two, which changes no digit.
    """
    return np.ldexp(coordinates, -_binary_exponent(coordinates))


def resembles_start(start: Array | None, fitted: FittedMap) -> bool:
    """Return whether the fitted map has the shape of the start, or True if there is no start."""
    if start is None:
        return True
    _, target, shown = _common_rows(at_unit_size(start), fitted)
    return relative_error(shown, target) <= _SAME_SHAPE_ERROR


def align_to_start(start: Array, fitted: FittedMap) -> FittedMap:
    """Return the fitted map, turned and shifted to lie on the start.

    A layout also takes the start's size. A map at true scale keeps its own.
    """
    known, target, shown = _common_rows(at_unit_size(start), fitted)
    exponent = _binary_exponent(start)  # which takes the target back to the start's units
    target_centre = target.mean(axis=0)
    target_radius = np.linalg.norm(target.std(axis=0))
    shown_radius = np.linalg.norm(shown.std(axis=0))
    scale = 1.0
    if fitted.laid_out and target_radius and shown_radius:
        scale = float(np.ldexp(target_radius / shown_radius, exponent))
    aligned = scale * align(
        fitted.extension.coordinates, fitted.width, known, target - target_centre
    )
    aligned[:, : fitted.width] += np.ldexp(target_centre, exponent)
    return replace(fitted, extension=replace(fitted.extension, coordinates=aligned, scale=scale))


def known_positions(start: Array, rows: Array) -> Array:
    """Return the positions in ``rows``, which are input row numbers, of those that the start has.

    Refuse a start that has fewer than two of them.
    """
    known = np.flatnonzero(~np.isnan(start[rows, 0]))
    if len(known) < 2:
        raise ValueError(
            "init places fewer than two of the rows that the map rests on. Give places to more of "
            "the rows, or pass None."
        )
    return known


def _binary_exponent(coordinates: Array) -> int:
    """Return the exponent of the least power of two that exceeds every coordinate in size."""
    return int(np.frexp(np.nanmax(np.abs(coordinates)))[1])


def _common_rows(start: Array, fitted: FittedMap) -> tuple[Array, Array, Array]:
    """Find the rows that both maps have.

    Return their positions in ``fitted.rows``, their coordinates in the start, and those in the
    fitted map.
    """
    known = known_positions(start, fitted.rows)
    return known, start[fitted.rows[known]], fitted.shown[known]
