"""One-dimensional convolution along an axis, for the separable filters."""

import numpy as np

from RadiomicStabilityLib.features.engine.kernels.common import Array
from RadiomicStabilityLib.features.engine.kernels.jit import jit_kernel, uint64

TAP_GROUP_SIZE = 3
_SEGMENT_LENGTH = 1024  # Output elements that stay in the cache while all taps are added.


@jit_kernel
def correlate_axis(
    values: Array, sources: Array, offsets: Array, weights: Array, output: Array
) -> None:
    """Set output[a, i, b] to the sum over k of weights[k] * values[a, sources[i + offsets[k]], b].

    A negative source stands for 0. The number of taps is a multiple of TAP_GROUP_SIZE. They are
    added one by one in the arrays' dtype, as in PyWavelets, whatever the arrays' extent.
    """
    outer_count, length, inner_count = output.shape
    flat_values, flat_output = values.reshape(-1), output.reshape(-1)
    line = np.empty(len(sources), values.dtype)
    for outer in range(outer_count):
        base = outer * values.shape[1]
        if inner_count == 1:
            for index in range(len(sources)):
                source = sources[index]
                line[index] = flat_values[uint64(base + source)] if source >= 0 else 0.0
            start = outer * length
            for index in range(length):
                flat_output[uint64(start + index)] = 0
            for tap in range(0, len(offsets), TAP_GROUP_SIZE):
                a, b, c = offsets[tap], offsets[tap + 1], offsets[tap + 2]
                u, v, w = weights[tap], weights[tap + 1], weights[tap + 2]
                for index in range(length):
                    flat_output[uint64(start + index)] = (
                        flat_output[uint64(start + index)]
                        + u * line[uint64(a + index)]
                        + v * line[uint64(b + index)]
                        + w * line[uint64(c + index)]
                    )
            continue
        for first in range(0, inner_count, _SEGMENT_LENGTH):
            count = min(_SEGMENT_LENGTH, inner_count - first)
            for row in range(length):
                start = (outer * length + row) * inner_count + first
                for index in range(count):
                    flat_output[uint64(start + index)] = 0
                for tap in range(0, len(offsets), TAP_GROUP_SIZE):
                    a, b = sources[row + offsets[tap]], sources[row + offsets[tap + 1]]
                    c = sources[row + offsets[tap + 2]]
                    u, v = weights[tap] * (a >= 0), weights[tap + 1] * (b >= 0)
                    w = weights[tap + 2] * (c >= 0)
                    a = (base + max(a, 0)) * inner_count + first
                    b = (base + max(b, 0)) * inner_count + first
                    c = (base + max(c, 0)) * inner_count + first
                    for index in range(count):
                        flat_output[uint64(start + index)] = (
                            flat_output[uint64(start + index)]
                            + u * flat_values[uint64(a + index)]
                            + v * flat_values[uint64(b + index)]
                            + w * flat_values[uint64(c + index)]
                        )
