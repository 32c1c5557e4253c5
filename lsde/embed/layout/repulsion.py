"""The repulsion between all pairs of rows of a layout, by the method of Barnes and Hut.

``tree`` groups the rows into leaves, and lists for each leaf the *sources*, rows or whole nodes,
that repel it. Here those are summed, for all the rows of a leaf at once, one to a lane of a vector.
"""

import numpy as np

from lsde.embed.layout import tree
from lsde.embed.layout.tree import EXTRA_COLUMNS, HALF_SQUARED_UNIT, LEAF, MASS, VARIANCE
from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled, step
from lsde.runtime.loop_threads import LoopThreads
from lsde.runtime.simd import broadcast, load, splat, store


class Repulsion:
    """The repulsion among rows that have these ``units``, on maps of ``width`` columns.

    Two rows at a squared distance s have the Cauchy kernel q = w / (w + s), where w is the mean of
    their squared units. Call ``regroup`` before the first sum.
    """

    def __init__(self, units: Array, width: int, threads: LoopThreads) -> None:
        n = len(units)
        n_leaves = -(-n // LEAF)
        self._threads = threads
        self._half_squared_units = (units**2 / 2).astype(np.float32)
        self._ranges = tree.node_ranges(n_leaves)
        self._order = np.arange(n, dtype=np.int32)

        # Runs of nodes: the root, and its two subtrees, which different threads can work on.
        n_nodes = len(self._ranges)
        right_child = 2 * ((n_leaves + 1) // 2)
        self._root = np.array([[0, 1]])
        self._subtrees = np.array([[1, right_child], [right_child, n_nodes]]).clip(max=n_nodes)

        padded_rows = n_leaves * LEAF
        self._sources = np.zeros((padded_rows + n_nodes, width + EXTRA_COLUMNS), np.float32)
        self._leaves = padded_rows + np.flatnonzero(self._ranges[:, tree.N_LEAVES] == 1)
        self._lists = np.empty((n_leaves, tree.CAPACITY), np.int32)
        self._counts = np.zeros(n_leaves, np.int32)
        self._lanes = np.empty((n_leaves, 2 * width + 1, LEAF), np.float32)
        self._pushes = np.empty((n, width), np.float32)

    def regroup(self, Y: Array) -> None:
        """Rebuild the tree and its interaction lists for the map Y.

        They serve until the rows have moved by about the distance between them.
        """
        keys = np.empty(len(Y), np.float32)
        arrays = Y, self._ranges, self._order, keys
        tree.split(0, 1, self._root, *arrays)
        self._threads.share(tree.split, len(self._subtrees), self._subtrees, *arrays)
        self._update_sources(Y)
        self._threads.share(
            tree.list_sources,
            len(self._leaves),
            self._sources,
            self._ranges,
            self._leaves,
            self._lists,
            self._counts,
        )

    def __call__(self, Y: Array) -> Array:
        """Return the *pushes*: for each row, the sum of q^2 / w times its offsets from the others.

        The next call overwrites the array.
        """
        self._update_sources(Y)
        self._threads.share(
            _repel,
            len(self._leaves),
            self._sources,
            self._lists,
            self._counts,
            self._order,
            self._lanes,
            self._pushes,
        )
        return self._pushes

    def _update_sources(self, Y: Array) -> None:
        """Move the sources to where their rows are on the map Y, without regrouping them."""
        arrays = Y, self._half_squared_units, self._ranges, self._order, self._sources
        self._threads.share(tree.update_sources, len(self._subtrees), self._subtrees, *arrays)
        tree.update_sources(0, 1, self._root, *arrays)


@step
def _sum_in_the_plane(sources: Array, listed: Array, lanes: Array) -> None:
    """Sum the pushes of the ``listed`` sources on a leaf in two columns, within registers."""
    width = 2
    x = load(lanes, 0)
    y = load(lanes, LEAF)
    half_squared_unit = load(lanes, width * LEAF)
    one = splat(lanes, 1)
    push_x = push_y = splat(lanes, 0)
    for source in listed:
        at = (width + EXTRA_COLUMNS) * source
        dx = x - broadcast(sources, at)
        dy = y - broadcast(sources, at + 1)
        w = half_squared_unit + broadcast(sources, at + width + HALF_SQUARED_UNIT)
        inverse = one / (w + dx * dx + dy * dy)
        push = w * broadcast(sources, at + width + MASS) * inverse * inverse
        push_x = push_x + push * dx
        push_y = push_y + push * dy
    store(lanes, (width + 1) * LEAF, push_x)
    store(lanes, (width + 2) * LEAF, push_y)


@step
def _sum_in_any_width(sources: Array, listed: Array, lanes: Array) -> None:
    """Sum the pushes of the ``listed`` sources on a leaf, in any number of columns."""
    width = sources.shape[1] - EXTRA_COLUMNS
    pushes_at = (width + 1) * LEAF
    # In many dimensions, a node's rows are typically farther away than its centre is. To second
    # order, a round node far away acts as if this share of its variance were added to s.
    blur = splat(lanes, max(0.0, 1 - 4 / width))
    for c in range(width):
        store(lanes, pushes_at + c * LEAF, splat(lanes, 0))
    for source in listed:
        at = (width + EXTRA_COLUMNS) * source
        w = load(lanes, width * LEAF) + broadcast(sources, at + width + HALF_SQUARED_UNIT)
        denominator = w + blur * broadcast(sources, at + width + VARIANCE)
        for c in range(width):
            offset = load(lanes, c * LEAF) - broadcast(sources, at + c)
            denominator = denominator + offset * offset
        push = w * broadcast(sources, at + width + MASS) / (denominator * denominator)
        for c in range(width):
            offset = load(lanes, c * LEAF) - broadcast(sources, at + c)
            store(lanes, pushes_at + c * LEAF, load(lanes, pushes_at + c * LEAF) + push * offset)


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
    """Write the ``pushes`` on the rows of the leaves ``first`` to ``last``.

    ``lanes`` is scratch, of the shape (leaves, 2 width + 1, LEAF). For each leaf it holds its rows'
    coordinates, then their half squared units, then their pushes.
    """
    width = pushes.shape[1]
    for leaf in range(first, last):
        for c in range(width + 1):
            for lane in range(LEAF):
                lanes[leaf, c, lane] = sources[leaf * LEAF + lane, c]
        if width == 2:
            _sum_in_the_plane(sources, lists[leaf, : counts[leaf]], lanes[leaf])
        else:
            _sum_in_any_width(sources, lists[leaf, : counts[leaf]], lanes[leaf])
        for lane in range(min(LEAF, len(order) - leaf * LEAF)):
            for c in range(width):
                pushes[order[leaf * LEAF + lane], c] = lanes[leaf, width + 1 + c, lane]
