"""Can a free-energy surface be read from a map of a trajectory?

The free energy is minus the log of the density, so the map must keep density. Here walkers diffuse
among three wells in a plane, and are seen only through 30 nonlinear, noisy features.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import cKDTree
from sklearn.decomposition import PCA

from lsde import LandmarkSDE, plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--frames", type=int, default=8000)
parser.add_argument("--output", default="free_energy.png")
arguments = parser.parse_args()

WELLS, DEPTHS = np.array([[-2.2, 0], [2.2, 0], [0, 2.8]]), np.array([5, 3.5, 2.5])
WALKERS, STEP, STRIDE = 200, 0.01, 100
rng = np.random.default_rng(0)


def energy_and_force(x):
    """In units of kT."""
    offsets, squared = x[:, None] - WELLS, (x**2).sum(axis=1)
    wells = DEPTHS * np.exp(-(offsets**2).sum(axis=2) / 2)
    force = -0.04 * squared[:, None] * x - (wells[:, :, None] * offsets).sum(axis=1)
    return 0.01 * squared**2 - wells.sum(axis=1), force


def free_energy(Y):
    """The density at a row falls as the square of the distance to its 40th neighbour."""
    found = 2 * np.log(cKDTree(Y).query(Y, [41])[0][:, 0])
    return found - found.min()


x, frames = rng.normal(0, 2, (WALKERS, 2)), []
for step in range(STRIDE * (arguments.frames // WALKERS + 50)):
    x = x + STEP * energy_and_force(x)[1] + np.sqrt(2 * STEP) * rng.normal(size=x.shape)
    if step % STRIDE == 0:
        frames.append(x)
states = np.vstack(frames[50:])
X = np.sin(states @ rng.normal(0, 0.8, (2, 30)) + rng.uniform(0, 2 * np.pi, 30))
X += rng.normal(0, 0.02, X.shape)

model, energy = LandmarkSDE().fit(X), energy_and_force(states)[0]
maps = {"True coordinates": states, "lsde": model.embedding_, "PCA": PCA(2).fit_transform(X)}
figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
for ax, (name, Y) in zip(axes, maps.items()):
    found = free_energy(Y)
    error = np.std(found - energy)
    print(f"{name}: free energy off by {error:.2f} kT")
    plot.embedding(Y, found, ax=ax, colorbar=False, vmin=0, vmax=5)
    ax.set_title(f"{name}: off by {error:.2f} kT")
figure.colorbar(axes[0].collections[0], ax=axes, label="free energy / kT")
figure.savefig(arguments.output, dpi=80)
print(f"At true scale: {not model.laid_out_}\nSaved {arguments.output}")
