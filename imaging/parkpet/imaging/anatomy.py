"""Tissues, atlas and templates in MNI space at 2 mm, as scripts/build_anatomy.py made them."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from parkpet.imaging.regions import Region
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats, Grid, Mask, Volume, scaling

DATA = Path(__file__).parent / "data"

# No voxel lies on the midline, so each is left or right, and reversing the first axis mirrors.
GRID = Grid((96, 116, 96), scaling(2.0, (-95.0, -131.0, -91.0)))


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Tissue fractions on `GRID`, and the parcel of grey matter nearest to each voxel."""

    grey: Floats
    white: Floats
    brain: Floats
    scalp: Floats
    transmission: Floats
    """The share of counts that a scan shows without attenuation correction."""
    parcels: NDArray[np.uint8]
    parcel_regions: tuple[Region, ...]

    def within(self, *regions: Region) -> Mask:
        """The voxels whose nearest grey matter belongs to one of `regions`."""
        return np.array([region in regions for region in self.parcel_regions])[self.parcels]


def _load(name: str) -> Floats:
    # Loaded here, so that a client of a remote server need not wait for it.
    import nibabel as nib

    image = nib.Nifti1Image.from_filename(DATA / f"{name}.nii.gz")
    return np.ascontiguousarray(image.get_fdata(dtype=np.float32))


@cache
def anatomy() -> Anatomy:
    parcels = json.loads((DATA / "parcels.json").read_bytes())
    return Anatomy(
        grey=_load("grey"),
        white=_load("white"),
        brain=_load("brain"),
        scalp=_load("scalp"),
        transmission=_load("transmission"),
        parcels=_load("parcels").astype(np.uint8),
        parcel_regions=tuple(Region(region) for region in parcels.values()),
    )


@cache
def template(tracer: Tracer) -> Volume:
    """A healthy head's uptake, before any scanner's blur."""
    return Volume(_load(f"template_{tracer}"), GRID.affine)
