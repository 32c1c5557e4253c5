"""From TF-IDF to topics to new documents, on WordNet's definitions (Princeton University)."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier

from lsde import LandmarkSDE, explain, plot

# WordNet's own classes, by their numbers in its files.
CLASSES = {
    "05": "animal",
    "08": "body",
    "13": "food",
    "15": "place",
    "20": "plant",
    "27": "substance",
}
NEW = {
    "robin": "small songbird of Europe with a red breast",
    "stew": "meat and vegetables cooked slowly in a sauce",
    "Lyon": "a city in eastern France on the Rhone river",
    "aorta": "the artery that carries blood from the heart",
    "oak": "a deciduous tree with lobed leaves and hard wood",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "wordnet", nargs="?", type=Path, default="/usr/share/wordnet", help="as Debian's wordnet-base"
)
parser.add_argument("--output", default="text.png")
arguments = parser.parse_args()

lines = (arguments.wordnet / "data.noun").read_text().splitlines()
lines = [line for line in lines if line[0] != " " and line.split()[1] in CLASSES]
words = TfidfVectorizer(stop_words="english", min_df=3)
X = words.fit_transform(line.split("|")[1] for line in lines)
has_words = X.getnnz(axis=1) > 0  # the cosine of an empty document is undefined
X, y = X[has_words], np.array([CLASSES[line.split()[1]] for line in lines])[has_words]

model = LandmarkSDE(metric="cosine").fit(X)  # it never sees the classes
Y = model.embedding_
print(f"{len(Y):,} definitions: recall {model.quality_.recall:.2f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(15, 7), layout="constrained")
box = {"boxstyle": "round", "facecolor": "white", "alpha": 0.85, "linewidth": 0}

# A topic is a patch of the map, named by the words that set it apart.
topics = KMeans(16, random_state=0).fit(Y)
plot.embedding(Y, topics.labels_, ax=left, cmap="tab20", s=2).get_legend().remove()
telling = explain(X, topics.labels_, names=words.get_feature_names_out())
telling = telling[telling["mean"] > telling["others"]]  # a word may also be telling by its absence
for topic, centre in enumerate(topics.cluster_centers_):
    name = "\n".join(telling.loc[topic].index[:2])
    left.text(*centre, name, ha="center", va="center", bbox=box)

plot.embedding(Y, y, ax=right, s=2)
placed = model.transform(words.transform(NEW.values()))
for name, place, label in zip(NEW, placed, KNeighborsClassifier(30).fit(Y, y).predict(placed)):
    print(f"{name} lands among: {label}")
    right.annotate(
        name, place, (15, 15), textcoords="offset points", bbox=box, arrowprops={"arrowstyle": "->"}
    )

left.set(title="Topics", xticks=[], yticks=[])
right.set(title="WordNet's classes, and five new definitions", xticks=[], yticks=[])
figure.savefig(arguments.output, dpi=70)
print(f"Saved {arguments.output}")
