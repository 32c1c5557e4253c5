"""Labels as class numbers, with the weight that they have."""

from typing import Any, NamedTuple

import numpy as np

from lsde.runtime.arrays import Array

_FIRMEST = 0.999  # a weight of 1 would put the classes infinitely far apart
_MISSING_TEXT = "", "-1", "-1.0", "nan", "<NA>"  # what a missing label becomes in a column of text
_FEW = 10  # classes, which may have a row each


class Classes(NamedTuple):
    """The classes that ``y`` names."""

    numbers: Array  # of each row, from 0, or -1 for none; numeric labels keep their order
    declared: bool  # whether y is of a categorical type, and so surely no quantity


class Labels(NamedTuple):
    classes: Array  # -1 for none
    weight: float

    def take(self, rows: Array) -> "Labels":
        return self._replace(classes=self.classes[rows])

    @property
    def stretch(self) -> float:
        """The factor on a distance between two classes."""
        return float(self.stretch_at(np.array(1.0)))

    def stretch_at(self, sureness: Array) -> Array:
        """The factor for pairs of rows that are only so sure, from 0 to 1, to differ in class."""
        return (1 - sureness * min(self.weight, _FIRMEST)) ** -2


def class_numbers(y: Any, n: int) -> Classes:
    """Number the classes of n labels in memory. Refuse labels that cannot be a set of classes."""
    import pandas as pd

    if isinstance(y, Classes):
        return y
    if y is None:
        raise ValueError("label_weight is above 0, but y is None. Pass labels, or leave it at 0.")
    if getattr(y, "shape", ()) == (n, 1) and hasattr(y, "columns"):
        y = y[y.columns[0]]
    kind = getattr(y, "dtype", np.dtype(object))
    declared = str(kind).lower().startswith(("categor", "enum"))  # in pandas or polars
    values = np.asarray(y, None if isinstance(kind, np.dtype) and kind.kind in "biuf" else object)
    if values.shape not in ((n,), (n, 1)):
        raise ValueError(f"y has shape {values.shape}. Pass one label for each of the {n:,} rows.")
    shown = ~np.ma.getmaskarray(y).ravel() if np.ma.isMaskedArray(y) else np.ones(n, bool)
    codes, labels = pd.factorize(values.ravel()[shown])
    named = np.flatnonzero(~_mean_no_label(labels, kind))
    if all(isinstance(label, int | float | np.number) for label in labels[named]):
        named = named[np.argsort(labels[named])]
    _refuse_no_classes(labels[named], n, declared)
    number = np.full(len(labels) + 1, -1)  # the last is for the code of None and NaN, which is -1
    number[named] = np.arange(len(named))
    numbers = np.full(n, -1)
    numbers[shown] = number[codes]
    return Classes(numbers, declared)


def refuse_another_index(X: Any, values: Any, name: str) -> None:
    """Refuse pandas values whose index is that of the frame X, but in another order.

    Whether they are meant to go by position or by index cannot be told.
    """
    if not (hasattr(X, "iat") and hasattr(values, "iat")) or X.index.equals(values.index):
        return
    if X.index.isin(values.index).all() and values.index.isin(X.index).all():
        raise ValueError(
            f"{name} has the index of X in another order. Pass {name}.loc[X.index] to pair the "
            f"rows by index, or {name}.to_numpy() to pair them by position."
        )


def _mean_no_label(labels: Array, kind: Any) -> Array:
    """The mask of the distinct labels that stand for none: -1, in whatever form it survives."""
    markers: list[Any] = [-1]
    if getattr(kind, "kind", "") == "u":  # -1 wraps round, unless the classes run that far
        greatest = 256**kind.itemsize - 1
        markers += [] if greatest - 1 in labels.tolist() else [greatest]

    def is_missing(label: Any) -> bool:
        label = label.decode("latin-1") if isinstance(label, bytes) else label
        return label.strip() in _MISSING_TEXT if isinstance(label, str) else label in markers

    return np.array([is_missing(label) for label in labels.tolist()], bool)


def _refuse_no_classes(labels: Array, n: int, declared: bool) -> None:
    if len(labels) < 2:
        found = f"only the class {labels.tolist()[0]!r}" if len(labels) else "no class"
        raise ValueError(
            f"y has {found}, as -1, NaN, None and empty text mark unlabelled rows, so there is "
            "nothing to draw apart. If -1 is a class, renumber it, as y > 0 does for labels of -1 "
            "and +1. Otherwise label two classes or more, or set label_weight=0."
        )
    fractions = (isinstance(label, float | np.floating) and label % 1 for label in labels.tolist())
    if not declared and any(fractions):
        raise ValueError("y holds fractions, but labels are classes. Bin it, as pandas.qcut does.")
    if len(labels) > max(_FEW, n // 2):
        raise ValueError(
            f"y has {len(labels):,} different values in {n:,} rows, so it holds ids or a quantity "
            "rather than classes. Group it, as pandas.qcut does, or set label_weight=0."
        )
