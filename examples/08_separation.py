"""Which separation? Map handwritten digits with five values, each beside its quality."""

import argparse

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from lsde import LandmarkSDE, plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", default="separation.png")
arguments = parser.parse_args()

X, y = load_digits(return_X_y=True)
figure, axes = plt.subplots(1, 5, figsize=(17, 4), layout="constrained")
for ax, separation in zip(axes, (0, 0.25, 0.5, 0.75, 1)):
    model = LandmarkSDE(separation=separation).fit(X)
    quality = model.quality_
    figures = (
        f"recall {quality.recall:.2f}, distortion {quality.distortion:.2f}\n"
        f"density {quality.density:.2f}, global {quality.global_correlation:.2f}"
    )
    plot.embedding(model, y, ax=ax, s=5).set(
        xticks=[], yticks=[], xlabel=figures, title=f"separation={separation}"
    )
    ax.get_legend().remove()
    print(f"separation={separation}:", figures.replace("\n", ", "))
figure.savefig(arguments.output, dpi=70)
print(f"Saved {arguments.output}")
