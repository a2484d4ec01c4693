"""Where a NIfTI or Analyze image lies, and above all which side is the patient's left."""

from collections.abc import Sequence

import numpy as np
from nibabel import Nifti1Header, Spm2AnalyzeHeader

from parkpet.imaging.decoding.choices import StoredAs
from parkpet.imaging.decoding.files import File
from parkpet.imaging.decoding.geometry import is_sound, unsound
from parkpet.imaging.decoding.spm_mat import read_matrices
from parkpet.imaging.refusal import Reason, Refusal
from parkpet.imaging.volume import Floats, scaling

Header = Nifti1Header | Spm2AnalyzeHeader

_MIRROR = scaling((-1, 1, 1))
_SPACE_UNIT_BITS = 0b111
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns.
_TRANSFORM_CODES = range(1, 6)


def place(
    header: Header, mat: File | None, stored_as: StoredAs | None
) -> tuple[Floats, tuple[str, ...]]:
    """The affine in RAS millimetres, and what was assumed to get it."""
    claims = _nifti_transforms(header)
    doubt = "The header's qform and sform disagree on left and right."
    if not claims:
        claims = _analyze_transforms(header, mat)
        doubt = "Nothing in the header fixes left and right."
    claims = [affine for affine in claims if is_sound(affine)]
    if not claims:
        raise unsound()
    if _agree(claims[0], claims[-1]):
        if stored_as in (None, _across(claims[0])[1]):
            return claims[0], ()
        return claims[0], (f"The header fixes left and right, so '{stored_as}' was not used.",)
    return _as_stated(claims, stored_as, doubt), (f"Left and right are as stated: {stored_as}.",)


def _nifti_transforms(header: Header) -> list[Floats]:
    """Those of the sform and the qform that are set, the sform first."""
    if not isinstance(header, Nifti1Header):
        return []
    transforms = []
    if int(header["sform_code"]) in _TRANSFORM_CODES:
        transforms.append(header.get_sform())
    if int(header["qform_code"]) in _TRANSFORM_CODES:
        transforms.append(_qform(header))
    return [scaling(_mm_per_unit(header)) @ transform for transform in transforms]


def _qform(header: Nifti1Header) -> Floats:
    header = header.copy()
    pixdim = header["pixdim"]
    # nibabel is stricter than the standard, which reads a qfac of 0 as 1.
    header["pixdim"] = [-1 if pixdim[0] < 0 else 1, *np.abs(pixdim[1:])]
    try:
        return np.asarray(header.get_qform())
    except ValueError:
        return np.full((4, 4), np.nan)


def _analyze_transforms(header: Header, mat: File | None) -> list[Floats]:
    """SPM's `mat`, which includes any flip, or else both mirror images of what is known."""
    matrices = read_matrices(mat) if mat else {}
    one_based = scaling(shift=1)
    if "mat" in matrices:
        return [matrices["mat"] @ one_based]
    affine: Floats
    if "M" in matrices:
        affine = matrices["M"] @ one_based
    else:
        spacing_mm = np.abs(header["pixdim"][1:4]) * _mm_per_unit(header)
        affine = scaling(spacing_mm, -spacing_mm * _origin(header))
    return [affine, _MIRROR @ affine]


def _origin(header: Header) -> Floats:
    shape = np.asarray(header["dim"][1:4], dtype=np.float64)
    if isinstance(header, Spm2AnalyzeHeader):
        origin = np.asarray(header["origin"][:3], dtype=np.float64)
        if np.all((origin >= 1) & (origin <= shape)):
            return origin - 1
    return (shape - 1) / 2


def _mm_per_unit(header: Header) -> float:
    if not isinstance(header, Nifti1Header):
        return 1.0
    return _MM_PER_UNIT.get(int(header["xyzt_units"]) & _SPACE_UNIT_BITS, 1.0)


def _across(affine: Floats) -> tuple[int, StoredAs]:
    """The voxel axis that runs across the head, and which way it runs."""
    rightward = affine[0, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    axis = int(np.abs(rightward).argmax())
    return axis, StoredAs.NEUROLOGICAL if rightward[axis] > 0 else StoredAs.RADIOLOGICAL


def _agree(first: Floats, second: Floats) -> bool:
    """Whether two affines are neither mirror images nor opposed across the head."""
    (first_axis, first_way), (second_axis, second_way) = _across(first), _across(second)
    is_opposed = first_axis == second_axis and first_way != second_way
    return not is_opposed and bool(np.linalg.det(first) * np.linalg.det(second) > 0)


def _as_stated(claims: Sequence[Floats], stored_as: StoredAs | None, doubt: str) -> Floats:
    for affine in claims:
        if _across(affine)[1] == stored_as:
            return affine
    way_out = (
        "State the order with --stored-as: radiological if the voxels run from the patient's "
        "right to their left, neurological if from left to right."
        if stored_as is None
        else f"Neither is {stored_as}, as was stated. Convert the scan from DICOM again."
    )
    raise Refusal(Reason.AMBIGUOUS_ORIENTATION, f"{doubt} {way_out}")
