import numpy as np
import pytest
import pywt

from RadiomicStabilityLib.features.filters import wavelet
from RadiomicStabilityLib.features.image_types import Wavelet
from RadiomicStabilityLib.imaging.grid import BoundingBox
from Testing.features.lesions import make_noise, make_volume


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
@pytest.mark.parametrize("name", ["haar", "coif1", "db4", "bior3.9"])
@pytest.mark.parametrize("depth", [2, 24])
def test_bands_in_box_equal_pywavelets_on_full_image(dtype, name, depth):
    image = make_volume(make_noise(shape=(depth, 36, 40)).astype(dtype))
    box = BoundingBox((depth // 2, 11, 12), (depth // 2 + 1, 24, 26))
    bands = pywt.swtn(image.voxels, name, level=1, axes=(2, 1, 0))[0]
    actual = wavelet.generate_bands(Wavelet(wavelet=name), image, image.box, box, (2, 1, 0))
    # Where the compiler fuses PyWavelets' multiplications and additions, the last bits differ.
    tolerance = 1000 * np.finfo(bands["aaa"].dtype).eps
    for band, key in zip(actual, [*sorted(bands)[1:], "aaa"], strict=True):
        expected = bands[key][box.get_slices(image.box)]
        np.testing.assert_allclose(band, expected, rtol=0, atol=tolerance, strict=True)
