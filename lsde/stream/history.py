"""The rows that a stream keeps, as a tuple of blocks."""

import numpy as np

from lsde.runtime.arrays import Array, Rows, offsets, row_width, split_indices, stack

History = tuple[Rows, ...]
_BLOCK_ROWS, _BLOCK_ENTRIES = 4096, 200_000  # a window or an erasure copies the blocks it touches


def length(history: History) -> int:
    return sum(block.shape[0] for block in history)


def appended(history: History, rows: Rows, window: int | None) -> History:
    """Small blocks merge like a binary counter, so that single rows do not pile up as objects."""
    most = min(_BLOCK_ROWS, _BLOCK_ENTRIES // row_width(rows))
    while history and history[-1].shape[0] <= min(rows.shape[0], most):
        history, rows = history[:-1], stack([history[-1], rows])
    return last((*history, rows), window) if window else (*history, rows)


def last(history: History, count: int) -> History:
    """Only so many rows from the end. A view of a block would keep the others in memory."""
    excess = length(history) - count
    while history and excess >= history[0].shape[0]:
        history, excess = history[1:], excess - history[0].shape[0]
    return (history[0][excess:].copy(), *history[1:]) if excess > 0 else history


def where(history: History, kept: Array) -> History:
    """Only the rows of this mask. Blocks that lose none are shared."""
    masks = np.split(kept, offsets(np.array([block.shape[0] for block in history]))[1:-1])
    return tuple(b if m.all() else b[m] for b, m in zip(history, masks) if m.any())


def picked(history: History, places: Array) -> list[Rows]:
    """The rows at these ascending places, block by block."""
    within = split_indices(places, [block.shape[0] for block in history])
    return [block[some] for block, some in zip(history, within) if len(some)]


def latest(history: History, count: int) -> Rows:
    """So many rows from the end, or all if there are fewer."""
    blocks = list[Rows]()
    for block in reversed(history):
        blocks.append(block[max(0, block.shape[0] - count) :])
        if (count := count - block.shape[0]) <= 0:
            break
    return stack(blocks[::-1])
