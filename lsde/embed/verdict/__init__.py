"""Overrule the rows and distances that tie a map together."""
