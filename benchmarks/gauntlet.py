"""Every mode, with default parameters, on every awkward shape: the share of runs that fail.

A run fails if it raises, if its certificate is not "optimal", or if its fault is past the shape's
bound. The fault is the Procrustes error against the true coordinates, unless the shape names
another. Run it on fresh seeds before and after a change of method.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context

import numpy as np
import shapes
from common import header, row
from joblib import cpu_count
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist
from threadpoolctl import threadpool_limits

from lsde import SDE, IncrementalSDE, LandmarkSDE, datasets
from lsde.metrics import procrustes_error

MODES = "SDE", "LandmarkSDE", "In order", "Shuffled", "Row by row"
BATCHES = 5
SINGLE_ROWS = 400


def worst_part(truth, Y):
    return max(map(procrustes_error, np.split(truth, 3), np.split(Y, 3)))


def impurity(branches, Y):
    """The share of the ten nearest on the map that are on another branch."""
    return np.mean(branches[cKDTree(Y).query(Y, 11)[1][:, 1:], 0] != branches)


def spread_error(centres, Y):
    """How far the clusters spread past their own extent, or short of their best plane's: a log."""
    found, labels = np.unique(centres, axis=0, return_inverse=True)
    mapped = [Y[labels == label].mean(axis=0) for label in range(len(found))]
    plane = found @ np.linalg.svd(found - found.mean(axis=0))[2][:2].T
    low, size, high = (np.linalg.norm(pdist(points)) for points in (plane, mapped, found))
    return max(0, np.log(low / size), np.log(size / high))


@dataclass(frozen=True)
class Shape:
    make: Callable  # from a number of rows and a seed, to the rows and their truth
    rows: int = 2000
    exact_rows: int | None = 900  # None if it takes more than suit SDE
    singly: bool = False  # whether SINGLE_ROWS rows are enough to unfold it
    n_components: int = 2
    metric: str = "euclidean"
    fault: Callable = procrustes_error
    bound: float = 0.05

    def rows_in(self, mode):
        special = {"SDE": self.exact_rows, "Row by row": SINGLE_ROWS if self.singly else None}
        return special.get(mode, self.rows)


def sheet(make, **options):
    return lambda n, seed: make(n, random_state=seed, **options)


def roll(**options):
    return lambda n, seed: shapes.roll(n, seed=seed, **options)


def regular(make):
    """A shape with no chance in it gets its size from the seed."""
    return lambda n, seed: make(int(n * np.random.default_rng(seed).uniform(0.8, 1.2)))


def lattice(ratio):
    """A rolled grid with this many times more steps along than across."""
    return regular(lambda n: shapes.grid_roll(int((n * ratio) ** 0.5), int((n / ratio) ** 0.5)))


