"""One patient's nodes converted to library inputs, and the contours that would be measured."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import slicer
from slicer.i18n import tr as _

from RadiomicStabilityLib import (
    DEFAULT_LESION_ID,
    DEFAULT_SUBJECT_ID,
    InputError,
    map_in_threads,
    use_threads,
)
from RadiomicStabilityLib.imaging import Mask, Volume, compute_union
from RadiomicStabilityLib.perturb import (
    Case,
    Noise,
    Recipe,
    Rescan,
    SimulatedReader,
    Variant,
    VariantPlan,
    make_variants,
)
from RadiomicStabilitySlicer.logic.measurements import format_contour_name
from RadiomicStabilitySlicer.scene import contours, inputs, managed_nodes, volumes
from RadiomicStabilitySlicer.scene.contours import Contour

SEGMENT_ROLES = {
    "lesion": _("One lesion (merged if several)"),
    "readers": _("Several raters of one lesion"),
    "lesions": _("Separate lesions"),
}
OUTPUT_ROLES = (contours.ROLE, volumes.AGREEMENT, volumes.FEATURE_MAP)
"""The roles of the nodes that cannot be inputs."""
MAX_PREVIEW_THREADS = 4
_NO_EFFECT_ON_CONTOURS = {
    "bin_counts",
    "bin_widths",
    "threshold",
    "confidence",
    "icc",
    "engine",
    "features",
    "extraction",
    "params",
}


@dataclass(frozen=True)
class Patient:
    volume: slicer.vtkMRMLScalarVolumeNode
    image: Volume
    masks: dict[str, Mask]
    masks_are: str | None
    """`readers` or `lesions`; None for a single mask."""
    notes: tuple[str, ...]
    uses_names: bool = False
    """Whether outputs have the segments' names, which can identify a patient, or numbers."""

    @classmethod
    def from_nodes(
        cls,
        volume: slicer.vtkMRMLScalarVolumeNode | None,
        segmentation: slicer.vtkMRMLSegmentationNode | None,
        segments: str | Sequence[str] | None,
        segment_role: str | None,
    ) -> Patient:
        if volume is None or segmentation is None:
            raise InputError(_("Choose a volume and a segmentation."))
        for node in (volume, segmentation):
            if node.GetAttribute(managed_nodes.ROLE) in OUTPUT_ROLES:
                raise InputError(
                    _("'{name}' is an output of this module. Choose another.").format(
                        name=node.GetName()
                    )
                )
        image, masks = (
            inputs.read_volume_node(volume),
            inputs.read_segment_masks(segmentation, volume, segments),
        )
        notes = [f"{name}: {note}" for name, mask in masks.items() for note in mask.notes]
        if segment_role not in SEGMENT_ROLES and (segment_role is not None or len(masks) > 1):
            raise InputError(_("Say what the segments are: 'lesion', 'readers' or 'lesions'."))
        if segment_role == "lesion":
            masks = {" + ".join(masks): compute_union(list(masks.values()))}
        return cls(
            volume, image, masks, segment_role if len(masks) > 1 else None, (*image.notes, *notes)
        )

    @property
    def title(self) -> str:
        masks = next(iter(self.masks))
        if self.masks_are:
            masks = (
                _("{count} lesions").format(count=len(self.masks))
                if self.masks_are == "lesions"
                else _("{count} raters").format(count=len(self.masks))
            )
        return _("{masks} on {name}").format(masks=masks, name=self.volume.GetName())

    @property
    def labeled_masks(self) -> dict[str, Mask]:
        """The masks, by their labels in tables, reports and manifests."""
        numbered = {str(number): mask for number, mask in enumerate(self.masks.values(), 1)}
        return self.masks if self.uses_names else numbered

    @property
    def numbering(self) -> str:
        """The sentence that maps the numbers to the segments' names, or "" if none is needed."""
        if self.uses_names or not self.masks_are:
            return ""
        return ", ".join(f"{number} = {name}" for number, name in enumerate(self.masks, 1)) + "."

    def build_arguments(self) -> dict[str, Any]:
        """Return the image and mask arguments of `assess_case`."""
        return {
            "image": self.image,
            "mask": list(self.masks.values()),
            "names": list(self.labeled_masks),
            "masks_are": self.masks_are,
        }

    def simulate_contours(self, options: dict[str, Any]) -> tuple[list[Contour], int]:
        """Return the contours that would be measured, and the number of skipped variants.

        `options` must satisfy `can_preview_in_process`.
        """
        (_unused, first), *others = self.labeled_masks.items()
        has_separate_lesions = self.masks_are == "lesions"
        lesions = self.labeled_masks if has_separate_lesions else {DEFAULT_LESION_ID: first}
        other_raters = [] if has_separate_lesions else others
        contour_list = [
            Contour(f"original {name}", "rater", DEFAULT_LESION_ID, mask)
            for name, mask in other_raters
        ]
        plans = _build_recipe(options.get("perturbations", {})).variants(options.get("reader_dice"))
        contour_plans, seed = (
            [plan for plan in plans if plan.perturbation.tests_contour],
            options.get("seed", 0),
        )
        if len(lesions) * (1 + len(contour_plans)) > contours.MAX_CONTOURS:
            raise InputError(
                _(
                    "A preview draws up to {max_contours} contours. Choose fewer segments or "
                    "perturbations, or apply without a preview."
                ).format(max_contours=contours.MAX_CONTOURS)
            )
        skipped_count = 0
        for lesion, mask in lesions.items():
            case, name = (
                Case(self.image, mask),
                format_contour_name("original", lesion, has_separate_lesions),
            )
            contour_list.append(Contour(name, "original", lesion, mask))
            for plan, variant in _make_variants_in_threads(case, contour_plans, seed, lesion):
                skipped_count += variant.status != "ok"
                if variant.status == "ok" and not variant.case.mask.is_equal(mask):
                    name = format_contour_name(plan.name, lesion, has_separate_lesions)
                    contour_list.append(Contour(name, plan.source, lesion, variant.case.mask))
        return contour_list, skipped_count


def can_preview_in_process(options: dict[str, Any]) -> bool:
    """Return whether `options` need only Slicer's bundled packages, and not the worker."""
    return options.keys() <= {"perturbations", "reader_dice", "seed", *_NO_EFFECT_ON_CONTOURS}


def _make_variants_in_threads(
    case: Case, plans: list[VariantPlan], seed: int, lesion: str
) -> list[tuple[VariantPlan, Variant]]:
    def make_variant(plan: VariantPlan) -> tuple[VariantPlan, Variant]:
        return next(make_variants(case, [plan], seed, DEFAULT_SUBJECT_ID, lesion))

    variants = [*map(make_variant, plans[:1])]  # It fills the cache that the readers share.
    with use_threads(min(os.cpu_count() or 1, MAX_PREVIEW_THREADS)):
        return [*variants, *map_in_threads(make_variant, plans[1:])]


def _build_recipe(fields: Recipe | dict[str, Any]) -> Recipe:
    if isinstance(fields, Recipe):
        return fields
    try:
        nested: dict[str, Any] = {
            name: model_class(**fields[name])
            for name, model_class in (
                ("reader_model", SimulatedReader),
                ("rescan", Rescan),
                ("noise", Noise),
            )
            if isinstance(fields.get(name), dict)
        }
        return Recipe(**fields | nested)
    except (TypeError, ValueError) as error:
        raise InputError(f"perturbations: {error}") from error
