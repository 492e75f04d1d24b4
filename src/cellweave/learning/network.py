"""The built-in network: a U-Net that works at half resolution and below, which makes it quick."""

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from cellweave.models.layout import INPUTS, KINDS, MAPS


class Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.relu(self.norm(self.conv(x)), inplace=True)


class Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(Layer(width, width), Layer(width, width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down2 = nn.Sequential(Layer(INPUTS, 32, 4, 2), Layer(32, 32))
        self.down4 = nn.Sequential(Layer(32, 64, stride=2), Residual(64))
        self.down8 = nn.Sequential(Layer(64, 96, stride=2), Residual(96), Residual(96), Layer(96, 64, 1))
        self.up4 = nn.Sequential(Residual(64), Layer(64, 32, 1))
        self.up2 = nn.Sequential(Layer(32, 32), Layer(32, 32))
        self.head = nn.Conv2d(32, 4 * len(KINDS) * len(MAPS), 1)

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        """Return the maps at half resolution; each has four channels, for the pixels of a 2 x 2 block."""
        return self.head(self.features(planes))

    def features(self, planes: torch.Tensor) -> torch.Tensor:
        half = self.down2(planes)
        quarter = self.down4(half)
        quarter = self.up4(quarter + functional.interpolate(self.down8(quarter), scale_factor=2))
        return self.up2(half + functional.interpolate(quarter, scale_factor=2))

    def fuse(self) -> "Network":
        """Fold the batch normalisations into the convolutions, as they are in a saved model."""
        for layer in list(self.eval().modules()):
            if isinstance(layer, Layer) and isinstance(layer.norm, nn.BatchNorm2d):
                layer.conv, layer.norm = fuse_conv_bn_eval(layer.conv, layer.norm), nn.Identity()
        return self
