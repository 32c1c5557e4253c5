"""The coordinates and multipliers of the augmented Lagrangian, and one iteration on them."""

from typing import Any

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from lsde.runtime.arrays import Array, adjacency, aligned_empty, offsets
from lsde.runtime.lockstep import Lockstep
from lsde.sdp.problem import Problem
from lsde.sdp.solvers.lowrank import descent

_BLOCK = 16  # the rank is a whole number of vectors
_FIRST_RANK = 2 * _BLOCK
_SPARE = 4  # idle columns to keep, which fill up if L(w) - I has a negative direction
_LOADED = 3  # times its first multiplier, at which a rod's penalty has doubled
_SHORT = 0.1  # of the local scale: no rod counts as shorter
_SEARCHES = 40  # refinements of a line search along which forces may clip


class Lagrangian:
    """Points and edges are renumbered so that each thread mostly reads its own rows."""

    def __init__(self, problem: Problem, team: Lockstep) -> None:
        self._problem, self._team = problem, team
        n, m = problem.n, len(problem.edges)
        order = reverse_cuthill_mckee(adjacency(n, problem.edges, np.ones(m)), True)
        self._places = np.argsort(order)
        ends = np.sort(self._places[problem.edges], axis=1)
        self._edge_order = np.lexsort(ends.T[::-1])
        self._edges = ends[self._edge_order].astype(np.uint32)
        halves = np.argsort(self._edges.T.ravel(), kind="stable")
        self._halves = np.column_stack([self._edges[:, ::-1].T.ravel()[halves], halves % m])
        self._halves = self._halves.astype(np.uint32)
        self._starts = offsets(np.bincount(ends.ravel()))
        shares = np.linspace(0, m, descent.CHUNKS + 1).astype(np.int64)
        self._cuts = np.column_stack([np.searchsorted(self._starts, 2 * shares), shares])

        # Positive weights of the right size start the multipliers.
        self.weights = (problem.lengths / problem.softness).clip(*problem.weight_limits)
        self._rng = np.random.default_rng(0)
        self._most = -(-n // _BLOCK) * _BLOCK
        rank = min(_FIRST_RANK, self._most)
        self._Y = self._rng.normal(size=(n, rank)) / np.sqrt(2 * rank)
        self._precision: Any = np.float32
        self.lengths = np.zeros(m)

    @property
    def coordinates(self) -> Array:
        return self._Y[self._places]

    @property
    def rank(self) -> int:
        return self._Y.shape[1]

    def iterate(self, penalty: float, steps: int, tol: float) -> None:
        """Descend with the multipliers held, and then move them to the forces found."""
        problem, Y, m = self._problem, self._aligned(self._Y.shape), len(self._edges)
        Y[:] = self._Y - self._Y.mean(axis=0)
        firmness = self._firmness()
        shrink = 1 / (1 + penalty * firmness * problem.compliance)
        stiffness = penalty * firmness * shrink
        ends = self._places[problem.edges].ravel()
        ease = 1 / np.bincount(
            ends, np.repeat(firmness * problem.lengths, 2)
        )  # of each row's steps
        base = self.weights * shrink - stiffness * problem.lengths
        rods, limits = np.zeros((descent.RODS, m)), problem.weight_limits
        rods[: descent.X] = np.array([base, stiffness, *limits])[:, self._edge_order]
        descent.measure(self._edges, Y, rods[descent.X])
        graph = self._cuts, self._starts, self._halves, self._edges
        work = (
            self._aligned(Y.shape),
            self._aligned(Y.shape),
            self._aligned((descent.CHUNKS, self.rank)),
        )
        self._team.run(
            m * self.rank * Y.itemsize,
            descent.descend,
            steps,
            _SEARCHES if np.isfinite(limits).any() else 1,
            float(np.linalg.norm(Y)),
            *graph,
            rods,
            np.zeros(m, self._precision),
            ease,
            Y,
            *work,
            np.zeros((descent.CHUNKS, descent.SUMS)),
        )
        self._Y = Y - Y.mean(axis=0, dtype=np.float64)
        followed, measured = np.empty((2, m))
        followed[self._edge_order] = rods[descent.X]
        descent.measure(self._edges, Y, rods[descent.X])
        measured[self._edge_order] = rods[descent.X]
        self.weights, self.lengths = (base + stiffness * followed).clip(*limits), measured
        # The two differ by the rounding of Y.
        rounded = problem.lengths + measured - followed
        if (
            max(problem.penalty(rounded) / (self._Y**2).sum(), problem.infeasibility(rounded))
            > tol / 5
        ):
            self.use_double_precision()

    def _firmness(self) -> Array:
        """Each rod's share of the penalty, which grows with its load.

        A few rods in nearly flat cliques need multipliers thousands of times the usual. Under a
        penalty that suits the others they would creep there, and under their own the rest stall.
        """
        problem = self._problem
        usual = _LOADED * (problem.lengths + _SHORT * problem.scale)
        return 1 / problem.softness + np.abs(self.weights) / usual

    def use_double_precision(self) -> bool:
        """False if it already does."""
        single, self._precision = self._precision is np.float32, np.float64
        return single

    def adapt_rank(self, negligible: float) -> None:
        """Keep a few columns idle, which hold less than this share of the trace, but not many."""
        variances, axes = np.linalg.eigh(self._Y.T @ self._Y)
        idle, n = (variances < negligible * variances.sum()).sum(), len(self._Y)
        if idle < _SPARE and self.rank < self._most:
            seeds = self._rng.normal(size=(n, _BLOCK)) * np.sqrt(max(variances[0], 0) / n / 100)
            self._Y = np.hstack([self._Y, seeds])
        elif idle > _BLOCK + 2 * _SPARE:
            self._Y = self._Y @ axes[:, _BLOCK:]

    def _aligned(self, shape: tuple[int, ...]) -> Array:
        zeros = aligned_empty(shape, self._precision)
        zeros.fill(0)
        return zeros
