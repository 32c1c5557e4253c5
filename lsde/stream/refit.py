"""Fit a stream's map again with the batch stages, starting from where it was."""

from dataclasses import dataclass, replace

import numpy as np

from lsde import pipeline, stages
from lsde.data.validation import CheckedRows
from lsde.embed.misfit import FITS
from lsde.graph.farthest import thin
from lsde.graph.geometry import Geometry
from lsde.parameters import Parameters, checked, solving_of
from lsde.recipes.kind import recipe_for
from lsde.runtime.arrays import Array
from lsde.sample.layout_limit import SAMPLE_ROWS
from lsde.skeleton.skeleton import FEWEST_LANDMARKS
from lsde.solve.solve import Solve
from lsde.stream import layout_rows, warm_start
from lsde.stream.erasure import anchored_on, with_frame_blurred
from lsde.stream.layout_rows import LayoutRows
from lsde.stream.sampling import fair_sample
from lsde.stream.settings import Settings
from lsde.stream.state import Chart, Stream, with_search_of

_SURFACE_LANDMARKS, _ANCHORS_EACH = 250, 12  # and the most anchors that each can stand for
_YOUNG_CLOUD_LANDMARKS = 50
_CLEAR_SHEET = FITS / 2  # a misfit so low that the map at true scale is right, wherever it lies
_EXACT_EFFORT = 2.5e12  # operations that ``refine`` will spend on an exact solve


