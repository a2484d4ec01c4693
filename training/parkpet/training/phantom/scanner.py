"""A PET scanner: pose, field of view, resolution, scatter and noise."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from parkpet.imaging.anatomy import GRID, anatomy
from parkpet.imaging.smoothing import blur, missing_fwhm
from parkpet.imaging.volume import Floats, Grid, Volume, rotation, scaling, transform
from parkpet.training.phantom.head import grid_points, random_field

_BRAIN_CENTRE_MM = np.array([0.0, -20.0, 8.0])
# The anatomy's 2 mm voxels and two linear interpolations blur this much on their own.
_BUILT_IN_FWHM_MM = 3.0
_NECK_VOXELS = 30
_BRAIN_BQ_PER_ML = 12_000


def draw_pose(rng: np.random.Generator) -> Floats:
    """An affine from the person's own MNI-like frame to the scanner's."""
    tilt = np.clip(rng.normal(0, (11, 4, 5)), -30, 30)
    size = rng.normal(0.92, 0.045) * rng.normal(1, 0.035, 3)
    pose = rotation(tilt) @ scaling(size)
    pose[:3, 3] = rng.normal(0, (30, 60, 300)) - pose[:3, :3] @ _BRAIN_CENTRE_MM
    return pose


@cache
def _brain_points() -> Floats:
    return grid_points()[:, anatomy().brain > 0.5][:, ::50].copy()


def centred_grid(shape: tuple[int, ...], spacing_mm: Floats, centre_mm: Floats) -> Grid:
    return Grid(shape, scaling(spacing_mm, centre_mm - spacing_mm * (np.array(shape) - 1) / 2))


@dataclass(frozen=True, eq=False)
class Scanner:
    pose: Floats
    grid: Grid
    fwhm_mm: float
    noise: float
    """Standard deviation in the brain, as a fraction of its mean."""
    scatter: float
    """The fraction of counts that scatter correction left behind."""
    bias: float
    """Standard deviation of a smooth error in the scanner's sensitivity."""
    attenuation: float
    """How much of the fall towards the centre remains: 0 if fully corrected, 1 if not at all."""
    stripped: bool
    """Whether all but the brain has been set to zero, as some research archives do."""

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        pose = draw_pose(rng)
        brain = transform(pose, _brain_points())
        # One scan in five has a short field of view, which clips the lowest cerebellum.
        below_mm = rng.uniform(-16, 0) if rng.random() < 0.2 else rng.uniform(0, 35)
        bottom, top = brain[2].min() - below_mm, brain[2].max() + rng.uniform(2, 30)
        pixel_mm, slice_mm = rng.uniform(1.8, 2.7), rng.choice([2.0, 2.43, 2.8, 3.27])
        width = round(rng.uniform(235, 280) / pixel_mm)
        centre = np.array([*brain[:2].mean(axis=1) + rng.uniform(-10, 10, 2), (bottom + top) / 2])
        # Most scans are as reconstructed; research archives hold smoothed ones too.
        fwhm_mm = rng.uniform(3.5, 9) if rng.random() < 0.7 else rng.uniform(9, 16)
        return cls(
            pose=pose,
            grid=centred_grid(
                (width, width, round((top - bottom) / slice_mm)),
                np.array([rng.choice([-1, 1]) * pixel_mm, -pixel_mm, slice_mm]),
                centre,
            ),
            fwhm_mm=fwhm_mm,
            noise=rng.uniform(0.03, 0.14) * min(6 / fwhm_mm, 1) ** 2,
            scatter=rng.uniform(0, 0.15),
            bias=rng.uniform(0.01, 0.03),
            attenuation=rng.uniform(0, 0.2),
            stripped=rng.random() < 0.1,
        )

    def image(self, uptake: Floats, rng: np.random.Generator) -> Volume:
        """Scan a head given on GRID, in Bq/ml."""
        size = np.cbrt(np.linalg.det(self.pose[:3, :3]))
        voxel_mm = size * GRID.spacing_mm
        uptake = uptake * anatomy().transmission ** np.float32(self.attenuation)
        counts = blur(uptake, missing_fwhm(self.fwhm_mm, _BUILT_IN_FWHM_MM) / voxel_mm)
        counts += self.scatter * (blur(uptake, 60 / voxel_mm) - counts)
        counts *= np.exp(self.bias * random_field(rng, 90.0))
        counts /= counts[anatomy().brain > 0.5].mean()
        with_neck = np.pad(counts, ((0, 0), (0, 0), (_NECK_VOXELS, 0)), mode="edge")
        head = Volume(with_neck, self.pose @ GRID.affine @ scaling(shift=(0, 0, -_NECK_VOXELS)))
        clean = head.resampled(self.grid, outside=0).data
        noise = rng.standard_normal(clean.shape, dtype=np.float32)
        noise = blur(noise, 0.7 * self.fwhm_mm / self.grid.spacing_mm)
        noise *= self.noise / noise.std()
        noisy = clean + noise * np.sqrt(np.maximum(clean, 0) + np.float32(0.002))
        return Volume(noisy * np.float32(_BRAIN_BQ_PER_ML), self.grid.affine)
