"""Clouds of many dimensions, which have no true map. Each returns rows and a column of labels.

The seed draws the rows and not their distribution, so good maps of any draw have like figures.
"""

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer


def generators(seed):
    """One for the distribution, and one for the draw."""
    return np.random.default_rng(0), np.random.default_rng([seed, 1])


def labels_in(shares, n, rng):
    """In these proportions, in random order."""
    return rng.permutation(np.searchsorted(np.cumsum(shares) / np.sum(shares), np.arange(n) / n))


def unequal_clusters(n, seed=0, columns=20):
    """The largest of eight has ten times the rows of the least, the widest thrice the radius."""
    fixed, rng = generators(seed)
    labels = labels_in(np.geomspace(10, 1, 8), n, rng)
    centres, radii = (
        fixed.normal(0, 1.6, (8, columns)),
        fixed.permutation(np.geomspace(0.5, 1.5, 8)),
    )
    axes = fixed.normal(size=(8, columns, columns)) * 0.85 ** np.arange(columns) / 2
    offsets = np.einsum("nij,nj->ni", axes[labels], rng.normal(size=(n, columns)))
    return centres[labels] + radii[labels, None] * offsets, labels[:, None]


def branches(n, seed=0, columns=30):
    """A binary tree of seven branches, under noise that grows from its root to its tips."""
    fixed, rng = generators(seed)
    steps, starts, depths = fixed.normal(size=(7, columns)), np.zeros((7, columns)), np.zeros(7)
    for branch in range(1, 7):
        parent = (branch - 1) // 2
        starts[branch], depths[branch] = starts[parent] + steps[parent], depths[parent] + 1
    labels, along = labels_in(np.ones(7), n, rng), rng.random((n, 1))
    noise = (0.15 + 0.05 * (depths[labels, None] + along)) * rng.normal(size=(n, columns))
    return starts[labels] + along * steps[labels] + noise, labels[:, None]


def counts(n, seed=0, columns=60):
    """Whole numbers, half of them zero, from six types of row whose totals vary, as of cells."""
    fixed, rng = generators(seed)
    labels = labels_in(np.geomspace(4, 1, 6), n, rng)
    types, programs = fixed.normal(0, 0.8, (6, columns)), fixed.normal(0, 0.2, (3, columns))
    rates = np.exp(types[labels] + rng.normal(size=(n, 3)) @ programs)
    totals = rng.lognormal(np.log(columns), 0.3, (n, 1))
    return rng.poisson(totals * rates / rates.sum(axis=1, keepdims=True)), labels[:, None]


def text(n, seed=0, words=1500):
    """Sparse TF-IDF rows of about 40 words, on eight topics that have four themes each."""
    fixed, rng = generators(seed)
    zipf = 1 / np.arange(10, words + 10)
    topics, themes = (
        np.array([fixed.permutation(zipf**2 / (zipf**2).sum()) for _ in range(count)])
        for count in (8, 32)
    )
    labels = labels_in(np.geomspace(3, 1, 8), n, rng)
    theme = np.einsum(
        "nt,ntw->nw", rng.dirichlet(np.full(4, 0.3), n), themes.reshape(8, 4, -1)[labels]
    )
    focus, lengths = rng.uniform(0.4, 0.8, (n, 1)), rng.lognormal(np.log(40), 0.3, n)
    chances = focus * (topics[labels] + theme) / 2 + (1 - focus) * zipf / zipf.sum()
    tallies = sparse.csr_array(rng.multinomial(lengths.astype(int), chances))
    return TfidfTransformer().fit_transform(tallies), labels[:, None]


def text_with_an_empty_row(n, seed=0):
    """Under the Euclidean metric, the first row is nearer to a document than most others are."""
    X, labels = text(n - 1, seed)
    empty = sparse.csr_array((1, X.shape[1]))
    return sparse.vstack([empty, X], format="csr"), np.vstack([[np.nan], labels])


def two_dominant_axes(n, seed=0, columns=20, width=3):
    """Four groups far apart in a plane, each of three clusters that only the other columns part."""
    fixed, rng = generators(seed)
    labels, centres = labels_in(np.ones(12), n, rng), fixed.normal(0, 1.2, (12, columns))
    centres[:, :2] = np.repeat([[0, 0], [50, 0], [10, 35], [45, 25]], 3, axis=0)
    widths = np.append([width, width], 0.85 ** np.arange(columns - 2) * 1.5)
    radii = fixed.permutation(np.geomspace(0.7, 1.4, 12))[labels, None]
    return centres[labels] + radii * widths * rng.normal(size=(n, columns)), labels[:, None]


def journey(n, seed=0, columns=20):
    """In order of time: a stay in one state, a path through two bends, and a stay in another."""
    fixed, rng = generators(seed)
    progress = np.interp(np.arange(n) / n, [0.4, 0.7], [0, 3])
    stops = fixed.normal(0, 2.5, (4, columns))
    path = np.column_stack([np.interp(progress, range(4), column) for column in stops.T])
    widths = np.interp(progress, range(4), [1.5, 0.5, 0.5, 1])[:, None] * 0.85 ** np.arange(columns)
    return path + widths * rng.normal(size=path.shape), progress.round()[:, None]
