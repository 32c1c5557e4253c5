"""Checking what users pass, and turning it into floats."""
