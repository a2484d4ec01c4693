"""Training MetaAD's two generators on unpaired healthy scans."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss, relu

from parkpet.imaging.anatomy import GRID, anatomy
from parkpet.imaging.inputs import brain_mask
from parkpet.imaging.smoothing import blur
from parkpet.imaging.tracer import Tracer
from parkpet.method.presets import LossWeights, MetaAdRecipe
from parkpet.training.anomalies import with_anomalies
from parkpet.training.dataset import Dataset
from parkpet.training.loop import Best, Loop, Optimiser, State
from parkpet.training.networks.generator import (
    Generator,
    add_spectral_norm,
    discriminator,
    fold_spectral_norm,
)
from parkpet.training.splits import Plan

_DIRECTIONS = ((Tracer.FDG, Tracer.CFT), (Tracer.CFT, Tracer.FDG))
_GAN_BETAS = (0.5, 0.999)
_CHECKS = 8
_PROBE_SCANS = 48


def squared_loss(denoised: Tensor, real: Tensor, noised: Tensor, weights: LossWeights) -> Tensor:
    emphasis = 1 + weights.anomaly_emphasis * (noised - real).abs()
    return (emphasis * (denoised - real).square()).mean()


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


def hinge_loss(critic: nn.Module, real: Tensor, synthetic: Tensor) -> Tensor:
    return relu(1 - critic(real)).mean() + relu(1 + critic(synthetic)).mean()


@dataclass(frozen=True, eq=False)
class _Cycle:
    """`generators` are named for the tracer that they make."""

    generators: nn.ModuleDict
    data: Dataset
    scans: dict[Tracer, list[int]]
    recipe: MetaAdRecipe
    loop: Loop

    def draw(self, tracer: Tracer, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Healthy scans, and the same with anomalies."""
        chosen = rng.choice(self.scans[tracer], count).tolist()
        real = self.loop.batch(self.data.metaad_inputs, chosen, self.recipe.mirror)
        return real, with_anomalies(real, self.recipe.anomalies, self.recipe.input, rng)

    def warm_up(self, healthy_cft: Tensor) -> None:
        """Teach the chain to remove anomalies first, or a small one learns to pass them through."""
        schedule = self.recipe.warm_up
        optimiser = Optimiser(self.generators, schedule)
        state: State = {"generators": self.generators, "adam": optimiser.adam}
        for step, rng in self.loop.steps("warm-up", schedule.steps, state):
            real, noised = self.draw(Tracer.FDG, schedule.batch, rng)
            with self.loop.autocast():
                middle = self.generators[Tracer.CFT](noised)
                denoised = self.generators[Tracer.FDG](middle)
            loss = squared_loss(denoised, real, noised, self.recipe.losses)
            loss = loss + 0.1 * (middle - healthy_cft).square().mean()
            optimiser.descend(1000 * loss, step)

    def dual_path(self, held_out: Sequence[int]) -> None:
        schedule = self.recipe.dual_path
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
        for step, rng in self.loop.steps("dual-path", schedule.steps, state):
            real, synthetic, losses = {}, {}, []
            for source, target in _DIRECTIONS:
                real[source], noised = self.draw(source, schedule.batch, rng)
                there, back = self.generators[target], self.generators[source]
                with self.loop.autocast():
                    loss, synthetic[target] = dual_path_loss(
                        there, back, critics[target], real[source], noised, self.recipe.losses
                    )
                losses.append(loss)
            for_generators.descend(torch.stack(losses).sum(), step)
            with self.loop.autocast():
                losses = [hinge_loss(critics[t], real[t], synthetic[t]) for t in Tracer]
            for_critics.descend(torch.stack(losses).sum(), step)
            if self.recipe.keep_deepest and step in checks:
                best.offer(self.probe(held_out)["lesion_depth"])
        best.restore()

    @torch.no_grad()
    def probe(self, held_out: Sequence[int]) -> dict[str, float]:
        """How much of a −30% sphere, 24 mm across, shows in unseen healthy scans' residuals."""
        spec, rng = self.recipe.input, np.random.default_rng(0)
        points, brain = spec.grid.points(), brain_mask(spec)
        centres = GRID.points()[:, anatomy().grey > 0.7].T
        centres = centres[centres[:, 2] > spec.origin_mm[2] + 12]
        depths, healthy = [], []
        self.generators.eval()
        for index in np.resize(held_out, min(_PROBE_SCANS, 4 * len(held_out))):
            distance = np.linalg.norm(points - rng.choice(centres)[:, None, None, None], axis=0)
            sphere = blur((distance < 12).astype(np.float32), spec.fwhm_mm / spec.grid.spacing_mm)
            scan = self.loop.batch(self.data.metaad_inputs, [index])
            uptake = scan[0, 0].cpu().numpy() - spec.background
            lesion = -0.3 * sphere * uptake
            pair = torch.cat([scan, scan + torch.from_numpy(lesion).to(scan)])
            cycled = self.generators[Tracer.FDG](self.generators[Tracer.CFT](pair))
            clean, planted = (pair - cycled)[:, 0].cpu().numpy()
            core = brain & (distance < 9)
            depths.append(planted[core].sum() / lesion[core].sum())
            healthy.append(np.abs(clean[brain]).mean() / uptake[brain].mean())
        self.generators.train()
        return {"lesion_depth": float(np.mean(depths)), "healthy_amc": float(np.mean(healthy))}


def train_generators(
    data: Dataset, plan: Plan, recipe: MetaAdRecipe, loop: Loop
) -> tuple[nn.Module, nn.Module, dict[str, float]]:
    """The CFT generator, the FDG generator, and figures from healthy scans that they never saw."""
    scans = {Tracer.FDG: plan.healthy_fdg, Tracer.CFT: plan.healthy_cft}
    means = {t: loop.mean(data.metaad_inputs, scans[t], recipe.mirror) for t in Tracer}
    loop.reseed("generators")
    generators = nn.ModuleDict()
    for source, target in _DIRECTIONS:
        generators[target.value] = generator = Generator(recipe)
        if generator.template:
            generator.template.mean.copy_(means[source])
            generator.target_mean.copy_(means[target])
    if recipe.design.normalised:
        add_spectral_norm(generators)
    # Channels-last halves the time that narrow convolutions take.
    generators.to(loop.device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    cycle = _Cycle(generators, data, scans, recipe, loop)
    cycle.warm_up(means[Tracer.CFT])
    cycle.dual_path(plan.healthy_fdg_held_out)
    fold_spectral_norm(generators)
    return generators[Tracer.CFT], generators[Tracer.FDG], cycle.probe(plan.healthy_fdg_held_out)
