"""Minimum-fill elimination, which decides the patches."""

from typing import NamedTuple

import numpy as np

from lsde.runtime.arrays import Array, adjacency, concatenated_ranges, offsets
from lsde.runtime.compiler import compiled, step

_DONE, _POOL_FULL, _TOO_COSTLY = range(3)


class Elimination(NamedTuple):
    """Points are renumbered by ``rank``; point v's later neighbours form its separator."""

    rank: Array
    starts: Array
    separators: Array


def eliminate(n: int, edges: Array, budget: float, seed: int = 0) -> Elimination | None:
    """Order the points, or return None if that, or an iteration, is sure to cost too much.

    Seeds above 0 perturb the priorities, which gives other orders of about the same quality.
    """
    graph = adjacency(n, edges, np.ones(len(edges)))
    bias = 1 + 0.3 * (seed > 0) * np.random.default_rng(seed).random(n)
    leaves = 1 << int(n).bit_length()
    pool_size = 16 * graph.nnz
    while True:
        pool = np.empty(pool_size, np.int32)
        pool[: graph.nnz] = graph.indices
        start, degree = graph.indptr[:-1].astype(np.int64), np.diff(graph.indptr).astype(np.int64)
        capacity, links, mark, order = degree.copy(), *np.zeros((3, n), np.int64)
        score, winner = np.full(leaves, np.inf), np.arange(-leaves, leaves).clip(0)
        outcome = _eliminate(
            pool, start, degree, capacity, links, mark, bias, score, winner, order, float(budget)
        )
        if outcome != _POOL_FULL:
            break
        pool_size *= 4
    if outcome == _TOO_COSTLY:
        return None
    rank, counts = np.argsort(order), degree[order]
    keys = (
        np.repeat(np.arange(n), counts) * n + rank[pool[concatenated_ranges(start[order], counts)]]
    )
    return Elimination(rank, offsets(counts), np.sort(keys) % n)


@step
def _rescore(v: int, value: float, score: Array, winner: Array) -> None:
    """Replay v's matches in a tournament tree whose root holds the lowest score."""
    score[v] = value
    node = (len(score) + v) >> 1
    while node:
        left, right = winner[2 * node], winner[2 * node + 1]
        winner[node] = left if score[left] <= score[right] else right
        node >>= 1


@step
def _priority(degree: int, links: int, bias: float) -> float:
    """Fill per neighbour, which gave cheaper trees than fill alone."""
    fill = degree * (degree - 1) // 2 - links
    return bias * (fill / (degree + 1) + 1e-6 * degree)


@step
def _append(
    v: int, u: int, pool: Array, start: Array, degree: Array, capacity: Array, end: int
) -> int:
    """Add u to v's neighbours, moving a full list to the pool's end. Returns the new end."""
    if degree[v] == capacity[v]:
        for t in range(degree[v]):
            pool[end + t] = pool[start[v] + t]
        start[v], capacity[v] = end, 2 * degree[v] + 2
        end += capacity[v]
    pool[start[v] + degree[v]] = u
    degree[v] += 1
    return end


@compiled
def _eliminate(
    pool: Array,
    start: Array,
    degree: Array,
    capacity: Array,
    links: Array,
    mark: Array,
    bias: Array,
    score: Array,
    winner: Array,
    order: Array,
    budget: float,
) -> int:
    """``links[v]`` counts the edges among v's neighbours and is kept exact as fill arrives."""
    n, stamp, work = len(order), 0, 0.0
    end = start[n - 1] + degree[n - 1]
    for v in range(n):
        stamp += 1
        for u in pool[start[v] : start[v] + degree[v]]:
            mark[u] = stamp
        for u in pool[start[v] : start[v] + degree[v]]:
            for c in pool[start[u] : start[u] + degree[u]]:
                links[v] += mark[c] == stamp
        links[v] //= 2
        _rescore(v, _priority(degree[v], links[v], bias[v]), score, winner)
    for position in range(n):
        v = order[position] = winner[1]
        clique = pool[start[v] : start[v] + degree[v]]
        budget -= float(len(clique)) ** 5 / 4
        if budget < 0 or work > 3e8 + 1e4 * n:  # only hopelessly wide graphs need this much work
            return _TOO_COSTLY
        stamp += 1
        for a in clique:
            mark[a] = stamp
        for a in clique:  # take v out of the graph
            degree[a] -= 1
            for t in range(start[a], start[a] + degree[a]):
                if pool[t] == v:
                    pool[t] = pool[start[a] + degree[a]]
                links[a] -= mark[pool[t]] == stamp
        for a in clique:  # join its neighbours to each other
            stamp += 1
            for c in pool[start[a] : start[a] + degree[a]]:
                mark[c] = stamp
            for b in clique:
                if b <= a or mark[b] == stamp:
                    continue
                if end + 2 * (degree[a] + degree[b]) + 4 > len(pool):
                    return _POOL_FULL
                work += degree[b]
                for c in pool[start[b] : start[b] + degree[b]]:
                    if mark[c] == stamp:
                        links[a] += 1
                        links[b] += 1
                        links[c] += 1
                end = _append(a, b, pool, start, degree, capacity, end)
                end = _append(b, a, pool, start, degree, capacity, end)
                mark[b] = stamp
        _rescore(v, np.inf, score, winner)
        for a in clique:
            for c in pool[start[a] : start[a] + degree[a]]:
                value = _priority(degree[c], links[c], bias[c])
                if value != score[c]:
                    _rescore(c, value, score, winner)
            _rescore(a, _priority(degree[a], links[a], bias[a]), score, winner)
    return _DONE
