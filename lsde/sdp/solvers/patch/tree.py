"""The shape of the patch tree, and what an iteration over it will cost."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lsde.runtime.arrays import Array, concatenated_ranges, offsets
from lsde.sdp.solvers.patch.ordering import Elimination, eliminate

_RETRY_ABOVE = 2e8  # operations per iteration that pay for one more ordering of 1,000 points
_MOST_ORDERINGS = 12
_STAR, _NARROW = 3, 16  # leaves of one point that are chained, and their greatest joint separator


@dataclass(frozen=True)
class Tree:
    """Patches, children before parents.

    A patch holds its members (its own points and its children's centroids) and its separator.
    """

    elimination: Elimination
    owner: Array  # the patch of each point, by rank
    top: Array  # each patch's last point, whose separator it inherits
    parent: Array  # -1 at the root
    members: Array
    separator: Array
    costs: Array

    @property
    def operations(self) -> float:
        return float(self.costs.sum())

    @property
    def bytes(self) -> float:
        pairs, shared = pair_count(self.members + self.separator), pair_count(self.separator + 1)
        return 8.0 * (((pairs - shared + 30.0) * pairs).sum() + 3.0 * shared.max() ** 2)


def pair_count(points: Array) -> Array:
    return points * (points - 1) // 2


def factor_flops(members: int, separator: int) -> float:
    """Floating-point operations in one patch's share of the Cholesky factorisation."""
    size = members + separator
    return ((size * (size - 1) / 2) ** 3 - (separator * (separator + 1) / 2) ** 3) / 3


@lru_cache(maxsize=1 << 14)
def _cost(members: int, separator: int) -> float:
    """Flops, plus calls, small products and assembly counted as the flops that take as long."""
    size = members + separator
    return factor_flops(members, separator) + 1e5 + 100 * size**3 + 12 * size**4


def factor_cost(members: Array, separator: Array) -> float:
    """That of a factorisation over that of a direction, which reads the factor twice."""
    size = (members + separator).astype(float)
    entries = (pair_count(size) - pair_count(separator + 1)) * pair_count(size)
    whole = sum(map(_cost, members.tolist(), separator.tolist()))
    return whole / float((1e5 + 100 * size**3 + 20 * entries).sum())


def build_tree(n: int, edges: Array, budget: float) -> Tree | None:
    """The cheapest tree of a few tried, or None if an iteration would cost more than ``budget``."""
    best, to_beat = None, budget
    for seed in range(_MOST_ORDERINGS):
        if (elimination := eliminate(n, edges, to_beat, seed)) is not None:
            tree = _merge_patches(_chain_leaves(elimination))
            if tree.operations < to_beat:
                best, to_beat = tree, tree.operations
        if best is None or best.operations < (seed + 1) * _RETRY_ABOVE * (1 + n / 1000):
            break
    if best is None:
        return None
    balanced = _merge_patches(_root_at_centre(best.elimination))
    return balanced if balanced.operations < min(1.1 * best.operations, budget) else best


def _parents(elimination: Elimination) -> Array:
    return np.append(elimination.separators[elimination.starts[:-2]], -1)


def _chain_leaves(elimination: Elimination) -> Elimination:
    """Every child widens its parent's patch by one, so the leaves of a star become one child."""
    rank, starts, separators = elimination
    n, widths, parents = len(rank), np.diff(starts), _parents(elimination)
    leaves = np.setdiff1d(np.arange(n - 1), parents)
    leaves = leaves[np.argsort(parents[leaves], kind="stable")]
    theirs = separators[concatenated_ranges(starts[leaves], widths[leaves])]
    joint = np.unique(parents[leaves].repeat(widths[leaves]) * n + theirs)
    sizes = np.bincount(joint // n, minlength=n)
    stars = (np.bincount(parents[leaves], minlength=n) >= _STAR) & (sizes <= _NARROW)
    if not len(leaves := leaves[stars[parents[leaves]]]):
        return elimination
    above = parents[leaves]
    shared = joint[concatenated_ranges(offsets(sizes)[above], sizes[above])] % n
    keys = [
        np.arange(n).repeat(widths) * n + separators,
        leaves.repeat(sizes[above]) * n + shared,
        (leaves[:-1] * n + leaves[1:])[np.diff(above) == 0],
    ]
    low, high = np.divmod(np.unique(np.concatenate(keys)), n)
    return Elimination(rank, offsets(np.bincount(low, minlength=n)), high)


def _root_at_centre(elimination: Elimination) -> Elimination:
    """Reorder the same chordal graph to end at its centre of work, so that threads share evenly."""
    rank, starts, separators = elimination
    n, widths, parents = len(rank), np.diff(starts), _parents(elimination).tolist()
    work = (widths.astype(float) ** 5).tolist()
    for v in range(n - 1):
        work[parents[v]] += work[v]
    path = [next(v for v in range(n) if work[v] > work[-1] / 2)]
    while parents[path[-1]] >= 0:
        path.append(parents[path[-1]])
    # Points off the path go first. Those on it follow, the nearer the centre the later.
    lateness = np.zeros(n, int)
    for height, v in enumerate(reversed(path), start=1):
        lateness[v] = lateness[separators[starts[v] : starts[v + 1]]] = height
    renumber = np.argsort(np.argsort(lateness, kind="stable"))
    low, high = np.sort(renumber[np.array([np.repeat(np.arange(n), widths), separators])], axis=0)
    new_starts = offsets(np.bincount(low, minlength=n))
    return Elimination(renumber[rank], new_starts, np.sort(low * n + high) % n)


def _merge_patches(elimination: Elimination) -> Tree:
    """Start with a patch for each point; merge a child into its parent where that is cheaper."""
    starts, n = elimination.starts, len(elimination.rank)
    above, separator = _parents(elimination), np.diff(starts)
    members = (1 + np.bincount(above[:-1], minlength=n)).tolist()
    widths, parents, head = separator.tolist(), above.tolist(), list(range(n))
    for child in np.lexsort((-separator[:-1], above[:-1])).tolist():
        v = parents[child]
        joined = members[v] + members[child] - 1
        apart = _cost(members[v], widths[v]) + _cost(members[child], widths[child])
        if _cost(joined, widths[v]) <= apart:
            members[v], head[child] = joined, v
    for v in reversed(range(n)):
        head[v] = head[head[v]]
    top, owner = np.unique(head, return_inverse=True)
    parent = np.append(owner[above[top[:-1]]], -1)
    costs = np.array([_cost(members[v], widths[v]) for v in top])
    return Tree(elimination, owner, top, parent, np.array(members)[top], separator[top], costs)
