"""Finding the head anywhere in the field of view, whatever the origin says."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from parkpet.imaging.registration.affine import Target, correlation, fit
from parkpet.imaging.registration.regression import regress
from parkpet.imaging.smoothing import blur
from parkpet.imaging.volume import Floats, Volume, rotation, scaling, transform

_GOOD_MATCH = 0.93
_PLACES = 3
_STARTS_PER_PLACE = 3
# Brain size against MNI's, which is a large adult's: from a toddler's up.
SIZE_RANGE = (0.6, 1.3)


def _poses() -> Floats:
    turns = [(pitch, 0, 0) for pitch in (-35, -18, 0, 18, 35)]
    turns += [(pitch, 0, yaw) for pitch, yaw in product((-20, 20), (-25, 25))]
    turns += [(pitch, roll, 0) for pitch, roll in product((-20, 20), (-25, 25))]
    return np.array([scaling(size) @ rotation(turn) for size in (0.78, 0.95) for turn in turns])


_POSES = _poses()


def _highest_around(data: Floats) -> Floats:
    """The maximum of each voxel and its 26 neighbours."""
    data = np.pad(data, 1, mode="edge")
    for _ in range(3):
        data = np.moveaxis(np.maximum(np.maximum(data[:-2], data[1:-1]), data[2:]), 0, -1)
    return data


def _places(scan: Volume) -> Floats:
    """The centres of brain-sized blobs, the most prominent first."""
    margin = 6
    # The square root keeps a small, very hot organ such as the bladder from winning.
    data = np.pad(np.sqrt(np.maximum(scan.data, 0)), margin)
    spacing = scan.grid.spacing_mm
    blobs = blur(data, 80 / spacing) - blur(data, 160 / spacing)
    peaks = np.argwhere((blobs == _highest_around(blobs)) & (blobs > 0))
    best = peaks[np.argsort(-blobs[*peaks.T])[:_PLACES]]
    return transform(scan.affine, best.T - float(margin)).T


def _starts(outline: Target, scan: Volume) -> Iterator[Floats]:
    points, expected = outline.points[:, ::5], outline.basis[[0, 2], ::5].sum(axis=0)
    for place in _places(scan):
        starts = scaling(shift=place) @ _POSES @ scaling(shift=-outline.centre)
        seen = scan.sample(np.stack([transform(start, points) for start in starts], axis=1), 0)
        scores = [correlation(np.sqrt(np.maximum(values, 0)), expected) for values in seen]
        yield from starts[np.argsort(scores)[::-1][:_STARTS_PER_PLACE]]


def is_head_shaped(affine: Floats) -> bool:
    if not np.isfinite(affine).all():
        return False
    sizes = np.linalg.svd(affine[:3, :3], compute_uv=False)
    return bool(SIZE_RANGE[0] < sizes[2] and sizes[0] < min(SIZE_RANGE[1], 1.45 * sizes[2]))


def _match(outline: Target, scan: Volume, affine: Floats) -> float:
    values = scan.sample(transform(affine, outline.points))
    known = ~np.isnan(values)
    gains = regress(outline.basis, np.nan_to_num(values), known)
    if gains[0] <= 0 or known.mean() < 0.25 or not is_head_shaped(affine):
        return 0.0
    return correlation(values[known], gains @ outline.basis[:, known])


def find_head(outline: Target, scan: Volume) -> Floats | None:
    """A rough affine from MNI space into a coarse scan, or None if nothing is brain-shaped."""
    best, best_match = None, 0.0
    for start in _starts(outline, scan):
        affine = fit(outline, scan, start, 7, tolerance_mm=0.5)
        match = _match(outline, scan, affine)
        if match > best_match:
            best, best_match = affine, match
        if match > _GOOD_MATCH:
            break
    return best
