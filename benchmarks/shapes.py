"""Awkward shapes with known flat coordinates. Each returns rows and those coordinates."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

from lsde.datasets import corrupt_distances

START = 1.5 * np.pi  # the spiral's first radius; its layers lie 2 pi apart


def wind(flat, start=START):
    """Roll the first column into a spiral, by arc length."""
    angle = np.linspace(start, np.sqrt(start**2 + 2 * flat[:, 0].max()) + 1, 200_000)
    arc = (angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2
    t = np.interp(flat[:, 0], arc - arc[0], angle)
    return np.column_stack([t * np.cos(t), t * np.sin(t), flat[:, 1:]]), flat


def scatter(n, size, seed, keep=lambda flat, rng: np.ones(len(flat), bool)):
    rng, flat = np.random.default_rng(seed), np.zeros((0, len(size)))
    while len(flat) < n:
        more = rng.random((n, len(size))) * size
        flat = np.vstack([flat, more[keep(more, rng)]])
    return flat[:n]


def roll(n, length=89, height=21, seed=0, noise=0.0):
    X, flat = wind(scatter(n, (length, height), seed))
    return X + np.random.default_rng([seed, 1]).normal(0, noise, X.shape), flat


def uneven_roll(n, seed=0, dense=(0, 44.5)):
    """It is 100 times sparser outside the ``dense`` stretch of its length, which is 89."""

    def keep(flat, rng):
        return (np.digitize(flat[:, 0], dense) == 1) | (rng.random(len(flat)) < 0.01)

    return wind(scatter(n, (89, 21), seed, keep))


def clustered_roll(n, seed=0):
    """Density rises 30 times around a dozen spots."""
    spots = scatter(12, (89, 21), [seed, 2])

    def keep(flat, rng):
        nearest = np.linalg.norm(flat[:, None] - spots, axis=2).min(axis=1)
        return 30 * rng.random(len(flat)) < 1 + 29 * np.exp(-(nearest**2) / 18)

    return wind(scatter(n, (89, 21), seed, keep))


def grid(side):
    flat = np.indices((side, side)).reshape(2, -1).T * 1.0
    return flat, flat


def grid_roll(along=120, across=40):
    axes = np.meshgrid(np.linspace(0, 89, along), np.linspace(0, 21, across), indexing="ij")
    return wind(np.reshape(axes, (2, -1)).T)


def spiral(n=5000):
    t = np.linspace(START, 8 * np.pi, n)
    arc = (t * np.hypot(1, t) + np.arcsinh(t)) / 2
    return np.column_stack([t * np.cos(t), t * np.sin(t)]), arc[:, None]


def ell(n, seed=0):
    return wind(scatter(n, (70, 60), seed, lambda f, _: (f[:, 0] < 18) | (f[:, 1] < 18)))


def comb(n, seed=0):
    return wind(scatter(n, (88, 45), seed, lambda f, _: (f[:, 0] % 20 < 8) | (f[:, 1] < 10)))


def ten_holes(n, seed=0):
    return wind(scatter(n, (90, 36), seed, lambda f, _: np.hypot(*(f % 18 - 9).T) > 5))


def solid(n, seed=0):
    """A block 60 x 20 x 12, rolled up in four columns."""
    return wind(scatter(n, (60, 20, 12), seed))


def three_rolls(n=3000, seed=0):
    """Rows of the three in turn, 60 apart."""
    rolls = [roll(n, seed=3 * seed + i) for i in range(3)]
    X = np.vstack([X + np.array([60 * i, 0, 0]) for i, (X, _) in enumerate(rolls)])
    return X, np.vstack([flat for _, flat in rolls])


def turned(X, columns, seed):
    """The same rows, in more columns that each show some of every direction."""
    rng = np.random.default_rng([seed, 3])
    return X @ np.linalg.qr(rng.normal(size=(columns, X.shape[1])))[0].T


def with_gaps(X, seed, share=0.1):
    return np.where(np.random.default_rng([seed, 4]).random(X.shape) < share, np.nan, X)


def with_copies(X, flat, seed, jitter=0.0):
    """Each row one to four times."""
    rng = np.random.default_rng([seed, 5])
    rows = np.arange(len(X)).repeat(rng.integers(1, 5, len(X)))
    return X[rows] + rng.normal(0, jitter, X[rows].shape), flat[rows]


def heavy_tails(n, seed=0, columns=2):
    flat = np.random.default_rng(seed).lognormal(0, 2.5, (n, columns))
    return flat, flat


def tree(n, seed=0, columns=30):
    """A binary tree of 15 straight branches. The truth is each row's branch."""
    rng = np.random.default_rng(seed)
    steps, starts = rng.normal(size=(15, columns)), np.zeros((15, columns))
    for branch in range(1, 15):
        starts[branch] = starts[(branch - 1) // 2] + steps[(branch - 1) // 2]
    branches = np.arange(n) * 15 // n
    return starts[branches] + rng.random((n, 1)) * steps[branches], branches[:, None]


def clusters(n, seed=0, count=8, columns=12):
    """Gaussian clusters that do not touch. The truth is the centre of each row's cluster."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, 4, (count, columns))[np.arange(n) * count // n]
    return centres + rng.normal(size=centres.shape), centres


def wound(solid):
    """Rolled up in one more column, which keeps every length along it."""
    return wind(solid - solid.min(axis=0))


def tube(n, seed=0):
    """60 long and 10 across."""
    along, around = scatter(n, (60, 2 * np.pi), seed).T
    return wound(np.column_stack([along, 5 * np.cos(around), 5 * np.sin(around)]))


def sphere(n, seed=0):
    directions = np.random.default_rng(seed).normal(size=(n, 3))
    return wound(15 * directions / np.linalg.norm(directions, axis=1, keepdims=True))


def loop(n, seed=0, columns=300, harmonics=4):
    """Frames of one turn, as of an object on a turntable. The truth is a circle, by arc length."""
    rng, waves = np.random.default_rng(seed), np.arange(1, harmonics + 1)
    angles = (np.arange(n) + rng.uniform(-0.3, 0.3, n))[:, None] * waves * 2 * np.pi / n
    amplitudes = rng.normal(size=(2, harmonics, columns)) / np.sqrt(waves)[:, None]
    X = np.cos(angles) @ amplitudes[0] + np.sin(angles) @ amplitudes[1]
    steps = np.linalg.norm(X - np.roll(X, 1, axis=0), axis=1)
    arc = 2 * np.pi * steps.cumsum() / steps.sum()
    noise = rng.normal(0, 0.1 * steps.mean() / np.sqrt(columns), X.shape)
    return X + noise, np.column_stack([np.cos(arc), np.sin(arc)])


def two_fields(n, seed=0):
    """Two squares, and a path of a fifth of their width that leads from one to the other."""

    def keep(flat, rng):
        return (abs(flat[:, 0] - 45) > 15) | (abs(flat[:, 1] - 15) < 3)

    return wind(scatter(n, (90, 30), seed, keep))


def past_the_rim(n, seed=0):
    """The last fifth of the rows lie up to a whole height above the roll that the others sample."""
    flat = scatter(n, (89, 21), seed)
    flat[n - n // 5 :, 1] += 21
    return wind(flat)


def thin_end(n, seed=0):
    """The last quarter of the roll is five times sparser than the rest."""

    def keep(flat, rng):
        return (flat[:, 0] < 65) | (rng.random(len(flat)) < 0.2)

    return wind(scatter(n, (89, 21), seed, keep))


def with_noise(X, truth, seed, deviation):
    return X + np.random.default_rng([seed, 1]).normal(0, deviation, X.shape), truth


def with_strays(X, truth, strays):
    """Strays have no truth, and are not judged."""
    unknown = np.full((len(strays), truth.shape[1]), np.nan)
    return np.vstack([X, strays]), np.vstack([truth, unknown])


def with_far_rows(X, truth, seed):
    """Three, at 100, 1,000 and 10,000 times the spread of the data."""
    directions = np.random.default_rng([seed, 6]).normal(size=(3, X.shape[1]))
    return with_strays(X, truth, directions * X.std(axis=0) * [[1e2], [1e3], [1e4]])


def with_clutter(X, truth, seed, share=0.03):
    """Uniform in the box around the data."""
    size = int(share * len(X)), X.shape[1]
    return with_strays(X, truth, np.random.default_rng([seed, 7]).uniform(X.min(0), X.max(0), size))


def with_bridges(X, flat, seed):
    """Three loose chains of 20 rows, each from a layer of a roll straight out to the next."""
    rng, inner = np.random.default_rng([seed, 8]), np.hypot(*X[:, :2].T) < START + np.pi
    feet = rng.choice(X[inner], 3, replace=False)
    outward = feet * [1, 1, 0] / np.hypot(*feet[:, :2].T)[:, None]
    chains = feet + np.linspace(0, 2 * np.pi, 22)[1:-1, None, None] * outward
    return with_strays(X, flat, rng.normal(chains, 0.2).reshape(-1, 3))


def with_vague_rows(X, truth, seed):
    """A twentieth more rows, which have measured only one column."""
    rng = np.random.default_rng([seed, 10])
    strays = rng.choice(X[~np.isnan(X).any(axis=1)], len(X) // 20, replace=False)
    measured = np.arange(X.shape[1]) == rng.integers(X.shape[1], size=(len(strays), 1))
    return with_strays(X, truth, np.where(measured, strays, np.nan))


def with_wrong_distances(X, flat, seed, kind="shortcuts", share=10, neighbors=None):
    """The table of the rows' distances, or the graph of so many ``neighbors``."""
    D = kneighbors_graph(X, neighbors, mode="distance") if neighbors else cdist(X, X)
    return corrupt_distances(D, kind, share, random_state=np.random.default_rng([seed, 11]))[
        0
    ], flat


def ranges(n, seed=0, noise=0.05):
    """A sparse graph of each place's distance to its ten nearest, measured with relative noise."""
    flat = scatter(n, (60, 30), seed)
    listed = kneighbors_graph(flat, 10, mode="distance")
    upper = sparse.triu(listed.maximum(listed.T), format="csr")
    upper.data *= np.random.default_rng([seed, 1]).lognormal(0, noise, upper.nnz)
    return upper + upper.T, flat
