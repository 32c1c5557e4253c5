"""Every mode at its usual size and at ten times that."""

import tracemalloc

import numpy as np
from common import header, main, row, timed
from sklearn.datasets import load_digits

from lsde import SDE, IncrementalSDE, LandmarkSDE, SDEKernel, datasets
from lsde.sdp.choice import choose_solver
from lsde.sdp.problem import Rods
from lsde.sdp.solvers.base import Stopping


def streamed(X):
    model = IncrementalSDE(keep_history=False)
    for batch in np.split(X, len(X) // 1000):
        model.partial_fit(batch)
    return model


MODES = {
    "SDE, k = 4": (SDE(n_neighbors=4).fit, 800),
    "SDE, k = 4, robust": (SDE(n_neighbors=4, robust=True).fit, 800),
    "SDE, k = 4, dense solver": (SDE(n_neighbors=4, solver="dense").fit, 100),
    "SDE, k = 4, low-rank solver, digits": (SDE(n_neighbors=4, solver="lowrank").fit, 170),
    "LandmarkSDE": (LandmarkSDE().fit, 100_000),
    "IncrementalSDE, no history": (streamed, 100_000),
    "SDEKernel on landmarks": (SDEKernel(n_landmarks="auto").fit_transform, 1000),
}


def growth(folder):
    """A Swiss roll in 23 columns, or digits. Memory is the peak allocation beyond the input"""
    header("Mode", "Rows", "Seconds", "MB", "Predicted operations an iteration")
    for name, (fit, usual) in MODES.items():
        for n in (usual, 10 * usual):
            X = datasets.make_swiss_roll(n, n_noise_features=20, random_state=0)[0]
            X = load_digits().data[:n] if "digits" in name else X
            if n == usual:  # loads the compiled code
                fit(X)
            seconds, model = timed(fit, X)
            tracemalloc.start()
            fit(X)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            predicted = ""
            if isinstance(model, SDE):
                points, edges = np.unique(model.edges_, return_inverse=True)
                solver = choose_solver(len(points), edges, model.solver_, Rods(), Stopping(1e-4))
                predicted = f"{solver.operations:.1e}"
            row(name, f"{n:,}", seconds, peak / 1e6, predicted)


if __name__ == "__main__":
    main(__doc__, growth)
