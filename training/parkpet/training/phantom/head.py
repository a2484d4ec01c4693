"""One person's head: their own anatomy and their own regional uptake."""

from functools import cache

import numpy as np

from parkpet.imaging.anatomy import GRID, anatomy
from parkpet.imaging.regions import CORTEX, GREY_UPTAKE, STRIATUM, WHITE_UPTAKE, Region
from parkpet.imaging.smoothing import blur, per_axis
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats
from parkpet.training.phantom.disease import Condition, Disease

_MIDLINE = GRID.shape[0] // 2


@cache
def grid_points() -> Floats:
    return GRID.points().astype(np.float32)


def random_field(rng: np.random.Generator, fwhm_mm: float, *batch: int) -> Floats:
    """Smooth Gaussian noise on GRID, with a variance of 1."""
    sigma = fwhm_mm / GRID.spacing_mm[0] / 2.355
    matrices = []
    for size in GRID.shape:
        knots = np.arange(-2 * sigma, size + 2 * sigma, 1.5 * sigma)
        weights = np.exp(-0.5 * ((np.arange(size)[:, None] - knots) / sigma) ** 2)
        weights[weights < 1e-4] = 0
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        matrices.append(weights.astype(np.float32))
    noise = rng.standard_normal((*batch, *(m.shape[1] for m in matrices)), dtype=np.float32)
    return per_axis(noise, matrices)


def ellipsoid(centre_mm: object, radii_mm: object) -> Floats:
    """1 inside and 0 outside, on GRID."""
    points = grid_points()
    axes = points[0, :, :1, :1], points[1, :1, :, :1], points[2, :1, :1, :]
    centres, radii = (
        np.broadcast_to(np.asarray(mm, np.float32), 3) for mm in (centre_mm, radii_mm)
    )
    x, y, z = (((axis - c) / r) ** 2 for axis, c, r in zip(axes, centres, radii, strict=True))
    inside: Floats = (x + y + z <= 1).astype(np.float32)
    return inside


@cache
def _ventricle_growth() -> Floats:
    """A displacement, 1 mm at most, that widens the lateral ventricles."""
    head = anatomy()
    fluid = np.maximum(head.brain - head.grey - head.white, 0)
    ventricles = fluid * ellipsoid((0, -12, 14), (34, 52, 22)) * (blur(head.brain, 5.0) > 0.99)
    growth: Floats = np.array(np.gradient(blur(ventricles, 8.0)))
    growth /= np.linalg.norm(growth, axis=0).max()
    return growth


def draw_shape(rng: np.random.Generator) -> Floats:
    """A displacement on GRID, in mm: the person's point p is the atlas's point p + displacement."""
    shape = rng.uniform(0.8, 2.2) * random_field(rng, 55.0, 3)
    shape += rng.uniform(0.2, 1.0) * random_field(rng, 18.0, 3)
    shape += rng.uniform(-0.5, 7.0) * _ventricle_growth()
    return shape


@cache
def _trends() -> list[tuple[Floats, float]]:
    """Variation within regions that one gain each would miss, with the largest log gain of each."""
    head, (x, _, z) = anatomy(), grid_points()
    cortex, thalamus = head.within(*CORTEX), head.within(Region.THALAMUS)

    def soft(centre_mm: object, radii_mm: object) -> Floats:
        one_side = ellipsoid(centre_mm, radii_mm)
        return blur(np.maximum(one_side, one_side[::-1]), 5.0)

    fissure = cortex * np.exp(-0.5 * (x / 5) ** 2)
    around_callosum = cortex * soft((0, 8, 10), (16, 38, 30))
    temporal_poles = soft((36, 10, -30), (20, 20, 18)) * (z < -8)
    thalamic_core = thalamus * (soft((9, -19, 6), (8, 11, 8)) - 0.3)
    surface = cortex * (0.9 - blur(head.brain, 10.0))
    return [
        (fissure, -0.12),
        (around_callosum, -0.6),
        (temporal_poles, -0.4),
        (thalamic_core, 0.9),
        (surface, 0.7),
    ]


