"""What every stage runs on: arrays, threads, Dask tasks and the compiler."""
