"""What a solver reports as it goes, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from lsde.runtime.arrays import Array
from lsde.sdp.certificate import Certificate, Proof, Status
from lsde.sdp.kernel import Kernel
from lsde.sdp.problem import Problem


class Iteration(NamedTuple):
    """A solver's own view of its progress. Only the certificate is proof."""

    trace: float
    gap: float
    infeasibility: float


Callback = Callable[[Iteration], bool | None]  # True asks the solver to stop


@dataclass(frozen=True)
class Solution:
    kernel: Kernel  # in multiples of ``unit``
    unit: float
    weights: Array
    strain: Array
    certificate: Certificate
    n_iter: int
    history: Array  # one Iteration to a row
    solver: str

    @classmethod
    def from_proof(
        cls, problem: Problem, proof: Proof, history: list[Iteration], n_iter: int, solver: str
    ) -> Self:
        certificate, primal, weights = proof
        strain = (primal.lengths - problem.lengths) / problem.scale
        records = np.array(history).reshape(-1, 3) * [problem.unit, 1, 1]
        n_iter = max(1, n_iter)
        return cls(
            primal.kernel, problem.unit, weights, strain, certificate, n_iter, records, solver
        )

    def sort_key(self) -> tuple[bool, float]:
        """A sort key that puts the better of two solutions first."""
        return self.certificate.status != Status.OPTIMAL, abs(self.certificate.gap)
