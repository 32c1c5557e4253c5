"""Save small models in the current format version. Run once, when that version is new."""

from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

from lsde import SDE, IncrementalSDE, LandmarkSDE, SDEKernel, datasets, storage

X, new = np.split(datasets.make_s_curve(35, random_state=0)[0], [30])
MODELS = {
    "exact": (SDE(solver="patch", robust=True), X, new),
    "table": (SDE(metric="precomputed"), cdist(X, X), cdist(new, X)),
    "graph": (SDE(metric="precomputed"), kneighbors_graph(X, 5, mode="distance"), cdist(new, X)),
    "landmark": (LandmarkSDE(n_landmarks=12, metric="cityblock", C=100), X, new),
    "stream": (IncrementalSDE(robust=True), X, new),
    "kernel": (SDEKernel(5), X, new),
}

folder = Path(__file__).parent / f"version_{storage.FORMAT_VERSION}"
folder.mkdir()
for name, (model, training, rows) in MODELS.items():
    model.fit(training).save(folder / f"{name}.lsde")
    trace = getattr(model, "embedder_", model).kernel().trace()
    np.savez(folder / name, rows=rows, output=model.transform(rows), trace=trace)
