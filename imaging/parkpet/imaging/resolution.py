"""A scan's resolution, from how much blur the template needs to look like it."""

from functools import cache

import numpy as np

from parkpet.imaging.registration.appearance import appearance, at_resolution
from parkpet.imaging.smoothing import missing_fwhm
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats

_LADDER_MM = (6.0, 7.0, 8.5, 10.0, 12.0, 14.0, 16.0, 18.0, 21.0, 25.0)
_SHARPEST_MM = 3.0


@cache
def _ladder(tracer: Tracer) -> Floats:
    looks = appearance(tracer)
    return np.stack([at_resolution(looks.healthy, mm)[looks.near_brain] for mm in _LADDER_MM])


def estimate_fwhm(values: Floats, added_fwhm_mm: float, tracer: Tracer) -> float:
    """The resolution, in MNI millimetres, of a registered scan before `added_fwhm_mm` of smoothing.

    `values` are the voxels near the brain. The scan and the template at a ladder of resolutions go
    through the same regression, so that what is out of view does not bias the result.
    """
    basis = appearance(tracer).basis.first(-1)
    known = ~np.isnan(values)
    gains = basis.fit(np.vstack([values, _ladder(tracer)]), known)
    contrast = (gains[:-1].T @ basis.rows[:-1, ::4]).compress(known[::4], axis=1).std(axis=1)
    scan, *ladder = gains[-1] / (contrast + 1e-9)
    total_mm = float(np.interp(scan, np.maximum.accumulate(ladder), _LADDER_MM))
    return max(missing_fwhm(total_mm, added_fwhm_mm), _SHARPEST_MM)
