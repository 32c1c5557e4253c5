"""The stages and repairs of the fit, and for each the edits that switch it off."""

from patching import Edit, returning


class Switch:
    """``suspects`` are parts of the names of the shapes that most likely need it."""

    def __init__(self, *edits, suspects=()):
        self.edits, self.suspects = edits, suspects


def swap(function, old, new, *suspects):
    return Switch(Edit(function, old, new), suspects=suspects)


def skip(function, new, *suspects):
    return Switch(returning(function, new), suspects=suspects)


_SURFACE = "graph.surface:surface_graph"
_GEOMETRY, _REFINE = "graph.geometry:Geometry.of", "embed.isometric.refinement:refine"
_EVERY_ROW, _MAPS = "sample.anchor_graph:for_every_row", "embed.layout.maps"
_GROW = "stream.growth:grow"
_DUE_A_SOLVE, _DUE_AN_UPDATE = "stream.schedule:is_due_a_solve", "stream.schedule:is_due_an_update"
_THIN = "step in density", "dense band", "clusters of density"
_CREASED = "L", "comb", "three rolls"
_CLUSTERS = "unequal clusters", "eight clusters", "dominant"
_GROWING = "path", "window", "few anchors", "a tenth missing"

GRAPH = {
    "merging near-copies": swap(
        "neighbors.duplicates:merge_duplicates", "close.any()", "False", "copies", "heavy tails"
    ),
    "spreading stops at copies": swap(
        "graph.spreading:spread",
        "depth.max(initial=0) > max(radius, _copy_radius(spacings))",
        "depth.max(initial=0) > radius",
        "copies",
    ),
    "refilling gaps from neighbours": swap(
        "data.imputation:fill_gaps", "range(_ROUNDS)", "range(1)", "missing"
    ),
    "linear guess at gaps": skip(
        "data.imputation:_linear_guess",
        "np.where(np.isnan(rows), measured_means(rows), rows)",
        "missing",
    ),
    "vague rows": skip("data.imputation:_are_vague", "np.zeros(len(measured), bool)", "missing"),
    "the path of many dimensions": swap(_GEOMETRY, "cls.CLOUD", "cls.SURFACE", "text"),
    "dimension from afar": swap(
        _GEOMETRY, "typical_dimension(points, near) > SOLID", "True", "noise", "columns"
    ),
    "the cliff in local dimension": swap(
        "graph.tangents:local_dimension",
        "int(np.argmax((held >= _EXPLAINED) | cliff))",
        "int(np.argmax(held >= _EXPLAINED))",
        "columns",
    ),
    "fewer neighbours among few rows": skip("graph.geometry:neighbors_among", "usual", "frames"),
    "mutual pairs close loops": swap(_SURFACE, "_MUTUAL", "1", "loop"),
    "closing cracks among close pairs": swap(
        _SURFACE,
        "close_cracks(n, edges, np.vstack([reached.first(_CLOSE).pairs()[0], likely]))",
        "unique_edges(n, edges)",
        *_THIN,
    ),
    "pairs within two steps": swap(
        _SURFACE,
        "are_linked(within_hops(n, edges, 2), pairs)",
        "np.zeros(len(pairs), bool)",
        *_THIN,
    ),
    "level pairs close loops": swap(
        _SURFACE, "longer[slopes < _LEVEL]", "longer[:0]", "loop", "knot", "hole"
    ),
    "closing cracks among longer pairs": swap(
        _SURFACE,
        "close_cracks(n, edges, longer[slopes < _UPRIGHT])",
        "unique_edges(n, edges)",
        *_THIN,
    ),
    "closing cracks among possible pairs": swap(
        _SURFACE, "possible[within_three_hops(n, edges, possible)]", "possible[:0]", *_THIN
    ),
    "slopes": Switch(
        Edit(_SURFACE, "slopes < _LEVEL", "np.ones(len(slopes), bool)"),
        Edit(_SURFACE, "slopes < _UPRIGHT", "np.ones(len(slopes), bool)"),
        suspects=(*_THIN, "serpentine"),
    ),
    "rungs": skip("graph.surface:_with_rungs", "edges", "scan lines"),
    "likely pairs": swap("graph.witness:Witnesses.graph", "self.likely", "self.likely[:0]", *_THIN),
    "hollow edges are distrusted": swap(
        "graph.witness:Witnesses.of", "pairs[strong & filled]", "pairs[strong]", "long roll", *_THIN
    ),
    "reach by population": swap(
        "graph.witness:Witnesses.graph",
        "self.population[:, None] / 2 + passed <= (0 if k else NEIGHBORS)",
        "np.full(passed.shape, not k)",
        "long roll",
        *_THIN,
    ),
    "pruned": skip("graph.edges:Graph.pruned", "self", "serpentine", "loop", "knot"),
    "tying parts": skip("skeleton.parts:with_parts_tied", "graph", *_CLUSTERS),
    "wound parts stay hinged": swap(
        "skeleton.parts:with_parts_tied", "is_wound(points, along, inner)", "False", "three rolls"
    ),
    "large parts stay hinged": swap(
        "skeleton.parts:with_parts_tied",
        "_within_parts(graph.parts, points) > _CLUSTERED",
        "False",
        "three rolls",
    ),
    "flat data": skip("graph.flat:already_flat", "None", "flat", "heavy tails"),
    "hubs": skip("neighbors.hubs:hubs", "np.zeros(0, int)", "empty row"),
    "strays": skip("graph.strays:without_strays", "np.arange(len(points))", "far rows", "tails"),
}

