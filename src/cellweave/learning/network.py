"""The built-in network: a U-Net that works at half resolution and below, which makes it quick."""

import torch
from torch import nn
from torch.nn import functional

from cellweave.models.builtin.layout import INPUTS, KINDS, MAPS


class Layer(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2 * dilation, dilation)
        nn.init.kaiming_normal_(self.conv.weight)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.relu(self.conv(x), inplace=True)


class Residual(nn.Sequential):
    """A new block changes little, so it can be added to a trained network."""

    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__(Layer(width, width, dilation=dilation), last := Layer(width, width))
        last.conv.weight.data *= 0.08

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


class Network(nn.Module):
    def __init__(self, wide: bool = True) -> None:
        """The `wide` one sees about 150 pixels around. Model files of format 1 see about 60."""
        super().__init__()
        self.down2 = nn.Sequential(Layer(INPUTS, 32, 4, 2), Layer(32, 32))
        self.down4 = nn.Sequential(Layer(32, 64, stride=2), Residual(64))
        self.down8 = nn.Sequential(Layer(64, 96, stride=2), Residual(96), Residual(96), Layer(96, 64, 1))
        self.context = nn.Sequential(*(Residual(96, dilation) for dilation in (2, 4, 2) if wide))
        self.refine = Residual(64) if wide else nn.Identity()
        self.up4 = nn.Sequential(Residual(64), Layer(64, 32, 1))
        self.up2 = nn.Sequential(Layer(32, 32), Layer(32, 32))
        self.head = nn.Conv2d(32, 4 * len(KINDS) * len(MAPS), 1)

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        """Return the maps at half resolution; each has four channels, for the pixels of a 2 x 2 block."""
        return self.head(self.features(planes))

    def features(self, planes: torch.Tensor) -> torch.Tensor:
        half = self.down2(planes)
        quarter = self.down4(half)
        halve, first, second, narrow = self.down8
        eighth = narrow(second(self.context(first(halve(quarter)))))
        quarter = self.up4(self.refine(quarter + functional.interpolate(eighth, scale_factor=2)))
        return self.up2(half + functional.interpolate(quarter, scale_factor=2))
