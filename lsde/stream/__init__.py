"""Incremental mode: a map that grows with a stream."""
