"""Complete the distances inside patches to a kernel on all points, by gluing the patches together.

Each patch gets coordinates in a frame of its own, about its centroid. The first axes of the frame
span its separator, and are laid on the same points in the parent's frame by an orthogonal map. The
other axes are new dimensions. Separators are often almost flat, so regressing on them would magnify
rounding a millionfold; orthogonal maps magnify nothing.
"""

import numpy as np
from scipy import sparse

from lsde.runtime.arrays import Array, concatenated_ranges, offsets
from lsde.runtime.compiler import compiled, step
from lsde.sdp.kernel import Primal, TreeKernel
from lsde.sdp.solvers.patch.layout import Layout


def complete(layout: Layout, x: Array) -> Primal:
    """The glued kernel. Its trace and lengths are measured on the glued coordinates, not on x."""
    patches = layout.patches
    size = patches["size"]
    separator, parent_size = size - patches["members"], size[patches["parent"]]
    frame_starts, turn_starts = offsets(size * (size - 1)), offsets(separator * (parent_size - 1))
    values, glued = np.zeros(frame_starts[-1] + turn_starts[-1]), np.empty_like(x)
    frames, turns = np.split(values, frame_starts[-1:])
    work, order = np.empty(3 * size.max() ** 2), np.empty(size.max(), np.int64)
    starts = frame_starts, turn_starts
    _glue(patches, layout.masses, layout.above, x, *starts, frames, turns, glued, work, order)
    kernel = _as_walk(layout, values, frame_starts, turn_starts)
    return Primal(kernel, float(layout.variance @ glued), glued[layout.edge_pairs])


def _as_walk(layout: Layout, values: Array, frame_starts: Array, turn_starts: Array) -> TreeKernel:
    """Give each point of each patch a node: a member's position, or an axis of the separator.

    A member is its patch's centroid plus its coordinates times the patch's axes. An axis of the
    separator is a combination of the parent's axes. New axes are columns of the innovation.
    """
    patches = layout.patches
    size, members, first = patches["size"], patches["members"], patches["point"]
    patch = np.repeat(np.arange(len(patches)), size)
    place = np.arange(len(patch)) - first[patch]
    is_member = place < members[patch]
    source = np.where(is_member, patch, patches["parent"][patch])  # whose axes a node combines
    axes, shared, new = size[source] - 1, (size - members)[source], members[source] - 1
    start = np.where(
        is_member,
        frame_starts[patch] + place * axes,
        frame_starts[-1] + turn_starts[patch] + (place - members[patch]) * axes,
    )

    def matrix(entries: Array, counts: Array, columns: Array, width: int) -> sparse.csr_array:
        parts = (
            values[concatenated_ranges(entries, counts)],
            concatenated_ranges(columns[source], counts),
            offsets(counts),
        )
        return sparse.csr_array(parts, shape=(len(patch), width))

    new_axes = offsets(members - 1)
    innovation = matrix(start + shared, new, new_axes, new_axes[-1])
    regression = matrix(start, shared, first + members, len(patch))
    hung = is_member & (patch < len(patches) - 1)  # the root's centroid is the origin
    centroids = (first[patches["parent"]] + layout.above[first + members - 1])[patch[hung]]
    parts = np.ones(len(centroids)), centroids, offsets(hung)
    innovation.eliminate_zeros()
    regression += sparse.csr_array(parts, shape=regression.shape)
    return TreeKernel(regression, innovation, layout.row_points)


@step
def _gram_about_centroid(size: int, mass: Array, x: Array, G: Array, to_centroid: Array) -> None:
    total, variance, q = 0.0, 0.0, 0
    for a in range(size):
        G[a * size + a] = 0.0
        total += mass[a]
        for b in range(a + 1, size):
            G[a * size + b] = G[b * size + a] = x[q]
            variance += mass[a] * mass[b] * x[q]
            q += 1
    for a in range(size):
        to_centroid[a] = -variance / total**2
        for b in range(size):
            to_centroid[a] += mass[b] * G[a * size + b] / total
    for a in range(size):
        for b in range(size):
            G[a * size + b] = 0.5 * (to_centroid[a] + to_centroid[b] - G[a * size + b])


@step
def _coordinates(size: int, members: int, G: Array, Y: Array, order: Array) -> None:
    """Pivoted Cholesky, over the separator and then over all members but the heaviest."""
    r, separator = size - 1, size - members
    for t in range(r):
        order[t] = (t + members) % size
    for c in range(r):
        for t in range(c + 1, separator if c < separator else r):
            if G[order[t] * (size + 1)] > G[order[c] * (size + 1)]:
                order[c], order[t] = order[t], order[c]
        pivot = order[c]
        variance = G[pivot * (size + 1)]
        if not variance > 0:
            continue
        for t in range(c, r):
            Y[order[t] * r + c] = G[pivot * size + order[t]] / np.sqrt(variance)
        for t in range(c + 1, r):
            for u in range(c + 1, r):
                G[order[t] * size + order[u]] -= Y[order[t] * r + c] * Y[order[u] * r + c]


@step
def _new_axis(count: int, width: int, axes: Array, coordinates: Array) -> None:
    """Make row ``count`` orthonormal to those before, noting its coordinates. Twice is enough."""
    axis, length = axes[count * width :], 0.0
    for t in range(2 * count):
        earlier, overlap = axes[t % count * width :], 0.0
        for c in range(width):
            overlap += earlier[c] * axis[c]
        for c in range(width):
            axis[c] -= overlap * earlier[c]
        coordinates[t % count] += overlap
    for c in range(width):
        length += axis[c] ** 2
    coordinates[count] = length = np.sqrt(length)
    for c in range(width):
        axis[c] /= max(length, 1e-300)


@compiled
def _glue(
    patches: Array,
    masses: Array,
    above: Array,
    x: Array,
    frame_starts: Array,
    turn_starts: Array,
    frames: Array,
    turns: Array,
    glued: Array,
    work: Array,
    order: Array,
) -> None:
    for p in range(len(patches) - 1, -1, -1):
        patch, Y, turn = patches[p], frames[frame_starts[p] :], turns[turn_starts[p] :]
        size = patch.size
        members = patch.members
        mass = masses[patch.point :]
        place = above[patch.point :]
        r, heaviest = size - 1, members - 1
        _gram_about_centroid(size, mass, x[patch.pair :], work, work[size * size :])
        _coordinates(size, members, work, Y, order)
        # The separator takes the coordinates that it really has in the parent.
        parent, width = frames[frame_starts[patch.parent] :], patches[patch.parent].size - 1
        for s in range(size - members):
            a = order[s]
            for c in range(width):
                turn[s * width + c] = (
                    parent[place[a] * width + c] - parent[place[heaviest] * width + c]
                )
            for c in range(r):
                Y[a * r + c] = 0.0
            _new_axis(s, width, turn, Y[a * r :])
        for a in range(heaviest):
            for c in range(r):
                Y[heaviest * r + c] -= mass[a] / mass[heaviest] * Y[a * r + c]
        q = patch.pair
        for a in range(size):
            for b in range(a + 1, size):
                glued[q] = 0.0
                for c in range(r):
                    glued[q] += (Y[a * r + c] - Y[b * r + c]) ** 2
                q += 1