def copies(jitter):
    return lambda n, seed: shapes.with_copies(*shapes.roll(n // 2, seed=seed), seed, jitter)


def missing(n, seed):
    X, flat = shapes.roll(n, seed=seed)
    return shapes.with_gaps(shapes.turned(X, 10, seed), seed), flat


def long_roll(n, seed):
    return shapes.roll(n, n / 20, seed=seed)


SHAPES = {
    "roll": Shape(roll(), singly=True),
    "roll with a hole, 23 columns": Shape(
        sheet(datasets.make_swiss_roll, hole=True, n_noise_features=20)
    ),
    "serpentine": Shape(sheet(datasets.make_serpentine)),
    "knot": Shape(sheet(datasets.make_trefoil, n_noise_features=5), exact_rows=400),
    "flat grid": Shape(regular(lambda n: shapes.grid(int(n**0.5)))),
    "rolled grid": Shape(lattice(3)),
    "scan lines": Shape(lattice(30), 6000, 2000),
    "long roll": Shape(long_roll, 8000, None),
    "ten holes": Shape(shapes.ten_holes, 4000, None),
    "comb": Shape(shapes.comb, 3000, None),
    "L": Shape(shapes.ell),
    "step in density": Shape(shapes.uneven_roll, 10_000, None),
    "dense band": Shape(partial(shapes.uneven_roll, dense=(38, 42)), exact_rows=None),
    "clusters of density": Shape(shapes.clustered_roll, exact_rows=1500),
    "noise 0.2": Shape(roll(noise=0.2)),
    "noise 0.5": Shape(roll(noise=0.5), 10_000, None, bound=0.08),
    "copies": Shape(copies(0.0), exact_rows=1400),
    "near-copies": Shape(copies(1e-3), exact_rows=1400),
    "a tenth missing": Shape(missing, singly=True, metric="nan_euclidean"),
    "tree": Shape(shapes.tree, 3000, 1500, fault=impurity),
    "flat heavy tails": Shape(shapes.heavy_tails, singly=True),
    "three rolls": Shape(
        lambda n, seed: shapes.three_rolls(n // 3, seed), 4500, 2100, fault=worst_part
    ),
    "eight clusters": Shape(shapes.clusters, 1600, 400, fault=spread_error, bound=0.25),
    "spiral, 1 component": Shape(regular(shapes.spiral), n_components=1),
    "roll, 1 component": Shape(
        lambda n, seed: ((made := shapes.roll(n, seed=seed))[0], made[1][:, :1]), n_components=1
    ),
    "roll, 3 components": Shape(roll(), n_components=3, bound=0.08),
    "roll, 10 components": Shape(roll(), n_components=10, bound=0.08),
    "solid, 3 components": Shape(shapes.solid, 4000, None, n_components=3),
    "heavy tails, 3 components": Shape(partial(shapes.heavy_tails, columns=3), n_components=3),
}


def fitted(shape, mode, X, truth, seed):
    """The model, and its map of all the rows."""
    options = {"n_components": shape.n_components, "metric": shape.metric}
    if mode in MODES[:2]:
        model = (SDE if mode == "SDE" else LandmarkSDE)(**options)
        return model, model.fit_transform(X)
    order = np.random.default_rng([seed, 9]).permutation(len(X))
    if mode == "In order":
        order = np.argsort(truth[:, 0], kind="stable")
    model = IncrementalSDE(**options)
    for batch in np.array_split(order, len(X) if mode == "Row by row" else BATCHES):
        model.partial_fit(X[batch])
    return model, model.embedding_[np.argsort(order)]


def run(name, mode, seed):
    """Why it failed, or None; its fault; and its seconds."""
    shape, start = SHAPES[name], time.perf_counter()
    X, truth = shape.make(shape.rows_in(mode), seed)
    try:
        with warnings.catch_warnings(action="ignore"):
            model, Y = fitted(shape, mode, X, truth, seed)
    except Exception as error:  # whatever it is, the other runs go on
        return repr(error), np.inf, time.perf_counter() - start
    fault, failure = shape.fault(truth, Y), None
    if model.certificate_.status != "optimal":
        failure = str(model.certificate_.status)
    elif not fault <= shape.bound:
        failure = f"fault {fault:.3f}"
    return failure, fault, time.perf_counter() - start


def run_on_one_core(case):
    with threadpool_limits(1):
        return run(*case)


def report(results, names, modes):
    def cell(name, mode):
        chosen = [r for (n, m, _), r in results.items() if name in (n, None) and m == mode]
        if not chosen:
            return ""
        failures, faults, seconds = zip(*chosen)
        share = f"{np.mean([failure is not None for failure in failures]):.0%}"
        if name is None:
            return f"{share}, {sum(seconds):.0f} s"
        return f"{share}, {np.median(faults):.3f}, {np.mean(seconds):.1f} s"

    print("The share that fail, the median fault, and the mean time on one core\n")
    header("Shape", *modes)
    for name in [*names, None]:
        row(name or "All", *(cell(name, mode) for mode in modes))
    failed = {case: result[0] for case, result in results.items() if result[0]}
    print(f"\n{len(failed)} of {len(results)} runs fail")
    for (name, mode, seed), failure in failed.items():
        print(f"- {name}, {mode}, seed {seed}: {failure}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    asked, start = parser.parse_args(), time.perf_counter()
    cases = [
        (name, mode, seed)
        for name in asked.shapes
        for mode in asked.modes
        for seed in asked.seeds
        if SHAPES[name].rows_in(mode)
    ]
    with ProcessPoolExecutor(cpu_count(), get_context("spawn")) as pool:
        report(dict(zip(cases, pool.map(run_on_one_core, cases))), asked.shapes, asked.modes)
    print(f"\n{time.perf_counter() - start:.0f} s in all")


if __name__ == "__main__":
    main()