SOLVE = {
    "witnesses in an exact solve": swap(
        _EVERY_ROW, "max(OVERVIEW, n // 2)", "n", "noise", "clusters of density"
    ),
    "joints": swap("skeleton.joints:_joints", "len(rods.edges) > 1.5 * n", "False", "noise"),
    "doubling of joints": swap(
        "skeleton.joints:_joints",
        "finer_paths[:count].sum() <= _CUT * paths.sum()",
        "True",
        "serpentine",
        "three rolls",
    ),
    "closing notches between joints": swap(
        "skeleton.joints:_between",
        "close_cracks(rods.n, rods.inner().edges, pairs)",
        "rods.inner().edges",
    ),
    "cliques in a cloud": swap(
        _EVERY_ROW,
        "with_pairs(links, anchors.points, clique_pairs(near.first(_CLIQUE)))",
        "links",
        *_CLUSTERS,
    ),
    "softening of rods that cannot be met": swap(
        "solve.plan:Plan.of", "is_realisable(graph)", "True", "ranges"
    ),
    "matching slack": skip("solve.plan:Plan.with_matching_slack", "self", "ranges"),
    "exact shortcut for few rows": swap(
        "stages:graph", 'len(neighbors.rows) <= (p["n_landmarks"] or SMALL)', "False"
    ),
    "extra anchor passes": swap(
        "sample.anchors:choose_anchors", "passes == _MOST_PASSES", "True", "long roll", *_THIN
    ),
    "far anchors are not solved for": skip(
        "graph.strays:within_reach", "np.arange(len(points))", "far rows"
    ),
    "far anchors lie past the rim": skip("embed.isometric.strays:with_strays", "fitted"),
    "density peaks": swap(
        "skeleton.landmarks:spread_order",
        "graph.anchors.geometry is Geometry.CLOUD",
        "False",
        "far rows",
        "text",
    ),
    "far rows are no peaks": swap(
        "graph.peaks:density_peaks", "isolation.clip(1)", "np.ones(len(spacing))", "far rows"
    ),
    "bracing": skip("skeleton.bracing:braced", "cells", *_CLUSTERS),
    "the rods of a tangled cloud": skip("graph.tangle:tangle", "0.0", "counts", "text"),
    "bracing by paths": skip("skeleton.bracing:braced_by_paths", "cells", "ranges"),
    "soft rods for paths": swap(
        "skeleton.landmarks:landmark_skeleton",
        "solving.rods.at_most(_PATH_C)",
        "solving.rods",
        "ranges",
    ),
}

