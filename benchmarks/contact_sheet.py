"""Draw the random shapes that the gauntlet makes from some seeds, each beside its true map."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from gauntlet import RANDOM

ACROSS = 5  # shapes in a line of the sheet


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("seeds", type=int, nargs="+")
    asked = parser.parse_args()
    cases = [(name, seed) for name in RANDOM for seed in asked.seeds]
    lines = -(-len(cases) // ACROSS)
    figure = plt.figure(figsize=(4.4 * ACROSS, 2.4 * lines), layout="constrained")
    for panel, (name, seed) in zip(figure.subfigures(lines, ACROSS).flat, cases):
        shape = RANDOM[name]
        X, truth, *_, description = shape.make.draw(shape.rows, seed)
        dots = {"c": truth[:, 0], "s": 1.5, "linewidths": 0, "cmap": "turbo"}
        solid = X.shape[1] > 2
        rows = panel.add_subplot(1, 2, 1, projection="3d" if solid else None)
        rows.scatter(*X[:, :3].T, **dots)
        if solid:
            rows.view_init(68, -60)  # nearly along the rulings, so that the layers show
        flat = panel.add_subplot(1, 2, 2)
        if truth.shape[1] == 2:
            flat.scatter(*truth.T, **dots)
        else:
            flat.hist(truth, 40)
        for axes in (rows, flat)[: truth.shape[1]]:
            axes.set_aspect("equal")
        for axes in rows, flat:
            axes.set_axis_off()
        panel.suptitle(f"{name}, seed {seed}: " + description.replace("; ", "\n", 1), fontsize=9)
    figure.savefig(asked.picture, dpi=90)


if __name__ == "__main__":
    main()
