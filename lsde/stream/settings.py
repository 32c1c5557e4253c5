"""What a user asked of a stream: the parameters for its fits, and those that it uses itself."""

from dataclasses import dataclass

from lsde.data.points import Metric
from lsde.neighbors.search import Search
from lsde.parameters import Parameters, checked, may_lay_out, search_of
from lsde.sample.anchor_graph import anchor_cap
from lsde.stream.window import Window

_ANCHORS = 2000  # for max_anchors="auto", without history


@dataclass(frozen=True)
class Measuring:
    """The parameters that a stream keeps, to work out again what it does not store."""

    metric: Metric
    search: Search
    robust: bool
    contamination: float | None
    keep_history: bool


@dataclass(frozen=True)
class Settings:
    """Checked parameters, in which ``None`` stands for "auto"."""

    parameters: Parameters  # as given, for the stages
    measuring: Measuring
    n_neighbors: int | None
    n_landmarks: int | None
    anchors: int  # the most that a map without history rests on
    caps_anchors: bool  # whether that also bounds a map at true scale
    may_lay_out: bool
    separation: float
    window: Window

    @classmethod
    def of(cls, parameters: Parameters) -> "Settings":
        p = checked(parameters)
        measuring = Measuring(
            p["metric"], search_of(p), bool(p["robust"]), p["contamination"], p["keep_history"]
        )
        return cls(
            parameters=parameters,
            measuring=measuring,
            n_neighbors=p["n_neighbors"],
            n_landmarks=p["n_landmarks"],
            anchors=anchor_cap(p["max_anchors"] or _ANCHORS, p["n_landmarks"]),
            caps_anchors=p["max_anchors"] is not None or not p["keep_history"],
            may_lay_out=may_lay_out(p),
            separation=p["separation"],
            window=p["window"],
        )

    @property
    def search(self) -> Search:
        return self.measuring.search

    @property
    def keep_history(self) -> bool:
        return self.measuring.keep_history
