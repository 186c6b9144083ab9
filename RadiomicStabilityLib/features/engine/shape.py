"""Shape statistics of an ROI or a slice, from its mesh, its voxel centers and its convex hull."""

import math
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import product
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from RadiomicStabilityLib.features.engine import marching_cubes
from RadiomicStabilityLib.features.engine.kernels import mesh
from RadiomicStabilityLib.features.families.sums import HullStatistics, ShapeStatistics
from RadiomicStabilityLib.imaging.compaction import select_planes
from RadiomicStabilityLib.imaging.volume import Mask

Floats = NDArray[np.float64]
Spacing = tuple[float, ...]


@dataclass(frozen=True)
class Mesh:
    """The statistics of a mask's marching-cubes mesh, and its outermost vertices."""

    statistics: ShapeStatistics
    corners: Floats
    """Vertices in mm, which include every vertex of the mesh's convex hull."""

    @cached_property
    def convex_hull(self) -> Any:
        """The `scipy.spatial.ConvexHull` of `corners`."""
        from scipy.spatial import ConvexHull

        return ConvexHull(self.corners)


_meshes_by_mask: WeakKeyDictionary[Mask, dict[tuple[Spacing, bool], Mesh]] = WeakKeyDictionary()


def get_mesh(mask: Mask, spacing: Spacing, sample_covariance: bool) -> Mesh:
    """Return the mesh of `mask`, which is built once for all image types.

    With `sample_covariance`, the covariance is divided by N - 1 instead of N.
    """
    meshes, key = _meshes_by_mask.setdefault(mask, {}), (spacing, sample_covariance)
    if key not in meshes:
        meshes[key] = _build_mesh(mask, *key)
    return meshes[key]


def _build_mesh(mask: Mask, spacing: Spacing, sample_covariance: bool) -> Mesh:
    cases, chords, eigenvalues, voxel_count, corners = _trace_mesh(
        mask.voxels, spacing, mask.occupied_planes
    )
    if sample_covariance and voxel_count > 1:
        eigenvalues = [value * (voxel_count / (voxel_count - 1)) for value in eigenvalues]
    voxel_volume = math.prod(spacing)
    volume = int(np.vdot(cases, _build_case_tables()[0])) / 48 * voxel_volume
    area = (cases[:, 0] * _compute_case_areas(spacing)).sum()
    statistics = ShapeStatistics(
        voxel_count * voxel_volume, volume, area, chords[3], *chords[:3], *eigenvalues
    )
    return Mesh(statistics, corners * [step / 2 for step in spacing])


def compute_shape_2d_statistics(mask_array: NDArray[np.bool_], spacing: Spacing) -> ShapeStatistics:
    """Return the statistics of a mask that is one voxel thick along axis 0."""
    cases, chords, eigenvalues, voxel_count, _ = _trace_mesh(mask_array, spacing)
    pixel_area = spacing[1] * spacing[2]
    # The cells above the slice have only their lower four corners in it.
    area = int(np.vdot(cases[:16], _build_outline_table())) / 8 * pixel_area
    perimeter = (cases[:16, 0] * _compute_case_lengths(spacing)).sum()
    return ShapeStatistics(
        voxel_count * pixel_area, area, perimeter, chords[0], *chords[:3], *eigenvalues
    )


def _trace_mesh(
    mask_array: NDArray[np.bool_],
    spacing: Spacing,
    occupancies: list[NDArray[np.bool_]] | None = None,
) -> tuple[NDArray[np.int64], list[float], list[float], int, NDArray[np.int64]]:
    planes = select_planes(mask_array, 1, occupancies)
    indices = planes.indices or map(np.arange, mask_array.shape)
    coordinates = tuple(np.concatenate([(0,), axis_indices + 1]) for axis_indices in indices)
    # Any other layout or type would be compiled anew.
    cases, products, chords, vertices, corner_indices, corner_count = mesh.trace_surface(
        np.array(planes.apply(mask_array), order="C"), coordinates, (*map(float, spacing),)
    )
    # Python's integers keep the covariance exact, so a flat region's least axis is exactly 0.
    sums = products.tolist()
    voxel_count = sums[0][0]
    covariance = np.zeros((3, 3))
    for a in range(3):
        for b in range(a + 1):
            scaled = voxel_count * sums[a + 1][b + 1] - sums[a + 1][0] * sums[b + 1][0]
            covariance[a, b] = scaled / voxel_count**2 * spacing[a] * spacing[b]
    raw_eigenvalues = np.linalg.eigvalsh(covariance, "L").tolist()
    eigenvalues = [
        0.0 if value < 1e-14 * raw_eigenvalues[2] else value for value in raw_eigenvalues
    ]
    corners = vertices.reshape(-1, 3).take(corner_indices[:corner_count], 0)
    return cases, chords.tolist(), eigenvalues, voxel_count, corners


@cache
def _build_case_tables() -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """Return the volume table, the normal of each triangle, and the case of each triangle.

    The table has 48 times the signed volume of each case, as coefficients of (1, z, y, x).
    """
    case_triangles = [
        (case, triangle) for case in range(256) for triangle in marching_cubes.get_triangles(case)
    ]
    triangle_cases = np.array([case for case, _ in case_triangles])
    normals = np.array([marching_cubes.compute_normal(triangle) for _, triangle in case_triangles])
    corners = np.array([triangle[0] for _, triangle in case_triangles])
    volumes = np.zeros((256, 4), np.int64)
    np.add.at(
        volumes, triangle_cases, np.column_stack([(normals * corners).sum(axis=1), 2 * normals])
    )
    return volumes, normals, triangle_cases


@lru_cache(maxsize=16)
def _compute_case_areas(spacing: Spacing) -> Floats:
    _, normals, triangle_cases = _build_case_tables()
    areas = np.linalg.norm(normals * (math.prod(spacing) / np.array(spacing)), axis=1) / 8
    return np.bincount(triangle_cases, areas, 256).astype(np.float64)


@cache
def _build_outline_table() -> NDArray[np.int64]:
    """Return 8 times the signed area of each square, as coefficients of (1, z, y, x)."""
    table = np.zeros((16, 4), np.int64)
    for square in range(16):
        for (_, y0, x0), (_, y1, x1) in marching_cubes.get_outline_segments(square):
            table[square] += y0 * x1 - y1 * x0, 0, 2 * (x1 - x0), 2 * (y0 - y1)
    return table


@lru_cache(maxsize=16)
def _compute_case_lengths(spacing: Spacing) -> Floats:
    lengths = np.zeros(16)
    for square in range(16):
        for a, b in marching_cubes.get_outline_segments(square):
            lengths[square] += math.hypot(*(np.subtract(a, b) * spacing)) / 2
    return lengths


def compute_hull_statistics(mask_array: NDArray[np.bool_]) -> HullStatistics:
    """Return the voxel count and hull volume. Voxels are cubes, so a flat ROI has a hull too."""
    from scipy.spatial import ConvexHull

    # Only the outer corners at the two ends of each row can be vertices.
    z, y = np.nonzero(mask_array.any(axis=2))
    rows = mask_array[z, y]
    ends = rows.argmax(axis=1), rows.shape[1] - rows[:, ::-1].argmax(axis=1)
    corners = [np.column_stack([z + dz, y + dy, x]) for dz, dy, x in product((0, 1), (0, 1), ends)]
    return HullStatistics(
        voxels=np.count_nonzero(rows), volume=ConvexHull(np.concatenate(corners)).volume
    )
