"""Helpers for solving a graph on trial, without the rows or distances that are suspected to be bad.

``strays``, ``bridges`` and ``wrong_rods`` each make such a trial, and list what it left out. The
graph's nodes are the *anchors*: the rows that a model keeps, and places the others from.
"""

from collections.abc import Callable

import numpy as np

from lsde.embed.unfolding import Unfolding
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph

# A function that solves a graph as it is. It remembers its results, so a second call with the very
# same graph object costs nothing.
Unfold = Callable[[AnchorGraph], Unfolding]

# The fewest anchors that are judged. Fewer cannot show which of them are out of place.
_MIN_ANCHORS = 250


def can_be_judged(graph: AnchorGraph) -> bool:
    """Tell whether anything may be overruled. A small or edited graph is solved as it is."""
    return graph.links.n >= _MIN_ANCHORS and not graph.edited


def edges_worst_first(graph: AnchorGraph, errors: Array, is_rejected: Array) -> Array:
    """Return the edges in the mask ``is_rejected`` as pairs of input rows, by falling error."""
    order = np.argsort(-errors[is_rejected], kind="stable")
    return graph.edges[is_rejected][order]
