"""The dense solver's Newton matrix (A X A') * (A S^-1 A') + theta, for the incidence matrix A."""

from concurrent.futures import Executor

import numpy as np

from lsde.runtime.arrays import Array, slices
from lsde.sdp.cholesky import Triangle
from lsde.sdp.solvers.cone import JITTERS

_SINGLE_ABOVE = 1500  # edges; below this, refinement costs more than single precision saves
_BLOCK_ENTRIES = 60_000  # rows are assembled in blocks that stay in cache


class SchurComplement:
    """A large one is factored in single precision, at twice the speed, for as long as it can."""

    def __init__(self, edges: Array, pool: Executor, threads: int) -> None:
        self._edges, self._pool, self._threads = edges, pool, threads
        m = len(edges)
        self._matrix = Triangle(m, np.float32 if m > _SINGLE_ABOVE else np.float64)

    def factor(self, X: Array, S_inverse: Array, theta: Array) -> None:
        self._terms = X, S_inverse, theta
        for jitter in JITTERS:
            self._assemble(X, S_inverse)
            for columns, panel in zip(self._matrix.columns, self._matrix.panels):
                np.fill_diagonal(panel, panel.diagonal() * (1 + jitter) + theta[columns])
            if self._matrix.factor() or self.widen():
                return
        raise np.linalg.LinAlgError("the Schur complement is not positive definite")

    def widen(self) -> bool:
        """Factor again in double precision, and stay there. False if it already was."""
        if self._matrix.dtype == np.float64:
            return False
        self._matrix = Triangle(len(self._edges))
        self.factor(*self._terms)
        return True

    def solve(self, loads: Array) -> Array:
        return self._matrix.solve(loads)

    def _assemble(self, X: Array, S_inverse: Array) -> None:
        left, right = self._times_incidence(X), self._times_incidence(S_inverse)

        def fill(columns: slice, panel: Array, blocks: list[slice]) -> None:
            i, j = self._edges[columns.start :].T
            for rows in blocks:
                width = min(rows.stop, panel.shape[1])
                a, b, part = i[rows], j[rows], slice(columns.start, columns.start + width)
                first, second = left[a, part], right[a, part]
                first -= left[b, part]
                second -= right[b, part]
                np.multiply(first, second, out=panel[rows, :width])

        for columns, panel in zip(self._matrix.columns, self._matrix.panels):
            blocks = slices(len(panel), _BLOCK_ENTRIES // panel.shape[1] + 1)
            shares = [blocks[lane :: self._threads] for lane in range(self._threads)]
            others = [self._pool.submit(fill, columns, panel, share) for share in shares[1:]]
            fill(columns, panel, shares[0])
            for other in others:
                other.result()

    def _times_incidence(self, M: Array) -> Array:
        """M A', subtracted in double precision whatever the precision of the result."""
        (i, j), M = self._edges.T, np.pad(M, (0, 1))
        product = np.empty((len(M), len(i)), self._matrix.dtype)
        for rows in slices(len(M), _BLOCK_ENTRIES // len(i)):
            np.subtract(M[rows].take(i, axis=1), M[rows].take(j, axis=1), out=product[rows])
        return product
