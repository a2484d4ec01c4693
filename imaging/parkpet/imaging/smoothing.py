"""Gaussian smoothing as one matrix product per axis, which can also coarsen the grid."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from parkpet.imaging.volume import Floats, Volume, scaling

SIGMA_PER_FWHM = 1 / math.sqrt(8 * math.log(2))
_ROWS_PER_BLOCK = 16


def missing_fwhm(wanted_mm: float, present_mm: float) -> float:
    """The width of the kernel that takes one resolution to another: widths add in quadrature."""
    return math.sqrt(max(wanted_mm**2 - present_mm**2, 0.0))


def per_axis(data: Floats, matrices: Sequence[Floats]) -> Floats:
    """Multiply the last three axes of `data` by one matrix each."""
    first, second, third = matrices
    *batch, nx, ny, nz = data.shape
    data = (first @ data.reshape(*batch, nx, ny * nz)).reshape(*batch, len(first), ny, nz)
    data = second @ data
    result: Floats = (data.reshape(-1, nz) @ third.T).reshape(*data.shape[:-1], len(third))
    return result


def kernel(size: int, sigma: float, step: int = 1) -> Floats:
    """Rows that average a Gaussian neighbourhood of every `step`-th voxel, centred in the axis."""
    centres = np.arange(_first_centre(size, step), size, step)
    # Below 0.6 voxels a sampled Gaussian is narrower than its sigma says; three taps are exact.
    distance = np.abs(np.arange(size) - centres[:, None])
    if sigma < 0.6:
        weights = (distance == 0) * (1 - sigma**2) + (distance == 1) * sigma**2 / 2
    else:
        weights = np.exp(-0.5 * (distance / sigma) ** 2) * (distance < 4 * sigma)
    matrix: Floats = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return matrix


def _first_centre(size: int, step: int) -> int:
    return (size - 1) % step // 2


class _Block(NamedTuple):
    rows: slice
    columns: slice
    weights: Floats


@lru_cache(maxsize=64)
def _blocks(size: int, sigma: float, step: int) -> list[_Block]:
    """A kernel as blocks along its diagonal, which leave out most of its zeros."""
    matrix, blocks = kernel(size, sigma, step), []
    for start in range(0, len(matrix), _ROWS_PER_BLOCK):
        rows = slice(start, min(start + _ROWS_PER_BLOCK, len(matrix)))
        used = np.flatnonzero(matrix[rows].any(axis=0))
        columns = slice(used[0], used[-1] + 1)
        blocks.append(_Block(rows, columns, matrix[rows, columns].copy()))
    return blocks


def blur(data: Floats, fwhm_voxels: ArrayLike, steps: Sequence[int] = (1, 1, 1)) -> Floats:
    """Smooth the last three axes of an array that has no NaN."""
    *batch, nx, ny, nz = data.shape
    sigmas = np.full(3, SIGMA_PER_FWHM) * fwhm_voxels
    first, second, third = map(_blocks, (nx, ny, nz), sigmas, steps)
    mx, my, mz = (blocks[-1].rows.stop for blocks in (first, second, third))
    data = data.reshape(*batch, nx, ny * nz)
    result = np.empty((*batch, mx, my, mz), np.result_type(data, np.float32))
    for volume in np.ndindex(*batch):
        # One slab goes through all three axes while it is in the processor's cache.
        for planes, neighbours, across in first:
            slab = (across @ data[volume][neighbours]).reshape(-1, ny, nz)
            halfway = np.empty((len(slab), my, nz), result.dtype)
            for rows, columns, weights in second:
                np.matmul(weights, slab[:, columns], out=halfway[:, rows])
            lines, into = halfway.reshape(-1, nz), result[volume][planes].reshape(-1, mz)
            for rows, columns, weights in third:
                np.matmul(lines[:, columns], weights.T, out=into[:, rows])
    return result


def smooth(volume: Volume, fwhm_mm: float, spacing_mm: float = 0.0) -> Volume:
    """Smooth over the measured voxels alone, dropping voxels while the spacing stays in bounds.

    A voxel of the result is NaN where most of its neighbourhood was.
    """
    spacing = volume.grid.spacing_mm
    steps = [max(int(spacing_mm / mm + 1e-3), 1) for mm in spacing]
    affine = volume.affine @ scaling(steps, list(map(_first_centre, volume.data.shape, steps)))
    unknown = np.isnan(volume.data)
    if not unknown.any():
        return Volume(blur(volume.data, fwhm_mm / spacing, steps), affine)
    measured = volume.data.copy()
    measured[unknown] = 0
    total = blur(measured, fwhm_mm / spacing, steps)
    np.logical_not(unknown, out=measured)
    weight = blur(measured, fwhm_mm / spacing, steps)
    weight[weight <= 0.5] = np.nan
    total /= weight
    return Volume(total, affine)


def block_means(data: Floats, sizes: Sequence[int]) -> Floats:
    """Average boxes of voxels, dropping what is left over at the far end of each axis."""
    whole = tuple(
        slice(length // size * size) for length, size in zip(data.shape, sizes, strict=True)
    )
    # NumPy's vector instructions need to walk memory forwards.
    backwards = tuple(axis for axis, stride in enumerate(data.strides) if stride < 0)
    data = np.flip(data[whole], backwards)
    for axis in np.argsort(data.strides)[::-1]:
        size = sizes[axis]
        if size > 1:
            along = np.moveaxis(data, axis, 0)
            total = along[::size] + along[1::size]
            for start in range(2, size):
                total += along[start::size]
            data = np.moveaxis(total, 0, axis)
    count = int(math.prod(sizes))
    return np.flip(data / count if count > 1 else data, backwards)
