"""Gaussian smoothing as one matrix product per axis, which can also coarsen the grid."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from parkpet.imaging.volume import Floats, Volume, scaling

SIGMA_PER_FWHM = 1 / math.sqrt(8 * math.log(2))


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


@lru_cache(maxsize=64)
def _kernel(size: int, sigma: float, step: int) -> Floats:
    """Rows that average a Gaussian neighbourhood of every `step`-th voxel, centred in the axis."""
    centres = np.arange(_first_centre(size, step), size, step)
    # Below 0.6 voxels a sampled Gaussian is narrower than its sigma says; three taps are exact.
    distance = np.abs(np.arange(size) - centres[:, None])
    if sigma < 0.6:
        weights = (distance == 0) * (1 - sigma**2) + (distance == 1) * sigma**2 / 2
    else:
        weights = np.exp(-0.5 * (distance / sigma) ** 2) * (distance < 4 * sigma)
    kernel: Floats = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return kernel


def _first_centre(size: int, step: int) -> int:
    return (size - 1) % step // 2


def blur(data: Floats, fwhm_voxels: ArrayLike, steps: Sequence[int] = (1, 1, 1)) -> Floats:
    """Smooth the last three axes of an array that has no NaN."""
    sigmas = np.broadcast_to(fwhm_voxels, 3) * SIGMA_PER_FWHM
    return per_axis(data, list(map(_kernel, data.shape[-3:], sigmas, steps)))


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
    total = blur(np.where(unknown, np.float32(0), volume.data), fwhm_mm / spacing, steps)
    weight = blur((~unknown).astype(np.float32), fwhm_mm / spacing, steps)
    return Volume(total / np.where(weight > 0.5, weight, np.float32(np.nan)), affine)


def block_means(data: Floats, sizes: Sequence[int]) -> Floats:
    """Average boxes of voxels, dropping what is left over at the far end of each axis."""
    for axis in np.argsort(data.strides)[::-1]:
        size = sizes[axis]
        if size > 1:
            along = np.moveaxis(data, axis, 0)
            end = len(along) // size * size
            total = along[0:end:size] + along[1:end:size]
            for start in range(2, size):
                total += along[start:end:size]
            total /= size
            data = np.moveaxis(total, 0, axis)
    return data
