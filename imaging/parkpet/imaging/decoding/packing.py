"""From a path on disk to the bytes that are sent for it."""

import hashlib
import io
import os
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from parkpet.imaging.decoding.files import is_clutter, split_name
from parkpet.imaging.decoding.limits import Limits

_PAIR = (".hdr", ".img")
_PAIRED_BY_NAME = (*_PAIR, ".mat", ".nii", ".json")
_ZIP_BYTES_PER_FILE = 76  # A local header and a directory entry, without the name in each.


def pack(path: Path, limits: Limits = Limits()) -> bytes:
    """A file's bytes, or a zip of a folder or of a header and image pair.

    The zip depends on the files' content alone: their names and dates may identify a patient.
    Raises `Refusal` over a limit, and `OSError` if the path cannot be read.
    """
    size = path.stat().st_size
    stem, suffix = split_name(path.name)
    if path.is_dir():
        return _zip(path, _below(path), limits)
    if suffix in _PAIR:
        parts = {(stem, part) for part in (*_PAIR, ".mat")}
        beside = (file for file in path.parent.iterdir() if split_name(file.name) in parts)
        return _zip(path.parent, beside, limits)
    limits.check_upload(size)
    if path.is_file():
        return path.read_bytes()
    with path.open("rb") as pipe:
        payload = pipe.read(limits.upload_bytes + 1)
    limits.check_upload(len(payload))
    return payload


def _below(folder: Path) -> Iterator[Path]:
    """Every file, in linked folders too. A folder that is reached twice is listed once."""
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
        else:
            seen.add(real)
            yield from (Path(parent, name) for name in names)


def _raise(error: OSError) -> None:
    raise error


def _zip(root: Path, paths: Iterable[Path], limits: Limits) -> bytes:
    groups = sorted(_groups(root, paths, limits), key=_fingerprint)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for number, group in enumerate(groups):
            for suffix, path in sorted(group.items()):
                archive.writestr(zipfile.ZipInfo(f"{number}{suffix}"), path.read_bytes())
    limits.check_upload(buffer.tell())
    return buffer.getvalue()


def _groups(root: Path, paths: Iterable[Path], limits: Limits) -> list[dict[str, Path]]:
    """The files that share a stem, each under the suffix that it keeps."""
    groups: dict[tuple[str, bool], dict[str, Path]] = defaultdict(dict)
    count = size = 0
    for path in paths:
        name = path.relative_to(root).as_posix()
        if is_clutter(name) or not path.is_file():
            continue
        count += 1
        size += path.stat().st_size + _ZIP_BYTES_PER_FILE
        limits.check_files(count)
        limits.check_upload(size)
        stem, suffix = split_name(name)
        if suffix in _PAIRED_BY_NAME:
            groups[stem, True][name[len(stem) :].lower()] = path
        else:
            groups[name, False][""] = path
    return list(groups.values())


def _fingerprint(group: dict[str, Path]) -> list[tuple[str, bytes]]:
    return sorted(
        (suffix, hashlib.sha256(path.read_bytes()).digest()) for suffix, path in group.items()
    )
