"""What a fitted model is, as a tree of plain values, whatever classes hold it today.

docs/saving.md lists these names. Changing one, or what it means, needs a new ``schema.VERSION`` and
a migration.
"""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeVar

from lsde.data.filled import FilledPoints
from lsde.data.incomplete import IncompletePoints
from lsde.data.metric import MetricPoints
from lsde.data.points import EuclideanPoints, Points
from lsde.data.precomputed import DistanceGraph, DistanceTable
from lsde.graph.counts import CellCounts
from lsde.graph.geometry import Geometry
from lsde.io.row_table import Tree
from lsde.neighbors.cell_index import Cells
from lsde.neighbors.indexed import IndexedPoints
from lsde.neighbors.lists import Neighbors
from lsde.outliers.amounts import Amounts
from lsde.outliers.novelty import Calibration, Detection, Novelty
from lsde.outliers.screen import Screen
from lsde.place.extension import Extension
from lsde.place.fitted_map import Fit, FittedMap
from lsde.place.quality import Quality
from lsde.sdp.certificate import Certificate
from lsde.sdp.kernel import FactoredKernel, TreeKernel
from lsde.sdp.solution import Solution
from lsde.solve.solve import Solve
from lsde.stream.cell_history import CellHistory
from lsde.stream.cover import Cover
from lsde.stream.keys import Entries, Ledger
from lsde.stream.state import Admission, Empty, Stream

T = TypeVar("T")
State = Fit | Stream | Empty | Detection
# The names that are stored as they are.
_SOLVE = (
    *("edges", "rejected", "eigenvalues", "coordinates"),
    *("connectivity", "n_neighbors", "landmarks"),
)
_SOLUTION = "unit", "weights", "strain", "n_iter", "history", "solver"
_TREE_KERNEL = "regression", "innovation", "nodes"
_SCREEN = "dimension", "heights", "gaps", "limits", "unit", "counts"
_CELLS = "centre", "unit", "axes", "means", "probes", "surplus"
_COUNTS = "population", "closest", "pairs", "witnesses", "approach", "offered"
_ADMISSION = "counted", "screened_at", "rejections", "suspects"
SCHEDULE = (
    *("seen", "mapped", "solved", "solves", "added", "pieces", "spacing", "drift"),
    *("strays", "gaps", "warned", "screened_from", "room", "streak"),
)
# These are stored only if they are not False or 0.
_OPTIONAL_IN_STREAM = "traces_removed", "frame_blurred", "novelty_from"
_OPTIONAL_IN_KEYS = ("indexed_until",)


def tree_of(state: State) -> Tree:
    if isinstance(state, Empty):
        return {"empty": _named(state, "seen", "solves", "width", "warned")}
    if isinstance(state, Detection):
        return {"outliers": _outliers(state.novelty.screen, state.novelty), "scores": state.scores}
    assert state.novelty is not None
    tree = {
        "map": _map(state.map),
        "solve": _solve(state.map.solve),
        "outliers": _outliers(state.map.screen, state.novelty),
    }
    if isinstance(state, Stream):
        return tree | {"stream": _stream(state)}
    quality = _maybe(asdict, state.quality)
    return tree | _named(state, "embedding", "scores", "expansion") | {"quality": quality}


def state_of(tree: Tree) -> State:
    if "empty" in tree:
        return Empty(**tree["empty"])
    screen, novelty = _outliers_from(tree["outliers"])
    if "map" not in tree:
        return Detection(novelty, tree["scores"])
    fitted = _map_from(tree["map"], _solve_from(tree["solve"]), screen)
    if "stream" in tree:
        return _stream_from(tree["stream"], fitted, novelty)
    quality = _maybe(lambda figures: Quality(**figures), tree["quality"])
    return Fit(fitted, tree["embedding"], tree["scores"], novelty, tree["expansion"], quality)


def _named(value: Any, *names: str) -> Tree:
    return {name: getattr(value, name) for name in names}


def _only(tree: Tree, *names: str) -> Tree:
    return {name: tree[name] for name in names}


def _named_if_set(value: Any, *names: str) -> Tree:
    return {name: member for name, member in _named(value, *names).items() if member}


def _if_present(tree: Tree, *names: str) -> Tree:
    return {name: tree[name] for name in names if name in tree}


def _maybe(function: Callable[[Any], T], value: Any) -> T | None:
    return None if value is None else function(value)


def _points(points: Points) -> Tree:
    tree: Tree = {"rows": (points.rows,)}
    if isinstance(points, DistanceTable):
        return tree | {"form": "table", "columns": points.columns}
    if isinstance(points, DistanceGraph):
        return tree | {"form": "graph", "columns": points.nodes}
    if isinstance(points, MetricPoints):
        return tree | {"form": "metric", "metric": points.metric}
    if not isinstance(points, EuclideanPoints) or points.fills_gaps:
        return tree | {"form": "filled" if points.fills_gaps else "incomplete"}
    form = "correlation" if points.centred else "cosine" if points.spherical else "euclidean"
    cells = _named(points.cells, *_CELLS) if isinstance(points, IndexedPoints) else None
    return tree | {"form": form, "cells": cells}


def _points_from(tree: Tree) -> Points:
    form, (rows,) = tree["form"], tree["rows"]
    if form in ("table", "graph"):
        return (DistanceTable if form == "table" else DistanceGraph)(rows, tree["columns"])
    if form == "metric":
        return MetricPoints(rows, tree["metric"])
    if form in ("filled", "incomplete"):
        return (FilledPoints if form == "filled" else IncompletePoints)(rows)
    kind = form != "euclidean", form == "correlation"
    if tree["cells"] is None:
        return EuclideanPoints(rows, *kind)
    return IndexedPoints(rows, *kind, Cells(**tree["cells"]))


