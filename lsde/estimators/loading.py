"""Open a saved model. The names and fields of these types are part of the file format."""

import os
from typing import Any

from lsde import storage
from lsde.estimators.exact import SDE
from lsde.estimators.incremental import IncrementalSDE
from lsde.estimators.kernel import Mixture, SDEKernel
from lsde.estimators.landmark import LandmarkSDE
from lsde.extension import Chart
from lsde.graph.outliers import Screen
from lsde.graph.points import EuclideanPoints, MetricPoints
from lsde.graph.precomputed import DistanceGraph, DistanceTable
from lsde.modes.admission import Gate
from lsde.modes.atlas import Atlas, Refinement
from lsde.modes.batch import Batch
from lsde.modes.stream import Stream
from lsde.modes.unfolding import Unfolding
from lsde.sdp.certificate import Certificate, Solution
from lsde.sdp.kernel import FactoredKernel, TreeKernel

_ESTIMATORS = SDE, LandmarkSDE, IncrementalSDE, SDEKernel
_STATES = Batch, Stream, Gate, Mixture, Atlas, Chart, Screen, Refinement, Unfolding
_POINTS = EuclideanPoints, MetricPoints, DistanceTable, DistanceGraph
_SOLUTIONS = Solution, Certificate, FactoredKernel, TreeKernel


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator written by its ``save``. Nothing in the file is executed.

    Raises ValueError if the file is truncated, damaged, foreign or from a newer release.
    """
    types = {kind.__name__: kind for kind in (*_ESTIMATORS, *_STATES, *_POINTS, *_SOLUTIONS)}
    return storage.read(path, types)
