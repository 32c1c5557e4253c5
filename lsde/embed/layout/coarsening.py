"""Coarsen a neighbour graph for a multilevel layout, from the neighbour lists alone.

Some rows are chosen as centres. Each row joins the *cell* of a centre nearby, its *parent*, and
cells are neighbours as far as their rows list each other. A new search among the centres would
reach across gaps that the full set of rows shows. A *link* is one entry of one row's list.
"""

import numpy as np

from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, offsets
from lsde.runtime.compiler import compiled, step

# The rounds in which short lists are filled from their members' lists. On a curve a cell touches
# only the few on either side, too few to keep the curve from breaking up.
_WIDENINGS = 2
# A row's distance from its parent is estimated by its mean distance to this many nearest, as the
# parent is typically among those.
_PARENT_NEIGHBORS = 4
# The power of a link's rank that gives its strength, so that cells which are joined by their rows'
# nearest neighbours come first.
_RANK_POWER = -0.5
# A ratio of a row's distances is multiplied by this, and its fractional part is the row's random
# key. A greater factor is more nearly uniform, and more sensitive to small changes of the data.
_KEY_FACTOR = 1000
# The decimal places of a key that count, so that keys which differ only by rounding are tied.
_KEY_DECIMALS = 6

# The columns of the sums that ``_list_strongest`` keeps for each neighbouring cell.
_STRENGTH = 0  # the total strength of the links
_WEIGHTED_LENGTH = 1  # the total of strength times length


def choose_cell_centres(near: Neighbors, count: int) -> Array:
    """Return ``count`` rows, in ascending order, chosen as if at random.

    Each row's key comes from its own two nearest distances, so adding, removing or reordering other
    rows seldom changes whether it is chosen.
    """
    keys = near.distances[:, 0] / near.spacing(2) * _KEY_FACTOR % 1
    shuffled = np.random.default_rng(0).permutation(len(keys))  # to break ties, as on a grid
    ranking = np.argsort(keys[shuffled].round(_KEY_DECIMALS) % 1, kind="stable")
    return np.sort(shuffled[ranking[:count]])


def parents_among(near: Neighbors, chosen: Array) -> Array:
    """Return each row's parent, as a position in ``chosen``, or -1 if its lists lead to none.

    Round by round, a row takes the parent of its nearest neighbour that has one.
    """
    parents = np.full(len(near.indices), -1)
    parents[chosen] = np.arange(len(chosen))
    orphans = np.flatnonzero(parents < 0)
    while len(orphans):
        offered = np.where(np.isinf(near.distances[orphans]), -1, parents[near.indices[orphans]])
        first_offers = (offered >= 0).argmax(axis=1)
        parents[orphans] = offered[np.arange(len(orphans)), first_offers]
        if (parents[orphans] < 0).all():
            break
        orphans = np.flatnonzero(parents < 0)
    return parents


def cell_neighbors(near: Neighbors, chosen: Array, parents: Array) -> Neighbors:
    """Return the neighbour lists of the cells, which are numbered by position in ``chosen``.

    The lists are as wide as those of ``near``, with the most strongly linked cells first. A
    distance is the mean length of the paths between two centres, weighted by their links' strength.
    """
    n_cells = len(chosen)
    k = near.indices.shape[1]
    to_parent = near.spacing(_PARENT_NEIGHBORS)
    to_parent[chosen] = 0
    lengths = np.ascontiguousarray(near.distances + to_parent[:, None] + to_parent[near.indices])
    far_cells = _far_cells(near, parents)
    starts, links = _links_by_cell(parents, far_cells, n_cells)

    cells = Neighbors(np.zeros((n_cells, k), np.int64), np.full((n_cells, k), np.inf))
    _list_strongest(
        parents,
        far_cells,
        lengths,
        np.arange(1, k + 1) ** _RANK_POWER,
        starts,
        links,
        sums=np.zeros((n_cells, 2)),
        met=np.empty(n_cells, np.int64),
        keys=np.empty(k),
        indices=cells.indices,
        distances=cells.distances,
    )
    for _ in range(_WIDENINGS):
        _widen(cells.indices.copy(), cells.distances.copy(), cells.indices, cells.distances)
    return cells.with_self_if_alone()  # a separate part may be a single cell


