"""Awkward shapes with known flat coordinates. Each returns rows and those coordinates."""

import numpy as np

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
