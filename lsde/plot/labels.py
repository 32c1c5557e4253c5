"""Tell labels from quantities, and give each label a colour that it keeps from plot to plot."""

import colorsys
import re
import sys
from typing import Any, NamedTuple

import numpy as np

from lsde.runtime.arrays import Array

MOST_INTEGERS = 20  # distinct ones that count as labels
MOST_LISTED = 60  # labels in a legend
GREY = 0.75, 0.75, 0.75
# Tableau's colours and then their light shades, without the greys, which are for rows of no class.
_PALETTE = (
    "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 bcbd22 17becf "
    "aec7e8 ffbb78 98df8a ff9896 c5b0d5 c49c94 f7b6d2 dbdb8d 9edae5"
)
_GOLDEN = 0.618034  # of a turn, so that hues that follow each other lie far apart


class Classes(NamedTuple):
    """The distinct labels of some rows, in the order of a legend."""

    names: list[str]
    codes: Array  # each row's place among the names, or -1 if it has no label
    slots: Array  # each name's place in a palette, or -1 for a clusterer's noise

    @classmethod
    def of(cls, labels: Any) -> "Classes":
        """A categorical's categories and small whole numbers keep their colours in any subset."""
        of_rows = names_of(labels)
        names = sorted(name for name in set(of_rows) if name is not None)
        known = getattr(getattr(labels, "dtype", None), "categories", None)
        are_integers = all(re.fullmatch(r"-?\d+", name) for name in names)
        if are_integers:
            names.sort(key=float)
        order = names if known is None else names_of(known)
        places = {name: place for place, name in enumerate(order)}
        names.sort(key=places.__getitem__)
        slots = np.array([places[name] for name in names], int)
        if are_integers and _are_clusters([*map(int, names)]):
            slots = np.array([*map(int, names)], int)
        numbers = {None: -1} | {name: number for number, name in enumerate(names)}
        return cls(names, np.array([numbers[name] for name in of_rows]), slots)

    @property
    def colors(self) -> Array:
        """The red, green and blue of each name."""
        return np.array([_color(slot) for slot in self.slots]).reshape(-1, 3)

    @property
    def missing(self) -> str:
        """What a legend calls the rows that have no label."""
        return "(missing)" if "missing" in self.names else "missing"

    @property
    def listed(self) -> Array:
        """The places of the names that a legend has room for: the commonest, in their order."""
        sizes = np.bincount(self.codes[self.codes >= 0], minlength=len(self.names))
        return np.sort(np.argsort(-sizes, kind="stable")[:MOST_LISTED])


def are_labels(values: Any, may_be_integers: bool = True) -> bool:
    """Whether these are text, booleans, categoricals, a few integers, or a clusterer's labels."""
    kind = (values if hasattr(values, "dtype") else np.asarray(values)).dtype.kind
    if kind not in "iu" or not may_be_integers:
        return kind in "OSTUb"
    distinct = sorted(int(name) for name in set(names_of(values)) if name is not None)
    return len(distinct) <= MOST_INTEGERS or distinct == [*range(-1, len(distinct) - 1)]


def as_quantity(values: Any) -> Array:
    """Return numbers as floats, with NaN for those that are missing."""
    if hasattr(values, "iloc"):
        return values.to_numpy(float, na_value=np.nan)
    return np.ma.filled(np.ma.asarray(values).astype(float), np.nan)


def names_of(labels: Any) -> list[str | None]:
    """Return each label as text, or None if it is missing."""
    values, pandas = np.asarray(labels, object), sys.modules.get("pandas")
    gaps = pandas.isna(values) if pandas else [value is None or value != value for value in values]
    missing = np.logical_or(gaps, np.ma.getmask(labels))
    return [
        None if gap else label.decode(errors="replace") if isinstance(label, bytes) else str(label)
        for label, gap in zip(values, missing)
    ]


def _are_clusters(numbers: list[int]) -> bool:
    """Whether ascending labels count from 0, after any noise. -1 beside 1 alone is a class."""
    if not numbers or numbers[-1] >= max(MOST_INTEGERS, 2 * len(numbers)):
        return False
    return numbers[0] >= 0 or numbers[:2] in ([-1], [-1, 0])


def _color(slot: int) -> tuple[float, ...]:
    palette = _PALETTE.split()
    if slot < 0:
        return GREY
    if slot < len(palette):
        return tuple(byte / 255 for byte in bytes.fromhex(palette[slot]))
    return colorsys.hls_to_rgb(slot * _GOLDEN % 1, (0.3, 0.45, 0.6)[slot % 3], 0.75)
