"""Fit a stream's map again with the batch stages, starting from where it was.

There are three kinds of refit, from the cheapest to the dearest. ``Refit.update_layout`` moves the
rows of a layout, ``Refit.solve_again`` also solves the semidefinite programme on landmarks, and
``Refit.refine`` starts afresh, on every row if that is affordable.

Anchors are the rows whose coordinates the map stores, and landmarks are those of them that go into
the solve. The *misfit* of a solve says how far the data is from lying flat in the columns shown.
"""

from dataclasses import dataclass, replace

import numpy as np

from lsde import pipeline, stages
from lsde.data.points import Points
from lsde.data.scaling import errors_in_input_units
from lsde.data.validation import CheckedRows
from lsde.embed.misfit import CLEAR_MISFIT
from lsde.graph.farthest import even_subset
from lsde.graph.geometry import Geometry
from lsde.parameters import Parameters, check_parameters, solve_options_from
from lsde.recipes.kind import recipe_for
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import ANCHORS_PER_LANDMARK
from lsde.sample.layout_rows import SAMPLE_ROWS
from lsde.skeleton.skeleton import FEWEST_LANDMARKS
from lsde.solve.result import SolveResult
from lsde.stream import erasure, layout_rows, warm_start
from lsde.stream.layout_rows import LayoutRows
from lsde.stream.sampling import fair_sample
from lsde.stream.settings import Settings
from lsde.stream.state import Chart, Stream

# The most landmarks that a surface usually gets. A batch fit may take more, but a stream pauses for
# every solve, and this keeps the pauses short.
_MAX_SURFACE_LANDMARKS = 250
# The most anchors that each of those can stand for. A larger surface needs more landmarks to follow
# its folds, and gets as many as a batch fit would.
_MAX_ANCHORS_PER_LANDMARK = 12
# A young cloud is solved often, and only for its overall shape. So it gets fewer landmarks: one for
# so many anchors.
_CLOUD_ANCHORS_PER_LANDMARK = 8
# The fewest landmarks that a cloud gets. Fewer would be quicker, and give a rougher shape.
_MIN_CLOUD_LANDMARKS = 50

# The most arithmetic operations that ``refine`` spends on an exact solve: about a minute's worth.
_MAX_EXACT_OPERATIONS = 2.5e12


