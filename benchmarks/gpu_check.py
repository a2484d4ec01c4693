"""Parity and latency of each way to run the networks on a GPU, and the speed of training.

Run from the repository's root: python -m benchmarks.gpu_check [--preset NAME] [--skip-compiled]
It needs torch, NumPy, SciPy, nibabel and pydantic, and no installed parkpet.
"""

import argparse
import copy
import importlib.util
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

sys.path.extend(str(path.parent) for path in Path(__file__).resolve().parents[1].glob("*/parkpet"))

from benchmarks.tables import header, row
from parkpet.export.limits import MAX_BATCH, PROBABILITY_LIMIT, RESIDUAL_LIMIT
from parkpet.export.samples import sample_input, sample_scans
from parkpet.export.tensorrt.gpu_network import GpuNetwork
from parkpet.export.tensorrt.library import Library
from parkpet.imaging.tracer import Tracer
from parkpet.method.errors import ParkpetError
from parkpet.method.manifest import DMI, GATE, METAAD, Repository
from parkpet.method.presets import PRESETS, Preset
from parkpet.training.networks.classifier import PddNet
from parkpet.training.networks.generator import (
    add_spectral_norm,
    discriminator,
    fold_spectral_norm,
    is_normalised,
    new_generator,
)
from parkpet.training.networks.served import untrained

FP32, FP16, COMPILED, TENSORRT = "torch FP32", "torch FP16", "torch compiled", "TensorRT"
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
CHANNELS_LAST = torch.channels_last_3d


def seeded(preset: Preset) -> nn.ModuleDict:
    """The weights that training starts from, with spectral norm folded in."""
    torch.manual_seed(0)
    networks = untrained(preset)
    if is_normalised(preset.metaad):
        for step in METAAD.steps:
            add_spectral_norm(networks[step.name])
            fold_spectral_norm(networks[step.name])
    return networks


def weights(preset: Preset) -> tuple[nn.ModuleDict, str]:
    if importlib.util.find_spec("onnx"):
        from parkpet.export.onnx_graph import load_networks

        reference = Repository.open("reference")
        if all(
            (mine.input, mine.design) == (theirs.input, theirs.design)
            for mine, theirs in (
                (preset.classifiers, reference.manifest.preset.classifiers),
                (preset.metaad, reference.manifest.preset.metaad),
            )
        ):
            return load_networks(reference), "the reference weights"
    return seeded(preset), "seeded initial weights"


def tiny(preset: Preset) -> Preset:
    def shrunk(recipe):
        grid = recipe.input.model_copy(update={"shape": (12, 12, 12), "spacing_mm": (16, 16, 16)})
        return recipe.but(input=grid, design=recipe.design.but(widths=(2, 2)))

    metaad = shrunk(preset.metaad).but(discriminator_widths=(2, 2))
    return preset.but(classifiers=shrunk(preset.classifiers), metaad=metaad)


def median_seconds(run: Callable[[], object], budget_s: float) -> float:
    def once() -> float:
        start = time.perf_counter()
        run()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    # cuDNN searches on the first call, and CUDA graphs are recorded on the second.
    for _ in range(3 if DEVICE.type == "cuda" else 1):
        once()
    times = [once()]
    while sum(times) < budget_s:
        times.append(once())
    return statistics.median(times)


@contextmanager
def in_torch(way: str, network: nn.Module, batch: np.ndarray) -> Iterator[tuple]:
    """Yields the output, and a function that computes it again from an input on the device."""
    network, scans = copy.deepcopy(network).to(DEVICE), torch.tensor(batch, device=DEVICE)
    for module in network.modules():
        if way != FP32 and isinstance(module, nn.Conv3d):
            module.to(memory_format=CHANNELS_LAST)
    if way == COMPILED:
        torch.compiler.reset()
        network = torch.compile(network, mode="reduce-overhead", dynamic=False)
    with (
        torch.no_grad(),
        torch.autocast(DEVICE.type, torch.float16, enabled=way != FP32),
        torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False),
    ):
        yield network(scans).float().cpu().numpy(), lambda: network(scans)


