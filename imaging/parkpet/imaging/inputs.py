"""Preparing an aligned scan for one model. Training and serving both call `prepare`."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat, PositiveInt

from parkpet.imaging.alignment import Aligned
from parkpet.imaging.anatomy import GRID, anatomy, template
from parkpet.imaging.smoothing import blur, missing_fwhm, smooth
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats, Grid, Mask, Volume, scaling

PREPARATION_VERSION = 1
"""Raise it with any change that alters what `align` and `prepare` hand to a model."""

_FILL_FWHM_MM = 24.0


class Intensity(StrEnum):
    BRAIN_MEAN = "brain_mean"
    Z_SCORE = "z_score"
    MIN_MAX = "min_max"


class InputSpec(BaseModel):
    """The grid in MNI space (RAS order), resolution and intensity scale that a model expects."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    spacing_mm: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    origin_mm: tuple[float, float, float]
    fwhm_mm: NonNegativeFloat
    """Sharper scans are smoothed to this resolution. Smoother ones are left as they are."""
    intensity: Intensity

    @property
    def grid(self) -> Grid:
        return Grid(self.shape, scaling(self.spacing_mm, self.origin_mm))

    @property
    def background(self) -> float:
        """The value outside the brain. Except for z-scores, it is also that of no uptake."""
        return -1.0 if self.intensity is Intensity.MIN_MAX else 0.0


@dataclass(frozen=True, eq=False)
class Prepared:
    data: Floats
    seen: Mask
    """Inside both the brain and the field of view."""
    brain_mean: float
    """How much of `data`'s scale is the brain's mean uptake."""


@cache
def brain_mask(spec: InputSpec) -> Mask:
    brain = smooth(Volume(anatomy().brain, GRID.affine), max(spec.spacing_mm))
    return brain.resampled(spec.grid, outside=0).data > 0.5


@cache
def _healthy(spec: InputSpec, tracer: Tracer) -> Floats:
    return smooth(template(tracer), 7.0).resampled(spec.grid, outside=0).data


def _filled(data: Floats, spec: InputSpec, tracer: Tracer) -> Floats:
    """Continue a scan beyond its field of view, with the template at the level of nearby tissue."""
    unknown = np.isnan(data)
    if not unknown.any():
        return data
    healthy, seen = _healthy(spec, tracer), brain_mask(spec) & ~unknown
    sums = np.where(seen, np.stack([data, healthy]), np.float32(0))
    sums = blur(sums, _FILL_FWHM_MM / spec.grid.spacing_mm) + 1e-3 * sums.mean(
        (1, 2, 3), keepdims=True
    )
    return np.where(unknown, healthy * sums[0] / sums[1], data)


def prepare(aligned: Aligned, spec: InputSpec) -> Prepared:
    return prepare_each(aligned, [spec])[0]


def prepare_each(aligned: Aligned, specs: Sequence[InputSpec]) -> list[Prepared]:
    """`prepare` for several models. Those that agree on the grid often share most of the work."""
    sampler = _Sampler(aligned)
    return [_prepared([sampler], spec)[0] for spec in specs]


def common_fwhm_mm(scans: Sequence[Aligned], spec: InputSpec) -> float:
    return max(spec.fwhm_mm, *(scan.quality.mni_fwhm_mm for scan in scans))


def prepare_alike(scans: Sequence[Aligned], spec: InputSpec) -> list[Prepared]:
    """Prepare scans at the resolution of the smoothest, from what is in view in all of them."""
    return _prepared([_Sampler(scan) for scan in scans], spec)


class _Sampler:
    """Samples one scan on models' grids, and keeps each result for the next model."""

    def __init__(self, scan: Aligned) -> None:
        self.scan = scan
        self._samples: dict[tuple[object, ...], Floats] = {}

    def sample(self, spec: InputSpec, fwhm_mm: float) -> tuple[Floats, float]:
        """The scan on the model's grid, and the smoothing that it still lacks."""
        head, to_scan = self.scan.head, self.scan.transform
        missing_mm = missing_fwhm(fwhm_mm, self.scan.quality.mni_fwhm_mm)
        # Smooth just enough in the scan's space to prevent aliasing, the rest on the small grid.
        before_mm = min(missing_mm, 1.25 * max(spec.spacing_mm))
        key = (spec.shape, spec.spacing_mm, spec.origin_mm, before_mm)
        if key not in self._samples:
            smoothed = smooth(head, before_mm * to_scan.scale) if before_mm else head
            self._samples[key] = to_scan.sample(smoothed, spec.grid)
        return self._samples[key], missing_fwhm(missing_mm, before_mm)


def _prepared(samplers: Sequence[_Sampler], spec: InputSpec) -> list[Prepared]:
    scans = [sampler.scan for sampler in samplers]
    samples = [sampler.sample(spec, common_fwhm_mm(scans, spec)) for sampler in samplers]
    unknown = np.any([np.isnan(sampled) for sampled, _ in samples], axis=0)
    prepared = []
    for scan, (sampled, after_mm) in zip(scans, samples, strict=True):
        data = _filled(np.where(unknown, np.float32(np.nan), sampled), spec, scan.tracer)
        data = blur(data, after_mm / spec.grid.spacing_mm) if after_mm else data
        prepared.append(_scaled(data, unknown, spec))
    return prepared


def _scaled(data: Floats, unknown: Mask, spec: InputSpec) -> Prepared:
    # Only the brain counts, so that the scalp, or its removal, changes nothing.
    brain = brain_mask(spec)
    inside = data[brain]
    match spec.intensity:
        case Intensity.BRAIN_MEAN:
            zero, unit = 0.0, inside.mean()
        case Intensity.Z_SCORE:
            zero, unit = inside.mean(), inside.std()
        case Intensity.MIN_MAX:
            zero = unit = inside.max() / 2
    scaled = np.where(brain, (data - zero) / unit, spec.background).astype(np.float32)
    return Prepared(scaled, brain & ~unknown, float(inside.mean() / unit))
