"""Objects that hold rows but are no arrays. numpy would walk some of them for ever."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from scipy import sparse


def opened(X: Any) -> Any:
    """X, or the matrix that it keeps in a file, in a form that is safe to hand to numpy."""
    if hasattr(X, "__array__") or sparse.issparse(X) or isinstance(X, Mapping):
        return X
    if hasattr(X, "obsm") or hasattr(X, "varm"):
        raise ValueError(
            f"{type(X).__name__} objects hold several matrices. Pass one of them, such as "
            "adata.obsm['X_pca'] or adata.X."
        )
    if hasattr(X, "to_memory"):  # anndata's sparse matrices on disk
        return X.to_memory()
    first = None
    with suppress(Exception):  # it may be empty, or have no items at all
        first = X[0]
    if not hasattr(first, "__array__") and len(getattr(first, "shape", ())) > 1:
        raise ValueError(
            f"The items of this {type(X).__name__} are {type(first).__name__} objects, not rows of "
            "numbers. Pass their values as one array, data frame, sparse matrix or Dask array."
        )
    return X


def has_no_rows(X: Any) -> bool:
    """As far as can be told without computing it."""
    if isinstance(X, list | tuple):
        return not X
    count = (getattr(X, "shape", None) or (None,))[0]
    return isinstance(count, int) and count == 0


def let_anndata_write(kind: type) -> None:
    """As a dictionary. It goes by the exact type, and has no public way to be told of another."""
    with suppress(KeyError, AttributeError):  # it is not in use, or has changed
        writers = sys.modules["anndata._io.specs.registry"]._REGISTRY.write
        for store, source, modifiers in list(writers):
            if source is dict:
                writers.setdefault((store, kind, modifiers), writers[store, dict, modifiers])
