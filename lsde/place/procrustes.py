"""Procrustes analysis: the rotation, shift and scale that lay one map on another."""

from typing import NamedTuple

import numpy as np

from lsde.runtime.arrays import Array


class Rotation(NamedTuple):
    """A rotation or reflection of row vectors, as the two orthogonal factors of an SVD."""

    left: Array
    right: Array

    @classmethod
    def fit(cls, covariance: Array) -> "Rotation":
        """Find the rotation that best lays a source on a target, from ``source.T @ target``.

        The source may have more columns than the target, and is then projected too.
        """
        left, _, right = np.linalg.svd(covariance, full_matrices=False)
        return cls(left, right)

    def __call__(self, Y: Array) -> Array:
        """Rotate the rows of Y."""
        return Y @ self.left @ self.right


class Similarity(NamedTuple):
    """A transform that takes one centre to another, and rotates and scales around it."""

    source_centre: Array
    target_centre: Array
    rotation: Rotation
    scale: float

    @classmethod
    def fit(cls, source: Array, target: Array, tie_break: float = 0.0) -> "Similarity":
        """Find the least-squares transform of ``source`` on to ``target``, of the same shape.

        Too few points leave some of the rotation open. A small ``tie_break``, relative to their
        covariance, settles that in favour of not turning.
        """
        source_centre = source.mean(axis=0)
        target_centre = target.mean(axis=0)
        centred = source - source_centre
        covariance = centred.T @ (target - target_centre)
        bias = tie_break * (np.abs(covariance).max() or 1) * np.eye(len(covariance))
        rotation = Rotation.fit(covariance + bias)
        agreement = np.trace(rotation(covariance.T))
        scale = agreement / (np.square(centred).sum() or 1)
        return cls(source_centre, target_centre, rotation, float(scale))

    def __call__(self, Y: Array) -> Array:
        """Transform the rows of Y."""
        return self.scale * self.rotation(Y - self.source_centre) + self.target_centre

    def rigid(self) -> "Similarity":
        """Return a copy that keeps lengths."""
        return self._replace(scale=1.0)


def relative_error(source: Array, target: Array) -> float:
    """Return the RMS distance left by the best similarity, over the target's RMS radius."""
    residuals = Similarity.fit(source, target)(source) - target
    target_size = np.linalg.norm(target - target.mean(axis=0))
    return float(np.linalg.norm(residuals) / (target_size or 1))
