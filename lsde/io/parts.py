"""Convert the parts that several estimators' states have to plain trees, and back.

A plain tree is a nest of dictionaries with arrays and scalars for leaves. Every name in it is part
of the file format. The name "rows" is reserved for training rows, as a tuple of blocks, which
``row_table`` looks for. Row numbers are therefore stored as "numbers".
"""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeVar

from lsde.data.categories import find_categorical_columns, hash_category
from lsde.data.imputation import FilledPoints
from lsde.data.metric import IncompletePoints, MetricPoints
from lsde.data.points import EuclideanPoints, Points
from lsde.data.precomputed import DistanceGraph, DistanceTable
from lsde.data.scaling import Scaling
from lsde.neighbors.cell_index import Cells
from lsde.neighbors.indexed_points import IndexedPoints
from lsde.outliers.amounts import Amounts
from lsde.outliers.novelty import Calibration
from lsde.outliers.screen import Screen
from lsde.place.extension import Extension
from lsde.sdp.certificate import Certificate
from lsde.sdp.kernel import FactoredKernel, TreeKernel
from lsde.sdp.solution import Solution
from lsde.solve.result import SolveResult

T = TypeVar("T")
Tree = dict[str, Any]

# The fields of each class that are stored under their own names. If one is renamed, the functions
# below must translate, as the stored name has to stay.
_SOLVE_FIELDS = (
    "edges",
    "rejected",
    "eigenvalues",
    "coordinates",
    "connectivity",
    "n_neighbors",
    "landmarks",
)
_SOLUTION_FIELDS = "unit", "weights", "strain", "n_iter", "history", "solver"
_TREE_KERNEL_FIELDS = "regression", "innovation", "nodes"
_SCREEN_FIELDS = "dimension", "heights", "gaps", "limits", "unit", "counts"
_CELLS_FIELDS = "centre", "unit", "axes", "means", "probes", "surplus"


def attributes_of(value: Any, *names: str) -> Tree:
    """Return these attributes of an object, as a dictionary."""
    return {name: getattr(value, name) for name in names}


def pick(tree: Tree, *names: str) -> Tree:
    """Return the entries of a tree that have these names, all of which must be there."""
    return {name: tree[name] for name in names}


def omit(tree: Tree, *names: str) -> Tree:
    """Return the entries of a tree that have none of these names."""
    return {name: value for name, value in tree.items() if name not in names}


def apply_unless_none(function: Callable[[Any], T], value: Any) -> T | None:
    """Return ``function(value)``, or None if the value is None."""
    return None if value is None else function(value)


def points_to_tree(points: Points) -> Tree:
    """Describe points by their rows, and by a "form" that says how they are measured."""
    tree: Tree = {"rows": (points.rows,)}
    if isinstance(points, DistanceTable):
        return tree | {"form": "table", "columns": points.columns}
    if isinstance(points, DistanceGraph):
        return tree | {"form": "graph", "columns": points.nodes}
    if isinstance(points, MetricPoints):
        return tree | {"form": "metric", "metric": points.metric}
    if points.fills_gaps:
        return tree | {"form": "filled"}
    if not isinstance(points, EuclideanPoints):
        return tree | {"form": "incomplete"}
    cells = None
    if isinstance(points, IndexedPoints):
        cells = attributes_of(points.cells, *_CELLS_FIELDS)
    return tree | {"form": euclidean_form(points.spherical, points.centred), "cells": cells}


def euclidean_form(is_spherical: bool, is_centred: bool) -> str:
    """Return the stored "form" of Euclidean points, whose rows may be normalised and centred."""
    if is_centred:
        return "correlation"
    return "cosine" if is_spherical else "euclidean"


