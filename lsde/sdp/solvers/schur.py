"""The dense solver's Newton matrix (A X A') * (A S^-1 A') + theta, for the incidence matrix A."""

from concurrent.futures import Executor

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from lsde.arrays import Array, slices
from lsde.sdp.solvers.cone import JITTERS

_SINGLE_ABOVE = 1500  # edges; below this, refinement costs more than single precision saves
_BLOCK_ENTRIES = 60_000  # rows are assembled in blocks that stay in cache


class SchurComplement:
    """A large one is factored in single precision, at twice the speed, for as long as it can."""

    def __init__(self, edges: Array, pool: Executor, threads: int) -> None:
        self._edges, self._pool, self._threads = edges, pool, threads
        m = len(edges)
        self._matrix = np.zeros((m, m), np.float32 if m > _SINGLE_ABOVE else np.float64)

    def factor(self, X: Array, S_inverse: Array, theta: Array) -> None:
        self._terms = X, S_inverse, theta
        potrf = get_lapack_funcs("potrf", dtype=self._matrix.dtype)
        for jitter in JITTERS:
            self._assemble(X, S_inverse)
            np.fill_diagonal(self._matrix, self._matrix.diagonal() * (1 + jitter) + theta)
            if not potrf(self._matrix.T, lower=True, clean=False, overwrite_a=True)[1]:
                return
            if self.widen():
                return
        raise np.linalg.LinAlgError("the Schur complement is not positive definite")

    def widen(self) -> bool:
        """Factor again in double precision, and stay there. False if it already was."""
        if self._matrix.dtype == np.float64:
            return False
        self._matrix = np.zeros(self._matrix.shape)
        self.factor(*self._terms)
        return True

    def solve(self, loads: Array) -> Array:
        trsv = get_blas_funcs("trsv", dtype=self._matrix.dtype)
        return trsv(self._matrix.T, trsv(self._matrix.T, loads, lower=True), lower=True, trans=1)

    def _assemble(self, X: Array, S_inverse: Array) -> None:
        """Fill the upper triangle."""
        i, j = self._edges.T
        left, right = self._times_incidence(X), self._times_incidence(S_inverse)

        def fill(blocks: list[slice]) -> None:
            for rows in blocks:
                a, b, rest = i[rows], j[rows], slice(rows.start, None)
                first, second = left[a, rest], right[a, rest]
                first -= left[b, rest]
                second -= right[b, rest]
                np.multiply(first, second, out=self._matrix[rows, rest])

        blocks = slices(len(i), _BLOCK_ENTRIES // len(i) + 1)
        shares = [blocks[lane :: self._threads] for lane in range(self._threads)]
        others = [self._pool.submit(fill, share) for share in shares[1:]]
        fill(shares[0])
        for other in others:
            other.result()

    def _times_incidence(self, M: Array) -> Array:
        """M A', subtracted in double precision whatever the precision of the result."""
        (i, j), M = self._edges.T, np.pad(M, (0, 1))
        product = np.empty((len(M), len(i)), self._matrix.dtype)
        for rows in slices(len(M), _BLOCK_ENTRIES // len(i)):
            np.subtract(M[rows].take(i, axis=1), M[rows].take(j, axis=1), out=product[rows])
        return product
