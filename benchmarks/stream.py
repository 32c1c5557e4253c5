"""IncrementalSDE on long streams."""

import numpy as np
from common import header, isolated, main, peak_megabytes, row, target, timed

from lsde import IncrementalSDE, LandmarkSDE, datasets
from lsde.metrics import procrustes_error


def sheet(n, seed=0):
    return datasets.make_swiss_roll(n, n_noise_features=20, hole=True, random_state=seed)


def run_stream(X, truth):
    """Seconds for each batch of 1,000 with its transform, and errors halfway and at the end."""
    model, times, errors = IncrementalSDE(), [], []
    for end in range(1000, len(X) + 1, 1000):
        times.append(
            timed(lambda batch: model.partial_fit(batch).transform(batch), X[end - 1000 : end])[0]
        )
        if end in (len(X) // 2, len(X)):
            errors.append(procrustes_error(truth[:end], model.embedding_))
    return np.array(times), errors, model


def batches(folder):
    """100 batches of 1,000 rows of a sheet with a hole"""
    run_stream(*sheet(4000))
    X, truth = sheet(100_000, seed=7)
    orders = {"shuffled": slice(None), "ordered": np.argsort(truth[:, 0])}
    runs = {name: run_stream(X[order], truth[order]) for name, order in orders.items()}
    header(
        "Order",
        "Seconds",
        "Whole solves",
        "Error halfway",
        "At the end",
        "Batches 11-40, ms",
        "71-100, ms",
    )
    for name, (times, errors, model) in runs.items():
        row(
            name,
            times.sum(),
            model.n_solves_,
            *errors,
            1e3 * times[10:40].mean(),
            1e3 * times[70:].mean(),
        )
    refits = 5 * sum(timed(LandmarkSDE().fit, X[:end])[0] for end in range(3000, len(X), 5000))
    print(f"\nRefitting LandmarkSDE after each batch, from every fifth: {refits:.0f} s")
    for name, (times, errors, _) in runs.items():
        target(f"{name}, error", max(errors), high=0.02)
        target(
            f"{name}, late batches over early ones", times[70:].mean() / times[10:40].mean(), high=2
        )
        target(f"{name}, times less than refitting", refits / times.sum(), low=10)
    model, singles = runs["shuffled"][2], sheet(300, seed=8)[0][:, None]
    update, place = (
        np.median([timed(call, x)[0] for x in singles])
        for call in (model.partial_fit, model.transform)
    )
    print(f"Single rows: partial_fit {1e3 * update:.2f} ms, transform {1e3 * place:.2f} ms")
    target("single rows, partial_fit over transform", update / place, high=5)


def umap_update(folder):
    """The first ten batches, beside UMAP.update"""
    from umap import UMAP

    X, truth = sheet(10_000)
    UMAP(n_epochs=11).fit(X[:4500]).update(X[4500:4600])
    parts = np.split(X, 10)
    seconds, model = timed(UMAP().fit, parts[0])
    seconds += sum(timed(model.update, part)[0] for part in parts[1:])
    run_stream(X[:2000], truth)
    times, errors, _ = run_stream(X, truth)
    header("Method", "Seconds", "Error")
    row("UMAP.update", seconds, procrustes_error(truth, model.embedding_))
    row("IncrementalSDE", times.sum(), errors[-1])


def endless(rows):
    model = IncrementalSDE(keep_history=False)
    seconds = sum(timed(model.partial_fit, sheet(1000, seed)[0])[0] for seed in range(rows // 1000))
    return seconds, peak_megabytes()


def memory(folder):
    """keep_history=False"""
    header("Rows", "Seconds", "Peak MB")
    runs = {rows: isolated(endless, rows) for rows in (100_000, 1_000_000)}
    for rows, run in runs.items():
        row(rows, *run)
    target("peak memory, long over short", runs[1_000_000][1] / runs[100_000][1], high=1.2)


if __name__ == "__main__":
    main(__doc__, batches, umap_update, memory)
