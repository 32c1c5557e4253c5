"""Every mode on every awkward shape and cloud, with Isomap beside it: the share of runs that fail.

A run fails if it raises, if its certificate is not "optimal", if any of its figures is past its
bound, or if it is clearly behind Isomap. A shape's figure is its fault: the Procrustes error
against the true coordinates, unless it names another. A cloud's are those of measures.py.

The "old" and "textbook" shapes are fixed, and a seed only samples them. The "random" ones are new
with each seed. To judge a change of method, run fresh seeds before it with --save FILE, and then
run --compare FILE, which repeats the same runs.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import clouds
import isomap
import manifolds
import numpy as np
import random_shapes
import shapes
import textbook_shapes as textbook
from joblib import cpu_count
from measures import Judge
from scipy import sparse
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist
from scoreboard import Result, as_line, compare, load, report
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from lsde import SDE, IncrementalSDE, LandmarkSDE, datasets
from lsde.metrics import procrustes_error

MODES = "SDE", "LandmarkSDE", "In order", "Shuffled", "Row by row"
BATCH_MODES, LANDMARKS, STREAM_MODES = MODES[:2], MODES[1:2], MODES[2:]
SINGLE_ROWS = 400


def worst_part(truth, Y, parts=3):
    return max(map(procrustes_error, np.split(truth, parts), np.split(Y, parts)))


def impurity(branches, Y):
    """The share of the ten nearest on the map that are on another branch."""
    return np.mean(branches[cKDTree(Y).query(Y, 11)[1][:, 1:], 0] != branches)


def spread_error(centres, Y):
    """How far the clusters spread past their own extent, or short of their best plane's: a log."""
    found, labels = np.unique(centres, axis=0, return_inverse=True)
    mapped = [Y[labels.ravel() == label].mean(axis=0) for label in range(len(found))]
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
    modes: tuple = MODES
    options: dict = field(default_factory=dict)  # parameters other than the defaults
    batches: int = 5  # of a stream
    placed: float = 0.0  # the share of the rows, at the end, that only ``transform`` sees

    def rows_in(self, mode):
        special = {"SDE": self.exact_rows, "Row by row": SINGLE_ROWS if self.singly else None}
        return special.get(mode, self.rows) if mode in self.modes else None

    def judge(self, X, truth):
        """A function from a map to its figures. Rows whose truth is NaN do not count."""

        def figures(Y):
            judged = np.flatnonzero(~np.isnan(truth[:, 0]))
            if window := self.options.get("window"):  # its rows arrive in order
                judged = np.argsort(truth[:, 0])[-window:]
            return {"fault": float(self.fault(truth[judged], Y[judged]))}

        return figures

    def bounds(self, mode):
        """The least and the most that each figure may be."""
        return {"fault": (-np.inf, self.bound)}

    def isomap_error(self, X, truth):
        """Isomap's least Procrustes error, or None if the run is judged on something else."""
        if self.fault is not procrustes_error or self.placed or "window" in self.options:
            return None
        judge = self.judge(X, truth)
        return isomap.least_error(X, self.metric, self.n_components, lambda Y: judge(Y)["fault"])


class Floors(NamedTuple):
    recall: float
    wide_recall: float
    density: float
    global_correlation: float
    clusters: float | None = None


@dataclass(frozen=True)
class Cloud(Shape):
    """It has no true map. Its truth is a column of labels, unless clusters are not judged."""

    rows: int = 1200
    exact_rows: int | None = 300
    floors: Floors | None = None
    exact_floors: Floors | None = None  # fewer rows have other figures
    fewer: int | None = None  # components, whose map must not keep more neighbours
    movement: float | None = None  # the most that a stream's old rows may move in a late batch

    def judge(self, X, truth):
        judged = ~np.isnan(truth[:, 0])
        X = X[judged].toarray() if sparse.issparse(X) else X[judged]
        labels = truth[judged, 0] if truth.shape[1] == 1 else None
        measure = Judge(normalize(X) if self.metric == "cosine" else X, labels)

        def figures(Y):
            found = measure(Y[judged])._asdict()
            return {name: found[name] for name in Floors._fields if not np.isnan(found[name])}

        return figures

    def bounds(self, mode):
        floors = (self.exact_floors if mode == "SDE" else self.floors)._asdict()
        bounds = {name: (floor, np.inf) for name, floor in floors.items() if floor is not None}
        if self.fewer:
            bounds["recall_gained"] = 0, np.inf
        if self.movement:
            bounds["movement"] = -np.inf, self.movement
        return bounds

    def isomap_error(self, X, truth):
        return None


