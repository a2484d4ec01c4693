"""Training MetaAD's two generators on unpaired healthy scans."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss, relu

from parkpet.imaging.tracer import Tracer
from parkpet.method.presets import AnomalyPath, CarrierDesign, LossWeights, MetaAdRecipe, Schedule
from parkpet.training.anomalies import with_anomalies
from parkpet.training.dataset import Dataset
from parkpet.training.jitter import jitter
from parkpet.training.loop import Best, Loop, Optimiser, State
from parkpet.training.networks.carrier import Carrier
from parkpet.training.networks.generator import (
    add_spectral_norm,
    discriminator,
    fold_spectral_norm,
    is_normalised,
    new_generator,
)
from parkpet.training.residuals import probe

_DIRECTIONS = ((Tracer.FDG, Tracer.CFT), (Tracer.CFT, Tracer.FDG))
_GAN_BETAS = (0.5, 0.999)
_CHECKS = 8
_JITTERED_SHARE, _JITTER_FWHM_MM = 0.25, 13.0
# Of the warm-up's steps. CFT has little structure to learn outside the striatum.
_CFT_STEPS = 0.15
# Anomalies multiply, so in CFT's striatum they are several times FDG's.
_CFT_WEIGHT = 0.1


def squared_loss(denoised: Tensor, real: Tensor, noised: Tensor, weights: LossWeights) -> Tensor:
    anomaly, error = noised - real, denoised - real
    counted = anomaly.abs() * ((anomaly * error > 0) | weights.emphasise_excess)
    return ((1 + weights.anomaly_emphasis * counted) * error.square()).mean()


def dual_path_loss(
    there: nn.Module,
    back: nn.Module,
    critic: nn.Module,
    real: Tensor,
    noised: Tensor,
    weights: LossWeights,
) -> tuple[Tensor, Tensor]:
    """One direction's loss for the generators, and the clean path's synthetic scans."""
    middle = there(torch.cat([real, noised]))
    synthetic, denoised_middle = middle.chunk(2)
    reconstructed, denoised = back(middle).chunk(2)
    loss = (
        weights.cycle * l1_loss(reconstructed, real)
        - weights.adversarial * critic(synthetic).mean()
        + weights.consistency * l1_loss(denoised_middle, synthetic)
        + weights.denoising * l1_loss(denoised, real)
        + weights.squared_denoising * squared_loss(denoised, real, noised, weights)
    )
    return loss, synthetic.detach()


def main_path_loss(
    there: nn.Module,
    back: nn.Module,
    critic: nn.Module,
    real: Tensor,
    given: Tensor,
    weights: LossWeights,
) -> tuple[Tensor, Tensor]:
    """As `dual_path_loss`, with one path that must turn `given` into `real`."""
    synthetic = there(given)
    loss = weights.cycle * l1_loss(back(synthetic), real)
    return loss - weights.adversarial * critic(synthetic).mean(), synthetic.detach()


def hinge_loss(critic: nn.Module, real: Tensor, synthetic: Tensor) -> Tensor:
    return relu(1 - critic(real)).mean() + relu(1 + critic(synthetic)).mean()


def cycle(generators: nn.ModuleDict, tracer: Tracer = Tracer.FDG) -> nn.Module:
    """From a scan to its healthy reconstruction. `generators` are named for what they make."""
    others = (generator for name, generator in generators.items() if name != tracer)
    return nn.Sequential(*others, generators[tracer])


def _varied(scans: Tensor, recipe: MetaAdRecipe, rng: np.random.Generator) -> Tensor:
    """Healthy scans as another population or scanner might give them."""
    for scan in scans:
        if recipe.contrast:
            raised = scan.clamp(min=0) ** rng.lognormal(0, recipe.contrast)
            scan.copy_(raised * scan.sum() / raised.sum())
        if recipe.jitter and rng.random() < _JITTERED_SHARE:
            field = jitter(1, recipe.input, recipe.jitter, _JITTER_FWHM_MM, rng)[0]
            scan += torch.from_numpy(field).to(scan)
    return scans


@dataclass(frozen=True, eq=False)
class _Trainer:
    generators: nn.ModuleDict
    data: Dataset
    scans: Mapping[Tracer, Sequence[int]]
    recipe: MetaAdRecipe
    loop: Loop

    def draw(self, tracer: Tracer, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Healthy scans, and the same with anomalies."""
        recipe, chosen = self.recipe, rng.choice(self.scans[tracer], count).tolist()
        real = self.loop.batch(self.data.inputs(recipe.input, chosen), recipe.mirror)
        real = _varied(real, recipe, rng)
        if recipe.anomalies.path is AnomalyPath.NONE:
            return real, real
        resolutions_mm = [self.data.facts[index].fwhm_mm for index in chosen]
        noised = with_anomalies(real, resolutions_mm, recipe.anomalies, recipe.input, rng)
        if not recipe.broad_anomalies:
            return real, noised
        broad = with_anomalies(noised, resolutions_mm, recipe.broad_anomalies, recipe.input, rng)
        noised = torch.stack([both[rng.integers(2)] for both in zip(noised, broad, strict=True)])
        # A patient's scan is scaled to its own mean, so a changed mean must give nothing away.
        scale = real.sum((2, 3, 4), keepdim=True) / noised.sum((2, 3, 4), keepdim=True)
        return real * scale, noised * scale

    def _denoise(
        self, stage: str, schedule: Schedule, loss_of: Callable[[np.random.Generator], Tensor]
    ) -> None:
        optimiser = Optimiser(self.generators, schedule)
        state: State = {"generators": self.generators, "adam": optimiser.adam}
        for step, rng in self.loop.steps(stage, schedule.steps, state):
            optimiser.add(1000 * loss_of(rng))
            optimiser.descend(step)

    def warm_up_chain(self, healthy_cft: Tensor) -> None:
        """Teach the chain to remove anomalies first, or a small one learns to pass them through."""

        def loss_of(rng: np.random.Generator) -> Tensor:
            real, noised = self.draw(Tracer.FDG, self.recipe.warm_up.batch, rng)
            with self.loop.autocast():
                middle: Tensor = self.generators[Tracer.CFT](noised)
                denoised = self.generators[Tracer.FDG](middle)
            loss = squared_loss(denoised, real, noised, self.recipe.losses)
            return loss + 0.1 * (middle - healthy_cft).square().mean()

        self._denoise("warm-up", self.recipe.warm_up, loss_of)

    def warm_up_carriers(self) -> None:
        """Each learns the anomalies of its own tracer, and the second also to follow the first."""
        schedule, weights = self.recipe.warm_up, self.recipe.losses
        first, second = (cast("Carrier", self.generators[made]) for _, made in _DIRECTIONS)
        half = -(-schedule.batch // 2)

        def alone(carrier: Carrier, tracer: Tracer, count: int, rng: np.random.Generator) -> Tensor:
            real, noised = self.draw(tracer, count, rng)
            with self.loop.autocast():
                return squared_loss(noised - carrier.anomalies(noised), real, noised, weights)

        def after_the_first(rng: np.random.Generator) -> Tensor:
            real, noised = self.draw(Tracer.FDG, half, rng)
            with self.loop.autocast():
                in_chain = squared_loss(second(first(noised).detach()), real, noised, weights)
            return in_chain + _CFT_WEIGHT * alone(second, Tracer.CFT, half, rng)

        self._denoise("warm-up-fdg", schedule, partial(alone, first, Tracer.FDG, schedule.batch))
        self._denoise("warm-up-cft", schedule.scaled(_CFT_STEPS), after_the_first)

    def one_network(self) -> None:
        schedule = self.recipe.dual_path
        optimiser = Optimiser(self.generators, schedule, _GAN_BETAS)
        state: State = {"generators": self.generators, "adam": optimiser.adam}
        for step, rng in self.loop.steps("reconstruction", schedule.steps, state):
            real, given = self.draw(Tracer.FDG, schedule.batch, rng)
            with self.loop.autocast():
                loss = l1_loss(self.generators[Tracer.FDG](given), real)
            optimiser.add(self.recipe.losses.cycle * loss)
            optimiser.descend(step)

    def dual_path(self) -> None:
        schedule = self.recipe.dual_path
        is_parallel = self.recipe.anomalies.path is AnomalyPath.PARALLEL
        path_loss = dual_path_loss if is_parallel else main_path_loss
        self.loop.reseed("dual-path")
        critics = nn.ModuleDict({tracer.value: discriminator(self.recipe) for tracer in Tracer})
        critics.to(self.loop.device)
        for_generators = Optimiser(self.generators, schedule, _GAN_BETAS)
        for_critics = Optimiser(critics, schedule, _GAN_BETAS)
        best = Best(self.generators)
        state: State = {"generators": self.generators, "critics": critics, "best": best}
        state |= {"generators' adam": for_generators.adam, "critics' adam": for_critics.adam}
        # Only the second half competes: the first checkpoints are still mostly the warm-up's.
        checks = np.linspace(schedule.steps // 2, schedule.steps - 1, _CHECKS).round()
        # A batch of paper-size scans has 20 GB of activations. No layer mixes scans, so a CPU,
        # which gains nothing from a batch of them, takes one at a time.
        parts = schedule.batch if self.loop.device.type == "cpu" else 1
        for step, rng in self.loop.steps("dual-path", schedule.steps, state):
            real: dict[Tracer, Tensor] = {}
            synthetic: dict[Tracer, list[Tensor]] = {tracer: [] for tracer in Tracer}
            for source, target in _DIRECTIONS:
                real[source], noised = self.draw(source, schedule.batch, rng)
                networks = self.generators[target], self.generators[source], critics[target]
                for clean, given in zip(
                    real[source].chunk(parts), noised.chunk(parts), strict=True
                ):
                    with self.loop.autocast():
                        loss, made = path_loss(*networks, clean, given, self.recipe.losses)
                    for_generators.add(loss / parts)
                    synthetic[target].append(made)
            for_generators.descend(step)
            for tracer in Tracer:
                with self.loop.autocast():
                    loss = hinge_loss(critics[tracer], real[tracer], torch.cat(synthetic[tracer]))
                for_critics.add(loss)
            for_critics.descend(step)
            if self.recipe.keep_deepest and step in checks:
                best.offer(self.lesion_depth(lesions=-(-schedule.steps // 20)))
        best.restore()

    def lesion_depth(self, lesions: int) -> float:
        """On training scans, so that the choice of a checkpoint sees no validation subject."""
        reconstruct = partial(self.loop.apply, cycle(self.generators))
        figures = probe(reconstruct, self.data, self.recipe.input, self.scans[Tracer.FDG], lesions)
        self.generators.train()
        return figures["lesion_depth"]


def train_generators(
    data: Dataset,
    scans: Mapping[Tracer, Sequence[int]],
    recipe: MetaAdRecipe,
    loop: Loop,
    start: Mapping[Tracer, nn.Module] | None = None,
) -> nn.ModuleDict:
    """The generators, named for the tracer that they make, from healthy scans of each."""
    loop.reseed("generators")
    generators = nn.ModuleDict()
    inputs = partial(data.inputs, recipe.input)
    means = {tracer: loop.mean(inputs, own, recipe.mirror) for tracer, own in scans.items()}
    for source, target in _DIRECTIONS if recipe.through_cft else [(Tracer.FDG, Tracer.FDG)]:
        generators[target.value] = generator = new_generator(recipe)
        if start:
            generator.load_state_dict(start[target].state_dict())
        generator.set_means(means[source], means[target])
    if is_normalised(recipe):
        add_spectral_norm(generators)
    # Channels-last halves the time that narrow convolutions take.
    generators.to(loop.device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    trainer = _Trainer(generators, data, scans, recipe, loop)
    if recipe.through_cft:
        if isinstance(recipe.design, CarrierDesign):
            trainer.warm_up_carriers()
        else:
            trainer.warm_up_chain(means[Tracer.CFT])
        trainer.dual_path()
    else:
        trainer.one_network()
    fold_spectral_norm(generators)
    return generators
