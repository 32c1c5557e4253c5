"""Objects that hold rows but are no arrays."""

from collections import deque
from importlib.metadata import version

import matplotlib.pyplot as plt
import numpy as np
import pytest
from packaging.version import Version
from scipy import sparse
from support import MODES, roll

from lsde import SDE, OutlierDetector, SDEKernel, datasets, metrics, plot, study

X = roll(30)


class Table:
    """Each of its rows is a table again, so numpy never reaches a number."""

    shape = X.shape

    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        if row:
            pytest.fail("It is being walked.")
        return type(self)()


class Annotated(Table):
    obsm = varm = to_memory = None


class OnDisk:
    shape, dtype = X.shape, X.dtype

    def to_memory(self):
        return sparse.csr_matrix(X)


@pytest.fixture(scope="module")
def model():
    return SDE().fit(X)


ENTRIES = {name: lambda rows, _, make=make: make().fit(rows) for name, make in MODES.items()} | {
    "distances": lambda rows, _: SDE(metric="precomputed").fit(rows),
    "kernel": lambda rows, _: SDEKernel().fit_transform(rows),
    "detector": lambda rows, _: OutlierDetector().fit(rows),
    "transform": lambda rows, model: model.transform(rows),
    "inverse": lambda rows, model: model.inverse_transform(rows),
    "measured rows": lambda rows, _: metrics.neighbor_recall(rows, X),
    "measured map": lambda rows, _: metrics.procrustes_error(X, rows),
    "contaminate": lambda rows, _: datasets.contaminate(rows, "uniform", 0.1),
    "sweep": lambda rows, _: study.sweep({"SDE": SDE()}, rows),
    "plot": lambda rows, _: plot.embedding(rows),
    "thumbnails": lambda rows, _: plot.thumbnails(X, rows),
    "spectra": lambda rows, _: plot.spectra({"kernel": rows}, ax=plt.Figure().subplots()),
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_an_annotated_matrix_is_told_what_to_pass(entry, model):
    with pytest.raises(ValueError, match=r"Annotated.*obsm\['X_pca'\]"):
        ENTRIES[entry](Annotated(), model)


@pytest.mark.parametrize(
    "rows",
    [Table(), [Annotated()], [sparse.csr_matrix(X)], {"X": X}, iter(X), "cells.h5ad"],
    ids=lambda rows: type(rows).__name__,
)
def test_other_containers_are_refused_by_name(rows):
    with pytest.raises(ValueError, match=rf"{type(rows).__name__}\b.*sparse matrix or"):
        SDE().fit(rows)


@pytest.mark.parametrize(
    "rows", [OnDisk(), deque(X), memoryview(X)], ids=["disk", "deque", "buffer"]
)
def test_a_container_of_one_matrix_is_read(rows, model):
    np.testing.assert_array_equal(SDE().fit(rows).embedding_, model.embedding_)
    np.testing.assert_array_equal(model.transform(rows), model.transform(X))
    assert metrics.neighbor_recall(rows, rows) == 1


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_the_real_anndata(form, model, tmp_path):
    anndata = pytest.importorskip("anndata")
    with anndata.settings.override(allow_write_nullable_strings=True):
        (cells := anndata.AnnData(form(X))).write_h5ad(tmp_path / "cells.h5ad")
    backed, cells.raw = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r"), cells
    np.testing.assert_array_equal(SDE().fit(backed.X).embedding_, model.embedding_)
    for whole in cells, cells.raw, backed:
        with pytest.raises(ValueError, match="obsm"):
            SDE().fit(whole)


def test_quality_is_written_with_the_cells(model, tmp_path):
    anndata = pytest.importorskip("anndata")
    cells = anndata.AnnData(X, uns={"plain": dict(model.quality_)})
    if Version(version("anndata")) >= Version("0.14"):  # earlier ones write no subclass of dict
        cells.uns["as it is"] = model.quality_
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells.write_h5ad(tmp_path / "cells.h5ad")
    stored = anndata.read_h5ad(tmp_path / "cells.h5ad").uns
    assert dict(stored) == dict.fromkeys(cells.uns, model.quality_)
    assert stored["plain"]["recall"] == model.quality_.recall
