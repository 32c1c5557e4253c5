"""A coarser level of a layout, from the neighbour lists alone.

Each row joins the cell of a chosen row nearby, and cells are neighbours as far as their rows are.
A new search among the chosen rows would reach across gaps that all the rows show.
"""

import numpy as np

from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, offsets
from lsde.runtime.compiler import compiled, step

_WIDENINGS = 2  # on a curve a cell touches two others, too few to keep it from breaking up
_DEPTH = 4  # a row's parent is about as far off as its nearest so many


def drawn(near: Neighbors, count: int) -> Array:
    """As if at random, but by each row's own distances, so that other rows seldom change it."""
    lots = near.distances[:, 0] / near.spacing(2) * 1000 % 1
    shuffled = np.random.default_rng(0).permutation(len(lots))  # for ties, as on a grid
    return np.sort(shuffled[np.argsort(lots[shuffled].round(6) % 1, kind="stable")[:count]])


def parents_among(near: Neighbors, chosen: Array) -> Array:
    """For each row a chosen one nearby, as its place among those, or -1 if none can be reached."""
    parents = np.full(len(near.indices), -1)
    parents[chosen] = np.arange(len(chosen))
    while len(orphans := np.flatnonzero(parents < 0)):
        offered = np.where(np.isinf(near.distances[orphans]), -1, parents[near.indices[orphans]])
        parents[orphans] = offered[np.arange(len(orphans)), (offered >= 0).argmax(axis=1)]
        if (parents[orphans] < 0).all():
            break
    return parents


def between_cells(near: Neighbors, chosen: Array, parents: Array) -> Neighbors:
    """Each cell's neighbours, the most strongly linked first, at the length of the way there."""
    (count, k), depth = (len(chosen), near.indices.shape[1]), near.spacing(_DEPTH)
    depth[chosen] = 0
    ends = np.where(np.isfinite(near.distances), parents.astype(np.int32)[near.indices], -1)
    lengths = np.ascontiguousarray(near.distances + depth[:, None] + depth[near.indices])
    ends[(ends == parents[:, None]) | (parents[:, None] < 0)] = -1
    ends, sizes = np.ascontiguousarray(ends), np.zeros(count, np.int64)
    _bucket(parents, ends, sizes, np.zeros(0, np.uint32))
    starts = offsets(sizes)
    _bucket(parents, ends, starts[:-1].copy(), links := np.empty(starts[-1], np.uint32))
    cells = Neighbors(np.zeros((count, k), np.int64), np.full((count, k), np.inf))
    by_rank = np.arange(1, k + 1) ** -0.5
    scratch = np.zeros((count, 2)), np.empty(count, np.int64), np.empty(k)
    _strongest(parents, ends, lengths, by_rank, starts, links, *scratch, *cells)
    for _ in range(_WIDENINGS):
        _widen(cells.indices.copy(), cells.distances.copy(), *cells)
    return cells.none_empty()  # a part may be a single cell


@compiled
def _bucket(parents: Array, ends: Array, at: Array, links: Array) -> None:
    """File each link under both its cells. With no room for them, only count."""
    for i in range(len(ends)):
        for rank in range(ends.shape[1]):
            if ends[i, rank] >= 0:
                for cell in parents[i], np.int64(ends[i, rank]):
                    if len(links):
                        links[at[cell]] = i * ends.shape[1] + rank
                    at[cell] += 1


@step
def _insert(key: float, cell: int, first: int, keys: Array, cells: Array) -> None:
    """Keep the least keys in order, from the place ``first`` on."""
    at = len(keys) - 1
    if key < keys[at]:
        while at > first and key < keys[at - 1]:
            keys[at], cells[at], at = keys[at - 1], cells[at - 1], at - 1
        keys[at], cells[at] = key, cell


@compiled
def _strongest(
    parents: Array,
    ends: Array,
    lengths: Array,
    by_rank: Array,
    starts: Array,
    links: Array,
    sums: Array,
    met: Array,
    keys: Array,
    indices: Array,
    distances: Array,
) -> None:
    k = len(by_rank)
    for cell in range(len(indices)):
        count = 0
        for link in links[starts[cell] : starts[cell + 1]]:
            i, rank = divmod(int(link), k)
            other = parents[i] + ends[i, rank] - cell
            met[count], count = other, count + (sums[other, 0] == 0)
            sums[other, 0] += by_rank[rank]
            sums[other, 1] += by_rank[rank] * lengths[i, rank]
        for rank in range(k):
            keys[rank] = np.inf
        for other in met[:count]:
            _insert(-sums[other, 0], other, 0, keys, indices[cell])
        for rank in range(min(k, count)):
            distances[cell, rank] = sums[indices[cell, rank], 1] / sums[indices[cell, rank], 0]
        for other in met[:count]:
            sums[other, 0] = sums[other, 1] = 0


@compiled
def _widen(listed: Array, lengths: Array, indices: Array, distances: Array) -> None:
    """Fill the lists that are short with the nearest of their members' neighbours."""
    k = listed.shape[1]
    for cell in range(len(listed)):
        count = 0
        while count < k and lengths[cell, count] < np.inf:
            count += 1
        for first in range(count if count < k else 0):
            through = listed[cell, first]
            for second in range(k):
                other, known = listed[through, second], listed[through, second] == cell
                for rank in range(k):
                    known |= indices[cell, rank] == other and distances[cell, rank] < np.inf
                if not known:
                    way = lengths[cell, first] + lengths[through, second]
                    _insert(way, other, count, distances[cell], indices[cell])
