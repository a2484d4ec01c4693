"""FP16 graphs in half-precision arithmetic, and the check that plans must pass."""

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto

from parkpet.export.fp16 import to_fp16
from parkpet.export.onnx_graph import write_onnx
from parkpet.export.tensorrt.plans import accepted_plans
from parkpet.export.tensorrt.vectors import groups, vectors
from parkpet.method.errors import ParkpetError
from parkpet.method.manifest import CFT_GENERATOR, GATE, METAAD, MODELS, SALIENCY, Repository
from parkpet.method.presets import FAST, PAPER
from parkpet.orchestrator.engines.cpu_network import CpuNetwork
from parkpet.training.networks.generator import new_generator
from tests.export.small_models import SHAPE, small_graph
from tests.half_precision import LARGEST, HalfNetwork
from tests.tiny import shrunk


@pytest.mark.parametrize("group", groups(MODELS), ids=lambda group: group[0].name)
def test_the_reference_models_keep_their_limits_in_fp16(group):
    repository = Repository.open("reference")
    paths = {model: repository.weights(model) for model in group}
    half = {model: HalfNetwork(to_fp16(onnx.load(path))) for model, path in paths.items()}
    for case in vectors(group, FAST, {model: CpuNetwork(path) for model, path in paths.items()}):
        output = case.inputs[-1:]
        for model in case.chain:
            output = half[model](output)
        assert output.dtype == np.float32
        assert 0 < (np.abs(output - case.expected[-1]) * case.scale[-1]).max() < case.limit
    assert max(max(network.peaks.values()) for network in half.values()) < LARGEST / 10


def test_convolutions_are_fp16_and_norms_stay_whole_in_fp32(tmp_path):
    torch.manual_seed(0)
    recipe, path = shrunk(PAPER).metaad, tmp_path / CFT_GENERATOR.file
    network, shape = new_generator(recipe).eval(), (1, *recipe.input.shape)
    write_onnx(network, CFT_GENERATOR, shape, path)
    half = to_fp16(onnx.load(path))
    graph = onnx.shape_inference.infer_shapes(half, check_type=True, strict_mode=True).graph
    tensors = (*graph.value_info, *graph.input, *graph.output)
    types = {tensor.name: tensor.type.tensor_type.elem_type for tensor in tensors}

    def made_by(operator):
        return [types[node.output[0]] for node in graph.node if node.op_type == operator]

    norms = sum(isinstance(module, torch.nn.InstanceNorm3d) for module in network.modules())
    assert made_by("InstanceNormalization") == [TensorProto.FLOAT] * norms
    assert set(made_by("Conv")) == {TensorProto.FLOAT16}
    assert types["fdg"] == types["synthetic_cft"] == TensorProto.FLOAT
    scan = torch.rand(1, *shape)
    np.testing.assert_allclose(HalfNetwork(half)(scan.numpy()), network(scan).detach(), atol=0.01)


def test_the_half_precision_runner_rounds_and_overflows_as_torch_does():
    graph = small_graph(GATE)
    widen, narrow = (torch.tensor(onnx.numpy_helper.to_array(w)) for w in graph.graph.initializer)
    scan = expected = torch.rand(1, 1, 6, 6, 6, generator=torch.Generator().manual_seed(0))
    for weight in (widen, narrow):
        expected = torch.conv3d(expected.half(), weight.half(), padding=1)
    network = HalfNetwork(to_fp16(graph))
    assert (network(scan.numpy()) == expected.numpy()).mean() > 0.95
    rough = HalfNetwork(to_fp16(graph), fp16_sums=True)(scan.numpy())
    assert 0 < np.abs(rough - expected.numpy()).max() < 0.003
    network(np.full((1, 1, 6, 6, 6), 60_000, np.float32) * np.sign(scan.numpy() - 0.5))
    assert max(network.peaks.values()) == np.inf


def test_a_weight_too_large_for_fp16_is_named():
    with pytest.raises(ParkpetError, match="widen does not fit"):
        to_fp16(small_graph(GATE, gain=1e6))


def judge(group, gain=1.0, fault=lambda output: output):
    """The check, with graphs for plans and this CPU's half precision for a GPU."""
    graphs = {model: small_graph(model, width=2, gain=gain) for model in group}
    cases = list(vectors(group, FAST, {m: HalfNetwork(graph) for m, graph in graphs.items()}))

    def load(plans):
        networks = {model: HalfNetwork(onnx.load_from_string(plans[model])) for model in plans}
        return {model: lambda x, run=run: fault(run(x)) for model, run in networks.items()}

    return accepted_plans(graphs, cases, lambda _, graph: graph.SerializeToString(), load, print)


def test_plans_are_fp16_where_that_passes_and_otherwise_fp32():
    accepted = judge(METAAD.steps)
    assert accepted.precision == "FP16"
    assert set(accepted.differences) == {"fdg_residual", "cft_residual"}
    assert judge((GATE,), gain=100).precision == "FP32"
    assert judge((SALIENCY,)).precision == "FP32"


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        (GATE, lambda output: output + 0.006),
        (GATE, lambda output: output[::-1]),
        (GATE, lambda output: output if len(output) < 8 else np.full((8, *SHAPE), np.nan)),
        (SALIENCY, lambda output: 1.04 * output),
    ],
    ids=["offset", "batch order", "NaN at the largest batch", "saliency"],
)
def test_a_plan_that_differs_is_refused(model, fault):
    with pytest.raises(ParkpetError, match=f"{model.name} differs .* Nothing was published"):
        judge((model,), fault=fault)
