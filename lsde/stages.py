"""The stages of a fit, to be run one at a time. The estimators call these very functions.

    neighbors -> graph -> unfold -> restore, or layout

Each takes values and returns a new one, so any result can be kept and used again. Parameters have
the names, meanings and defaults that they have in ``LandmarkSDE``.

Examples
--------
>>> from lsde import datasets, metrics, stages
>>> X, truth = datasets.make_swiss_roll(800, random_state=0)
>>> unfolding = stages.unfold(stages.graph(stages.neighbors(X)))
>>> metrics.procrustes_error(truth, stages.restore(unfolding).embedding) < 0.02
True
"""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array

from lsde.data.conversion import as_floats
from lsde.data.labels import Labels, class_numbers
from lsde.data.points import Metric
from lsde.data.together import computed_with
from lsde.data.validation import is_dask_array, rows_of
from lsde.embed.layout.maps import Shaping, around_kernel, around_outline, from_a_start
from lsde.embed.layout.starting_map import at_unit_size, checked_start, turned_to
from lsde.embed.map import Map
from lsde.embed.unfolding import Unfolding
from lsde.embed.verdict.trial import can_be_judged
from lsde.parameters import SEPARATION, Parameters, checked, may_lay_out, search_of, solving_of
from lsde.recipes.kind import decide, recipe_for
from lsde.recipes.recipe import Linking
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import SMALL, AnchorGraph, anchor_cap, refuse_a_capped_graph
from lsde.sample.draw import find_neighborhoods, sample_size
from lsde.sample.given import check_graph_alone, graph_beside
from lsde.sample.labelling import labels_for
from lsde.sample.layout_limit import LayoutLimit
from lsde.sample.layout_rows import layout_rows
from lsde.sample.neighborhoods import Neighborhoods
from lsde.skeleton.forecast import refuse_past_exact_rows
from lsde.solve.solve import rank_for, single_point, solve, warn_about
from lsde.solve.spectrum import intrinsic_dimension

__all__ = [
    "AnchorGraph",
    "Map",
    "Neighborhoods",
    "Unfolding",
    "graph",
    "layout",
    "neighbors",
    "restore",
    "unfold",
]


def neighbors(
    X: ArrayLike,
    *,
    neighbors: Any = None,
    exact: bool = False,
    n_neighbors: int | str = "auto",
    metric: Metric = "euclidean",
    robust: bool | str = "auto",
    contamination: float | str = "auto",
    neighbor_search: str = "auto",
    n_components: int | str = 2,
    n_landmarks: int | str = "auto",
    max_anchors: int | str = "auto",
    polish: bool = True,
    layout: bool | str = "auto",
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: bool = False,
) -> Neighborhoods:
    """Find each distinct row's nearest neighbours, and from them what kind of data it is.

    Of a large sheet only a sample is searched, unless ``exact`` asks for every row, as ``SDE``
    does. Of a cloud, as many rows are searched as a layout can take. ``n_components``,
    ``n_landmarks``, ``max_anchors``, ``polish`` and ``layout`` only size those. Later stages read X
    again, so do not change it until they are done. They also keep to the search, threads and seed
    set here.

    ``neighbors`` is a sparse graph of the rows that takes the place of the search.
    """
    p = checked(locals())
    neighbors = computed_with(X, neighbors, "neighbors")
    rows = rows_of(X, metric, refuse_past_exact_rows if exact else None)
    is_a_graph = neighbors is not None or (metric == "precomputed" and sparse.issparse(rows))
    if is_a_graph:
        refuse_a_capped_graph(rows.shape[0], p["max_anchors"], p["n_landmarks"])
    beside = None
    if neighbors is not None:
        rows, beside = graph_beside(rows, neighbors, metric, search_of(p), bool(p["robust"]))
        metric = "precomputed"
    elif is_a_graph:
        check_graph_alone(rows)
    every_row = exact or is_a_graph  # a graph cannot be sampled
    size, limit = (rows.shape[0], None) if every_row else _sizes(p, is_dask_array(rows))
    doubts = bool(p["robust"]), p["contamination"], p["robust"] is False
    found = find_neighborhoods(rows, metric, size, limit, search_of(p), p["n_neighbors"], *doubts)
    assert found.source is not None
    names = tuple(getattr(X, "columns", ()))
    return replace(found, source=replace(found.source, names=names, beside=beside))


