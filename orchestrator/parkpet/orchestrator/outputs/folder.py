"""One scan's results as files."""

from pathlib import Path

from parkpet.orchestrator.outputs.picture import residual_picture
from parkpet.orchestrator.outputs.text import to_json
from parkpet.v1 import reader_pb2 as pb


def save(response: pb.ReadScanResponse, parent: Path, name: str) -> Path:
    """Write a reading and its maps to a new folder, numbered if `name` is taken. Return it."""
    files = {
        "residual_mni.nii.gz": response.maps.residual_mni,
        "synthetic_cft.nii.gz": response.maps.synthetic_cft,
        "scan_mni.nii.gz": response.maps.scan_mni,
        "residual.png": residual_picture(response),
        "reading.json": f"{to_json(response.reading, indent=2)}\n".encode(),
    }
    folder, number = parent / name, 1
    while folder.exists():
        number += 1
        folder = parent / f"{name}-{number}"
    folder.mkdir(parents=True)
    for file, content in files.items():
        (folder / file).write_bytes(content)
    return folder
