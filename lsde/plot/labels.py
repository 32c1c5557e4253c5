"""Tell labels from quantities, and give each label a colour that it keeps from plot to plot.

A clusterer such as HDBSCAN numbers its clusters from 0, and gives -1 to its *noise*, the rows that
are in no cluster. Noise is drawn grey, as are rows with no label. This module imports no plotting
library.
"""

import colorsys
import re
import sys
from typing import Any, NamedTuple

import numpy as np

from lsde.runtime.arrays import Array

# Integers with up to this many distinct values count as labels, and with more as a quantity. It is
# also the size of matplotlib's largest qualitative colour maps, such as "tab20".
MOST_INTEGER_LABELS = 20
# The most labels that a legend lists. A longer one would crowd the map out of the figure.
_MOST_LISTED_LABELS = 60
# Many integers are still a clusterer's numbers if the largest is below this many times their count.
# So a subset of the rows may lack half of the clusters, and the others keep their colours.
_CLUSTER_NUMBER_SPAN = 2

GREY = 0.75, 0.75, 0.75
# Tableau's colours and then their light shades, without the greys, which are for rows of no class.
_PALETTE = (
    "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 bcbd22 17becf "
    "aec7e8 ffbb78 98df8a ff9896 c5b0d5 c49c94 f7b6d2 dbdb8d 9edae5"
)
# Colours past the palette step round the hues by the golden ratio of a turn, so that those that
# follow each other lie far apart. They also take these lightnesses in turn, to part similar hues.
_HUE_STEP = 0.618034
_LIGHTNESSES = 0.3, 0.45, 0.6
_SATURATION = 0.75


class Classes(NamedTuple):
    """The distinct labels of some rows, in the order of a legend."""

    names: list[str]
    codes: Array  # each row's position in ``names``, or -1 if it has no label
    color_numbers: Array  # each name's position in the palette, or -1 for a clusterer's noise

    @classmethod
    def of(cls, labels: Any) -> "Classes":
        """Return the classes of one label for each row.

        They are in the order of a categorical's categories, or else sorted. Categories and a
        clusterer's numbers get the same colours whichever of them are present.
        """
        row_names = label_texts(labels)
        names = sorted(name for name in set(row_names) if name is not None)
        are_integers = all(re.fullmatch(r"-?\d+", name) for name in names)
        if are_integers:
            names.sort(key=float)

        categories = getattr(getattr(labels, "dtype", None), "categories", None)
        all_names = names if categories is None else label_texts(categories)
        position_of = {name: position for position, name in enumerate(all_names)}
        names.sort(key=position_of.__getitem__)

        color_numbers = [position_of[name] for name in names]
        if are_integers:
            integers = [int(name) for name in names]
            if _are_cluster_numbers(integers):
                color_numbers = integers

        code_of = {None: -1} | {name: code for code, name in enumerate(names)}
        codes = np.array([code_of[name] for name in row_names])
        return cls(names, codes, np.array(color_numbers, int))

    @property
    def colors(self) -> Array:
        """The red, green and blue of each name, as an (n_names, 3) array."""
        return np.array([_color(number) for number in self.color_numbers]).reshape(-1, 3)

    @property
    def name_for_missing(self) -> str:
        """The legend's name for the rows that have no label."""
        return "(missing)" if "missing" in self.names else "missing"

    @property
    def listed(self) -> Array:
        """The positions in ``names``, ascending, of the commonest that a legend has room for."""
        sizes = np.bincount(self.codes[self.codes >= 0], minlength=len(self.names))
        commonest_first = np.argsort(-sizes, kind="stable")
        return np.sort(commonest_first[:_MOST_LISTED_LABELS])


def are_labels(values: Any, may_be_integers: bool = True) -> bool:
    """Return whether values are labels, and not a quantity.

    Text, booleans and categoricals are labels. If ``may_be_integers``, so are a few distinct
    integers, and any number of them that run from -1 without a gap, as a clusterer's do.
    """
    dtype = values.dtype if hasattr(values, "dtype") else np.asarray(values).dtype
    if dtype.kind in "iu" and may_be_integers:
        distinct = sorted(int(name) for name in set(label_texts(values)) if name is not None)
        counts_from_noise = distinct == list(range(-1, len(distinct) - 1))
        return len(distinct) <= MOST_INTEGER_LABELS or counts_from_noise
    return dtype.kind in "OSTUb"  # objects and categoricals, three kinds of text, and booleans


def as_quantity(values: Any) -> Array:
    """Return numbers as floats, with NaN for those that are missing or masked."""
    if hasattr(values, "iloc"):
        return values.to_numpy(float, na_value=np.nan)
    return np.ma.filled(np.ma.asarray(values).astype(float), np.nan)


def label_texts(labels: Any) -> list[str | None]:
    """Return each label as text, or None if it is missing or masked."""
    values = np.asarray(labels, object)
    pandas = sys.modules.get("pandas")  # if it is not imported, no value can be its NA
    if pandas is not None:
        is_null = pandas.isna(values)
    else:
        is_null = [value is None or value != value for value in values]
    is_missing = np.logical_or(is_null, np.ma.getmask(labels))
    return [None if missing else _as_text(label) for label, missing in zip(values, is_missing)]


def _as_text(label: Any) -> str:
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def _are_cluster_numbers(numbers: list[int]) -> bool:
    """Return whether distinct integers, in a legend's order, look like a clusterer's labels.

    They must be small, and -1 is the only negative one allowed. It must be alone or followed by 0,
    since beside 1 it is a class of its own, as in the output of an outlier detector.
    """
    if not numbers:
        return False
    if numbers[-1] >= max(MOST_INTEGER_LABELS, _CLUSTER_NUMBER_SPAN * len(numbers)):
        return False
    return numbers[0] >= 0 or numbers[:2] in ([-1], [-1, 0])


def _color(number: int) -> tuple[float, ...]:
    """Return the red, green and blue at this position of an endless palette, or grey for -1."""
    palette = _PALETTE.split()
    if number < 0:
        return GREY
    if number < len(palette):
        return tuple(byte / 255 for byte in bytes.fromhex(palette[number]))
    hue = number * _HUE_STEP % 1
    lightness = _LIGHTNESSES[number % len(_LIGHTNESSES)]
    return colorsys.hls_to_rgb(hue, lightness, _SATURATION)
