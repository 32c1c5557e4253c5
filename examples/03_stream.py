"""Stream rows into a map, and draw the map as it grows."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

from lsde import IncrementalSDE, datasets, plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="?", help="an .npz with rows X in time order, like cmu_mocap86")
parser.add_argument("--output", default="stream.png")
arguments = parser.parse_args()

if arguments.data:
    X = np.load(arguments.data)["X"]
else:
    X, truth = datasets.make_swiss_roll(6000, hole=True, random_state=0)
    X = X[np.argsort(truth[:, 0])]

model = IncrementalSDE()
figure, axes = plt.subplots(2, 3, figsize=(12, 7), layout="constrained")
for ax, stage in zip(axes.flat, np.array_split(X, axes.size)):
    for batch in np.array_split(stage, 5):
        model.partial_fit(batch)
    seen = model.n_samples_seen_
    plot.embedding(model, np.arange(seen), ax=ax, colorbar=False, vmin=0, vmax=len(X), cmap="turbo")
    ax.set_title(f"{seen} rows, {model.n_solves_} whole solves")
    print(f"{seen:6d} rows, {len(model.anchor_indices_):5d} anchors, drift {model.drift_:.3f}")
figure.savefig(arguments.output, dpi=80)
print(f"Saved {arguments.output}")
