"""Complete the distances inside patches to a kernel on all points."""

import numpy as np
from scipy import sparse

from lsde.arrays import Array, offsets, spans
from lsde.sdp.compiler import LOWER, PLAIN, RIGHT, compiled, potrf, trsm
from lsde.sdp.kernel import TreeKernel
from lsde.sdp.patch.layout import Layout


def complete(layout: Layout, x: Array, jitter: float) -> TreeKernel | None:
    """Place each patch's members given its separator and centroid, by Gaussian conditioning."""
    patches = layout.patches
    members, size = patches["members"], patches["size"]
    # Each member's row holds its coefficients on the separator, the centroid and its own noise.
    coefficients = np.zeros((members * size).sum())
    work = np.empty(2 * size.max() ** 2 + size.max())
    if not _condition(patches, layout.masses, x, coefficients, work, jitter):
        return None
    patch = np.repeat(np.arange(len(patches)), members)
    separator, nodes = (size - members)[patch], len(patch) + 1
    starts = offsets(size[patch])[:-1]

    def matrix(first: Array, counts: Array, columns: Array) -> sparse.csr_array:
        pointers = offsets(np.append(counts, 0))
        entries = coefficients[spans(first, counts)], columns, pointers
        return sparse.csr_array(entries, shape=(nodes, nodes))

    anchors = layout.point_nodes.copy()
    heaviest = patches["point"] + members - 1
    anchors[heaviest] = patches["centroid"]
    regression = matrix(starts, separator + 1, anchors[spans(heaviest[patch], separator + 1)])
    light = members[patch] - 1
    innovation = matrix(starts + separator + 1, light, spans(patches["node"][patch], light))
    innovation.eliminate_zeros()
    return TreeKernel(regression.tocsc(), innovation, layout.row_nodes)


@compiled
def _condition(
    patches: Array, masses: Array, x: Array, coefficients: Array, work: Array, jitter: float
) -> bool:
    out = coefficients
    for p in range(len(patches)):
        size, members, q = patches[p].size, patches[p].members, patches[p].pair
        r, separator, mass = size - 1, size - members, masses[patches[p].point :]
        D, L, to_centroid = work, work[size * size :], work[2 * size * size :]
        total, variance = 0.0, 0.0
        for a in range(size):
            D[a * size + a] = 0.0
            total += mass[a]
            for b in range(a + 1, size):
                D[a * size + b] = D[b * size + a] = x[q]
                variance += mass[a] * mass[b] * x[q]
                q += 1
        for a in range(size):
            to_centroid[a] = -variance / total**2
            for b in range(members):
                to_centroid[a] += mass[b] * D[a * size + b] / total
        # The Gram matrix about the centroid: the separator first, then all members but the last.
        for i in range(r):
            a = (i + members) % size
            for j in range(i, r):
                b = (j + members) % size
                L[i * r + j] = 0.5 * (to_centroid[a] + to_centroid[b] - D[a * size + b])
            L[i * r + i] *= 1 + jitter
        if potrf(LOWER, r, L, r):
            return False
        trsm(RIGHT, LOWER, PLAIN, PLAIN, members - 1, separator, 1.0, L, r, L[separator:], r)
        heavy = out[(members - 1) * size :]
        heavy[0] = total / mass[members - 1]
        for a in range(members - 1):
            row = out[a * size :]
            row[0] = 1.0
            for j in range(separator + a + 1):
                row[1 + j] = L[j * r + separator + a]
                row[0] -= row[1 + j] * (j < separator)
            for j in range(size):
                heavy[j] -= mass[a] / mass[members - 1] * row[j]
        out = out[members * size :]
    return True
