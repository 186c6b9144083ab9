"""An image crop after the preprocessing steps that need the full image."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from RadiomicStabilityLib.imaging.grid import BoundingBox
from RadiomicStabilityLib.imaging.volume import Volume


@dataclass(frozen=True, eq=False, kw_only=True)
class PreprocessedVolume(Volume):
    """A crop of a preprocessed image, with the rule for which voxels an extraction reads."""

    get_required_box: Callable[[BoundingBox], BoundingBox]
    """Maps an ROI's box to the box of the voxels that its features depend on."""
    peak_outside: float
    """The largest magnitude outside the crop, which the pointwise filters need."""
    get_focus_context: Callable[[BoundingBox], BoundingBox]
    """Like `get_required_box`, for one focus among others, toward which a filter is not cropped."""

    def get_read_box(self, focus_box: BoundingBox) -> BoundingBox:
        return self.get_focus_context(focus_box) & self.box

    def crop_for_extraction(self, box: BoundingBox) -> Volume:
        box = self.get_required_box(box) & self.box
        return replace(self, voxels=self.get_array(box), start=box.start)
