"""The networks' inputs by nibabel, ANTs and SciPy, as the papers' pipelines make them.

benchmarks.stacks runs this in ANTs' own environment. Each line of standard input is a scan's
path, and is answered with a pickle of the two inputs and the seconds that they took.
"""

import pickle
import sys

import ants
import nibabel as nib
import numpy as np
from scipy import ndimage

from benchmarks.timing import timed
from parkpet.imaging.anatomy import template
from parkpet.imaging.inputs import brain_mask
from parkpet.imaging.smoothing import smooth
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats, scaling
from parkpet.method.presets import PAPER

_SIGMA_MM = 10 / 2.355
_MARGIN = 4


def _image(data: Floats, affine: Floats) -> ants.ANTsImage:
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    return ants.from_numpy(data, tuple(affine[:3, 3]), tuple(spacing), affine[:3, :3] / spacing)


def _head(data: Floats, affine: Floats) -> tuple[Floats, Floats]:
    """ANTs would spend most of its time on the air in a large field of view."""
    head = data > 0.1 * data.max()
    spans = [np.flatnonzero(head.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    box = tuple(slice(max(span[0] - _MARGIN, 0), span[-1] + _MARGIN) for span in spans)
    return data[box], affine @ scaling(shift=[side.start for side in box])


_TEMPLATE = smooth(template(Tracer.FDG), 6.0)
_FIXED = _image(_TEMPLATE.data, _TEMPLATE.affine)
_BRAINS = [_image(brain_mask(spec).astype(np.float32), spec.grid.affine) for spec in PAPER.inputs]


def inputs(path: str) -> tuple[Floats, Floats]:
    """For the classifiers and for MetaAD."""
    stored = nib.load(path)
    scan = _image(*_head(stored.get_fdata(dtype=np.float32), stored.affine))
    transforms = ants.registration(_FIXED, scan, "Affine")["fwdtransforms"]
    cube, box = (ants.apply_transforms(brain, scan, transforms).numpy() for brain in _BRAINS)
    in_cube, in_box = (brain_mask(spec) for spec in PAPER.inputs)
    cube = ndimage.gaussian_filter(cube, _SIGMA_MM / PAPER.classifiers.input.grid.spacing_mm)
    z_scores = (cube - cube[in_cube].mean()) / cube[in_cube].std() * in_cube
    return z_scores, box * in_box * (2 / box[in_box].max()) - 1


if __name__ == "__main__":
    for line in sys.stdin:
        pickle.dump(timed(inputs, line.rstrip("\n")), sys.stdout.buffer)
        sys.stdout.flush()
