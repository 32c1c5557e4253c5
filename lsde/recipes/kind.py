"""The one decision of what kind of data this is, and so of which recipe a fit follows."""

from lsde.graph.geometry import Geometry
from lsde.recipes.cloud import Cloud
from lsde.recipes.given_graph import GivenGraph
from lsde.recipes.recipe import Linking, Recipe
from lsde.recipes.surface import Surface
from lsde.sample.averaged import averaged
from lsde.sample.neighborhoods import Neighborhoods

_RECIPES: dict[Geometry, Recipe] = {
    Geometry.SURFACE: Surface(),
    Geometry.CLOUD: Cloud(),
    Geometry.GRAPH: GivenGraph(),
}


def decide(
    neighbors: Neighborhoods, asked: Linking, n_components: int | None, erasable: bool
) -> Neighborhoods:
    """Return the sample that a recipe works on. Its ``geometry`` is final.

    The search has measured the geometry of the rows as they are. Noise can make a surface pass for
    a cloud, so rows that are a surface once they are averaged are averaged. An integer
    ``n_neighbors`` asks for the rows' own distances.
    """
    if asked.n_neighbors:
        return neighbors
    return averaged(neighbors, n_components, asked.every_row, erasable) or neighbors


def recipe_for(sample: Neighborhoods) -> Recipe:
    """Look up the recipe for a sample that ``decide`` returned."""
    return _RECIPES[sample.geometry]
