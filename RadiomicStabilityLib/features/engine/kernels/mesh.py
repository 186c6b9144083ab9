"""The surface mesh of an ROI: its marching-cubes cases and its maximum diameters.

Mesh vertices lie halfway between voxel centers, so their coordinates are doubled to be integers.
"""

import math

import numpy as np

from RadiomicStabilityLib.features.engine.kernels.common import Array, allocate_zeros
from RadiomicStabilityLib.features.engine.kernels.jit import int64, jit_helper, jit_kernel, uint64

HalfSpacing = tuple[float, float, float]
Coordinates = tuple[Array, Array, Array]


@jit_kernel
def trace_surface(
    mask_array: Array, coordinates: Coordinates, spacing: tuple[float, float, float]
) -> tuple[Array, Array, Array, Array, Array, int]:
    """Return the results of `_scan_cells` and `_find_longest_chords`.

    They are the cases, products, chords, vertices, corner indices and corner count. `coordinates`
    has, per axis, a 0 for the padding and then the index from 1 that each plane of `mask_array` had
    before empty planes were removed.
    """
    depth, height, width = mask_array.shape
    shape = depth + 2, height + 2, width + 2
    padded = allocate_zeros(shape[0] * shape[1] * shape[2], np.uint8).reshape(shape)
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                padded[z + 1, y + 1, uint64(x + 1)] = mask_array[z, y, x]
    cases, products = (
        allocate_zeros(1024, np.int64).reshape(256, 4),
        allocate_zeros(16, np.int64).reshape(4, 4),
    )
    vertices, chords = _scan_cells(padded, coordinates, cases, products), np.empty(4)
    zs, ys, xs = coordinates
    spans = 2 * zs[depth] + 4, 2 * ys[height] + 4, 2 * xs[width] + 4
    half_spacing = spacing[0] / 2, spacing[1] / 2, spacing[2] / 2
    corner_indices, corner_count = _find_longest_chords(vertices, spans, half_spacing, chords)
    return cases, products, chords, vertices, corner_indices, corner_count


@jit_helper
def _scan_cells(padded: Array, coordinates: Coordinates, cases: Array, products: Array) -> Array:
    """Walk the cells between voxel centers, and return the mesh's vertices as z, y, x, z, ...

    Bit 4 dz + 2 dy + dx of a case is the corner at that step. cases[case] gains (1, z, y, x) for
    each cell, and `products` the outer product of (1, z, y, x) with itself for each voxel.
    """
    depth, height, width = padded.shape
    crossing_count = 0
    for z in range(depth - 1):
        for y in range(height - 1):
            for x in range(width - 1):
                value = padded[z, y, x]
                crossing_count += (value ^ padded[z + 1, y, x]) + (value ^ padded[z, y + 1, x])
                crossing_count += value ^ padded[z, y, uint64(x + 1)]
    vertices = np.empty(3 * crossing_count + 3, np.int64)
    row = np.empty(width, np.uint8)
    write_index, (zs, ys, xs) = 0, coordinates
    for plane in range(depth - 1):
        for line in range(height - 1):
            z, y = zs[plane], ys[line]
            voxel_count = sum_x = sum_xx = 0
            for k in range(width):
                lower_bits = padded[plane, line, k] | padded[plane, line + 1, k] << 2
                upper_bits = padded[plane + 1, line, k] | padded[plane + 1, line + 1, k] << 2
                row[k] = lower_bits | upper_bits << 4
            for k in range(width - 1):
                x = xs[k] * int64(row[k] & 1)
                voxel_count, sum_x, sum_xx = voxel_count + (x != 0), sum_x + x, sum_xx + x * x
            factors, by_x = (1, z, y), (sum_x, z * sum_x, y * sum_x, sum_xx)
            for a in range(3):
                for b in range(a + 1):
                    products[a, b] += voxel_count * factors[a] * factors[b]
            for b in range(4):
                products[3, b] += by_x[b]
            for k in range(width - 1):
                case = int64(row[k]) | int64(row[uint64(k + 1)]) << 1
                if case == 0 or case == 255:
                    continue
                x = xs[k]
                cases[case, 0] += 1
                cases[case, 1] += z
                cases[case, 2] += y
                cases[case, 3] += x
                for axis in range(3):
                    vertices[uint64(write_index)] = 2 * z + (axis == 0)
                    vertices[uint64(write_index + 1)] = 2 * y + (axis == 1)
                    vertices[uint64(write_index + 2)] = 2 * x + (axis == 2)
                    write_index += 3 * ((case ^ case >> (4 >> axis)) & 1)
    return vertices


