"""Sheets, cones, curves and loops that are drawn at random, each with its exact flat coordinates.

Every sheet and cone is developable, so lengths along it equal those between its flat coordinates.
A curve's flat coordinate is arc length, and a loop's are those of the circle of the same length.
Nothing here keeps a manifold from crossing itself: random_shapes.py rejects those that do.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.special import expit

GRID = np.linspace(0, 1, 4001)  # the parameter at which a curve is tabulated


class Manifold(NamedTuple):
    """Two views of the same points, as functions of a chart, which is the unit square or line."""

    description: str
    dimension: int
    flat: Callable  # from points of the chart to their true coordinates
    bent: Callable  # from points of the chart to their rows
    closed: bool = False


def log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def pick(rng, *options):
    return options[rng.integers(len(options))]


def by_arc_length(points):
    """Return a tabulated curve as a function of its arc length, and its whole length."""
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
    arc = np.append(0, steps.cumsum())
    return CubicSpline(arc, points), arc[-1]


def spiral_heading(rng):
    """Up to three turns, whose curvature falls from the inside out."""
    growth = (1 + log_uniform(rng, 3, 30) * GRID) ** rng.uniform(0.3, 0.6) - 1
    return rng.uniform(1.5, 6) * np.pi * growth / growth[-1]


def wavy_heading(rng):
    """A sum of three random waves."""
    phases = 2 * np.pi * (GRID[:, None] * rng.uniform(0.3, 3.5, 3) + rng.random(3))
    heading = np.sin(phases) @ rng.normal(size=3)
    return rng.uniform(1.1, 2.2) * np.pi * heading / np.ptp(heading)


def folded_heading(rng):
    """Straight stretches between one to five rounded folds, to either side."""
    count = rng.integers(1, 6)
    places = (np.arange(1, count + 1) + rng.uniform(-0.25, 0.25, count)) / (count + 1)
    widths = rng.uniform(0.06, 0.18, count) / (count + 1)
    angles = rng.choice([-np.pi, np.pi], count) * rng.uniform(0.5, 1, count)
    return expit((GRID[:, None] - places) / widths) @ angles


HEADINGS = {"rolled": spiral_heading, "wavy": wavy_heading, "folded": folded_heading}


def plane_curve(rng):
    """Return the name of a random style, and a plane curve of length 1 in it, tabulated on GRID."""
    style = pick(rng, *HEADINGS)
    heading = HEADINGS[style](rng)
    tangents = np.column_stack([np.cos(heading), np.sin(heading)])
    return style, cumulative_trapezoid(tangents, GRID, axis=0, initial=0)


def fourier_loop(rng):
    """A closed curve of 2 to 8 random harmonics in 3 to 12 columns, tabulated on GRID."""
    harmonics = np.arange(1, rng.integers(2, 9) + 1)
    amplitudes = rng.normal(size=(2, len(harmonics), round(log_uniform(rng, 3, 12))))
    amplitudes /= harmonics[:, None] ** rng.uniform(0, 1.2)
    angles = 2 * np.pi * GRID[:, None] * harmonics
    return "harmonic", np.cos(angles) @ amplitudes[0] + np.sin(angles) @ amplitudes[1]


def torus_knot(rng):
    """A closed curve that winds round a torus of random proportions, tabulated on GRID."""
    laps, coils = pick(rng, (1, rng.integers(3, 13)), (2, pick(rng, 3, 5, 7)), (3, pick(rng, 2, 4)))
    around, through = 2 * np.pi * laps * GRID, 2 * np.pi * coils * GRID
    width, height = rng.uniform(0.2, 0.6, 2)
    radius = 1 + width * np.cos(through)
    columns = radius * np.cos(around), radius * np.sin(around), height * np.sin(through)
    return "coiled", np.column_stack(columns)


def sheet(rng):
    """A generalised cylinder, whose rulings may be oblique to its sides.

    One in four is bent along its rulings too. As a product of two plane curves, in four columns,
    it is still isometric to the plane.
    """
    size = np.array([1, 1 / log_uniform(rng, 1.2, 6)])
    angle = pick(rng, 0, rng.uniform(-0.7, 0.7))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    extent = size @ np.abs(turn)
    styles, tables = zip(*(plane_curve(rng) for _ in range(pick(rng, 1, 1, 1, 2))))
    profiles = [CubicSpline(GRID, table) for table in tables]

    def flat(chart):
        return (chart - 0.5) * size

    def bent(chart):
        along = flat(chart) @ turn
        curved = [
            extent[axis] * profile(along[:, axis] / extent[axis] + 0.5)
            for axis, profile in enumerate(profiles)
        ]
        return np.hstack([*curved, along[:, len(profiles) :]])

    return Manifold(f"{' and '.join(styles)} sheet", 2, flat, bent)


def cone(rng):
    """The rays from the origin through a curve on the unit sphere, short of the apex.

    It opens out into a sector of a ring, whose angle is the length of that curve.
    """
    style, table = plane_curve(rng)
    plane = (table - table.mean(axis=0)) * rng.uniform(0.8, 3.5)
    rays = np.column_stack([plane, np.ones(len(plane))])
    directrix, angle = by_arc_length(rays / np.linalg.norm(rays, axis=1, keepdims=True))
    inner = rng.uniform(0.25, 0.7)

    def radius(chart):
        """The square root makes equal areas of the chart equal on the cone."""
        return np.sqrt(inner**2 + (1 - inner**2) * chart[:, 1:])

    def flat(chart):
        bearing = angle * (chart[:, 0] - 0.5)
        return radius(chart) * np.column_stack([np.sin(bearing), np.cos(bearing)])

    def bent(chart):
        return radius(chart) * directrix(angle * chart[:, 0])

    return Manifold(f"{style} cone", 2, flat, bent)


def curve(rng):
    """A plane curve, or a part of a loop."""
    if rng.random() < 0.5:
        style, table = plane_curve(rng)
    else:
        style, table = pick(rng, fourier_loop, torus_knot)(rng)
        table = table[: int(rng.uniform(0.5, 0.9) * len(table))]
    at, length = by_arc_length(table)
    return Manifold(
        f"{style} curve", 1, lambda chart: length * chart, lambda chart: at(length * chart[:, 0])
    )


def loop(rng):
    """A closed curve in three columns or more, which may be knotted."""
    style, table = pick(rng, fourier_loop, fourier_loop, torus_knot)(rng)
    at, length = by_arc_length(table)

    def flat(chart):
        angle = 2 * np.pi * chart
        return length / (2 * np.pi) * np.hstack([np.cos(angle), np.sin(angle)])

    return Manifold(f"{style} loop", 1, flat, lambda chart: at(length * chart[:, 0]), closed=True)
