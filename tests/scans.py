"""Scans with known content, for tests and benchmarks."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from parkpet.imaging.alignment import align
from parkpet.imaging.anatomy import GRID, anatomy
from parkpet.imaging.decoding import decode, pack
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Grid, Volume, scaling, transform
from parkpet.training.phantom.disease import Condition, Disease
from parkpet.training.phantom.head import ellipsoid
from parkpet.training.phantom.scanner import centred_grid
from parkpet.training.phantom.subject import Subject

SEED = 77
"""The reference models were trained on another."""

SPM_BOX = Grid((79, 95, 68), scaling((-2, 2, 2), (78, -112, -50)))
REAL_TEMPLATES = ("della-rosa", "chinese-116")

# Centre and radii in MNI mm, and the change. Each is planted on both sides, without the atlas.
# The radii are such that, after blur, each region falls about as far as in a typical phantom.
PATTERNS = {
    "IPD": [
        ((24, 0, 1), (11, 18, 11), 0.08),
        ((11, -18, 7), (11, 16, 11), 0.04),
        ((0, -28, -33), (16, 14, 13), 0.04),
        ((24, -62, -38), (30, 30, 22), 0.04),
        ((38, -56, 44), (26, 26, 26), -0.09),
        ((20, -86, 6), (28, 22, 26), -0.07),
        ((40, 28, 28), (22, 32, 28), -0.05),
    ],
    "MSA-P": [((27, -6, 3), (8, 12, 11), -0.38), ((23, 10, 0), (8, 9, 11), -0.26)],
    "MSA-C": [((24, -62, -38), (30, 30, 22), -0.30), ((0, -28, -33), (16, 14, 13), -0.20)],
    "PSP": [
        ((0, 26, 34), (20, 48, 40), -0.17),
        ((0, -22, -12), (16, 15, 13), -0.22),
        ((13, 10, 8), (10, 19, 17), -0.25),
        ((11, -18, 7), (11, 16, 11), -0.14),
    ],
}


def real_template(real_data, name):
    return decode(pack(real_data / "fdg" / name / "template.nii.gz")).volume


def subject(condition=Condition.HEALTHY, number=0, **scanner):
    """A subject in an ordinary scanner, with the whole head in view."""
    drawn = Subject.draw(SEED, number, condition)
    centre = transform(drawn.scanner.pose, np.array([0.0, -20.0, -5.0]))
    grid = centred_grid((112, 112, 84), np.array([-2.1, -2.1, 2.43]), centre)
    ordinary = {"grid": grid, "fwhm_mm": 5.5, "noise": 0.06, "stripped": False}
    return replace(drawn, scanner=replace(drawn.scanner, **ordinary | scanner))


def lopsided_msa():
    return replace(subject(), disease=Disease(Condition.MSA_P, 1.1, 0.6, 0.2)).scan()


def lesion(centre_mm):
    """A −30% sphere, 24 mm across, as a factor on the anatomy's grid."""
    return 1 - 0.3 * ellipsoid(centre_mm, 12)


def grey_matter_points(rng, count, least_x_mm=0):
    points = GRID.points()[:, anatomy().grey > 0.7].T
    return rng.choice(points[(points[:, 2] > -45) & (np.abs(points[:, 0]) > least_x_mm)], count)


def pattern(name):
    """Where ellipsoids overlap, the larger change holds."""
    factor = np.ones(GRID.shape, np.float32)
    for centre, radii, change in sorted(PATTERNS[name], key=lambda part: abs(part[2])):
        one_side = ellipsoid(centre, radii)
        factor[one_side + one_side[::-1] > 0] = 1 + change
    return factor


def planted(scan, factor):
    """Multiply a finished scan by a factor in MNI space, blurred as an 8 mm scanner would."""
    blurred = Volume(ndimage.gaussian_filter(factor, 8 / 2.355 / 2), GRID.affine)
    in_scan = blurred.moved(align(scan, Tracer.FDG).transform.affine).resampled(scan.grid, 1)
    return Volume(scan.data * in_scan.data, scan.affine)


def on_scanner_grid(scan, degrees=(15, -6, 9), shape=(168, 168, 148), spacing_mm=(2.04, 2.04, 1.5)):
    """Tilt a scan, move it far from the origin, and sample it as a scanner would."""
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    motion[:3, 3] = (40, -130, -610)
    middle = transform(motion @ scan.affine, np.array(scan.data.shape) / 2)
    grid = centred_grid(shape, np.multiply(spacing_mm, (-1, -1, 1)), middle + np.array([9, -14, 6]))
    return scan.moved(motion).resampled(grid, outside=0)


def numbers(reading):
    """Every probability and score in a reading."""
    indices = [x for i in (reading.indices, *reading.members) for x in (i.ipd, i.msa, i.psp)]
    scores = reading.anomaly
    return [reading.gate.probability, scores.hma, scores.lma, scores.amr, scores.amc, *indices]


def lowest_point_mm(response):
    residual = decode(response.maps.residual_mni).volume
    return residual.grid.points().reshape(3, -1)[:, residual.data.argmin()]


def lesion_depths(response, without_lesion, centre_mm, other_residual=None):
    """The residual in the middle 16 mm of a planted lesion, as a share of two depths.

    The first is the lesion's depth in the scan. The second is the full 30%, before any blur.
    """
    maps = (response.maps.residual_mni, response.maps.scan_mni, without_lesion.maps.scan_mni)
    residual, scan, clean = (decode(payload).volume for payload in maps)
    if other_residual is not None:
        residual = Volume(other_residual, residual.affine)
    distance = np.linalg.norm(residual.grid.points() - np.reshape(centre_mm, (3, 1, 1, 1)), axis=0)
    core = (distance < 8) & (scan.data > 0) & (clean.data > 0)
    shown, after, before = (volume.data[core].sum() for volume in (residual, scan, clean))
    return shown / (after - before), shown / (-0.3 * before)