@dataclass(frozen=True)
class RandomMaker:
    """Makes one of a family's shapes. Those of a seed differ by their number."""

    family: Callable
    number: int

    def draw(self, most_rows, seed):
        entropy = [seed, self.number, *self.family.__name__.encode()]
        return random_shapes.draw(self.family, most_rows, entropy)

    def __call__(self, most_rows, seed):
        return self.draw(most_rows, seed)[:2]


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


def altered(make, *changes):
    """Each change takes the rows, their truth and the seed."""

    def made(n, seed):
        X, truth = make(n, seed)
        for change in changes:
            X, truth = change(X, truth, seed)
        return X, truth

    return made


def in_many_noisy_columns(X, flat, seed):
    return shapes.with_noise(shapes.turned(X, 100, seed), flat, seed, 0.1)


def distances(**wrong):
    make = altered(roll(), partial(shapes.with_wrong_distances, **wrong))
    return Shape(make, 1500, 1000, metric="precomputed", modes=BATCH_MODES)


def widened(name, n_components, fewer, floors, modes=LANDMARKS):
    cloud = replace(CLOUDS[name], n_components=n_components, fewer=fewer, modes=modes)
    return {f"{name}, {n_components} components": replace(cloud, floors=floors)}


def in_each_mode(make, rows, bound, **more):
    """A shape that has the same rows in all modes, so that they can be compared."""
    return Shape(make, rows, rows, bound=bound, **more)


def random_family(family, count, rows, **more):
    """Shapes of between a tenth of ``rows`` and all. Their noise alone can make an error of 0.05.

    SDE gets other draws, of at most 1,000 rows, as it can take minutes on a large noisy sheet.
    """
    return {
        f"random {family.__name__} {number}": Shape(
            RandomMaker(family, number), rows, 1000, bound=0.1, **more
        )
        for number in range(1, count + 1)
    }


def part_of_known_map(path, n, seed):
    with np.load(path) as data:
        some = np.random.default_rng(seed).permutation(len(data["X"]))[:n]
        return data["X"][some].astype(float), data["truth"][some]


