"""The limits past which an image is refused. Disease, however severe, stays inside them."""

import numpy as np

from parkpet.imaging.anatomy import GRID, anatomy
from parkpet.imaging.quality import Contrast, Quality
from parkpet.imaging.refusal import Reason, Refusal
from parkpet.imaging.regions import DEEP, Region
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats, Grid, Volume

LEAST_MATCH = 0.92
MOST_WARP_MM = 5.0
MOST_FWHM_MM = 20.0
MOST_ATTENUATION = 0.8
MOST_PEAK = 12.0
# SPM's standard box clips the lowest cerebellum and the rim of the cortex.
LEAST_COVERAGE = dict.fromkeys(Region, 0.7) | dict.fromkeys(DEEP, 0.9) | {Region.PONS: 0.7}
_BRAINLIKE_MATCH = 0.87
_LARGEST_VOXEL_MM = 8.5
_WIDEST_VIEW_MM = 3000.0
_LARGEST_HOLE_ML = 0.25


def no_brain(tracer: Tracer) -> Refusal:
    return Refusal(
        Reason.NO_BRAIN_FOUND,
        f"Nothing in the image registers to the {tracer.name} brain template. It may be MR or CT, "
        "another body part, only part of a head or very noisy, or its header may have the wrong "
        f"orientation or voxel size. Send an {tracer.name} PET of the whole brain.",
    )


def require_plausible_size(grid: Grid) -> None:
    spacing_mm = grid.spacing_mm
    extent_mm = spacing_mm * grid.shape
    if spacing_mm.max() > _LARGEST_VOXEL_MM or not 70 < extent_mm.max() < _WIDEST_VIEW_MM:
        size = " × ".join(f"{mm:.3g}" for mm in spacing_mm)
        raise Refusal(
            Reason.BAD_GEOMETRY,
            f"Voxels of {size} mm and a field of view of {extent_mm.max():.0f} mm cannot show a "
            "brain. Check the voxel size and its unit in the header.",
        )
    if extent_mm.min() < 40:
        raise Refusal(
            Reason.INCOMPLETE_COVERAGE,
            f"The image is only {extent_mm.min():.0f} mm thick. Send the whole brain.",
        )


def require_uptake(values: Floats) -> None:
    """Refuse a blank image, or a CT, from its values alone."""
    if np.mean(np.abs(values + 1000) < 60) > 0.1 and values.max() < 3100:
        raise Refusal(
            Reason.NOT_PET, "The values are Hounsfield units, so this is a CT. Send the PET series."
        )
    if values.max() <= max(values.min(), 0):
        raise Refusal(Reason.EMPTY_IMAGE, "The image holds no uptake. Export the scan again.")


def _require_tracer(contrast: Contrast, tracer: Tracer) -> None:
    if tracer is Tracer.CFT:
        if contrast.striatum < 1.45:
            raise Refusal(
                Reason.WRONG_TRACER,
                "The striatum does not stand out as it does with CFT. Check the scan's tracer.",
            )
    elif contrast.striatum > 1.9:
        raise Refusal(
            Reason.WRONG_TRACER,
            f"The striatum is {contrast.striatum:.1f} times as bright as the cortex, as in a "
            "dopamine transporter or FDOPA scan. Send the FDG scan.",
        )
    elif contrast.white_matter > 0.88 or contrast.ventricles > 0.95:
        raise Refusal(
            Reason.NOT_PET,
            "White matter or the ventricles are as bright as the cortex, as in MR, CT or another "
            "tracer. Send the FDG PET scan.",
        )


def _require_coverage(coverage: dict[Region, float]) -> None:
    region = min(Region, key=lambda region: coverage[region] / LEAST_COVERAGE[region])
    if coverage[region] < LEAST_COVERAGE[region]:
        raise Refusal(
            Reason.INCOMPLETE_COVERAGE,
            f"Only {int(100 * coverage[region])}% of the {region} region on one side is in view "
            f"({LEAST_COVERAGE[region]:.0%} needed). "
            "Reconstruct it with the whole brain in the field of view.",
        )


def _require_no_holes(holes_mni: Floats, voxel_ml: float) -> None:
    if not holes_mni.size:
        return
    tissue = Volume(anatomy().grey + anatomy().white, GRID.affine).sample(holes_mni, outside=0)
    lost_ml = np.sum(tissue > 0.9) * voxel_ml
    if lost_ml > _LARGEST_HOLE_ML:
        raise Refusal(
            Reason.MISSING_VOXELS,
            f"About {lost_ml:.1f} ml inside the brain is NaN or exactly zero. "
            "Send the scan as it was before masking.",
        )


def require_fit(quality: Quality, tracer: Tracer, holes_mni: Floats, voxel_ml: float) -> None:
    """Refuse a registered scan that is unfit. `holes_mni` are its enclosed blank voxels."""
    # Other causes can be named only once the image is known to be roughly a brain.
    if not quality.match >= _BRAINLIKE_MATCH:
        raise no_brain(tracer)
    _require_no_holes(holes_mni, voxel_ml)
    if quality.contrast.peak > MOST_PEAK:
        raise Refusal(
            Reason.IMPLAUSIBLE_VALUES,
            f"Part of the brain is {quality.contrast.peak:.0f} times as bright as the cortex, as "
            "after a wrong scale factor or a failed reconstruction. Export the scan again.",
        )
    _require_tracer(quality.contrast, tracer)
    _require_coverage(quality.coverage)
    if quality.match < LEAST_MATCH:
        raise no_brain(tracer)
    if tracer is Tracer.FDG and quality.contrast.attenuation > MOST_ATTENUATION:
        raise Refusal(
            Reason.NOT_ATTENUATION_CORRECTED,
            "Uptake falls towards the centre of the head, as it does without attenuation "
            "correction. Send the corrected series.",
        )
    if quality.warp_mm > MOST_WARP_MM:
        raise no_brain(tracer)
    if quality.fwhm_mm > MOST_FWHM_MM:
        raise Refusal(
            Reason.TOO_SMOOTH,
            f"The scan's resolution is about {quality.fwhm_mm:.0f} mm ({MOST_FWHM_MM:.0f} mm at "
            "most). Send it as it was before smoothing.",
        )
