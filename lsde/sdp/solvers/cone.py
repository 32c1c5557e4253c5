"""What the interior-point loop asks of a representation of the semidefinite cone."""

from typing import Protocol

import numpy as np

from lsde.runtime.arrays import Array
from lsde.sdp.kernel import Primal

# Step lengths come from this grid, so they do not depend on the order in which cones are tested.
STEP_GRID = np.concatenate([1.125 * 0.985 ** np.arange(200), 0.05 * 0.8 ** np.arange(55), [0.0]])
JITTERS = 1e-14, 1e-12, 1e-10, 1e-8  # relative additions to a diagonal that will not factor


class Cone(Protocol):
    """The semidefinite variables, primal and dual, with their Newton system."""

    name: str
    order: int
    factor_cost: float  # over that of a direction

    @property
    def step(self) -> tuple[Array, ...]:
        """The arrays that hold the last direction. The loop may overwrite them."""

    def start(self, spread: float, mu: float) -> None:
        """Begin at a regular simplex, K = spread I, on the central path at mu."""

    def trace(self) -> float: ...

    def lengths(self) -> Array: ...

    def complementarity(self, primal: float = 0.0, dual: float = 0.0) -> float:
        """The inner product of the variables after steps of these lengths."""

    def factor(self, theta: Array) -> None:
        """Factor the Newton system, or raise LinAlgError."""

    def direction(self, weights: Array, residual: Array, mu: float) -> tuple[Array, float, float]:
        """The HKM direction towards mu, corrected for the last direction if mu is positive.

        Returns the change in the weights, and the primal and dual steps that reach the boundary.
        """

    def advance(self, primal: float, dual: float) -> None: ...

    def snapshot(self) -> Array:
        """The primal variable, unaffected by later steps."""

    def complete(self, snapshot: Array) -> Primal: ...
