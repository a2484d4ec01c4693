"""Volumes as .nii.gz bytes."""

import io

import numpy as np
from isal import igzip
from numpy.typing import DTypeLike

from parkpet.imaging.volume import Volume

SIMULATED_MARK = "parkpet simulated"
"""Opens the header's description in every scan that the phantom makes."""


def to_nifti(
    volume: Volume, description: str = "", *, space: str = "scanner", dtype: DTypeLike = np.float32
) -> bytes:
    """Encode a volume. `space` is a NIfTI transform code; an integer `dtype` is stored scaled."""
    # Loaded here, so that a client of a remote server need not wait for it.
    import nibabel as nib

    image = nib.Nifti1Image(volume.data, volume.affine)
    image.set_data_dtype(np.dtype(dtype))
    image.set_sform(volume.affine, code=space)
    image.set_qform(volume.affine, code=space)
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = description.encode()
    encoded = io.BytesIO()
    # Compressed slice by slice, so that a total-body map is never copied whole.
    stream = igzip.IGzipFile("", "wb", 1, encoded, mtime=0)  # type: ignore[no-untyped-call]
    with stream:
        image.to_stream(stream)
    return encoded.getvalue()
