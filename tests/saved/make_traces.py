"""Save streams in which a release left rows that should be gone, or traces of them.

Run it with the folder to write, once with lsde 0.3 installed and once with 0.4.0.
"""

import sys
import warnings
from pathlib import Path

import numpy as np

import lsde

CLOUD = np.random.default_rng(0).normal(size=(600, 5))
PLANE = CLOUD[:60, :2] * [2, 1]
SHEET = lsde.datasets.make_s_curve(200, random_state=0)[0]
GAPPY = SHEET @ np.random.default_rng(0).normal(size=(3, 6))
GAPPY[100::9, 1:] = np.nan  # too vague to place
ERASED = 7


def stream(**parameters):
    return lsde.IncrementalSDE(n_landmarks=12, **parameters)


def of_0_3():
    for name, options in ("gaps", {}), ("gaps_no_history", {"keep_history": False}):
        model = stream(metric="nan_euclidean", **options)
        yield name, model.partial_fit(GAPPY[:100]).partial_fit(GAPPY[100:])
    yield "window", stream(window=150).partial_fit(SHEET[:150]).partial_fit(SHEET[150:160])


def of_0_4():
    yield "cloud", lsde.IncrementalSDE(n_landmarks=20).fit(CLOUD).forget([ERASED])
    yield "plane", lsde.IncrementalSDE().fit(PLANE).forget([ERASED])
    yield "narrowed", stream().fit(SHEET[:160]).set_params(window=150)
    yield "cosine", stream(metric="cosine").fit(CLOUD[:40])


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    (folder := Path(sys.argv[1])).mkdir(exist_ok=True)
    for name, model in of_0_3() if lsde.__version__.startswith("0.3") else of_0_4():
        model.save(folder / f"{name}.lsde")
        np.save(folder / f"{name}.npy", model.embedding_)