def graph(
    neighbors: Neighborhoods,
    *,
    exact: bool = False,
    n_neighbors: int | str = "auto",
    n_components: int | str = 2,
    n_landmarks: int | str = "auto",
    max_anchors: int | str = "auto",
    _erasable: bool = False,  # whether the rows are a stream's, and may leave no digits in a mean
) -> AnchorGraph:
    """Join the rows that are adjacent, with no cracks and no shortcuts between layers.

    With ``exact``, or with no more rows than ``n_landmarks``, or than 500 and ``max_anchors`` if
    that is "auto", every row will go into the solve, as it will of a small sheet that is given as a
    graph. Edit the result with its ``with_edges``.

    The noise around a curve or a sheet is averaged out first, and the distances are then those
    between the averaged rows. An integer ``n_neighbors`` keeps the rows' own. ``n_components`` only
    says what counts as noise: in three components, a thick sheet is a solid.
    """
    p = checked(locals())
    _expect(neighbors, Neighborhoods, "neighbors")
    if exact and neighbors.sampled:
        raise ValueError("These neighbours are of a sample. Pass exact=True to neighbors too.")
    most = p["n_landmarks"] or min(SMALL, p["max_anchors"] or SMALL)
    every_row = exact or (not neighbors.sampled and len(neighbors.rows) <= most)
    asked = Linking(every_row, p["n_neighbors"], p["n_landmarks"], p["max_anchors"])
    sample = decide(neighbors, asked, p["n_components"], _erasable)
    found = recipe_for(sample).link(sample, asked)
    return found if sample is neighbors else replace(found, drawn=neighbors)


def unfold(
    graph: AnchorGraph,
    *,
    n_components: int | str = 2,
    n_landmarks: int | str = "auto",
    method: str = "skeleton",
    C: float | str = "auto",
    loss: str = "squared",
    constraints: str = "equality",
    solver: str = "auto",
    tol: float = 1e-4,
    max_iter: int | None = None,
    robust: bool | str = "auto",
) -> Unfolding:
    """Choose the rows that go into the solve, and find their certified kernel.

    Unless ``robust`` is False, the rows and distances that would fold the map are left out of it.
    A graph that you have edited is solved as it is.
    """
    p = checked(locals())
    _expect(graph, AnchorGraph, "graph")
    sample, recipe = graph.sample, recipe_for(graph.sample)
    if graph.every_row and (p["n_landmarks"] or np.inf) < len(sample.rows):
        raise ValueError(
            "This graph was made for a solve on every row. Pass n_landmarks to graph too, without "
            "exact=True."
        )
    solving = solving_of(p, sample.search.workers.verbose)

    @cache
    def trusting(graph: AnchorGraph) -> Unfolding:
        if method == "factorized":
            from lsde.skeleton.factorized import factorized_skeleton  # it imports cvxpy

            skeleton = factorized_skeleton(graph, recipe.spread(graph), p["n_landmarks"], solving)
        else:
            skeleton = recipe.skeleton(graph, p["n_landmarks"], solving)
        rows = skeleton.rows[skeleton.solved]
        solved = solve(skeleton.plan, rows, skeleton.k, p["n_components"])
        solved = solved.covering(skeleton.scope, skeleton.landmarks)
        if graph.is_averaged:
            solved = solved.of_averaged_rows()
        width = p["n_components"] or max(1, intrinsic_dimension(solved.ratios))
        unfolding = Unfolding(graph, skeleton, solved, solving.rods, width, recipe)
        return unfolding.rejecting(sample.source.overruled) if sample.source else unfolding

    is_judged = p["robust"] is not False and can_be_judged(graph)
    overruled = recipe.overrule(graph, trusting) if is_judged else None
    unfolding = overruled or trusting(graph)
    screened = p["robust"] or (sample.source is not None and sample.source.screen is not None)
    given = not sample.points.complete
    warn_about(unfolding.skeleton.plan, not (given or screened), given)
    return unfolding


def restore(
    unfolding: Unfolding, *, polish: bool = True, layout: bool | str = "auto", init: Any = None
) -> Map:
    """Carry the kernel to all rows, at true scale.

    If ``unfolding.fits``, creases are removed and the lengths restored on the way. ``layout=False``
    does that even if it does not fit. Otherwise, or without ``polish``, the result is the kernel's
    own map. It is turned to lie on any ``init``.
    """
    p = checked(locals())
    _expect(unfolding, Unfolding, "unfold")
    restored = polish and (p["layout"] is False or unfolding.fits)
    graph, fitted = unfolding.graph, unfolding.as_map(restored, parts_apart=polish)
    if polish:
        fitted = replace(fitted, misfit=unfolding.misfit)
    if (start := _checked_start(init, graph.sample, fitted.width)) is not None:
        fitted = turned_to(start, fitted)
    return Map(fitted, graph.measured_sample, graph.drawn or graph.sample).on_its_rows()


