"""Reproduces the constants of `DisagreementProfile` from the fitting subjects of ../shared/data.

    python -m Testing.validation.fit_simulated_readers

The loss is the mean absolute difference, simulated against real, in each feature's log ratio of
within-lesion to total dispersion. The cohorts weigh equally, and each is simulated at its raters'
mean Dice. A coordinate search starts from the middle of every grid. It takes about 8 minutes.
"""

import sys
from dataclasses import replace
from functools import cache

import numpy as np

from RadiomicStabilityLib.perturb.simulated_reader.constants import DisagreementProfile
from RadiomicStabilityLib.perturb.simulated_reader.dice_reader import DiceReader
from Testing.validation import rater_cohorts

# The loss does not see a contour's appearance. Without displacement contours grow lobes, and
# with an `edge` above 4 they follow noise, so the grids exclude those values.
GRIDS = {
    "displacement": (0.3, 0.6, 0.8),
    "volume": (0.4, 0.5, 0.6, 0.7, 0.8),
    "edge": (0.5, 1.0, 2.0, 4.0),
    "slice_distance": (0.25, 0.35, 0.5, 0.7, 1.0),
    "lobe_size": (0.2, 0.3, 0.45, 0.7, 1.0),
    "rounding": (0.25, 0.5, 1.0, 2.0, 4.0),
}
START_COUNT = 2
DRAWS_PER_START = 240
"""Over a cohort's lesions, so that a small cohort has no larger Monte Carlo error."""


def compute_log_dispersion(values):
    """Return a value per feature from float[start, lesion, reader, feature].

    It moves as log(1 - ICC) / 2 does, but with absolute differences one outlier has less weight.
    """
    first, second = np.triu_indices(values.shape[2], 1)
    within = np.nanmean(np.abs(values[:, :, first] - values[:, :, second]), axis=(0, 1, 2))
    total = np.nanmean(np.abs(values - np.nanmean(values, axis=(0, 1, 2))), axis=(0, 1, 2))
    return np.log(within / total)


def build_cohort_loss(cohort):
    """Return the loss on one cohort's fitting subjects, as a function of the profile."""
    lesions = list(rater_cohorts.read_cohort(cohort, fitting=True))
    dice = np.mean([rater_cohorts.compute_mean_dice(lesion.masks) for lesion in lesions])
    real = np.array([[rater_cohorts.extract_values(lesion, lesion.masks) for lesion in lesions]])
    draw_count = DRAWS_PER_START // len(lesions)

    def compute_loss(profile):
        reader = DiceReader(dice=dice, profile=profile)
        simulated = rater_cohorts.simulate_values(lesions, reader, START_COUNT, draw_count)
        return np.abs(compute_log_dispersion(simulated) - compute_log_dispersion(real)).mean()

    return compute_loss


def fit_profile():
    cohort_losses = [build_cohort_loss(cohort) for cohort in rater_cohorts.FITTING_COHORTS]

    @cache
    def compute_loss(profile):
        losses = [compute_cohort_loss(profile) for compute_cohort_loss in cohort_losses]
        print(f"{np.mean(losses):.4f} {np.round(losses, 3)} {profile}", flush=True)
        return np.mean(losses)

    best = DisagreementProfile(**{name: grid[len(grid) // 2] for name, grid in GRIDS.items()})
    previous = None
    while best != previous:
        previous = best
        for name, grid in GRIDS.items():
            index = grid.index(getattr(best, name))
            neighbors = (
                replace(best, **{name: value}) for value in grid[max(index - 1, 0) : index + 2]
            )
            best = min(neighbors, key=compute_loss)
    return best


def main():
    fitted = fit_profile()
    print(f"Fitted: {fitted}")
    if fitted != DisagreementProfile():
        sys.exit(f"The library's constants differ: {DisagreementProfile()}")


if __name__ == "__main__":
    main()
