"""IncrementalSDE on long streams."""

import numpy as np
import shapes
from common import header, isolated, load, main, peak_megabytes, row, target, timed

from lsde import IncrementalSDE, LandmarkSDE, datasets
from lsde.metrics import neighbor_recall, procrustes_error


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
    X, truth = sheet(100_000, seed=7)
    orders = {"shuffled": slice(None), "ordered": np.argsort(truth[:, 0])}
    for order in orders.values():  # loads the compiled code
        run_stream(X[order][:4000], truth[order])
    runs = {name: run_stream(X[order], truth[order]) for name, order in orders.items()}
    header(
        "Order",
        "Seconds",
        "Whole solves",
        "Error halfway",
        "At the end",
        "Batches 11-40, ms",
        "71-100, ms",
        "Worst batch, s",
    )
    for name, (times, errors, model) in runs.items():
        row(
            name,
            times.sum(),
            model.n_solves_,
            *errors,
            1e3 * times[10:40].mean(),
            1e3 * times[70:].mean(),
            times.max(),
        )
    refits = 5 * sum(timed(LandmarkSDE().fit, X[:end])[0] for end in range(3000, len(X), 5000))
    print(f"\nRefitting LandmarkSDE after each batch, from every fifth: {refits:.0f} s")
    for name, (times, errors, _) in runs.items():
        target(f"{name}, error", max(errors), high=0.02)
        target(
            f"{name}, late batches over early ones", times[70:].mean() / times[10:40].mean(), high=2
        )
        target(f"{name}, times less than refitting", refits / times.sum(), low=10)
    known = np.split(sheet(100_000, seed=9)[0], 100)
    seconds = sum(timed(runs["shuffled"][2].partial_fit, batch)[0] for batch in known)
    print(f"Known ground: {100_000 / seconds:,.0f} rows a second")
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


def feed(model, X, size):
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size])
    return model


def drift(first, count):
    """Rows along a roll 21 wide that never ends, 20 to a unit of its length."""
    rng = np.random.default_rng(first)
    along = (first + np.sort(rng.random(count)) * count) / 20
    return shapes.wind(np.column_stack([along, 21 * rng.random(count)]))


def awkward(folder):
    """Awkward streams, beside a batch fit of the same rows"""
    X, flat = shapes.roll(6001)
    X[3000] = 1e4, 0, 0
    streams = {
        "a drift of 40,000 rows, no history": (*drift(0, 40_000), 4000),
        "one far row": (X, flat, 1000),
        "a grid in order": (*shapes.grid(70), 500),
        "a rolled grid in order": (*shapes.grid_roll(), 500),
        "a spiral in order": (*shapes.spiral(), 500),
    }
    for n in (2000, 10_000, 20_000):
        streams[f"a 100:1 step in density, {n:,} rows"] = *shapes.uneven_roll(n), n // 10
    streams["a band 100 times denser, 2,000 rows"] = *shapes.uneven_roll(2000, 0, (38, 42)), 200
    for n in (2000, 10_000):
        streams[f"clustered density, {n:,} rows"] = *shapes.clustered_roll(n), n // 10
    header("Stream", "Seconds", "Error", "LandmarkSDE's")
    excess = []
    for name, (X, flat, size) in streams.items():
        seconds, model = timed(feed, IncrementalSDE(keep_history="history" not in name), X, size)
        usual = np.abs(X).max(axis=1) < 1e4
        maps = model.transform(X), LandmarkSDE().fit_transform(X)
        errors = [procrustes_error(flat[usual], Y[usual]) for Y in maps]
        row(name, seconds, *errors)
        excess.append(errors[0] - errors[1] * ("density" in name))
    target("worst error; where density varies, beyond LandmarkSDE's", max(excess), high=0.02)


def real(folder):
    """Real data in row order, batches of 50"""
    header("Data", "Seconds", "Whole solves", "Recall", "LandmarkSDE's")
    ratios = []
    for name in ("cmu_mocap86", "frey_faces", "uw_wifi"):
        seconds, model = timed(feed, IncrementalSDE(), X := load(folder, name)["X"], 50)
        recalls = [
            neighbor_recall(X, Y) for Y in (model.embedding_, LandmarkSDE().fit_transform(X))
        ]
        row(name, seconds, model.n_solves_, *recalls)
        ratios.append(recalls[0] / recalls[1])
    target("least recall over LandmarkSDE's", min(ratios), low=0.9)


def forgetting(rows=1_000_000):
    model, records = IncrementalSDE(window=20_000, keep_history=False), []
    for first in range(0, rows, 10_000):
        X, flat = drift(first, 10_000)
        times = [timed(model.partial_fit, batch)[0] for batch in np.split(X, 5)]
        error = procrustes_error(flat, model.transform(X))
        records.append((error, np.mean(times), max(times), peak_megabytes()))
    return np.array(records)


def window(folder):
    """1,000,000 rows that drift for ever, in batches of 2,000, with window=20_000 and no history"""
    header(
        "Rows, thousands", "Worst error of the latest 10,000", "Mean batch, s", "Worst", "Peak MB"
    )
    for at, part in enumerate(parts := np.split(isolated(forgetting), 4)):
        row(f"to {250 * (at + 1)}", part[:, 0].max(), part[:, 1].mean(), *part[:, 2:].max(axis=0))
    target("error", np.max(parts, axis=(0, 1))[0], high=0.02)
    target(
        "time, last quarter over first", parts[-1][:, 1].mean() / parts[0][:, 1].mean(), high=1.3
    )
    target("memory, the same", parts[-1][-1, 3] / parts[0][-1, 3], high=1.1)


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
    main(__doc__, batches, awkward, real, window, umap_update, memory)
