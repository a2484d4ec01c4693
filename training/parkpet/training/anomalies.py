"""Simulated anomalies for MetaAD's auxiliary path. They know nothing of any disease."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from parkpet.imaging.inputs import InputSpec, brain_mask
from parkpet.imaging.smoothing import blur
from parkpet.imaging.volume import Floats
from parkpet.method.presets import AnomalyRecipe, Noise


def _sides(recipe: AnomalyRecipe, spec: InputSpec, rng: np.random.Generator) -> NDArray[np.int64]:
    """In voxels."""
    shape, spacing = np.array(spec.shape), np.array(spec.spacing_mm)
    if recipe.most_side_mm is None:
        least = np.round(recipe.least_side_mm / spacing).astype(int)
        return np.asarray(rng.integers(least, np.maximum(shape // 3, least), endpoint=True))
    size_mm = np.exp(rng.uniform(*np.log([recipe.least_side_mm, recipe.most_side_mm])))
    sides = np.round(size_mm * rng.lognormal(0, 0.2, 3) / spacing)
    return np.asarray(sides.clip(1, shape), np.int64)


def _box(recipe: AnomalyRecipe, spec: InputSpec, rng: np.random.Generator) -> Floats:
    shape, spacing, sides = (
        np.array(spec.shape),
        np.array(spec.spacing_mm),
        _sides(recipe, spec, rng),
    )
    cells = np.ceil(sides * spacing / recipe.coarse_mm).astype(int)
    coarse = rng.poisson(1.0, cells) if recipe.noise is Noise.POISSON else rng.normal(0, 1, cells)
    coarse = np.roll(coarse, rng.integers(coarse.shape), axis=(0, 1, 2)).astype(np.float32)
    coarse += recipe.solid_share * (1 - coarse)
    noise = ndimage.zoom(coarse, sides / coarse.shape, order=1, mode="nearest", grid_mode=True)
    sign = -1 if rng.random() < recipe.negative_share else 1
    centre = np.unravel_index(rng.choice(np.flatnonzero(brain_mask(spec))), spec.shape)
    corner = np.clip(centre - sides // 2, 0, shape - sides)
    field = np.zeros(spec.shape, np.float32)
    field[tuple(map(slice, corner, corner + sides))] = sign * rng.uniform(*recipe.amplitude) * noise
    return field + field[::-1] if rng.random() < recipe.mirrored_share else field


def with_anomalies(
    scans: Tensor,
    resolutions_mm: Sequence[float],
    recipe: AnomalyRecipe,
    spec: InputSpec,
    rng: np.random.Generator,
) -> Tensor:
    fields = np.zeros(scans.shape, np.float32)
    for field, own_mm in zip(fields, resolutions_mm, strict=True):
        for _ in range(rng.integers(1, recipe.most_boxes, endpoint=True)):
            field += _box(recipe, spec, rng)
        fwhm_mm = max(recipe.fwhm_mm, own_mm * recipe.at_scan_resolution)
        field[:] = blur(field, fwhm_mm / spec.grid.spacing_mm)
    change = torch.from_numpy(fields).to(scans.device)
    return scans * (1 + change).clamp(min=0.1) if recipe.multiply else scans + change
