"""Convert an estimator's fitted state to a plain tree, and back.

The tree's names stay fixed, whatever classes hold the state today. docs/saving.md lists them.
Changing one, or what it means, needs a new ``schema.VERSION`` and a migration.
"""

from dataclasses import asdict

from lsde.io import parts
from lsde.io.parts import Tree, apply_unless_none, attributes_of, pick
from lsde.io.stream_state import stream_from_tree, stream_to_tree
from lsde.outliers.novelty import DetectorState, Novelty
from lsde.outliers.screen import Screen
from lsde.place.fitted_map import BatchState, FittedMap
from lsde.place.quality import Quality
from lsde.stream.state import Stream

# The state of a batch embedder, of a stream, or of an outlier detector.
State = BatchState | Stream | DetectorState

# The fields of each class that are stored under their own names.
_MAP_FIELDS = "width", "laid_out", "misfit"
_NOVELTY_FIELDS = "counts", "rows", "scores", "exact"


def state_to_tree(state: State) -> Tree:
    """Describe an estimator's fitted state."""
    if isinstance(state, Stream):
        return {"stream": stream_to_tree(state)}
    if isinstance(state, DetectorState):
        outliers = _outliers_to_tree(state.novelty.screen, state.novelty)
        return {"outliers": outliers, "scores": state.scores}
    return {
        "map": _map_to_tree(state.map),
        "solve": parts.solve_to_tree(state.map.solve),
        "outliers": _outliers_to_tree(state.map.screen, state.novelty),
        "quality": apply_unless_none(asdict, state.quality),
        **attributes_of(state, "embedding", "scores", "expansion"),
    }


def state_from_tree(tree: Tree) -> State:
    """Rebuild a fitted state, whose class is known by the entries that the tree has."""
    if "stream" in tree:
        return stream_from_tree(tree["stream"])
    screen, novelty = _outliers_from_tree(tree["outliers"])
    if "map" not in tree:
        return DetectorState(novelty, tree["scores"])
    fitted = _map_from_tree(tree["map"], tree["solve"], screen)
    quality = apply_unless_none(lambda figures: Quality(**figures), tree["quality"])
    return BatchState(
        fitted, tree["embedding"], tree["scores"], novelty, tree["expansion"], quality
    )


def _map_to_tree(fitted: FittedMap) -> Tree:
    """Describe a map, without its solve and its screen."""
    return {
        "numbers": fitted.rows,
        **parts.extension_to_tree(fitted.extension),
        **attributes_of(fitted, *_MAP_FIELDS),
    }


def _map_from_tree(tree: Tree, solve_tree: Tree, screen: Screen | None) -> FittedMap:
    return FittedMap(
        parts.solve_from_tree(solve_tree),
        parts.extension_from_tree(tree, tree["width"]),
        tree["numbers"],
        screen=screen,
        **pick(tree, *_MAP_FIELDS),
    )


def _outliers_to_tree(screen: Screen | None, novelty: Novelty) -> Tree:
    """Describe the outlier screen of a robust model, and what any model's p-values are made from.

    If ``novelty`` has a screen it is that same one, so "screened" only says whether it does.
    """
    is_screened = novelty.screen is not None
    # With the screen at hand, the rest of a calibration is quick to work out again.
    calibration = None if is_screened else novelty.known_calibration
    return {
        "screen": apply_unless_none(parts.screen_to_tree, screen),
        "screened": is_screened,
        "points": parts.points_to_tree(novelty.points),
        "calibration": apply_unless_none(parts.calibration_to_tree, calibration),
        **attributes_of(novelty, *_NOVELTY_FIELDS),
    }


def _outliers_from_tree(tree: Tree) -> tuple[Screen | None, Novelty]:
    """Rebuild the outlier screen, if there is one, and what the p-values are made from."""
    screen = apply_unless_none(parts.screen_from_tree, tree["screen"])
    novelty = Novelty(
        parts.points_from_tree(tree["points"]),
        screen=screen if tree["screened"] else None,
        **pick(tree, *_NOVELTY_FIELDS),
    )
    calibration = apply_unless_none(parts.calibration_from_tree, tree.get("calibration"))
    return screen, novelty.with_calibration(calibration)
