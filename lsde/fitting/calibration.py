"""Calibrate novelty on the rows of a batch fit."""

from dataclasses import replace

import numpy as np

from lsde.fitting.sample import SAMPLE_ROWS, Sample
from lsde.fitting.settings import Settings
from lsde.graph.neighbors import NEIGHBORS
from lsde.graph.points import Points
from lsde.numerics.arrays import row_width
from lsde.outliers.novelty import Novelty

_MOST_ENTRIES, _FEWEST_POINTS = 5e6, 5000  # of the reference, which the model must carry
GROSS = 2  # outliers that score less may be the rare rows of clean data


def calibrate_novelty(
    given: Points, sample: Sample, settings: Settings, held: bool = False
) -> Novelty:
    """``given`` are the rows that ``sample`` was made from, which were drawn at random.

    If the model has ``held`` the sample's points anyway, they all serve.
    """
    points, near, n = sample.points, sample.neighbors, len(sample.points)
    counts = np.bincount(sample.groups[sample.groups >= 0], minlength=n)
    most = (
        n
        if held
        else int(np.clip(_MOST_ENTRIES / row_width(points.rows), _FEWEST_POINTS, SAMPLE_ROWS))
    )
    if n > most:
        kept = np.sort(np.random.default_rng(settings.seed).permutation(n)[:most])
        points, counts = points.take(kept), counts[kept]
    if n > most or settings.robust:
        near = settings.search.neighbors(points, NEIGHBORS)
    novelty = Novelty.leaving_each_out(points, near, counts)
    if sample.scores is None:
        return novelty
    doubtful = np.flatnonzero((sample.scores > 1) & (sample.scores < GROSS))
    if not len(doubtful := doubtful[: round(len(doubtful) * len(points) / n)]):
        return novelty
    return replace(
        novelty, ordinary=np.append(novelty.ordinary, novelty.strangeness(given.rows[doubtful]))
    )
