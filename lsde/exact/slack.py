"""How much slack to give rods whose measured lengths contradict each other."""

from dataclasses import replace

import numpy as np

from lsde import limits
from lsde.fitting.plan import Plan

_SOFTEST = 10.0
_BALANCE = 3.0  # C times the strain, at which the map has about its true size


def with_matching_slack(plan: Plan) -> Plan:
    """Stiff rods of inconsistent lengths crumple and shrink a map.

    A stiff solve measures the strain that the contradiction forces. The pull outwards strains a
    rod by about 1 / C, which makes up for the shrinking.
    """
    if not plan.solver.allowed or plan.solver.effort > limits.TRIAL_OPERATIONS:
        return plan
    rods = plan.rods.at_most(max(_SOFTEST, _BALANCE / np.median(np.abs(plan.solution.strain))))
    return plan if rods == plan.rods else replace(plan, rods=rods)
