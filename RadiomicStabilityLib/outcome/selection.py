"""Forward selection by the 0.632+ bootstrap AUC (Efron and Tibshirani 1997)."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import special

RIDGE_PENALTY = 1.0
"""The penalty is half this value times each squared coefficient, on standardized features."""


def compute_auc_632_plus(apparent: np.ndarray, out_of_bag: np.ndarray) -> np.ndarray:
    """Return the 0.632+ AUC from the `apparent` AUC and `out_of_bag` AUCs [draw, ...]."""
    clipped_oob_auc = np.maximum(out_of_bag, 0.5)
    overfitting_rate = np.divide(
        apparent - clipped_oob_auc,
        apparent - 0.5,
        out=np.zeros_like(clipped_oob_auc),
        where=apparent > clipped_oob_auc,
    )
    weight = 0.632 / (1 - 0.368 * overfitting_rate)
    return ((1 - weight) * apparent + weight * clipped_oob_auc).mean(axis=0)


def select_forward(
    values: np.ndarray, positive: np.ndarray, weights: np.ndarray, max_count: int
) -> Iterator[tuple[int, float]]:
    """Yield up to `max_count` columns of standardized float[row, feature], each with its AUC.

    `weights` is [draw, row], from `draw_bootstrap_weights`. Every step uses the same draws.
    """
    order = np.argsort(positive, kind="stable")
    values, outcome = values[order], positive[order].astype(float)
    # The first sample is the training set itself, for the apparent AUC.
    samples = np.vstack([np.ones(len(order)), weights[:, order]])
    base_coefficients = special.logit((samples * outcome).sum(axis=1) / samples.sum(axis=1))[
        :, None
    ]
    design = np.ones((len(order), 1))
    remaining = list(range(values.shape[1]))
    for _ in range(min(max_count, len(remaining))):
        coefficients, aucs = _evaluate_candidates(
            design, values.take(remaining, axis=1), outcome, samples, base_coefficients
        )
        scores = compute_auc_632_plus(aucs[0], aucs[1:])
        best_index = int(scores.argmax())
        base_coefficients = coefficients[:, :, best_index].copy()
        design = np.column_stack([design, values[:, remaining[best_index]]])
        yield remaining.pop(best_index), float(scores[best_index])


def _evaluate_candidates(
    design: np.ndarray,
    candidates: np.ndarray,
    outcome: np.ndarray,
    samples: np.ndarray,
    base_coefficients: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return coefficients [sample, term, candidate] and AUCs [sample, candidate].

    Each column of `candidates` is added to `design` on its own.
    """
    from RadiomicStabilityLib.outcome.logistic import evaluate_candidates
    from RadiomicStabilityLib.utils.float_simd import FLOAT_LANES

    penalty = np.r_[0, np.full(design.shape[1], RIDGE_PENALTY)]
    # einsum avoids BLAS, whose rounding depends on its thread count.
    probabilities = special.expit(np.einsum("st,rt->sr", base_coefficients, design))
    products = design[:, :, None] * design[:, None, :]
    hessians = np.einsum("sr,rtu->stu", samples * probabilities * (1 - probabilities), products)
    inverses = np.pad(np.linalg.inv(hessians + np.diag(penalty[:-1])), ((0, 0), (0, 1), (0, 1)))
    design, base_coefficients = (
        np.pad(array, ((0, 0), (0, 1))) for array in (design, base_coefficients)
    )
    candidate_count = candidates.shape[1]
    candidates = np.pad(candidates, ((0, 0), (0, -candidate_count % FLOAT_LANES)))
    coefficients = np.empty((len(samples), len(penalty), candidates.shape[1]))
    aucs = np.empty((len(samples), candidates.shape[1]))
    base_model = base_coefficients, probabilities, inverses
    evaluate_candidates(
        design, candidates, outcome, samples, *base_model, penalty, coefficients, aucs
    )
    return coefficients[:, :, :candidate_count], aucs[:, :candidate_count]