def _far_cells(near: Neighbors, parents: Array) -> Array:
    """Return the (n, k) cells that the links lead to, with -1 where one does not join two cells."""
    far_cells = np.where(np.isfinite(near.distances), parents.astype(np.int32)[near.indices], -1)
    far_cells[(far_cells == parents[:, None]) | (parents[:, None] < 0)] = -1
    return np.ascontiguousarray(far_cells)


def _links_by_cell(parents: Array, far_cells: Array, n_cells: int) -> tuple[Array, Array]:
    """Sort the links between cells by counting, and return ``starts`` and ``links``.

    The links at a cell are ``links[starts[cell] : starts[cell + 1]]``, each as row * k + rank.
    """
    counts = np.zeros(n_cells, np.int64)
    _file_links(parents, far_cells, counts, np.zeros(0, np.uint32))
    starts = offsets(counts)
    links = np.empty(starts[-1], np.uint32)
    _file_links(parents, far_cells, starts[:-1].copy(), links)
    return starts, links


@compiled
def _file_links(parents: Array, far_cells: Array, next_slots: Array, links: Array) -> None:
    """Write each link to ``links`` under both its cells, and advance their ``next_slots``.

    If ``links`` is empty, nothing is written, and ``next_slots`` counts the links.
    """
    for i in range(len(far_cells)):
        for rank in range(far_cells.shape[1]):
            if far_cells[i, rank] >= 0:
                for cell in parents[i], np.int64(far_cells[i, rank]):
                    if len(links):
                        links[next_slots[cell]] = i * far_cells.shape[1] + rank
                    next_slots[cell] += 1


@step
def _insert_sorted(key: float, cell: int, first: int, keys: Array, cells: Array) -> None:
    """Insert a key and its cell into the ascending ``keys[first:]``, and drop the greatest."""
    at = len(keys) - 1
    if key < keys[at]:
        while at > first and key < keys[at - 1]:
            keys[at] = keys[at - 1]
            cells[at] = cells[at - 1]
            at -= 1
        keys[at] = key
        cells[at] = cell


@compiled
def _list_strongest(
    parents: Array,
    far_cells: Array,
    lengths: Array,
    strengths: Array,
    starts: Array,
    links: Array,
    sums: Array,
    met: Array,
    keys: Array,
    indices: Array,
    distances: Array,
) -> None:
    """Write each cell's most strongly linked cells to ``indices``, with their ``distances``.

    ``lengths`` gives the path through each link, and ``strengths`` the strength of each rank.
    ``sums``, ``met`` and ``keys`` are scratch, and ``sums`` starts at zero.
    """
    k = len(strengths)
    for cell in range(len(indices)):
        n_met = 0
        for link in links[starts[cell] : starts[cell + 1]]:
            i, rank = divmod(int(link), k)
            other = parents[i] + far_cells[i, rank] - cell  # whichever end is not this cell
            # The entry is kept only if the cell is new. A branch could not be predicted.
            is_new = sums[other, _STRENGTH] == 0
            met[n_met] = other
            n_met += is_new
            sums[other, _STRENGTH] += strengths[rank]
            sums[other, _WEIGHTED_LENGTH] += strengths[rank] * lengths[i, rank]
        for rank in range(k):
            keys[rank] = np.inf
        for other in met[:n_met]:
            _insert_sorted(-sums[other, _STRENGTH], other, 0, keys, indices[cell])
        for rank in range(min(k, n_met)):
            listed = indices[cell, rank]
            distances[cell, rank] = sums[listed, _WEIGHTED_LENGTH] / sums[listed, _STRENGTH]
        for other in met[:n_met]:
            sums[other, _STRENGTH] = 0
            sums[other, _WEIGHTED_LENGTH] = 0


@compiled
def _widen(old_indices: Array, old_distances: Array, indices: Array, distances: Array) -> None:
    """Fill the short lists with the nearest of their members' neighbours.

    The ``old`` arrays are copies of the two that are changed.
    """
    k = old_indices.shape[1]
    for cell in range(len(old_indices)):
        count = 0
        while count < k and old_distances[cell, count] < np.inf:
            count += 1
        if count == k:
            continue
        for first in range(count):
            through = old_indices[cell, first]
            for second in range(k):
                other = old_indices[through, second]
                is_known = other == cell
                for rank in range(k):
                    is_known |= indices[cell, rank] == other and distances[cell, rank] < np.inf
                if not is_known:
                    path = old_distances[cell, first] + old_distances[through, second]
                    _insert_sorted(path, other, count, distances[cell], indices[cell])
