"""Which thread handles which patches, and where their fronts are stored."""

from dataclasses import dataclass

import numpy as np

from lsde.runtime.arrays import Array, offsets
from lsde.sdp.solvers.patch.passes import SPILL
from lsde.sdp.solvers.patch.tree import Tree, pair_count

_THREAD_ABOVE = 2e7  # operations per iteration below which a second thread costs more than it saves


@dataclass(frozen=True)
class Schedule:
    """Lanes are sets of whole subtrees that run side by side; the crown joins them."""

    lanes: list[Array]  # each lists its patches in postorder
    crown: Array
    first_child: Array
    next_sibling: Array
    panels: Array  # where each patch's columns of the factor start
    updates: Array  # where its Schur complement waits for the parent
    storage: int


def schedule(tree: Tree, threads: int) -> Schedule:
    count = len(tree.parent)
    children: list[list[int]] = [[] for _ in range(count)]
    work = tree.costs.tolist()
    first_child, next_sibling = [-1] * count, [-1] * count
    for child, parent in enumerate(tree.parent[:-1].tolist()):
        children[parent].append(child)
        work[parent] += work[child]
        next_sibling[child], first_child[parent] = first_child[parent], child
    crown, forests = _share_out(children, work, threads if work[-1] > _THREAD_ABOVE else 1)
    lanes = [_postorder(children, roots) for roots in forests]

    shared, pairs = pair_count(tree.separator + 1), pair_count(tree.members + tree.separator)
    panels = offsets((pairs - shared) * (pairs + SPILL))
    updates, end = np.zeros(count, int), int(panels[-1])
    extents = (shared * (shared + SPILL)).tolist()
    for patches in (*lanes, crown):
        updates[patches], end = _place_updates(patches, children, extents, end)
    return Schedule(
        [np.array(lane, np.int64) for lane in lanes],
        np.array(crown, np.int64),
        np.array(first_child),
        np.array(next_sibling),
        panels[:-1],
        updates,
        end,
    )


def _share_out(
    children: list[list[int]], work: list[float], threads: int
) -> tuple[list[int], list[list[int]]]:
    """Move the heaviest subtree's root into the crown for as long as that may shorten the pass."""
    roots, crown = [len(work) - 1], list[int]()
    best = work[-1], list[int](), [list(roots)]
    while roots and threads > 1 and len(crown) < 200:
        crown.append(roots.pop())
        roots = sorted(roots + children[crown[-1]], key=work.__getitem__)
        loads, forests = [0.0] * threads, [list[int]() for _ in range(threads)]
        for root in reversed(roots):
            lightest = loads.index(min(loads))
            loads[lightest] += work[root]
            forests[lightest].append(root)
        serial = work[-1] - sum(loads)
        if serial + max(loads) < best[0]:
            best = serial + max(loads), sorted(crown), [forest for forest in forests if forest]
        if serial + sum(loads) / threads > 0.98 * best[0]:
            break
    return best[1], best[2]


def _postorder(children: list[list[int]], roots: list[int]) -> list[int]:
    order, pending = [], list(roots)
    while pending:
        order.append(pending.pop())
        pending += children[order[-1]]
    return order[::-1]


def _place_updates(
    patches: list[int], children: list[list[int]], extents: list[int], base: int
) -> tuple[list[int], int]:
    """Give each update the first gap that fits, and free it once its parent has absorbed it."""
    live: dict[int, int] = {}
    starts, end = [], base
    for patch in patches:
        start = base
        for other in sorted(live, key=live.__getitem__):
            if start + extents[patch] <= live[other]:
                break
            start = live[other] + extents[other]
        live[patch], end = start, max(end, start + extents[patch])
        starts.append(start)
        for child in children[patch]:
            live.pop(child, None)
    return starts, end
