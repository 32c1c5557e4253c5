"""IncrementalSDE on long streams."""

import numpy as np
import shapes
from common import fashion, header, isolated, load, main, peak_megabytes, row, target, timed, umap
from measures import Judge
from sklearn.preprocessing import scale

from lsde import IncrementalSDE, LandmarkSDE, datasets
from lsde.metrics import procrustes_error

REAL = "frey_faces", "cmu_mocap86", "usps", "mnist10k", "turbofans"
BESIDE_A_FIT = (
    "Seconds",
    "One fit's",
    "Worst batch",
    "A fit so far",
    "Solves",
    "Recall",
    "The fit's",
)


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


def real_rows(folder, name):
    X = load(folder, name)["X"].astype(float)
    return scale(X) if name == "turbofans" else X


def timed_stream(X, size):
    model = IncrementalSDE()
    times = [timed(model.partial_fit, X[at : at + size])[0] for at in range(0, len(X), size)]
    return np.array(times), model


def beside_a_fit(name, X, size):
    """Print a row. Returns the times, and the ratios to a fit of time, worst batch and recall."""
    (times, model), judge = timed_stream(X, size), Judge(X)
    seconds, batch = timed(LandmarkSDE().fit_transform, X)
    so_far = timed(LandmarkSDE().fit, X[: size * (times.argmax() + 1)])[0]
    recalls = judge(model.embedding_).recall, judge(batch).recall
    row(name, times.sum(), seconds, times.max(), so_far, model.n_solves_, *recalls)
    return times, (times.sum() / seconds, times.max() / so_far, recalls[0] / recalls[1])


def check_beside_a_fit(ratios):
    target("time over one fit's, at most", max(r[0] for r in ratios), high=6)
    target("worst batch over a fit of the rows so far", max(r[1] for r in ratios), high=1.2)
    target("recall over the fit's, at least", min(r[2] for r in ratios), low=0.85)


def real(folder):
    """Real data in row order, batches of 100"""
    timed_stream(real_rows(folder, "usps")[:5000], 300)  # loads the compiled code
    header("Data", *BESIDE_A_FIT)
    check_beside_a_fit([beside_a_fit(name, real_rows(folder, name), 100)[1] for name in REAL])


def umap_update(folder):
    """The same beside UMAP.update, which is stopped once it has taken four times as long"""
    header("Data", "Seconds", "UMAP.update's", "For rows")
    for end in 200, 4200:  # it compiles another search for more than 4,096 rows
        umap().fit((X := real_rows(folder, "usps"))[:end]).update(X[end : end + 100])
    timed_stream(X[:2000], 300)
    ratios = []
    for name in REAL:
        ours = timed_stream(X := real_rows(folder, name), 100)[0].sum()
        (seconds, model), end = timed(umap().fit, X[:100]), 100
        while end < len(X) and seconds < 4 * ours:
            seconds, end = seconds + timed(model.update, X[end : end + 100])[0], end + 100
        row(name, ours, seconds, f"{min(end, len(X)):,} of {len(X):,}")
        ratios.append(seconds / ours)
    target("times as fast as UMAP.update, at least", min(ratios), low=3)


def large(folder):
    """Fashion-MNIST in batches of 1,000"""
    timed_stream((X := fashion()[0].astype(np.float32))[:6000], 1000)
    header("Data", *BESIDE_A_FIT)
    times, ratios = beside_a_fit("Fashion", X, 1000)
    check_beside_a_fit([ratios])
    late, early = np.median(times[-10:]), np.median(times[10:20])
    target("median of the last ten batches over that of 11 to 20", late / early, high=2)


def stillness(folder):
    """Probe rows, seen and unseen, on an unchanging distribution, from the tenth of 40 batches"""
    rng, forgetful = np.random.default_rng(0), {"window": 5000, "keep_history": False}
    clusters = rng.permutation(shapes.clusters(40_500, seed=3)[0])
    streams = {
        "Eight clusters": (clusters, {}),
        "The same, window=5000, no history": (clusters, forgetful),
        **{name: (rng.permutation(real_rows(folder, name)), {}) for name in REAL[1:4]},
        "mnist10k, no history": (real_rows(folder, "mnist10k"), {"keep_history": False}),
    }
    header("Data", "Greatest move of rows seen", "Of new rows", "Greatest spread over least")
    worst = []
    for name, (X, options) in streams.items():
        model, probes = IncrementalSDE(**options), X[:1000]
        batches = np.array_split(X[500:], 40)
        maps = np.array([model.partial_fit(batch).transform(probes) for batch in batches])[8:]
        spreads = np.linalg.norm(maps.std(axis=1), axis=1)
        moves = np.linalg.norm(np.diff(maps, axis=0), axis=2) / spreads[1:, None]
        new, seen = (part.mean(axis=1).max() for part in np.hsplit(moves, 2))
        worst.append((seen, new, spreads.max() / spreads.min()))
        row(name, *worst[-1])
    target("the greatest mean move, over the spread", np.max(worst, axis=0)[:2].max(), high=0.05)
    target("the greatest change of spread", np.max(worst, axis=0)[2], high=1.2)


def batch_sizes(folder):
    """Recall after 2,000 rows"""
    header("Data", "Batches of 1", "10", "1,000")
    spreads = []
    for name in "frey_faces", "usps":
        judge = Judge(X := real_rows(folder, name)[:2000])
        recalls = [judge(timed_stream(X, size)[1].embedding_).recall for size in (1, 10, 1000)]
        row(name, *recalls)
        spreads.append(min(recalls) / max(recalls))
    target("least over greatest", min(spreads), low=0.9)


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
    main(
        __doc__, real, umap_update, large, stillness, batch_sizes, batches, awkward, window, memory
    )
