"""Lesions grouped by a label, such as their subject or their site."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

Labels = Sequence[str] | np.ndarray
"""One label per lesion."""


class LesionGroups:
    """The group of each lesion. Groups are sorted by name, so row order does not matter."""

    def __init__(self, names: Labels) -> None:
        self.names, self.group_indices = np.unique(
            np.asarray(names, dtype=str), return_inverse=True
        )
        self._order = np.argsort(self.group_indices, kind="stable")
        self._starts = np.searchsorted(self.group_indices[self._order], np.arange(len(self.names)))

    def sum_by_group(self, per_lesion: np.ndarray) -> np.ndarray:
        """Return the sum over each group's lesions, along the last axis."""
        if len(self.names) == len(self._order) and per_lesion.dtype != bool:
            return per_lesion.take(self._order, axis=-1)
        return np.add.reduceat(per_lesion[..., self._order], self._starts, axis=-1)

    def count_groups(self, present: np.ndarray) -> np.ndarray:
        """Return the number of groups in each row of bool[feature, condition, lesion]."""
        return (self.sum_by_group(present.sum(axis=1)) > 0).sum(axis=1)
