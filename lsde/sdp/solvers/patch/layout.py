"""Flat index arrays that tell the compiled passes where everything in a patch tree lives.

**Points.** A patch lists its *members*, lightest first, and then its *separator*. A member is a
point of the problem (mass 1) or the centroid of a child's subtree (mass: the points in it). The
separator holds the points that the patch shares with its parent; they have mass 0 here, as they
are counted where they are members. Arrays "per point" hold these lists end to end.

**Pairs.** The variables are the squared distances x of the pairs (a, b) of places in the list, with
a < b, in lexicographic order: in a patch of size s, (a, b) is number a (2 s - a - 3) / 2 + b - 1.
Arrays "per pair" hold these end to end. With members 0, 1, 2 and separator 3, 4::

    pair     01 02 03 04 12 13 14 | 23 24 | 34
             own                  | shared with the parent, once lifted

**Lifting.** The parent does not know the heaviest member h (here 2), but it knows the patch's
centroid c. With M the total mass and V = sum_{a<b} m_a m_b x_ab / M the members' variance, the
parallel axis theorem gives, for each separator point t,

    m_h x_ht = M x_ct + V - sum_{a<h} m_a x_at

So x_ct can stand in for x_ht, and the pairs that the parent shares are then exactly the trailing
ones. This map from lifted to plain distances is I + R, where R has one weight a column: a pair of
members adds to x_ht for every t, and a pair (a, t) to that t alone. ``lift_weight`` holds the
weight and ``lift_target`` the t. Taking the heaviest member keeps the weights small.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lsde.runtime.arrays import Array, concatenated_ranges, offsets
from lsde.sdp.solvers.patch.passes import SPILL
from lsde.sdp.solvers.patch.schedule import Schedule, schedule
from lsde.sdp.solvers.patch.tree import Tree, pair_count

PATCH = np.dtype(
    [
        (name, np.int64)
        for name in (
            "size",  # points
            "members",
            "pairs",
            "own",  # pairs not shared with the parent
            "point",  # where it starts in the arrays per point,
            "pair",  # in those per pair,
            "matrix",  # and among the (size - 1)^2 matrices
            "panel",  # where its own rows of the Newton matrix start,
            "update",  # and its shared rows
            "parent",  # -1 for none, here and below
            "first_child",
            "next_sibling",
        )
    ]
)


@dataclass(frozen=True)
class Layout:
    patches: Array
    schedule: Schedule
    masses: Array  # per point
    above: Array  # per point from the heaviest member on: its place in the parent, once lifted
    row_points: (
        Array  # for each point of the problem: where it is a member, in the arrays per point
    )
    up: Array  # per shared pair: its number among the parent's pairs
    variance: Array  # per pair: m_a m_b / M, its coefficient in the trace
    simplex: Array  # per pair: its squared length when K = I
    lift_weight: Array  # per pair
    lift_target: Array  # per pair: a place in the separator, or one past the last for all
    edge_pairs: Array  # for each edge: its place in the arrays per pair


class _Lists:
    """Every patch's list of points. Point n + p is the centroid of patch p's subtree."""

    def __init__(self, tree: Tree, subtree_masses: Array) -> None:
        n, count, (_, starts, separators) = len(tree.owner), len(tree.top), tree.elimination
        separators = separators[concatenated_ranges(starts[tree.top], tree.separator)]
        homes = tree.owner, tree.parent[:-1], np.repeat(np.arange(count), tree.separator)
        home, point = np.concatenate(homes), np.concatenate([np.arange(n + count - 1), separators])
        masses = np.concatenate([np.ones(n), subtree_masses[:-1], np.zeros(len(separators))])
        order = np.lexsort((point, masses, masses == 0, home))
        self.patch, self.point, self.masses = home[order], point[order], masses[order]
        self.place = np.arange(len(order)) - offsets(np.bincount(home))[self.patch]
        self._stride = n + count
        keys = self.patch * self._stride + self.point
        self._by_key = np.argsort(keys)
        self._keys = keys[self._by_key]

    def find(self, patch: Array, points: Array) -> Array:
        """Where these points of these patches are, in the arrays per point."""
        return self._by_key[np.searchsorted(self._keys, patch * self._stride + points)]


def lay_out(tree: Tree, edges: Array, lanes: int) -> Layout:
    plan, subtree, n = schedule(tree, lanes), _subtree_masses(tree), len(tree.owner)
    patches, lists = _patch_records(tree, plan), _Lists(tree, subtree)
    size, heaviest, masses = patches["size"], tree.members - 1, lists.masses

    # What each patch hands to its parent: the centroid, in the heaviest member's place, and after.
    lifted = np.where(lists.place == heaviest[lists.patch], n + lists.patch, lists.point)
    handed = (lists.place >= heaviest[lists.patch]) & (tree.parent[lists.patch] >= 0)
    above = np.zeros(len(lifted), np.int64)
    above[handed] = lists.place[lists.find(tree.parent[lists.patch[handed]], lifted[handed])]

    first, second = np.concatenate([_pairs_of(s) for s in size.tolist()], axis=1)
    patch = np.repeat(np.arange(len(patches)), patches["pairs"])
    a, b = patches["point"][patch] + first, patches["point"][patch] + second
    up = _pair_number(size[tree.parent[patch]], above[a], above[b]) * (first >= heaviest[patch])

    variance = masses[a] * masses[b] / subtree[patch]
    to_separator = second > heaviest[patch]
    pull = np.where(first == heaviest[patch], subtree[patch], 0) - masses[a]
    heavy_mass = masses[patches["point"] + heaviest][patch]
    target = np.where(to_separator, second - tree.members[patch], tree.separator[patch])

    # An edge belongs to the patch that eliminates its earlier end.
    rank = tree.elimination.rank
    ends = np.sort(rank[edges], axis=1).T
    holder = tree.owner[ends[0]]
    numbers = _pair_number(size[holder], *(lists.place[lists.find(holder, end)] for end in ends))
    return Layout(
        patches=patches,
        schedule=plan,
        masses=masses,
        above=above,
        row_points=lists.find(tree.owner[rank], rank),
        up=up.astype(np.uint32),
        variance=variance,
        simplex=1 / masses[a].clip(1) + 1 / masses[b].clip(1),
        lift_weight=np.where(to_separator, pull, variance) / heavy_mass,
        lift_target=target.astype(np.uint32),
        edge_pairs=patches["pair"][holder] + numbers,
    )


def _patch_records(tree: Tree, plan: Schedule) -> Array:
    patches, size = np.zeros(len(tree.top), PATCH), tree.members + tree.separator
    patches["size"], patches["members"], patches["pairs"] = size, tree.members, pair_count(size)
    patches["own"] = patches["pairs"] - pair_count(tree.separator + 1)
    extents = {"point": size, "pair": patches["pairs"], "matrix": (size - 1) ** 2 + SPILL}
    for name, extent in extents.items():
        patches[name] = offsets(extent)[:-1]
    patches["panel"], patches["update"], patches["parent"] = plan.panels, plan.updates, tree.parent
    patches["first_child"], patches["next_sibling"] = plan.first_child, plan.next_sibling
    return patches


@lru_cache(maxsize=256)
def _pairs_of(size: int) -> Array:
    return np.array(np.triu_indices(size, 1))


def _pair_number(size: Array, a: Array, b: Array) -> Array:
    low, high = np.minimum(a, b), np.maximum(a, b)
    return low * (2 * size - low - 3) // 2 + high - 1


def _subtree_masses(tree: Tree) -> Array:
    masses = np.bincount(tree.owner).tolist()
    for child, parent in enumerate(tree.parent[:-1].tolist()):
        masses[parent] += masses[child]
    return np.array(masses, float)
