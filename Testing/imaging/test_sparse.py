"""Operations on the foci of a mask give the results of NumPy on its whole grid."""

from itertools import combinations

import numpy as np
import pytest

from RadiomicStabilityLib.imaging import sparse
from RadiomicStabilityLib.imaging.compaction import find_occupied_planes
from RadiomicStabilityLib.imaging.grid import BoundingBox, Grid
from RadiomicStabilityLib.imaging.volume import Mask, Volume, compute_union

GRID = Grid(shape=(101, 131, 123), spacing=(1.0, 1.0, 1.0))


def draw_mask_array(rng):
    mask_array = np.zeros(GRID.shape, bool)
    for z, y, x in [(0, 0, 0), (96, 126, 118), *rng.integers(0, 96, (rng.integers(7), 3))]:
        mask_array[z : z + 5, y : y + 5, x : x + 5] = rng.random((5, 5, 5)) < 0.5
    return mask_array


@pytest.mark.parametrize("seed", range(10))
def test_mask_operations_equal_numpy(seed):
    rng = np.random.default_rng(seed)
    arrays = draw_mask_array(rng), draw_mask_array(rng)
    first, second = (Mask.from_array(array, GRID) for array in arrays)
    union = compute_union([first, second])
    for mask, array in (first, arrays[0]), (union, arrays[0] | arrays[1]):
        assert len(mask.nonzero_boxes) > 1
        assert not any(all((a & b).shape) for a, b in combinations(mask.nonzero_boxes, 2))
        assert np.array_equal(mask.get_array(GRID.box), array)
        assert mask.count == array.sum()
        assert all(map(np.array_equal, mask.occupied_planes, find_occupied_planes(mask.voxels)))
    assert first.count_overlap(second) == (arrays[0] & arrays[1]).sum()
    assert first.is_equal(Mask(first.voxels.copy(), GRID, first.start))
    assert not first.is_equal(union)
    image = Volume(rng.random(GRID.shape, np.float32), GRID)
    assert sorted(image.get_values(first)) == sorted(image.voxels[arrays[0]])
    selected = first.select_voxels(lambda box: image.get_array(box) > 0.9)
    assert np.array_equal(selected.get_array(GRID.box), arrays[0] & (image.voxels > 0.9))


@pytest.mark.parametrize(("radius", "expected_count"), [(4, 3), (5, 2), (44, 2), (45, 1)])
def test_boxes_are_merged_if_they_overlap_after_growing(radius, expected_count):
    boxes = [BoundingBox((0, 0, x), (1, 1, x + 1)) for x in (0, 9, 98)]
    merged = sparse.merge_boxes(boxes, lambda box: box.pad_by((radius,) * 3))
    assert len(merged) == expected_count
    assert all(any(group.contains(box) for group in merged) for box in boxes)


def test_sparse_zeros_are_writable_and_private():
    first, second = (sparse.allocate_sparse_zeros((50, 200, 200), np.float32) for _ in range(2))
    first[49, 199, 199] = 2.5
    assert (first.sum(), second.sum(), first.dtype) == (2.5, 0, np.float32)
