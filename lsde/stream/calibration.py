"""Keep a stream's outlier score in step with its anchors."""

from dataclasses import replace

from lsde.fitting.settings import Settings
from lsde.numerics.arrays import stack
from lsde.outliers.novelty import Novelty
from lsde.outliers.reference import calibrated, screen_on, threshold
from lsde.outliers.screen import FEW
from lsde.stream.state import Stream


def recalibrated(stream: Stream, settings: Settings) -> Stream:
    """The anchors, strays apart, are the reference, and the latest rows say what is ordinary."""
    points, screen = stream.points, stream.map.screen
    if stream.lays_out_history and screen is None:  # the map's own rows are a fair sample
        return replace(stream, novelty=Novelty(stream.map.extension.points))
    points = points.take(stream.linked) if len(stream.strays) else points
    if screen is not None and len(points) > FEW:
        reference = screen_on(points, screen.dimension, settings.workers)
        screen = calibrated(reference, points, settings.workers).screen
        if settings.contamination is not None:
            screen = screen.scaled(
                threshold(screen.score(stack(list(stream.latest))), settings.contamination)
            )
    novelty = Novelty(points, rows=stream.latest, screen=screen)
    return replace(stream, novelty=novelty, map=replace(stream.map, screen=screen), overruled=None)
