"""The patch tree's variables and Newton system, as the interior-point loop sees them."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import numpy as np

from lsde.runtime.arrays import Array
from lsde.sdp.kernel import Primal
from lsde.sdp.solvers.cone import JITTERS, STEP_GRID
from lsde.sdp.solvers.patch import completion, passes
from lsde.sdp.solvers.patch.layout import Layout
from lsde.sdp.solvers.patch.tree import factor_cost


class PatchCone:
    """Squared distances x inside the patches, and a dual matrix Z for each patch."""

    name = "patch"

    def __init__(self, layout: Layout, pool: Executor) -> None:
        self._layout, self._pool = layout, pool
        self._patches, self._schedule = layout.patches, layout.schedule
        self._links = layout.up, layout.lift_weight, layout.lift_target
        size, pairs = self._patches["size"], self._patches["pairs"]
        self.order = int((size - 1).sum())
        matrices = np.zeros((6, ((size - 1) ** 2 + passes.SPILL).sum()))
        self._G, self._G_inverse, self._Z, self._dG, self._dZ, self._aim = matrices
        self._fronts = np.zeros(self._schedule.storage)
        scratch = passes.scratch_size(size.max())
        self._work = np.zeros((len(self._schedule.lanes), scratch))
        self._x = self._dx = np.zeros(pairs.sum())
        self._theta = np.ones(len(layout.edge_pairs))
        self.factor_cost = factor_cost(self._patches["members"], size - self._patches["members"])

    @property
    def step(self) -> tuple[Array, ...]:
        return self._dx, self._dG, self._dZ

    def _lanes(self, sweep: Callable[..., Any], *arguments: Any) -> list[Any]:
        here, *elsewhere = zip(self._schedule.lanes, self._work)
        others = [self._pool.submit(sweep, *lane, self._patches, *arguments) for lane in elsewhere]
        return [sweep(*here, self._patches, *arguments), *(other.result() for other in others)]

    def _crown(self, sweep: Callable[..., Any], *arguments: Any) -> Any:
        return sweep(self._schedule.crown, self._work[0], self._patches, *arguments)

    def start(self, spread: float, mu: float) -> None:
        self._x = spread * self._layout.simplex
        passes.grams(self._patches, self._x, self._G)
        # G is a diagonal matrix plus a constant, so Sherman and Morrison invert it.
        for size in np.unique(self._patches["size"]):
            alike = self._patches[self._patches["size"] == size]
            masses = self._layout.masses[alike["point"][:, None] + np.arange(size)].clip(1)
            m = masses[:, :-1, None]
            inverse = m * (np.eye(size - 1) - m.mT / masses.sum(axis=1)[:, None, None])
            places = alike["matrix"][:, None] + np.arange((size - 1) ** 2)
            self._Z[places] = mu / spread * inverse.reshape(len(alike), -1)

    def trace(self) -> float:
        return float(self._layout.variance @ self._x)

    def lengths(self) -> Array:
        return self._x[self._layout.edge_pairs]

    def complementarity(self, primal: float = 0.0, dual: float = 0.0) -> float:
        G, Z, dG, dZ = self._G, self._Z, self._dG, self._dZ
        if primal == dual == 0:
            return float(G @ Z)
        return float(G @ Z + primal * (dG @ Z) + dual * (G @ dZ) + primal * dual * (dG @ dZ))

    def factor(self, theta: Array) -> None:
        self._theta, springs = theta, np.zeros_like(self._x)
        springs[self._layout.edge_pairs] = 1 / theta
        arguments = *self._links, self._G, self._G_inverse, self._Z, springs, self._fronts
        # Nothing refines these directions, so even the least jitter ends up in the dual weights.
        for jitter in (0.0, *JITTERS):
            attempt = passes.factor, *arguments, jitter
            if all(self._lanes(*attempt)) and self._crown(*attempt):
                return
        raise np.linalg.LinAlgError("the Newton system is not positive definite")

    def direction(self, weights: Array, residual: Array, mu: float) -> tuple[Array, float, float]:
        edges = self._layout.edge_pairs
        dx = self._dx = self._layout.variance.copy()
        dx[edges] -= weights + residual / self._theta
        steps = self._dG, self._dZ, self._aim
        up = passes.sweep_up, *self._links, self._G_inverse, *steps, self._fronts, dx, float(mu)
        down = *self._links, self._fronts, dx
        finish = self._G, self._G_inverse, self._Z, dx, *steps, float(mu > 0), STEP_GRID

        def down_and_finish(*lane: Array) -> tuple[float, float]:
            passes.sweep_down(*lane, *down)
            return passes.finish_direction(*lane, *finish)

        self._lanes(*up)
        self._crown(*up)
        primal, dual = np.min([self._crown(down_and_finish), *self._lanes(down_and_finish)], axis=0)
        return (residual + dx[edges]) / self._theta, primal, dual

    def advance(self, primal: float, dual: float) -> None:
        self._x = self._x + primal * self._dx
        self._Z += dual * self._dZ
        passes.grams(self._patches, self._x, self._G)

    def snapshot(self) -> Array:
        return self._x

    def complete(self, snapshot: Array) -> Primal:
        return completion.complete(self._layout, snapshot)
