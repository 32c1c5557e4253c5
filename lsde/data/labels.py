"""Read the labels ``y`` of a supervised layout as class numbers, in which -1 means unlabelled.

Labels act by stretching the distances between rows of different classes.
"""

from typing import Any, NamedTuple

import numpy as np

from lsde.runtime.arrays import Array

# A distance between two classes is multiplied by 1 / (1 - weight) to this power. The higher the
# power, the lower the weight at which a row's neighbours all come from its own class.
_STRETCH_POWER = 2
# A label weight counts as at most this, as 1 would put the classes infinitely far apart.
_GREATEST_WEIGHT = 0.999

# Labels are taken for ids or a quantity if their classes have fewer rows than this on average ...
_FEWEST_ROWS_PER_CLASS = 2
# ... unless there are at most this many classes, which a small input may have with a row each.
_FEW_CLASSES = 10

# What a missing label becomes in a column of text.
_MISSING_TEXT = "", "-1", "-1.0", "nan", "<NA>"


class Classes(NamedTuple):
    """The classes that ``y`` names."""

    numbers: Array  # each row's class, from 0, or -1 for none; numeric labels keep their order
    declared: bool  # whether y has a categorical type, and so is surely no quantity


class Labels(NamedTuple):
    """The classes of some rows, and how strongly a layout is to draw them apart."""

    classes: Array  # each row's class, from 0, or -1 for none
    weight: float  # the parameter ``label_weight``, from 0 to 1

    def take(self, rows: Array) -> "Labels":
        """Return the labels of the rows at these positions."""
        return self._replace(classes=self.classes[rows])

    @property
    def stretch(self) -> float:
        """The factor on the distance between two rows that are labelled with different classes."""
        return float(self.stretch_at(np.array(1.0)))

    def stretch_at(self, sureness: Array) -> Array:
        """Return the factor on the distance for pairs of rows that may differ in class.

        ``sureness`` says how certain that is for each pair, from 0 to 1.
        """
        weight = min(self.weight, _GREATEST_WEIGHT)
        return (1 - sureness * weight) ** -_STRETCH_POWER


def class_numbers(y: Any, n: int) -> Classes:
    """Number the classes of n labels in memory. Refuse labels that cannot be a set of classes.

    A row is unlabelled if its label is -1, NaN, None, empty text or masked.
    """
    import pandas as pd

    if isinstance(y, Classes):
        return y
    if y is None:
        raise ValueError("label_weight is above 0, but y is None. Pass labels, or leave it at 0.")
    if getattr(y, "shape", ()) == (n, 1) and hasattr(y, "columns"):
        y = y[y.columns[0]]
    dtype = getattr(y, "dtype", np.dtype(object))
    declared = str(dtype).lower().startswith(("categor", "enum"))  # in pandas or polars
    values = _as_flat_array(y, dtype, n)
    unmasked = ~np.ma.getmaskarray(y).ravel() if np.ma.isMaskedArray(y) else np.ones(n, bool)

    levels, distinct = pd.factorize(values[unmasked])
    class_levels = np.flatnonzero(~_find_missing_markers(distinct, dtype))
    if all(isinstance(label, int | float | np.number) for label in distinct[class_levels]):
        class_levels = class_levels[np.argsort(distinct[class_levels])]
    _refuse_unless_classes(distinct[class_levels], n, declared)

    # None and NaN have the level -1, and so read the extra entry at the end.
    class_of_level = np.full(len(distinct) + 1, -1)
    class_of_level[class_levels] = np.arange(len(class_levels))
    numbers = np.full(n, -1)
    numbers[unmasked] = class_of_level[levels]
    return Classes(numbers, declared)


def refuse_another_index(X: Any, values: Any, name: str) -> None:
    """Refuse pandas values, called ``name``, that have the index of the frame X in another order.

    It cannot be told whether they are meant to be paired by position or by index.
    """
    both_are_pandas = hasattr(X, "iat") and hasattr(values, "iat")
    if not both_are_pandas or X.index.equals(values.index):
        return
    if X.index.isin(values.index).all() and values.index.isin(X.index).all():
        raise ValueError(
            f"{name} has the index of X in another order. Pass {name}.loc[X.index] to pair the "
            f"rows by index, or {name}.to_numpy() to pair them by position."
        )


def _as_flat_array(y: Any, dtype: Any, n: int) -> Array:
    """Return the n labels as a vector: of numbers if y's ``dtype`` is numeric, else of objects."""
    is_numeric = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
    values = np.asarray(y, None if is_numeric else object)
    if values.shape not in ((n,), (n, 1)):
        raise ValueError(f"y has shape {values.shape}. Pass one label for each of the {n:,} rows.")
    return values.ravel()


def _find_missing_markers(distinct: Array, dtype: Any) -> Array:
    """Return the mask of the distinct labels that mean "unlabelled", in whatever form y took."""
    labels = distinct.tolist()
    markers = [-1]
    if getattr(dtype, "kind", "") == "u":
        # In an unsigned type, -1 wraps round to the greatest value. That is a true class only if
        # the classes run up to it.
        greatest = 256**dtype.itemsize - 1
        if greatest - 1 not in labels:
            markers.append(greatest)

    def is_marker(label: Any) -> bool:
        if isinstance(label, bytes):
            label = label.decode("latin-1")
        if isinstance(label, str):
            return label.strip() in _MISSING_TEXT
        return label in markers

    return np.array([is_marker(label) for label in labels], bool)


def _refuse_unless_classes(distinct: Array, n: int, declared: bool) -> None:
    """Raise if the distinct labels of n rows are too few, or look like a quantity or like ids."""
    labels = distinct.tolist()
    if len(labels) < 2:
        found = f"only the class {labels[0]!r}" if labels else "no class"
        raise ValueError(
            f"y has {found}, as -1, NaN, None and empty text mark unlabelled rows, so there is "
            "nothing to draw apart. If -1 is a class, renumber it, as y > 0 does for labels of -1 "
            "and +1. Otherwise label two classes or more, or set label_weight=0."
        )
    if not declared and any(map(_is_fraction, labels)):
        raise ValueError("y holds fractions, but labels are classes. Bin it, as pandas.qcut does.")
    if len(labels) > max(_FEW_CLASSES, n // _FEWEST_ROWS_PER_CLASS):
        raise ValueError(
            f"y has {len(labels):,} different values in {n:,} rows, so it holds ids or a quantity "
            "rather than classes. Group it, as pandas.qcut does, or set label_weight=0."
        )


def _is_fraction(label: Any) -> bool:
    return isinstance(label, float | np.floating) and bool(label % 1 != 0)
