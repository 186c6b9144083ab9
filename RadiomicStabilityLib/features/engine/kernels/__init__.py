"""The numba kernels, which reduce arrays to the statistics of `families.sums`.

Texture kernels read gray levels from one flat, padded array (see `RoiLayout`), where 0 marks the
background and a neighbor is at a fixed offset. They do not validate their arguments.
"""