@dataclass(frozen=True)
class Refit:
    """One fit of a stream's rows. Each public method returns the stream with its new map."""

    stream: Stream  # with the rows to fit
    # The state before the change, or None if it had no map. That map may still have rows that
    # ``stream`` has lost, so it places their replacements well.
    before: Stream | None
    settings: Settings
    novel_numbers: Array  # the arrival numbers of some rows that were found in a novel region

    def update_layout(self) -> Stream:
        """Take the rows that came since the last refit into the layout, without a solve."""
        inliers = self._inliers()
        if self._is_young:
            return self._fit_afresh(inliers)
        # A novel region may have columns that the earlier rows lack, and that were filled wrongly.
        rebuild = len(self.novel_numbers) > 0 and self.stream.points().fills_gaps
        chart = self._continue_layout(self._layout_rows(inliers, rebuild))
        if chart is None:
            return self._fit_afresh(inliers)
        chart = replace(chart, solve=self.stream.chart.solve)
        return self._adopt_chart(chart, has_new_solve=False)

    def solve_again(self) -> Stream:
        """Solve on landmarks. Then draw the rows at true scale if they lie flat, or lay them out.

        This also makes a stream's first map.
        """
        inliers = self._inliers()
        if self._is_young:
            return self._fit_afresh(inliers)
        assert self.before is not None
        parameters = self._parameters(self._n_landmarks(self.before.chart))
        rows = None
        if self.before.chart.is_a_cloud:  # its layout needs the same neighbours as its solve
            rows = self._layout_rows(inliers, rebuild=True)
            numbers = rows.numbers
            neighbors = rows.as_first_stage(self.stream)
        else:
            numbers = inliers
            neighbors = self._neighbors_stage(inliers, parameters)
        unfolding = pipeline.run_stage(
            stages.unfold, parameters, _graph_stage(neighbors, parameters)
        )

        true_scale_map = pipeline.try_true_scale(unfolding, parameters)
        if true_scale_map is not None:
            stream = self._adopt_map(true_scale_map, unfolding, numbers)
            # A map that clearly fits is right, however far it lies from the last. Data that only
            # just lies flat becomes a layout if its map at true scale would jump.
            may_jump = not self.settings.may_lay_out or unfolding.misfit <= CLEAR_MISFIT
            if may_jump or warm_start.holds_still(stream, self.before):
                return stream

        chart = self._continue_layout(rows or self._layout_rows(inliers, rebuild=True))
        if chart is None:
            return self._fit_afresh(inliers)
        chart = replace(
            chart,
            solve=self._renumber_solve(unfolding.solve, numbers),
            misfit=unfolding.misfit,
            is_a_cloud=_is_a_cloud(unfolding),
        )
        return self._adopt_chart(chart, has_new_solve=True)

    def refine(self) -> Stream:
        """Fit all the kept rows afresh: exactly if that is affordable, and else by landmarks."""
        numbers = self._inliers() if self.settings.keep_history else self.stream.kept
        if len(numbers) <= SAMPLE_ROWS:
            parameters = {**self._parameters("auto"), "exact": True, "max_anchors": "auto"}
            neighbors = self._neighbors_stage(numbers, parameters)
            graph = _graph_stage(neighbors, parameters)
            solver_options = solve_options_from(check_parameters(parameters), False)
            skeleton = recipe_for(graph.sample).skeleton(graph, None, solver_options)
            if skeleton.plan.solver.effort <= _MAX_EXACT_OPERATIONS:
                return self._finish_fit(neighbors, graph, numbers, parameters)
        return self._fit_afresh(numbers, "auto")

    @property
    def _is_young(self) -> bool:
        """Whether there is no last map, or it is too small to go on from."""
        return self.before is None or len(self.before.chart.numbers) < warm_start.MIN_ANCHORS

    def _inliers(self) -> Array:
        """Return the arrival numbers of the stored rows that may shape the map."""
        stream = self.stream
        numbers = stream.store.numbers
        if not stream.stored_settings.robust:
            return numbers
        unscreened = numbers
        # The anchors passed at the last refit, and stay inliers until the scores are recalibrated.
        is_recalibrated = stream.counters.seen_at_calibration > stream.counters.seen_at_refit
        if stream.last_chart is not None and not is_recalibrated:
            unscreened = np.setdiff1d(numbers, stream.chart.numbers)
        outliers = unscreened[stream.scores(unscreened) > 1]
        return np.setdiff1d(numbers, outliers)

    def _layout_rows(self, inliers: Array, rebuild: bool) -> LayoutRows:
        """Choose the rows of a layout from these inliers, and find their neighbours."""
        assert self.before is not None
        numbers = layout_rows.choose_rows(inliers, self.novel_numbers, self.before, self.settings)
        return layout_rows.find_neighbors(self.stream, numbers, self.settings, rebuild)

    def _continue_layout(self, rows: LayoutRows) -> Chart | None:
        """Lay these rows out from the last map, or return None if that gives too poor a start."""
        assert self.before is not None
        has_novel_region = len(self.novel_numbers) > 0
        return warm_start.continue_layout(
            rows, self.stream, self.before, self.settings, has_novel_region
        )

    def _n_landmarks(self, last_chart: Chart) -> int | str:
        """Return ``n_landmarks`` for a solve: the user's, or one that suits the last map's size."""
        if self.settings.n_landmarks:
            return self.settings.n_landmarks
        n_anchors = len(last_chart.numbers)
        if last_chart.is_a_cloud:
            wanted = n_anchors // _CLOUD_ANCHORS_PER_LANDMARK
            count = np.clip(wanted, _MIN_CLOUD_LANDMARKS, FEWEST_LANDMARKS)
        elif n_anchors <= _MAX_ANCHORS_PER_LANDMARK * _MAX_SURFACE_LANDMARKS:
            wanted = n_anchors // ANCHORS_PER_LANDMARK
            count = np.clip(wanted, FEWEST_LANDMARKS, _MAX_SURFACE_LANDMARKS)
        else:
            return "auto"
        return min(int(count), self.settings.max_anchors // ANCHORS_PER_LANDMARK)

    def _parameters(self, n_landmarks: int | str) -> Parameters:
        """Return the parameters for the stages. The stream has removed any outliers already."""
        settings = self.settings
        given = settings.parameters
        return {
            **given,
            "n_components": self.stream.width or given["n_components"],
            "n_landmarks": n_landmarks,
            "max_anchors": settings.max_anchors if settings.caps_true_scale_maps else "auto",
            "robust": "auto" if settings.stored_settings.robust else given["robust"],
            "contamination": "auto",
            "_erasable": True,
        }

    def _neighbors_stage(self, numbers: Array, parameters: Parameters) -> stages.Neighborhoods:
        """Run ``stages.neighbors`` on the stored rows with these arrival numbers.

        It is not given ``max_anchors``, with which it would also cap a layout of the whole history.
        """
        rows = CheckedRows(self.stream.rows_of(numbers))
        with errors_in_input_units(self.stream.scaling):
            return pipeline.run_stage(stages.neighbors, {**parameters, "max_anchors": "auto"}, rows)

    def _fit_afresh(self, numbers: Array, n_landmarks: str | None = None) -> Stream:
        """Run the whole batch fit on these rows, by default with the user's ``n_landmarks``."""
        parameters = self._parameters(n_landmarks or self.settings.parameters["n_landmarks"])
        neighbors = self._neighbors_stage(numbers, parameters)
        graph = _graph_stage(neighbors, parameters)
        return self._finish_fit(neighbors, graph, numbers, parameters)

    def _finish_fit(
        self,
        neighbors: stages.Neighborhoods,
        graph: stages.AnchorGraph,
        numbers: Array,
        parameters: Parameters,
    ) -> Stream:
        """Run the stages that follow the graph of the rows with these numbers, and take the map."""
        unfolding = pipeline.run_stage(stages.unfold, parameters, graph)
        batch_map = pipeline.restore_or_lay_out(neighbors, unfolding, parameters)
        return self._adopt_map(batch_map, unfolding, numbers)

    def _adopt_map(
        self, batch_map: stages.Map, unfolding: stages.Unfolding, numbers: Array
    ) -> Stream:
        """Take the map that the stages made of the rows with these numbers, aligned to the last."""
        fitted = batch_map.fitted
        anchor_numbers = numbers[fitted.rows]
        anchor_points = fitted.extension.points
        Y = fitted.shown.copy()
        n_aligned = 0
        if self.before is not None:
            Y, n_aligned = warm_start.align_to_last_map(Y, anchor_numbers, self.stream, self.before)
        if not fitted.laid_out:
            n_frame_points = n_aligned or len(fitted.solve.rows)
            Y = erasure.blur_frame(Y, n_frame_points, secret=anchor_points.rows)
        chart = Chart(
            numbers=anchor_numbers,
            coordinates=Y,
            solve=self._renumber_solve(fitted.solve, numbers),
            misfit=fitted.misfit,
            laid_out=fitted.laid_out,
            is_a_cloud=_is_a_cloud(unfolding),
        )
        if fitted.laid_out:
            chart = chart.with_neighborhoods(batch_map.sample)
        chart = self._cap_anchors(chart, anchor_points)
        return self._adopt_chart(chart, has_new_solve=True)

    def _cap_anchors(self, chart: Chart, anchor_points: Points) -> Chart:
        """Drop any anchors beyond the cap. A sheet keeps evenly spread ones, others a sample."""
        settings = self.settings
        is_capped = not settings.keep_history if chart.laid_out else settings.caps_true_scale_maps
        if not is_capped or len(chart.numbers) <= settings.max_anchors:
            return chart
        if chart.laid_out or chart.is_a_cloud:
            staying = fair_sample(chart.numbers, settings.max_anchors)
        else:
            staying = chart.numbers[even_subset(anchor_points, settings.max_anchors)]
        return erasure.keep_anchors(chart, np.isin(chart.numbers, staying))

    def _renumber_solve(self, solve: SolveResult, numbers: Array) -> SolveResult:
        """Turn a solve's positions in ``numbers`` into those arrival numbers.

        If the stream left rows out of the fit, narrow the certificate's scope so as not to claim
        them.
        """
        solve = replace(solve, rows=numbers[solve.rows], rejected=numbers[solve.rejected])
        stream = self.stream
        holds_all_rows = self.settings.keep_history or stream.store.n_rows == stream.counters.seen
        fitted_all_rows = holds_all_rows and len(numbers) == stream.store.n_rows
        if fitted_all_rows or solve.solution.certificate.scope == "landmarks":
            return solve
        are_inliers = self.settings.keep_history and stream.stored_settings.robust
        return solve.with_scope("inliers" if are_inliers else "landmarks")

    def _adopt_chart(self, chart: Chart, has_new_solve: bool) -> Stream:
        """Return the stream with this chart, and without what it derived from the last."""
        stream = self.stream
        counters = stream.counters.after_refit(len(chart.numbers), has_new_solve)
        cache = {name: value for name, value in stream.cache.items() if name == "calibration"}
        width = chart.coordinates.shape[1]
        return replace(stream, width=width, last_chart=chart, counters=counters, cache=cache)


def _graph_stage(neighbors: stages.Neighborhoods, parameters: Parameters) -> stages.AnchorGraph:
    """Run ``stages.graph``. A cloud's rows are all anchors there, and are capped afterwards."""
    if neighbors.geometry is Geometry.CLOUD:
        parameters = {**parameters, "max_anchors": "auto"}
    return pipeline.run_stage(stages.graph, parameters, neighbors)


def _is_a_cloud(unfolding: stages.Unfolding) -> bool:
    return unfolding.graph.sample.geometry is Geometry.CLOUD
