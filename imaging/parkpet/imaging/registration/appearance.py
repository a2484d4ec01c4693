"""What a brain may look like in MNI space: the template, with a free gain in every region.

Registration fits these gains along with the transform. Disease, the scalp and the scanner's
resolution are then explained by the gains, and do not pull on the geometry.
"""

from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np

from parkpet.imaging.anatomy import GRID, anatomy, template
from parkpet.imaging.regions import GREY_UPTAKE, SCALP_UPTAKE, STRIATUM, WHITE_UPTAKE, Region
from parkpet.imaging.registration.affine import Target
from parkpet.imaging.registration.regression import Regressors
from parkpet.imaging.smoothing import block_means, blur, missing_fwhm
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats, Grid, Mask, scaling

BOX = Grid((48, 58, 48), GRID.affine @ scaling(2.0, 0.5))
"""The anatomy's extent in 4 mm voxels."""

NOMINAL_FWHM_MM = 10.0
OUTLINE_FWHM_MM = 20.0
# The anatomy's 2 mm voxels and their averaging into 4 mm ones already blur this much.
_BOX_FWHM_MM = 2.9


@dataclass(frozen=True, eq=False)
class Appearance:
    outline: Target
    """A few images at low resolution, for finding the head."""
    detail: Target
    """Every image at the nominal resolution, at a sample of the voxels."""
    near_brain: Mask
    """The voxels of BOX that `basis` and `brain` hold."""
    basis: Regressors
    """Left and right of each region, white matter, fluid, scalp, a constant, two blurs."""
    brain: Mask
    healthy: Floats
    """The sharp template on BOX."""


def at_resolution(images: Floats, fwhm_mm: float) -> Floats:
    """Sharp images on BOX, as a scanner of this resolution would show them."""
    return blur(images, missing_fwhm(fwhm_mm, _BOX_FWHM_MM) / BOX.spacing_mm)


def on_box(data: Floats) -> Floats:
    return block_means(data, (2, 2, 2))


@cache
def grey_by_region() -> Floats:
    """Grey matter fractions on BOX, with shape (region, left and right, *BOX.shape)."""
    head = anatomy()
    region_of = np.array([list(Region).index(region) for region in head.parcel_regions])
    index = np.nonzero(head.grey)
    right = (index[0] >= GRID.shape[0] // 2).astype(int)
    grey = np.zeros((len(Region), 2, *BOX.shape), np.float32)
    cells = (region_of[head.parcels[index]], right, *(axis // 2 for axis in index))
    np.add.at(grey.reshape(-1), np.ravel_multi_index(cells, grey.shape), head.grey[index] / 8)
    return grey


@cache
def appearance(tracer: Tracer) -> Appearance:
    head = anatomy()
    gains = np.array([GREY_UPTAKE[tracer][region] for region in Region], np.float32)
    grey = grey_by_region()
    white = on_box(head.white) * WHITE_UPTAKE[tracer]
    scalp = on_box(head.scalp) * SCALP_UPTAKE[tracer]
    brain = on_box(head.brain)
    fluid = np.maximum(brain - on_box(head.grey + head.white), 0)
    healthy = on_box(template(tracer).data)
    constant = np.ones_like(brain)
    every_second = np.zeros(BOX.shape, bool)
    every_second[::2, ::2, ::2] = True

    def uptake(*regions: Region) -> Floats:
        indices = [list(Region).index(region) for region in regions]
        total: Floats = np.tensordot(gains[indices], grey[indices].sum(axis=1), 1)
        return total

    striatum, cerebellum = uptake(*STRIATUM), uptake(Region.CEREBELLUM)
    rest = healthy - striatum - cerebellum - scalp
    outline = at_resolution(
        np.stack([rest, striatum, cerebellum, scalp, constant]), OUTLINE_FWHM_MM
    )
    around_brain = at_resolution(brain, 24.0) > 0.04
    thinned = every_second & (np.indices(BOX.shape).sum(axis=0) % 4 == 0)

    nominal = at_resolution(healthy, NOMINAL_FWHM_MM)
    sides = (side * gain for both, gain in zip(grey, gains, strict=True) for side in both)
    tissues = chain(sides, (white, fluid, scalp, constant))
    images = (at_resolution(tissue, NOMINAL_FWHM_MM) for tissue in tissues)
    blurs = (at_resolution(healthy, fwhm_mm) - nominal for fwhm_mm in (13.0, 6.0))
    # One image at a time, since fresh memory is most of the cost of a cold start.
    basis = np.empty((2 * len(Region) + 6, *BOX.shape), np.float32)
    for into, image in zip(basis, chain(images, blurs), strict=True):
        into[:] = image
    near_brain = at_resolution(brain, 12.0) > 0.1
    return Appearance(
        outline=Target.of(outline, BOX, around_brain & thinned),
        detail=Target.of(basis, BOX, near_brain & every_second),
        near_brain=near_brain,
        basis=Regressors.of(basis.reshape(len(basis), -1).compress(near_brain.ravel(), axis=1)),
        brain=brain[near_brain] > 0.5,
        healthy=healthy,
    )
