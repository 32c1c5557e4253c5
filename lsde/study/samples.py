"""The data of a study's runs: drawn, spoiled, and split into rows to fit and rows to hold out.

To *spoil* data is to add outliers, noise or wrong distances to it. The *truth* is the true
coordinates of the clean rows, if those are known.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lsde.data.conversion import check_block
from lsde.outliers.contamination import NOISES, contaminate
from lsde.outliers.corruption import corrupt_distances
from lsde.runtime.arrays import Array, Rows, dense

# Each step draws from its own random stream of a run's seed. If one shared the stream that made the
# data, the outliers would echo the rows that they replace.
_SPOILING_STREAM = 1
_SUBSAMPLING_STREAM = 2
_HOLDING_OUT_STREAM = 3


class CleanData(NamedTuple):
    """Rows before they are spoiled, with their true coordinates if those are known."""

    rows: Rows
    truth: Array | None

    @classmethod
    def of(cls, given: Any) -> "CleanData":
        """Check what the user gave: some rows, or a pair of the rows and their true coordinates."""
        is_a_pair = isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) == 2
        rows, truth = given if is_a_pair else (given, None)
        rows = check_block(rows, "nan_euclidean")
        if truth is None:
            return cls(rows, None)
        if len(truth) != rows.shape[0]:
            raise ValueError(
                f"The data has {rows.shape[0]:,} rows, but its truth has {len(truth):,}. Give one "
                "row of true coordinates for each."
            )
        return cls(rows, np.asarray(truth).reshape(len(truth), -1))

    def refuse_a_wider_map(self, width: int) -> None:
        """Refuse a map with more columns than the truth, as those would all count as error."""
        if self.truth is not None and self.truth.shape[1] < width:
            raise ValueError(
                f"The truth has {self.truth.shape[1]} of the map's {width} columns, as the t of "
                "scikit-learn's (X, t) has. Give all the true coordinates, as lsde.datasets does, "
                "lower n_components, or pass the rows alone."
            )


class SpoiledData(NamedTuple):
    """The data of one run. Its rows line up with the clean ones, and any added rows follow."""

    rows: Rows
    is_untouched: Array  # the mask of the true inliers
    belongs_on_map: Array  # the mask of the rows that count in a map's error, such as noisy ones
    wrong_pairs: Array | None = None  # the row numbers of each changed distance, if it is distances


class DataSupply(NamedTuple):
    """The maker of the data for each run of a study. Equal arguments give equal data."""

    source: Callable[..., Any] | CleanData  # a function that makes clean data, or fixed data
    kinds: dict[str, Any]  # the kinds of contamination, by name
    of_distances: bool  # whether the data is a table or a graph of distances
    held_out: float  # the share of the clean rows that are placed, and not fitted

    def clean_data(self, n_samples: int | None, seed: int) -> CleanData:
        """Make so many rows, or draw them from the fixed ones. None takes the source's number."""
        if not isinstance(self.source, CleanData):
            size = {} if n_samples is None else {"n_samples": n_samples}
            data = CleanData.of(self.source(**size, random_state=seed))
        elif n_samples is None:
            data = self.source
        else:
            data = self._subsample(self.source, n_samples, seed)
        return data if self.of_distances else CleanData(dense(data.rows), data.truth)

    def _subsample(self, data: CleanData, n_samples: int, seed: int) -> CleanData:
        """Return so many random rows of the data, in their order."""
        rng = np.random.default_rng([seed, _SUBSAMPLING_STREAM])
        chosen = np.sort(rng.permutation(data.rows.shape[0])[:n_samples])
        rows = data.rows[chosen]
        if self.of_distances:
            rows = rows[:, chosen]
        return CleanData(rows, None if data.truth is None else data.truth[chosen])

    def spoil(self, clean_rows: Rows, kind_name: str, share: float, seed: int) -> SpoiledData:
        """Return a copy of the rows with this kind and share of contamination."""
        rng = np.random.default_rng([seed, _SPOILING_STREAM])
        kind = self.kinds[kind_name]
        if self.of_distances:
            distances, wrong_pairs = corrupt_distances(clean_rows, kind, share, random_state=rng)
            every_row = np.ones(distances.shape[0], bool)
            return SpoiledData(distances, every_row, every_row, wrong_pairs)

        rows, is_untouched = contaminate(clean_rows, kind, share, random_state=rng)
        # An outlier has no true coordinates, but a row with noise keeps its own. The user's own
        # kind counts as noise if it touches every row.
        is_noise = (isinstance(kind, str) and kind in NOISES) or not is_untouched.any()
        if is_noise:
            is_original = np.arange(len(rows)) < clean_rows.shape[0]
            return SpoiledData(rows, is_untouched, is_original)
        return SpoiledData(rows, is_untouched, is_untouched)

    def fitted_mask(self, n_clean: int, n_rows: int, seed: int) -> Array:
        """Return the mask of the rows to fit. Only the first ``n_clean`` may be held out."""
        shuffled = np.random.default_rng([seed, _HOLDING_OUT_STREAM]).permutation(n_clean)
        is_fitted = np.ones(n_rows, bool)
        is_fitted[shuffled[: round(self.held_out * n_clean)]] = False
        return is_fitted
