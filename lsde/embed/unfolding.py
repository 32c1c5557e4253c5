"""A solved skeleton, and whether its kernel fits the columns shown."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from lsde.data.averaged import as_measured
from lsde.data.points import Points
from lsde.embed.alignment import align
from lsde.embed.isometric.refinement import Lattice, Restored
from lsde.embed.isometric.regions import Restoring
from lsde.embed.isometric.slack import opened, with_slack
from lsde.embed.isometric.strays import with_strays
from lsde.embed.misfit import FITS
from lsde.embed.parts import side_by_side
from lsde.graph.edges import Graph
from lsde.neighbors.lists import NEIGHBORS
from lsde.place.extension import Extension
from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Array, read_only
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sdp.certificate import Certificate
from lsde.sdp.problem import Rods
from lsde.skeleton.skeleton import Skeleton
from lsde.solve.solve import Solve
from lsde.solve.spectrum import SPECTRUM_SIZE, intrinsic_dimension

_DIGITS = 3  # of the misfit. A model keeps it, and more could tell of a row that was erased


class Polish(Protocol):
    """The steps of a recipe that take a kernel to a map at true scale."""

    def polished(self, unfolding: "Unfolding") -> Restored:
        """Restore the lengths among the solved points, unless that is hopeless."""

    def carried(self, unfolding: "Unfolding", solved: Restored) -> Restored:
        """Extend coordinates of the landmarks to all the points of the skeleton's ``order``."""

    def misfit(self, points: Points, graph: Graph, Y: Array) -> float:
        """Measure how far the map Y is from having the distances between near points."""


