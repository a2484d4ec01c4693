"""Head motion between the frames of a dynamic scan."""

import numpy as np

from parkpet.imaging.registration.affine import Target, correlation, fit
from parkpet.imaging.smoothing import smooth
from parkpet.imaging.volume import Floats, Volume, transform

_LEAST_MATCH = 0.8


def _outline(volume: Volume, fwhm_mm: float) -> Volume:
    finite = np.nan_to_num(volume.data, nan=0, posinf=0, neginf=0)
    coarse = smooth(Volume(finite, volume.affine), fwhm_mm, fwhm_mm / 2.5)
    return Volume(coarse.data / (np.abs(coarse.data).max() or 1), coarse.affine)


def realign(frame: Volume, reference: Volume) -> Volume:
    """Move a frame rigidly onto the reference's grid; leave it as it is if the two do not match."""
    motion: Floats = np.eye(4)
    for fwhm_mm, tolerance_mm in ((20.0, 0.1), (10.0, 0.02)):
        fixed, moving = _outline(reference, fwhm_mm), _outline(frame, fwhm_mm)
        head = fixed.data > 0.1
        if not head.any():
            return frame
        target = Target.of(np.stack([fixed.data, np.ones_like(fixed.data)]), fixed.grid, head)
        motion = fit(target, moving, motion, 6, tolerance_mm)
    values = moving.sample(transform(motion, target.points))
    known = ~np.isnan(values)
    if correlation(values[known], target.basis[0, known]) < _LEAST_MATCH:
        return frame
    return frame.moved(np.linalg.inv(motion)).resampled(reference.grid)
