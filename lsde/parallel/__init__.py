"""Dask tasks, blocks of rows, BLAS threads and progress bars."""
