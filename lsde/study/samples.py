"""The data of a study's runs: drawn, spoiled, and split into rows to fit and rows to hold out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lsde.data.conversion import check_block
from lsde.outliers.contamination import NOISES, contaminate
from lsde.outliers.corruption import corrupt_distances
from lsde.runtime.arrays import Array, Rows, dense


class Clean(NamedTuple):
    """Rows before they are spoiled, with their true coordinates if those are known."""

    rows: Rows
    truth: Array | None

    @classmethod
    def of(cls, given: Any) -> "Clean":
        """Check some rows, or a pair of the rows and their true coordinates."""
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
        """A map's other columns would count as error, however right they were."""
        if self.truth is not None and self.truth.shape[1] < width:
            raise ValueError(
                f"The truth has {self.truth.shape[1]} of the map's {width} columns, as the t of "
                "scikit-learn's (X, t) has. Give all the true coordinates, as lsde.datasets does, "
                "lower n_components, or pass the rows alone."
            )


class Spoiled(NamedTuple):
    """The data of one run. Its first rows are the clean ones, in their order."""

    rows: Rows
    untouched: Array  # a mask
    has_a_place: Array  # the mask of the rows that belong on the map, and so count in its error
    wrong_pairs: Array | None = None  # if the data is distances


class Supply(NamedTuple):
    """Makes the data for each run of a study. Equal arguments give equal data."""

    source: Callable[..., Any] | Clean
    kinds: dict[str, Any]
    of_distances: bool
    held_out: float  # the share of the clean rows that are placed, and not fitted

    def clean(self, n_samples: int | None, seed: int) -> Clean:
        """Make so many rows, or draw them from the fixed ones. None takes the source's number."""
        if isinstance(self.source, Clean):
            rows, truth = self.source if n_samples is None else self._drawn(n_samples, seed)
        else:
            size = {} if n_samples is None else {"n_samples": n_samples}
            rows, truth = Clean.of(self.source(**size, random_state=seed))
        return Clean(rows if self.of_distances else dense(rows), truth)

    def _drawn(self, n_samples: int, seed: int) -> Clean:
        assert isinstance(self.source, Clean)
        rows, truth = self.source
        some = np.sort(np.random.default_rng([seed, 2]).permutation(rows.shape[0])[:n_samples])
        rows = rows[some][:, some] if self.of_distances else rows[some]
        return Clean(rows, None if truth is None else truth[some])

    def spoiled(self, clean: Rows, kind: str, share: float, seed: int) -> Spoiled:
        # A separate stream of random numbers, or the outliers would echo the rows they replace.
        rng, how = np.random.default_rng([seed, 1]), self.kinds[kind]
        if self.of_distances:
            wrong, pairs = corrupt_distances(clean, how, share, random_state=rng)
            every_row = np.ones(wrong.shape[0], bool)
            return Spoiled(wrong, every_row, every_row, pairs)
        rows, untouched = contaminate(clean, how, share, random_state=rng)
        is_noise = (isinstance(how, str) and how in NOISES) or not untouched.any()
        has_a_place = np.arange(len(rows)) < clean.shape[0] if is_noise else untouched
        return Spoiled(rows, untouched, has_a_place)

    def fitted_rows(self, n_clean: int, n_rows: int, seed: int) -> Array:
        """The mask of the rows to fit. Those that a kind adds past the clean ones all are."""
        held = np.random.default_rng([seed, 3]).permutation(n_clean)
        fitted = np.ones(n_rows, bool)
        fitted[held[: round(self.held_out * n_clean)]] = False
        return fitted
