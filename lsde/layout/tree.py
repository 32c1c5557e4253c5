"""A tree of median splits over the map, and for each leaf the few sources that stand for all rows.

The *sources* are the rows in the tree's order, padded to whole leaves, and then the nodes. Each
holds its coordinates, half its squared unit, its number of rows and its variance. The nodes are
numbered depth first, so a node's left child follows it.
"""

import numpy as np

from lsde.arrays import Array
from lsde.compiler import compiled, step

LEAF = 16  # rows, which fill one vector
CAPACITY = 768  # sources for one leaf
_OPENING = 0.05  # a node's variance, over its squared distance, up to which it acts as one source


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
def split(Y: Array, ranges: Array, order: Array, keys: Array, first: int, last: int) -> None:
    """Sort the rows of these nodes into their halves, along the axis on which each spreads most."""
    for node in range(first, last):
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


@compiled
def gather(Y: Array, halves: Array, ranges: Array, order: Array, sources: Array) -> None:
    """Fill the sources from the rows' present places. Rows of padding have no mass."""
    width, base = Y.shape[1], ranges[0, 1] * LEAF
    for at in range(base):
        row = order[min(at, len(order) - 1)]
        for c in range(width):
            sources[at, c] = Y[row, c]
        sources[at, width], sources[at, width + 1] = halves[row], at < len(order)
    for node in range(len(ranges) - 1, -1, -1):
        own, left = base + node, (ranges[node, 1] + 1) // 2
        start, stop, stride = own + 1, own + 2 * left + 1, 2 * left - 1
        if ranges[node, 1] == 1:
            start, stop, stride = ranges[node, 0] * LEAF, (ranges[node, 0] + 1) * LEAF, 1
        mass, variance = np.float32(0), np.float32(0)
        for at in range(start, stop, stride):
            mass += sources[at, width + 1]
            variance += sources[at, width + 1] * sources[at, width + 2]
        for c in range(width + 1):
            mean = np.float32(0)
            for at in range(start, stop, stride):
                mean += sources[at, width + 1] * sources[at, c]
            sources[own, c] = mean = mean / mass
            for at in range(start, stop if c < width else start, stride):
                variance += sources[at, width + 1] * (sources[at, c] - mean) ** 2
        sources[own, width + 1], sources[own, width + 2] = mass, variance / mass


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
        opening, counts[leaf] = _OPENING / (1 if sources.shape[1] > 4 else 10), 0
        while not counts[leaf]:
            counts[leaf] = _list_for(leaves[leaf], sources, ranges, opening, lists[leaf])
            opening *= 1.3
