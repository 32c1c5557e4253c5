"""The stages of a fit, to be run one at a time. The estimators call these very functions.

    neighbors -> graph -> unfold -> restore, or layout

Each takes values and returns a new one, so any result can be kept and used again. Parameters have
the names, meanings and defaults that they have in ``LandmarkSDE``.

A *sheet* is a surface that can lie flat, and a *cloud* is data whose neighbourhoods have over three
dimensions. *Anchors* are the rows that the graph joins and the map rests on. *Landmarks* are the
anchors that go into the semidefinite solve, unless every row does.

Examples
--------
>>> from lsde import datasets, metrics, stages
>>> X, truth = datasets.make_swiss_roll(800, random_state=0)
>>> unfolding = stages.unfold(stages.graph(stages.neighbors(X)))
>>> metrics.procrustes_error(truth, stages.restore(unfolding).embedding) < 0.02
True
"""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array

from lsde.data.containers import is_dask_array
from lsde.data.conversion import as_floats
from lsde.data.labels import Labels, class_numbers
from lsde.data.pairing import compute_paired
from lsde.data.points import Metric
from lsde.data.validation import check_rows_for_metric
from lsde.embed.layout.maps import (
    LayoutOptions,
    lay_out_around_kernel,
    lay_out_around_outline,
    lay_out_from_init,
)
from lsde.embed.layout.starting_map import align_to_start, at_unit_size, checked_start
from lsde.embed.map import Map
from lsde.embed.unfolding import Unfolding
from lsde.embed.verdict.trial import can_be_judged
from lsde.parameters import (
    SEPARATION,
    Parameters,
    check_parameters,
    may_lay_out,
    search_from,
    solve_options_from,
)
from lsde.recipes.kind import decide_kind, recipe_for
from lsde.recipes.recipe import GraphOptions
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import SMALL_FIT_ROWS, AnchorGraph, anchor_cap, refuse_a_capped_graph
from lsde.sample.draw import find_neighborhoods, sample_size
from lsde.sample.given_graph.checks import check_graph_alone, check_graph_with_rows
from lsde.sample.labelling import labels_for
from lsde.sample.layout_rows import LayoutLimit, choose_layout_rows
from lsde.sample.neighborhoods import Neighborhoods
from lsde.skeleton.forecast import refuse_past_exact_rows
from lsde.solve.plan import SolveOptions
from lsde.solve.result import single_point_result, solve_plan, spectrum_size_for
from lsde.solve.spectrum import intrinsic_dimension
from lsde.solve.user_warnings import warn_about_solve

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
    ``n_landmarks``, ``max_anchors``, ``polish`` and ``layout`` only set those two numbers of rows.

    ``neighbors`` is a sparse graph of the rows that takes the place of the search.

    Later stages read X again, so do not change it until they are done. They also keep to the
    search, threads and seed that are set here.
    """
    params = check_parameters(locals())
    search = search_from(params)
    screens_rows = bool(params["robust"])
    trusts_table = params["robust"] is False
    neighbors = compute_paired(X, neighbors, "neighbors")
    rows = check_rows_for_metric(X, metric, refuse_past_exact_rows if exact else None)

    is_a_graph = neighbors is not None or (metric == "precomputed" and sparse.issparse(rows))
    if is_a_graph:
        refuse_a_capped_graph(rows.shape[0], params["max_anchors"], params["n_landmarks"])
    rows_behind_graph = None
    if neighbors is not None:
        # The fit is now that of the graph. The rows return with the finished map.
        rows, rows_behind_graph = check_graph_with_rows(
            rows, neighbors, metric, search, screens_rows
        )
        metric = "precomputed"
    elif is_a_graph:
        check_graph_alone(rows)

    if exact or is_a_graph:  # a graph cannot be sampled
        size = rows.shape[0]
        limit = None
    else:
        size = sample_size(screens_rows, params["n_landmarks"])
        limit = _limit_on_layout(params, size, is_dask_array(rows))
    sample = find_neighborhoods(
        rows,
        metric,
        size,
        limit,
        search,
        params["n_neighbors"],
        screens_rows,
        params["contamination"],
        trusts_table,
    )
    assert sample.source is not None
    names = tuple(getattr(X, "columns", ()))
    return replace(
        sample, source=replace(sample.source, names=names, rows_of_graph=rows_behind_graph)
    )


def _limit_on_layout(params: Parameters, n_sampled: int, on_dask: bool) -> LayoutLimit:
    """Return the limit on the rows of a layout, or on the anchors if there is to be no layout."""
    max_rows = None
    if params["max_anchors"]:
        max_rows = anchor_cap(params["max_anchors"], params["n_landmarks"])
    lays_out = may_lay_out(params)
    if not lays_out:
        max_rows = min(max_rows or n_sampled, n_sampled)
    has_tiles = True  # a batch fit lays out the rows beyond the limit in tiles
    return LayoutLimit(
        spectrum_size_for(params["n_components"]), max_rows, lays_out, has_tiles, on_dask
    )


def graph(
    neighbors: Neighborhoods,
    *,
    exact: bool = False,
    n_neighbors: int | str = "auto",
    n_components: int | str = 2,
    n_landmarks: int | str = "auto",
    max_anchors: int | str = "auto",
    _erasable: bool = False,  # a stream's rows, which must leave no digits in an average
) -> AnchorGraph:
    """Join the rows that are adjacent, with no cracks and no shortcuts between layers.

    Every row will go into the solve with ``exact``, or if there are no more rows than
    ``n_landmarks``. Where that is "auto", the limit is 500 rows, or ``max_anchors`` if that is
    less, and a small sheet that is given as a graph is solved whole too. Edit the result with its
    ``with_edges``.

    The noise around a curve or a sheet is averaged out first, and the distances are then those
    between the averaged rows. An integer ``n_neighbors`` keeps the rows' own. ``n_components`` only
    says what counts as noise: in three components, a thick sheet is a solid.
    """
    params = check_parameters(locals())
    _expect_result_of("neighbors", neighbors, Neighborhoods)
    if exact and neighbors.sampled:
        raise ValueError("These neighbours are of a sample. Pass exact=True to neighbors too.")
    max_solved = params["n_landmarks"] or min(
        SMALL_FIT_ROWS, params["max_anchors"] or SMALL_FIT_ROWS
    )
    options = GraphOptions(
        every_row=exact or (not neighbors.sampled and len(neighbors.rows) <= max_solved),
        n_neighbors=params["n_neighbors"],
        n_landmarks=params["n_landmarks"],
        max_anchors=params["max_anchors"],
    )
    sample = decide_kind(neighbors, options, params["n_components"], _erasable)
    anchor_graph = recipe_for(sample).link(sample, options)
    if sample is neighbors:
        return anchor_graph
    return replace(
        anchor_graph, first_sample=neighbors
    )  # the rows as they were before the averaging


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
    params = check_parameters(locals())
    _expect_result_of("graph", graph, AnchorGraph)
    sample = graph.sample
    if graph.every_row and (params["n_landmarks"] or np.inf) < len(sample.rows):
        raise ValueError(
            "This graph was made for a solve on every row. Pass n_landmarks to graph too, without "
            "exact=True."
        )
    options = solve_options_from(params, sample.search.workers.verbose)
    # A verdict on what to overrule may ask for the same graph several times.
    unfold_as_it_is = cache(partial(_unfold_as_it_is, params=params, options=options))
    unfolding = None
    if params["robust"] is not False and can_be_judged(graph):
        unfolding = recipe_for(sample).overrule(graph, unfold_as_it_is)
    if unfolding is None:
        unfolding = unfold_as_it_is(graph)

    was_screened = sample.source is not None and sample.source.screen is not None
    is_given_graph = not sample.points.complete
    suggest_robust = not (is_given_graph or was_screened or params["robust"])
    warn_about_solve(unfolding.skeleton.plan, suggest_robust, is_given_graph)
    return unfolding


def _unfold_as_it_is(graph: AnchorGraph, params: Parameters, options: SolveOptions) -> Unfolding:
    """Choose a graph's skeleton and solve it, with no verdict on it and no warnings."""
    recipe = recipe_for(graph.sample)
    if params["method"] == "factorized":
        from lsde.skeleton.factorized import factorized_skeleton  # it imports cvxpy

        order = recipe.landmark_order(graph)
        skeleton = factorized_skeleton(graph, order, params["n_landmarks"], options)
    else:
        skeleton = recipe.skeleton(graph, params["n_landmarks"], options)
    solved_rows = skeleton.rows[skeleton.solved]
    result = solve_plan(skeleton.plan, solved_rows, skeleton.k, params["n_components"])
    result = result.with_scope(skeleton.scope, skeleton.landmarks)
    if graph.is_averaged:
        result = result.with_averaged_lengths()
    width = params["n_components"] or max(1, intrinsic_dimension(result.ratios))
    unfolding = Unfolding(graph, skeleton, result, options.rods, width, recipe)
    if graph.sample.source is None:
        return unfolding
    # The first stage may have replaced impossible entries in a table of distances.
    return unfolding.with_rejected(graph.sample.source.overruled)


