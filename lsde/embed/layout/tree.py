"""The tree of the Barnes-Hut method: median splits of the map, and each leaf's interaction list.

The arrays that the functions share:

- ``order`` lists the rows leaf by leaf. Every leaf but the last has ``LEAF`` of them.
- ``ranges`` gives each node's first leaf and its number of leaves. Nodes are numbered depth first,
  so a node's left child follows it, and a subtree of m leaves is a run of 2 m - 1 nodes.
- ``runs`` holds such runs, each as its first node and the one after its last. Threads share them.
- ``sources`` holds whatever can repel: the rows in the tree's order, padded to whole leaves, and
  then the nodes, each of which stands for all its rows. A source has its coordinates, followed by
  the three columns named below.

A leaf's *interaction list* names a few sources that together stand for all the rows.
"""

import numpy as np

from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled, inlined, step

# The rows in a leaf: as many as a vector holds in single precision.
LEAF = 16
# The most sources in an interaction list. It makes a step's time linear in the rows for any number
# of columns, at the cost of accuracy: the forces are within 3% of the exact ones in up to three
# columns, and within 30% in ten or forty.
CAPACITY = 768

# The columns of ``sources`` that follow the coordinates.
HALF_SQUARED_UNIT = 0  # for a node, the mean over its rows
MASS = 1  # the number of rows, which is 0 for padding
VARIANCE = 2  # the mean squared distance of the rows from their centre
EXTRA_COLUMNS = 3

# The columns of ``ranges``.
FIRST_LEAF = 0
N_LEAVES = 1

# The opening criterion: a node acts as one source if its variance is at most this share of its
# squared distance from a leaf. A smaller one gives more accurate forces and longer lists.
_OPENING = 0.08
# The factor by which that is stricter in a map of one column, where the forces from the two sides
# nearly cancel.
_STRICTER_ON_A_LINE = 16
# The factor by which it is relaxed each time that a list overflows, as it does in many columns,
# where few nodes are far. A greater one needs fewer tries, but may relax it more than is needed.
_RELAXATION = 1.3
# A leaf's squared radius, in variances along one axis: it reaches two standard deviations.
_LEAF_EXTENT = 4
# The cap on that squared radius, in total variances. Rows spread evenly on a line reach this far.
_LEAF_EXTENT_ON_A_LINE = 3
# The most rows from which a node's widest axis is estimated. More take longer, and fewer may split
# a node along a narrow axis, which lengthens the lists.
_AXIS_SAMPLE = 32


def node_ranges(leaves: int) -> Array:
    """Return ``ranges`` for a balanced tree with this many leaves."""
    ranges = np.zeros((2 * leaves - 1, 2), np.int32)
    level = np.array([[0, 0, leaves]])  # for each node: its number, first leaf and count of leaves
    while len(level):
        ranges[level[:, 0]] = level[:, 1:]
        node, first, count = level[level[:, 2] > 1].T
        on_left = (count + 1) // 2
        left_children = np.column_stack([node + 1, first, on_left])
        right_children = np.column_stack([node + 2 * on_left, first + on_left, count - on_left])
        level = np.vstack([left_children, right_children])
    return ranges


@step
def _select(keys: Array, order: Array, low: int, high: int, middle: int) -> None:
    """Partition ``keys``, and ``order`` with it, from ``low`` to ``high`` inclusive.

    This is Hoare's selection. Afterwards no key before ``middle`` exceeds any from it on.
    """
    while low < high:
        pivot = keys[middle]
        i = low
        j = high
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while pivot < keys[j]:
                j -= 1
            if i <= j:
                keys[i], keys[j] = keys[j], keys[i]
                order[i], order[j] = order[j], order[i]
                i += 1
                j -= 1
        if j < middle:
            low = i
        if middle < i:
            high = j


