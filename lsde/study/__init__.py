"""Measure how embedders and outlier detectors break down as their data is spoiled."""

from lsde.study.sweeps import sweep

__all__ = ["sweep"]
