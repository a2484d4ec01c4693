"""Noise for training scans that changes everything but regional uptake.

Sites, populations and phantoms differ most in the fine structure within regions. Hiding that
structure leaves a network the regional means, which carry over better.
"""

from functools import cache

import numpy as np

from parkpet.imaging.inputs import InputSpec, brain_mask
from parkpet.imaging.registration.appearance import BOX, grey_by_region
from parkpet.imaging.smoothing import blur
from parkpet.imaging.volume import Floats, Volume


@cache
def _regions(spec: InputSpec) -> Floats:
    """Orthonormal columns that span the regions' grey matter maps."""
    maps = [
        Volume(grey, BOX.affine).resampled(spec.grid, 0).data for grey in grey_by_region().sum(1)
    ]
    inside = np.stack(maps)[:, brain_mask(spec)]
    return np.linalg.qr(inside.T)[0]


def jitter(
    count: int, spec: InputSpec, size: float, fwhm_mm: float, rng: np.random.Generator
) -> Floats:
    """Smooth fields, alike on both sides, whose standard deviation is up to `size`."""
    noise = rng.random((count, *spec.shape), dtype=np.float32) - 0.5
    fields = blur(noise + noise[:, ::-1], fwhm_mm / spec.grid.spacing_mm).reshape(count, -1)
    brain, regions = np.flatnonzero(brain_mask(spec)), _regions(spec)
    inside = fields.take(brain, axis=1)
    inside -= inside @ regions @ regions.T
    result = np.zeros_like(fields)
    result[:, brain] = inside * (size / inside.std() * rng.uniform(0.4, 1, (count, 1)))
    return result.reshape(count, 1, *spec.shape)
