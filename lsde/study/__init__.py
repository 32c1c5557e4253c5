"""Measure how embedders and outlier detectors break down as their data is spoiled.

``sweep`` is the one public function, and ``lsde.plot.breakdown`` draws its result. The module
``sweeps`` lists the runs of a study, ``samples`` makes the data for each, and ``runs`` fits an
estimator to that data and judges the result.
"""

from lsde.study.sweeps import sweep

__all__ = ["sweep"]
