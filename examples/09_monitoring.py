"""Watch sensors with a fixed detector beside a moving map, which comes to find a fault normal."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from sklearn.preprocessing import StandardScaler

from lsde import IncrementalSDE, OutlierDetector, plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="?", help="skab.npz, with rows X, faults y and a run for each")
parser.add_argument("--run", type=int, default=5)
parser.add_argument("--output", default="monitoring.png")
arguments = parser.parse_args()

HEALTHY, BATCH = 400, 25
if arguments.data:
    data = np.load(arguments.data)
    X, fault = (data[name][data["run"] == arguments.run] for name in "Xy")
else:
    fault = np.arange(1100) >= 600
    X = np.random.default_rng(0).normal(size=(1100, 8)) + 5 * fault[:, None] * (np.arange(8) < 3)
X = StandardScaler().fit(X[:HEALTHY]).transform(X)

detector, stream, learned = (
    OutlierDetector().fit(X[:HEALTHY]),
    IncrementalSDE().fit(X[:HEALTHY]),
    [],
)
for start in range(HEALTHY, len(X), BATCH):
    learned.extend(-stream.score_samples(batch := X[start : start + BATCH]))  # ask, then learn
    stream.partial_fit(batch)
scores = {"Fixed detector": -detector.score_samples(X[HEALTHY:]), "Stream": np.array(learned)}

figure, (left, right) = plt.subplots(
    1, 2, figsize=(12, 4), layout="constrained", width_ratios=[2, 1]
)
time, faulty = np.arange(HEALTHY, len(X)), fault[HEALTHY:] == 1
for name, values in scores.items():
    left.semilogy(time, values, label=name, linewidth=0.8)
    print(f"{name}: flags {np.mean(values[faulty][-200:] > 1):.0%} of the last 200 faulty rows")
left.axvspan(*time[faulty][[0, -1]], color="0.9", zorder=0, label="fault")
left.axhline(1, color="0.3", linestyle=":")
left.set(xlabel="row", ylabel="outlier score")
left.legend()
plot.embedding(stream, np.where(fault, "fault", "normal"), ax=right, s=5).set_title(
    "The stream's map"
)
figure.savefig(arguments.output, dpi=80)
print(f"Saved {arguments.output}")
