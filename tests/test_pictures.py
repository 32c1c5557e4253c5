"""A map looks right unaided, as a picture and as a page in a browser."""

import shutil

import dask.array as da
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import normalize
from support import cloud

from lsde import IncrementalSDE, plot

Y = cloud(530, 2)


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    plt.close("all")


def legend_colors(ax):
    legend = ax.get_legend()
    pairs = zip(legend.get_texts(), legend.legend_handles)
    return {text.get_text(): tuple(handle.get_facecolor().ravel()[:3]) for text, handle in pairs}


@pytest.mark.parametrize("count", [3, 53, 400])
@pytest.mark.parametrize("layout", ["own", "constrained", None])
def test_a_legend_lies_beside_the_map_and_within_the_figure(count, layout):
    ax = None if layout == "own" else plt.subplots(figsize=(8, 5), layout=layout)[1]
    ax = plot.embedding(Y, [f"gate {i % count}" for i in range(len(Y))], ax=ax)
    ax.figure.canvas.draw()
    legend, frame, page = ax.get_legend().get_window_extent(), ax.bbox, ax.figure.bbox
    assert frame.x1 <= legend.x0 and legend.x1 <= page.x1
    assert page.y0 <= legend.y0 and legend.y1 <= page.y1
    assert frame.width > 0.35 * page.width
    assert len(set(legend_colors(ax).values())) == min(count, 61)


@pytest.mark.parametrize("count", [2, 9, 53])
def test_a_clusterers_noise_alone_is_grey(count):
    colors = legend_colors(plot.embedding(Y, np.arange(len(Y)) % (count + 1) - 1))
    assert [name for name, color in colors.items() if np.ptp(color) < 0.05] == ["-1"]
    assert len(colors) == count + 1


def test_the_outliers_of_a_detector_are_not_grey():
    assert np.ptp(legend_colors(plot.embedding(Y, np.resize([-1, 1], len(Y))))["-1"]) > 0.3


def test_numbers_get_a_colour_bar_that_one_far_value_does_not_flatten():
    ax = plot.embedding(Y, pd.Series(np.append(Y[1:, 0], 1e9), name="delay"))
    bar = ax.collections[0].colorbar
    assert (bar.ax.get_ylabel(), bar.extend, bar.vmax) == (
        "delay",
        "max",
        pytest.approx(Y[1:, 0].max()),
    )
    assert len(plot.embedding(Y, Y[:, 0], colorbar=False).figure.axes) == 1


@pytest.mark.parametrize("far", [[[1e6, 0]], [[-40, 90], [50, 50], [0, -1e3]]])
def test_far_rows_are_marked_at_the_edge_of_a_frame_around_the_rest(far):
    alone, ax = plot.embedding(Y), plot.embedding(np.vstack([Y, far]))
    assert (ax.get_xlim(), ax.get_ylim()) == (alone.get_xlim(), alone.get_ylim())
    marks = ax.lines[0].get_xydata()
    assert all(ax.viewLim.contains(*mark) for mark in marks)
    centre = np.mean([ax.get_xlim(), ax.get_ylim()], axis=1)
    np.testing.assert_allclose(normalize(marks - centre), normalize(far - centre), atol=1e-6)
    assert ax.texts[0].get_text().startswith(f"{len(far)} far row")
    assert not alone.lines and not alone.texts


@pytest.mark.parametrize("shared", [False, True])
def test_panels_of_one_map_have_one_frame_and_a_class_one_colour(shared):
    labels, some = np.arange(len(Y)) % 12, np.arange(len(Y)) % 12 > 4
    axes = plt.subplots(1, 3, sharex=shared, sharey=shared, figsize=(12, 4), layout="constrained")[
        1
    ]
    for ax, color in zip(axes, (labels, Y[:, 0], None)):
        plot.embedding(Y, color, ax=ax)
    axes[0].figure.canvas.draw()
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in axes}) == 1
    for form in (
        labels,
        pd.Series(labels.astype(str), dtype="category").cat.rename_categories("g{}".format),
    ):
        whole, part = plot.embedding(Y, form), plot.embedding(Y[some], form[some])
        assert legend_colors(part).items() < legend_colors(whole).items()


