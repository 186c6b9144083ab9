import numpy as np
import pytest
import SimpleITK as sitk

from RadiomicStabilityLib.features.filters import laplacian
from RadiomicStabilityLib.imaging.grid import BoundingBox
from RadiomicStabilityLib.imaging.itk import to_itk
from Testing.features.lesions import make_noise, make_volume


@pytest.mark.parametrize("sigma", [0.5, 1.5, 4])
@pytest.mark.parametrize("dtype", [np.int16, np.float64])
@pytest.mark.parametrize("depth", [1, 30])
def test_log_in_box_matches_itk_on_full_image(sigma, depth, dtype):
    image = make_volume(make_noise(400, 90, (depth, 70, 80)).astype(dtype), spacing=(2.5, 0.7, 0.9))
    full_image = to_itk(image)[:, :, 0] if depth == 1 else to_itk(image)
    expected = sitk.GetArrayFromImage(sitk.LaplacianRecursiveGaussian(full_image, sigma, True))
    box = BoundingBox((0, 30, 60), (min(depth, 9), 45, 80))
    actual = laplacian.compute_laplacian_of_gaussian(image, image.box, box, sigma)
    expected = expected.reshape(image.box.shape)[box.get_slices(image.box)]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=3e-7 * np.abs(expected).max())
    assert (actual == expected).mean() > 0.97