@dataclass(frozen=True, eq=False, repr=False)
class Unfolding:
    """The certified kernel of a graph.

    Attributes
    ----------
    rows : ndarray of shape (n,)
        The input row numbers of the points that were solved for.
    coordinates : ndarray of shape (n, width)
        Their kernel PCA.
    eigenvalues : ndarray
    certificate : Certificate
    misfit : float
        The mean error in the log of the distances between near points, once the kernel is brought
        into the columns shown. To tell, it restores the solved points, once.
    fits : bool
        Whether that is at most 0.13, so that ``restore`` gives a map at true scale.
    rejected_edges : ndarray of shape (m, 2)
        The input row numbers of the distances that were overruled, the worst first.
    graph : AnchorGraph
        What was solved: the graph given, without those.
    """

    graph: AnchorGraph
    skeleton: Skeleton
    solve: Solve
    rods: Rods
    width: int
    polish: Polish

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

    def rejecting(self, edges: Array) -> "Unfolding":
        """Return a copy that also lists ``edges`` as rejected, and keeps what is worked out."""
        solve = replace(self.solve, rejected=np.vstack([self.solve.rejected, edges]))
        vars(rejecting := copy(self)).update(solve=solve)
        return rejecting

    @cached_property
    def misfit(self) -> float:
        return round(self.misfit_in(self.restoring.shown), _DIGITS)

    @property
    def fits(self) -> bool:
        return self.misfit <= FITS

    @cached_property
    def is_a_sheet(self) -> bool:
        """Spare columns would give a sheet that is tied up the room to fit.

        A kernel that is one as it stands need not be polished to tell. Flattening passes over a few
        ties, so a polished one must fit with room to spare.
        """
        if self.misfit_in(2, polished=False) <= FITS:
            return True
        return (self.misfit if self.width <= 2 else self.misfit_in(2)) <= FITS / 2

    @property
    def lies_flat(self) -> bool:
        """Whether it fits, or is flat data, which has nothing to unfold in any number of columns.

        A kernel that is a sheet as it stands need not be polished to tell.
        """
        return self.skeleton.flat is not None or self.is_a_sheet or self.fits

    def misfit_in(self, columns: int, polished: bool = True) -> float:
        skeleton = self.skeleton
        if skeleton.links is None:
            return np.inf if self.unpolished.coordinates[:, columns:].any() else 0.0
        if skeleton.has_few_landmarks:
            # A few landmarks can lie flat whatever lies between them, so the anchors are judged.
            points, graph = skeleton.in_order()
            found = self._restored
        else:
            graph, points = skeleton.plan.graph, skeleton.points.take(skeleton.solved)
            found = self._polished if polished else self.unpolished
        return self.polish.misfit(points, graph, found.coordinates[:, :columns])

    def with_slack(self, rods: Graph) -> Array:
        """The anchors' coordinates under these rods, which may give way.

        They are in the plane, as a spare column would let the sheet bend to meet a wrong rod.
        """
        how = self.restoring
        carried = self._carried(self._polished._replace(strain=None)).coordinates
        start = carried[np.argsort(self.skeleton.order), :2]
        if not self.graph.every_row:
            start = opened(start, self.graph.links, how)
        return with_slack(start, self.graph.links, rods, how)

    @cached_property
    def unpolished(self) -> Restored:
        """The kernel's coordinates of the solved points; of all the points, if they are flat."""
        kernel, flat = self.solve.coordinates, self.skeleton.flat
        if flat is None:
            return Restored(kernel, None)
        padded = np.pad(flat, ((0, 0), (0, kernel.shape[1] - flat.shape[1])))
        return Restored(align(padded, flat.shape[1], np.arange(len(kernel)), kernel), None)

    @property
    def excess_misfit(self) -> float:
        """How far the kernel is from fitting: 0 if it does, rising to 1 at twice that misfit."""
        return float(np.clip(self.misfit / FITS - 1, 0, 1))

    @property
    def outline(self) -> Array:
        """The solved points' coordinates that a layout starts from.

        They are those at true scale if the kernel fits, so that the two kinds of map meet there.
        Beyond, they fade into the kernel's own, which no flattening has forced.
        """
        polished = self._polished.coordinates
        return polished + self.excess_misfit * (self.unpolished.coordinates - polished)

    def as_map(self, restored: bool, parts_apart: bool) -> FittedMap:
        """Return the map of the anchors: with their lengths ``restored``, or the kernel's own.

        ``parts_apart`` lays parts that swing freely in the kernel side by side.
        """
        skeleton = self.skeleton
        coordinates = (self._restored if restored else self._carried(self.unpolished)).coordinates
        kept, coordinates = np.sort(skeleton.order), coordinates[np.argsort(skeleton.order)]
        if parts_apart and (links := self.graph.links).hinged:
            spacing = float(np.median(links.distances))
            coordinates = side_by_side(coordinates, links.parts[kept], self.width, spacing, False)
        points = skeleton.points if len(kept) == len(skeleton.rows) else skeleton.points.take(kept)
        extension = Extension(points, coordinates, Extension.neighbors_for(self.width))
        fitted = FittedMap(self.solve, extension, skeleton.rows[kept], self.width)
        strays = self.graph.anchors.strays
        if strays is not None and not np.isin(strays[1], fitted.rows).all():
            fitted = with_strays(fitted, *strays)
        # New rows have their noise, so they are placed among anchors that have theirs.
        measured = as_measured(fitted.extension.points)
        return replace(fitted, extension=replace(fitted.extension, points=measured))

    @cached_property
    def restoring(self) -> Restoring:
        return Restoring(self.solve, self.rods, self.width, self.graph.anchors.search.workers)

    @property
    def is_worth_polishing(self) -> bool:
        """Whether there are lengths to restore, and few enough dimensions to restore them in.

        Forcing the lengths into fewer dimensions than the data has would only add noise.
        """
        is_flat = self.skeleton.links is None
        is_tiny = self.graph.every_row and self.skeleton.plan.graph.n <= NEIGHBORS
        return not (is_flat or is_tiny) and intrinsic_dimension(self.solve.ratios) < SPECTRUM_SIZE

    def lattice(self) -> Lattice:
        """Return the solved points at their places in the kernel, with rods to make them rigid."""
        skeleton, graph = self.skeleton, self.skeleton.plan.graph
        points = skeleton.points.take(skeleton.solved)
        rods = graph.inner() if graph is skeleton.links else graph.two_steps(points)
        start = self.solve.coordinates
        if self.graph.links.hinged:  # each part has swung into a plane of its own
            spacing = float(graph.distances.max())
            start = side_by_side(start, graph.parts, self.width, spacing, equally_dense=False)
        return Lattice(points, graph, rods, start)

    @cached_property
    def _polished(self) -> Restored:
        return self.polish.polished(self)

    @cached_property
    def _restored(self) -> Restored:
        return self._carried(self._polished)

    def _carried(self, solved: Restored) -> Restored:
        is_complete = len(solved.coordinates) == len(self.skeleton.order)
        return solved if is_complete else self.polish.carried(self, solved)
