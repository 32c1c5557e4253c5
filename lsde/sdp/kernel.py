"""Learned kernels K = Y Y', held as the operator Y."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator, splu

from lsde.arrays import Array


class Kernel(ABC):
    """A centred positive semidefinite matrix."""

    @abstractmethod
    def root(self) -> LinearOperator:
        """Y, with one row for each point."""


@dataclass(frozen=True)
class FactoredKernel(Kernel):
    coordinates: Array

    def root(self) -> LinearOperator:
        return aslinearoperator(self.coordinates)


@dataclass(frozen=True)
class TreeKernel(Kernel):
    """A walk down the patch tree: z = regression z + innovation e, with Y e = z[nodes].

    z holds the points and the subtrees' centroids, ordered so that ``regression`` is triangular.
    """

    regression: sparse.csc_array
    innovation: sparse.csr_array
    nodes: Array

    def root(self) -> LinearOperator:
        size = self.regression.shape[0]
        walk = splu(sparse.eye_array(size, format="csc") - self.regression, "NATURAL", 0.0)
        gather = self.innovation.T

        def down(noise: Array) -> Array:
            return walk.solve(self.innovation @ noise)[self.nodes]

        def up(loads: Array) -> Array:
            padded = np.zeros((size, *loads.shape[1:]))
            padded[self.nodes] = loads
            return gather @ walk.solve(padded, "T")

        shape = len(self.nodes), size
        return LinearOperator(shape, down, up, matmat=down, rmatmat=up, dtype=float)
