"""Samples of random manifolds, with a random outline, density, number of rows and noise.

A draw is kept only if it is fair. Its manifold keeps clear of itself, the holes between its rows
are small beside that clearance, and so is the noise. No method takes part in that choice.
"""

from typing import NamedTuple

import numpy as np
from manifolds import Manifold, log_uniform, pick
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist

# Two points lie on different layers if the way along the manifold is this many times their
# distance. The ends of a half circle, at pi / 2, just do.
DETOUR = 1.5
# How many times the clearance must exceed the radius of the largest hole in the sample, by
# dimension. A curve needs more, because one hole cuts it in two.
CLEARANCE_PER_HOLE = {1: 8, 2: 3}
# The greatest deviation of the noise, over the clearance. A Swiss roll has this at noise 0.8.
MOST_NOISE = 1 / 8
# Noise along the manifold cannot be undone. This is the most Procrustes error that it may cause.
# An S-curve has this at noise 0.1.
MOST_UNAVOIDABLE_ERROR = 0.05
ATTEMPTS = 1000  # manifolds that are tried for one sample


class Draw(NamedTuple):
    X: np.ndarray
    truth: np.ndarray
    manifold: Manifold
    chart: np.ndarray  # where the rows lie, before any noise
    description: str


def whole(rng):
    return lambda chart: np.ones(len(chart), bool)


def rounded(rng):
    """An oval with random lobes."""
    lobes, phases = np.arange(2, 6), rng.uniform(0, 2 * np.pi, 4)
    depths = rng.dirichlet(np.ones(4)) * rng.uniform(0, 0.25)

    def inside(chart):
        x, y = (2 * chart - 1).T
        dents = (1 + np.cos(np.arctan2(y, x)[:, None] * lobes + phases)) @ depths
        return np.hypot(x, y) < 1 - dents

    return inside


def tapered(rng):
    """A trapezium."""
    slopes = rng.uniform(0.1, 0.38, 2)
    return lambda chart: (
        (chart[:, 1] > slopes[0] * chart[:, 0]) & (chart[:, 1] < 1 - slopes[1] * chart[:, 0])
    )


def notched(rng):
    """An L or a U."""
    middle, half_width, depth = rng.uniform([0.3, 0.1, 0.3], [1, 0.25, 0.6])
    return lambda chart: (abs(chart[:, 0] - middle) > half_width) | (chart[:, 1] > depth)


def holed(rng):
    """One to three oval holes, which touch neither each other nor the rim."""
    count = rng.integers(1, 4)
    centres = np.column_stack([(np.arange(count) + 0.5) / count, rng.uniform(0.42, 0.58, count)])
    radii = rng.uniform([0.12 / count, 0.1], [0.3 / count, 0.22], (count, 2))
    return lambda chart: np.linalg.norm((chart[:, None] - centres) / radii, axis=2).min(axis=1) > 1


def even(rng, chart):
    return np.zeros(len(chart))


def sloping(rng, chart):
    return chart @ rng.normal(size=chart.shape[1])


def stepped(rng, chart):
    height = sloping(rng, chart)
    return 1.0 * (height > np.quantile(height, rng.uniform(0.3, 0.7)))


def patchy(rng, chart):
    waves = chart @ rng.normal(0, 10, (chart.shape[1], 6)) + rng.uniform(0, 2 * np.pi, 6)
    return np.cos(waves).sum(axis=1)


def clearance(manifold, chart):
    """The least distance between two layers, among these points. It is infinite with one layer."""
    across = pdist(manifold.bent(chart))
    along = pdist(flat := manifold.flat(chart))
    if manifold.closed:
        diameter = 2 * np.linalg.norm(flat[0])
        along = diameter * np.arcsin(np.minimum(along / diameter, 1))
    return across[along > DETOUR * across].min(initial=np.inf)


def density_weights(rng, chart):
    """Return a description, and each point's chance under a density that varies up to 20-fold."""
    pattern = pick(rng, even, sloping, stepped, patchy)
    height, contrast = pattern(rng, chart), log_uniform(rng, 2, 20)
    weights = contrast ** (height / (np.ptp(height) or 1))
    description = "even" if pattern is even else f"{pattern.__name__} x{contrast:.0f}"
    return description, weights / weights.sum()


def with_noise(rng, rows, truth, gap):
    """Return a description, and the rows with noise in their own columns and in further ones.

    A quarter of the draws have none of the first kind, and half have none of the second.
    """
    spread = np.sqrt(truth.var(axis=0).sum())
    most = min(MOST_NOISE * gap, MOST_UNAVOIDABLE_ERROR * spread / np.sqrt(truth.shape[1]))
    own = most * rng.uniform(0.1, 1) * (rng.random() > 0.25)
    columns = round(log_uniform(rng, 2, 300)) * (rng.random() > 0.5)
    # Noise in m columns blurs squared distances in proportion to the square root of m, so past
    # 16 columns its deviation falls as the fourth root.
    other = most * rng.uniform(0.1, 1) * (16 / max(columns, 16)) ** 0.25
    X = np.hstack([rng.normal(rows, own), rng.normal(0, other, (len(rows), columns))])
    further = f", {other / gap:.2f} in {columns} more" if columns else ""
    return f"noise {own / gap:.2f}{further}", X


def draw(family, most_rows, seed):
    """Return a fair sample, of between a tenth of ``most_rows`` and all, of a manifold of a family.

    The description gives the deviation of the noise as a share of the clearance.
    """
    rng = np.random.default_rng(seed)
    for _ in range(ATTEMPTS):
        manifold = family(rng)
        outline = whole
        if manifold.dimension == 2:
            outline = pick(rng, whole, rounded, tapered, notched, holed)
        candidates = rng.random((max(10 * most_rows, 20_000), manifold.dimension))
        candidates = candidates[outline(rng)(candidates)]
        gap = clearance(manifold, candidates[:1000])
        if np.isinf(gap):  # so little bent that there is nothing to unfold
            continue
        density, weights = density_weights(rng, candidates)
        sample = rng.choice(candidates, most_rows, replace=False, p=weights, shuffle=False)
        probes = manifold.flat(candidates[:10_000])
        # An intricate manifold gets more rows before it is rejected, or only simple ones remain.
        for count in np.geomspace(log_uniform(rng, most_rows / 10, most_rows), most_rows, 4):
            chart = sample[: round(count)]
            truth = manifold.flat(chart)
            hole = cKDTree(truth).query(probes)[0].max()
            if CLEARANCE_PER_HOLE[manifold.dimension] * hole < gap:
                noise, X = with_noise(rng, manifold.bent(chart), truth, gap)
                words = manifold.description, outline.__name__, density, f"{len(X)} rows", noise
                return Draw(X, truth, manifold, chart, "; ".join(words))
    raise ValueError(f"{most_rows} rows are too few for a fair {family.__name__}. Ask for more.")
