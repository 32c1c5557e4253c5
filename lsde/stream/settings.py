"""What a user asked of a stream: the parameters for its fits, and those that it uses itself."""

from dataclasses import dataclass

from lsde.data.points import Metric
from lsde.neighbors.search import Search
from lsde.parameters import Parameters, check_parameters, may_lay_out, search_from
from lsde.sample.anchor_graph import anchor_cap
from lsde.stream.window import Window

# The cap on the anchors for max_anchors="auto", without history. More give a map more detail, and
# take more memory and longer refits.
_DEFAULT_MAX_ANCHORS = 2000


@dataclass(frozen=True)
class StoredSettings:
    """The settings that are part of a stream's state, as its derived values depend on them."""

    metric: Metric
    search: Search
    robust: bool
    contamination: float | None
    keep_history: bool


@dataclass(frozen=True)
class Settings:
    """The checked parameters for one change to a stream. ``None`` stands for "auto"."""

    parameters: Parameters  # as the user gave them, for the stages
    stored_settings: StoredSettings
    n_neighbors: int | None
    n_landmarks: int | None
    # The cap on the anchors, which are the rows whose coordinates a map stores. It holds for any
    # map without history.
    max_anchors: int
    caps_true_scale_maps: bool  # true without history, and with it if the user has set the cap
    may_lay_out: bool  # if not, every map is at true scale
    separation: float
    window: Window

    @classmethod
    def of(cls, parameters: Parameters) -> "Settings":
        """Check the parameters of an ``IncrementalSDE``, and return its settings."""
        valid = check_parameters(parameters)
        stored = StoredSettings(
            metric=valid["metric"],
            search=search_from(valid),
            robust=bool(valid["robust"]),
            contamination=valid["contamination"],
            keep_history=valid["keep_history"],
        )
        wanted_anchors = valid["max_anchors"] or _DEFAULT_MAX_ANCHORS
        return cls(
            parameters=parameters,
            stored_settings=stored,
            n_neighbors=valid["n_neighbors"],
            n_landmarks=valid["n_landmarks"],
            max_anchors=anchor_cap(wanted_anchors, valid["n_landmarks"]),
            caps_true_scale_maps=valid["max_anchors"] is not None or not valid["keep_history"],
            may_lay_out=may_lay_out(valid),
            separation=valid["separation"],
            window=valid["window"],
        )

    @property
    def search(self) -> Search:
        return self.stored_settings.search

    @property
    def keep_history(self) -> bool:
        return self.stored_settings.keep_history
