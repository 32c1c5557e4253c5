"""The optimum, in closed form, of points that are each tied to a few hubs that span them.

The hubs hold every point in place. Let u be 1 on the other points, with entries on the hubs that
make it orthogonal to the constant vector and to the coordinates. Then I - 11'/n + uu'/n is a
Laplacian of this graph, has no eigenvalue below 1, and bounds the trace by its present value.
"""

import numpy as np
from scipy.linalg import qr

from lsde.runtime.arrays import Array, squared_norms
from lsde.sdp.certificate import Status, certify
from lsde.sdp.kernel import Primal
from lsde.sdp.problem import Problem
from lsde.sdp.solution import Callback, Iteration, Solution
from lsde.sdp.solvers.base import Solver, Stopping


class FlatSolver(Solver):
    name, iterations = "flat", 1

    def __init__(self, coordinates: Array, stop: Stopping) -> None:
        """The columns of ``coordinates`` must be independent."""
        (self.n, rank), self.stop = coordinates.shape, stop
        self.operations, self.bytes = 100.0 * coordinates.size, 1000.0 * coordinates.size
        self._coordinates = coordinates - coordinates.mean(axis=0)
        # With one hub near the centre, the rods between hubs carry little load.
        centre = squared_norms(self._coordinates).argmin()
        far = qr((coordinates - coordinates[centre]).T, mode="r", pivoting=True)[1][:rank]
        self.hubs = np.append(centre, far)

    def solve(self, problem: Problem, callback: Callback) -> Solution:
        coordinates, u = self._coordinates / np.sqrt(problem.unit), np.ones(self.n)
        affine = np.column_stack([u, coordinates])
        u[self.hubs] -= np.linalg.solve(affine[self.hubs].T, affine.sum(axis=0))
        weights = (1 - u[problem.edges].prod(axis=1)) / self.n
        primal = Primal.from_coordinates(coordinates, problem.edges)
        proof = certify(problem, primal, weights, self.stop.tol, Status.STALLED)
        state = Iteration(
            primal.trace, proof.certificate.gap, problem.infeasibility(primal.lengths)
        )
        callback(state)
        return Solution.from_proof(problem, proof, [state], 1, self.name)