@compiled
def split(
    first: int, last: int, runs: Array, Y: Array, ranges: Array, order: Array, keys: Array
) -> None:
    """Split the rows of each node between its children, along their widest axis on the map Y.

    This rearranges ``order`` for the adjacent runs ``first`` to ``last``. ``keys`` is scratch.
    """
    for node in range(runs[first, 0], runs[last - 1, 1]):
        if ranges[node, N_LEAVES] == 1:
            continue
        low = ranges[node, FIRST_LEAF] * LEAF
        high = min(len(order), low + ranges[node, N_LEAVES] * LEAF)
        axis = 0
        widest = -1.0
        for c in range(Y.shape[1]):
            count = 0
            total = squares = 0.0
            for at in range(low, high, (high - low) // _AXIS_SAMPLE + 1):
                value = np.float64(Y[order[at], c])
                count += 1
                total += value
                squares += value * value
            scatter = squares - total * total / count
            if scatter > widest:
                axis = c
                widest = scatter
        for at in range(low, high):
            keys[at] = Y[order[at], axis]
        middle = low + (ranges[node, N_LEAVES] + 1) // 2 * LEAF
        _select(keys, order, low, high - 1, middle)


@inlined
def _update_node(
    node: int,
    width: int,
    Y: Array,
    half_squared_units: Array,
    ranges: Array,
    order: Array,
    sources: Array,
) -> None:
    """Fill a node's source from those of its children. A leaf first copies its rows from Y."""
    own = ranges[0, N_LEAVES] * LEAF + node
    # The children are ``count`` sources, ``stride`` apart from ``start`` on.
    on_left = (ranges[node, N_LEAVES] + 1) // 2
    start = own + 1
    count = 2
    stride = 2 * on_left - 1
    if ranges[node, N_LEAVES] == 1:
        start = ranges[node, FIRST_LEAF] * LEAF
        count = LEAF
        stride = 1
        for slot in range(start, start + LEAF):
            row = order[min(slot, len(order) - 1)]
            for c in range(width):
                sources[slot, c] = Y[row, c]
            sources[slot, width + HALF_SQUARED_UNIT] = half_squared_units[row]
            sources[slot, width + MASS] = 1 if slot < len(order) else 0

    # The scatter is that within the children, plus that between them.
    mass = scatter = np.float32(0)
    for child in range(count):
        at = np.uint64(start + child * stride)
        mass += sources[at, width + MASS]
        scatter += sources[at, width + MASS] * sources[at, width + VARIANCE]
    for c in range(width + 1):  # the coordinates and the half squared unit
        total = squares = np.float32(0)
        for child in range(count):
            at = np.uint64(start + child * stride)
            offset = sources[at, c] - sources[start, c]  # from the first, which keeps the digits
            total += sources[at, width + MASS] * offset
            squares += sources[at, width + MASS] * offset * offset
        sources[own, c] = sources[start, c] + total / mass
        if c < width:
            scatter += max(squares - total * total / mass, np.float32(0))
    sources[own, width + MASS] = mass
    sources[own, width + VARIANCE] = scatter / mass


@compiled
def update_sources(
    first: int,
    last: int,
    runs: Array,
    Y: Array,
    half_squared_units: Array,
    ranges: Array,
    order: Array,
    sources: Array,
) -> None:
    """Fill the sources of the runs ``first`` to ``last`` from the map Y, children first."""
    for run in range(first, last):
        for node in range(runs[run, 1] - 1, runs[run, 0] - 1, -1):
            if Y.shape[1] == 2:  # loops of a known length are unrolled
                _update_node(node, np.intp(2), Y, half_squared_units, ranges, order, sources)
            else:
                _update_node(node, Y.shape[1], Y, half_squared_units, ranges, order, sources)


@step
def _list_for_leaf(own: int, sources: Array, ranges: Array, opening: float, listed: Array) -> int:
    """Write to ``listed`` the interaction list of the leaf whose source is ``own``.

    Return the list's length, or 0 if it does not fit.
    """
    width = sources.shape[1] - EXTRA_COLUMNS
    root_source = ranges[0, N_LEAVES] * LEAF
    extent = min(_LEAF_EXTENT_ON_A_LINE, _LEAF_EXTENT / width)
    radius = np.sqrt(extent * sources[own, width + VARIANCE])
    node = 0
    count = 0
    while node < len(ranges):
        if count + LEAF > len(listed):
            return 0
        other = root_source + node
        squared = 0.0
        for c in range(width):
            squared += (sources[other, c] - sources[own, c]) ** 2
        # Within a unit of a row its force is smooth, so a crowded map needs few sources.
        gap = max(0.0, np.sqrt(squared) - radius)
        clearance = gap**2 + sources[other, width + HALF_SQUARED_UNIT]
        holds_own = 0 <= own - other < 2 * ranges[node, N_LEAVES] - 1
        must_open = holds_own or sources[other, width + VARIANCE] > opening * clearance
        if not must_open:
            listed[count] = other
            count += 1
            node += 2 * ranges[node, N_LEAVES] - 2  # past its descendants
        elif ranges[node, N_LEAVES] == 1:
            for lane in range(LEAF):
                listed[count + lane] = ranges[node, FIRST_LEAF] * LEAF + lane
            count += LEAF
        node += 1
    return count


@compiled
def list_sources(
    first: int, last: int, sources: Array, ranges: Array, leaves: Array, lists: Array, counts: Array
) -> None:
    """Write the interaction ``lists`` of the leaves ``first`` to ``last``, and their ``counts``.

    ``leaves`` holds each leaf's position in ``sources``.
    """
    width = sources.shape[1] - EXTRA_COLUMNS
    for leaf in range(first, last):
        opening = _OPENING if width > 1 else _OPENING / _STRICTER_ON_A_LINE
        counts[leaf] = 0
        while not counts[leaf]:
            counts[leaf] = _list_for_leaf(leaves[leaf], sources, ranges, opening, lists[leaf])
            opening *= _RELAXATION
