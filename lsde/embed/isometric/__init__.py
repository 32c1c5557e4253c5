"""Restore the lengths of a kernel that fits the columns shown."""
