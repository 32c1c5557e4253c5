"""Learned kernels K = Y Y', held as the operator Y."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from lsde.runtime.arrays import Array, slices, squared_edge_lengths


class Kernel(ABC):
    """A centred positive semidefinite matrix."""

    @abstractmethod
    def root(self) -> LinearOperator:
        """Y, with one row for each point."""

    def rounded_lengths(self, edges: Array) -> Array:
        """K_ii + K_jj - 2 K_ij as the dense matrix gives them, with its rounding."""
        root, (i, j) = self.root(), edges.T
        n = root.shape[0]
        diagonal, cross = np.empty(n), np.zeros(len(edges))
        for block in slices(n, 4_000_000 // n):
            columns = root @ (root.T @ np.eye(n, block.stop - block.start, -block.start))
            diagonal[block] = columns[block].diagonal()
            for row, column in ((i, j), (j, i)):
                here = (block.start <= column) & (column < block.stop)
                cross[here] += columns[row[here], column[here] - block.start]
        return diagonal[i] + diagonal[j] - cross


@dataclass(frozen=True)
class FactoredKernel(Kernel):
    coordinates: Array

    def root(self) -> LinearOperator:
        return aslinearoperator(self.coordinates)


@dataclass(frozen=True)
class TreeKernel(Kernel):
    """A walk down the patch tree: z = regression z + innovation e, with Y e = z[nodes].

    z holds the points and whatever else the walk hands down. Each entry depends only on later ones,
    so ``regression`` is strictly upper triangular.
    """

    regression: sparse.csr_array
    innovation: sparse.csr_array
    nodes: Array

    def root(self) -> LinearOperator:
        from lsde.sdp.substitution import substitute

        gather = self.innovation.T

        def down(noise: Array) -> Array:
            return substitute(self.regression, self.innovation @ noise, False)[self.nodes]

        def up(loads: Array) -> Array:
            padded = np.zeros((self.regression.shape[0], *loads.shape[1:]))
            padded[self.nodes] = loads
            return gather @ substitute(self.regression, padded, True)

        shape = len(self.nodes), self.innovation.shape[1]
        return LinearOperator(shape, down, up, matmat=down, rmatmat=up, dtype=float)


class Primal(NamedTuple):
    """A kernel, with the trace and squared edge lengths measured on it, in the problem's units."""

    kernel: Kernel
    trace: float
    lengths: Array

    @classmethod
    def from_coordinates(cls, points: Array, edges: Array) -> Self:
        points = points - points.mean(axis=0)
        return cls(
            FactoredKernel(points), float((points**2).sum()), squared_edge_lengths(points, edges)
        )

    @classmethod
    def from_gram(cls, gram: Array, edges: Array) -> Self:
        """Centre a Gram matrix and drop the negative eigenvalues that a solver leaves."""
        gram = gram - gram.mean(axis=0)
        values, vectors = np.linalg.eigh(gram - gram.mean(axis=1, keepdims=True))
        return cls.from_coordinates(vectors * np.sqrt(values.clip(0)), edges)
