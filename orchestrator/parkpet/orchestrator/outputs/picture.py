"""A picture of the residual map over the scan."""

import io

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from parkpet.imaging.decoding import decode
from parkpet.imaging.volume import Grid, scaling
from parkpet.orchestrator.outputs.text import verdict
from parkpet.v1 import reader_pb2 as pb

_SLICES_MM = {"cerebellum": -34, "midbrain": -14, "striatum": 2, "cortex": 42}
_FULL_SCALE = 0.3


def residual_picture(response: pb.ReadScanResponse) -> bytes:
    """A PNG of four axial slices on a fixed colour scale, with the patient's left on the left."""
    scan, residual = (
        decode(m).volume for m in (response.maps.scan_mni, response.maps.residual_mni)
    )
    colours = ScalarMappable(Normalize(-_FULL_SCALE, _FULL_SCALE), "RdBu_r")
    figure = Figure(figsize=(10, 3.7))
    panels = figure.subplots(1, len(_SLICES_MM))
    figure.subplots_adjust(left=0.01, right=0.89, top=0.85, bottom=0.08, wspace=0.02)
    for panel, (name, z_mm) in zip(panels, _SLICES_MM.items(), strict=True):
        plane = Grid((157, 189, 1), scaling(shift=(-78, -110, z_mm)))
        uptake, change = (v.resampled(plane, outside=0).data[..., 0].T for v in (scan, residual))
        opacity = np.clip(np.abs(change) / (_FULL_SCALE / 2), 0, 1)
        panel.imshow(uptake, origin="lower", cmap="gray_r", vmin=0, vmax=2.4)
        panel.imshow(change, origin="lower", cmap=colours.cmap, norm=colours.norm, alpha=opacity)
        panel.set_title(f"{name}, z = {z_mm} mm", fontsize=9)
        panel.text(4, 176, "L")
        panel.text(144, 176, "R")
        panel.set_axis_off()
    scale = figure.add_axes((0.9, 0.14, 0.015, 0.66))
    figure.colorbar(colours, scale, format=PercentFormatter(1, 0), label="of the brain's mean")
    figure.suptitle(f"Difference from healthy. Reading: {verdict(response.reading)}")
    figure.text(0.5, 0.03, response.reading.model.notice, ha="center", color="darkred")
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    return png.getvalue()
