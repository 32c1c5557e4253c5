"""Recognise and unwrap the objects that hold rows without being arrays in memory.

Those are Dask collections, and matrices on disk. The tests for Dask never import it: if the user
has not done so, no input can be a Dask collection.
"""

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from scipy import sparse

from lsde.runtime.workers import Workers


def is_lazy(values: Any) -> bool:
    """Tell whether this is a Dask collection of any kind."""
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(values)


def is_dask_array(X: Any) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(X, module.Array)


def is_dask_table(X: Any) -> bool:
    """Tell whether X is a Dask data frame or series."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(X, module.DataFrame | module.Series)


def compute_if_lazy(values: Any) -> Any:
    """Return the result of a Dask collection, and anything else as it is."""
    return Workers(-1).compute(values) if is_lazy(values) else values


def load_matrix(X: Any) -> Any:
    """Return X, or the matrix that it computes or keeps in a file, in a form that numpy can read.

    Refuse a container whose items are containers again, which numpy would walk for ever.
    """
    X = compute_if_lazy(X)
    if hasattr(X, "__array__") or sparse.issparse(X) or isinstance(X, Mapping):
        return X
    if hasattr(X, "obsm") or hasattr(X, "varm"):  # an AnnData object, or the like
        raise ValueError(
            f"{type(X).__name__} objects hold several matrices. Pass one of them, such as "
            "adata.obsm['X_pca'] or adata.X."
        )
    if hasattr(X, "to_memory"):  # anndata's sparse matrices on disk
        return X.to_memory()
    first = None
    with suppress(Exception):  # X may be empty, or not support indexing
        first = X[0]
    if not hasattr(first, "__array__") and len(getattr(first, "shape", ())) > 1:
        raise ValueError(
            f"The items of this {type(X).__name__} are {type(first).__name__} objects, not rows of "
            "numbers. Pass their values as one array, data frame, sparse matrix or Dask array."
        )
    return X


def has_no_rows(X: Any) -> bool:
    """Tell whether a batch is known to be empty, without computing it."""
    if isinstance(X, list | tuple):
        return not X
    shape = getattr(X, "shape", None)
    if not shape:
        return False
    n = shape[0]  # on Dask, this may be NaN or a lazy value
    return isinstance(n, int) and n == 0
