"""The parts that the states of several estimators have, as trees of plain values."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeVar

from lsde.data.categories import categorical, code_of
from lsde.data.filled import FilledPoints
from lsde.data.incomplete import IncompletePoints
from lsde.data.metric import MetricPoints
from lsde.data.points import EuclideanPoints, Points
from lsde.data.precomputed import DistanceGraph, DistanceTable
from lsde.data.scaling import Scaling
from lsde.io.row_table import Tree
from lsde.neighbors.cell_index import Cells
from lsde.neighbors.indexed import IndexedPoints
from lsde.outliers.amounts import Amounts
from lsde.outliers.novelty import Calibration
from lsde.outliers.screen import Screen
from lsde.place.extension import Extension
from lsde.sdp.certificate import Certificate
from lsde.sdp.kernel import FactoredKernel, TreeKernel
from lsde.sdp.solution import Solution
from lsde.solve.solve import Solve

T = TypeVar("T")
# The names that are stored as they are.
_SOLVE = (
    *("edges", "rejected", "eigenvalues", "coordinates"),
    *("connectivity", "n_neighbors", "landmarks"),
)
_SOLUTION = "unit", "weights", "strain", "n_iter", "history", "solver"
_TREE_KERNEL = "regression", "innovation", "nodes"
_SCREEN = "dimension", "heights", "gaps", "limits", "unit", "counts"
_CELLS = "centre", "unit", "axes", "means", "probes", "surplus"


def named(value: Any, *names: str) -> Tree:
    return {name: getattr(value, name) for name in names}


def only(tree: Tree, *names: str) -> Tree:
    return {name: tree[name] for name in names}


def if_present(tree: Tree, *names: str) -> Tree:
    return {name: tree[name] for name in names if name in tree}


def maybe(function: Callable[[Any], T], value: Any) -> T | None:
    return None if value is None else function(value)


def points_tree(points: Points) -> Tree:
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
    cells = named(points.cells, *_CELLS) if isinstance(points, IndexedPoints) else None
    return tree | {"form": form, "cells": cells}


def points_from(tree: Tree) -> Points:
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


def solve_tree(solve: Solve) -> Tree:
    kernel = solve.solution.kernel
    return {
        "numbers": solve.rows,
        "kernel": named(
            kernel, *_TREE_KERNEL if isinstance(kernel, TreeKernel) else ["coordinates"]
        ),
        "certificate": asdict(solve.solution.certificate),
        **named(solve, *_SOLVE),
        **named(solve.solution, *_SOLUTION),
    }


def solve_from(tree: Tree) -> Solve:
    kernel = (TreeKernel if "nodes" in tree["kernel"] else FactoredKernel)(**tree["kernel"])
    certificate = Certificate(**tree["certificate"])
    solution = Solution(kernel=kernel, certificate=certificate, **only(tree, *_SOLUTION))
    return Solve(rows=tree["numbers"], solution=solution, **only(tree, *_SOLVE))


def screen_tree(screen: Screen) -> Tree:
    amounts = maybe(Amounts._asdict, screen.amounts)
    return {"points": points_tree(screen.points), "amounts": amounts, **named(screen, *_SCREEN)}


def screen_from(tree: Tree) -> Screen:
    amounts = maybe(lambda fields: Amounts(**fields), tree.get("amounts"))
    return Screen(points_from(tree["points"]), amounts=amounts, **if_present(tree, *_SCREEN))


def calibration_tree(calibration: Calibration) -> Tree:
    return {"screen": screen_tree(calibration.screen), "ordinary": calibration.ordinary}


def calibration_from(tree: Tree) -> Calibration:
    return Calibration(screen_from(tree["screen"]), tree["ordinary"])


def extension_tree(extension: Extension) -> Tree:
    fields = named(extension, "coordinates", "spacing", "scale")
    return {"points": points_tree(extension.points), **fields}


def extension_from(tree: Tree, width: int) -> Extension:
    points, k = points_from(tree["points"]), Extension.neighbors_for(width)
    return Extension(points, tree["coordinates"], k, tree["spacing"], tree["scale"])


def scaling_tree(scaling: Scaling) -> Tree:
    """The codes of the names are not kept, as they are their hashes."""
    codes = tuple(scaling.codes.values())
    names = tuple(scaling.names[code] for code in sorted(scaling.names))
    return named(scaling, "kinds", "deviations") | {"codes": codes, "names": names}


def scaling_from(tree: Tree) -> Scaling:
    codes = dict(zip(categorical(tree["kinds"]), tree["codes"]))
    names = {code_of(name): name for name in tree["names"]}
    return Scaling(tree["kinds"], tree["deviations"], codes, names)
