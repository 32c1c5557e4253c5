"""The one Procrustes analysis agrees with scipy's, and recovers a known transform."""

import numpy as np
import pytest
from scipy.spatial import procrustes
from scipy.stats import ortho_group
from support import cloud

from lsde.metrics import procrustes_error
from lsde.place.procrustes import Similarity


@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("noise", [0, 0.1, 10])
def test_the_error_is_scipys(width, noise):
    truth = cloud(50, width)
    found = 3 * truth[:, ::-1] + 7 + noise * cloud(50, width, seed=1)
    expected = np.sqrt(procrustes(truth, found)[2])
    assert procrustes_error(truth, found) == pytest.approx(expected, abs=1e-12)


def test_a_known_transform_is_recovered_for_other_rows():
    source, turn = cloud(30, 4), ortho_group.rvs(4, random_state=0)
    target = 2.5 * source @ turn - 9
    similarity = Similarity.fit(source[:10], target[:10])
    np.testing.assert_allclose(similarity(source), target)
    assert similarity.scale == pytest.approx(2.5)
