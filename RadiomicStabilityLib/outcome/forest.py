"""A random forest of scikit-learn's trees, and its cross-validation."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Forest:
    """Breiman's forest for a binary outcome, on standardized features with no missing values.

    On a hundred rows, RandomForestClassifier spends most of its time checking and cloning for
    each tree, so the trees are fitted directly. A regression tree on 0 and 1 makes the splits
    that Gini impurity would, and skips the checks of class labels.
    """

    def __init__(
        self, values: np.ndarray, positive: np.ndarray, tree_count: int, seed: int
    ) -> None:
        rng = np.random.RandomState(seed)
        rows, target = _convert_to_float32(values), positive.astype(float)
        samples, fit_tree = rng.randint(len(rows), size=(tree_count, len(rows))), _create_fit(rng)
        self._trees = [
            fit_tree(rows.take(sample, axis=0), target.take(sample)).tree_ for sample in samples
        ]

    def score(self, values: np.ndarray) -> np.ndarray:
        """Return each row's fraction of votes for outcome 1."""
        rows = _convert_to_float32(values)
        return np.mean([tree.predict(rows).ravel() for tree in self._trees], axis=0)


def compute_out_of_fold_scores(
    values: np.ndarray, positive: np.ndarray, fold_indices: np.ndarray, tree_count: int, seed: int
) -> np.ndarray:
    """Return each row's score from a forest fitted on the other folds."""
    scores = np.empty(len(values))
    for fold in np.unique(fold_indices):
        is_held_out = fold_indices == fold
        scores[is_held_out] = Forest(
            values[~is_held_out], positive[~is_held_out], tree_count, seed
        ).score(values[is_held_out])
    return scores


def _create_fit(rng: np.random.RandomState) -> Callable[..., Any]:
    """Return a tree's `fit` method, without the work that is the same in every call.

    That is the construction of its tags, the search for fitted attributes, and the decorator that
    validates its parameters.
    """
    from sklearn.tree import DecisionTreeRegressor

    estimator = DecisionTreeRegressor(max_features="sqrt", random_state=rng)
    tags = estimator.__sklearn_tags__()
    estimator.__sklearn_tags__, estimator.__sklearn_is_fitted__ = lambda: tags, lambda: True
    return partial(inspect.unwrap(DecisionTreeRegressor.fit), estimator, check_input=False)


def _convert_to_float32(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.clip(values, -_FLOAT32_MAX, _FLOAT32_MAX), dtype=np.float32)
