"""Simulated readers that agree with each other by a stated mean Dice."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from RadiomicStabilityLib.imaging.volume import Mask
from RadiomicStabilityLib.perturb.base import Case, Parameters, Perturbation, check_range, draw_seed
from RadiomicStabilityLib.perturb.foci import skip_empty_planes
from RadiomicStabilityLib.perturb.geometry import touches_image_border
from RadiomicStabilityLib.perturb.simulated_reader.constants import DisagreementProfile
from RadiomicStabilityLib.perturb.simulated_reader.contour_cost import SCORE_COUNT, ReaderTraits
from RadiomicStabilityLib.perturb.simulated_reader.contour_sampler import (
    ContourSampler,
    compute_max_deviation,
)

MIN_DICE, MAX_DICE = 0.4, 0.99

DEFAULT_DICE = 0.8
PLAUSIBLE_DICE_RANGE = (0.7, 0.9)
"""A convention, not a fit: 0.7 is the usual lower limit of good agreement between raters."""


def clip_dice(dice: float) -> float:
    """Return the value nearest to `dice` that readers can be simulated at."""
    return min(max(dice, MIN_DICE), MAX_DICE)


@dataclass(frozen=True, kw_only=True)
class DiceReader(Perturbation):
    """Redraw the contour as another reader might, only where there is an image."""

    dice: float
    """The mean Dice between two readers, on every lesion."""
    profile: DisagreementProfile = field(default_factory=DisagreementProfile)

    is_reader = True

    def __post_init__(self) -> None:
        check_range("reader_dice", self.dice, MIN_DICE, MAX_DICE)

    def draw(self, case: Case, rng: np.random.Generator) -> Parameters:
        traits = ReaderTraits._make([*rng.random(SCORE_COUNT).tolist(), draw_seed(rng)])
        return {"reader_dice": self.dice, **traits._asdict()}

    @skip_empty_planes(lambda self, mask: 2 * self.reach_mm(mask))
    def apply(self, case: Case, parameters: Parameters) -> Case:
        traits = ReaderTraits(*(parameters[name] for name in ReaderTraits._fields))
        sampler = case.get_cached(ContourSampler, self.dice, self.profile)
        return Case(case.image, sampler.draw_mask(traits))

    def describe_result(self, perturbed: Case) -> Parameters:
        return {"touches_border": int(touches_image_border(perturbed.mask))}

    def reach_mm(self, mask: Mask) -> float:
        return compute_max_deviation(mask, self.dice)