def _map(fitted: FittedMap) -> Tree:
    return {
        "points": _points(fitted.extension.points),
        "numbers": fitted.rows,
        **_named(fitted.extension, "coordinates", "spacing", "scale"),
        **_named(fitted, "width", "strain", "kernel", "outline", "misfit"),
    }


def _map_from(tree: Tree, solve: Solve, screen: Screen | None) -> FittedMap:
    points, k = _points_from(tree["points"]), Extension.neighbors_for(tree["width"])
    extension = Extension(points, tree["coordinates"], k, tree["spacing"], tree["scale"])
    rest = _only(tree, "width", "strain", "kernel", "outline") | _if_present(tree, "misfit")
    return FittedMap(solve, extension, tree["numbers"], screen, **rest)


def _solve(solve: Solve) -> Tree:
    kernel = solve.solution.kernel
    return {
        "numbers": solve.rows,
        "kernel": _named(
            kernel, *_TREE_KERNEL if isinstance(kernel, TreeKernel) else ["coordinates"]
        ),
        "certificate": asdict(solve.solution.certificate),
        **_named(solve, *_SOLVE),
        **_named(solve.solution, *_SOLUTION),
    }


def _solve_from(tree: Tree) -> Solve:
    kernel = (TreeKernel if "nodes" in tree["kernel"] else FactoredKernel)(**tree["kernel"])
    certificate = Certificate(**tree["certificate"])
    solution = Solution(kernel=kernel, certificate=certificate, **_only(tree, *_SOLUTION))
    return Solve(rows=tree["numbers"], solution=solution, **_only(tree, *_SOLVE))


def _screen(screen: Screen) -> Tree:
    amounts = _maybe(Amounts._asdict, screen.amounts)
    return {"points": _points(screen.points), "amounts": amounts, **_named(screen, *_SCREEN)}


def _screen_from(tree: Tree) -> Screen:
    amounts = _maybe(lambda named: Amounts(**named), tree.get("amounts"))
    return Screen(_points_from(tree["points"]), amounts=amounts, **_if_present(tree, *_SCREEN))


def _outliers(screen: Screen | None, novelty: Novelty) -> Tree:
    # A robust model has its screen already, and the rest of a calibration is quick.
    known = novelty.known_calibration if novelty.screen is None else None
    return {
        "screen": _maybe(_screen, screen),
        "screened": novelty.screen is not None,
        "points": _points(novelty.points),
        "calibration": _maybe(
            lambda c: {"screen": _screen(c.screen), "ordinary": c.ordinary}, known
        ),
        **_named(novelty, "counts", "rows", "scores", "exact"),
    }


def _outliers_from(tree: Tree) -> tuple[Screen | None, Novelty]:
    screen = _maybe(_screen_from, tree["screen"])
    rest = _only(tree, "counts", "rows", "scores", "exact")
    novelty = Novelty(
        _points_from(tree["points"]), screen=screen if tree["screened"] else None, **rest
    )
    known = _maybe(
        lambda c: Calibration(_screen_from(c["screen"]), c["ordinary"]), tree.get("calibration")
    )
    return screen, novelty.knowing(known)


def _stream(stream: Stream) -> Tree:
    cover, cells = stream.cover, stream.cover.cells
    return {
        "keys": _named(stream.ledger.entries, "numbers", "keys", "sums")
        | _named(stream.ledger, "complete_from", "given")
        | _named_if_set(stream.ledger, *_OPTIONAL_IN_KEYS),
        "history": {"rows": stream.history},
        "latest": {"rows": stream.latest, "numbers": stream.latest_numbers},
        "visitors": _maybe(lambda held: {"rows": held[:1], "numbers": held[1]}, stream.visitors),
        "anchors": {
            "points": _points(cover.points),
            "numbers": cover.rows,
            "radius": cover.radius,
            **_named(cells, "visited", "nearest", "distances"),
            **_named(cells.counts, *_COUNTS),
        },
        "admission": _maybe(lambda admission: _named(admission, *_ADMISSION), stream.admission),
        "neighbors": _maybe(tuple, stream.near),
        "geometry": stream.geometry.value,
        **_named(stream, *SCHEDULE, "embedding", "scores"),
        **_named_if_set(stream, *_OPTIONAL_IN_STREAM),
    }


def _stream_from(tree: Tree, fitted: FittedMap, novelty: Novelty) -> Stream:
    anchors = tree["anchors"]
    counts = CellCounts(**_only(anchors, *_COUNTS))
    cells = CellHistory(counts, **_only(anchors, "visited", "nearest", "distances"))
    entries = Entries(**_only(keys := tree["keys"], "numbers", "keys", "sums"))
    counters = _only(keys, "complete_from", "given") | _if_present(keys, *_OPTIONAL_IN_KEYS)
    return Stream(
        map=fitted,
        cover=Cover(_points_from(anchors["points"]), anchors["numbers"], cells, anchors["radius"]),
        novelty=novelty,
        ledger=Ledger((entries,), **counters),
        history=tree["history"]["rows"],
        latest=tree["latest"]["rows"],
        latest_numbers=tree["latest"]["numbers"],
        visitors=_maybe(lambda held: (*held["rows"], held["numbers"]), tree["visitors"]),
        admission=_maybe(lambda admission: Admission(**admission), tree["admission"]),
        near=_maybe(Neighbors._make, tree["neighbors"]),
        geometry=Geometry(tree["geometry"]),
        **_only(tree, *SCHEDULE, "embedding", "scores"),
        **_if_present(tree, *_OPTIONAL_IN_STREAM),
    )
