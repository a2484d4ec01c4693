"""One ONNX file, compiled by OpenVINO. No other module imports OpenVINO."""

import os
import threading
from pathlib import Path
from typing import Any

import numpy as np

from parkpet.imaging.volume import Floats
from parkpet.orchestrator import machine

# Importing OpenVINO otherwise sends a usage event to a third party.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino
from openvino import opset13 as ops

# Without the hint, a CPU that has BF16 silently computes in it.
_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
_LARGEST_NORM_VOXELS = 20_000


def _mean(features: Any, row_length: int) -> Any:
    no_padding = [0, 0, 0]
    rows = ops.avg_pool(features, [1, 1, 1], no_padding, no_padding, [1, 1, row_length], True)
    return ops.reduce_mean(rows, [2, 3, 4], keep_dims=True)


def _average_norms_by_row(model: Any) -> None:
    """OpenVINO's instance norm keeps one FP32 sum, which drifts by 0.5% over a 2 mm brain."""
    for norm in [node for node in model.get_ordered_ops() if node.get_type_name() == "MVN"]:
        _, _, *sizes = norm.get_output_shape(0)
        if np.prod(sizes) > _LARGEST_NORM_VOXELS:
            features = norm.input_value(0)
            centred = ops.subtract(features, _mean(features, sizes[-1]))
            variance = _mean(ops.multiply(centred, centred), sizes[-1])
            spread = ops.sqrt(ops.add(variance, np.float32(norm.get_attributes()["eps"])))
            norm.output(0).replace(ops.divide(centred, spread).output(0))


class CpuNetwork:
    """Takes `batch_size` scans a call. With several `lanes`, that many calls share the cores."""

    def __init__(self, onnx: Path | bytes, batch_size: int = 1, lanes: int = 1) -> None:
        core = openvino.Core()
        model = core.read_model(onnx)
        shape = model.input().get_partial_shape()
        shape[0] = batch_size
        model.reshape(shape)
        _average_norms_by_row(model)
        # OpenVINO counts the machine's cores, whatever the container's quota.
        threads = {"INFERENCE_NUM_THREADS": machine.cores(), "NUM_STREAMS": str(lanes)}
        self._compiled = core.compile_model(model, "CPU", _SETTINGS | threads)
        self._own = threading.local()
        self._batch_size = batch_size

    def __call__(self, batch: Floats) -> Floats:
        if not hasattr(self._own, "request"):
            self._own.request = self._compiled.create_infer_request()
        parts = np.split(batch, len(batch) // self._batch_size)
        return np.concatenate([self._own.request.infer([part])[0] for part in parts])
