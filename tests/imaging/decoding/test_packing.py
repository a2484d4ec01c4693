import io
import zipfile

import pytest

from parkpet.imaging.decoding import Limits, decode, pack
from parkpet.imaging.refusal import Reason, Refusal
from tests import forms
from tests.imaging.decoding.samples import assert_same, lopsided


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def names(payload):
    return zipfile.ZipFile(io.BytesIO(payload)).namelist()


def test_a_file_is_sent_as_it_is(tmp_path):
    assert pack(write(tmp_path, {"a.nii": b"content"}) / "a.nii") == b"content"


def test_a_folder_packs_to_the_same_bytes_whatever_its_files_are_called(tmp_path):
    files = forms.dicom_files(forms.dicom_slices(lopsided()))
    renamed = {f"deep/er/{9 - i}.dcm": content for i, content in enumerate(files.values())}
    payload = pack(write(tmp_path / "a", files))
    assert payload == pack(write(tmp_path / "b", renamed | {".DS_Store": b"clutter"}))
    assert names(payload) == list("0123456")
    assert_same(decode(payload).volume, lopsided())


@pytest.mark.parametrize("half", ["my.scan.hdr", "my.scan.IMG"])
def test_either_half_of_a_pair_brings_the_other_and_the_mat(tmp_path, half):
    archive = zipfile.ZipFile(io.BytesIO(forms.analyze_with_mat(lopsided())))
    files = {
        f"my.{name}".replace(".img", ".IMG"): archive.read(name) for name in archive.namelist()
    }
    payload = pack(write(tmp_path, files | {"my.hdr": b"another", "my.scan.txt": b"notes"}) / half)
    assert names(payload) == ["0.hdr", "0.img", "0.mat"]
    assert_same(decode(payload).volume, lopsided())


def test_limits_are_checked_before_reading(tmp_path, monkeypatch):
    write(tmp_path, {"a": bytes(1000), "b": bytes(1000)})
    monkeypatch.delattr("pathlib.Path.read_bytes")
    for path, limits in [
        (tmp_path / "a", Limits(upload_bytes=999)),
        (tmp_path, Limits(upload_bytes=1999)),
        (tmp_path, Limits(files=1)),
    ]:
        with pytest.raises(Refusal) as caught:
            pack(path, limits)
        assert caught.value.reason == Reason.TOO_LARGE


def test_a_missing_path_is_an_error_and_not_a_refusal(tmp_path):
    with pytest.raises(FileNotFoundError):
        pack(tmp_path / "absent.hdr")
