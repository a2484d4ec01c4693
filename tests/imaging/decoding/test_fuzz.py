"""Any bytes give a scan or a refusal."""

import gzip
import io
import zipfile
from functools import cache

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from parkpet.imaging.decoding import Limits, decode
from parkpet.imaging.refusal import Refusal
from tests import forms
from tests.imaging.decoding.samples import assert_anonymous, lopsided

pytestmark = pytest.mark.filterwarnings("error")
quick = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=5000,
    suppress_health_check=[HealthCheck.too_slow],
)
MAGICS = [b"", b"\x1f\x8b\x08", b"PK\3\4", bytes(128) + b"DICM", b"\x08\0\5\0", b"\x5c\1\0\0"]
EXTREMES = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\x7f", b"\0\0\xc0\x7f", b"nan", b"1e99", b"-"]
edits = st.lists(
    st.tuples(
        st.integers(0, 1 << 16),
        st.binary(max_size=4) | st.sampled_from(EXTREMES),
        st.sampled_from([0, 0, 0, 0, 1, 1 << 20]),
    ),
    min_size=1,
    max_size=4,
)


def edited(content, changes):
    """Each change overwrites some bytes, and drops some that follow them."""
    result = bytearray(content)
    for place, replacement, dropped in changes:
        start = place % (len(result) + 1)
        result[start : start + len(replacement) + dropped] = replacement
    return bytes(result)


def check(payload):
    try:
        volume = decode(payload, limits=Limits(frame_voxels=1_000_000, frames=4)).volume
    except Refusal as refusal:
        assert_anonymous(refusal.message)
    else:
        assert (volume.data.ndim, volume.data.dtype) == (3, np.float32)
        assert np.isfinite(np.linalg.inv(volume.affine)).all()


@cache
def valid(name):
    return forms.FORMS[name](lopsided((5, 4, 3)))


@settings(quick, max_examples=200)
@given(st.sampled_from(MAGICS), st.binary(max_size=600), st.integers(0, 600))
def test_arbitrary_bytes(magic, rest, padding):
    check(magic + rest + bytes(padding))
    check(gzip.compress(magic + rest + bytes(padding)))


@pytest.mark.parametrize("name", forms.FORMS)
@quick
@given(changes=edits, choice=st.integers(0, 100))
def test_damaged_files(name, changes, choice):
    payload = valid(name)
    check(edited(payload, changes))
    if payload.startswith(b"PK"):
        # Zipping again gets the damage past the checksum.
        archive = zipfile.ZipFile(io.BytesIO(payload))
        files = {member: archive.read(member) for member in archive.namelist()}
        victim = list(files)[choice % len(files)]
        check(forms.zipped(files | {victim: edited(files[victim], changes)}))
