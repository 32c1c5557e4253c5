"""Draw the anchors that lay too far off to be solved for."""

from dataclasses import replace

import numpy as np

from lsde.data.points import Points
from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Array


def with_strays(fitted: FittedMap, points: Points, rows: Array) -> FittedMap:
    """Each lies beyond the rim of the map by its distance to the data."""
    extension = fitted.extension
    outward = extension.place(points.rows)[:, : fitted.width] - fitted.shown.mean(axis=0)
    outward[~outward.any(axis=1), 0] = 1
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    rim = extension.coordinates[(fitted.shown @ outward.T).argmax(axis=0)]
    rim[:, : fitted.width] += outward * extension.points.nearest(points.rows, 1)[1]
    rows = np.append(fitted.rows, rows)
    order = np.argsort(rows)
    points = extension.points.join(points).take(order)
    coordinates = np.vstack([extension.coordinates, rim])[order]
    extension = replace(extension, points=points, coordinates=coordinates)
    return replace(fitted, extension=extension, rows=rows[order])
