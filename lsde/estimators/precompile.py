"""Fill the cache of compiled code, by running small fits that reach every compiled function."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

from lsde.datasets import make_swiss_roll
from lsde.estimators.exact import SDE
from lsde.estimators.incremental import IncrementalSDE
from lsde.estimators.landmark import LandmarkSDE
from lsde.exceptions import collect_warnings
from lsde.neighbors.indexed_points import build_index
from lsde.runtime.workers import Workers


def precompile() -> None:
    """Compile everything that a fit may need, as when building a container image.

    It takes about a minute. The cache is the package's folder, or else the user's, or
    ``NUMBA_CACHE_DIR`` if that is set, and it still serves once it is read-only. It holds code for
    this kind of processor only. pynndescent keeps a cache of its own, which is not filled.
    """
    # A sheet unfolds at true scale. A cloud has too many dimensions for that, and is laid out.
    sheet, _ = make_swiss_roll(700, random_state=0)
    cloud = np.random.default_rng(0).integers(256, size=(2100, 8)).astype(float)
    with collect_warnings():  # warnings about these fits would mean nothing to the caller
        # The two compiled solvers.
        SDE(solver="patch", polish=False).fit(sheet[:100])
        SDE(n_neighbors=3, solver="lowrank", tol=1e-8, max_iter=60).fit(cloud[:40])

        # Maps at true scale, of rows and of a graph, and the placing of new rows.
        LandmarkSDE().fit(sheet).transform(sheet[:2] + 0.1)
        LandmarkSDE(metric="precomputed").fit(kneighbors_graph(sheet, 8, mode="distance"))

        # Layouts of a stream and of a batch, and a fit of sparse rows.
        IncrementalSDE(n_landmarks=30).fit(cloud[:850]).partial_fit(cloud[850:1000])
        LandmarkSDE(n_landmarks=30).fit(cloud)
        LandmarkSDE().fit(sparse.random_array((60, 3000), density=0.01, rng=0))

        # The search index, which holds these rows as bytes, in single and in double precision.
        for rows in (cloud, cloud / 2, cloud / 3):
            build_index(rows, False, False, 0, Workers(1)).nearest(rows[:2], 1)
