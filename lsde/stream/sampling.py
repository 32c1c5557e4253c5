"""Uniform samples of a stream that change little as rows come and go."""

import numpy as np

from lsde.runtime.arrays import Array
from lsde.stream.keys import checksums

# The latest rows, which show what is ordinary now. Even a stream without history holds so many.
# More would give finer p-values for novelty, but take memory and follow a change more slowly.
LATEST_ROWS = 2000


def fair_sample(numbers: Array, size: int) -> Array:
    """Return the ``size`` arrival numbers that hash lowest, in the order given.

    This is reservoir sampling by random keys (bottom-k sampling), with keys that need not be
    stored. A sample of the survivors and some new rows is a sample of all the rows so far.
    """
    if len(numbers) <= size:
        return numbers
    reservoir_keys = checksums(numbers[:, None] + 1.0)  # 0 would hash to 0, and always be taken
    lowest = np.argpartition(reservoir_keys, size)[:size]
    return numbers[np.sort(lowest)]
