"""Hostile input is refused quickly, and before memory is spent on it."""

import gc
import time
import tracemalloc

import pytest

from parkpet.imaging.decoding import Limits, decode
from parkpet.imaging.refusal import Reason
from tests import forms
from tests.imaging.decoding.hostile import HOSTILE
from tests.imaging.decoding.samples import lopsided, refused


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_input_is_refused_within_a_second_and_32_mib(name):
    reason, build = HOSTILE[name]
    payload = build()
    decode(forms.dicom(lopsided()))  # Imports are not part of the cost.
    gc.freeze()  # Nor is collecting what other tests left.
    started_s = time.thread_time()
    refused(payload, reason)
    taken_s = time.thread_time() - started_s
    gc.unfreeze()
    assert taken_s < 1
    tracemalloc.start()
    try:
        refused(payload, reason)
        assert tracemalloc.get_traced_memory()[1] < 32 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["../a.nii", "/a.nii", "b/../../a.nii", "..\\a.nii", "C:\\a.nii"])
def test_an_entry_outside_the_zips_folder_is_refused(name):
    assert "outside" in refused(forms.zipped({name: forms.nifti(lopsided())}), Reason.CORRUPT_FILE)


@pytest.mark.parametrize("form", ["nifti gzip", "dicom", "dicom enhanced"])
def test_each_limit_can_be_set(form):
    payload = forms.FORMS[form](lopsided())
    decode(payload, limits=Limits(upload_bytes=len(payload), frame_voxels=840, files=7, frames=1))
    for limits in Limits(len(payload) - 1), Limits(frame_voxels=839), Limits(unpacked_bytes=1000):
        refused(payload, Reason.TOO_LARGE, limits=limits)
    if "dicom" in form:
        refused(payload, Reason.TOO_LARGE, limits=Limits(files=6))
