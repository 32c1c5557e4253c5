"""Landmark mode: an exact solve on a few points, carried to all the rows."""