EMBEDDING = {
    "refinement": skip(
        "embed.unfolding:Unfolding._polished", "self.unpolished", *_CREASED, "noise"
    ),
    "refinement only of few dimensions": swap(
        "embed.unfolding:Unfolding._polished",
        "intrinsic_dimension(self.solve.ratios) >= SPECTRUM_SIZE",
        "False",
    ),
    "pinned solves": swap(
        "embed.isometric.refinement:solve_regions", "not regions", "True", "noise", "sphere", "path"
    ),
    "flattening": swap(_REFINE, "2 <= dimension <= how.shown + 1", "False", *_CREASED),
    "second start, from the kernel": swap(_REFINE, "theirs < share * ours", "False", "sphere"),
    "without_noise": skip("embed.isometric.refinement:without_noise", "lengths", "noise"),
    "least squares in ranges": swap(
        _REFINE,
        "np.sqrt(local_scale(edges, lengths) * lengths)",
        "local_scale(edges, lengths)",
        "ranges",
    ),
    "regions of the refinement": swap(
        "embed.isometric.refinement:partitions_of", "graph.n <= _WHOLE", "True"
    ),
    "refinement of the anchors": swap(
        "embed.isometric.carry:carry_down",
        "solved.strain is None",
        "True",
        "few landmarks",
        "serpentine",
    ),
    "noise in the misfit": swap(
        "embed.misfit:_error",
        "mapped[near | adjacent] ** 2 + noise",
        "mapped[near | adjacent] ** 2",
        "noise",
    ),
    "hinged parts in the misfit": swap("embed.misfit:misfit", "graph.hinged", "False", "three"),
    "curves are not refined": skip("embed.isometric.refinement:_is_a_curve", "False", "loop"),
    "a cloud never fits": skip("embed.misfit:_is_shapeless", "False", "components"),
    "wide maps must fit better": swap("embed.misfit:misfit", "used / SOLID", "1", "components"),
    "layout": swap("pipeline:fit", "unfolding.fits", "True", *_CLUSTERS),
    "smoothing over the anchors": swap(
        f"{_MAPS}:_spread_over_anchors", "range(_SMOOTHINGS)", "range(0)"
    ),
    "the kernel's half of the outline": swap(
        "embed.layout.outline:outline_of",
        "_drawn_in(kernel, _usual(near))",
        "0 * kernel",
        "2 components",
        "branches",
    ),
    "the linear half of the outline": swap(
        "embed.layout.outline:outline_of", "linear.any()", "False", "branches", "tree", "eight"
    ),
    "_drawn_in": skip("embed.layout.outline:_drawn_in", "Y - Y[usual].mean(axis=0)", "far rows"),
    "bounded lengths in the layout": skip(
        "embed.layout.springs:_excess", "np.ones(len(units))", "far rows"
    ),
    "early gathering": swap("embed.layout.descent:lay_out", "_EARLY", "0.0", *_CLUSTERS, "text"),
    "pressure on the layout's size": swap(
        "embed.layout.objective:Objective.slope",
        "weights.size * self._between_parts**2",
        "0.0",
        "eight clusters",
    ),
    "levels of the layout": swap("embed.layout.levels:_start", "n <= _COARSEST", "True"),
}

PLACEMENT = {
    "_discount_strangers": swap(
        "place.extension:_affine", "_LAYOUT_COLUMNS", "0", "long roll", "few anchors", *_THIN
    ),
    "extrapolation": swap("place.extension:Extension._placed", "len(far)", "0", "rim"),
    "in_one_cluster": swap(
        "place.extension:Extension._placement_over",
        "self.spacing is not None",
        "False",
        "placed",
    ),
    "hubs count for less": swap(
        "place.extension:in_one_cluster",
        "(spacing[found.indices] / unit).clip(1e-3, 1)",
        "1",
        "placed",
    ),
    "more neighbours where they tie": swap(
        "place.extension:Extension._placement", "tied.any()", "False", "grid"
    ),
}

SCREEN = {
    "the verdict on strays": skip("embed.verdict:_without_strays", "None", "clutter", "bridges"),
    "the verdict on rods": skip("embed.verdict:_without_wrong_rods", "None", "graph", "lengths"),
    "impossible entries": skip("sample.draw:_overruling", "source", "table"),
    "props of a given graph": skip("embed.isometric.slack:opened", "coordinates", "lengths"),
    "surface path of the screen": skip("outliers.reference:_is_a_surface", "False"),
    "pruning of the surface": skip("outliers.surface:_pruned", "members", "bridges"),
    "sound groups": skip(
        "outliers.regions:in_sound_groups", "np.zeros(len(points), bool)", "thin end"
    ),
    "near misses": skip("outliers.regions:near_misses", "np.zeros(len(surface.scores), bool)"),
    "bridges": skip("outliers.regions:on_bridges", "np.zeros(len(points), bool)", "bridges"),
    "steep suspects": swap(
        "outliers.reference:_on_the_surface",
        "edges_from(points, own, dimension).steep_share <= _STEEP_SHARE",
        "np.ones(len(points), bool)",
        "clutter",
    ),
    "narrow planes": swap(
        "outliers.residuals:measure_against",
        "narrow.roughness(dimension) < roughness[rough] / 2",
        "np.zeros(len(rough), bool)",
        "thin",
    ),
    "height over the nearest plane": skip(
        "outliers.screen:Screen._off_the_nearest", "np.zeros(len(near.indices))", "clutter"
    ),
    "a young stream is screened again": swap(
        "stream.admission:admit", "young and stream.seen > _GROWTH * before.screened_at", "False"
    ),
}

