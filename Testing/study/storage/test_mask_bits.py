import numpy as np
import pytest

from RadiomicStabilityLib.imaging.volume import Mask
from RadiomicStabilityLib.study.storage.mask_bits import pack_mask, unpack_mask
from RadiomicStabilityLib.study.storage.record import LesionRecord
from Testing.imaging.test_sparse import GRID, draw_mask_array


@pytest.mark.parametrize("seed", range(5))
def test_multifocal_mask_has_bits_of_its_whole_box(seed):
    mask = Mask.from_array(draw_mask_array(np.random.default_rng(seed)), GRID)
    expected = np.packbits(mask.voxels).tobytes()
    assert pack_mask(mask).tobytes() == expected
    for foci in mask.nonzero_boxes, [mask.box]:
        assert np.array_equal(unpack_mask(expected, GRID, mask.box, foci).voxels, mask.voxels)


def test_record_restores_multifocal_empty_and_compact_masks(tmp_path):
    multifocal_array = draw_mask_array(np.random.default_rng(0))
    arrays = multifocal_array, np.zeros((1, 1, 1)), np.ones((3, 3, 3)), multifocal_array[::-1]
    masks = [Mask.from_array(array, GRID) for array in arrays]
    file = tmp_path / "record.npz"
    file.write_bytes(LesionRecord(entries=[], values=np.zeros(0), masks=masks).to_bytes())
    for actual, expected in zip(LesionRecord.load(file, True).masks, masks, strict=True):
        assert actual.box == expected.box
        assert np.array_equal(actual.voxels, expected.voxels)
