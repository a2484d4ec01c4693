"""Triton's config.pbtxt for each model and for the ensemble."""

from collections.abc import Mapping

from tritonclient.grpc import model_config_pb2 as triton

from parkpet.method.manifest import DIGEST_PARAMETER, Ensemble, Model

_MAX_BATCH = 8

Shapes = Mapping[str, tuple[int, ...]]
"""The shape of each of a model's tensors by name, without the batch."""


def _signature(model: Model | Ensemble, shapes: Shapes, digest: str) -> triton.ModelConfig:
    def tensor(name: str) -> dict[str, object]:
        return {"name": name, "data_type": triton.TYPE_FP32, "dims": shapes[name]}

    return triton.ModelConfig(
        name=model.name,
        max_batch_size=_MAX_BATCH,
        input=[tensor(model.input)],
        output=[tensor(step.output) for step in model.steps],
        parameters={DIGEST_PARAMETER: {"string_value": digest}},
    )


def model_config(model: Model, shapes: Shapes, digest: str) -> str:
    config = _signature(model, shapes, digest)
    config.backend = "onnxruntime"
    config.dynamic_batching.SetInParent()
    return str(config)


def ensemble_config(ensemble: Ensemble, shapes: Shapes, digest: str) -> str:
    config = _signature(ensemble, shapes, digest)
    config.platform = "ensemble"
    source = ensemble.input
    for step in ensemble.steps:
        config.ensemble_scheduling.step.add(
            model_name=step.name,
            model_version=-1,
            input_map={step.input: source},
            output_map={step.output: step.output},
        )
        source = step.output
    return str(config)
