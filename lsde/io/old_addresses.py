"""Let pickle find the classes that earlier releases named, and that are gone.

A pickle names a class by its *address*: its module and its name. Stand-ins are put at the old
addresses. They only collect the pickled attributes, which ``version_1`` then converts.
"""

import sys
from dataclasses import dataclass
from types import ModuleType

from lsde.io.version_1 import CLASSES


@dataclass(frozen=True)
class Refinement:
    """The value of ``LandmarkSDE.refinement_`` up to 0.3. Users may have pickled one by itself."""

    before: float
    after: float


@dataclass
class EuclideanPoints:
    """The stand-in for the one class whose constructor the pickles of 0.1 call."""

    rows: object
    spherical: bool


def install_stand_ins() -> None:
    """Put a stand-in at each old address that has no class today.

    Call this only once the package is imported, or an empty module could hide a real one.
    """
    for module_name in "lsde.modes.atlas", "lsde.fitting.result":
        vars(_ensure_module(module_name))["Refinement"] = Refinement
    vars(_ensure_module("lsde.graph.points"))["EuclideanPoints"] = EuclideanPoints
    for name, old_class in CLASSES.items():
        module = _ensure_module(f"lsde.{old_class.module}")
        stand_in = type(name, (), {"__module__": module.__name__})
        vars(module).setdefault(name, stand_in)


def _ensure_module(name: str) -> ModuleType:
    """Return the imported module of this name. If there is none, register an empty one."""
    if name not in sys.modules:
        package_name = name.rpartition(".")[0]
        _ensure_module(package_name)  # Python imports a module's package first
        module = ModuleType(name)
        module.__path__ = []  # so that it can be a package too
        sys.modules[name] = module
    return sys.modules[name]
