"""The rows that a stream keeps, as a tuple of blocks."""

from lsde.numerics.arrays import Rows, stack

History = tuple[Rows, ...]
_BLOCK_ROWS = 4096


def length(history: History) -> int:
    return sum(block.shape[0] for block in history)


def appended(history: History, rows: Rows, window: int | None) -> History:
    """Small blocks merge like a binary counter, so that single rows do not pile up as objects."""
    while history and history[-1].shape[0] <= min(rows.shape[0], _BLOCK_ROWS):
        history, rows = history[:-1], stack([history[-1], rows])
    history = (*history, rows)
    excess = length(history) - window if window else 0
    while excess >= history[0].shape[0]:
        history, excess = history[1:], excess - history[0].shape[0]
    return (history[0][excess:], *history[1:]) if excess > 0 else history


def latest(history: History, count: int) -> Rows:
    """So many rows from the end, or all if there are fewer."""
    blocks = list[Rows]()
    for block in reversed(history):
        blocks.append(block[max(0, block.shape[0] - count) :])
        if (count := count - block.shape[0]) <= 0:
            break
    return stack(blocks[::-1])
