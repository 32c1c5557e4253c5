"""Stress majorisation, against optima that are known."""

import numpy as np
import pytest
from scipy.spatial import Delaunay

from lsde.embed.isometric.majorisation import Region, majorise
from lsde.graph.edges import pairs_within, unique_edges
from lsde.sdp.problem import Rods


def pulled_to(rods, lengths):
    """Where one free point ends up on a line, tied by rods to a pin at 10 and pulled outwards."""
    edges, weights = np.array([[0, 1]] * len(lengths)), np.ones(len(lengths))
    region = Region(np.array([[11.1], [10.0]]), 1, edges, np.array(lengths, float), weights, 0.01)
    return majorise(rods, region).item() - 10


def test_a_soft_rod_stretches_by_hookes_law():
    assert pulled_to(Rods(), [1]) == pytest.approx(1, abs=1e-6)
    assert pulled_to(Rods(np.inf, shrink_C=np.inf), [1]) == pytest.approx(1, abs=1e-12)
    for C in 1, 10:  # the pull is from the centre, at the start
        assert pulled_to(Rods().at_most(C), [1]) - 1 == pytest.approx(0.01 * 0.55 / (2 * C))


def test_rods_that_disagree_settle_on_the_mean_the_median_or_the_least():
    assert pulled_to(Rods(), [1, 1, 2.5]) == pytest.approx(1.5, abs=1e-4)
    assert pulled_to(Rods(loss="absolute"), [1, 1, 2.5]) == pytest.approx(1, abs=0.01)
    assert pulled_to(Rods(shrink_C=0), [1, 2, 2]) == pytest.approx(1, abs=3e-3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_shaken_mesh_returns_to_its_shape_in_any_units(seed, unit):
    rng = np.random.default_rng(seed)
    grid = rng.permutation(np.indices((12, 12)).reshape(2, -1).T)
    truth = unit * rng.uniform(grid, grid + 0.5)
    edges = unique_edges(144, pairs_within(Delaunay(truth).simplices))
    lengths = np.linalg.norm(np.subtract(*truth[edges.T]), axis=1)
    start = np.vstack([rng.normal(truth[:134], 0.1 * unit), truth[134:]])
    found = majorise(Rods(), Region(start, 134, edges, lengths, lengths**-2, 0.01))
    np.testing.assert_allclose(found, truth[:134], atol=0.005 * unit)
