"""Save small models, as files and as pickles, with what they answer.

Run it once for each new format version, with the release that writes that version installed. It
uses public names only, so that any release can run it.
"""

import pickle
import sys
import warnings
from dataclasses import asdict, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist, euclidean
from sklearn.neighbors import kneighbors_graph

from lsde import SDE, IncrementalSDE, LandmarkSDE, SDEKernel, datasets

SHEET = datasets.make_s_curve(130, random_state=0)[0]
X, MORE, NEW = SHEET[:30], SHEET[:125], SHEET[125:]
DIRTY = np.vstack([SHEET[:60], [[40.0, 40.0, 40.0]]])


def wide(rows):
    return sparse.hstack([sparse.csr_array(rows), sparse.csr_array((len(rows), 2500))], "csr")


def frame(rows):
    return pd.DataFrame(rows, columns=list("xyz"))


# Each case: an estimator, its batches, and new rows in the form that it takes.
CASES = {
    "exact_robust": (SDE(solver="patch", robust=True), [DIRTY], NEW),
    "exact_frame": (SDE(C=np.inf).set_output(transform="pandas"), [frame(X)], frame(NEW)),
    "exact_sparse": (SDE(metric="cosine", loss="absolute", C=20), [wide(X)], wide(NEW)),
    "exact_table": (SDE(metric="precomputed", solver="scs"), [cdist(X, X)], cdist(NEW, X)),
    "exact_graph": (
        SDE(metric="precomputed"),
        [kneighbors_graph(X, 5, mode="distance")],
        cdist(NEW, X),
    ),
    "exact_callable": (SDE(metric=euclidean), [X], NEW),
    "landmark_refined": (LandmarkSDE(n_landmarks=15, max_anchors=80), [MORE], NEW),
    "landmark_robust": (LandmarkSDE(n_landmarks=15, robust=True), [DIRTY], NEW),
    "landmark_metric": (LandmarkSDE(n_landmarks=12, metric="cityblock", C=100), [X], NEW),
    "landmark_factorized": (
        LandmarkSDE(method="factorized", n_landmarks=6, random_state=np.random.RandomState(1)),
        [X],
        NEW,
    ),
    "stream_grown": (IncrementalSDE(n_landmarks=15), np.split(MORE, [100, 122]), NEW),
    "stream_robust": (IncrementalSDE(n_landmarks=15, robust=True), np.split(DIRTY, [50]), NEW),
    "stream_endless": (
        IncrementalSDE("auto", keep_history=False, max_anchors=50),
        np.split(MORE, [60]),
        NEW,
    ),
    "kernel_exact": (SDEKernel(5), [X], NEW),
    "kernel_landmarks": (SDEKernel(5, n_landmarks=12, mix="sum"), [X], NEW),
}


def answers(model, rows):
    """Everything that a fitted model tells, as a flat dictionary of arrays."""
    found = {"transform": model.transform(rows), "names": model.get_feature_names_out()}
    model = getattr(model, "embedder_", model)
    found |= {"kernel": model.kernel(), "distance": model.distance_to_data(rows)}
    if model.robust:
        found["score"] = model.score_samples(rows)
    if model.metric != "precomputed":
        found["inverse"] = model.inverse_transform(model.embedding_[:3] + 0.01)[:, :3]
    for name in dir(model):
        value = getattr(model, name, None) if name[0] != "_" and name[-1] == "_" else None
        value = asdict(value) if is_dataclass(value) else value
        if isinstance(value, dict):
            found |= {f"{name}.{key}": member for key, member in value.items()}
        elif value is not None:
            found[name] = value
    arrays = {name: np.asarray(value) for name, value in found.items()}
    return {name: a.astype(str) if a.dtype == object else a for name, a in arrays.items()}


def main(folder):
    warnings.simplefilter("ignore", UserWarning)
    folder.mkdir(exist_ok=True)
    for name, (model, batches, rows) in CASES.items():
        for batch in batches:
            getattr(model, "partial_fit", model.fit)(batch)
        if not callable(model.metric):
            model.save(folder / f"{name}.lsde")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        np.savez_compressed(folder / name, **answers(model, rows))
    unfitted = [SDE(3), LandmarkSDE(3), IncrementalSDE(3), SDEKernel(3)]
    model = CASES["landmark_refined"][0]
    results = model.certificate_, model.quality_
    (folder / "loose.pickle").write_bytes(pickle.dumps((results, unfitted)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