@dataclass(frozen=True)
class Refit:
    """A fit of the rows of ``stream``, which goes on from the map of the state ``before``.

    That map may still have rows that ``stream`` has lost, so it places their replacements well.
    """

    stream: Stream
    before: Stream | None
    settings: Settings
    novel: Array  # the numbers of some rows that were found on new ground

    def settled(self) -> Stream:
        """Take the waiting rows into a layout, without a solve."""
        inliers = self._inliers()
        if self._is_young:
            return self._afresh(inliers)
        # New ground may be columns that the earlier rows lack, and that were filled in wrongly.
        anew = len(self.novel) > 0 and self.stream.points().fills_gaps
        chart = self._warm(self._layout_rows(inliers, anew))
        if chart is None:
            return self._afresh(inliers)
        return self._with_chart(replace(chart, solve=self.stream.chart.solve), solved=False)

    def solved(self) -> Stream:
        """Solve the landmarks again, to tell whether the rows lie flat or stay laid out."""
        inliers, rows = self._inliers(), None
        if self._is_young:
            return self._afresh(inliers)
        assert self.before is not None
        parameters = self._parameters(self._n_landmarks(self.before.chart))
        if self.before.chart.is_a_cloud:  # its layout needs the same neighbours
            rows = self._layout_rows(inliers, anew=True)
            numbers, neighbors = rows.numbers, rows.as_first_stage(self.stream)
        else:
            numbers, neighbors = inliers, self._neighbors(inliers, parameters)
        unfolding = pipeline.run(stages.unfold, parameters, _graph(neighbors, parameters))
        if restored := pipeline.at_true_scale(unfolding, parameters):
            stream = self._with_map(restored, unfolding, numbers)
            is_right = unfolding.misfit <= _CLEAR_SHEET if self.settings.may_lay_out else True
            if is_right or warm_start.holds_still(stream, self.before):
                return stream
        chart = self._warm(rows or self._layout_rows(inliers, anew=True))
        if chart is None:
            return self._afresh(inliers)
        solve = self._by_arrival(unfolding.solve, numbers)
        chart = replace(
            chart, solve=solve, misfit=unfolding.misfit, is_a_cloud=_is_a_cloud(unfolding)
        )
        return self._with_chart(chart, solved=True)

    def refined(self) -> Stream:
        """Fit all the kept rows afresh: exactly if that is affordable, and else by landmarks."""
        numbers = self._inliers() if self.settings.keep_history else self.stream.kept
        if len(numbers) <= SAMPLE_ROWS:
            parameters = {**self._parameters("auto"), "exact": True, "max_anchors": "auto"}
            neighbors = self._neighbors(numbers, parameters)
            graph, solving = _graph(neighbors, parameters), solving_of(checked(parameters), False)
            skeleton = recipe_for(graph.sample).skeleton(graph, None, solving)
            if skeleton.plan.solver.effort <= _EXACT_EFFORT:
                return self._mapped(neighbors, graph, numbers, parameters)
        return self._afresh(numbers, "auto")

    @property
    def _is_young(self) -> bool:
        return self.before is None or len(self.before.chart.numbers) < warm_start.YOUNG

    def _inliers(self) -> Array:
        """Return the stored rows that may shape the map. Under one screen, anchors stay inliers."""
        stream, numbers = self.stream, self.stream.store.numbers
        if not stream.measuring.robust:
            return numbers
        doubted = numbers
        if stream.last_chart is not None and stream.counters.calibrated <= stream.counters.mapped:
            doubted = np.setdiff1d(numbers, stream.chart.numbers)
        return np.setdiff1d(numbers, doubted[stream.scores(doubted) > 1])

    def _layout_rows(self, inliers: Array, anew: bool) -> LayoutRows:
        assert self.before is not None
        numbers = layout_rows.members(inliers, self.novel, self.before, self.settings)
        return layout_rows.with_neighbors(self.stream, numbers, self.settings, anew)

    def _warm(self, rows: LayoutRows) -> Chart | None:
        assert self.before is not None
        return warm_start.settled(
            rows, self.stream, self.before, self.settings, len(self.novel) > 0
        )

    def _n_landmarks(self, last: Chart) -> int | str:
        """Take fewer landmarks than a batch fit, for short pauses, unless a surface is large."""
        if self.settings.n_landmarks:
            return self.settings.n_landmarks
        if not last.is_a_cloud and len(last.numbers) > _ANCHORS_EACH * _SURFACE_LANDMARKS:
            return "auto"
        if last.is_a_cloud:
            usual = int(np.clip(len(last.numbers) // 8, _YOUNG_CLOUD_LANDMARKS, FEWEST_LANDMARKS))
        else:
            usual = int(np.clip(len(last.numbers) // 4, FEWEST_LANDMARKS, _SURFACE_LANDMARKS))
        return min(usual, self.settings.anchors // 4)  # more would raise the cap on the anchors

    def _parameters(self, n_landmarks: int | str) -> Parameters:
        """Return the parameters for the stages. The stream has screened the rows already."""
        settings, given = self.settings, self.settings.parameters
        return {
            **given,
            "n_components": self.stream.width or given["n_components"],
            "n_landmarks": n_landmarks,
            "max_anchors": settings.anchors if settings.caps_anchors else "auto",
            "robust": "auto" if settings.measuring.robust else given["robust"],
            "contamination": "auto",
            "_erasable": True,
        }

    def _neighbors(self, numbers: Array, parameters: Parameters) -> stages.Neighborhoods:
        """Run the first stage, in which ``max_anchors`` would cap a layout of the history too."""
        rows = CheckedRows(self.stream.rows_of(numbers))
        return pipeline.run(stages.neighbors, {**parameters, "max_anchors": "auto"}, rows)

    def _afresh(self, numbers: Array, n_landmarks: str | None = None) -> Stream:
        """Run the whole batch fit on these rows."""
        parameters = self._parameters(n_landmarks or self.settings.parameters["n_landmarks"])
        neighbors = self._neighbors(numbers, parameters)
        return self._mapped(neighbors, _graph(neighbors, parameters), numbers, parameters)

    def _mapped(
        self,
        neighbors: stages.Neighborhoods,
        graph: stages.AnchorGraph,
        numbers: Array,
        parameters: Parameters,
    ) -> Stream:
        unfolding = pipeline.run(stages.unfold, parameters, graph)
        return self._with_map(pipeline.mapped(neighbors, unfolding, parameters), unfolding, numbers)

    def _with_map(self, made: stages.Map, unfolding: stages.Unfolding, numbers: Array) -> Stream:
        """Take the map that the stages made of the rows with these numbers."""
        fitted, settings = made.fitted, self.settings
        anchors, Y, common = numbers[fitted.rows], fitted.shown.copy(), 0
        if self.before is not None:
            Y, common = warm_start.turned(Y, anchors, self.stream, self.before)
        points, is_a_cloud = fitted.extension.points, _is_a_cloud(unfolding)
        if not fitted.laid_out:
            Y = with_frame_blurred(Y, common or len(fitted.solve.rows), secret=points.rows)
        solve = self._by_arrival(fitted.solve, numbers)
        chart = Chart(anchors, Y, solve, fitted.misfit, fitted.laid_out, is_a_cloud)
        if fitted.laid_out:
            chart = with_search_of(made.sample, chart)
        is_capped = not settings.keep_history if fitted.laid_out else settings.caps_anchors
        if is_capped and len(anchors) > settings.anchors:
            if fitted.laid_out or is_a_cloud:
                kept = fair_sample(anchors, settings.anchors)
            else:
                kept = anchors[thin(points, settings.anchors)]
            chart = anchored_on(chart, np.isin(anchors, kept))
        return self._with_chart(chart, solved=True)

    def _by_arrival(self, solve: Solve, numbers: Array) -> Solve:
        """Renumber a solve of these rows, whose certificate must claim none that were left out."""
        solve = replace(solve, rows=numbers[solve.rows], rejected=numbers[solve.rejected])
        stream, scope = self.stream, solve.solution.certificate.scope
        holds_all = self.settings.keep_history or stream.store.n_rows == stream.counters.seen
        if scope == "landmarks" or (holds_all and len(numbers) == stream.store.n_rows):
            return solve
        are_inliers = self.settings.keep_history and stream.measuring.robust
        return solve.covering("inliers" if are_inliers else "landmarks")

    def _with_chart(self, chart: Chart, solved: bool) -> Stream:
        stream, counters = self.stream, self.stream.counters
        counters = replace(counters, mapped=counters.seen, work=counters.work + len(chart.numbers))
        if solved:
            counters = replace(counters, solved=counters.seen, solves=counters.solves + 1)
        cache = {name: value for name, value in stream.cache.items() if name == "calibration"}
        width = chart.coordinates.shape[1]
        return replace(stream, width=width, last_chart=chart, counters=counters, cache=cache)


def _graph(neighbors: stages.Neighborhoods, parameters: Parameters) -> stages.AnchorGraph:
    """Run the second stage. A cloud's rows are all anchors there, and are capped afterwards."""
    if neighbors.geometry is Geometry.CLOUD:
        parameters = {**parameters, "max_anchors": "auto"}
    return pipeline.run(stages.graph, parameters, neighbors)


def _is_a_cloud(unfolding: stages.Unfolding) -> bool:
    return unfolding.graph.sample.geometry is Geometry.CLOUD
