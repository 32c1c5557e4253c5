"""What a fitted model is, as a tree of plain values, whatever classes hold it today.

docs/saving.md lists these names. Changing one, or what it means, needs a new ``schema.VERSION`` and
a migration.
"""

from dataclasses import asdict

from lsde.io import parts
from lsde.io.parts import maybe, named, only
from lsde.io.row_table import Tree
from lsde.io.stream_state import stream_from, stream_tree
from lsde.outliers.novelty import Detection, Novelty
from lsde.outliers.screen import Screen
from lsde.place.fitted_map import Fit, FittedMap
from lsde.place.quality import Quality
from lsde.stream.state import Stream

State = Fit | Stream | Detection


def tree_of(state: State) -> Tree:
    """Describe an estimator's fitted state."""
    if isinstance(state, Stream):
        return {"stream": stream_tree(state)}
    if isinstance(state, Detection):
        outliers = _outliers_tree(state.novelty.screen, state.novelty)
        return {"outliers": outliers, "scores": state.scores}
    return {
        "map": _map_tree(state.map),
        "solve": parts.solve_tree(state.map.solve),
        "outliers": _outliers_tree(state.map.screen, state.novelty),
        "quality": maybe(asdict, state.quality),
        **named(state, "embedding", "scores", "expansion"),
    }


def state_of(tree: Tree) -> State:
    """Rebuild a fitted state from its ``tree_of``."""
    if "stream" in tree:
        return stream_from(tree["stream"])
    screen, novelty = _outliers_from(tree["outliers"])
    if "map" not in tree:
        return Detection(novelty, tree["scores"])
    stored = tree["map"]
    fitted = FittedMap(
        parts.solve_from(tree["solve"]),
        parts.extension_from(stored, stored["width"]),
        stored["numbers"],
        screen=screen,
        **only(stored, "width", "laid_out", "misfit"),
    )
    quality = maybe(lambda figures: Quality(**figures), tree["quality"])
    return Fit(fitted, tree["embedding"], tree["scores"], novelty, tree["expansion"], quality)


def _map_tree(fitted: FittedMap) -> Tree:
    fields = named(fitted, "width", "laid_out", "misfit")
    return {"numbers": fitted.rows, **parts.extension_tree(fitted.extension), **fields}


def _outliers_tree(screen: Screen | None, novelty: Novelty) -> Tree:
    # A robust model has its screen already, and the rest of a calibration is quick.
    known = novelty.known_calibration if novelty.screen is None else None
    return {
        "screen": maybe(parts.screen_tree, screen),
        "screened": novelty.screen is not None,
        "points": parts.points_tree(novelty.points),
        "calibration": maybe(parts.calibration_tree, known),
        **named(novelty, "counts", "rows", "scores", "exact"),
    }


def _outliers_from(tree: Tree) -> tuple[Screen | None, Novelty]:
    screen = maybe(parts.screen_from, tree["screen"])
    novelty = Novelty(
        parts.points_from(tree["points"]),
        screen=screen if tree["screened"] else None,
        **only(tree, "counts", "rows", "scores", "exact"),
    )
    return screen, novelty.knowing(maybe(parts.calibration_from, tree.get("calibration")))
