"""MetaAD's U-Net generator and PatchGAN discriminator (Huang et al., 2024)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.nn.utils.parametrizations import spectral_norm

from parkpet.imaging.inputs import InputSpec, brain_mask
from parkpet.method.presets import CarrierDesign, GeneratorDesign, MetaAdRecipe
from parkpet.training.networks.carrier import Carrier
from parkpet.training.networks.template import TemplateChannels


def _activation(width: int, normalised: bool) -> nn.Sequential:
    norm = [nn.InstanceNorm3d(width, eps=1e-6)] if normalised else []
    return nn.Sequential(*norm, nn.LeakyReLU(0.2))


def _down(inputs: int, outputs: int, normalised: bool) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, outputs, 4, stride=2, padding=1, bias=False)
    return nn.Sequential(convolution, _activation(outputs, normalised))


def _up(width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.LeakyReLU(0.2),
        nn.Upsample(scale_factor=2, mode="trilinear"),
        nn.Conv3d(width, width, 3, padding=1, bias=False),
    )


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, normalised: bool) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv3d(inputs, outputs, 3, padding=1),
            _activation(outputs, normalised),
            nn.Conv3d(outputs, outputs, 3, padding=1),
            _activation(outputs, normalised),
        )
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv3d(inputs, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.shortcut(features) + self.body(features)
        return result


def is_normalised(recipe: MetaAdRecipe) -> bool:
    return isinstance(recipe.design, GeneratorDesign) and recipe.design.normalised


def add_spectral_norm(network: nn.Module) -> None:
    for module in list(network.modules()):
        if isinstance(module, nn.Conv3d):
            spectral_norm(module)


def fold_spectral_norm(network: nn.Module) -> None:
    """Make the normalised weights plain ones."""
    for module in list(network.eval().modules()):
        if parametrize.is_parametrized(module):
            parametrize.remove_parametrizations(module, "weight")


class Generator(nn.Module):
    """One tracer's scan in, the other tracer's healthy scan out."""

    target_mean: Tensor
    brain: Tensor

    def __init__(self, design: GeneratorDesign, spec: InputSpec) -> None:
        super().__init__()
        shape, gain, normalised = spec.shape, design.template_gain, design.normalised
        self.skips = design.skips
        self.template = TemplateChannels(shape, gain) if gain else None
        if gain:
            self.register_buffer("target_mean", torch.zeros(1, 1, *shape))
            brain = torch.tensor(brain_mask(spec), dtype=torch.float32)[None, None]
            self.register_buffer("brain", brain / gain)

        channels = design.widths[0]
        self.entry = nn.Conv3d(2 if gain else 1, channels, 3, padding=1)
        self.encoder, self.decoder = nn.ModuleList(), nn.ModuleList()
        for level, width in enumerate(design.widths):
            if level:
                self.encoder.append(_down(channels, channels, normalised))
            for _ in range(design.blocks):
                self.encoder.append(_Residual(channels, width, normalised))
                channels = width
        self.middle = nn.Sequential(
            *(_Residual(channels, channels, normalised) for _ in range(design.blocks))
        )
        for level, width in enumerate(reversed(design.widths)):
            if level:
                self.decoder.append(_up(channels))
            for _ in range(design.blocks):
                self.decoder.append(_Residual(channels + width * self.skips, width, normalised))
                channels = width
        self.exit = nn.Conv3d(channels, 1, 3, padding=1)
        if not normalised:
            # With torch's default, the signal fades before it reaches the coarse levels.
            for module in self.modules():
                if isinstance(module, nn.Conv3d) and module is not self.exit:
                    nn.init.kaiming_normal_(module.weight, nonlinearity="linear")

    def set_means(self, source: Tensor, target: Tensor) -> None:
        if self.template:
            self.template.mean.copy_(source)
            self.target_mean.copy_(target)

    def forward(self, scan: Tensor) -> Tensor:
        features = self.entry(self.template(scan) if self.template else scan)
        skips = []
        for layer in self.encoder:
            features = layer(features)
            if isinstance(layer, _Residual):
                skips.append(features)
        features = self.middle(features)
        for layer in self.decoder:
            if self.skips and isinstance(layer, _Residual):
                features = torch.cat([features, skips.pop()], dim=1)
            features = layer(features)
        image: Tensor = self.exit(features).float()
        return self.target_mean + image * self.brain if self.template else image.tanh()


def new_generator(recipe: MetaAdRecipe) -> Generator | Carrier:
    if isinstance(recipe.design, CarrierDesign):
        return Carrier(recipe.design, recipe.input)
    return Generator(recipe.design, recipe.input)


def discriminator(recipe: MetaAdRecipe) -> nn.Sequential:
    """A scan in, a score of realness for each patch out."""
    widths = recipe.discriminator_widths
    network = nn.Sequential(
        nn.Conv3d(1, widths[0], 3, padding=1),
        *(_down(inputs, outputs, normalised=True) for inputs, outputs in pairwise(widths)),
        nn.Conv3d(widths[-1], 1, 1),
    )
    add_spectral_norm(network)
    return network
