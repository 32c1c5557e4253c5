"""How much slack to give rods whose measured lengths contradict each other."""

from dataclasses import replace

import numpy as np

from lsde import limits
from lsde.fitting.plan import Plan
from lsde.numerics.arrays import length_error, squared_edge_lengths
from lsde.spectral.spectrum import principal_coordinates

_SLACKS = 1000.0, 100.0, 30.0, 10.0


def affordable(plan: Plan) -> bool:
    return plan.solver.allowed and plan.solver.effort <= limits.TRIAL_OPERATIONS


def with_best_slack(plan: Plan) -> Plan:
    """Stiff rods of inconsistent lengths crumple and shrink a map, so try softer ones."""

    def error(plan: Plan) -> float:
        Y = principal_coordinates(plan.solution, 2, 1e-4)[1]
        mapped = np.sqrt(squared_edge_lengths(Y, plan.graph.edges))
        return length_error(plan.graph.distances, mapped)

    plans = [plan, *(replace(plan, rods=plan.rods.at_most(C)) for C in _SLACKS)]
    errors = np.array([error(plan) for plan in plans])
    return plans[np.argmax(errors <= 1.05 * errors.min())]
