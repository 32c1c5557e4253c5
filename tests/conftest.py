import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=15,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of the cases of a test that differ only in their seed, leave all but one to the slow set."""
    seen = set()
    for item in items:
        parameters = dict(item.callspec.params) if hasattr(item, "callspec") else {}
        if parameters.pop("seed", None) is None or item.get_closest_marker("slow"):
            continue
        case = item.function, repr(parameters)
        if case in seen:
            item.add_marker(pytest.mark.slow)
        seen.add(case)


@pytest.fixture(scope="session")
def data_folder():
    """Real data sets are not part of the project; LSDE_DATA names their folder."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("LSDE_DATA", beside))
    if not folder.is_dir():
        pytest.skip("no folder of real data sets")
    return folder


@pytest.fixture(scope="session")
def real(data_folder):
    return lambda name: np.load(data_folder / f"{name}.npz")
