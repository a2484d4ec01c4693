"""A small lopsided volume, and the checks that the decoder's tests share."""

import nibabel as nib
import numpy as np
import pytest

from parkpet.imaging.decoding import Choices, Limits, decode
from parkpet.imaging.refusal import Reason, Refusal
from parkpet.imaging.volume import Volume
from tests import forms


def lopsided(shape: tuple[int, int, int] = (12, 10, 7), seed: int = 0) -> Volume:
    """No two axes share a size or a spacing, and some values are negative."""
    data = np.random.default_rng(seed).uniform(-0.05, 1, shape) * np.arange(1, shape[2] + 1)
    affine = nib.affines.from_matvec(np.diag([2.0, 2.5, 3.0]), [-31, 14, -250])
    return Volume(data.astype(np.float32), affine)


def assert_same(actual: Volume, expected: Volume, tolerance: float = 2e-4) -> None:
    """The same values in the same places, whatever the order of the axes."""
    first, second = (
        nib.as_closest_canonical(nib.Nifti1Image(volume.data, volume.affine))
        for volume in (actual, expected)
    )
    assert actual.data.dtype == np.float32
    np.testing.assert_allclose(first.affine, second.affine, atol=1e-3)
    atol = tolerance * np.nanmax(expected.data)
    np.testing.assert_allclose(first.get_fdata(), second.get_fdata(), atol=atol)


def refused(
    payload: bytes, reason: Reason, choices: Choices | None = None, limits: Limits | None = None
) -> str:
    """The message of the expected refusal, which must say nothing of the patient."""
    with pytest.raises(Refusal) as caught:
        decode(payload, choices or Choices(), limits or Limits())
    message = caught.value.message
    assert caught.value.reason == reason, message
    assert caught.value.__context__ is None
    assert_anonymous(message)
    return message


def assert_anonymous(text: str) -> None:
    for detail in (*forms.PATIENT_NAME.split("^"), forms.PATIENT_ID, forms.STUDY_DATE):
        assert detail.lower() not in text.lower()
