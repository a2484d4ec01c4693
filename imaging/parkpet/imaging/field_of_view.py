"""Telling what the scanner measured from padding, and padding from lost data."""

import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation
from scipy import ndimage

from parkpet.imaging.refusal import Reason, Refusal
from parkpet.imaging.smoothing import block_means
from parkpet.imaging.volume import Floats, Mask, Volume, scaling


def canonical(volume: Volume) -> Volume:
    """A view with the axes closest to RAS, so that the storage order cannot change a reading."""
    order = io_orientation(volume.affine)
    affine = volume.affine @ inv_ornt_aff(order, volume.data.shape)
    return Volume(apply_orientation(volume.data, order), affine)


def binned(volume: Volume, spacing_mm: float) -> Volume:
    """A copy with voxels averaged in boxes of up to `spacing_mm`, and NaN for infinity."""
    sizes = np.clip((spacing_mm / volume.grid.spacing_mm + 1e-3).astype(int), 1, volume.data.shape)
    with np.errstate(invalid="ignore", over="ignore"):
        data = np.array(block_means(volume.data, sizes), np.float32, order="C")
    data[np.isinf(data)] = np.nan
    return Volume(data, volume.affine @ scaling(sizes, (sizes - 1) / 2))


def _on_border(labels: np.ndarray) -> np.ndarray:
    return np.unique(np.concatenate([labels.take([0, -1], axis).ravel() for axis in range(3)]))


def _grown(mask: Mask) -> Mask:
    grown = mask.copy()
    for axis in range(3):
        source, into = np.moveaxis(mask, axis, 0), np.moveaxis(grown, axis, 0)
        into[1:] |= source[:-1]
        into[:-1] |= source[1:]
    return grown


def without_padding(head: Volume) -> tuple[Volume, Floats]:
    """Turn zeros that reach the border into NaN. Also return the indices of NaN that does not."""
    lost = np.isnan(head.data)
    blank = lost | (head.data == 0)
    if not blank.any():
        return head, np.zeros((3, 0))
    labels, count = ndimage.label(blank)
    is_padding = np.zeros(count + 1, bool)
    is_padding[_on_border(labels)] = True
    is_padding[0] = False
    padding = is_padding[labels]
    holes = np.array(np.unravel_index(np.flatnonzero(lost & ~padding), lost.shape), float)
    # Resampling mixes the padding into the voxels next to it.
    return Volume(np.where(_grown(padding), np.float32(np.nan), head.data), head.affine), holes


def require_every_slice(head: Volume) -> None:
    """Refuse a head with a blank slice through it."""
    measured = np.isfinite(head.data) & (head.data != 0)
    for others in ((1, 2), (0, 2), (0, 1)):
        counts = measured.sum(axis=others, dtype=np.int32)
        solid = np.flatnonzero(counts > 0.2 * counts.max())
        if len(solid) and (blank := np.sum(counts[solid[0] : solid[-1]] == 0)):
            raise Refusal(
                Reason.MISSING_SLICES,
                f"{blank} of the slices through the head are blank. Export the whole series again.",
            )
