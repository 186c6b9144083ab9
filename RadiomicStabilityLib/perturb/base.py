"""The perturbation interface, and the function that applies a perturbation and records
the result.
"""

from __future__ import annotations

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from threading import Lock
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np

from RadiomicStabilityLib.imaging.volume import Mask, Volume

Parameters = dict[str, Any]
"""The values that a perturbation used: numbers and text, one column of variants.csv each."""

Status = Literal["ok", "emptied", "unchanged", "off_image"]
T = TypeVar("T")

MAX_MM = 100.0
"""The largest size that a perturbation accepts."""


@dataclass(frozen=True, eq=False)
class Case:
    """An image and a mask on one grid.

    Parameters
    ----------
    image : Volume
        The image, as `read_image` returns it.
    mask : Mask
        The ROI, as `read_mask` returns it.
    excluded : Mask, optional
        A region that the contours of a perturbation chain may not enter.
    """

    image: Volume
    mask: Mask
    excluded: Mask | None = None
    """A region that the contours of a chain may not enter."""
    _cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)
    _locks: dict[Any, Lock] = field(default_factory=dict, init=False, repr=False)

    def get_cached(self, compute: Callable[..., T], *arguments: Any) -> T:
        """Return `compute(self, *arguments)`, computed once for all the variants of this case."""
        key = (compute, arguments)
        with self._locks.setdefault(key, Lock()):
            if key not in self._cache:
                self._cache[key] = compute(self, *arguments)
            self._locks.pop(key, None)  # A lock cannot be pickled.
        return self._cache[key]


@dataclass(frozen=True, kw_only=True)
class Perturbation(ABC):
    """A change to a case. Its fields are its settings; sizes are in mm."""

    tests_contour: ClassVar[bool] = True
    """False for a perturbation that stands for the acquisition, and not for another delineation."""

    is_reader: ClassVar[bool] = False
    """Whether a study applies it to the image before preprocessing, to draw a mask only."""

    def draw(self, case: Case, rng: np.random.Generator) -> Parameters:
        """Draw every parameter that is random or depends on the case.

        Parameters
        ----------
        case : Case
            The unperturbed case.
        rng : numpy.random.Generator
            The only source of randomness that may be used.

        Returns
        -------
        dict
            Numbers and text, which become columns of variants.csv.
        """
        return asdict(self)

    @abstractmethod
    def apply(self, case: Case, parameters: Parameters) -> Case:
        """Apply the perturbation.

        Parameters
        ----------
        case : Case
            The unperturbed case.
        parameters : dict
            The result of `draw`.

        Returns
        -------
        Case
            The perturbed case, on the same grid. An unmodified image must be the same object.
        """

    def describe_result(self, perturbed: Case) -> Parameters:
        """Return values to record about the perturbed case, beside the drawn parameters."""
        return {}

    @abstractmethod
    def reach_mm(self, mask: Mask) -> float:
        """Return how far beyond the mask's box the image is read or the contour may move.

        Parameters
        ----------
        mask : Mask
            The unperturbed mask.

        Returns
        -------
        float
            The distance in mm.
        """


def check_range(name: str, value: float, low: float, high: float = math.inf) -> None:
    """Raise ValueError unless a setting is a finite number from `low` to `high`."""
    if not (math.isfinite(value) and low <= value <= high):
        allowed = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be {allowed}, not {value:g}")


@dataclass(frozen=True)
class Variant:
    """A case under a recorded perturbation. Only one whose status is `ok` is measured."""

    case: Case
    parameters: Parameters
    status: Status
    dice: float
    volume_ratio: float


def make_rng(seed: int, *identity: str) -> np.random.Generator:
    """Return a random generator that depends only on `seed` and the strings in `identity`."""
    digest = hashlib.sha256(json.dumps([seed, *identity]).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest, "big"))


def draw_seed(rng: np.random.Generator) -> int:
    """Return a seed to record among the parameters, small enough to be exact as a float."""
    return int(rng.integers(2**48))


def make_variant(case: Case, perturbation: Perturbation, rng: np.random.Generator) -> Variant:
    """Draw and apply `perturbation`, and compare the result with `case`."""
    parameters = perturbation.draw(case, rng)
    perturbed = perturbation.apply(case, parameters)
    return Variant(
        case=perturbed,
        parameters=parameters | perturbation.describe_result(perturbed),
        status=_classify_result(case, perturbed),
        dice=case.mask.compute_dice(perturbed.mask),
        volume_ratio=perturbed.mask.count / case.mask.count,
    )


def _classify_result(before: Case, after: Case) -> Status:
    if not after.mask.count:
        return "emptied"
    if not after.image.grid.box.contains(after.mask.box):
        return "off_image"
    if after.image is before.image and after.mask.is_equal(before.mask):
        return "unchanged"
    return "ok"