def layout(
    neighbors: Neighborhoods,
    outline: Unfolding | ArrayLike,
    *,
    n_neighbors: int | str = "auto",
    separation: float = SEPARATION,
    y: Any = None,
    label_weight: float = 0.0,
    init: Any = None,
) -> Map:
    """Lay all rows out, so that neighbours stay close, around an overall shape.

    The ``outline`` is an unfolding of the same rows, or an array of your own in any units, with one
    row for each row of X. The map has as many columns as it has. An ``init`` takes its place, and
    is kept to more closely. ``y`` counts only with a ``label_weight``.
    """
    p = checked(locals())
    _expect(neighbors, Neighborhoods, "neighbors")
    if len(neighbors.rows) < 2:
        raise ValueError("A layout needs two distinct rows or more. Use restore for a single one.")
    if not isinstance(outline, Unfolding):
        own, rows = _checked_outline(outline, neighbors), layout_rows(neighbors)
        solved, width = single_point(rows.rows[:1], np.inf, own.shape[1]), own.shape[1]
    elif neighbors.is_of_the_same_input(outline.graph.sample):
        rows = recipe_for(outline.graph.sample).rows_to_lay_out(neighbors, outline.graph)
        solved, width = outline.solve, outline.width
    else:
        raise ValueError("The unfolding is of other rows than the neighbours. Use one X for both.")
    how = Shaping(p["n_neighbors"], p["separation"], _checked_labels(y, rows, p["label_weight"]))
    if (start := _checked_start(init, neighbors, width)) is not None:
        fitted = from_a_start(rows, solved, at_unit_size(start), how)
    elif isinstance(outline, Unfolding):
        fitted = around_kernel(rows, outline, how)
    else:
        fitted = around_outline(rows, solved, own[rows.rows], how)
    if isinstance(outline, Unfolding):
        fitted = replace(fitted, misfit=outline.misfit)
    made = Map(fitted, rows, neighbors)
    if rows.has_tiles:
        from lsde.embed.layout.tiles import lay_out_tiles

        fitted, known = lay_out_tiles(fitted, rows, how)
        made = replace(made, fitted=fitted, known=known)
    return (made if start is None else made.moved_with(turned_to(start, fitted))).on_its_rows()


def _checked_start(init: Any, sample: Neighborhoods, width: int) -> Array | None:
    if init is None:
        return None
    return checked_start(_in_memory(init, "init", sample), sample.n_samples, width)


def _checked_labels(y: Any, sample: Neighborhoods, weight: float) -> Labels | None:
    if not weight:
        return None
    return labels_for(sample, class_numbers(_in_memory(y, "y", sample), sample.n_samples), weight)


def _in_memory(values: Any, name: str, sample: Neighborhoods) -> Any:
    assert sample.source is not None
    return computed_with(sample.source.X, values, name)


def _sizes(p: Parameters, on_dask: bool) -> tuple[int, LayoutLimit]:
    """Of the sample, and of a layout."""
    size = sample_size(bool(p["robust"]), p["n_landmarks"])
    cap = p["max_anchors"] and anchor_cap(p["max_anchors"], p["n_landmarks"])
    lays_out = may_lay_out(p)
    most = cap if lays_out else min(cap or size, size)
    return size, LayoutLimit(rank_for(p["n_components"]), most, lays_out, True, on_dask)


def _checked_outline(outline: Any, neighbors: Neighborhoods) -> Array:
    if isinstance(outline, Map):
        raise TypeError("The outline is a Map. Pass its embedding.")
    own = as_floats(_in_memory(outline, "outline", neighbors))
    own = check_array(own, dtype=np.float64, input_name="outline")
    if len(own) != (n := neighbors.n_samples) or not np.ptp(own[neighbors.rows], 0).any():
        raise ValueError(
            f"The outline needs one row for each of the {n:,} rows of X, not all alike, but it has "
            f"shape {own.shape}. Pass a map of them, such as their PCA."
        )
    return at_unit_size(own)


def _expect(value: Any, kind: type, stage: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"Expected what stages.{stage} returns, not {type(value).__name__}.")
