"""Convert the state of a stream to a plain tree, and back. What it can derive is left out.

The strings here are part of the file format, and some differ from the fields that they fill.
"""

from functools import partial

import numpy as np

from lsde.io import parts
from lsde.io.parts import Tree, apply_unless_none, attributes_of, pick
from lsde.neighbors.indexed_points import IndexedPoints
from lsde.neighbors.search import Search
from lsde.runtime.workers import Workers
from lsde.stream.settings import StoredSettings
from lsde.stream.state import Chart, Counters, Stream
from lsde.stream.store import NO_TIME, Block, Store, join_blocks

# The fields of each class that are stored under their own names.
_STREAM_FIELDS = "width", "drift", "warned"
_SETTINGS_FIELDS = "metric", "robust", "contamination", "keep_history"
_SEARCH_FIELDS = "method", "seed"
_CHART_FIELDS = "numbers", "coordinates", "misfit", "laid_out", "is_a_cloud", "scale"


def stream_to_tree(stream: Stream) -> Tree:
    """Describe a stream. A calibration is slow to derive, so it is kept if it is known."""
    search = stream.stored_settings.search
    return {
        "measuring": attributes_of(stream.stored_settings, *_SETTINGS_FIELDS),
        "search": attributes_of(search, *_SEARCH_FIELDS) | {"n_jobs": search.workers.n_jobs},
        "store": _store_to_tree(stream.store),
        "chart": apply_unless_none(_chart_to_tree, stream.last_chart),
        "scaling": apply_unless_none(parts.scaling_to_tree, stream.scaling),
        "counters": _counters_to_tree(stream.counters),
        "calibration": apply_unless_none(
            parts.calibration_to_tree, stream.cache.get("calibration")
        ),
        "as_saved": _as_saved_to_tree(dict(stream.as_saved)),
        **attributes_of(stream, *_STREAM_FIELDS),
    }


def stream_from_tree(tree: Tree) -> Stream:
    """Rebuild a stream, with any stored calibration in its cache."""
    workers = Workers(tree["search"]["n_jobs"])
    search = Search(workers=workers, **pick(tree["search"], *_SEARCH_FIELDS))
    cache = {}
    if tree["calibration"] is not None:
        cache["calibration"] = parts.calibration_from_tree(tree["calibration"])
    return Stream(
        stored_settings=StoredSettings(search=search, **pick(tree["measuring"], *_SETTINGS_FIELDS)),
        store=_store_from_tree(tree["store"]),
        last_chart=apply_unless_none(_chart_from_tree, tree["chart"]),
        scaling=apply_unless_none(parts.scaling_from_tree, tree["scaling"]),
        counters=_counters_from_tree(tree["counters"]),
        as_saved=_as_saved_from_tree(tree["as_saved"], tree["width"]),
        cache=cache,
        **pick(tree, *_STREAM_FIELDS),
    )


def _store_to_tree(store: Store) -> Tree | None:
    """Describe a store as one block, with its times in microseconds. An empty store is None."""
    if not store.blocks:
        return None
    whole = store.blocks[0] if len(store.blocks) == 1 else join_blocks(*store.blocks)
    return {
        "rows": (whole.rows,),
        "times": None if np.isnat(whole.times).all() else whole.times.view(np.int64),
        "numbers": whole.numbers,
        "keys": whole.keys,
        "sums": whole.checksums,
        "held": whole.is_held,
        "complete_from": store.complete_from,
        "has_given_keys": store.has_given_keys,
        "indexed_until": store.ambiguous_until,
    }


def _store_from_tree(tree: Tree | None) -> Store:
    if tree is None:
        return Store()
    if tree["times"] is None:
        times = np.full(len(tree["numbers"]), NO_TIME)
    else:
        times = tree["times"].view(NO_TIME.dtype)
    block = Block(
        numbers=tree["numbers"],
        keys=tree["keys"],
        times=times,
        checksums=tree["sums"],
        is_held=tree["held"],
        rows=tree["rows"][0],
    )
    return Store(
        blocks=(block,),
        complete_from=tree["complete_from"],
        has_given_keys=tree["has_given_keys"],
        ambiguous_until=tree["indexed_until"],
    )


def _chart_to_tree(chart: Chart) -> Tree:
    """Describe a chart. Its points are kept only if the store could not give them exactly.

    That is so if they have filled-in values or a search index, which depend on the order in which
    the rows came.
    """
    points = chart.points
    points_tree = None
    if points is not None and (points.fills_gaps or isinstance(points, IndexedPoints)):
        points_tree = parts.points_to_tree(points)
    return {
        "solve": parts.solve_to_tree(chart.solve),
        "points": points_tree,
        **attributes_of(chart, *_CHART_FIELDS),
        "listed": chart.neighbor_indices,
    }


def _chart_from_tree(tree: Tree) -> Chart:
    return Chart(
        solve=parts.solve_from_tree(tree["solve"]),
        points=apply_unless_none(parts.points_from_tree, tree["points"]),
        neighbor_indices=tree["listed"],
        **pick(tree, *_CHART_FIELDS),
    )


def _counters_to_tree(counters: Counters) -> Tree:
    return {
        "seen": counters.seen,
        "mapped": counters.seen_at_refit,
        "solved": counters.seen_at_solve,
        "calibrated": counters.seen_at_calibration,
        "solves": counters.solves,
        "work": counters.rows_refitted,
    }


def _counters_from_tree(tree: Tree) -> Counters:
    """Rebuild the counters. Those that an older stream lacks start from 0."""
    return Counters(
        seen=tree["seen"],
        seen_at_refit=tree.get("mapped", 0),
        seen_at_solve=tree.get("solved", 0),
        seen_at_calibration=tree.get("calibrated", 0),
        solves=tree["solves"],
        rows_refitted=tree.get("work", 0),
    )


def _as_saved_to_tree(values: Tree) -> Tree:
    """Describe what an earlier release measured. All but three of its values are plain already."""
    writers: Tree = {
        "points": parts.points_to_tree,
        "extension": parts.extension_to_tree,
        "calibration": parts.calibration_to_tree,
    }
    return values | {name: write(values[name]) for name, write in writers.items() if name in values}


def _as_saved_from_tree(tree: Tree, width: int) -> Tree:
    """Rebuild what an earlier release measured, for a map of this width."""
    readers: Tree = {
        "points": parts.points_from_tree,
        "extension": partial(parts.extension_from_tree, width=width),
        "calibration": parts.calibration_from_tree,
    }
    return tree | {name: read(tree[name]) for name, read in readers.items() if name in tree}
