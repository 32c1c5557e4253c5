"""Embed a table on disk with a Dask cluster: Parquet in, Parquet out. No process holds it all."""

import argparse
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from lsde import LandmarkSDE, datasets, metrics

FILE_ROWS = 25_000


def write_sheet(folder, rows):
    """Write a Swiss roll as Parquet files, and return its true coordinates."""
    folder.mkdir()
    truths = []
    for start in range(0, rows, FILE_ROWS):
        count = min(FILE_ROWS, rows - start)
        X, truth = datasets.make_swiss_roll(count, n_noise_features=20, random_state=start)
        index = pd.Index(start + np.arange(count), name="row")
        pd.DataFrame(X, index).add_prefix("sensor_").to_parquet(folder / f"{start:09}.parquet")
        truths.append(truth)
    return np.vstack(truths)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    rows = parser.parse_args().rows
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with tempfile.TemporaryDirectory() as folder:
        truth = write_sheet(Path(folder, "rows"), rows)
        with Client(n_workers=2, threads_per_worker=1, memory_limit="2GB", **local):
            table = dd.read_parquet(Path(folder, "rows"))
            model = LandmarkSDE(verbose=True).set_output(transform="pandas").fit(table)
            # transform is lazy, so the workers write the coordinates straight back to disk.
            model.transform(table).to_parquet(Path(folder, "coordinates"))
        coordinates = pd.read_parquet(Path(folder, "coordinates")).sort_index()
    print(model.certificate_)
    print(f"Error against the true sheet: {metrics.procrustes_error(truth, coordinates):.4f}")


if __name__ == "__main__":  # the workers import this file
    main()
