"""One ONNX file, compiled by OpenVINO. No other module imports OpenVINO."""

import os
from pathlib import Path

import numpy as np

from parkpet.imaging.volume import Floats

# Importing OpenVINO otherwise sends a usage event to a third party.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino

# Without the hint, a CPU that has BF16 silently computes in it.
_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}


class CpuNetwork:
    """Takes `batch_size` scans at a time, from one thread at a time."""

    def __init__(self, path: Path, batch_size: int = 1) -> None:
        core = openvino.Core()
        model = core.read_model(path)
        shape = model.input().get_partial_shape()
        shape[0] = batch_size
        model.reshape(shape)
        self._request = core.compile_model(model, "CPU", _SETTINGS).create_infer_request()
        self._batch_size = batch_size

    def __call__(self, batch: Floats) -> Floats:
        parts = np.split(batch, len(batch) // self._batch_size)
        return np.concatenate([self._request.infer([part])[0] for part in parts])
