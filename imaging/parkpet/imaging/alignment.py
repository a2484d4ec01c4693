"""From a decoded scan to one that is registered to MNI space and fit to read."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from parkpet.imaging import field_of_view, fitness
from parkpet.imaging.quality import Quality, assess
from parkpet.imaging.registration.affine import fit
from parkpet.imaging.registration.appearance import OUTLINE_FWHM_MM, appearance
from parkpet.imaging.registration.search import find_head, is_head_shaped
from parkpet.imaging.registration.warp import Transform, fit_warp
from parkpet.imaging.smoothing import missing_fwhm, smooth
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats, Volume, transform

_HEAD_CORNERS_MM = np.array(list(product((-88.0, 88.0), (-122.0, 90.0), (-88.0, 98.0)))).T
_FINEST_SPACING_MM = 2.5
_FIT_SMOOTHING_MM = 6.0


@dataclass(frozen=True, eq=False)
class Aligned:
    head: Volume
    """The scan around the brain, in its own space, with NaN outside the field of view."""
    tracer: Tracer
    transform: Transform
    quality: Quality


def align(scan: Volume, tracer: Tracer) -> Aligned:
    """Register a scan and check it. Raises `Refusal` if it is unfit to read."""
    fitness.require_plausible_size(scan.grid)
    scan = field_of_view.canonical(scan)
    affine, level = _locate(scan, tracer)
    around_head = scan.cropped(transform(affine, _HEAD_CORNERS_MM))
    field_of_view.require_every_slice(around_head)
    head, holes = field_of_view.without_padding(
        field_of_view.binned(around_head, _FINEST_SPACING_MM)
    )
    head = Volume(head.data / np.float32(level), head.affine)

    smoothed, affine = _refine(head, affine, tracer)
    if masked := field_of_view.without_faded_padding(head, smoothed, affine):
        head = masked
        smoothed, affine = _refine(head, affine, tracer)
    if not is_head_shaped(affine):
        raise fitness.no_brain(tracer)
    to_scan = fit_warp(smoothed, affine, tracer)
    quality = assess(smoothed, _FIT_SMOOTHING_MM, to_scan, tracer)
    holes_mni = transform(np.linalg.inv(affine) @ head.affine, holes)
    fitness.require_fit(quality, tracer, holes_mni, head.grid.spacing_mm.prod() / 1000)
    return Aligned(head, tracer, to_scan, quality)


def _refine(head: Volume, affine: Floats, tracer: Tracer) -> tuple[Volume, Floats]:
    smoothed = smooth(head, _FIT_SMOOTHING_MM)
    return smoothed, fit(appearance(tracer).detail, smoothed, affine, 12, tolerance_mm=0.05)


def _locate(scan: Volume, tracer: Tracer) -> tuple[Floats, float]:
    """A rough affine from MNI space, and the scan's typical value in the brain."""
    coarse = field_of_view.binned(scan, 8.5)
    values = np.nan_to_num(coarse.data)
    fitness.require_uptake(values)
    peak = float(values.max())
    coarse = Volume(np.clip(values, -peak, None) / np.float32(peak), coarse.affine)
    coarse = smooth(coarse, missing_fwhm(OUTLINE_FWHM_MM, 11.0))
    outline = appearance(tracer).outline
    affine = find_head(outline, coarse)
    if affine is None:
        raise fitness.no_brain(tracer)
    inside = coarse.sample(transform(affine, outline.points))
    return affine, peak * max(float(np.nanpercentile(inside, 75)), 1e-6)
