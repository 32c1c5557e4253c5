"""Rows that stay on a Dask cluster: worker processes of one thread each, reading Parquet."""

import os
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from common import fashion, forget_peak, header, isolated, main, peak_megabytes, row, target, timed
from distributed import Client, LocalCluster, get_task_stream
from measures import Figures, Judge
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from lsde import LandmarkSDE, datasets, metrics
from lsde.runtime.shuffle import _to_frame

FILE_ROWS = 125_000
LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}


def write(folder, parts):
    """Write each part's rows as a Parquet file, and all that is known about them beside it."""
    (folder / "rows").mkdir(parents=True)
    known = []
    for number, (rows, facts) in enumerate(parts):
        frame = pd.DataFrame(rows.astype(np.float32)).add_prefix("x")
        frame.to_parquet(folder / "rows" / f"{number:05}.parquet", use_dictionary=False)
        known.append(facts)
    np.save(folder / "known.npy", np.concatenate(known))


def write_blends(folder, n):
    """Random blends of a Fashion-MNIST image and three of its ten nearest, on 50 axes."""
    (X, y), rng = fashion(), np.random.default_rng(0)
    X = PCA(50, random_state=0).fit_transform(X.astype(np.float32))
    near = NearestNeighbors(n_neighbors=10).fit(X).kneighbors(return_distance=False)

    def part():
        own = rng.integers(len(X), size=FILE_ROWS)
        others = near[own[:, None], rng.integers(10, size=(FILE_ROWS, 3))]
        shares = rng.dirichlet(np.ones(4), FILE_ROWS)
        return np.einsum("nk,nkc->nc", shares, X[np.column_stack([own, others])]), y[own]

    write(folder, (part() for _ in range(n // FILE_ROWS)))


def write_roll(folder, n):
    seeds = range(n // FILE_ROWS)
    write(folder, (datasets.make_swiss_roll(FILE_ROWS, random_state=seed) for seed in seeds))


def on_cluster(folder, workers):
    """The map, and what it took. The scheduler runs in this process too."""
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, memory_limit="6GB", **LOCAL) as local,
        Client(local) as client,
        threadpool_limits(1),
        warnings.catch_warnings(record=True) as warned,
    ):
        warnings.simplefilter("always")
        table, before = dd.read_parquet(folder / "rows"), client.run(os.getpid)
        LandmarkSDE().fit(table.partitions[0])  # load the compiled code
        forget_peak()
        with get_task_stream(client) as stream:
            seconds, model = timed(LandmarkSDE().fit, table)
        peak, busy = peak_megabytes(), Counter()
        for task in stream.data:
            name = task["key"][0] if isinstance(task["key"], tuple) else task["key"]
            busy[name.split("-")[0]] += sum(s["stop"] - s["start"] for s in task["startstops"])
        shuffled = sum(t["nbytes"] for t in stream.data if _to_frame.__name__ in str(t["key"]))
        costs = {
            "Seconds": seconds,
            "Client MB": peak,
            "Worker MB": max(map(peak_megabytes, client.run(os.getpid).values())),
            "Tasks": len(stream.data),
            "Shuffled MB": shuffled / 1e6,
            "Task seconds": float(busy.total()),
            "Restarts": len({*client.run(os.getpid).values()} - {*before.values()}),
            "Graph warnings": sum("large graph" in str(w.message) for w in warned),
        }
        print(*(f"{name} {s:.1f} s" for name, s in busy.most_common(6)), sep=", ", flush=True)
    return model.embedding_, costs


def in_memory(folder):
    X = pd.read_parquet(folder / "rows").to_numpy()
    LandmarkSDE().fit(X[:30_000])
    return timed(LandmarkSDE().fit_transform, X)


def judge_costs(costs, n):
    header(*costs)
    row(*costs.values())
    target("the client's MB, less embedding_", costs["Client MB"] - 16e-6 * n, high=1000)
    target("restarts and warnings", costs["Restarts"] + costs["Graph warnings"], high=0)


def blends(_):
    """A million and ten million blends of Fashion-MNIST images, in 50 columns"""
    with tempfile.TemporaryDirectory() as scratch:
        write_blends(small := Path(scratch, "small"), 10**6)
        (_, one), (Y, two) = (isolated(on_cluster, small, workers) for workers in (1, 2))
        seconds, whole = isolated(in_memory, small)
        judge = Judge(pd.read_parquet(small / "rows").to_numpy(), np.load(small / "known.npy"))
        header("Fit", "Seconds", *Figures._fields)
        row("In memory", seconds, *(theirs := judge(whole)))
        row("One worker", one["Seconds"])
        row("Two workers", two["Seconds"], *(ours := judge(Y)))
        judge_costs(two, 10**6)
        target("two workers over one", one["Seconds"] / two["Seconds"], low=1.7)
        target("time over that in memory", two["Seconds"] / seconds, high=2)
        for name in "recall", "density", "clusters":
            target(f"{name} over that in memory", getattr(ours, name) / getattr(theirs, name), 0.9)
        write_blends(large := Path(scratch, "large"), 10**7)
        judge_costs(costs := isolated(on_cluster, large, 2)[1], 10**7)
        target("time over that of a million", costs["Seconds"] / two["Seconds"], high=13)


def roll(_):
    """A Swiss roll of ten million rows"""
    with tempfile.TemporaryDirectory() as scratch:
        write_roll(folder := Path(scratch, "roll"), 10**7)
        Y, costs = isolated(on_cluster, folder, 2)
        judge_costs(costs, 10**7)
        target("error", metrics.procrustes_error(np.load(folder / "known.npy"), Y), high=0.01)


if __name__ == "__main__":
    main(__doc__, blends, roll)
