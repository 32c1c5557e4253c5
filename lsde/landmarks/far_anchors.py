"""Anchors too far off to be solved for: a rod that dwarfs all the others stalls the solver."""

from dataclasses import replace

import numpy as np

from lsde.fitting.result import FittedMap
from lsde.fitting.skeleton import Anchors
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import Points
from lsde.graph.spreading import nearest_of
from lsde.graph.strays import without_strays
from lsde.numerics.arrays import Array


def within_reach(points: Points, near: Neighbors) -> Array:
    """All but the strays that lie farther from the others than those are across."""
    others = without_strays(points, near.first(NEIGHBORS), np.zeros(len(points)))
    if len(others) == len(points):
        return others
    across = nearest_of(points, others[:1], others)[1].max()
    return np.flatnonzero(nearest_of(points, others)[1] <= across)


def with_far_anchors(fitted: FittedMap, anchors: Anchors) -> FittedMap:
    """Each lies beyond the rim of the map by its distance to the data."""
    far = np.flatnonzero(~np.isin(anchors.rows, fitted.rows))
    extension, queries = fitted.extension, anchors.points.rows[far]
    centre = fitted.shown.mean(axis=0)
    outward = extension.place(queries)[:, : fitted.width] - centre
    outward[~outward.any(axis=1), 0] = 1
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    rim = extension.coordinates[(fitted.shown @ outward.T).argmax(axis=0)]
    rim[:, : fitted.width] += outward * extension.points.nearest(queries, 1)[1]
    coordinates = np.vstack([extension.coordinates, rim])
    coordinates = coordinates[np.argsort(np.append(fitted.rows, anchors.rows[far]))]
    extension = replace(extension, points=anchors.points, coordinates=coordinates)
    return replace(fitted, extension=extension, rows=anchors.rows)
