"""A dense Cholesky factorisation in pieces short enough for Ctrl-C to come between them."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from lsde.runtime.arrays import Array, slices

_PANEL_COLUMNS = 1024


class Triangle:
    """The lower half of a symmetric matrix, as panels of columns that start at the diagonal.

    Any run of a panel's rows is contiguous, and BLAS works on its transpose in place.
    """

    def __init__(self, n: int, dtype: Any = np.float64) -> None:
        self.dtype, self.columns = dtype, slices(n, n if n < 2 * _PANEL_COLUMNS else _PANEL_COLUMNS)
        self.panels = [np.zeros((n - c.start, c.stop - c.start), dtype) for c in self.columns]

    @classmethod
    def of_sparse(cls, matrix: sparse.csc_array, constant: float = 0.0) -> Self:
        """With ``constant`` added to every entry."""
        triangle = cls(matrix.shape[0])
        for columns, panel in zip(triangle.columns, triangle.panels):
            matrix[columns.start :, columns].tocsr().toarray(out=panel)
            panel += constant
        return triangle

    def factor(self) -> bool:
        """Overwrite the matrix with its factor. False if it is not positive definite."""
        syrk, gemm, trsm = get_blas_funcs(("syrk", "gemm", "trsm"), dtype=self.dtype)
        potrf = get_lapack_funcs("potrf", dtype=self.dtype)
        for number, panel in enumerate(self.panels):
            width = panel.shape[1]
            head, tail = _halves(panel, width)
            for earlier in self.panels[:number]:
                beside, below = _halves(earlier[-len(panel) :], width)
                syrk(-1.0, beside, 1.0, head, trans=True, overwrite_c=True)
                if tail.size:
                    gemm(-1.0, beside, below, 1.0, tail, trans_a=True, overwrite_c=True)
            if potrf(head, clean=False, overwrite_a=True)[1]:
                return False
            if tail.size:
                trsm(1.0, head, tail, trans_a=True, overwrite_b=True)
        return True

    def solve(self, loads: Array) -> Array:
        """With the factored matrix, for a vector or for columns."""
        gemm = get_blas_funcs("gemm", dtype=self.dtype)
        trtrs = get_lapack_funcs("trtrs", dtype=self.dtype)
        z = np.array(loads.reshape(len(loads), -1), self.dtype)
        parts = [(c, *_halves(p, p.shape[1])) for c, p in zip(self.columns, self.panels)]
        for c, head, tail in parts:
            z[c] = trtrs(head, z[c], trans=1)[0]
            if tail.size:
                z[c.stop :] -= gemm(1.0, tail, z[c], trans_a=True)
        for c, head, tail in parts[::-1]:
            if tail.size:
                z[c] -= gemm(1.0, tail, z[c.stop :])
            z[c] = trtrs(head, z[c])[0]
        return z.reshape(loads.shape)


def _halves(rows: Array, count: int) -> tuple[Array, Array]:
    return rows[:count].T, rows[count:].T
