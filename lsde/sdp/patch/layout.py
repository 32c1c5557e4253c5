"""Flat index arrays that tell the compiled passes where everything in a patch tree lives.

A patch lists its members, lightest first, and then its separator. Its variables are the squared
distances of its pairs of points, in lexicographic order. *Lifting* puts the patch's centroid in the
heaviest member's place; the pairs shared with the parent are then the trailing ones.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lsde.arrays import Array, offsets, spans
from lsde.sdp.patch.schedule import Schedule, schedule
from lsde.sdp.patch.tree import Tree, pair_count

PATCH = np.dtype(
    [
        (name, np.int64)
        for name in (
            "size",  # points
            "members",
            "pairs",
            "own",  # pairs not shared with the parent
            "point",  # this and the next four: where the patch starts in a flat array
            "pair",
            "matrix",
            "panel",
            "update",
            "node",  # of the first member in the walk; the others follow
            "centroid",  # its node
            "first_child",
            "next_sibling",
        )
    ]
)


@dataclass(frozen=True)
class Layout:
    patches: Array
    schedule: Schedule
    masses: Array  # per point of a patch; 0 in the separator
    point_nodes: Array  # per point of a patch: its node in the walk
    row_nodes: Array  # per point of the problem
    first: Array  # per pair: its points' places in the patch
    second: Array
    up: Array  # per shared pair: its place among the parent's pairs
    variance: Array  # per pair: its coefficient in the trace
    simplex: Array  # per pair: its squared length when K = I
    lift_weight: Array  # per pair: what it adds to the heaviest member's distance to ...
    lift_target: Array  # ... this separator point, or to all if one past the last
    edge_pairs: Array  # per edge: its pair


@lru_cache(maxsize=256)
def _pairs_of(size: int) -> Array:
    return np.array(np.triu_indices(size, 1))


def lay_out(tree: Tree, edges: Array, lanes: int) -> Layout:
    n, count = len(tree.owner), len(tree.top)
    ids, size = np.arange(count), tree.members + tree.separator
    patches = np.zeros(count, PATCH)
    patches["size"], patches["members"], patches["pairs"] = size, tree.members, pair_count(size)
    patches["own"] = patches["pairs"] - pair_count(tree.separator + 1)
    extents = {"point": size, "pair": patches["pairs"], "matrix": (size - 1) ** 2}
    for name, extent in {**extents, "node": tree.members}.items():
        patches[name] = offsets(extent)[:-1]
    plan = schedule(tree, lanes)
    patches["panel"], patches["update"] = plan.panels, plan.updates
    patches["first_child"], patches["next_sibling"] = plan.first_child, plan.next_sibling

    # Point n + p is the centroid of patch p's subtree.
    subtree = _subtree_masses(tree)
    separators = tree.elimination.separators[
        spans(tree.elimination.starts[tree.top], tree.separator)
    ]
    home = np.concatenate([tree.owner, tree.parent[:-1], np.repeat(ids, tree.separator)])
    point = np.concatenate([np.arange(n + count - 1), separators])
    masses = np.concatenate([np.ones(n), subtree[:-1], np.zeros(len(separators))])
    order = np.lexsort((point, masses, masses == 0, home))
    home, point, masses = home[order], point[order], masses[order]
    place = np.arange(len(point)) - patches["point"][home]
    keys = home * (n + count) + point
    by_key = np.argsort(keys)

    def place_in(patch: Array, points: Array) -> Array:
        return place[by_key[np.searchsorted(keys[by_key], patch * (n + count) + points)]]

    def pair_in(patch: Array, a: Array, b: Array) -> Array:
        low, high = np.minimum(a, b), np.maximum(a, b)
        return low * (2 * size[patch] - low - 3) // 2 + high - 1

    nodes = np.append(np.argsort(point[masses > 0]), n + count - 1)
    patches["centroid"] = nodes[n:]

    first, second = np.concatenate([_pairs_of(s) for s in size.tolist()], axis=1)
    patch = np.repeat(ids, patches["pairs"])
    a, b = patches["point"][patch] + first, patches["point"][patch] + second
    heaviest = tree.members - 1

    lifted = np.where(place == heaviest[home], n + home, point)
    shared_points = (place >= heaviest[home]) & (home < count - 1)
    above = np.zeros(len(point), int)
    above[shared_points] = place_in(tree.parent[home[shared_points]], lifted[shared_points])
    up = np.where(first >= heaviest[patch], pair_in(tree.parent[patch], above[a], above[b]), 0)

    variance = masses[a] * masses[b] / subtree[patch]
    inverse_masses = 1 / masses.clip(1)
    to_separator = second > heaviest[patch]
    pull = np.where(first == heaviest[patch], subtree[patch], 0) - masses[a]
    heavy_mass = masses[patches["point"] + heaviest][patch]
    target = np.where(to_separator, second - tree.members[patch], tree.separator[patch])

    ends = np.sort(tree.elimination.rank[edges], axis=1).T
    holder = tree.owner[ends[0]]
    return Layout(
        patches,
        plan,
        masses,
        nodes[point],
        nodes[tree.elimination.rank],
        first.astype(np.uint32),
        second.astype(np.uint32),
        up.astype(np.uint32),
        variance,
        inverse_masses[a] + inverse_masses[b],
        np.where(to_separator, pull, variance) / heavy_mass,
        target.astype(np.uint32),
        patches["pair"][holder] + pair_in(holder, *(place_in(holder, end) for end in ends)),
    )


def _subtree_masses(tree: Tree) -> Array:
    masses = np.bincount(tree.owner).tolist()
    for child, parent in enumerate(tree.parent[:-1].tolist()):
        masses[parent] += masses[child]
    return np.array(masses, float)
