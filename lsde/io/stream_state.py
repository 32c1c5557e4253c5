"""The state of a stream, as a tree of plain values. What it can derive is left out."""

from dataclasses import asdict

import numpy as np

from lsde.io import parts
from lsde.io.parts import maybe, named, only
from lsde.io.row_table import Tree
from lsde.neighbors.indexed import IndexedPoints
from lsde.neighbors.search import Search
from lsde.runtime.workers import Workers
from lsde.stream.settings import Measuring
from lsde.stream.state import Chart, Counters, Stream
from lsde.stream.store import NO_TIME, Block, Store, joined

_MEASURING = "metric", "robust", "contamination", "keep_history"
_STORE = "complete_from", "has_given_keys", "indexed_until"
_ENTRIES = "numbers", "keys", "sums", "held"
_CHART = "numbers", "coordinates", "misfit", "laid_out", "is_a_cloud", "scale", "listed"


def stream_tree(stream: Stream) -> Tree:
    """Describe a stream. A calibration is slow to derive, so it is kept if it is known."""
    search = stream.measuring.search
    return {
        "measuring": named(stream.measuring, *_MEASURING),
        "search": named(search, "method", "seed") | {"n_jobs": search.workers.n_jobs},
        "store": _store_tree(stream.store) if stream.store.blocks else None,
        "chart": maybe(_chart_tree, stream.last_chart),
        "scaling": maybe(parts.scaling_tree, stream.scaling),
        "counters": asdict(stream.counters),
        "calibration": maybe(parts.calibration_tree, stream.cache.get("calibration")),
        "as_saved": _as_saved_tree(dict(stream.as_saved)),
        **named(stream, "width", "drift", "warned"),
    }


def stream_from(tree: Tree) -> Stream:
    """Rebuild a stream from its ``stream_tree``."""
    workers = Workers(tree["search"]["n_jobs"])
    search = Search(workers=workers, **only(tree["search"], "method", "seed"))
    calibration = maybe(parts.calibration_from, tree["calibration"])
    return Stream(
        measuring=Measuring(search=search, **only(tree["measuring"], *_MEASURING)),
        store=maybe(_store_from, tree["store"]) or Store(),
        last_chart=maybe(_chart_from, tree["chart"]),
        scaling=maybe(parts.scaling_from, tree["scaling"]),
        counters=Counters(**tree["counters"]),
        as_saved=_as_saved_from(dict(tree["as_saved"]), tree["width"]),
        cache={} if calibration is None else {"calibration": calibration},
        **only(tree, "width", "drift", "warned"),
    )


def _store_tree(store: Store) -> Tree:
    whole = store.blocks[0] if len(store.blocks) == 1 else joined(*store.blocks)
    microseconds = None if np.isnat(whole.times).all() else whole.times.view(np.int64)
    return (
        {"rows": (whole.rows,), "times": microseconds}
        | named(whole, *_ENTRIES)
        | named(store, *_STORE)
    )


def _store_from(tree: Tree) -> Store:
    times = np.full(len(tree["numbers"]), NO_TIME)
    if tree["times"] is not None:
        times = tree["times"].view(NO_TIME.dtype)
    block = Block(times=times, rows=tree["rows"][0], **only(tree, *_ENTRIES))
    return Store((block,), **only(tree, *_STORE))


def _chart_tree(chart: Chart) -> Tree:
    points = chart.points
    is_derivable = points is None or not (points.fills_gaps or isinstance(points, IndexedPoints))
    return {
        "solve": parts.solve_tree(chart.solve),
        "points": None if is_derivable else maybe(parts.points_tree, points),
        **named(chart, *_CHART),
    }


def _chart_from(tree: Tree) -> Chart:
    solve, points = parts.solve_from(tree["solve"]), maybe(parts.points_from, tree["points"])
    return Chart(solve=solve, points=points, **only(tree, *_CHART))


def _as_saved_tree(values: Tree) -> Tree:
    writers: Tree = {
        "points": parts.points_tree,
        "extension": parts.extension_tree,
        "calibration": parts.calibration_tree,
    }
    return values | {name: write(values[name]) for name, write in writers.items() if name in values}


def _as_saved_from(tree: Tree, width: int) -> Tree:
    readers = {
        "points": parts.points_from,
        "extension": lambda stored: parts.extension_from(stored, width),
        "calibration": parts.calibration_from,
    }
    return tree | {name: read(tree[name]) for name, read in readers.items() if name in tree}
