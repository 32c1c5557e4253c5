"""Fast, certified semidefinite embedding (maximum variance unfolding).

lsde makes maps of data. It ties neighbouring rows together, pulls them as far apart as those ties
allow, and proves how near to optimal the result is. Data that cannot lie flat is then laid out
around that result, so that neighbours stay close.

The estimators follow scikit-learn. Start with the first:

- ``LandmarkSDE`` maps real data of any size, in memory or on Dask.
- ``SDE`` solves exactly for every row.
- ``IncrementalSDE`` follows a stream whose rows are added, corrected and erased.
- ``OutlierDetector`` scores outliers, with no map.
- ``SDEKernel`` makes kernels for support vector machines.

``load`` reads a saved estimator, and ``explain`` says which columns set a group of rows apart.
``metrics`` and ``plot`` judge and draw a map, ``datasets`` and ``study`` test a method, ``stages``
runs a fit one step at a time, and ``limits`` sets what is refused as too large.
"""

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

# Pickles of earlier releases name classes that have since moved or gone.
old_addresses.install_stand_ins()


def __getattr__(name: str) -> ModuleType:
    """Import ``lsde.plot`` on first use, since it needs an extra."""
    if name == "plot":
        return import_module("lsde.plot")
    raise AttributeError(f"module 'lsde' has no attribute {name!r}")
