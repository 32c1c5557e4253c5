"""The skeleton of a solve on every row."""

import numpy as np

from lsde.graph.edges import Graph
from lsde.sample.anchor_graph import AnchorGraph
from lsde.skeleton.skeleton import Skeleton
from lsde.solve.plan import Plan, Solving


def exact_skeleton(graph: AnchorGraph, rods: Graph, solving: Solving) -> Skeleton:
    """Put all of the graph's sample into the solve, with these rods among its points."""
    sample = graph.sample
    plan = Plan.of(rods, sample.points, solving.rods, solving.solver_for(rods), solving.verbose)
    return Skeleton(sample.points, sample.rows, rods, np.arange(rods.n), plan, graph.k, graph.scope)
