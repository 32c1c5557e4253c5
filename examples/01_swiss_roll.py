"""Unroll a Swiss roll, print the certificate and save a picture."""

import argparse

import matplotlib.pyplot as plt

from lsde import SDE, datasets, metrics, plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", default="swiss_roll.png")
arguments = parser.parse_args()

X, truth = datasets.make_swiss_roll(1200, n_noise_features=20, hole=True, random_state=0)
model = SDE().fit(X)
print(model.certificate_)
print(f"Error against the true sheet: {metrics.procrustes_error(truth, model.embedding_):.3f}")

figure = plt.figure(figsize=(11, 3.2), layout="constrained")
grid = figure.add_gridspec(1, 2, width_ratios=[1, 2.6])
rolled = figure.add_subplot(grid[0], projection="3d", elev=8, azim=-72)
rolled.scatter(*X[:, :3].T, c=truth[:, 0], s=6)
rolled.set(title="3 of 23 columns", xticks=[], yticks=[], zticks=[])
flat = plot.embedding(model, truth[:, 0], ax=figure.add_subplot(grid[1]), colorbar=False)
flat.set_title(f"Unfolded, and proven within {model.certificate_.gap:.0e} of optimal")
figure.savefig(arguments.output, dpi=90)
print(f"Saved {arguments.output}")
