"""The search among the rows that a model holds, which is defined beside its map."""

from lsde.place.fitted_map import HeldRows, nearest_held

__all__ = ["HeldRows", "nearest_held"]
