"""Map an AnnData object's cells from its stored neighbours. Needs `pip install scanpy`."""

import argparse

import matplotlib.pyplot as plt
import scanpy as sc

from lsde import LandmarkSDE

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", default="cells.png")
arguments = parser.parse_args()

cells = sc.datasets.pbmc68k_reduced()  # 700 blood cells from 10x Genomics, shipped with scanpy
rows, graph = cells.obsm["X_pca"], cells.obsp["distances"]

# The stored graph shapes the map, which matters if it was corrected for batches. The rows are kept
# so that transform can place new cells.
model = LandmarkSDE().fit(rows, neighbors=graph)
cells.obsm["X_lsde"], cells.uns["lsde"] = model.embedding_, dict(model.quality_)

# Readers who know the UMAP keep their bearings on a map that starts from it.
familiar = LandmarkSDE(init=cells.obsm["X_umap"]).fit(rows, neighbors=graph)
cells.obsm["X_lsde_from_umap"] = familiar.embedding_

cells.write_h5ad("cells.h5ad")
quality = sc.read_h5ad("cells.h5ad").uns["lsde"]
print(f"Saved cells.h5ad with recall {quality['recall']:.2f} and density {quality['density']:.2f}")

figure, axes = plt.subplots(1, 3, figsize=(15, 4), layout="constrained")
for ax, basis in zip(axes, ("umap", "lsde_from_umap", "lsde")):
    legend = "right margin" if ax is axes[-1] else None
    sc.pl.embedding(
        cells, basis, color="bulk_labels", title=basis, legend_loc=legend, ax=ax, show=False
    )
figure.savefig(arguments.output, dpi=80)
print(f"Saved {arguments.output}")
