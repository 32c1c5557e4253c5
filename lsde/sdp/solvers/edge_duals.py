"""The edges' part of an interior-point iteration: the dual weights and their limits."""

import numpy as np

from lsde.runtime.arrays import Array
from lsde.sdp.problem import Problem

# The Newton system treats stiffer rods, rigid ones too, as having the first C. That keeps it well
# conditioned, and is raised towards the second only while it holds the residual back.
_STIFFEST = 1e9, 1e15


class EdgeDuals:
    """Weights w, and a slack for each limit ``sign * (w - limit) >= 0`` on them.

    Equality or inequality and squared or absolute loss differ only in these limits. Each edge obeys
    x - d - compliance w + sum(sign slack) = 0, whose Newton form is dx - theta dw = -residual.
    """

    def __init__(self, problem: Problem, weights: Array, mu: float) -> None:
        self._problem = problem
        limits = np.array(problem.weight_limits)
        finite = np.isfinite(limits[:, 0])
        self._sign, self._limit = np.array([[1.0], [-1.0]])[finite], limits[finite]
        self.weights = weights
        self._slack = mu / self._room()
        self._weight_step, self._slack_step = 0 * weights, 0 * self._slack
        self._target = 0 * self._slack
        self._stiffness, self._residual = _STIFFEST[0], 0 * weights
        self.order = self._slack.size

    @property
    def step(self) -> tuple[Array, ...]:
        return self._weight_step, self._slack_step

    def _room(self) -> Array:
        return self._sign * (self.weights - self._limit)

    def complementarity(self, primal: float = 0.0, dual: float = 0.0) -> float:
        room = self._room() + dual * self._sign * self._weight_step
        return float(((self._slack + primal * self._slack_step) * room).sum())

    def theta(self) -> Array:
        return np.maximum(self._true_theta(), self._problem.softness / self._stiffness)

    def _true_theta(self) -> Array:
        return self._problem.compliance + (self._slack / self._room()).sum(axis=0)

    def residual(self, x: Array, mu: float) -> Array:
        """The residual when aiming at mu. A positive mu also corrects for the last direction."""
        self._target = (mu - self._slack_step * self._sign * self._weight_step) * (mu > 0)
        pressure = (self._sign * self._target / self._room()).sum(axis=0)
        self._residual = x - self._problem.lengths - self._problem.compliance * self.weights
        return self._residual + pressure

    def follow(self, weight_step: Array) -> tuple[float, float]:
        """Complete the direction; return the primal and dual steps that reach a limit."""
        room, room_step = self._room(), self._sign * weight_step
        self._weight_step = weight_step
        self._slack_step = (self._target - self._slack * room_step) / room - self._slack
        return _reach(self._slack, self._slack_step), _reach(room, room_step)

    def advance(self, primal: float, dual: float) -> None:
        present = self._residual + (self._sign * self._slack).sum(axis=0)
        left_over = (self.theta() - self._true_theta()) * self._weight_step
        if np.abs(left_over).max() > max(0.3 * np.abs(present).max(), 1e-12):
            self._stiffness = min(10 * self._stiffness, _STIFFEST[1])
        self._slack = self._slack + primal * self._slack_step
        self.weights = self.weights + dual * self._weight_step


def _reach(values: Array, steps: Array) -> float:
    return float(1 / np.max(-steps / values, initial=1e-9))