STREAM = {
    "growth": swap(
        "stream.mapping:update",
        "grow(stream.map, graph, settings.solving.rods)",
        "stream.map",
        *_GROWING,
    ),
    "growth in place of a solve": skip(_GROW, "None", *_GROWING),
    "growth tests its misfit": swap(
        _GROW, "how.misfit(points, graph.links, coordinates) > FITS", "False"
    ),
    "a solve when pieces change": swap(
        "stream.mapping:update", "_pieces(graph) == stream.pieces", "True"
    ),
    "a solve for a new part of a layout": swap(
        "stream.mapping:update",
        "np.isin(parts := sample.near.parts(), parts[~new]).all()",
        "True",
        *_CLUSTERS,
    ),
    "a solve when the rows double": swap(
        _DUE_A_SOLVE,
        "since >= _as_many_as(growth * stream.solved, stream, settings)",
        "False",
        *_GROWING,
    ),
    "a solve for too many rows to settle": swap(
        _DUE_A_SOLVE, "stream.seen - stream.mapped > _STALE * len(stream.map.rows)", "False"
    ),
    "a solve for many new anchors": swap(
        _DUE_A_SOLVE,
        "added + len(stream.waiting) > _STALE * len(stream.points)",
        "False",
        *_GROWING,
    ),
    "an update for waiting rows": swap(
        _DUE_AN_UPDATE,
        "stream.seen - stream.mapped > share * n",
        "False",
        "journey",
    ),
    "an update for waiting anchors": swap(
        _DUE_AN_UPDATE, "_REPLACED if stream.is_a_cloud else _WAITING", "np.inf", *_GROWING
    ),
    "an update for anchors that lead away": swap(
        _DUE_AN_UPDATE, "np.isin(near, waiting).all(axis=1).any()", "False", *_GROWING, *_THIN
    ),
    "an update for thin ground": swap(
        _DUE_AN_UPDATE, "on_thin_ground and stream.seen > due_at", "False", *_THIN
    ),
    "exact shortcut in a stream": swap(
        "stream.mapping:_solve_anchors", "stream.cover.cells.witnessed", "True"
    ),
    "a merge drops guessed edges": swap(
        "stream.cell_history:CellHistory.merged", "inner.edges[lasting]", "inner.edges", *_THIN
    ),
    "spared strays": swap(
        "stream.linking:link_anchors",
        "latest[: int(_SPARED * settings.anchor_cap)]",
        "latest[:0]",
        *_THIN,
    ),
    "the radius falls again": swap(
        "stream.cover:Cover.spaced_for",
        "max(radius, _LEAST_RADIUS * usual)",
        "max(self.radius, _LEAST_RADIUS * usual)",
        "window",
    ),
    "least radius": swap(
        "stream.cover:Cover.spaced_for", "max(radius, _LEAST_RADIUS * usual)", "radius", "copies"
    ),
    "heirs of expired anchors": skip("stream.cover:Cover.with_heirs", "self", "window"),
    "refilling a stream's gaps": skip("stream.gaps:refilled", "stream", "missing"),
    "a layout goes on from the last": skip(f"{_MAPS}:_goes_on", "False", "small batches"),
    "a layout starts afresh on other ground": skip(
        f"{_MAPS}:has_moved_on", "False", "journey", *_CLUSTERS
    ),
    "the earlier outline counts": swap(
        "embed.layout.outline:outline_of", "earlier is not None", "False", "small batches"
    ),
    "leeway": swap("embed.layout.levels:lay_out_from", "_LEEWAY", "np.inf", "small batches"),
    "room for new ground": swap(
        "embed.layout.levels:lay_out_from", "new_ground(near.first(NEAREST), new)", "0.0", "journey"
    ),
    "harmonic start of new rows": skip(
        "embed.layout.new_rows:_relaxed", "np.zeros((len(new), values.shape[1]))", "journey"
    ),
    "a layout keeps its size": swap(
        "stream.mapping:with_map", "sizes[0] / sizes[1]", "1.0", "small batches"
    ),
}

SWITCHES = GRAPH | SOLVE | EMBEDDING | PLACEMENT | SCREEN | STREAM
