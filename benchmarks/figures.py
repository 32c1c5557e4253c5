"""Draw the figures of docs/mathematics.md, as problem.png, averaging.png and layout.png."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from sklearn.datasets import load_digits

from lsde import SDE, plot, stages


def spiral(angles):
    return angles[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def panels(*titles, height=3.4):
    size = 3.8 * len(titles), height
    _, axes = plt.subplots(1, len(titles), figsize=size, layout="constrained")
    for ax, title in zip(axes, titles):
        ax.set_title(title)
    return axes


def problem():
    """Points along a spiral, whose rods may shrink but not stretch."""
    X = spiral(np.sqrt(np.linspace(3**2, 12**2, 45)))
    model = SDE(n_neighbors=2, constraints="inequality", polish=False, robust=False).fit(X)
    rolled, unfolded, gap = panels("The rods", "The greatest variance", "The proof")
    tension = model.edge_weights_
    for ax, Y in (rolled, X), (unfolded, model.embedding_):
        rods = ax.add_collection(LineCollection(Y[model.edges_], array=tension, cmap="plasma"))
        ax.plot(*Y.T, "k.", markersize=3)
        ax.set_aspect("equal", adjustable="datalim")
        ax.axis("off")
    plt.colorbar(rods, ax=unfolded, label="tension w", location="bottom", shrink=0.7)
    plot.convergence(model, ax=gap)
    plt.savefig("problem.png", dpi=80)


def averaging():
    rng = np.random.default_rng(0)
    angles = np.sqrt(rng.uniform(3**2, 14**2, 2000))
    X = spiral(angles) + 0.6 * rng.normal(size=(2000, 2))
    sample = stages.graph(stages.neighbors(X, n_components=1), n_components=1).sample
    shown = (X, angles), (sample.points.rows, angles[sample.rows])
    for ax, (rows, color) in zip(panels("As measured", "Averaged"), shown):
        plot.embedding(rows, color, ax=ax, colorbar=False, s=4).axis("off")
    plt.savefig("averaging.png", dpi=80)


def layout():
    X, digits = load_digits(return_X_y=True)
    neighbors = stages.neighbors(X)
    unfolding = stages.unfold(stages.graph(neighbors))
    maps = stages.restore(unfolding), stages.layout(neighbors, unfolding)
    for ax, made in zip(panels("The kernel's own map", "The layout"), maps):
        plot.embedding(made.embedding, digits, ax=ax, s=4).axis("off")
        ax.get_legend().remove()
    plt.savefig("layout.png", dpi=80)


if __name__ == "__main__":
    problem()
    averaging()
    layout()
