"""Take rows off a stream's chart, so that what is stored does not let them be solved for.

The other rows remain, so any exact sum that a row went into is an equation for it. A chart, which
is the stored part of a map, has two such things that cannot be measured again:

- the figures of its solve, which are rounded when one of the solve's points goes;
- the *frame* of a map at true scale, that is its origin and axes, which is blurred from the start.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import expm

from lsde.embed.alignment import principal_axes
from lsde.runtime.arrays import Array, Rows, round_on_log_scale
from lsde.sdp.certificate import Certificate
from lsde.sdp.kernel import FactoredKernel
from lsde.solve.result import SolveResult
from lsde.stream.keys import checksums
from lsde.stream.state import Chart

# Figures are rounded on a logarithmic scale, with so many steps to each doubling. Fewer steps hide
# a lost row better, and leave less of the figure. An edge's weight or strain depends strongly on
# single rows, and changes by up to a fifth.
_STEPS_FOR_AN_EDGE = 2
# A sum over all the rows, such as an eigenvalue, changes by up to 4%.
_STEPS_FOR_A_SUM = 8

# The error that the blur leaves in coordinates that are solved for from a map's frame, in standard
# deviations of the map's columns. The map itself moves by this over the number of its points.
_RECOVERY_ERROR = 0.25

# The frame of a saved map is blurred as if at least so many points had set it. The map is in use
# already, and with fewer it would move noticeably.
_MIN_FRAME_POINTS = 100

# The least difference that is assumed between the variances of two columns, over the geometric mean
# of those variances. The blur's angle is inversely proportional to it, and would be unbounded.
_MIN_VARIANCE_GAP = 0.1

# A kernel whose trace is this close to the certificate's, relatively, differs only by rounding.
_TRACE_TOLERANCE = 1e-9


def restrict_chart(chart: Chart, numbers: Array) -> Chart | None:
    """Keep only the rows with these arrival numbers. Return None if no anchor is among them."""
    is_staying = np.isin(chart.numbers, numbers)
    if not is_staying.any():
        return None
    is_point_lost = ~np.isin(chart.solve.rows, numbers)
    is_rejected_end_lost = ~np.isin(chart.solve.rejected, numbers)
    solve = _round_solve(chart.solve.without(is_point_lost, is_rejected_end_lost))
    return keep_anchors(replace(chart, solve=solve), is_staying)


def keep_anchors(chart: Chart, is_staying: Array) -> Chart:
    """Keep the anchors in this mask, each where it is, and nothing that was measured from any."""
    indices = chart.neighbor_indices
    if indices is not None:
        new_positions = np.where(is_staying, is_staying.cumsum() - 1, -1)
        new_positions = np.append(new_positions, -1)  # so that an entry of -1 stays -1
        indices = new_positions[indices[is_staying]].astype(indices.dtype)
    return replace(
        chart.without_measurements(),
        numbers=chart.numbers[is_staying],
        coordinates=chart.coordinates[is_staying],
        neighbor_indices=indices,
    )


def blur_frame(coordinates: Array, n_frame_points: int, secret: Rows) -> Array:
    """Shift and rotate a map at random, by about one over the number of points that set its frame.

    A fit centres its points on their principal axes. The sums over the others would then give the
    coordinates of any one, and on a sheet those give the row. The move is seeded by ``secret``,
    which must be values that a file will not have in full once a row has gone.
    """
    with np.errstate(over="ignore"):  # single precision is the same for every form of the input
        seed = checksums(secret.astype(np.float32)).sum()
    width = coordinates.shape[1]
    rng = np.random.default_rng(seed)
    noise = rng.normal(0, _RECOVERY_ERROR / n_frame_points, (width + 1, width))
    shift_noise = noise[0]
    correlation_noise = np.triu(noise[1:], 1)

    centre = coordinates.mean(axis=0)
    deviations = coordinates.std(axis=0)
    # A small rotation changes the covariance of two columns by its angle times the difference of
    # their variances. These angles change each correlation by its share of the noise.
    products = np.outer(deviations, deviations)
    variance_gaps = np.abs(deviations[:, None] ** 2 - deviations**2)
    variance_gaps = np.maximum(variance_gaps, _MIN_VARIANCE_GAP * products).clip(1e-300)
    angles = correlation_noise * products / variance_gaps
    rotation = expm(angles - angles.T)
    return (coordinates - centre) @ rotation + centre + shift_noise * deviations


def blur_old_frame(chart: Chart) -> Chart:
    """Blur the frame of a map at true scale that an earlier release drew, and left exact."""
    if chart.laid_out:
        return chart
    n_frame_points = max(len(chart.solve.rows), _MIN_FRAME_POINTS)
    blurred = blur_frame(chart.coordinates, n_frame_points, secret=chart.coordinates)
    return replace(chart, coordinates=blurred)


def round_to_three_digits(value: float) -> float:
    """Round a figure that many rows went into, so that it is no equation for any of them."""
    return float(f"{value:.3g}")


def _round_solve(solve: SolveResult) -> SolveResult:
    """Round the figures of a solve that has lost points, and put the others on their own axes.

    The spectrum, less the others' part of it, would give a lost point's coordinates. So would the
    dual weights, as the forces at each of its neighbours were in balance.
    """
    if not _has_lost_points(solve):
        return solve
    coordinates = solve.coordinates
    if len(solve.rows):
        _, coordinates = principal_axes(coordinates)
    solution = solve.solution
    eigenvalues = round_on_log_scale(solve.eigenvalues, _STEPS_FOR_A_SUM)
    rest_of_spectrum = max(0.0, solution.certificate.trace - solve.eigenvalues.sum())
    trace = eigenvalues.sum() + _round_sum(rest_of_spectrum)
    unit = _round_sum(solution.unit)
    solution = replace(
        solution,
        kernel=FactoredKernel(coordinates / np.sqrt(unit)),
        unit=unit,
        weights=round_on_log_scale(solution.weights, _STEPS_FOR_AN_EDGE),
        strain=round_on_log_scale(solution.strain, _STEPS_FOR_AN_EDGE),
        certificate=_round_certificate(solution.certificate, trace),
        history=round_on_log_scale(solution.history, _STEPS_FOR_A_SUM),
    )
    return replace(
        solve,
        solution=solution,
        eigenvalues=eigenvalues,
        coordinates=coordinates,
        connectivity=_round_sum(solve.connectivity),
    )


def _has_lost_points(solve: SolveResult) -> bool:
    """Return whether the kernel is no longer the one whose trace the certificate gives."""
    solution = solve.solution
    if not isinstance(solution.kernel, FactoredKernel):  # losing a point always leaves a factor
        return False
    trace = solution.unit * np.square(solution.kernel.coordinates).sum()
    return not np.isclose(trace, solution.certificate.trace, rtol=_TRACE_TOLERANCE, atol=0)


def _round_certificate(certificate: Certificate, trace: float) -> Certificate:
    """Round a certificate around this rounded trace.

    The objective and the bound are rounded as offsets from the trace, so that they stay near it.
    """
    return replace(
        certificate,
        trace=float(trace),
        objective=float(trace - _round_sum(certificate.trace - certificate.objective)),
        upper_bound=float(trace + _round_sum(certificate.upper_bound - certificate.trace)),
        gap=_round_sum(certificate.gap),
        max_violation=_round_sum(certificate.max_violation),
    )


def _round_sum(value: float) -> float:
    """Round one figure of a solve that all its points went into."""
    return float(round_on_log_scale(np.array(value), _STEPS_FOR_A_SUM))
