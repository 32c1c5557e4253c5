"""Let pickle find the classes that earlier releases named, and that are gone."""

import sys
from dataclasses import dataclass
from types import ModuleType

from lsde.io.version_1 import CLASSES


@dataclass(frozen=True)
class Refinement:
    """What ``LandmarkSDE.refinement_`` was, up to 0.3. Users may have pickled one by itself."""

    before: float
    after: float


@dataclass
class EuclideanPoints:
    """The one class that pickles of 0.1 call, rather than fill."""

    rows: object
    spherical: bool


def restore() -> None:
    """Call it once the package is imported. A stand-in only collects the attributes."""
    for place in "modes.atlas", "fitting.result":
        vars(_module(f"lsde.{place}"))["Refinement"] = Refinement
    vars(_module("lsde.graph.points"))["EuclideanPoints"] = EuclideanPoints
    for name, (place, _, _) in CLASSES.items():
        module = _module(f"lsde.{place}")
        vars(module).setdefault(name, type(name, (), {"__module__": module.__name__}))


def _module(address: str) -> ModuleType:
    """The real one, or an empty one in its place. Python imports a module's package first."""
    if address not in sys.modules:
        _module(address.rpartition(".")[0])
        sys.modules[address] = ModuleType(address)
        vars(sys.modules[address])["__path__"] = []
    return sys.modules[address]