def restore(
    unfolding: Unfolding, *, polish: bool = True, layout: bool | str = "auto", init: Any = None
) -> Map:
    """Carry the kernel to all rows, at true scale.

    If ``unfolding.fits``, creases are removed and the lengths restored on the way. ``layout=False``
    does that even if it does not fit. Otherwise, or without ``polish``, the result is the kernel's
    own map. It is turned to lie on any ``init``.
    """
    params = check_parameters(locals())
    _expect_result_of("unfold", unfolding, Unfolding)
    anchor_graph = unfolding.graph
    polished = polish and (params["layout"] is False or unfolding.fits)
    fitted = unfolding.as_map(polished, parts_apart=polish)
    if polish:
        fitted = replace(fitted, misfit=unfolding.misfit)
    start = _checked_start(init, anchor_graph.sample, fitted.width)
    if start is not None:
        fitted = align_to_start(start, fitted)
    first_sample = anchor_graph.first_sample or anchor_graph.sample
    return Map(fitted, anchor_graph.measured_sample, first_sample).with_rows_in_place_of_graph()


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
    params = check_parameters(locals())
    _expect_result_of("neighbors", neighbors, Neighborhoods)
    if len(neighbors.rows) < 2:
        raise ValueError("A layout needs two distinct rows or more. Use restore for a single one.")
    if isinstance(outline, Unfolding):
        if not neighbors.is_of_the_same_input(outline.graph.sample):
            raise ValueError(
                "The unfolding is of other rows than the neighbours. Use one X for both."
            )
        sample = recipe_for(outline.graph.sample).rows_to_lay_out(neighbors, outline.graph)
        width = outline.width
        result = outline.solve
    else:
        own_outline = _checked_outline(outline, neighbors)
        sample = choose_layout_rows(neighbors)
        width = own_outline.shape[1]
        # Every map records a solve, and here there was none.
        result = single_point_result(sample.rows[:1], np.inf, width)

    labels = _checked_labels(y, sample, params["label_weight"])
    options = LayoutOptions(params["n_neighbors"], params["separation"], labels)
    start = _checked_start(init, neighbors, width)
    if start is not None:
        fitted = lay_out_from_init(sample, result, at_unit_size(start), options)
    elif isinstance(outline, Unfolding):
        fitted = lay_out_around_kernel(sample, outline, options)
    else:
        fitted = lay_out_around_outline(sample, result, own_outline[sample.rows], options)
    if isinstance(outline, Unfolding):
        fitted = replace(fitted, misfit=outline.misfit)

    tile_coordinates = None
    if sample.has_tiles:
        from lsde.embed.layout.tiles import lay_out_tiles

        fitted, tile_coordinates = lay_out_tiles(fitted, sample, options)
    finished = Map(fitted, sample, neighbors, tile_coordinates)
    if start is not None:
        finished = finished.with_anchors_moved(align_to_start(start, fitted))
    return finished.with_rows_in_place_of_graph()


