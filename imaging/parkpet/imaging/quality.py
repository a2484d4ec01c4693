"""Measurements of a registered scan that say whether it is fit to read."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from parkpet.imaging.anatomy import anatomy
from parkpet.imaging.regions import CORTEX, STRIATUM, Region
from parkpet.imaging.registration.affine import correlation
from parkpet.imaging.registration.appearance import (
    BOX,
    appearance,
    at_resolution,
    grey_by_region,
    on_box,
)
from parkpet.imaging.registration.regression import Regressors
from parkpet.imaging.registration.warp import Transform
from parkpet.imaging.resolution import estimate_fwhm
from parkpet.imaging.smoothing import missing_fwhm, smooth
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats, Mask, Volume

_MATCH_FWHM_MM = 14.0


@dataclass(frozen=True)
class Contrast:
    """Uptake as a ratio to the healthier cortex. It tells tracers and modalities apart."""

    peak: float
    striatum: float
    white_matter: float
    ventricles: float
    attenuation: float
    """How much of an uncorrected scan's fall towards the centre shows: 0 is none and 1 is all."""


@dataclass(frozen=True)
class Quality:
    match: float
    """Correlation with the template after regional gains, leaving out the worst fifth of voxels."""
    coverage: dict[Region, float]
    """The share of each region that is in the field of view, on its worse side."""
    fwhm_mm: float
    mni_fwhm_mm: float
    warp_mm: float
    """The mean displacement that the warp adds to the affine, inside the brain."""
    contrast: Contrast


@dataclass(frozen=True, eq=False)
class _Probes:
    """Voxels of BOX that are purely one tissue, in any head."""

    brain: Mask
    cortex: Mask
    striatum: Mask
    white_matter: Mask
    ventricles: Mask
    shallow: Mask
    deep: Mask
    transmission: Floats
    inner: Mask
    """The brain without the rim that skull-stripping takes."""
    cores: Floats
    """Weights over `inner` by region and side. Each sums to 1."""


@cache
def _probes() -> _Probes:
    head, grey = anatomy(), grey_by_region().sum(axis=1)
    brain, transmission = on_box(head.brain), on_box(head.transmission)
    fluid = at_resolution(brain - on_box(head.grey + head.white), 6.0)
    inner_grey = (grey.sum(axis=0) > 0.5) & (at_resolution(brain, 8.0) > 0.9)
    inner = at_resolution(brain, 14.0) > 0.85
    cores = grey_by_region().reshape(len(Region), 2, -1).compress(inner.ravel(), axis=2)
    low, high = np.quantile(transmission[inner_grey], [0.3, 0.7])
    return _Probes(
        brain=brain > 0.5,
        cortex=grey[[region in CORTEX for region in Region]].sum(axis=0) > 0.6,
        striatum=grey[[region in STRIATUM for region in Region]].sum(axis=0) > 0.7,
        white_matter=at_resolution(on_box(head.white), 8.0) > 0.9,
        ventricles=(fluid > 0.55) & (at_resolution(brain, 16.0) > 0.97),
        shallow=inner_grey & (transmission > high),
        deep=inner_grey & (transmission < low),
        transmission=transmission,
        inner=inner,
        cores=cores / cores.sum(axis=2, keepdims=True),
    )


def _level(values: Floats, quantile: float = 0.5) -> float:
    """A quantile of the measured values, kept positive so that ratios exist."""
    known = values[~np.isnan(values)]
    return max(float(np.quantile(known, quantile)), 1e-6) if known.size else 1e-6


def _contrast(image: Floats, healthy: Floats) -> Contrast:
    probes = _probes()
    cortex = _level(image[probes.cortex], 0.8)

    def fall(values: Floats) -> float:
        return float(np.log(_level(values[probes.deep]) / _level(values[probes.shallow])))

    return Contrast(
        peak=_level(image[probes.brain], 1.0) / cortex,
        striatum=_level(image[probes.striatum], 0.9) / cortex,
        white_matter=_level(image[probes.white_matter]) / cortex,
        ventricles=_level(image[probes.ventricles]) / cortex,
        attenuation=fall(image / np.maximum(healthy, 1e-3)) / fall(probes.transmission),
    )


@cache
def _match_sample(tracer: Tracer) -> tuple[NDArray[np.intp], Regressors]:
    """Every second voxel of BOX in the brain, and the basis there."""
    looks = appearance(tracer)
    chosen = 2 * np.flatnonzero(looks.brain[::2])
    return np.flatnonzero(looks.near_brain)[chosen], Regressors.of(looks.basis.rows[:, chosen])


def _match(image: Floats, fwhm_mm: float, tracer: Tracer) -> float:
    """Compared at a low resolution, where one person's gyri look like another's."""
    voxels, basis = _match_sample(tracer)
    smoothed = smooth(Volume(image, BOX.affine), missing_fwhm(_MATCH_FWHM_MM, fwhm_mm))
    values = smoothed.data.take(voxels)
    kept = known = ~np.isnan(values)
    # Refitting without the worst voxels keeps an infarct from spoiling the gains around it.
    for _ in range(3):
        fitted = basis.fit(values, kept) @ basis.rows
        error = np.abs(values - fitted)
        kept = known & (error <= _level(error[known], 0.8))
    return correlation(values[kept], fitted[kept])


def assess(scan: Volume, added_fwhm_mm: float, to_scan: Transform, tracer: Tracer) -> Quality:
    """Measure a scan that has been smoothed by `added_fwhm_mm`."""
    looks, probes = appearance(tracer), _probes()
    image = to_scan.sample(scan, BOX)
    added_fwhm_mm /= to_scan.scale
    fwhm_mm = estimate_fwhm(image[looks.near_brain], added_fwhm_mm, tracer)
    total_mm = float(np.hypot(fwhm_mm, added_fwhm_mm))
    coverage = (probes.cores @ np.isfinite(image[probes.inner]).astype(np.float32)).min(axis=1)
    displacement = to_scan.displacement(BOX).reshape(3, -1).compress(probes.brain.ravel(), axis=1)
    return Quality(
        match=_match(image, total_mm, tracer),
        coverage=dict(zip(Region, np.minimum(coverage, 1).tolist(), strict=True)),
        fwhm_mm=fwhm_mm * to_scan.scale,
        mni_fwhm_mm=fwhm_mm,
        warp_mm=float(np.linalg.norm(displacement, axis=0).mean()),
        contrast=_contrast(image, at_resolution(looks.healthy, total_mm)),
    )
