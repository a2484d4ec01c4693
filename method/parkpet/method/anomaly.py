"""MetaAD's residual map and its four scores, as fractions of the brain's mean uptake."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from parkpet.imaging.inputs import Prepared
from parkpet.imaging.volume import Floats


def residual_map(scan: Prepared, reconstruction: Floats) -> Floats:
    """The scan minus its healthy reconstruction, and 0 outside the brain or the field of view."""
    residual = (scan.data - reconstruction) / scan.brain_mean
    return np.where(scan.seen, residual, 0).astype(np.float32)


@dataclass(frozen=True)
class Scores:
    hma: float
    """Highest metabolic anomaly."""
    lma: float
    """Lowest metabolic anomaly."""
    amr: float
    """Abnormal metabolism range."""
    amc: float
    """Averaged metabolism change."""

    @classmethod
    def of(cls, residuals: Floats) -> Self:
        """Score the residuals of the voxels that were seen."""
        highest, lowest = float(residuals.max()), float(residuals.min())
        return cls(highest, lowest, highest - lowest, float(np.abs(residuals).mean()))
