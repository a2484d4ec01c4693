"""The 4×4 matrices in the .mat file that SPM keeps beside an Analyze image."""

import io

import numpy as np
from scipy.io import loadmat

from parkpet.imaging.decoding.files import File
from parkpet.imaging.volume import Floats

_MAX_BYTES = 1 << 16


def read_matrices(file: File) -> dict[str, Floats]:
    content = loadmat(io.BytesIO(file.open().read(_MAX_BYTES)))
    return {name: np.asarray(content[name], float) for name in ("mat", "M") if name in content}
