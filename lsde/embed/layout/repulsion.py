"""The repulsion between all pairs of rows, by the method of Barnes and Hut."""

import numpy as np

from lsde.embed.layout import tree
from lsde.embed.layout.tree import LEAF
from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled, step
from lsde.runtime.loop_threads import LoopThreads
from lsde.runtime.simd import load, splat, spread, store


class Repulsion:
    """Rows i and j are as near as q = w / (w + d^2), where w is the mean of their squared units."""

    def __init__(self, units: Array, width: int, threads: LoopThreads) -> None:
        n, self._threads = len(units), threads
        count, self._halves = -(-n // LEAF), (units**2 / 2).astype(np.float32)
        self._ranges, self._order = tree.node_ranges(count), np.arange(n, dtype=np.int32)
        # Runs of nodes: the root, and the two subtrees that threads can take apart.
        middle, end = 2 * ((count + 1) // 2), len(self._ranges)
        self._root, self._subtrees = (
            np.array([[0, 1]]),
            np.array([[1, middle], [middle, end]]).clip(max=end),
        )
        self._sources = np.zeros((count * LEAF + len(self._ranges), width + 3), np.float32)
        self._leaves = count * LEAF + np.flatnonzero(self._ranges[:, 1] == 1)
        self._lists = np.empty((count, tree.CAPACITY), np.int32)
        self._counts = np.zeros(count, np.int32)
        self._lanes = np.empty((count, 2 * width + 1, LEAF), np.float32)
        self._pushes = np.empty((n, width), np.float32)

    def regroup(self, Y: Array) -> None:
        """The groups serve until the rows have moved by about their spacing."""
        splitting = Y, self._ranges, self._order, np.empty(len(Y), np.float32)
        tree.split(0, 1, self._root, *splitting)
        self._threads.share(tree.split, len(self._subtrees), self._subtrees, *splitting)
        self._gather(Y)
        listing = self._sources, self._ranges, self._leaves, self._lists, self._counts
        self._threads.share(tree.list_sources, len(self._leaves), *listing)

    def _gather(self, Y: Array) -> None:
        gathering = Y, self._halves, self._ranges, self._order, self._sources
        self._threads.share(tree.gather, len(self._subtrees), self._subtrees, *gathering)
        tree.gather(0, 1, self._root, *gathering)

    def __call__(self, Y: Array) -> Array:
        """For each row the sum of q^2 / w times its offsets from the others."""
        self._gather(Y)
        arrays = self._sources, self._lists, self._counts, self._order, self._lanes, self._pushes
        self._threads.share(_repel, len(self._leaves), *arrays)
        return self._pushes


@step
def _in_the_plane(sources: Array, listed: Array, lanes: Array) -> None:
    """Sum a leaf's repulsion in two columns, where every sum fits in a register."""
    x, y, half, one = load(lanes, 0), load(lanes, LEAF), load(lanes, 2 * LEAF), splat(lanes, 1)
    push_x = push_y = splat(lanes, 0)
    for source in listed:
        at = 5 * source
        dx, dy, w = (
            x - spread(sources, at),
            y - spread(sources, at + 1),
            half + spread(sources, at + 2),
        )
        inverse = one / (w + dx * dx + dy * dy)
        push = w * spread(sources, at + 3) * inverse * inverse
        push_x, push_y = push_x + push * dx, push_y + push * dy
    store(lanes, 3 * LEAF, push_x)
    store(lanes, 4 * LEAF, push_y)


@step
def _in_any_width(sources: Array, listed: Array, lanes: Array) -> None:
    width = sources.shape[1] - 3
    sums = (width + 1) * LEAF
    # In many dimensions, a node's rows are typically farther away than its centre is.
    blur = splat(lanes, max(0.0, 1 - 4 / width))
    for c in range(width):
        store(lanes, sums + c * LEAF, splat(lanes, 0))
    for source in listed:
        at = (width + 3) * source
        w = load(lanes, width * LEAF) + spread(sources, at + width)
        apart = w + blur * spread(sources, at + width + 2)
        for c in range(width):
            offset = load(lanes, c * LEAF) - spread(sources, at + c)
            apart = apart + offset * offset
        push = w * spread(sources, at + width + 1) / (apart * apart)
        for c in range(width):
            offset = load(lanes, c * LEAF) - spread(sources, at + c)
            store(lanes, sums + c * LEAF, load(lanes, sums + c * LEAF) + push * offset)


@compiled
def _repel(
    first: int,
    last: int,
    sources: Array,
    lists: Array,
    counts: Array,
    order: Array,
    lanes: Array,
    pushes: Array,
) -> None:
    """A leaf's lanes hold its rows' coordinates and half units, and then their sums."""
    columns = pushes.shape[1] + 1
    for leaf in range(first, last):
        for c in range(columns):
            for lane in range(LEAF):
                lanes[leaf, c, lane] = sources[leaf * LEAF + lane, c]
        if columns == 3:
            _in_the_plane(sources, lists[leaf, : counts[leaf]], lanes[leaf])
        else:
            _in_any_width(sources, lists[leaf, : counts[leaf]], lanes[leaf])
        for lane in range(min(LEAF, len(order) - leaf * LEAF)):
            for c in range(columns - 1):
                pushes[order[leaf * LEAF + lane], c] = lanes[leaf, columns + c, lane]
