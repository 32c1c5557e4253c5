"""The shuffle of a map-reduce: regroup the pieces of many blocks without holding all in memory.

``through_files`` and ``between_workers`` both take ``splits``, which is a delayed
``{group: piece}`` for each block, and ``count``, the number of groups. They give a delayed list of
pieces, in any order, for each group.

In a fit the groups are tiles, the regions of a map that are laid out separately. A piece that is
lost on the way raises an error, for its rows would otherwise be missing from their tile unnoticed.
"""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
import numpy as np

from lsde.runtime.arrays import Array, offsets


@contextmanager
def through_files(splits: list[Any], count: int) -> Iterator[list[Any]]:
    """Shuffle on one machine, with one file for each block. The files go when the context ends.

    Dask's own disk shuffle takes its folder only from the global configuration, keeps it until the
    process ends, and reads a file that fails as empty.
    """
    parent = dask.config.get("temporary_directory", None)
    if parent is not None:
        Path(parent).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="lsde-", dir=parent) as folder:
        writes = [
            dask.delayed(_write_block)(split, count, folder, block)
            for block, split in enumerate(splits)
        ]
        bounds = dask.delayed(np.stack)(writes)
        yield [dask.delayed(_read_group)(folder, bounds, group) for group in range(count)]


def _write_block(split: dict[int, Any], count: int, folder: str, block: int) -> Array:
    """Write a block's pieces one after another, and return the bounds of each group's bytes."""
    sizes = np.zeros(count, np.int64)
    with Path(folder, str(block)).open("wb") as file:
        for group in sorted(split):
            sizes[group] = file.write(pickle.dumps(split[group], pickle.HIGHEST_PROTOCOL))
    return offsets(sizes)


def _read_group(folder: str, bounds: Array, group: int) -> list[Any]:
    """Read a group's pieces from all the files. ``bounds`` has a row of offsets for each file."""
    starts = bounds[:, group]
    sizes = bounds[:, group + 1] - starts
    pieces = []
    for block in np.flatnonzero(sizes):
        with Path(folder, str(block)).open("rb") as file:
            file.seek(starts[block])
            content = file.read(sizes[block])
        if len(content) != sizes[block]:
            raise OSError(
                f"A temporary file in {folder} has lost rows that were waiting for their tile. Fit "
                "again, with Dask's temporary_directory set to a folder that nothing else clears."
            )
        pieces.append(pickle.loads(content))
    return pieces


def between_workers(splits: list[Any], count: int) -> list[Any]:
    """Shuffle on a cluster, from worker to worker, as a Dask data frame of pickled pieces.

    The peer-to-peer method is asked for by name. For a client that is not the global one, Dask's
    default is its disk shuffle, which loses the rows that are on other machines.
    """
    import dask.dataframe as dd

    frames = [dask.delayed(_to_frame)(split, count) for split in splits]
    empty_frame = _to_frame({}, 0)
    table = dd.from_delayed(frames, empty_frame, verify_meta=False)
    table = table.set_index("group", divisions=[*range(count + 1)], shuffle_method="p2p")
    return [dask.delayed(_from_frame)(partition, len(splits)) for partition in table.to_delayed()]


def _to_frame(split: dict[int, Any], count: int) -> Any:
    """Return a block's pickled pieces as a data frame, with a row for every group.

    A group that has no piece gets an empty row, so that it can check that every block has arrived.
    """
    import pandas as pd
    import pyarrow

    pieces = [
        pickle.dumps(split[group], pickle.HIGHEST_PROTOCOL) if group in split else b""
        for group in range(count)
    ]
    return pd.DataFrame(
        {
            "group": np.arange(count, dtype=np.int64),
            "piece": pd.Series(pieces, dtype=pd.ArrowDtype(pyarrow.large_binary())),
        }
    )


def _from_frame(frame: Any, blocks: int) -> list[Any]:
    """Return the pieces in one group's data frame, which must have a row from every block."""
    if len(frame) != blocks:
        raise OSError(
            f"Dask's shuffle brought a tile its rows from {len(frame):,} blocks, not {blocks:,}. "
            "Check the workers' logs and the space in their folders, and fit again."
        )
    return [pickle.loads(piece) for piece in frame["piece"] if piece]
