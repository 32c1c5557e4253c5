"""What a user asked for, checked and in the form that the stages take."""

from dataclasses import dataclass

import numpy as np

from lsde import limits
from lsde.graph.edges import Graph
from lsde.graph.neighbors import NEIGHBORS, Search
from lsde.parallel.workers import Workers
from lsde.sdp.choice import choose_solver
from lsde.sdp.problem import Rods
from lsde.sdp.solvers.base import Solver, Stopping

ATTRACTED = 15  # neighbours that a layout draws together
SPECTRUM_SIZE = 10  # eigenvalues reported, at the least


@dataclass(frozen=True)
class Settings:
    """``None`` stands for "auto"."""

    n_components: int | None
    n_neighbors: int | None
    rods: Rods
    robust: bool
    contamination: float | None
    solver: str
    stop: Stopping
    neighbor_search: str
    seed: int
    workers: Workers
    polish: bool
    n_landmarks: int | None = None
    method: str = "skeleton"
    refine_patches: bool = True
    max_anchors: int | None = None
    compiling: bool = False  # whether the mode needs compiled code whatever the solver
    window: int | None = None
    separation: float = 0.5

    @property
    def search(self) -> Search:
        return Search(self.neighbor_search, self.seed, self.workers)

    @property
    def exact_search(self) -> Search:
        return Search("exact", self.seed, self.workers)

    def solver_for(self, graph: Graph, budget: float = np.inf) -> Solver:
        return choose_solver(
            graph.n, graph.edges, self.solver, self.rods, self.stop, budget, self.compiling
        )

    def oldest(self, seen: int) -> int:
        """The number of the first row in a stream's window."""
        return max(0, seen - (self.window or seen))

    @property
    def keeps_flat_data(self) -> bool:
        """Only rods that resist shrinking can hold it in place."""
        return self.n_neighbors is None and self.rods.shrink_C > 0 and self.method == "skeleton"

    @property
    def neighbors_sought(self) -> int:
        return max(NEIGHBORS, self.n_neighbors or 0)

    @property
    def anchor_cap(self) -> int:
        return max(self.max_anchors or limits.ANCHORS, 4 * (self.n_landmarks or 0))

    @property
    def rank(self) -> int:
        """How many eigenvalues and coordinates to keep."""
        return max(SPECTRUM_SIZE, (self.n_components or 0) + 2)
