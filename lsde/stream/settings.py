"""What a user asked of a stream: the parameters for its fits, and those that it uses itself."""

from dataclasses import dataclass, replace

from lsde.neighbors.search import Search
from lsde.parameters import Parameters, checked, may_lay_out, search_of, solving_of
from lsde.runtime.workers import Workers
from lsde.sample.anchor_graph import anchor_cap
from lsde.sample.layout_limit import LayoutLimit
from lsde.solve.plan import Solving
from lsde.solve.solve import rank_for

_ANCHORS = 2000


@dataclass(frozen=True)
class Settings:
    """``None`` stands for "auto"."""

    parameters: Parameters  # as given
    search: Search
    solving: Solving
    n_components: int | None
    n_neighbors: int | None
    n_landmarks: int | None
    anchor_cap: int
    adds_anchors: bool  # whether that rises for a sheet whose folds need more
    layout_limit: LayoutLimit  # ``max_anchors`` bounds the cover, and not the history
    screening: bool  # whether robust=True
    contamination: float | None
    may_lay_out: bool
    separation: float
    keep_history: bool
    window: int | None

    @classmethod
    def of(cls, parameters: Parameters) -> "Settings":
        p = checked(parameters)
        plain = "n_neighbors n_landmarks contamination separation keep_history window"
        return cls(
            parameters=parameters,
            search=search_of(p),
            solving=solving_of(p, p["verbose"]),
            anchor_cap=anchor_cap(p["max_anchors"] or _ANCHORS, p["n_landmarks"]),
            adds_anchors=p["max_anchors"] is None,
            layout_limit=LayoutLimit(rank_for(p["n_components"])),
            n_components=p["n_components"],
            may_lay_out=may_lay_out(p),
            screening=bool(p["robust"]),
            **{name: p[name] for name in plain.split()},
        )

    @property
    def workers(self) -> Workers:
        return self.search.workers

    def for_a_fit(self, exact: bool, n_landmarks: int | str = "auto") -> Parameters:
        """``max_anchors`` has done its work on the cover, and must not cap the fit again."""
        return {
            **self.parameters,
            "exact": exact,
            "n_landmarks": n_landmarks,
            "max_anchors": "auto",
            "_erasable": True,
        }

    def with_room_for(self, anchors: int) -> "Settings":
        more = self.adds_anchors and anchors > self.anchor_cap
        return replace(self, anchor_cap=anchors) if more else self

    def as_wide_as(self, width: int) -> "Settings":
        """With n_components="auto", the first batch settles the width."""
        same = self.parameters["n_components"] == width
        return self if same else Settings.of({**self.parameters, "n_components": width})
