"""Data sets, metrics and plots."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import RendererAgg
from scipy.spatial.distance import cdist, pdist
from support import cloud, every_mode, roll

from lsde import SDE, datasets, plot
from lsde.metrics import edge_distortion, local_distortion, procrustes_error
from lsde.plot.labels import label_texts


@pytest.mark.parametrize(
    "make",
    [
        datasets.make_swiss_roll,
        datasets.make_s_curve,
        datasets.make_serpentine,
        datasets.make_trefoil,
    ],
)
def test_true_coordinates_keep_local_distances(make):
    X, truth = make(3000, n_noise_features=4, noise=0.3, random_state=0)
    assert edge_distortion(X[:, :3], truth) < 0.005
    assert X[:, 3:].std() == pytest.approx(0.3, rel=0.05)


def test_a_hole_is_empty():
    truth = datasets.make_swiss_roll(2000, hole=True, random_state=0)[1]
    assert len(truth) == 2000
    assert np.linalg.norm(truth - truth.mean(axis=0), axis=1).min() > 3.5


def test_metrics_on_known_cases():
    square = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    assert procrustes_error(square, 3 * square[:, ::-1] + 7) == pytest.approx(0, abs=1e-12)
    assert procrustes_error(square, square[:, 0]) == pytest.approx(0.5**0.5)
    assert procrustes_error(square, 0 * square) == 1
    assert edge_distortion(square, 1.1 * square) == pytest.approx(0.1)
    assert edge_distortion(square, 1.1 * square, rescale=True) == pytest.approx(0, abs=1e-12)
    assert edge_distortion(square, square * [1, 0], [[0, 1]]) == 1


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    plt.close("all")


@every_mode
@pytest.mark.parametrize("color", ["strain", "weight"])
def test_the_graph_plot_draws_each_rod_with_its_value(make, color, ax):
    model = make().fit(roll(80))
    [rods] = plot.graph(model, color, ax=ax).collections
    values = model.edge_strain_ if color == "strain" else model.edge_weights_
    strongest = np.abs(values).argmax()
    assert len(rods.get_segments()) == len(values)
    assert rods.get_array()[-1] == values[strongest]
    np.testing.assert_array_equal(
        rods.get_segments()[-1], model.embedding_[model.edges_[strongest]]
    )


def test_embedding_plots(ax):
    model = SDE(1).fit(roll(40))
    assert plot.embedding(model, np.arange(40), ax=ax) is ax
    np.testing.assert_array_equal(ax.collections[0].get_offsets()[:, :1], model.embedding_)
    assert len(plot.embedding(model, ["a", "b"] * 20).get_legend().get_texts()) == 2
    plot.thumbnails(cloud(40, 2), cloud(40, 12).reshape(40, 3, 4), count=5, ax=ax)
    assert pdist([picture.xy for picture in ax.artists]).min() > 1
    with pytest.raises(ValueError, match="one picture for each"):
        plot.thumbnails(model, cloud(40))


def test_spectra_agree_between_a_model_and_its_kernel(ax):
    model = SDE().fit(cloud(40))
    plot.spectra({"model": model, "kernel": model.kernel() + 5}, ax=ax)
    widths = np.reshape([bar.get_width() for bar in ax.patches], (2, -1))
    np.testing.assert_allclose(widths[0], widths[1], atol=1e-8)
    assert widths[0].sum() == pytest.approx(1)


def test_the_convergence_plot_ends_within_tolerance(ax):
    model = SDE().fit(cloud(40))
    gaps = plot.convergence(model, ax=ax).lines[0].get_ydata()
    assert len(gaps) == model.n_iter_
    assert gaps[-1] <= 1e-4 < gaps[0]


def test_the_distortion_plot_colours_each_row_by_its_own(ax):
    model = SDE().fit(X := cloud(60))
    [dots] = plot.distortion(model, X, ax=ax).collections
    np.testing.assert_array_equal(dots.get_offsets(), model.embedding_)
    np.testing.assert_allclose(dots.get_array(), local_distortion(X, model.embedding_))


def test_the_distance_plot_sets_the_map_against_the_data(ax):
    X = cloud(60, 2)
    pairs, neighbours = (c.get_offsets() for c in plot.distances(3 * X, X, ax=ax).collections)
    for true, mapped in (pairs.T, neighbours.T):
        np.testing.assert_allclose(mapped, 3 * true)
    assert neighbours.mean() < pairs.mean() / 2


def test_the_breakdown_plot_draws_medians_over_seeds(ax):
    records = [
        {"estimator": name, "kind": "far", "share": share, "error": np.nan, "f1": share * value}
        for name in "ab"
        for share in (0.2, 0.1)
        for value in (1.0, 2.0, 5.0)
    ]
    lines = plot.breakdown(pd.DataFrame(records), ax=ax).lines
    assert [line.get_label() for line in lines] == ["a", "b"]
    np.testing.assert_allclose(lines[0].get_xydata(), [[0.1, 0.2], [0.2, 0.4]])
    with pytest.raises(ValueError, match="No record has a figure 'error'"):
        plot.breakdown(records, "error")


@pytest.mark.parametrize(
    "labels",
    [
        [f"kind {i % 14}" for i in range(42)],
        np.arange(42).astype(str),
        np.arange(42) > 9,
    ],
)
@pytest.mark.parametrize("style", [{}, {"cmap": "viridis"}, {"cmap": "tab10"}])
def test_each_label_gets_a_colour_and_a_line_of_the_legend(labels, style):
    ax = plot.embedding(Y := np.random.default_rng(0).random((42, 2)), labels, **style)
    legend, dots = ax.get_legend(), ax.collections[0]
    colours = {
        text.get_text(): tuple(handle.get_facecolor()[0])
        for text, handle in zip(legend.get_texts(), legend.legend_handles)
    }
    assert len(set(colours.values())) == len(legend.get_texts()) == len(set(labels))
    assert sum(len(drawn.get_offsets()) for drawn in ax.collections) == 42
    rows = cdist(dots.get_offsets(), Y).argmin(axis=1)
    assert [*map(tuple, dots.get_facecolor())] == [colours[str(labels[row])] for row in rows]
    if style:
        assert next(iter(colours.values())) == plt.get_cmap(style["cmap"])(0)
    plt.close(ax.figure)


@pytest.mark.parametrize(
    "values",
    [
        [1.5, np.nan, 2],
        pd.Series([1.5, None, 2], dtype="Float64"),
        pd.Series(["a", None, "b"], dtype="category"),
        pd.Series([1, None, 2], dtype="Int64"),
        ["None", None, "nan"],
        ["<NA>", pd.NA, "NaT"],
        ["nan", np.nan, "b"],
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
    ],
)
def test_rows_of_missing_colour_are_drawn_in_grey(values):
    ax = plot.embedding(np.eye(3), values)
    ax.figure.canvas.draw()
    colours = np.vstack([c.get_facecolor() for c in ax.collections if len(c.get_offsets())])
    assert not any(np.ma.is_masked(drawn.get_offsets()) for drawn in ax.collections)
    assert colours[:, 3].tolist() == [1, 1, 1]
    assert (colours[:, :3] == 0.75).all(axis=1).sum() == 1
    plt.close(ax.figure)


def test_integers_are_categories_unless_they_are_given_a_scale():
    Y, labels = cloud(28, 2), np.arange(28) % 14 - 2
    legend = plot.embedding(Y, labels).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == [*map(str, range(-2, 12))]
    [drawn] = plot.embedding(Y, labels, cmap="viridis").collections
    np.testing.assert_array_equal(drawn.get_array(), labels)
    plt.close("all")


AWKWARD = ["None", "nan", "_control", "$10-$20", "$$", r"\$5", "", "missing"]


def records_of(name, kind="far", figure="f1"):
    return [{"estimator": name, "kind": kind, "share": 0.1, "error": np.nan, figure: 0.5}]


NAMED_PLOTS = {
    "legend": lambda ax: plot.embedding(cloud(8, 2), AWKWARD, ax=ax),
    "moved legend": lambda ax: plot.embedding(cloud(8, 2), AWKWARD, ax=ax).legend(loc="center"),
    "bytes": lambda ax: plot.embedding(cloud(8, 2), np.array(AWKWARD, "S"), ax=ax),
    "spectra": lambda ax: plot.spectra(dict.fromkeys(AWKWARD, (2, 1)), ax=ax),
    "curves": lambda ax: plot.breakdown([records_of(name)[0] for name in AWKWARD], ax=ax),
    "bars": lambda ax: plot.detectors([records_of(name)[0] for name in AWKWARD], "f1", ax=ax),
}


@pytest.fixture
def written(ax, monkeypatch):
    """Draws the figure, and gives the pieces of plain text in it."""

    def written():
        pieces = []

        def note(self, gc, x, y, text, font, angle, ismath=False, mtext=None):
            pieces.extend([] if ismath else [text.strip()])

        monkeypatch.setattr(RendererAgg, "draw_text", note)
        ax.figure.canvas.draw()
        return pieces

    return written


@pytest.mark.parametrize("name", NAMED_PLOTS)
def test_labels_are_drawn_as_they_are_written(name, ax, written):
    NAMED_PLOTS[name](ax)
    assert set(AWKWARD) - {""} <= set(written())
    assert len(ax.get_legend().get_texts() if ax.get_legend() else ax.get_yticks()) == len(AWKWARD)


def test_kinds_figures_and_names_that_are_no_text_are_drawn_as_written(ax, written):
    records = records_of(7, kind="$$", figure="$ per $")
    plot.breakdown(records, "$ per $", ax=ax)
    assert {"7", "$$", "$ per $"} <= set(written())
    plot.detectors(records, "$ per $", ax=ax.figure.add_subplot())
    assert written().count("$ per $") == 2


def test_labels_that_overlap_are_equally_visible(ax):
    Y, labels = np.random.default_rng(0).random((6000, 2)), np.repeat(["a", "b"], 3000)
    plot.embedding(Y, labels, ax=ax, s=np.full(6000, 60)).get_legend().remove()
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())
    a, b = ((pixels == plt.get_cmap("tab10")(i, bytes=True)).all(axis=2).sum() for i in (0, 1))
    assert a / (a + b) == pytest.approx(0.5, abs=0.05)


def test_sizes_follow_their_rows_among_labels(ax):
    Y = np.column_stack([np.arange(1, 10)] * 2)
    plot.embedding(Y, ["a", None, "missing"] * 3, s=Y[:, 0], ax=ax)
    for dots in ax.collections[:2]:
        np.testing.assert_array_equal(dots.get_sizes(), dots.get_offsets()[:, 0])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "(missing)",
        "a",
        "missing",
    ]


def test_missing_labels_are_found_without_pandas(monkeypatch):
    monkeypatch.delitem(sys.modules, "pandas")
    assert label_texts(["nan", np.nan, "None", None]) == ["nan", None, "None", None]
