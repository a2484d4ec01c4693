"""The brain regions that parkpet names, and their healthy uptake."""

from enum import StrEnum

from parkpet.imaging.tracer import Tracer


class Region(StrEnum):
    ANTERIOR_PUTAMEN = "anterior putamen"
    POSTERIOR_PUTAMEN = "posterior putamen"
    CAUDATE = "caudate"
    PALLIDUM = "pallidum"
    THALAMUS = "thalamus"
    VENTRAL_DIENCEPHALON = "ventral diencephalon"
    MIDBRAIN = "midbrain"
    PONS = "pons"
    CEREBELLUM = "cerebellum"
    MEDIAL_FRONTAL = "medial frontal"
    LATERAL_FRONTAL = "lateral frontal"
    ORBITOFRONTAL = "orbitofrontal"
    SENSORIMOTOR = "sensorimotor"
    PARIETAL = "parietal"
    POSTERIOR_CINGULATE = "posterior cingulate and precuneus"
    OCCIPITAL = "occipital"
    LATERAL_TEMPORAL = "lateral temporal"
    MEDIAL_TEMPORAL = "medial temporal"
    INSULA = "insula"


PUTAMEN = (Region.ANTERIOR_PUTAMEN, Region.POSTERIOR_PUTAMEN)
STRIATUM = (*PUTAMEN, Region.CAUDATE)
BRAINSTEM = (Region.MIDBRAIN, Region.PONS)
DEEP = (*STRIATUM, *BRAINSTEM, Region.PALLIDUM, Region.THALAMUS, Region.VENTRAL_DIENCEPHALON)
CORTEX = tuple(region for region in Region if region not in (*DEEP, Region.CEREBELLUM))

# Uptake of pure grey matter before the scanner's blur, in arbitrary units.
GREY_UPTAKE: dict[Tracer, dict[Region, float]] = {
    Tracer.FDG: {
        Region.ANTERIOR_PUTAMEN: 1.60,
        Region.POSTERIOR_PUTAMEN: 1.65,
        Region.CAUDATE: 1.20,
        Region.PALLIDUM: 0.75,
        Region.THALAMUS: 1.05,
        Region.VENTRAL_DIENCEPHALON: 0.86,
        Region.MIDBRAIN: 1.07,
        Region.PONS: 0.80,
        Region.CEREBELLUM: 1.27,
        Region.MEDIAL_FRONTAL: 1.64,
        Region.LATERAL_FRONTAL: 1.92,
        Region.ORBITOFRONTAL: 1.52,
        Region.SENSORIMOTOR: 1.96,
        Region.PARIETAL: 1.83,
        Region.POSTERIOR_CINGULATE: 1.85,
        Region.OCCIPITAL: 1.95,
        Region.LATERAL_TEMPORAL: 1.45,
        Region.MEDIAL_TEMPORAL: 0.81,
        Region.INSULA: 0.96,
    },
    Tracer.CFT: dict.fromkeys(Region, 1.0)
    | dict.fromkeys(STRIATUM, 6.0)
    | {Region.PALLIDUM: 1.8, Region.THALAMUS: 1.4, Region.MIDBRAIN: 1.5},
}
WHITE_UPTAKE = {Tracer.FDG: 0.58, Tracer.CFT: 0.9}
SCALP_UPTAKE = {Tracer.FDG: 0.25, Tracer.CFT: 0.3}
