"""Labels as class numbers, with the weight that they have."""

from typing import Any, NamedTuple

import numpy as np

from lsde.runtime.arrays import Array

_FIRMEST = 0.999  # a weight of 1 would put the classes infinitely far apart


class Labels(NamedTuple):
    classes: Array  # -1 for none
    weight: float

    def take(self, rows: Array) -> "Labels":
        return self._replace(classes=self.classes[rows])

    @property
    def stretch(self) -> float:
        """Of a distance between two classes."""
        return (1 - min(self.weight, _FIRMEST)) ** -2


def class_numbers(y: Any, n: int) -> Array:
    """From 0 in order of first appearance, or -1 for a row that is labelled -1 or not at all."""
    import pandas as pd

    if y is None:
        raise ValueError("label_weight is above 0, but y is None. Pass labels, or leave it at 0.")
    y = y.compute() if hasattr(y, "compute") else y
    values = np.asarray(y, None if getattr(y, "dtype", np.dtype(object)).kind in "biu" else object)
    if values.shape not in ((n,), (n, 1)):
        raise ValueError(f"y has shape {values.shape}. Pass one label for each of the {n:,} rows.")
    numbers, classes = pd.factorize(values.ravel())
    numbers[np.ma.getmaskarray(y).ravel() if np.ma.is_masked(y) else []] = -1
    if any(isinstance(label, float | np.floating) and label % 1 for label in classes):
        raise ValueError("y holds fractions, but labels are classes. Bin it, as pandas.qcut does.")
    named = np.array([*(label != -1 for label in classes), False])
    return np.where(named, named.cumsum() - 1, -1)[numbers]