def points_from_tree(tree: Tree) -> Points:
    """Rebuild points, of the class that their "form" names."""
    form = tree["form"]
    (rows,) = tree["rows"]
    if form == "table":
        return DistanceTable(rows, tree["columns"])
    if form == "graph":
        return DistanceGraph(rows, tree["columns"])
    if form == "metric":
        return MetricPoints(rows, tree["metric"])
    if form == "filled":
        return FilledPoints(rows)
    if form == "incomplete":
        return IncompletePoints(rows)
    is_spherical = form != "euclidean"
    is_centred = form == "correlation"
    if tree["cells"] is None:
        return EuclideanPoints(rows, is_spherical, is_centred)
    return IndexedPoints(rows, is_spherical, is_centred, Cells(**tree["cells"]))


def solve_to_tree(solve: SolveResult) -> Tree:
    """Describe a solve, with the fields of its solution beside its own."""
    kernel = solve.solution.kernel
    kernel_fields = _TREE_KERNEL_FIELDS if isinstance(kernel, TreeKernel) else ("coordinates",)
    return {
        "numbers": solve.rows,
        "kernel": attributes_of(kernel, *kernel_fields),
        "certificate": asdict(solve.solution.certificate),
        **attributes_of(solve, *_SOLVE_FIELDS),
        **attributes_of(solve.solution, *_SOLUTION_FIELDS),
    }


def solve_from_tree(tree: Tree) -> SolveResult:
    """Rebuild a solve. The class of its kernel is known by the kernel's fields."""
    kernel_class = TreeKernel if "nodes" in tree["kernel"] else FactoredKernel
    solution = Solution(
        kernel=kernel_class(**tree["kernel"]),
        certificate=Certificate(**tree["certificate"]),
        **pick(tree, *_SOLUTION_FIELDS),
    )
    return SolveResult(rows=tree["numbers"], solution=solution, **pick(tree, *_SOLVE_FIELDS))


def screen_to_tree(screen: Screen) -> Tree:
    """Describe an outlier screen: its reference points and its limits."""
    return {
        "points": points_to_tree(screen.points),
        "amounts": apply_unless_none(Amounts._asdict, screen.amounts),
        **attributes_of(screen, *_SCREEN_FIELDS),
    }


def screen_from_tree(tree: Tree) -> Screen:
    """Rebuild an outlier screen. The fields that an older one lacks take their defaults."""
    amounts = apply_unless_none(lambda fields: Amounts(**fields), tree.get("amounts"))
    stored_fields = {name: tree[name] for name in _SCREEN_FIELDS if name in tree}
    return Screen(points_from_tree(tree["points"]), amounts=amounts, **stored_fields)


def calibration_to_tree(calibration: Calibration) -> Tree:
    return {"screen": screen_to_tree(calibration.screen), "ordinary": calibration.ordinary}


def calibration_from_tree(tree: Tree) -> Calibration:
    return Calibration(screen_from_tree(tree["screen"]), tree["ordinary"])


def extension_to_tree(extension: Extension) -> Tree:
    """Describe an out-of-sample extension, without its number of neighbours."""
    return {
        "points": points_to_tree(extension.points),
        **attributes_of(extension, "coordinates", "spacing", "scale"),
    }


def extension_from_tree(tree: Tree, width: int) -> Extension:
    """Rebuild an extension, with the number of neighbours that a map of this width needs."""
    points = points_from_tree(tree["points"])
    n_neighbors = Extension.neighbors_for(width)
    return Extension(points, tree["coordinates"], n_neighbors, tree["spacing"], tree["scale"])


def scaling_to_tree(scaling: Scaling) -> Tree:
    """Describe a scaling. A category's code is a hash of its name, so the names need no keys."""
    return {
        **attributes_of(scaling, "kinds", "deviations"),
        "codes": tuple(scaling.codes.values()),
        "names": tuple(scaling.names[code] for code in sorted(scaling.names)),
    }


def scaling_from_tree(tree: Tree) -> Scaling:
    """Rebuild a scaling, whose "codes" are in the order of its categorical columns."""
    codes = dict(zip(find_categorical_columns(tree["kinds"]), tree["codes"]))
    names = {hash_category(name): name for name in tree["names"]}
    return Scaling(tree["kinds"], tree["deviations"], codes, names)
