"""Take rows off a stream's chart, so that what is stored does not let them be solved for.

The other rows remain, so any exact sum that a row went into is an equation for it. A chart has two
such things that cannot be measured again: the figures of its solve, which are rounded, and the
origin and axes of a map at true scale, which are blurred when it is drawn.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import expm

from lsde.embed.alignment import principal_axes
from lsde.runtime.arrays import Array, Rows, rounded
from lsde.sdp.kernel import FactoredKernel
from lsde.solve.solve import Solve
from lsde.stream.keys import checksums
from lsde.stream.state import Chart

# Steps to each doubling, on the logarithmic scales that figures are rounded to.
_STEPS_OF_ONE_ROW, _STEPS_OF_A_SUM = 2, 8
_ERROR = 0.25  # of the map's spread, in a place that is worked out from its origin and axes
_FEWEST_FRAME_POINTS = 100  # that a map in use is taken to be centred on, so that it moves little
_LEAST_DIFFERENCE = 0.1  # between two variances, relative to them; it bounds the turn


def among(chart: Chart, numbers: Array) -> Chart | None:
    """Return the chart with only the rows that have these numbers, or None if it has none."""
    staying = np.isin(chart.numbers, numbers)
    if not staying.any():
        return None
    solve = chart.solve
    solve = solve.without(~np.isin(solve.rows, numbers), ~np.isin(solve.rejected, numbers))
    chart = replace(chart, solve=_rounded_solve(solve))
    return anchored_on(chart, staying)


def anchored_on(chart: Chart, staying: Array) -> Chart:
    """Keep the anchors in this mask, each where it is, and nothing that was measured from any."""
    listed = chart.listed
    if listed is not None:
        new_places = np.where(staying, staying.cumsum() - 1, -1)
        listed = np.append(new_places, -1)[listed[staying]].astype(listed.dtype)
    numbers, coordinates = chart.numbers[staying], chart.coordinates[staying]
    return replace(
        chart, numbers=numbers, coordinates=coordinates, listed=listed, points=None, near=None
    )


def with_frame_blurred(coordinates: Array, count: int, secret: Rows) -> Array:
    """Shift and turn a map rigidly, by about one over the ``count`` of points that set its frame.

    A fit centres its points on their principal axes. The sums over the others would then give the
    place of any one, and on a sheet a place gives the row. The move is seeded by ``secret``, which
    must be values that a file will not have in full once a row has gone.
    """
    with np.errstate(over="ignore"):  # single precision is the same for every form of the input
        seed = checksums(secret.astype(np.float32)).sum()
    width = coordinates.shape[1]
    noise = np.random.default_rng(seed).normal(0, _ERROR / count, (width + 1, width))
    shift, turn = noise[0], np.triu(noise[1:], 1)
    centre, spread = coordinates.mean(axis=0), coordinates.std(axis=0)
    # A turn changes the product of two columns in proportion to the difference of their variances.
    products = np.outer(spread, spread)
    differences = np.abs(spread[:, None] ** 2 - spread**2)
    angles = turn * products / np.maximum(differences, _LEAST_DIFFERENCE * products).clip(1e-300)
    return (coordinates - centre) @ expm(angles - angles.T) + centre + shift * spread


def with_old_frame_blurred(chart: Chart) -> Chart:
    """Blur the frame of a map that an earlier release drew, and left exact."""
    if chart.laid_out:
        return chart
    count = max(len(chart.solve.rows), _FEWEST_FRAME_POINTS)
    blurred = with_frame_blurred(chart.coordinates, count, secret=chart.coordinates)
    return replace(chart, coordinates=blurred)


def to_three_digits(value: float) -> float:
    """Round a single figure that many rows went into."""
    return float(f"{value:.3g}")


def _rounded_solve(solve: Solve) -> Solve:
    """Round the figures of a solve that has lost points, and put the others on their own axes.

    The spectrum, less the others' part of it, would give a lost point's coordinates. So would the
    weights, as the forces at each of its neighbours were in balance.
    """
    solution, certificate = solve.solution, solve.solution.certificate
    if not isinstance(solution.kernel, FactoredKernel):
        return solve
    remaining = solution.unit * np.square(solution.kernel.coordinates).sum()
    if np.isclose(remaining, certificate.trace, rtol=1e-9, atol=0):
        return solve
    coordinates = principal_axes(solve.coordinates)[1] if len(solve.rows) else solve.coordinates
    eigenvalues = rounded(solve.eigenvalues, _STEPS_OF_A_SUM)
    trace = eigenvalues.sum() + _rounded_sum(max(0.0, certificate.trace - solve.eigenvalues.sum()))
    certificate = replace(
        certificate,
        trace=float(trace),
        objective=float(trace - _rounded_sum(certificate.trace - certificate.objective)),
        upper_bound=float(trace + _rounded_sum(certificate.upper_bound - certificate.trace)),
        gap=_rounded_sum(certificate.gap),
        max_violation=_rounded_sum(certificate.max_violation),
    )
    unit = _rounded_sum(solution.unit)
    solution = replace(
        solution,
        kernel=FactoredKernel(coordinates / np.sqrt(unit)),
        unit=unit,
        weights=rounded(solution.weights, _STEPS_OF_ONE_ROW),
        strain=rounded(solution.strain, _STEPS_OF_ONE_ROW),
        certificate=certificate,
        history=rounded(solution.history, _STEPS_OF_A_SUM),
    )
    return replace(
        solve,
        solution=solution,
        eigenvalues=eigenvalues,
        coordinates=coordinates,
        connectivity=_rounded_sum(solve.connectivity),
    )


def _rounded_sum(value: float) -> float:
    """Round one figure that many rows went into."""
    return float(rounded(np.array(value), _STEPS_OF_A_SUM))
