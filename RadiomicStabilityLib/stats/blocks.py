"""Feature values, scaled and split into blocks to bound memory use."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from RadiomicStabilityLib.utils.threads import map_in_threads

Output = TypeVar("Output")
Columns = dict[str, np.ndarray]
"""Result arrays by column name, each with one entry per feature."""

RELATIVE_TOLERANCE = 1e-12
"""Differences below this fraction of a feature's magnitude are rounding error."""
ZERO_TOLERANCE = 1e-14
"""A feature that never exceeds this magnitude is zero, such as a flat ROI's entropy (-3e-16)."""

_VALUES_PER_BLOCK = 1 << 18
_MAX_FEATURES_PER_BLOCK = 64


@dataclass(frozen=True)
class Block:
    """The values of several features on the lesions that were measured at least twice.

    A lesion measured once carries no information on agreement. It is often atypical (very small,
    or contoured by one rater), so including it would inflate the between-lesion variance.
    """

    values: np.ndarray
    """[feature, condition, lesion], in units of `scale`; 0 where `present` is false."""
    present: np.ndarray
    """Shaped like `values`, but with a single row if all features miss the same values."""
    scale: np.ndarray
    """[feature]: a power of two above the largest magnitude, so that squares cannot overflow."""

    @classmethod
    def from_array(cls, values: np.ndarray) -> Block:
        """Build a block from float[feature, condition, lesion]. Infinite values are missing."""
        values = np.ascontiguousarray(values, dtype=np.float64)
        present = np.isfinite(values)
        if (present == present[:1]).all():
            present = present[:1]
        present &= present.sum(axis=1, keepdims=True) >= 2
        values = np.where(present, values, 0.0)
        _, exponent = np.frexp(np.abs(values).max(axis=(1, 2), initial=0.0))
        scale = np.ldexp(1.0, np.minimum(exponent, 1023))
        values /= scale[:, None, None]
        return cls(values, present, scale)

    def to_array(self) -> np.ndarray:
        """Return the values in their original units, with NaN where missing."""
        return np.where(self.present, self.values * self.scale[:, None, None], np.nan)

    def compute_mean(self, values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
        """Return the mean over `axis`, keeping dimensions. `values` must be 0 where missing."""
        count = self.present.sum(axis=axis, keepdims=True)
        return values.sum(axis=axis, keepdims=True) / np.maximum(count, 1)

    def subtract_mean(self, values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
        """Return the deviations from `compute_mean`, with 0 where missing."""
        return (values - self.compute_mean(values, axis)) * self.present


def is_nonconstant(values: np.ndarray) -> np.ndarray:
    """Return whether the finite values along the last axis differ by more than rounding error."""
    present = np.isfinite(values)
    high = values.max(axis=-1, where=present, initial=-np.inf)
    low = values.min(axis=-1, where=present, initial=np.inf)
    magnitude = np.maximum(high, -low)
    return (magnitude > ZERO_TOLERANCE) & (high - low > RELATIVE_TOLERANCE * magnitude)


def compute_by_block(values: ArrayLike, compute: Callable[[Block], Output]) -> list[Output]:
    """Return `compute` of each block of float[lesion, condition, feature]. It may use threads."""
    array = np.asarray(values, dtype=np.float64)
    lesion_count, condition_count, feature_count = array.shape
    values_per_feature = max(lesion_count * condition_count, 1)
    step = int(np.clip(_VALUES_PER_BLOCK // values_per_feature, 8, _MAX_FEATURES_PER_BLOCK))

    def compute_block(start: int) -> Output:
        block = Block.from_array(array[:, :, start : start + step].T)
        # An undefined statistic becomes NaN through 0/0.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return compute(block)

    return list(map_in_threads(compute_block, range(0, max(feature_count, 1), step)))


def map_blocks(values: ArrayLike, compute: Callable[[Block], Columns]) -> Columns:
    """Concatenate the results of `compute_by_block`."""

    def compute_columns(block: Block) -> Columns:
        columns = compute(block).items()
        return {name: np.broadcast_to(column, block.scale.shape) for name, column in columns}

    results = compute_by_block(values, compute_columns)
    return {name: np.concatenate([result[name] for result in results]) for name in results[0]}
