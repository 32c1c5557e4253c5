"""What the third stage returns: a solved graph, with the steps from its kernel to a map.

The *solved points* are those that went into the solve: the landmarks, or every row. To *polish*
them is to remove their creases and restore the lengths of their rods, in few columns. To *carry*
their coordinates is to extend them to the other anchors. Each is done when it is first needed.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from lsde.data.points import Points, as_measured
from lsde.embed.alignment import align
from lsde.embed.isometric.carry import add_strays
from lsde.embed.isometric.refinement import Framework, Placement
from lsde.embed.isometric.settings import MAX_POLISHED_COLUMNS, PolishSettings
from lsde.embed.isometric.slack import prop_open, relax_with_slack
from lsde.embed.misfit import CLEAR_MISFIT, MAX_MISFIT
from lsde.embed.parts import arrange_side_by_side
from lsde.graph.edges import Graph
from lsde.neighbors.lists import NEIGHBORS
from lsde.place.extension import Extension
from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Array, read_only
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sdp.certificate import Certificate
from lsde.sdp.problem import Rods
from lsde.skeleton.skeleton import Skeleton
from lsde.solve.result import SolveResult
from lsde.solve.spectrum import intrinsic_dimension

# The decimals to which the misfit is rounded. A model keeps it, and more of them could tell of a
# row that was erased.
_MISFIT_DECIMALS = 3


class PolishSteps(Protocol):
    """The steps of a recipe that take a kernel to a map at true scale."""

    def polish(self, unfolding: "Unfolding") -> Placement:
        """Restore the lengths among the solved points, or leave them if that is hopeless."""

    def carry(self, unfolding: "Unfolding", solved: Placement) -> Placement:
        """Extend coordinates of the solved points to all the points of the skeleton's ``order``."""

    def measure_misfit(self, points: Points, graph: Graph, Y: Array) -> float:
        """Measure how far the map Y is from having the distances between near points."""


