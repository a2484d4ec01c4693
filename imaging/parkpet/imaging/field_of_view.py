"""Telling what the scanner measured from padding, and padding from lost data.

SciPy and nibabel take longer to import than a scan takes to read, so they load when needed.
"""

from functools import cache

import numpy as np

from parkpet.imaging.anatomy import anatomy
from parkpet.imaging.refusal import Reason, Refusal
from parkpet.imaging.registration.appearance import BOX, at_resolution, on_box
from parkpet.imaging.smoothing import block_means
from parkpet.imaging.volume import Floats, Mask, Volume, scaling, transform

_LEAST_LUMP_MM3 = 500.0
# A short field of view cuts the lowest brain, and the affine then hides most of what is dark.
_DARK, _DARK_BELOW, _BELOW_MM = 0.03, 0.15, -32.0
_LEAST_DARK_ML = 3.0
_FADE_MM = 13.0


def canonical(volume: Volume) -> Volume:
    """A view with the axes closest to RAS, so that the storage order cannot change a reading."""
    from nibabel import orientations

    order = orientations.io_orientation(volume.affine)
    affine = volume.affine @ orientations.inv_ornt_aff(order, volume.data.shape)
    return Volume(orientations.apply_orientation(volume.data, order), affine)


def binned(volume: Volume, spacing_mm: float) -> Volume:
    """A copy with voxels averaged in boxes of up to `spacing_mm`, and NaN for infinity."""
    sizes = np.clip((spacing_mm / volume.grid.spacing_mm + 1e-3).astype(int), 1, volume.data.shape)
    with np.errstate(invalid="ignore", over="ignore"):
        data = np.array(block_means(volume.data, sizes), np.float32, order="C")
    data[np.isinf(data)] = np.nan
    return Volume(data, volume.affine @ scaling(sizes, (sizes - 1) / 2))


def _on_border(labels: np.ndarray) -> np.ndarray:
    return np.concatenate([labels.take([0, -1], axis).ravel() for axis in range(3)])


def _grown(mask: Mask) -> Mask:
    grown = mask.copy()
    for axis in range(3):
        source, into = np.moveaxis(mask, axis, 0), np.moveaxis(grown, axis, 0)
        into[1:] |= source[:-1]
        into[:-1] |= source[1:]
    return grown


def without_padding(head: Volume) -> tuple[Volume, Floats]:
    """Turn zeros that reach the border into NaN. Also return the indices of enclosed holes."""
    lost = np.isnan(head.data)
    blank = lost | (head.data == 0)
    if not blank.any():
        return head, np.zeros((3, 0))
    from scipy import ndimage

    labels, count = ndimage.label(blank)
    is_padding = np.zeros(count + 1, bool)
    is_padding[_on_border(labels)] = True
    voxels = np.flatnonzero(blank)
    enclosed = voxels[~is_padding.take(labels.take(voxels))]
    padding = blank.copy()
    padding.put(enclosed, False)
    # Clipped noise leaves scattered zeros. A solid lump of them was NaN before some export.
    lumps = labels.take(enclosed)
    is_lump = np.bincount(lumps) * head.grid.spacing_mm.prod() > _LEAST_LUMP_MM3
    holes = np.unravel_index(enclosed[lost.take(enclosed) | is_lump[lumps]], lost.shape)
    # Resampling mixes the padding into the voxels next to it.
    data = head.data.copy()
    data[_grown(padding)] = np.nan
    return Volume(data, head.affine), np.array(holes, float)


@cache
def _brain_points() -> tuple[Mask, Floats]:
    inside = at_resolution(on_box(anatomy().brain), 12.0) > 0.6
    return inside, BOX.points()[:, inside]


def without_faded_padding(head: Volume, smoothed: Volume, affine: Floats) -> Volume | None:
    """Mask padding that smoothing or spline resampling has left not quite zero, if there is any.

    It shows as brain that is darker than any lesion: scatter and blur leave those some counts.
    The head's values are about 1 in the brain.
    """
    inside, points = _brain_points()
    dark = np.zeros(BOX.shape, bool)
    darkest = np.where(points[2] < _BELOW_MM, _DARK_BELOW, _DARK)
    values = smoothed.sample(transform(affine, points))
    dark[inside] = values < darkest
    # Next to exact padding, which is NaN by now, the faded part is only a thin layer.
    least_ml = _LEAST_DARK_ML / (6 if np.isnan(values).any() else 1)
    if dark.sum() * BOX.spacing_mm.prod() / 1000 < least_ml:
        return None
    from scipy import ndimage

    distance_mm = ndimage.distance_transform_edt(~dark, sampling=BOX.spacing_mm)
    in_scan = Volume(distance_mm, affine @ BOX.affine).resampled(head.grid, outside=_FADE_MM)
    return Volume(np.where(in_scan.data < _FADE_MM, np.float32(np.nan), head.data), head.affine)


def require_every_slice(head: Volume) -> None:
    """Refuse a head with a blank slice through it."""
    measured = np.isfinite(head.data) & (head.data != 0)
    by_column = measured.sum(axis=2, dtype=np.int32)
    for counts in (by_column.sum(axis=1), by_column.sum(axis=0), measured.sum((0, 1), np.int32)):
        solid = np.flatnonzero(counts > 0.2 * counts.max())
        if len(solid) and (blank := np.sum(counts[solid[0] : solid[-1]] == 0)):
            raise Refusal(
                Reason.MISSING_SLICES,
                f"{blank} of the slices through the head are blank. Export the whole series again.",
            )
