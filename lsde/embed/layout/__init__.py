"""Lay out rows that do not fit the columns shown."""
