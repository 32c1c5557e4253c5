"""The unfolding problem: maximise tr K less the cost of bending the rods."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lsde.arrays import Array
from lsde.sdp.laplacian import connectivity


@dataclass(frozen=True)
class Rods:
    """How an edge resists a change of length."""

    C: float = 1e6
    loss: str = "squared"
    shrink_resistance: float = 1.0  # relative to stretching: 1 for equality, 0 for inequality

    @property
    def rigid(self) -> bool:
        return np.inf == self.C

    @property
    def capped(self) -> bool:
        """Whether the force in a rod has a ceiling, as under absolute loss."""
        return self.loss == "absolute" and not self.rigid


def local_scale(edges: Array, lengths: Array) -> Array:
    """For each edge, the mean squared length of the edges at its two ends."""
    ends = edges.ravel()
    means = np.bincount(ends, np.repeat(lengths, 2)) / np.bincount(ends).clip(1)
    return means[edges].mean(axis=1)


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

    @classmethod
    def from_graph(cls, n: int, edges: Array, squared_lengths: Array, rods: Rods) -> "Problem":
        unit = float(squared_lengths.mean())
        lengths = squared_lengths / unit
        scale = local_scale(edges, lengths)
        softness = connectivity(n, edges, lengths / scale**2) * scale**2
        problem = cls(n, edges, lengths, unit, rods, scale, softness)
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
        """c: the largest force in each rod under absolute loss."""
        return self.rods.C * self.scale / self.softness

    @cached_property
    def cap_connectivity(self) -> float:
        return connectivity(self.n, self.edges, self.cap)

    @cached_property
    def weight_limits(self) -> tuple[Array, Array]:
        """The least and greatest dual weight of each edge."""
        upper = self.cap if self.rods.capped else np.full_like(self.lengths, np.inf)
        resistance = self.rods.shrink_resistance
        return (-resistance * upper if resistance else np.zeros_like(upper)), upper

    def violation(self, x: Array) -> Array:
        excess = x - self.lengths
        return np.abs(excess) if self.rods.shrink_resistance else excess.clip(0)

    def penalty(self, x: Array) -> float:
        """The cost of the squared lengths x. Rigid rods are judged by their violation instead."""
        if self.rods.rigid:
            return 0.0
        error = np.abs(x - self.lengths)
        cost = self.cap * error if self.rods.capped else error**2 / (2 * self.compliance)
        return float(np.where(x < self.lengths, self.rods.shrink_resistance * cost, cost).sum())

    def bound(self, weights: Array) -> float:
        """The dual objective: above every objective value once lambda_2(L(w)) >= 1."""
        energy = self.compliance * weights**2 / 2
        energy[weights < 0] /= self.rods.shrink_resistance or 1.0
        return float((self.lengths * weights + energy).sum())
