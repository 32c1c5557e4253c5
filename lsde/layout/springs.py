"""The terms of the layout that act between neighbours: their attraction, and their lengths."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lsde.arrays import Array, offsets
from lsde.compiler import compiled, inlined
from lsde.fitting.settings import ATTRACTED
from lsde.graph.neighbors import Neighbors
from lsde.quality import NEAREST

SOFTNESS = 0.15  # of w, added to each squared length so that no force flips as two rows pass
_UNITS = 0.05, 20  # the range of a row's unit, relative to the median


class Springs(NamedTuple):
    """Each row's springs, to its neighbours and from those that have it for one."""

    starts: Array
    ends: Array
    affinity: Array  # P, which sums to the number of rows
    weight: Array  # in the distortion, or 0 past the ten nearest
    length: Array
    units: Array  # of each row: its mean distance to those ten. Their median is 1
    scale: float  # that median, in the data

    @classmethod
    def between(cls, near: Neighbors) -> "Springs":
        indices, distances = near.first(ATTRACTED)
        (n, k), present = indices.shape, np.isfinite(distances)
        by_rank = present * np.arange(1, k + 1) ** -0.5
        lengths = np.where(present & (np.arange(k) < NEAREST), distances, 0)
        units = near.spacing(NEAREST)
        scale = float(np.median(units))
        lengths, units = lengths / scale, units / scale
        # One very far row must not be all that the distortion sees.
        lengths *= np.minimum(1, _UNITS[1] / units)[:, None]
        units = units.clip(*_UNITS).astype(np.float32)

        def matrix(values: Array) -> sparse.csr_array:
            entries = values[present], indices[present], offsets(present.sum(axis=1))
            return sparse.csr_array(entries, (n, n), np.float32)

        P, rods = matrix(by_rank / by_rank.sum(axis=1, keepdims=True) / 2), matrix(lengths)
        # The sum of a real and an imaginary matrix keeps both on one pattern.
        both = (P + P.T + 1j * rods.maximum(rods.T)).astype(np.complex64)
        affinity, length = both.data.real.copy(), both.data.imag.copy()
        product = units.repeat(np.diff(both.indptr)) * units[both.indices]
        weight = (length > 0) / np.sqrt(product)
        ends = both.indices.astype(np.uint32)
        return cls(both.indptr.astype(np.int64), ends, affinity, weight, length, units, scale)

    def parts(self) -> Array:
        """Labels of the groups of rows that no spring joins to the others."""
        pattern = self.affinity, self.ends.view(np.int32), self.starts
        return csgraph.connected_components(sparse.csr_array(pattern), connection="strong")[1]

    def per_row(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts[:-1])


@inlined
def _pull_on(i: int, width: int, Y: Array, springs: Springs, sums: Array) -> None:
    starts, ends, affinity, weight, length, units, _ = springs
    half, ff, fd = np.float32(0.5), np.float32(0), np.float32(0)
    for c in range(3 * width):
        sums[i, c] = 0
    for e in range(starts[i], starts[i + 1]):
        j, squared = ends[e], np.float32(0)
        for c in range(width):
            squared += (Y[i, c] - Y[j, c]) ** 2
        w = half * (units[i] ** 2 + units[j] ** 2)
        mapped = np.sqrt(squared + np.float32(SOFTNESS) * w)
        draw, hold = affinity[e] / (w + squared), weight[e] * length[e] / mapped
        ff += weight[e] * mapped**2
        fd += weight[e] * mapped * length[e]
        for c in range(width):
            offset = Y[i, c] - Y[j, c]
            sums[i, c] += draw * offset
            sums[i, width + c] += weight[e] * offset
            sums[i, 2 * width + c] += hold * offset
    sums[i, 3 * width], sums[i, 3 * width + 1] = ff, fd


@compiled
def pull(first: int, last: int, Y: Array, springs: Springs, sums: Array) -> None:
    """Each row's sums over its springs, of length f on the map, d in the data and weight v.

    They are the offsets times P / (w + f^2), times v and times v d / f; then v f^2 and v f d.
    """
    for i in range(first, last):
        if Y.shape[1] == 2:  # loops of a known length are unrolled
            _pull_on(i, 2, Y, springs, sums)
        else:
            _pull_on(i, Y.shape[1], Y, springs, sums)
