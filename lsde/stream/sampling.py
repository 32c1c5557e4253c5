"""Fair samples of a stream that change little as rows come and go."""

import numpy as np

from lsde.runtime.arrays import Array
from lsde.stream.keys import checksums

LATEST = 2000  # rows that a stream always holds, which show what is ordinary now


def fair_sample(numbers: Array, size: int) -> Array:
    """Return the ``size`` arrival numbers that hash lowest, in their order.

    This is reservoir sampling with keys that need not be stored. A sample of the survivors and some
    new rows is a sample of all the rows so far.
    """
    if len(numbers) <= size:
        return numbers
    hashes = checksums(numbers[:, None] + 1.0)
    return numbers[np.sort(np.argpartition(hashes, size)[:size])]