def test_what_the_axes_showed_stays_in_view():
    ax = plot.embedding(Y + 100, ax=plot.embedding(Y))
    assert ax.viewLim.contains(0, 0) and ax.viewLim.contains(100, 100)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_page_of_many_rows_is_a_sample_that_says_so(lazy, monkeypatch):
    monkeypatch.setattr("lsde.plot.page.MOST_DRAWN_ROWS", 200)
    frame = pd.DataFrame({"key": np.arange(len(Y)) + 10**7, "odd": np.arange(len(Y)) % 2 == 1})
    points, frame = (da.from_array(Y, 100), dd.from_pandas(frame, 3)) if lazy else (Y, frame)
    figure = plot.interactive(points, frame["odd"], frame)
    assert figure.layout.title.text == "a sample of 200 of the 530 rows"
    assert sum(len(trace.x) for trace in figure.data) == 200
    for odd, trace in enumerate(figure.data):
        rows = trace.customdata[:, 0].astype(int) - 10**7
        np.testing.assert_array_equal(trace.x, Y[rows, 0])
        assert (rows % 2 == odd).all()


def test_a_page_names_a_streams_rows_by_their_keys_and_refuses_other_lengths():
    model = IncrementalSDE().fit(Y[:30], ids=[f"k{i}" for i in range(30)]).forget("k3")
    assert plot.interactive(model).data[0].customdata[:, 0].tolist() == model.ids_.tolist()
    for wrong in {"color": Y[:30, 0]}, {"hover": pd.DataFrame(Y[:30])}, {"hover": Y[:29]}:
        with pytest.raises(ValueError, match=r"inconsistent|shape"):
            plot.interactive(model, **wrong)


MARKUP = ["<b>bold</b>", "$x^2$ &amp; %{x}", "</script><script>window.ran=1</script>"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Debian's chromium")
def test_a_page_works_in_a_browser_with_no_network_and_shows_text_as_text(tmp_path):
    from playwright.sync_api import sync_playwright

    labels, points = pd.Series(MARKUP * 10, name="<i>kind</i>"), np.mgrid[:5, :6].reshape(2, -1).T
    plot.interactive(points, labels, {MARKUP[1]: labels}).write_html(tmp_path / "page.html")
    with sync_playwright() as playwright:
        options = ["--no-sandbox", "--enable-unsafe-swiftshader"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options)
        page, requests = browser.new_context(offline=True).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (tmp_path / "page.html").as_uri())
        page.wait_for_selector(".legendtext")

        def of_the_plot(expression):
            return page.evaluate(
                f"(p => {expression})(document.querySelector('.plotly-graph-div'))"
            )

        assert page.locator(".legendtext").all_text_contents() == sorted(MARKUP)
        assert page.locator(".legendtitletext").text_content() == "<i>kind</i>"
        pixel = "p._fullLayout.{0}axis.l2p({1}) + p._fullLayout.{0}axis._offset + p.offset{2}"
        x, y = of_the_plot(pixel.format("x", 2, "Left")), of_the_plot(pixel.format("y", 2, "Top"))
        page.mouse.move(x, y, steps=3)
        assert f"{MARKUP[1]}: {MARKUP[2]}" in page.wait_for_selector(".hovertext").text_content()

        page.locator(".legendtoggle").first.click()
        page.wait_for_function("document.querySelector('.plotly-graph-div').data[0].visible")
        assert of_the_plot("p.data[0].visible") == "legendonly"
        width = "p._fullLayout.xaxis.range[1] - p._fullLayout.xaxis.range[0]"
        before = of_the_plot(width)
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + 150, y + 100, steps=3)
        page.mouse.up()
        assert of_the_plot(width) < before / 2
        assert requests == [address] and page.evaluate("window.ran") is None
