"""Contour and image perturbations: each draws its parameters, then applies them.

The names exported here are the interface for the Slicer module. They are imported on first use.
"""

from RadiomicStabilityLib.utils.lazy_exports import build_lazy_getattr

__getattr__ = build_lazy_getattr(
    __name__,
    {
        "base": ["Case", "Variant"],
        "fuzzy_c_means": ["FuzzyRater"],
        "noise": ["Noise"],
        "recipe": ["Recipe", "VariantPlan", "make_variants"],
        "rescan.model": ["Rescan"],
        "simulated_reader.dice_reader": [
            "DEFAULT_DICE",
            "MAX_DICE",
            "MIN_DICE",
            "PLAUSIBLE_DICE_RANGE",
        ],
        "simulated_reader.model": ["SimulatedReader"],
    },
)
