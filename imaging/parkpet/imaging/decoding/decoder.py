"""Tells an upload's format from its content, and turns every failure into a refusal."""

from dataclasses import replace

import numpy as np

from parkpet.imaging.decoding.choices import Choices
from parkpet.imaging.decoding.files import cut_short, is_dicom, unpack
from parkpet.imaging.decoding.limits import Limits, NoRoom
from parkpet.imaging.decoding.scan import Scan
from parkpet.imaging.refusal import Reason, Refusal


def decode(payload: bytes, choices: Choices = Choices(), limits: Limits = Limits()) -> Scan:
    """Decode a scan in memory. It is safe to call from several threads.

    Raises only `Refusal`, and `NoRoom` if `limits.reserve` does.
    """
    try:
        with np.errstate(all="ignore"):
            return _decode(payload, choices, limits)
    except (Refusal, NoRoom, ImportError):
        raise
    except EOFError:
        refusal = cut_short()
    except MemoryError:
        refusal = Refusal(
            Reason.TOO_LARGE, "The scan needs more memory than is free. Crop it to the head."
        )
    except Exception:
        refusal = Refusal(
            Reason.CORRUPT_FILE, "A file is damaged or truncated. Export it and send it again."
        )
    # Raised out here to shed the library's error, which can quote a tag or a file's name.
    raise refusal


def _decode(payload: bytes, choices: Choices, limits: Limits) -> Scan:
    # Loaded here, so that a client of a remote server need not wait for nibabel.
    from parkpet.imaging.decoding import nifti

    files = unpack(payload, limits)
    headers = [file for file in files if not is_dicom(file) and nifti.is_header(file)]
    if dicom_files := [file for file in files if is_dicom(file)]:
        # A NIfTI need not wait for the DICOM code and the codecs to load.
        from parkpet.imaging.decoding.dicom.study import Study

        study = Study.of(dicom_files, len(payload), limits)
        if study.has_pet or not headers:
            scan = study.read(choices, limits)
            ignored = ("The NIfTI or Analyze files beside it were left out.",) if headers else ()
            return replace(scan, assumptions=scan.assumptions + ignored)
    if len(headers) > 1:
        raise Refusal(
            Reason.AMBIGUOUS_SERIES,
            f"There are {len(headers)} NIfTI or Analyze images here. Send one at a time.",
        )
    if headers:
        return nifti.read(headers[0], files, choices, limits)
    raise Refusal(
        Reason.UNKNOWN_FORMAT,
        "No DICOM, NIfTI or Analyze image was found. Send one such file, or a folder or zip of "
        "them with no further archive inside.",
    )
