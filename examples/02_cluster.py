"""Embed an array on disk with a Dask cluster. No process ever holds the whole array."""

import argparse
import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client

from lsde import LandmarkSDE, datasets, metrics

BLOCK_ROWS = 25_000


def write_sheet(folder, rows):
    """Write a Swiss roll as a stack of .npy files, and return its true coordinates."""
    blocks = [
        datasets.make_swiss_roll(
            min(BLOCK_ROWS, rows - start), n_noise_features=20, random_state=start
        )
        for start in range(0, rows, BLOCK_ROWS)
    ]
    da.to_npy_stack(folder, da.concatenate([da.from_array(X) for X, _ in blocks]))
    return np.vstack([truth for _, truth in blocks])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    rows = parser.parse_args().rows
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with tempfile.TemporaryDirectory() as folder:
        truth = write_sheet(Path(folder, "rows"), rows)
        with Client(n_workers=2, threads_per_worker=1, memory_limit="2GB", **local):
            X = da.from_npy_stack(Path(folder, "rows"))
            model = LandmarkSDE(verbose=True).fit(X)
            # transform is lazy, so the workers write the coordinates straight back to disk.
            da.to_npy_stack(Path(folder, "coordinates"), model.transform(X))
        coordinates = da.from_npy_stack(Path(folder, "coordinates")).compute()
    print(model.certificate_)
    print(f"Error against the true sheet: {metrics.procrustes_error(truth, coordinates):.4f}")


if __name__ == "__main__":  # the workers import this file
    main()
