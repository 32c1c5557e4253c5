"""Fast, certified semidefinite embedding (maximum variance unfolding)."""

from importlib import import_module
from types import ModuleType

from lsde import datasets, limits, metrics, stages, study
from lsde.estimators.detector import OutlierDetector
from lsde.estimators.exact import SDE
from lsde.estimators.incremental import IncrementalSDE
from lsde.estimators.kernel import SDEKernel
from lsde.estimators.landmark import LandmarkSDE
from lsde.estimators.precompile import precompile
from lsde.exceptions import DisconnectedGraphWarning, NonEuclideanWarning, ProblemTooLargeError
from lsde.groups import explain
from lsde.io import old_addresses
from lsde.io.models import load
from lsde.sdp.certificate import Certificate, Status

__version__ = "0.5.0"
__all__ = [
    "SDE",
    "Certificate",
    "DisconnectedGraphWarning",
    "IncrementalSDE",
    "LandmarkSDE",
    "NonEuclideanWarning",
    "OutlierDetector",
    "ProblemTooLargeError",
    "SDEKernel",
    "Status",
    "datasets",
    "explain",
    "limits",
    "load",
    "metrics",
    "precompile",
    "stages",
    "study",
]


old_addresses.restore()


def __getattr__(name: str) -> ModuleType:
    """``lsde.plot`` needs an extra, so it is imported on first use."""
    if name == "plot":
        return import_module("lsde.plot")
    raise AttributeError(f"module 'lsde' has no attribute {name!r}")
