"""The migration from format version 4, which lsde 0.4 wrote."""

from lsde.io import schema
from lsde.io.row_table import Tree

_EMBEDDERS = "SDE", "LandmarkSDE", "IncrementalSDE"


def upgrade(estimator: Tree) -> Tree:
    """Turn an estimator's record of version 4 into one of version 5.

    Its fitted state only lacks names that have defaults.
    """
    added = {"layout": "auto"} if estimator["type"] in _EMBEDDERS else {}
    return schema.record(estimator["type"], added | estimator["fields"])
