"""Pictures of maps, their faults, solves and studies.

Start with ``embedding``, which draws a map as dots, or ``interactive``, which makes a page to
explore in a browser.

- ``distortion`` and ``distances`` show where a map is wrong, and by how much.
- ``graph`` draws the solve's edges on the map, and ``thumbnails`` the rows' images.
- ``spectra`` and ``convergence`` describe a solve.
- ``breakdown`` and ``detectors`` draw the records of ``lsde.study.sweep``.

``interactive`` needs the extra of that name, and returns a plotly figure. The others need the
``plot`` extra. Each draws on ``ax``, or on a new figure if that is None, and returns the Axes.
Labels and names are drawn as they are written. Of a Dask input, a sample is drawn.
"""

from importlib import import_module
from typing import Any

# The module of each function. It is imported on first use, so that neither extra needs the other.
_MODULES = {
    "embedding": "scatter",
    "interactive": "page",
    "distances": "maps",
    "distortion": "maps",
    "graph": "maps",
    "thumbnails": "maps",
    "breakdown": "charts",
    "convergence": "charts",
    "detectors": "charts",
    "spectra": "charts",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'lsde.plot' has no attribute {name!r}")
    return getattr(import_module(f"lsde.plot.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
