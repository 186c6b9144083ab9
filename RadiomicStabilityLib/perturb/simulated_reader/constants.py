"""The fitted constants of `DiceReader`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class DisagreementProfile:
    """How the disagreement between readers divides among its kinds. No value has a unit.

    `python -m Testing.validation.fit_simulated_readers` reproduces the defaults.
    """

    volume: float = 0.8
    """The fraction of 1 - Dice that the readers' volumes alone account for."""
    displacement: float = 0.3
    """The fraction of the random deviation's variance that displaces the whole contour."""
    lobe_size: float = 0.7
    """The SD of the random field's basis functions, relative to the lesion's radius."""
    edge: float = 4.0
    """The mean cost of crossing a sharp edge, in SDs of the random deviation."""
    rounding: float = 0.25
    """The SD of the strongest contour smoothing, in units of `compute_boundary_sd`."""
    slice_distance: float = 1.0
    """The factor on distances across slices. Below 1, readers differ most in the end slices."""
