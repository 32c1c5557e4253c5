"""A tree of median splits over the map, and for each leaf the few sources that stand for all rows.

The *sources* are the rows in the tree's order, padded to whole leaves, and then the nodes. Each
holds its coordinates, half its squared unit, its number of rows and its variance. The nodes are
numbered depth first, so a node's left child follows it.
"""

import numpy as np

from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled, inlined, step

LEAF = 16  # rows, which fill one vector
CAPACITY = 768  # sources for one leaf
_OPENING = 0.08  # a node's variance, over its squared distance, up to which it acts as one source


def node_ranges(leaves: int) -> Array:
    """For each node, its first leaf and its number of leaves."""
    ranges, level = np.zeros((2 * leaves - 1, 2), np.int32), np.array([[0, 0, leaves]])
    while len(level):
        ranges[level[:, 0]] = level[:, 1:]
        node, first, count = level[level[:, 2] > 1].T
        left = (count + 1) // 2
        children = [node + 1, first, left], [node + 2 * left, first + left, count - left]
        level = np.vstack([np.column_stack(child) for child in children])
    return ranges


@step
def _select(keys: Array, order: Array, low: int, high: int, middle: int) -> None:
    """Hoare's selection: afterwards no key before ``middle`` is greater than any from it on."""
    while low < high:
        pivot, i, j = keys[middle], low, high
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while pivot < keys[j]:
                j -= 1
            if i <= j:
                keys[i], keys[j], order[i], order[j] = keys[j], keys[i], order[j], order[i]
                i, j = i + 1, j - 1
        if j < middle:
            low = i
        if middle < i:
            high = j


@compiled
def split(
    first: int, last: int, runs: Array, Y: Array, ranges: Array, order: Array, keys: Array
) -> None:
    """Sort the rows of some runs of nodes into halves, along the widest axis of each."""
    for node in range(runs[first, 0], runs[last - 1, 1]):
        if ranges[node, 1] == 1:
            continue
        low = ranges[node, 0] * LEAF
        high, axis, widest = min(len(order), low + ranges[node, 1] * LEAF), 0, -1.0
        for c in range(Y.shape[1]):
            count, total, squares = 0, 0.0, 0.0
            for at in range(low, high, (high - low) // 32 + 1):
                value = np.float64(Y[order[at], c])
                count, total, squares = count + 1, total + value, squares + value * value
            if squares - total * total / count > widest:
                axis, widest = c, squares - total * total / count
        for at in range(low, high):
            keys[at] = Y[order[at], axis]
        _select(keys, order, low, high - 1, low + (ranges[node, 1] + 1) // 2 * LEAF)


@inlined
def _gather(
    node: int, width: int, Y: Array, halves: Array, ranges: Array, order: Array, sources: Array
) -> None:
    own, left = ranges[0, 1] * LEAF + node, (ranges[node, 1] + 1) // 2
    start, count, stride = own + 1, 2, 2 * left - 1
    if ranges[node, 1] == 1:
        start, count, stride = ranges[node, 0] * LEAF, LEAF, 1
        for slot in range(start, start + LEAF):
            row = order[min(slot, len(order) - 1)]
            for c in range(width):
                sources[slot, c] = Y[row, c]
            sources[slot, width], sources[slot, width + 1] = halves[row], slot < len(order)
    mass = variance = np.float32(0)
    for child in range(count):
        at = np.uint64(start + child * stride)
        mass += sources[at, width + 1]
        variance += sources[at, width + 1] * sources[at, width + 2]
    for c in range(width + 1):
        mean = squares = np.float32(0)
        for child in range(count):  # about the first, which keeps the digits
            at = np.uint64(start + child * stride)
            offset = sources[at, c] - sources[start, c]
            mean += sources[at, width + 1] * offset
            squares += sources[at, width + 1] * offset * offset
        sources[own, c] = sources[start, c] + mean / mass
        if c < width:
            variance += max(squares - mean * mean / mass, np.float32(0))
    sources[own, width + 1], sources[own, width + 2] = mass, variance / mass


@compiled
def gather(
    first: int,
    last: int,
    runs: Array,
    Y: Array,
    halves: Array,
    ranges: Array,
    order: Array,
    sources: Array,
) -> None:
    """Fill the sources of some runs of nodes from the map. Rows of padding have no mass."""
    for run in range(first, last):
        for node in range(runs[run, 1] - 1, runs[run, 0] - 1, -1):
            if Y.shape[1] == 2:  # loops of a known length are unrolled
                _gather(node, np.intp(2), Y, halves, ranges, order, sources)
            else:
                _gather(node, Y.shape[1], Y, halves, ranges, order, sources)


@step
def _list_for(own: int, sources: Array, ranges: Array, opening: float, listed: Array) -> int:
    """The number of sources listed, or 0 if they would be too many."""
    width, base = sources.shape[1] - 3, ranges[0, 1] * LEAF
    node, count, radius = 0, 0, np.sqrt(min(3, 4 / width) * sources[own, width + 2])
    while node < len(ranges):
        if count + LEAF > len(listed):
            return 0
        other, squared = base + node, 0.0
        for c in range(width):
            squared += (sources[other, c] - sources[own, c]) ** 2
        # Within a unit of a row its force is smooth, so a crowded map needs few sources.
        clear = max(0.0, np.sqrt(squared) - radius) ** 2 + sources[other, width]
        holds_own = 0 <= own - other < 2 * ranges[node, 1] - 1
        if not (holds_own or sources[other, width + 2] > opening * clear):
            listed[count], count = other, count + 1
            node += 2 * ranges[node, 1] - 2
        elif ranges[node, 1] == 1:
            for lane in range(LEAF):
                listed[count + lane] = ranges[node, 0] * LEAF + lane
            count += LEAF
        node += 1
    return count


@compiled
def list_sources(
    first: int, last: int, sources: Array, ranges: Array, leaves: Array, lists: Array, counts: Array
) -> None:
    """In many dimensions few nodes are far, so the test is relaxed until the list is short.

    On a line it is stricter, as the forces from both sides nearly cancel.
    """
    for leaf in range(first, last):
        opening, counts[leaf] = _OPENING / (1 if sources.shape[1] > 4 else 16), 0
        while not counts[leaf]:
            counts[leaf] = _list_for(leaves[leaf], sources, ranges, opening, lists[leaf])
            opening *= 1.3
