"""The one decision of what kind of data this is, and so of which recipe a fit follows."""

from lsde.graph.geometry import Geometry
from lsde.recipes.cloud import Cloud
from lsde.recipes.given_graph import GivenGraph
from lsde.recipes.recipe import GraphOptions, Recipe
from lsde.recipes.surface import Surface
from lsde.sample.averaged import average_out_noise
from lsde.sample.neighborhoods import Neighborhoods

_RECIPES: dict[Geometry, Recipe] = {
    Geometry.SURFACE: Surface(),
    Geometry.CLOUD: Cloud(),
    Geometry.GRAPH: GivenGraph(),
}


def decide_kind(
    neighbors: Neighborhoods, options: GraphOptions, n_components: int | None, erasable: bool
) -> Neighborhoods:
    """Return the sample that a recipe works on, whose ``geometry`` is final.

    The search has measured the geometry of the rows as they are, and noise can make a surface pass
    for a cloud. So the noise around a curve or a sheet is averaged out here, unless an integer
    ``n_neighbors`` asks for the rows' own distances. Otherwise the result is ``neighbors`` itself.

    ``erasable`` rows are a stream's. Their averages are rounded, so that a row which is erased
    later leaves no digits in the others.
    """
    if options.n_neighbors:
        return neighbors
    denoised = average_out_noise(neighbors, n_components, options.every_row, erasable)
    return neighbors if denoised is None else denoised


def recipe_for(sample: Neighborhoods) -> Recipe:
    """Look up the recipe for a sample that ``decide_kind`` returned."""
    return _RECIPES[sample.geometry]
