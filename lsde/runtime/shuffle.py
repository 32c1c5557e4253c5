"""Bring the pieces of many blocks together by group, through a Dask data frame's shuffle."""

import pickle
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow


def regrouped(splits: list[Any], count: int, method: str | None, folder: str) -> list[Any]:
    """From delayed ``{group: piece}`` to a delayed list of pieces, in any order, for each group.

    Without a cluster, what does not fit in Dask's buffer waits in the ``folder``.
    """
    frames = [dask.delayed(_framed)(split) for split in splits]
    with dask.config.set(temporary_directory=folder):
        table = dd.from_delayed(frames, _framed({}), verify_meta=False)
        table = table.set_index("group", divisions=[*range(count + 1)], shuffle_method=method)
        return [dask.delayed(_pieces)(part) for part in table.to_delayed()]


def _framed(split: dict[int, Any]) -> pd.DataFrame:
    pieces = [pickle.dumps(piece, pickle.HIGHEST_PROTOCOL) for piece in split.values()]
    return pd.DataFrame(
        {
            "group": pd.Series(list(split), dtype="int64"),
            "piece": pd.Series(pieces, dtype=pd.ArrowDtype(pyarrow.large_binary())),
        }
    )


def _pieces(part: pd.DataFrame) -> list[Any]:
    return [pickle.loads(piece) for piece in part["piece"]]
