"""What the verdicts share. Each tries a graph without its suspects, and lists what it left out."""

from collections.abc import Callable

import numpy as np

from lsde.embed.unfolding import Unfolding
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph

Unfold = Callable[[AnchorGraph], Unfolding]
_FEWEST = 250  # anchors; fewer cannot show which are out of place


def can_be_judged(graph: AnchorGraph) -> bool:
    """A graph that the user has edited is solved as it is."""
    return graph.links.n >= _FEWEST and not graph.edited


def worst_first(graph: AnchorGraph, errors: Array, rejected: Array) -> Array:
    """The input rows of the edges in the mask ``rejected``, by falling error."""
    return graph.edges[rejected][np.argsort(-errors[rejected], kind="stable")]
