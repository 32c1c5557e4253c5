"""Remember the solutions of a run's problems, since most switches leave them as they are."""

import pickle
import time
from contextlib import contextmanager
from unittest.mock import patch

import joblib

from lsde.solve.plan import Plan

_WORTH_KEEPING = 0.02  # seconds


@contextmanager
def remembered(folder, adding):
    """Yields a list of the seconds that each remembered solution has spared."""
    solve, spared = Plan.solution.func, []

    def solution(plan):
        if plan.solver.name == "flat":  # its answer depends on more than the problem
            return solve(plan)
        key = plan.graph[:3], plan.rods, plan.solver.name, plan.solver.stop
        path, start = folder / joblib.hash(key), time.process_time()
        if path.exists():
            found, seconds = pickle.loads(path.read_bytes())
            spared.append(seconds - (time.process_time() - start))
            return found
        plan.problem  # noqa: B018 (every fit needs it, so its time is not spared)
        start = time.process_time()
        found, seconds = solve(plan), time.process_time() - start
        if adding and seconds > _WORTH_KEEPING:
            (unfinished := path.with_suffix(".part")).write_bytes(pickle.dumps((found, seconds)))
            unfinished.replace(path)
        return found

    folder.mkdir(exist_ok=True)
    with patch.object(Plan.solution, "func", solution):
        yield spared