@contextmanager
def in_tensorrt(plans: list[GpuNetwork], batch: np.ndarray) -> Iterator[tuple]:
    with ExitStack() as stack:
        runs = []
        for plan in plans:
            run, fetch = stack.enter_context(plan.loaded(batch))
            run()
            runs.append(run)
            batch = fetch()
        yield batch, lambda: [run() for run in runs]


def fp16_plan(library: Library, model, network: nn.Module, shape: tuple[int, ...]) -> bytes:
    import onnx

    from parkpet.export.fp16 import to_fp16
    from parkpet.export.onnx_graph import write_onnx
    from parkpet.export.tensorrt.builder import PlanBuilder

    with tempfile.TemporaryDirectory() as folder:
        write_onnx(network, model, shape, Path(folder, model.file))
        return PlanBuilder(library).build(model, to_fp16(onnx.load(Path(folder, model.file))))


def classifier_step(preset: Preset, autocast: Callable) -> Callable[[], None]:
    recipe = preset.classifiers
    network = PddNet(recipe, 3).to(DEVICE)
    adam = torch.optim.AdamW(network.parameters())
    scans = torch.randn(recipe.gate.batch, 1, *recipe.input.shape, device=DEVICE)
    labels = torch.arange(len(scans), device=DEVICE) % 3

    def step() -> None:
        with autocast():
            logits = network(scans)
        descend(adam, nn.functional.cross_entropy(logits.float(), labels))

    return step


def dual_path_step(preset: Preset, autocast: Callable) -> Callable[[], None]:
    """Training's passes, with simpler losses. Its own code needs more packages."""
    recipe = preset.metaad
    generators = nn.ModuleList(new_generator(recipe) for _ in range(2))
    if is_normalised(recipe):
        add_spectral_norm(generators)
    generators.to(DEVICE, memory_format=CHANNELS_LAST)
    critics = nn.ModuleList(discriminator(recipe) for _ in range(2)).to(DEVICE)
    adams = [torch.optim.AdamW(part.parameters(), 1e-4) for part in (generators, critics)]
    both = torch.rand(2 * recipe.dual_path.batch, 1, *recipe.input.shape, device=DEVICE)
    real = both.chunk(2)[0]

    def step() -> None:
        loss, made = 0, []
        with autocast():
            for there, back, critic in zip(generators, generators[::-1], critics, strict=True):
                middle = there(both)
                made.append(middle.chunk(2)[0])
                loss = loss + (back(middle) - both).abs().mean() - critic(made[-1]).mean()
        descend(adams[0], loss)
        with autocast():
            pairs = zip(critics, made, strict=True)
            loss = sum((critic(fake.detach()) - critic(real)).mean() for critic, fake in pairs)
        descend(adams[1], loss)

    return step


