"""The unfolding problem: maximise tr K less the cost of bending the rods."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lsde.runtime.arrays import Array, shortest_edge_lengths
from lsde.sdp.laplacian import connectivity

# The two floors below bound the range of the rods' stiffness. Without them, the interior-point
# solvers run out of digits on a curve whose spacing steps by a factor of a hundred.
# The least local squared length, over the mean one. Rods in a denser region are held only to this
# scale. With a tenth of it, some such curves still stall.
_LEAST_SCALE = 1e-3
# The most rows that count as a few far ones, and not as a sparse part of the data. They may make up
# nearly all of the mean, and a floor taken from that would leave every other rod loose.
_FEW_FAR_ROWS = 5
# The least squared length, over the local one, with which a rod counts in the graph's connectivity.
# A short rod beside a long one would otherwise be a weak link, and make all the rods stiffer.
_LEAST_RELATIVE_LENGTH = 1e-2


@dataclass(frozen=True)
class Rods:
    """How an edge resists a change of length."""

    C: float = 1e6  # against stretching
    loss: str = "squared"
    shrink_C: float = 1e6  # against shrinking: C for equality, 0 for inequality

    @property
    def rigid(self) -> bool:
        return np.inf == self.C

    @property
    def capped(self) -> bool:
        """Whether the tension in a rod has a ceiling, as under absolute loss."""
        return self.loss == "absolute" and not self.rigid

    def at_most(self, C: float) -> "Rods":
        return Rods(min(self.C, C), self.loss, min(self.shrink_C, C))


def local_scale(edges: Array, lengths: Array) -> Array:
    """For each edge, the mean squared length of the edges at its two ends."""
    ends = edges.ravel()
    means = np.bincount(ends, np.repeat(lengths, 2)) / np.bincount(ends).clip(1)
    return means[edges].mean(axis=1)


def _least_scale(n: int, edges: Array, lengths: Array) -> float:
    """The floor of the local squared length, for squared lengths whose mean is 1."""
    shortest_rods = shortest_edge_lengths(n, edges, lengths)
    widest_spacing = np.sort(shortest_rods)[:-_FEW_FAR_ROWS].max(initial=0)
    return _LEAST_SCALE * min(widest_spacing, 1.0)


def _counted_lengths(lengths: Array, scale: Array) -> Array:
    """The squared lengths with which the rods count in the graph's connectivity."""
    return np.maximum(lengths, _LEAST_RELATIVE_LENGTH * scale)


@dataclass(frozen=True)
class Problem:
    """A connected graph of rods. Squared lengths are in multiples of ``unit``, their mean."""

    n: int
    edges: Array
    lengths: Array
    unit: float
    rods: Rods
    scale: Array  # h: the local squared length
    softness: Array  # C / s: the compliance of each rod at C = 1
    wide: bool  # whether its Laplacian is factored as a dense matrix, since it might fill in

    @classmethod
    def from_graph(
        cls, n: int, edges: Array, squared_lengths: Array, rods: Rods, wide: bool
    ) -> "Problem":
        unit = float(squared_lengths.mean())
        lengths = squared_lengths / unit
        scale = local_scale(edges, lengths).clip(_least_scale(n, edges, lengths))
        weights = _counted_lengths(lengths, scale) / scale**2
        softness = connectivity(n, edges, weights, wide) * scale**2
        problem = cls(n, edges, lengths, unit, rods, scale, softness, wide)
        if rods.capped and problem.cap_connectivity <= 1:
            enough = 1.02 * rods.C / problem.cap_connectivity
            raise ValueError(
                f"With loss='absolute' and C={rods.C:g} the problem is unbounded: the rods are too "
                f"weak to hold the points together. Raise C to at least {enough:.3g}, or use "
                "loss='squared'."
            )
        return problem

    @cached_property
    def compliance(self) -> Array:
        """1 / s under squared loss, else 0."""
        return self.softness * (0.0 if self.rods.capped else 1 / self.rods.C)

    @cached_property
    def cap(self) -> Array:
        """c: the largest tension in each rod under absolute loss."""
        return self.rods.C * self.scale / self.softness

    @cached_property
    def cap_connectivity(self) -> float:
        return connectivity(self.n, self.edges, self.cap, self.wide)

    @property
    def strong_weights(self) -> tuple[Array, float]:
        """Positive weights within their limits, and their lambda_2, which is above 1."""
        if self.rods.capped:
            return self.cap, self.cap_connectivity
        return 10 * _counted_lengths(self.lengths, self.scale) / self.softness, 10.0

    @cached_property
    def weight_limits(self) -> tuple[Array, Array]:
        """The least and greatest dual weight of each edge."""
        absolute = self.rods.loss == "absolute"
        lower, upper = (
            (C if absolute or not C else np.inf) * self.scale / self.softness
            for C in (self.rods.shrink_C, self.rods.C)
        )
        return -lower, upper

    def _stiffness(self, sign: Array, rigid: float = np.inf) -> Array:
        """C where the sign is that of stretching, and shrink_C elsewhere."""
        shrink, stretch = (rigid if np.inf == C else C for C in (self.rods.shrink_C, self.rods.C))
        return np.where(sign < 0, shrink, stretch)

    def violation(self, x: Array) -> Array:
        excess = x - self.lengths
        return np.abs(excess) * (self._stiffness(excess) > 0)

    def infeasibility(self, x: Array) -> float:
        """The largest error in a direction in which the rods are rigid."""
        if not self.rods.rigid:
            return 0.0
        excess = x - self.lengths
        return float(np.abs(excess[np.isinf(self._stiffness(excess))]).max(initial=0))

    def penalty(self, x: Array) -> float:
        """The cost of the squared lengths x. Rigid rods are judged by ``infeasibility`` instead."""
        excess = x - self.lengths
        cost = self.scale * np.abs(excess) if self.rods.loss == "absolute" else excess**2 / 2
        return float((self._stiffness(excess, rigid=0.0) * cost / self.softness).sum())

    def bound(self, weights: Array) -> float:
        """The dual objective: above every objective value once lambda_2(L(w)) >= 1."""
        work = self.lengths * weights
        if self.rods.loss == "squared":
            work += self.softness * weights**2 / (2 * self._stiffness(weights).clip(1e-300))
        return float(work.sum())