@dataclass(frozen=True, eq=False, repr=False)
class Unfolding:
    """The certified kernel of a graph.

    Attributes
    ----------
    rows : ndarray of shape (n,)
        The input row numbers of the points that were solved for.
    coordinates : ndarray of shape (n, width)
        The kernel PCA of those points.
    eigenvalues : ndarray
        The kernel's leading eigenvalues, in falling order.
    certificate : Certificate
        The proof of how near the kernel is to the optimum.
    misfit : float
        The mean error in the log of the distances between near points, once the kernel is brought
        into the columns shown. The first use of it polishes the solved points.
    fits : bool
        Whether the misfit is at most 0.13, so that ``restore`` gives a map at true scale.
    rejected_edges : ndarray of shape (m, 2)
        The input row numbers of the distances that were overruled, the worst first.
    graph : AnchorGraph
        The graph that was solved, which lacks the rejected edges.
    """

    graph: AnchorGraph
    skeleton: Skeleton
    solve: SolveResult
    requested_rods: Rods
    width: int  # the number of columns shown
    recipe: PolishSteps

    def __repr__(self) -> str:
        return f"<Unfolding of {len(self.rows):,} rows, {self.certificate.status}>"

    @property
    def rows(self) -> Array:
        return read_only(self.solve.rows)

    @property
    def coordinates(self) -> Array:
        return read_only(self.solve.coordinates[:, : self.width])

    @property
    def eigenvalues(self) -> Array:
        return read_only(self.solve.eigenvalues)

    @property
    def certificate(self) -> Certificate:
        return self.solve.solution.certificate

    @property
    def rejected_edges(self) -> Array:
        return read_only(self.solve.rejected)

    def with_rejected(self, edges: Array) -> "Unfolding":
        """Return a copy that also lists ``edges``, which are pairs of input rows, as rejected."""
        # Unlike ``replace``, a shallow copy keeps the cached polish and misfit.
        unfolding = copy(self)
        rejected = np.vstack([self.solve.rejected, edges])
        vars(unfolding).update(solve=replace(self.solve, rejected=rejected))
        return unfolding

    # How well the kernel fits

    @cached_property
    def misfit(self) -> float:
        return round(self.misfit_in(self.polish_settings.judged_columns), _MISFIT_DECIMALS)

    @property
    def fits(self) -> bool:
        return self.misfit <= MAX_MISFIT

    @property
    def excess_misfit(self) -> float:
        """How far the kernel is from fitting: 0 if it fits, rising to 1 at twice the limit."""
        return float(np.clip(self.misfit / MAX_MISFIT - 1, 0, 1))

    @cached_property
    def is_a_sheet(self) -> bool:
        """Whether the kernel fits in two columns, however many are shown.

        Spare columns would give a sheet whose layers are tied together the room to fit.
        """
        if self.misfit_in(2, polished=False) <= MAX_MISFIT:  # this spares the polish
            return True
        # The polish passes over a few shortcuts between layers, so it must fit with room to spare.
        polished_misfit = self.misfit if self.width <= 2 else self.misfit_in(2)
        return polished_misfit <= CLEAR_MISFIT

    @property
    def lies_flat(self) -> bool:
        """Whether the data was flat from the start, or its kernel is a sheet or fits."""
        # The cheapest test comes first, and ``is_a_sheet`` may need no polish.
        return self.skeleton.flat is not None or self.is_a_sheet or self.fits

    def misfit_in(self, columns: int, polished: bool = True) -> float:
        """Return the unrounded misfit in the first ``columns``, after the polish or before it.

        Flat data has a misfit of 0 if those columns hold it, and otherwise an infinite one.
        """
        skeleton = self.skeleton
        if skeleton.links is None:
            return np.inf if self.unpolished.coordinates[:, columns:].any() else 0.0
        if skeleton.has_few_landmarks:
            # A few landmarks can lie flat whatever lies between them. So the anchors are judged,
            # and always after the polish.
            points, graph = skeleton.in_order()
            placement = self._polished_anchors
        else:
            points = skeleton.points.take(skeleton.solved)
            graph = skeleton.plan.graph
            placement = self._polished if polished else self.unpolished
        return self.recipe.measure_misfit(points, graph, placement.coordinates[:, :columns])

    # The polish

    @cached_property
    def polish_settings(self) -> PolishSettings:
        return PolishSettings(
            rods=self.requested_rods,
            connectivity=self.solve.connectivity,
            variance_ratios=self.solve.ratios,
            width=self.width,
            workers=self.graph.anchors.search.workers,
        )

    @property
    def is_worth_polishing(self) -> bool:
        """Whether there are lengths to restore, and few enough dimensions to restore them in.

        Forcing the lengths into fewer dimensions than the data has would only add noise.
        """
        is_flat = self.skeleton.links is None
        is_tiny = self.graph.every_row and self.skeleton.plan.graph.n <= NEIGHBORS
        if is_flat or is_tiny:
            return False
        return intrinsic_dimension(self.solve.ratios) < MAX_POLISHED_COLUMNS

    def framework(self) -> Framework:
        """Return the solved points at their kernel coordinates, with rods to make them rigid."""
        skeleton = self.skeleton
        graph = skeleton.plan.graph
        points = skeleton.points.take(skeleton.solved)
        solved_every_row = graph is skeleton.links
        rods = graph.inner() if solved_every_row else graph.two_steps(points)
        start = self.solve.coordinates
        if self.graph.links.hinged:  # each part has swung into a plane of its own
            spacing = float(graph.distances.max())
            start = arrange_side_by_side(
                start, graph.parts, self.width, spacing, equally_dense=False
            )
        return Framework(points, graph, rods, start)

    @cached_property
    def unpolished(self) -> Placement:
        """The kernel's coordinates of the solved points, or of all the points of flat data."""
        kernel = self.solve.coordinates
        flat = self.skeleton.flat
        if flat is None:
            return Placement(kernel, is_polished=False)
        padded = np.pad(flat, ((0, 0), (0, kernel.shape[1] - flat.shape[1])))
        aligned = align(padded, flat.shape[1], np.arange(len(kernel)), kernel)
        return Placement(aligned, is_polished=False)

    @cached_property
    def _polished(self) -> Placement:
        """The solved points after the polish."""
        return self.recipe.polish(self)

    @cached_property
    def _polished_anchors(self) -> Placement:
        """All the points of the skeleton's ``order`` after the polish."""
        return self._carry(self._polished)

    def _carry(self, solved: Placement) -> Placement:
        """Extend coordinates to all the points of the skeleton's ``order``, if any lack them."""
        if len(solved.coordinates) == len(self.skeleton.order):
            return solved
        return self.recipe.carry(self, solved)

    # Maps that are made from the kernel

    @property
    def outline(self) -> Array:
        """The solved points' coordinates that a layout starts from.

        They are those at true scale if the kernel fits, so that the two kinds of map meet there.
        As the misfit grows they fade into the kernel's own, which the polish has not forced flat.
        """
        polished = self._polished.coordinates
        return polished + self.excess_misfit * (self.unpolished.coordinates - polished)

    def coordinates_with_slack(self, rods: Graph) -> Array:
        """Return the anchors' coordinates once they have settled under ``rods``, which may yield.

        They are in the plane, as a spare column would let the sheet bend to meet a wrong rod.
        """
        # The rods will move the anchors, so these are only interpolated from the solved points.
        interpolated = self._carry(self._polished._replace(is_polished=False)).coordinates
        start = interpolated[np.argsort(self.skeleton.order), :2]
        if not self.graph.every_row:
            start = prop_open(start, self.graph.links, self.polish_settings)
        return relax_with_slack(start, self.graph.links, rods, self.polish_settings)

    def as_map(self, polished: bool, parts_apart: bool) -> FittedMap:
        """Return the map of the anchors: a ``polished`` one at true scale, or the kernel's own.

        ``parts_apart`` lays parts that swing freely in the kernel side by side.
        """
        skeleton = self.skeleton
        placement = self._polished_anchors if polished else self._carry(self.unpolished)
        positions = np.sort(skeleton.order)
        coordinates = placement.coordinates[np.argsort(skeleton.order)]
        links = self.graph.links
        if parts_apart and links.hinged:
            spacing = float(np.median(links.distances))
            parts = links.parts[positions]
            coordinates = arrange_side_by_side(
                coordinates, parts, self.width, spacing, equally_dense=False
            )
        points = skeleton.points
        if len(positions) != len(skeleton.rows):
            points = points.take(positions)
        extension = Extension(points, coordinates, Extension.neighbors_for(self.width))
        fitted = FittedMap(self.solve, extension, skeleton.rows[positions], self.width)
        if self.graph.anchors.strays is not None:
            stray_points, stray_rows = self.graph.anchors.strays
            if not np.isin(stray_rows, fitted.rows).all():
                fitted = add_strays(fitted, stray_points, stray_rows)
        # New rows have their noise, so they are placed among anchors that have theirs.
        measured = as_measured(fitted.extension.points)
        return replace(fitted, extension=replace(fitted.extension, points=measured))