@jit_helper
def _find_max_squared_distance(
    vertices: Array, vertex_indices: Array, count: int, half_spacing: HalfSpacing, points: Array
) -> float:
    """Return the largest squared distance among the vertices at `vertex_indices`."""
    stride = len(points) // 4
    for k in range(count):
        for axis in range(3):
            points[axis * stride + k] = (
                vertices[uint64(3 * vertex_indices[k] + axis)] * half_spacing[axis]
            )
        points[3 * stride + k] = 0
    for k in range(count):
        z, y, x = points[k], points[stride + k], points[2 * stride + k]
        for other in range(k):
            dz, dy, dx = (
                points[other] - z,
                points[uint64(stride + other)] - y,
                points[uint64(2 * stride + other)] - x,
            )
            square, best = dz * dz + dy * dy + dx * dx, points[uint64(3 * stride + other)]
            points[uint64(3 * stride + other)] = square if square > best else best
    longest = 0.0
    for k in range(count):
        longest = max(longest, points[3 * stride + k])
    return longest


@jit_helper
def _append_hull_chain(
    vertices: Array,
    ends: Array,
    first: int,
    row_count: int,
    axes: tuple[int, int],
    hull: Array,
    size: int,
) -> int:
    """Append one side of a plane's convex hull, given each row's outermost vertex on that side."""
    along, across = axes
    base, sign = size, 1 - 2 * (first & 1)
    for row in range(row_count):
        c = ends[uint64(first + 2 * row)]
        if c < 0:
            continue
        while size >= base + 2:
            a, b = hull[uint64(size - 2)], hull[uint64(size - 1)]
            u, v = vertices[uint64(3 * a + along)], vertices[uint64(3 * a + across)]
            turn = (vertices[uint64(3 * b + along)] - u) * (vertices[uint64(3 * c + across)] - v)
            turn -= (vertices[uint64(3 * b + across)] - v) * (row - u)
            if sign * turn > 0:
                break
            size -= 1
        hull[uint64(size)] = c
        size += 1
    return size


@jit_helper
def _find_longest_chords(
    vertices: Array, spans: tuple[int, ...], half_spacing: HalfSpacing, chords: Array
) -> tuple[Array, int]:
    """Fill in the longest chord within a plane across each axis, then the longest of all.

    Both ends of a longest chord are corners of a convex hull, and a corner of the solid's hull is
    one in all three planes through it. `spans` exceed the coordinates; `half_spacing` gives mm.
    Return the indices of the vertices that are corners in all three planes, and their count.
    """
    count = len(vertices) // 3 - 1
    hull_axis_bits, hull = np.empty(count, np.int64), np.empty(2 * count, np.int64)
    points = np.empty(8 * count)
    for vertex in range(count):
        hull_axis_bits[vertex] = 0
    for axis in range(3):
        along, across = (axis + 1) % 3, (axis + 2) % 3
        row_count = spans[along]
        ends = np.empty(2 * spans[axis] * row_count, np.int64)
        for end in range(len(ends)):
            ends[end] = -1
        # Vertices were listed in rising order along every line.
        for vertex in range(count):
            end = 2 * (vertices[3 * vertex + axis] * row_count + vertices[3 * vertex + along])
            ends[uint64(end + 1)] = vertex
            ends[uint64(end)] = vertex if ends[uint64(end)] < 0 else ends[uint64(end)]
        longest = 0.0
        for plane in range(spans[axis]):
            size = plane - plane
            for side in range(2):
                size = _append_hull_chain(
                    vertices,
                    ends,
                    2 * plane * row_count + side,
                    row_count,
                    (along, across),
                    hull,
                    size,
                )
            for k in range(size):
                hull_axis_bits[hull[k]] |= 1 << axis
            longest = max(
                longest, _find_max_squared_distance(vertices, hull, size, half_spacing, points)
            )
        chords[axis] = math.sqrt(longest)
    size = count - count
    for vertex in range(count):
        hull[size] = vertex
        size += hull_axis_bits[vertex] == 7
    chords[3] = math.sqrt(_find_max_squared_distance(vertices, hull, size, half_spacing, points))
    return hull, size