def _checked_start(init: Any, sample: Neighborhoods, width: int) -> Array | None:
    """Return ``init`` as an array with a row for each input row, or None if there is none."""
    if init is None:
        return None
    return checked_start(_in_memory(init, "init", sample), sample.n_samples, width)


def _checked_labels(y: Any, sample: Neighborhoods, weight: float) -> Labels | None:
    """Return the labels of all the input rows, or None if they have no weight."""
    if not weight:
        return None
    classes = class_numbers(_in_memory(y, "y", sample), sample.n_samples)
    return labels_for(sample, classes, weight)


def _checked_outline(outline: Any, neighbors: Neighborhoods) -> Array:
    """Return the user's own outline as an array of unit size, with a row for each input row."""
    if isinstance(outline, Map):
        raise TypeError("The outline is a Map. Pass its embedding.")
    coordinates = as_floats(_in_memory(outline, "outline", neighbors))
    coordinates = check_array(coordinates, dtype=np.float64, input_name="outline")
    n = neighbors.n_samples
    if len(coordinates) != n or not np.ptp(coordinates[neighbors.rows], axis=0).any():
        raise ValueError(
            f"The outline needs one row for each of the {n:,} rows of X, not all alike, but it has "
            f"shape {coordinates.shape}. Pass a map of them, such as their PCA."
        )
    return at_unit_size(coordinates)


def _in_memory(values: Any, name: str, sample: Neighborhoods) -> Any:
    """Compute an argument that has a value for each input row, if it is a Dask collection."""
    assert sample.source is not None
    return compute_paired(sample.source.X, values, name)


def _expect_result_of(stage: str, value: Any, result_type: type) -> None:
    """Raise unless ``value`` has the type that the earlier ``stage`` returns."""
    if not isinstance(value, result_type):
        raise TypeError(f"Expected what stages.{stage} returns, not {type(value).__name__}.")
