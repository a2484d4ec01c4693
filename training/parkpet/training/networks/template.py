"""An input layer that shows a small network how a scan differs from the mean scan."""

import torch
from torch import Tensor, nn


class TemplateChannels(nn.Module):
    """One channel in; the amplified difference from the mean, and the mean itself, out."""

    mean: Tensor

    def __init__(self, shape: tuple[int, ...], gain: float) -> None:
        super().__init__()
        self.gain = gain
        self.register_buffer("mean", torch.zeros(1, 1, *shape))

    def forward(self, scan: Tensor) -> Tensor:
        return torch.cat([(scan - self.mean) * self.gain, self.mean.expand_as(scan)], dim=1)