def descend(adam: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    adam.zero_grad()
    loss.backward(inputs=adam.param_groups[0]["params"])
    adam.step()


@dataclass
class Check:
    budget_s: float
    ways: list[str]
    library: Library | None
    failures: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """One failure, such as a lack of memory, should not cost the other figures."""
        try:
            yield
        except Exception as error:
            self.failures.append(f"{what}: {type(error).__name__}: {str(error)[:400]}")
        if DEVICE.type == "cuda":
            torch.cuda.empty_cache()

    def inference(self, preset: Preset, networks: nn.ModuleDict, model) -> None:
        inputs, scale, limit = sample_input(model.steps[0], preset), np.ones(2), PROBABILITY_LIMIT
        if model is METAAD:
            scans = sample_scans(preset.metaad.input, Tracer.FDG)
            scale, limit = np.stack([s.seen[None] / s.brain_mean for s in scans]), RESIDUAL_LIMIT
        chain = nn.Sequential(*(networks[step.name] for step in model.steps))
        runners = {way: partial(in_torch, way, chain) for way in self.ways}
        if self.library:
            with self.attempt(f"{preset.name} {model.name}, building for TensorRT"):
                plans = []
                for step in model.steps:
                    plan = fp16_plan(self.library, step, networks[step.name], inputs.shape[1:])
                    plans.append(GpuNetwork(self.library, step, plan))
                runners[TENSORRT] = partial(in_tensorrt, plans)
        for size in (1, MAX_BATCH):
            chosen, outputs, seconds = np.arange(size) % len(inputs), {}, {}
            for way, runner in runners.items():
                what = f"{preset.name} {model.name}, batch {size}, {way}"
                with self.attempt(what), runner(inputs[chosen]) as (outputs[way], run):
                    seconds[way] = median_seconds(run, self.budget_s)
            for way in seconds if FP32 in seconds else ():
                errors = zip(outputs[way] - outputs[FP32], scale[chosen], strict=True)
                worst = np.max([np.abs(error * factor).max() for error, factor in errors])
                speeds = (seconds.get(other, np.nan) / seconds[way] for other in (FP32, FP16))
                parity = f"{worst:.2g}" + ("" if worst <= limit else f", over {limit}")
                time_ms = f"{1000 * seconds[way]:.2f}"
                row(model.name, size, way, time_ms, *(f"{s:.2f}" for s in speeds), parity)

    def training(self, preset: Preset) -> None:
        for name, make in (("classifier", classifier_step), ("dual path", dual_path_step)):
            rates = {}
            for way in ("FP32", "BF16"):
                autocast = partial(torch.autocast, DEVICE.type, torch.bfloat16, way == "BF16")
                with self.attempt(f"{preset.name} {name} training, {way}"):
                    rates[way] = 1 / median_seconds(make(preset, autocast), self.budget_s)
                    ratio = rates[way] / rates.get("FP32", np.nan)
                    row(name, way, f"{rates[way]:.2f}", f"{ratio:.2f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", choices=PRESETS, help="by default, both")
    parser.add_argument("--seconds", type=float, default=1.0, help="spent on each timing")
    parser.add_argument("--skip-compiled", action="store_true", help="compiling takes minutes")
    parser.add_argument("--tiny", action="store_true", help="shrink the networks, for a CPU")
    options = parser.parse_args()
    has_gpu = DEVICE.type == "cuda"
    if not has_gpu and not options.tiny:
        sys.exit("torch finds no GPU. Install torch with CUDA, or try this on the CPU with --tiny.")
    print(f"{torch.cuda.get_device_name() if has_gpu else 'CPU'}, torch {torch.__version__}")

    check = Check(options.seconds, [FP32, FP16], None)
    if has_gpu and not options.skip_compiled:
        check.ways.append(COMPILED)
    else:
        print(f"Skipped {COMPILED}: {'as asked' if has_gpu else 'CUDA graphs need a GPU'}.")
    try:
        check.library = Library.load("tensorrt")
        print(check.library.target)
    except ParkpetError as error:
        print(f"Skipped {TENSORRT}: {error}")

    for name in [options.preset] if options.preset else PRESETS:
        preset = tiny(PRESETS[name]) if options.tiny else PRESETS[name]
        networks, origin = weights(preset)
        print(f"\n## {name}, with {origin}")
        header("Model", "Batch", "Way", "ms", "Speed to FP32", "Speed to FP16", "Difference")
        for model in (GATE, DMI, METAAD):
            check.inference(preset, networks, model)
        header("Training", "Precision", "Steps a second", "Speed to FP32")
        check.training(preset)
    print(f"\nThe goal is {TENSORRT} at twice the speed of {FP16}.")
    for failure in check.failures:
        print(f"Failed: {failure}")
    return 1 if check.failures else 0


if __name__ == "__main__":
    sys.exit(main())
