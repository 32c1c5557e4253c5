"""What a batch fit keeps in order to judge new rows."""

import numpy as np

from lsde.fitting.sample import Sample
from lsde.fitting.settings import Settings
from lsde.numerics.arrays import row_width
from lsde.outliers.novelty import Novelty

_MOST_ENTRIES, _FEWEST_POINTS = 5e6, 5000  # of the reference, which the model must carry


def novelty_of(sample: Sample, settings: Settings, held: bool = False) -> Novelty:
    """If the model has ``held`` the sample's points anyway, they all serve."""
    points, n = sample.points, len(sample.points)
    if sample.screen is not None:
        return Novelty(sample.screen.points, screen=sample.screen, scores=sample.scores)
    counts, most = (
        np.bincount(sample.groups[sample.groups >= 0]),
        max(_FEWEST_POINTS, _MOST_ENTRIES / row_width(points.rows)),
    )
    if n > most and not held and points.complete:
        kept = np.sort(np.random.default_rng(settings.seed).permutation(n)[: int(most)])
        points, counts = points.take(kept), counts[kept]
    return Novelty(points, counts, exact=settings.search.exact)
