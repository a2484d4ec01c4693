"""What any format's shape and affine must satisfy to place a volume."""

from collections.abc import Sequence

import numpy as np

from parkpet.imaging.refusal import Reason, Refusal
from parkpet.imaging.volume import Floats

_MIN_SPACING_MM, _MAX_SPACING_MM = 0.05, 50.0
_MAX_ORIGIN_MM = 1e6
_MIN_SQUARENESS = 0.5  # A voxel's volume over the product of its edges.


def check_shape(shape: Sequence[int]) -> None:
    if len(shape) < 3 or min(shape) < 2:
        raise Refusal(
            Reason.NOT_A_VOLUME,
            "The image is a single slice. Send the whole series, as a folder, zip or 3D file.",
        )


def is_sound(affine: Floats) -> bool:
    spacing_mm = np.linalg.norm(affine[:3, :3], axis=0)
    return bool(
        np.all(np.abs(affine) < _MAX_ORIGIN_MM)
        and np.all((spacing_mm >= _MIN_SPACING_MM) & (spacing_mm <= _MAX_SPACING_MM))
        and abs(np.linalg.det(affine[:3, :3])) >= _MIN_SQUARENESS * spacing_mm.prod()
    )


def unsound() -> Refusal:
    return Refusal(
        Reason.BAD_GEOMETRY,
        "The header's voxel size, axes or position are missing or impossible (voxels of "
        f"{_MIN_SPACING_MM:g} to {_MAX_SPACING_MM:g} mm are read). "
        "Check its units, or export the scan again.",
    )