CLASSIC = {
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

# These have true maps too, and the bounds of their classic kin.
SURFACES = {
    "tube": Shape(shapes.tube, 1200, 600, n_components=3, modes=MODES[:3]),
    "sphere": Shape(shapes.sphere, 1200, 500, n_components=3, modes=(*BATCH_MODES, "Shuffled")),
    "loop, 300 columns": Shape(shapes.loop, 600, 300),
    "winding loop": Shape(partial(shapes.loop, harmonics=12), 600, 300, modes=BATCH_MODES),
    "loop of 72 frames": Shape(shapes.loop, 72, modes=LANDMARKS),
    # Noise along the sheet alone makes an error of 0.027.
    "noise 0.5, few rows": Shape(roll(noise=0.5), 1500, 1500, bound=0.08, modes=BATCH_MODES),
    "noise in 100 columns": Shape(
        altered(roll(), in_many_noisy_columns), 4000, 700, modes=BATCH_MODES
    ),
    "path to a second field": Shape(shapes.two_fields, 1500, modes=("In order",), batches=15),
    "roll, 5 components": Shape(roll(), n_components=5, bound=0.08, modes=MODES[1:3]),
    "L, 5 components": Shape(shapes.ell, n_components=5, bound=0.08, modes=BATCH_MODES),
}

# A floor is nine tenths of the figure's mean over good maps, less two standard deviations. Those
# are the layouts of a batch fit of seeds 1 to 6, so a stream is held to what a batch fit can do.
# The global figure of the unequal clusters varies so widely that all their runs give its spread.
CLOUDS = {
    "unequal clusters": Cloud(
        clouds.unequal_clusters,
        floors=Floors(0.46, 0.62, 0.79, 0.49, 0.78),
        exact_floors=Floors(0.59, 0.58, 0.81, 0.49, 0.82),
    ),
    "branches": Cloud(
        clouds.branches,
        floors=Floors(0.33, 0.78, 0.61, 0.82, 0.58),
        exact_floors=Floors(0.62, 0.81, 0.59, 0.84, 0.57),
    ),
    "counts": Cloud(
        clouds.counts,
        floors=Floors(0.28, 0.47, 0.65, 0.45, 0.73),
        exact_floors=Floors(0.35, 0.57, 0.57, 0.56, 0.65),
    ),
    "text": Cloud(
        clouds.text,
        metric="cosine",
        floors=Floors(0.28, 0.55, 0.66, 0.27, 0.87),
        exact_floors=Floors(0.44, 0.46, 0.66, 0.26, 0.83),
    ),
    "two dominant axes": Cloud(
        clouds.two_dominant_axes,
        floors=Floors(0.54, 0.69, 0.78, 0.78, 0.85),
        exact_floors=Floors(0.7, 0.75, 0.83, 0.81, 0.82),
    ),
    "two broad axes": Cloud(
        partial(clouds.two_dominant_axes, width=12),
        modes=LANDMARKS,
        floors=Floors(0.55, 0.71, 0.73, 0.88, 0.36),
    ),
    "journey": Cloud(
        clouds.journey, modes=("In order",), batches=20, floors=Floors(0.33, 0.57, 0.7, 0.72, 0.71)
    ),
    "tube, 2 components": Cloud(
        shapes.tube, modes=LANDMARKS, floors=Floors(0.62, 0.58, 0.72, 0.49)
    ),
    "sphere, 2 components": Cloud(
        shapes.sphere, modes=LANDMARKS, floors=Floors(0.59, 0.53, 0.74, 0.83)
    ),
}
CLOUDS |= {
    **widened("unequal clusters", 3, 2, Floors(0.5, 0.67, 0.79, 0.53, 0.78)),
    **widened(
        "unequal clusters", 5, 3, Floors(0.53, 0.7, 0.79, 0.55, 0.83), ("LandmarkSDE", "Shuffled")
    ),
    **widened("branches", 3, 2, Floors(0.4, 0.78, 0.71, 0.83, 0.59)),
    **widened("branches", 5, 3, Floors(0.44, 0.78, 0.72, 0.83, 0.6)),
    **widened("two dominant axes", 3, 2, Floors(0.6, 0.72, 0.8, 0.84, 0.9)),
    **widened("two dominant axes", 5, 3, Floors(0.61, 0.71, 0.81, 0.88, 0.89)),
}

# Each reaches a stage that no shape above does.
USES = {
    "few rows": Shape(sheet(datasets.make_s_curve), 300, None, modes=LANDMARKS),
    "few landmarks": Shape(roll(), 4000, modes=LANDMARKS, options={"n_landmarks": 100}),
    "wide long roll": Shape(
        lambda n, seed: shapes.roll(n, 600, 150, seed), 30_000, modes=LANDMARKS
    ),
    "far rows": Shape(altered(roll(), shapes.with_far_rows), modes=("LandmarkSDE", "Shuffled")),
    "copies but for rounding": Shape(copies(1e-7), exact_rows=1400, modes=BATCH_MODES),
    "nearly empty rows": Shape(
        altered(missing, shapes.with_vague_rows), metric="nan_euclidean", modes=LANDMARKS
    ),
    "noisy ranges": Shape(shapes.ranges, 1000, 300, metric="precomputed", modes=BATCH_MODES),
    "clutter": Shape(altered(roll(), shapes.with_clutter), 1500, modes=(*BATCH_MODES, "Shuffled")),
    "bridges": Shape(altered(roll(), shapes.with_bridges), modes=LANDMARKS),
    "shortcuts in a table": distances(),
    "shortcuts in a graph": distances(neighbors=8),
    "wrong lengths": distances(kind="noise", share=0.05, neighbors=10),
    "robust, clutter": Shape(
        altered(roll(), shapes.with_clutter),
        1500,
        modes=("LandmarkSDE", "Shuffled"),
        batches=3,
        options={"robust": True},
    ),
    "robust, bridges": Shape(
        altered(roll(), shapes.with_bridges), modes=LANDMARKS, options={"robust": True}
    ),
    "robust, thin end": Shape(shapes.thin_end, 3000, modes=LANDMARKS, options={"robust": True}),
    "few anchors, no history": Shape(
        roll(),
        4000,
        modes=STREAM_MODES,
        options={"max_anchors": 500, "keep_history": False},
        batches=10,
    ),
    "window": Shape(long_roll, 2000, modes=("In order",), options={"window": 800}, batches=10),
    "new rows past the rim": Shape(shapes.past_the_rim, modes=LANDMARKS, placed=0.2),
    "clusters, half placed": Cloud(
        clouds.unequal_clusters,
        2000,
        modes=LANDMARKS,
        placed=0.5,
        floors=Floors(0.35, 0.55, 0.64, 0.49, 0.76),
    ),
    # The floors are those of the same text without that row.
    "text with an empty row, half placed": Cloud(
        clouds.text_with_an_empty_row,
        modes=LANDMARKS,
        placed=0.5,
        floors=Floors(0.22, 0.54, 0.38, 0.28, 0.86),
    ),
    "clusters with far rows": replace(
        CLOUDS["unequal clusters"],
        make=altered(clouds.unequal_clusters, shapes.with_far_rows),
        modes=LANDMARKS,
    ),
    "clusters in small batches": Cloud(
        clouds.unequal_clusters,
        1600,
        modes=("Shuffled",),
        batches=16,
        floors=Floors(0.45, 0.58, 0.75, 0.49, 0.76),
        movement=0.05,
    ),
    "32,000 rows of clusters": Cloud(
        clouds.unequal_clusters,
        32_000,
        modes=LANDMARKS,
        floors=Floors(0.28, 0.26, 0.68, 0.49, 0.72),
    ),
}

worst_half = partial(worst_part, parts=2)
TEXTBOOK = {
    "S-curve": in_each_mode(textbook.s_curve, 1500, 0.05),
    "S-curve, noise 0.1, few rows": in_each_mode(partial(textbook.s_curve, noise=0.1), 1500, 0.1),
    "S-curve, noise 0.1": Shape(partial(textbook.s_curve, noise=0.1), 5000, None, bound=0.1),
    "S-curve, noise 0.1, many rows": Shape(
        partial(textbook.s_curve, noise=0.1), 20_000, bound=0.1, modes=LANDMARKS
    ),
    "S-curve, noise 0.2": Shape(partial(textbook.s_curve, noise=0.2), 5000, 1500, bound=0.15),
    "Swiss roll with a hole": in_each_mode(partial(textbook.swiss_roll, hole=True), 1500, 0.05),
    "Swiss roll, noise 0.8": Shape(partial(textbook.swiss_roll, noise=0.8), 5000, 1500, bound=0.1),
    "Swiss roll, noise 1": Shape(partial(textbook.swiss_roll, noise=1), 5000, None, bound=0.1),
    "Swiss roll, noise 0.5 in 303 columns": Shape(
        partial(textbook.swiss_roll, noise=0.5, further_columns=300), 5000, 1500, bound=0.1
    ),
    "plane spiral": in_each_mode(textbook.plane_spiral, 1000, 0.05, n_components=1),
    "delay loop": in_each_mode(textbook.delay_loop, 1000, 0.15),
    "toroidal helix": in_each_mode(textbook.toroidal_helix, 1500, 0.08),
    "twin peaks": in_each_mode(textbook.twin_peaks, 1500, 0.3),
    "moons": in_each_mode(textbook.moons, 600, 0.1, n_components=1, fault=worst_half),
    "circles": in_each_mode(textbook.circles, 600, 0.1, fault=worst_half),
    "blobs": in_each_mode(textbook.blobs, 600, 0.25, fault=spread_error),
}
# Real data is no part of the project. As in the tests, LSDE_DATA names its folder.
if data_folder := os.environ.get("LSDE_DATA"):
    ears = partial(part_of_known_map, Path(data_folder) / "geometry" / "ears.npz")
    TEXTBOOK["nine tenths of the ears"] = in_each_mode(ears, 639, 0.45, n_components=3)

FAMILIES = {
    "sheets": random_family(manifolds.sheet, 4, 6000),
    "cones": random_family(manifolds.cone, 2, 6000),
    "curves": random_family(manifolds.curve, 2, 3000, n_components=1),
    "loops": random_family(manifolds.loop, 2, 3000),
}
RANDOM = {name: shape for family in FAMILIES.values() for name, shape in family.items()}
OLD = CLASSIC | SURFACES | CLOUDS | USES
SHAPES = OLD | TEXTBOOK | RANDOM
GROUPS = {
    "classic": CLASSIC,
    "surfaces": SURFACES,
    "clouds": CLOUDS,
    "uses": USES,
    "old": OLD,
    "textbook": TEXTBOOK,
    **FAMILIES,
    "random": RANDOM,
}


class Fit(NamedTuple):
    status: str
    Y: np.ndarray  # with NaN for the rows that a window has dropped
    movement: float = 0.0


def fitted(shape, mode, X, truth, seed):
    options = {"n_components": shape.n_components, "metric": shape.metric, **shape.options}
    if mode in STREAM_MODES:
        order = np.random.default_rng([seed, 9]).permutation(len(truth))
        if mode == "In order":
            order = np.argsort(truth[:, 0], kind="stable")
        batches = np.array_split(order, len(order) if mode == "Row by row" else shape.batches)
        return streamed(IncrementalSDE(**options), X, batches, "movement" in shape.bounds(mode))
    model = (SDE if mode == "SDE" else LandmarkSDE)(**options)
    if seen := shape.placed and len(truth) - int(shape.placed * len(truth)):
        Y = np.vstack([model.fit_transform(X[:seen]), model.transform(X[seen:])])
    else:
        Y = model.fit_transform(X)
    return Fit(str(model.certificate_.status), Y)


def streamed(model, X, batches, watched):
    """If ``watched``, with the most that old rows move in a batch of the last quarter."""
    movement, order = 0.0, np.concatenate(batches)
    for number, batch in enumerate(batches):
        before = model.embedding_ if watched and number >= 0.75 * len(batches) else None
        model.partial_fit(X[batch])
        if before is not None:
            moved = model.embedding_[: len(before)] - before
            movement = max(movement, np.sqrt((moved**2).mean() / before.var(axis=0).mean()))
    Y = np.full((len(order), model.n_components), np.nan)
    if model.keep_history:
        Y[order[model.kept_indices_]] = model.embedding_
    else:
        Y = model.transform(X)
    return Fit(str(model.certificate_.status), Y, float(movement))


def past_their_bounds(figures, bounds):
    return [
        f"{name} {value:.3f}, " + (f"over {most:g}" if value > most else f"under {least:g}")
        for name, (least, most) in bounds.items()
        if not least <= (value := figures.get(name, np.nan)) <= most
    ]


def checksum(X):
    """A fingerprint of the rows that is blind to their last digits, which differ by machine."""
    return f"{X.shape[0]} {np.nansum(np.abs(X.data if sparse.issparse(X) else X)):.6g}"


def attempt(shape, mode, X, truth, judge, seed):
    """Return the result of a run against the shape's own bounds."""
    bounds, start = shape.bounds(mode), time.process_time()
    try:
        with warnings.catch_warnings(action="ignore"):
            status, Y, movement = fitted(shape, mode, X, truth, seed)
            seconds, figures = time.process_time() - start, judge(Y)
            if "recall_gained" in bounds:
                narrow = fitted(replace(shape, n_components=shape.fewer), mode, X, truth, seed)
                figures["recall_gained"] = figures["recall"] - judge(narrow.Y)["recall"]
    except Exception as error:  # whatever it is, the other runs go on
        return Result(repr(error), {}, time.process_time() - start)
    if "movement" in bounds:
        figures["movement"] = movement
    failures = [status] * (status != "optimal") + past_their_bounds(figures, bounds)
    return Result("; ".join(failures) or None, figures, seconds)


def run(name, mode, seed):
    """Return the result of one run, without Isomap beside it."""
    shape = SHAPES[name]
    X, truth = shape.make(shape.rows_in(mode), seed)
    return attempt(shape, mode, X, truth, shape.judge(X, truth), seed)


class Task(NamedTuple):
    """The runs that share their rows, and so Isomap's error."""

    name: str
    rows: int
    seed: int
    modes: list
    saved_isomap: dict  # its errors in a saved file, by the checksum of the rows


def run_task(task):
    """Return the results of a task's runs, with Isomap beside them, made on one core."""
    shape, results = SHAPES[task.name], {}
    with threadpool_limits(1):
        X, truth = shape.make(task.rows, task.seed)
        judge, key = shape.judge(X, truth), checksum(X)
        rival = task.saved_isomap[key] if key in task.saved_isomap else shape.isomap_error(X, truth)
        for mode in task.modes:
            result = attempt(shape, mode, X, truth, judge, task.seed)
            result = result._replace(isomap=rival, checksum=key)
            if result.behind:
                reason = result.failure or f"fault {result.error:.3f}"
                result = result._replace(failure=f"{reason}; behind Isomap's {rival:.3f}")
            results[task.name, mode, task.seed] = result
    return results


def chosen_tasks(asked, earlier):
    """Return the tasks of the seeds asked for, or without any, those of the earlier results."""
    names = asked.shapes or [name for group in asked.groups for name in GROUPS[group]]
    tasks = {}
    for name in dict.fromkeys(names):
        saved = {case[1:]: result for case, result in earlier.items() if case[0] == name}
        saved_isomap = {result.checksum: result.isomap for result in saved.values()}
        runs = [(mode, seed) for seed in dict.fromkeys(asked.seeds) for mode in MODES] or saved
        for mode, seed in runs:
            if mode in asked.modes and (rows := SHAPES[name].rows_in(mode)):
                key = name, asked.rows or rows, seed
                tasks.setdefault(key, Task(*key, [], saved_isomap)).modes.append(mode)
    return list(tasks.values())


def parse(arguments):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("seeds", type=int, nargs="*", help="without any, the runs of --compare are repeated")
    add("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    add("--shapes", nargs="+", choices=SHAPES, metavar="SHAPE")
    add("--modes", nargs="+", choices=MODES, default=MODES)
    add("--rows", type=int, help="in place of each shape's own number; a random shape's most")
    add("--jobs", type=int, default=cpu_count(), help="processes, of one core each")
    add("--save", type=Path, help="a new file for the results, which are written as they come")
    add("--compare", type=Path, help="saved results, from which Isomap's errors are reused")
    add("--load", type=Path, help="saved results to report or compare, in place of running")
    asked = parser.parse_args(arguments)
    if not (asked.seeds or asked.compare or asked.load):
        parser.error("give some seeds, --compare or --load")
    if asked.save and asked.save.exists():
        parser.error(f"{asked.save} exists. Delete it, or name another file.")
    return asked


def run_tasks(tasks, jobs, path):
    """Return the results of all tasks, which are also written to ``path`` unless it is None."""
    results = {}
    with ExitStack() as stack:
        file = stack.enter_context(open(path or os.devnull, "w"))
        mapped = map
        if jobs > 1:
            mapped = stack.enter_context(ProcessPoolExecutor(jobs, get_context("spawn"))).map
        for found in mapped(run_task, tasks):
            results |= found
            file.writelines(as_line(*run) for run in found.items())
            file.flush()
    return results


def main(arguments=None):
    asked, start = parse(arguments), time.perf_counter()
    earlier = load(asked.compare) if asked.compare else {}
    if asked.load:
        loaded = load(asked.load)
        tasks = chosen_tasks(asked, loaded)
        cases = [(task.name, mode, task.seed) for task in tasks for mode in task.modes]
        results = {case: loaded[case] for case in cases if case in loaded}
    else:
        results = run_tasks(chosen_tasks(asked, earlier), asked.jobs, asked.save)
    chosen = {name for group in asked.groups for name in GROUPS[group]}
    groups = {group: names for group, names in GROUPS.items() if chosen >= names.keys()}
    report(results, groups)
    if asked.compare:
        compare(earlier, results, groups)
    print(f"\n{time.perf_counter() - start:.0f} s in all")


if __name__ == "__main__":
    main()
