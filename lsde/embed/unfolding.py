"""A solved skeleton, and whether its kernel fits the columns shown."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lsde.data.averaged import as_measured
from lsde.embed.alignment import align
from lsde.embed.isometric.carry import carry_down
from lsde.embed.isometric.refinement import Restored, Restoring, refine
from lsde.embed.isometric.slack import opened, with_slack
from lsde.embed.isometric.strays import with_strays
from lsde.embed.misfit import FITS, misfit
from lsde.embed.parts import side_by_side
from lsde.graph.cells import cell_graph
from lsde.graph.edges import Graph
from lsde.graph.geometry import Geometry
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

_MOSTLY = 0.85  # of its variance, which a cloud that is a noisy sheet has in the columns shown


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
    fits : bool
        Whether the kernel fits the columns shown, so that ``restore`` gives a map at true scale.
        To tell, it restores the solved points, once.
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
        """The same, on record as being without these too. It keeps what it has worked out."""
        solve = replace(self.solve, rejected=np.vstack([self.solve.rejected, edges]))
        vars(rejecting := copy(self)).update(solve=solve)
        return rejecting

    @cached_property
    def fits(self) -> bool:
        return self.misfit_in(self._restoring.shown) <= FITS

    @cached_property
    def is_a_sheet(self) -> bool:
        """Spare columns would give a sheet that is tied up the room to fit.

        A kernel that is one as it stands need not be polished to tell.
        """
        if self.misfit_in(2, polished=False) <= FITS:
            return True
        return self.fits if self.width <= 2 else self.misfit_in(2) <= FITS

    def misfit_in(self, columns: int, polished: bool = True) -> float:
        skeleton, geometry = self.skeleton, self.graph.sample.geometry
        if skeleton.links is None:
            return np.inf if self.unpolished.coordinates[:, columns:].any() else 0.0
        if skeleton.has_few_landmarks:
            # A few landmarks can lie flat whatever lies between them, so the anchors are judged.
            graph = cell_graph(skeleton.points, skeleton.links, skeleton.order)
            points, found = skeleton.points.take(skeleton.order), self._restored
        else:
            graph, points = skeleton.plan.graph, skeleton.points.take(skeleton.solved)
            found = self._polished if polished else self.unpolished
        return misfit(points, graph, found.coordinates[:, :columns], geometry)

    def with_slack(self, rods: Graph) -> Array:
        """The anchors' coordinates under these rods, which may give way.

        They are in the plane, as a spare column would let the sheet bend to meet a wrong rod.
        """
        how = self._restoring
        carried = carry_down(self.skeleton, self._polished._replace(strain=None), how).coordinates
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
        return Restored(align(padded, flat.shape[1], np.arange(len(kernel)), kernel)[0], None)

    def as_map(self, polish: bool) -> FittedMap:
        """The map of the anchors. Only a kernel that fits has its lengths restored."""
        skeleton = self.skeleton
        coordinates, strain = (
            self._restored
            if polish and self.fits
            else carry_down(skeleton, self.unpolished, self._restoring)
        )
        kept, coordinates = np.sort(skeleton.order), coordinates[np.argsort(skeleton.order)]
        if polish and (links := self.graph.links).hinged:  # the parts of a given graph
            spacing = float(np.median(links.distances))
            coordinates = side_by_side(coordinates, links.parts[kept], self.width, spacing, False)
        points = skeleton.points if len(kept) == len(skeleton.rows) else skeleton.points.take(kept)
        extension = Extension(points, coordinates, Extension.neighbors_for(self.width))
        fitted = FittedMap(self.solve, extension, skeleton.rows[kept], None, self.width, strain)
        strays = self.graph.anchors.strays
        if strays is not None and not np.isin(strays[1], fitted.rows).all():
            fitted = with_strays(fitted, *strays)
        # New rows have their noise, so they are placed among anchors that have theirs.
        measured = as_measured(fitted.extension.points)
        return replace(fitted, extension=replace(fitted.extension, points=measured))

    @cached_property
    def _restoring(self) -> Restoring:
        anchors, geometry = self.graph.anchors, self.graph.sample.geometry
        coarse = geometry is Geometry.SURFACE and not self.graph.every_row
        sheet = coarse and self.graph.is_two_dimensional
        return Restoring(self.solve, self.rods, self.width, geometry, anchors.search.workers, sheet)

    @cached_property
    def _restored(self) -> Restored:
        return carry_down(self.skeleton, self._polished, self._restoring)

    @cached_property
    def _polished(self) -> Restored:
        skeleton, graph = self.skeleton, self.skeleton.plan.graph
        # Forcing the lengths into fewer dimensions than the data has would only add noise.
        wide = intrinsic_dimension(self.solve.ratios) >= SPECTRUM_SIZE
        if self.graph.sample.geometry is Geometry.CLOUD:
            wide |= bool(self.solve.ratios[: self._restoring.shown].sum() < _MOSTLY)
        wide |= skeleton.has_few_landmarks and self.graph.is_of_a_cloud
        if skeleton.links is None or wide or (self.graph.every_row and graph.n <= NEIGHBORS):
            return self.unpolished
        points = skeleton.points.take(skeleton.solved)
        rods = graph.inner() if graph is skeleton.links else graph.two_steps(points)
        start = self.solve.coordinates
        if self.graph.links.hinged:  # each part has swung into a plane of its own
            start = side_by_side(
                start, graph.parts, self.width, float(graph.distances.max()), False
            )
        return refine(points, graph, rods, start, self._restoring)
