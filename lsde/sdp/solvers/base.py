"""The one interface that every solver has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from lsde import limits
from lsde.exceptions import ProblemTooLargeError
from lsde.sdp.problem import Problem
from lsde.sdp.solution import Callback, Solution


@dataclass(frozen=True)
class Stopping:
    """The gap to prove, and a cap on iterations. None leaves the cap to the solver."""

    tol: float
    max_iter: int | None = None


class Solver(ABC):
    """A solver made for one graph. It knows what it will cost before it allocates anything."""

    name: ClassVar[str]
    speed: ClassVar[float] = 1.0  # its rate of operations, relative to the patch solver's
    n: int
    operations: float  # in one iteration
    bytes: float

    @abstractmethod
    def solve(self, problem: Problem, stop: Stopping, callback: Callback) -> Solution:
        """The best point found, with its certificate. ``callback`` hears of each iteration."""

    def expected_iterations(self, stop: Stopping) -> int:
        """Interior-point methods take about this many, whatever the problem."""
        return 25

    @property
    def effort(self) -> float:
        """Operations in one iteration, weighted so that equal efforts take about equally long."""
        return self.operations / self.speed

    def check_limits(self, stop: Stopping) -> None:
        operations = self.operations * self.expected_iterations(stop)
        if self.bytes <= limits.MEMORY_BYTES and operations <= limits.OPERATIONS:
            return
        raise too_large(
            self.name,
            self.n,
            f"{self.bytes / 1e9:,.1f} GB of memory and {operations:.1e} operations",
        )


def too_large(solver: str, n: int, prediction: str) -> ProblemTooLargeError:
    return ProblemTooLargeError(
        f"An exact solve on {n:,} points by the {solver} solver is predicted to need "
        f"{prediction}; the limits are {limits.MEMORY_BYTES / 1e9:g} GB and "
        f"{limits.OPERATIONS:.0e} operations. Use LandmarkSDE (with fewer landmarks, if you "
        "already do), lower n_neighbors, keep solver='auto', or raise the limits in lsde.limits."
    )
