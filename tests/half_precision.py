"""Runs an ONNX graph in the types that it declares. CPU runtimes silently widen FP16 to FP32."""

import itertools

import numpy as np
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from torch.nn import functional

LARGEST = float(np.finfo(np.float16).max)


def _summed_in_fp16(scan, weight, bias, strides, pads):
    """The running sum is rounded after every 16 products, which is one tensor core step."""
    scan = functional.pad(scan, [pad for pad in reversed(pads[:3]) for _ in range(2)])
    scan, kernel = scan.movedim(1, -1), weight.shape[2:]
    taps = []
    for tap in itertools.product(*map(range, kernel)):
        sizes = zip(tap, scan.shape[1:4], kernel, strides, strict=True)
        window = [slice(start, start + size - k + 1, step) for start, size, k, step in sizes]
        taps.append((scan[:, *window], weight[:, :, *tap].T))
    total = torch.zeros((), dtype=torch.float16)
    for values, factors in taps:
        for start in range(0, len(factors), 16):
            part = slice(start, start + 16)
            total = (values[..., part] @ factors[part]).add_(total).half()
    return (total if bias is None else total + bias.half()).movedim(-1, 1).contiguous()


def _operators(fp16_sums):
    """ONNX's own NumPy operators keep their input's type, but these five are too slow in 3D."""

    class Operator(OpRun):
        op_domain = ""

    class Conv(Operator):
        def _run(self, scan, weight, bias=None, *, strides, pads, group, **_):
            assert scan.dtype == weight.dtype
            wide = [None if x is None else torch.tensor(x).float() for x in (scan, weight, bias)]
            if scan.dtype == np.float16 and fp16_sums:
                return (_summed_in_fp16(*wide, strides, pads).numpy(),)
            # A product of two FP16 numbers is exact in FP32, so this is a tensor core's FP32 sum.
            result = functional.conv3d(*wide, strides, pads[:3], groups=group)
            return ((result.half() if scan.dtype == np.float16 else result).numpy(),)

    class InstanceNormalization(Operator):
        def _run(self, scan, scale, shift, epsilon):
            assert scan.dtype == np.float32
            scan, scale, shift = torch.from_numpy(scan), torch.tensor(scale), torch.tensor(shift)
            return (functional.group_norm(scan, len(scale), scale, shift, epsilon).numpy(),)

    class LeakyRelu(Operator):
        def _run(self, scan, alpha):
            return (functional.leaky_relu(torch.from_numpy(scan), alpha).numpy(),)

    class MaxPool(Operator):
        def _run(self, scan, *, kernel_shape, strides, pads, **_):
            scan = torch.from_numpy(scan)
            return (functional.max_pool3d(scan, kernel_shape, strides, pads[:3]).numpy(),)

    class Resize(Operator):
        def _run(self, scan, roi, scales, mode, **_):
            scan, scales = torch.from_numpy(scan), scales[2:].tolist()
            mode = {"linear": "trilinear", "nearest": "nearest"}[mode]
            return (functional.interpolate(scan, None, scales, mode).numpy(),)

    return [Conv, InstanceNormalization, LeakyRelu, MaxPool, Resize]


class HalfNetwork:
    """`peaks` holds the largest magnitude so far of each FP16 tensor, by name."""

    def __init__(self, graph, fp16_sums=False):
        self._input, self._output = graph.graph.input[0].name, graph.graph.output[0].name
        self._evaluator = ReferenceEvaluator(graph, new_ops=_operators(fp16_sums))
        self.peaks = {}

    def __call__(self, batch):
        tensors = self._evaluator.run(None, {self._input: batch}, intermediate=True)
        for name, tensor in tensors.items():
            if tensor is not None and tensor.dtype == np.float16:
                peak = float(torch.tensor(tensor).abs().max().nan_to_num(np.inf, np.inf))
                self.peaks[name] = max(peak, self.peaks.get(name, 0))
        return tensors[self._output]
