"""A solved skeleton, and whether its kernel fits the columns shown."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lsde.embed.alignment import align
from lsde.embed.isometric.carry import carry_down
from lsde.embed.isometric.refinement import Restored, Restoring, refine
from lsde.embed.isometric.strays import with_strays
from lsde.embed.misfit import FITS
from lsde.graph.geometry import Geometry
from lsde.graph.tangents import typical_dimension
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

    @cached_property
    def fits(self) -> bool:
        if self.skeleton.links is None:
            return not self.unpolished.coordinates[:, self._restoring.shown :].any()
        points = self.skeleton.points.take(self.skeleton.solved)
        return (
            self._restoring.misfit(points, self.skeleton.plan.graph, self._polished.coordinates)
            <= FITS
        )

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
        skeleton, start = self.skeleton, self._polished if polish and self.fits else self.unpolished
        coordinates, strain = carry_down(skeleton, start, self._restoring)
        kept, coordinates = np.sort(skeleton.order), coordinates[np.argsort(skeleton.order)]
        points = skeleton.points if len(kept) == len(skeleton.rows) else skeleton.points.take(kept)
        extension = Extension(points, coordinates, Extension.neighbors_for(self.width))
        fitted = FittedMap(self.solve, extension, skeleton.rows[kept], None, self.width, strain)
        strays = self.graph.anchors.strays
        if strays is None or np.isin(strays[1], fitted.rows).all():
            return fitted
        return with_strays(fitted, *strays)

    @cached_property
    def _restoring(self) -> Restoring:
        anchors, geometry = self.graph.anchors, self.graph.sample.geometry
        if sheet := geometry is Geometry.SURFACE and not self.graph.every_row:
            along = self.graph.links.two_steps(anchors.points).nearest(NEIGHBORS)
            sheet = typical_dimension(anchors.points, along) == 2
        return Restoring(self.solve, self.rods, self.width, geometry, anchors.search.workers, sheet)

    @cached_property
    def _polished(self) -> Restored:
        skeleton, graph = self.skeleton, self.skeleton.plan.graph
        # Forcing the lengths into fewer dimensions than the data has would only add noise.
        wide = intrinsic_dimension(self.solve.ratios) >= SPECTRUM_SIZE
        if skeleton.links is None or wide or (self.graph.every_row and graph.n <= NEIGHBORS):
            return self.unpolished
        points = skeleton.points.take(skeleton.solved)
        rods = graph.inner() if graph is skeleton.links else graph.two_steps(points)
        return refine(points, graph, rods, self.solve.coordinates, self._restoring)
