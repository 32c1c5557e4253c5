"""Map cells from an AnnData object, and draw them with scanpy. Needs `pip install scanpy`."""

import argparse

import matplotlib.pyplot as plt
import scanpy as sc

from lsde import LandmarkSDE

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", default="cells.png")
arguments = parser.parse_args()

cells = sc.datasets.pbmc68k_reduced()  # 700 blood cells from 10x Genomics, shipped with scanpy

from_rows = LandmarkSDE().fit(cells.obsm["X_pca"])
cells.obsm["X_lsde"] = from_rows.embedding_

# The stored graph serves too, which matters if it was corrected for batches.
from_graph = LandmarkSDE(metric="precomputed").fit(cells.obsp["distances"])
cells.obsm["X_lsde_graph"] = from_graph.embedding_

for source, model in {"principal components": from_rows, "stored graph": from_graph}.items():
    quality = model.quality_
    print(f"From the {source}: recall {quality.recall:.2f}, density {quality.density:.2f}")

figure, axes = plt.subplots(1, 3, figsize=(15, 4), layout="constrained")
for ax, basis in zip(axes, ("umap", "lsde", "lsde_graph")):
    legend = "right margin" if ax is axes[-1] else None
    sc.pl.embedding(
        cells, basis, color="bulk_labels", title=basis, legend_loc=legend, ax=ax, show=False
    )
figure.savefig(arguments.output, dpi=80)
print(f"Saved {arguments.output}")
