import io
import zipfile

import nibabel as nib
import numpy as np
import pydicom
import pytest

from parkpet.imaging.decoding import decode, pack
from parkpet.imaging.refusal import Reason
from parkpet.imaging.volume import Volume
from tests.imaging.decoding.samples import assert_same, refused


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("fdg/della-rosa/template-spm99.hdr", "fdg/della-rosa/template.nii.gz"),
        ("fdg/della-rosa/template-spm99.img", "fdg/della-rosa/template.nii.gz"),
        ("not-fdg-brain/sarcoma-pet-dicom", "not-fdg-brain/sarcoma-pet.nii.gz"),
        ("nifti-forms/t1-stored-lr.nii.gz", "nifti-forms/t1-stored-rl.nii.gz"),
        ("fdg/chinese-116/template.nii.gz", None),
        ("nifti-forms/big-endian.nii.gz", None),
        ("nifti-forms/little-endian.nii.gz", None),
        ("nifti-forms/t1-nifti2.nii.gz", None),
        ("nifti-forms/with-extension.nii.gz", None),
    ],
)
def test_a_scan_decodes_as_nibabel_reads_it_or_its_twin(real_data, name, twin):
    image = nib.load(real_data / (twin or name))
    expected = Volume(image.get_fdata().squeeze(), image.affine)
    assert_same(decode(pack(real_data / name)).volume, expected)


def test_the_mat_that_matlab_wrote_places_the_pair_without_its_nifti_fields(real_data, tmp_path):
    folder = real_data / "fdg/della-rosa"
    for file in folder.glob("template-spm99.*"):
        content = file.read_bytes()
        (tmp_path / file.name).write_bytes(
            content[:252].ljust(348, b"\0") if file.suffix == ".hdr" else content
        )
    assert_same(decode(pack(tmp_path)).volume, decode(pack(folder / "template.nii.gz")).volume)


def test_monochrome1_is_not_inverted(real_data):
    payload = pack(real_data / "fdg/brainweb-dicom.zip")
    archive = zipfile.ZipFile(io.BytesIO(payload))
    plane = pydicom.dcmread(archive.open(archive.namelist()[3]))
    data = decode(payload).volume.data
    assert data.shape == (256, 256, 258)
    expected = plane.pixel_array.T * float(plane.RescaleSlope)
    np.testing.assert_allclose(data[:, :, int(plane.ImagePositionPatient[2])], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("not-fdg-brain/sarcoma-ct-dicom", Reason.NOT_PET),
        ("nifti-forms/five-dimensions.nii.gz", Reason.NOT_A_VOLUME),
        ("nifti-forms/not-nifti.nii", Reason.UNKNOWN_FORMAT),
    ],
)
def test_what_is_no_pet_volume_is_refused(real_data, name, reason):
    refused(pack(real_data / name), reason)
