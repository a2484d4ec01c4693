"""A generator that learns only what to remove, and carries the rest across to the other tracer."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from parkpet.imaging.inputs import InputSpec, brain_mask
from parkpet.method.presets import CarrierDesign
from parkpet.training.networks.template import TemplateChannels

_SLOPE = 0.2
# Adam moves every weight at about one rate, and these must grow to the order of 1.
_PLACE_GAIN = 5.0
_LEAST_MEAN = 0.05


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.LeakyReLU(_SLOPE),
            nn.Conv3d(width, width, 3, padding=1),
            nn.LeakyReLU(_SLOPE),
            nn.Conv3d(width, width, 3, padding=1),
        )

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = features + self.body(features)
        return result


class _Level(nn.Module):
    """One level of a U-Net, around the coarser ones."""

    def __init__(self, width: int, coarser_width: int, coarser: nn.Module) -> None:
        super().__init__()
        self.before, self.after = _Residual(width), _Residual(width)
        self.coarser = nn.Sequential(
            nn.Conv3d(width, coarser_width, 2, stride=2),
            coarser,
            nn.Conv3d(coarser_width, width, 1),
            nn.Upsample(scale_factor=2),
        )

    def forward(self, features: Tensor) -> Tensor:
        features = self.before(features)
        result: Tensor = self.after(features + self.coarser(features))
        return result


class Carrier(nn.Module):
    """One tracer's scan in, the other tracer's healthy scan out.

    A U-Net at half the resolution finds the anomalies, from how the scan differs from the healthy
    mean and from its own other side. Once they are gone, each voxel keeps its ratio to the mean.
    """

    ratio: Tensor
    brain: Tensor

    def __init__(self, design: CarrierDesign, spec: InputSpec) -> None:
        super().__init__()
        widths, self.cells = design.widths, [size // 2 for size in spec.shape]
        self.template = TemplateChannels(spec.shape, design.gain)
        self.register_buffer("ratio", torch.ones(1, 1, *spec.shape))
        self.register_buffer("brain", torch.tensor(brain_mask(spec))[None, None] / design.gain)

        self.entry = nn.Conv3d(3, widths[0], 4, stride=2, padding=1)
        self.places = nn.Parameter(torch.zeros(1, widths[0], *self.cells))
        self.body: nn.Module = _Residual(widths[-1])
        for coarser_width, width in pairwise(reversed(widths)):
            self.body = _Level(width, coarser_width, self.body)
        self.exit = nn.Conv3d(widths[0], 8, 3, padding=1, bias=False)
        for module in self.modules():
            if isinstance(module, nn.Conv3d):
                nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
        self.exit.weight.data *= 0.02

    def set_means(self, source: Tensor, target: Tensor) -> None:
        self.template.mean.copy_(source)
        self.ratio.copy_(target.clamp(min=_LEAST_MEAN) / source.clamp(min=_LEAST_MEAN))

    def anomalies(self, scan: Tensor) -> Tensor:
        channels = self.template(scan)
        difference = channels[:, :1]
        features = self.entry(torch.cat([channels, difference - difference.flip(2)], dim=1))
        features += _PLACE_GAIN * self.places
        voxels = self.exit(functional.leaky_relu(self.body(features), _SLOPE)).float()
        # Each cell's eight channels are its eight voxels.
        voxels = voxels.reshape(-1, 2, 2, 2, *self.cells).permute(0, 4, 1, 5, 2, 6, 3)
        found: Tensor = voxels.reshape_as(scan) * self.brain
        return found

    def forward(self, scan: Tensor) -> Tensor:
        return (scan - self.anomalies(scan)) * self.ratio
