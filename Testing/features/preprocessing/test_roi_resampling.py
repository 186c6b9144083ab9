from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from RadiomicStabilityLib.features.preprocessing.resampling import resample_rois
from RadiomicStabilityLib.features.preprocessing.roi import create_rois
from RadiomicStabilityLib.features.pyradiomics.reader import read_params
from RadiomicStabilityLib.imaging.itk import to_itk
from Testing.features.lesions import make_block_mask, make_noise, make_volume


@pytest.mark.parametrize("axis", range(3))
def test_plane_on_image_boundary_is_inside_or_outside_as_in_itk(axis):
    """Five voxels of 2.1 mm end at 10.5 mm, which is the center of a 1 mm voxel."""
    settings, _ = read_params({"setting": {"resampledPixelSpacing": [1, 1, 1]}})
    spacing = tuple(2.1 if other_axis == axis else 0.83 for other_axis in range(3))
    rng, outside_flags = np.random.default_rng(axis), set()
    for _ in range(25):
        image = make_volume(make_noise(400, 90, (5, 5, 5)), spacing=spacing)
        origin = tuple(rng.uniform(-300, 300, 3).tolist())
        image = replace(image, grid=replace(image.grid, origin=origin))
        masks = [make_block_mask(image, np.s_[first:5, first:5, first:5]) for first in (1, 3)]
        rois = create_rois(image, masks, settings)
        resample_rois(rois, settings.resampling, settings)
        source = to_itk(image)
        for roi in rois:
            first_index = 0.5 * np.subtract(1, spacing) / spacing
            corner = first_index + np.divide(roi.domain.start, spacing)
            expected = sitk.Resample(
                source,
                roi.domain.shape[::-1],
                sitk.Transform(),
                sitk.sitkBSpline,
                source.TransformContinuousIndexToPhysicalPoint(corner[::-1].tolist()),
                (1, 1, 1),
                image.grid.direction,
            )
            expected = sitk.GetArrayFromImage(expected)
            np.testing.assert_allclose(roi.image.get_array(roi.domain), expected, atol=1e-6)
            outside_flags.add(not expected.take(-1, axis).any())
    assert outside_flags == {False, True}
