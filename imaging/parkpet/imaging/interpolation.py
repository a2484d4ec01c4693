"""Trilinear interpolation, with the results of SciPy's `map_coordinates` in a third of its time."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

CHUNK_POINTS = 40_000
"""Few enough for the temporaries to stay in the processor's cache."""


@np.errstate(invalid="ignore", over="ignore")
def interpolate(
    data: NDArray[np.floating[Any]], indices: NDArray[np.floating[Any]], outside: float = np.nan
) -> NDArray[np.floating[Any]]:
    """The values at fractional indices, whose first axis holds the three coordinates.

    A value is NaN if any of its eight neighbours is.
    """
    if data.flags.f_contiguous:
        data, indices = data.T, indices[::-1]
    voxels, points = data.ravel(), indices.reshape(3, -1)
    last = np.array(data.shape, points.dtype)[:, None] - 1
    _, rows, columns = data.shape
    strides = np.array([rows * columns, columns, 1.0]) * (last[:, 0] > 0)
    neighbours = [voxels[int(strides @ corner) :] for corner in product((0, 1), repeat=3)]

    result = np.empty(points.shape[1], data.dtype)
    for start in range(0, len(result), CHUNK_POINTS):
        chunk = slice(start, start + CHUNK_POINTS)
        within = points[:, chunk].clip(0, last)
        is_outside = (within != points[:, chunk]).any(axis=0)
        low = np.fmin(np.floor(within), np.maximum(last - 1, 0))
        within -= low
        first = (strides @ low).astype(np.intp)
        values: NDArray[np.floating[Any]] = np.empty((8, len(first)), data.dtype)
        for into, shifted in zip(values, neighbours, strict=True):
            shifted.take(first, out=into, mode="wrap")
        for fraction in within.astype(data.dtype, copy=False):
            values, above = values.reshape(2, -1, len(first))
            above -= values
            above *= fraction
            values += above
        result[chunk] = values[0]
        result[chunk][is_outside] = outside
    return result.reshape(indices.shape[1:])
