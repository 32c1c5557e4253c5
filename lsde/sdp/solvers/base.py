"""The one interface that every solver has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from lsde import limits
from lsde.exceptions import ProblemTooLargeError, warn
from lsde.sdp.problem import Problem
from lsde.sdp.solution import Callback, Solution

_EFFORT_A_MINUTE = 3e12  # on two cores


@dataclass(frozen=True)
class Stopping:
    """The gap to prove, and a cap on iterations. None leaves the cap to the solver."""

    tol: float
    max_iter: int | None = None


class Solver(ABC):
    """A solver made for one graph. It knows what it will cost before it allocates anything."""

    name: str
    n: int
    stop: Stopping
    operations: float  # in one iteration
    bytes: float
    iterations: int = 25  # expected; interior-point methods take about this many on any problem
    speed: float = 1.0  # its rate of operations, relative to the patch solver's
    resuming: float = 1.0  # the share of its effort that it takes from a nearly finished answer
    wide: bool = False  # as in ``Problem``

    @abstractmethod
    def solve(self, problem: Problem, callback: Callback) -> Solution:
        """The best point found, with its certificate."""

    def resume(self, problem: Problem, callback: Callback, earlier: Solution) -> Solution:
        """Solve a problem on which another solver fell short, from its answer if that helps."""
        return self.solve(problem, callback)

    def announce(self) -> None:
        """Warn of a long wait."""
        if self.effort > 1.5 * _EFFORT_A_MINUTE and self.name != "scs":
            warn(
                "slow_solve",
                f"The exact solve on {self.n:,} points may take about "
                f"{self.effort / _EFFORT_A_MINUTE:.0f} minutes. Raise tol or use LandmarkSDE to "
                "wait less; verbose=True shows progress.",
            )

    @property
    def effort(self) -> float:
        """All its operations, weighted so that equal efforts take about equally long."""
        return self.operations * self.iterations / self.speed

    @property
    def allowed(self) -> bool:
        operations = self.operations * self.iterations
        return self.bytes <= limits.MEMORY_BYTES and operations <= limits.OPERATIONS

    def check_limits(self) -> None:
        if not self.allowed:
            memory, operations = self.bytes / 1e9, self.operations * self.iterations
            prediction = f"{memory:,.1f} GB of memory and {operations:.1e} operations"
            raise too_large(self.name, self.n, prediction)


def too_large(solver: str, n: int, prediction: str) -> ProblemTooLargeError:
    return ProblemTooLargeError(
        f"An exact solve on {n:,} points by the {solver} solver is predicted to need "
        f"{prediction}; the limits are {limits.MEMORY_BYTES / 1e9:g} GB and "
        f"{limits.OPERATIONS:.0e} operations. Use LandmarkSDE (with fewer landmarks, if you "
        "already do), lower n_neighbors, keep solver='auto', or raise the limits in lsde.limits."
    )
