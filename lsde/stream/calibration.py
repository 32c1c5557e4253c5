"""Keep a stream's outlier score in step with its anchors."""

from dataclasses import replace

from lsde.outliers.novelty import Novelty
from lsde.outliers.reference import calibrated, screen_on, threshold
from lsde.outliers.screen import FEW
from lsde.runtime.arrays import stack
from lsde.sample.screening import screen_among_themselves
from lsde.stream.settings import Settings
from lsde.stream.state import Stream

_GROWTH = 1.25  # of the rows seen, after which a stream of the same kind is calibrated again
_NEW_GROUND = 0.01  # the share of its rows that a batch may bring on new ground, by chance


def keeps_its_novelty(stream: Stream, before: Stream) -> bool:
    """Whether a calibration still holds after a batch, so that asking before each costs little.

    It does if the new rows brought no solve and hardly any new ground. Only a stream with history
    keeps one, as it knows the key of every row that the calibration holds.
    """
    if not stream.history or stream.map.screen is not None or stream.solves != before.solves:
        return False
    is_alike = stream.added - before.added <= _NEW_GROUND * stream.seen
    return is_alike and stream.seen < _GROWTH * stream.novelty_from


def recalibrated(stream: Stream, settings: Settings) -> Stream:
    """The anchors, strays apart, are the reference, and the latest rows say what is ordinary."""
    if (screen := stream.map.screen) is None:
        return with_novelty(stream, settings)
    points, oldest = stream.points.take(stream.linked), stream.screened_from
    if len(points) > FEW:
        reference = screen_on(points, screen.dimension, settings.search)
        screen, oldest = calibrated(reference, points, settings.workers)[0], stream.cover.rows.min()
        if settings.contamination is not None:
            screen = screen.scaled(
                threshold(screen.score(stack(list(stream.latest))), settings.contamination)
            )
    elif oldest < stream.ledger.oldest(settings.window):
        latest = replace(points, rows=stack(list(stream.latest)))
        screen = screen_among_themselves(latest, settings.contamination, settings.search)[0]
        oldest = stream.latest_numbers[0]
    fitted = replace(stream.map, screen=screen)
    stream = replace(stream, map=fitted, screened_from=int(oldest))
    return with_novelty(stream, settings)


def with_novelty(stream: Stream, settings: Settings) -> Stream:
    """It costs nothing until it is asked for."""
    screen, rows = stream.map.screen, stream.latest
    if screen is not None:
        points = screen.points
    elif stream.lays_out_history:  # the map's own rows are a fair sample
        points, rows = stream.map.extension.points, ()
    else:
        points = stream.points.take(stream.linked) if len(stream.strays) else stream.points
    novelty = Novelty(points, rows=rows, screen=screen, exact=settings.search.exact)
    return replace(stream, novelty=novelty, novelty_from=stream.seen)
