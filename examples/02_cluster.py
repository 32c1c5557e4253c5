"""Map a table on disk with a Dask cluster: Parquet in, Parquet out. No process holds it all."""

import argparse
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from lsde import LandmarkSDE, plot

FILE_ROWS = 50_000
LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}


def write_readings(folder, rows):
    """Twenty sensors of a machine that runs in one of eight modes."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    centres, mixing = rng.normal(size=(8, 20)) * 3, rng.normal(size=(8, 6, 20))
    for start in range(0, rows, FILE_ROWS):
        modes = rng.integers(8, size=min(FILE_ROWS, rows - start))
        X = centres[modes] + np.einsum(
            "nk,nkc->nc", rng.normal(size=(len(modes), 6)), mixing[modes]
        )
        frame = pd.DataFrame(X, start + np.arange(len(X))).add_prefix("sensor_").assign(mode=modes)
        frame.to_parquet(folder / f"{start:09}.parquet")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000)
    rows = parser.parse_args().rows
    with (
        tempfile.TemporaryDirectory() as folder,
        Client(n_workers=2, threads_per_worker=1, memory_limit="3GB", **LOCAL),
    ):
        write_readings(Path(folder, "rows"), rows)
        table = dd.read_parquet(Path(folder, "rows"))
        sensors = table.drop(columns="mode")

        # The client fits a sample, and the workers lay out every row.
        model = LandmarkSDE(verbose=True).fit(sensors)
        pd.DataFrame(model.embedding_, columns=["x", "y"]).to_parquet(Path(folder, "map.parquet"))
        plot.embedding(model, table["mode"]).figure.savefig("cluster.png")

        # New rows are placed lazily, so the workers write their places straight to disk.
        later = sensors.partitions[0] + 0.1
        placed = model.set_output(transform="pandas").transform(later)
        placed.assign(distance=model.distance_to_data(later)).to_parquet(Path(folder, "later"))
        print(pd.read_parquet(Path(folder, "later")).head())
    print(f"Recall {model.quality_.recall:.2f}, where PCA has {model.quality_.pca_recall:.2f}")


if __name__ == "__main__":  # the workers import this file
    main()
