"""Search and solve once, and then try several layouts: the last around an outline of your own."""

import argparse

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from lsde import metrics, stages

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", default="stages.png")
arguments = parser.parse_args()

X, digits = load_digits(return_X_y=True)
neighbors = stages.neighbors(X)
unfolding = stages.unfold(stages.graph(neighbors))
print(f"A {neighbors.geometry.value}, solved on {len(unfolding.rows)} landmarks")

discriminants = LinearDiscriminantAnalysis(n_components=2).fit_transform(X, digits)
maps = {
    "The kernel's own map": stages.restore(unfolding),
    "separation=0": stages.layout(neighbors, unfolding, separation=0),
    "separation=1": stages.layout(neighbors, unfolding, separation=1),
    "Around the discriminants": stages.layout(neighbors, discriminants),
}

figure, axes = plt.subplots(1, len(maps), figsize=(13, 3.4), layout="constrained")
for ax, (name, made) in zip(axes, maps.items()):
    print(f"{name}: recall {metrics.neighbor_recall(X, made.embedding):.2f}")
    ax.scatter(*made.embedding.T, c=digits, cmap="tab10", s=3)
    ax.set(title=name, xticks=[], yticks=[])
figure.savefig(arguments.output, dpi=90)
print(f"Saved {arguments.output}")
