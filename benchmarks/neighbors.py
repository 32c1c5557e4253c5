"""Where does pynndescent overtake exact search?"""

import os
import tempfile

import numpy as np
from common import header, isolated, main, row, timed

from lsde.data.point_factory import points_from_rows
from lsde.neighbors.search import Search


def curved(n, columns):
    """Ten dimensions, bent so that no k-d tree helps."""
    rng = np.random.default_rng(0)
    return points_from_rows(
        np.sin(rng.random((n, 10)) @ rng.normal(size=(10, columns))), "euclidean"
    )


def first_search():
    return timed(Search("approximate").neighbors, curved(500, 20), 12)[0]


def crossover(folder):
    """Twelve neighbours of every row, on one thread"""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        cold, warm = isolated(first_search), isolated(first_search)
        del os.environ["NUMBA_CACHE_DIR"]
    print(f"pynndescent's start-up: {cold:.0f} s with an empty cache, {warm:.0f} s after\n")
    first_search()
    header("Rows", "Columns", "Exact, s", "pynndescent, s", "Recall", "Even at rows: cold", "Warm")
    for n, columns in ((40_000, 30), (20_000, 300), (10_000, 1000)):
        points = curved(n, columns)
        (exact, truth), (rough, found) = (
            timed(Search(how).neighbors, points, 12) for how in ("exact", "approximate")
        )
        recall = (truth.indices[:, :, None] == found.indices[:, None, :]).any(axis=2).mean()
        # Exact search grows as rows^2, and pynndescent about as rows.
        even = (n * np.roots([exact, -rough, -start]).max() for start in (cold, warm))
        row(n, columns, exact, rough, recall, *(round(rows, -3) for rows in even))


if __name__ == "__main__":
    main(__doc__, crossover)