def _gains(rng: np.random.Generator, disease: Disease, tracer: Tracer) -> Floats:
    """Grey matter uptake, with shape (left and right, parcel)."""
    regions = anatomy().parcel_regions
    by_region = {
        region: gain * np.exp(rng.normal(0, 0.05)) for region, gain in GREY_UPTAKE[tracer].items()
    }
    if tracer is Tracer.FDG:
        # Atrophy and wide ventricles make the caudate the least certain region.
        by_region[Region.CAUDATE] = rng.uniform(0.8, 1.5)
    else:
        binding = np.exp(rng.normal(0, 0.12))
        by_region |= {region: by_region[region] * binding for region in STRIATUM}
    gains = np.array([by_region[region] for region in regions])
    gains = gains * np.exp(
        rng.normal(0, 0.03, len(regions)) + rng.normal(0, 0.015, (2, len(regions)))
    )
    factors = np.array([disease.factors(region, tracer) for region in regions]).T
    return np.asarray(gains * factors, np.float32)


def _focal_lesions(rng: np.random.Generator) -> Floats:
    """A factor for one or two infarcts or tumours, centred in grey matter."""
    factor = np.ones(GRID.shape, np.float32)
    for centre in rng.choice(grid_points()[:, anatomy().grey > 0.6].T, rng.integers(1, 3)):
        change = rng.uniform(-0.7, -0.25) if rng.random() < 0.8 else rng.uniform(0.3, 0.8)
        factor *= 1 + change * ellipsoid(centre, rng.uniform(9, 24, 3))
    return factor


@cache
def _between_tissues() -> Floats:
    """The share of each voxel inside the head that is neither brain nor scalp."""
    tissue = anatomy().scalp + anatomy().brain
    share: Floats = (blur(tissue, 6.0) > 0.3) * (1 - np.minimum(tissue, 1))
    return share


def _outside_brain(rng: np.random.Generator) -> Floats:
    head = anatomy()
    uptake: Floats = head.scalp * np.exp(0.25 * random_field(rng, 40.0))
    uptake += rng.uniform(0, 0.7) * _between_tissues()
    uptake *= rng.uniform(0, 0.5)
    # Eye muscles, salivary glands and the tongue take up FDG in some people.
    for centre, radii in [((30, 48, -36), (9, 14, 7)), ((56, -18, -72), (9, 12, 16))]:
        pair = ellipsoid(centre, radii)
        uptake += rng.exponential(0.35) * head.scalp * (pair + pair[::-1])
    uptake += rng.exponential(0.5) * ellipsoid((0, 42, -84), (18, 26, 9))
    return uptake


def draw_uptake(rng: np.random.Generator, disease: Disease, tracer: Tracer) -> Floats:
    """The person's uptake on GRID, in the atlas's shape and before any blur."""
    head = anatomy()
    left, right = _gains(rng, disease, tracer)
    gains = np.concatenate([left[head.parcels[:_MIDLINE]], right[head.parcels[_MIDLINE:]]])
    grey = head.grey ** np.float32(rng.uniform(0.7, 1.4))
    # Folding differs between people; what is common to both sides differs between populations.
    texture = rng.uniform(0, 0.15) * random_field(rng, 7.0)
    common = rng.uniform(0.01, 0.05) * random_field(rng, 16.0)
    trends = sum(trend * (most * rng.uniform(0, 1)) for trend, most in _trends())
    brain = gains * grey * np.exp(texture + common + common[::-1] + trends)
    brain += head.white * np.float32(WHITE_UPTAKE[tracer] * np.exp(rng.normal(0, 0.12)))
    brain += np.maximum(head.brain - head.grey - head.white, 0) * rng.uniform(0, 0.3)
    if disease.condition is Condition.FOCAL:
        brain *= _focal_lesions(rng)
    uptake: Floats = brain + _outside_brain(rng)
    return uptake.astype(np.float32)
