"""Choose between plans by trying each and measuring its map."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from lsde import limits
from lsde.arrays import Array, length_error, squared_edge_lengths
from lsde.fitting.plan import Plan
from lsde.graph.neighbors import Neighbors
from lsde.graph.points import Points
from lsde.quality import GOOD_ENOUGH, fidelity

MARGIN = 0.01  # of the loss; by less than this, a map does not displace one that is preferred
_SLACKS = 1000.0, 100.0, 30.0, 10.0


def affordable(plan: Plan) -> bool:
    return plan.solver.allowed and plan.solver.effort <= limits.TRIAL_OPERATIONS


@dataclass(frozen=True)
class Judge:
    """Measures maps on some of their points."""

    points: Points
    near: Neighbors
    rows: Array | slice

    def loss(self, coordinates: Array) -> float:
        return fidelity(self.points, self.near, coordinates[self.rows]).loss

    def best(self, plans: Iterable[Plan]) -> Plan | None:
        """The plan of least loss, preferring earlier ones."""
        best, least = None, np.inf
        for plan in filter(affordable, plans):
            if (loss := self.loss(plan.trial_map())) < least - MARGIN:
                best, least = plan, loss
            if least < GOOD_ENOUGH:
                break
        return best


def with_best_slack(plan: Plan) -> Plan:
    """Stiff rods of inconsistent lengths crumple and shrink a map, so try softer ones."""

    def error(plan: Plan) -> float:
        mapped = np.sqrt(squared_edge_lengths(plan.trial_map(), plan.graph.edges))
        return length_error(plan.graph.distances, mapped)

    plans = [plan, *(replace(plan, rods=plan.rods.at_most(C)) for C in _SLACKS)]
    errors = np.array([error(plan) for plan in plans])
    return plans[np.argmax(errors <= 1.05 * errors.min())]
