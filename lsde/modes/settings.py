"""What a user asked for, checked and in the form that the stages take."""

from dataclasses import dataclass

from lsde.graph.neighbors import Search
from lsde.sdp.problem import Rods

SPECTRUM_SIZE = 10  # eigenvalues reported, at the least


@dataclass(frozen=True)
class Settings:
    """``None`` stands for "auto"."""

    n_components: int | None
    n_neighbors: int | None
    rods: Rods
    robust: bool
    solver: str
    tol: float
    max_iter: int | None
    search: Search
    n_landmarks: int | None = None
    method: str = "skeleton"
    refine_patches: bool = True
    max_anchors: int = 4000

    @property
    def rank(self) -> int:
        """How many eigenvalues and coordinates to keep."""
        return max(SPECTRUM_SIZE, (self.n_components or 0) + 2)
