"""Planes that are kept on the training device and shown again, each time in a new disguise.

A GPU learns from planes several times as fast as sixteen cores can make them.
"""

import torch
from torch.nn import functional

from cellweave.models.builtin.layout import CONTEXT, MAPS, ROLES

_MIDDLE = len(CONTEXT) // 2


class Replay:
    """The newest planes of one size."""

    def __init__(self, batch, pixels, device):
        self.room = pixels // batch[0][0, 0].numel()
        self.parts = [part.new_empty((self.room, *part.shape[1:]), device=device) for part in batch]
        self.added, self.held = 0, torch.zeros((), device=device)

    def add(self, batch):
        places = torch.arange(self.added, self.added + len(batch[0]), device=self.held.device) % self.room
        for kept, new in zip(self.parts, batch, strict=True):
            kept[places] = new.to(kept.device, non_blocking=True)
        self.added += len(places)
        self.held.fill_(min(self.added, self.room))

    def draw(self, pixels):
        """Return a batch of about this many pixels."""
        count = max(pixels // self.parts[0][0, 0].numel(), 1)
        chosen = (torch.rand(count, device=self.held.device) * (self.held - 0.01)).long()
        inputs, targets, weights = (part[chosen] for part in self.parts)
        # The planes are in random order, so mirroring fixed ones mirrors random ones.
        for axis, mirrored, direction in (
            (-2, slice(count // 2), "rows"),
            (-1, slice(0, None, 2), "columns"),
        ):
            for part in (inputs, targets, weights):
                part[mirrored] = part[mirrored].flip(axis)
            targets[mirrored, :, MAPS.index(direction)] *= -1
        return disguise(inputs), targets, weights


def disguise(inputs):
    """Return the inputs as another microscope, and another person's settings, might have given them."""
    count, _, side, _ = inputs.shape
    light = inputs[:, :-1].unflatten(1, (len(ROLES), len(CONTEXT))).float()
    shown = (light.amax(dim=(2, 3, 4), keepdim=True) > 0) & (inputs[:, -1, None, None] > 0)
    is_flat = (light[:, :, :1] == light[:, :, -1:]).flatten(1).all(1).view(-1, 1, 1, 1, 1)

    def amount(chance, spread):
        size = count, len(ROLES), 1, 1, 1
        return spread * light.new_empty(size).normal_() * light.new_empty(size).bernoulli_(chance)

    def field(cells, planes=1):
        noise = light.new_empty(count, len(ROLES) * planes, cells, cells).normal_()
        return functional.interpolate(noise, (side, side), mode="bilinear").unflatten(1, (len(ROLES), -1))

    padded = functional.pad(light.flatten(1, 2), (1, 1, 1, 1), mode="replicate")
    detail = light - functional.avg_pool2d(padded, 3, 1).view_as(light)
    light = light + detail * amount(0.3, 0.6).clamp(min=-1)
    light = light + torch.sin(light * (0.02 + amount(1, 0.008))) * amount(0.4, 10)  # a tone curve
    light = light * torch.exp(amount(0.5, 0.1) + amount(0.3, 0.1) * field(side // 20))
    light = light + (amount(0.25, 12) * (field(side // 14) + 1.5)).abs() * (1 - light / 255) ** 3  # a glow
    # A 2D image poses as the middle of a stack, or what real planes teach would be kept for planes alone.
    poses = is_flat & (amount(0.3, 1)[:, :1] != 0)
    away = (torch.arange(len(CONTEXT), device=light.device) - _MIDDLE).abs().view(-1, 1, 1) * poses
    light = light - away * (detail * 0.4 + light * (amount(1, 0.04) * field(side // 12, len(CONTEXT))).abs())
    grain = field(side * 2 // 3, len(CONTEXT))
    light = light + amount(0.3, 7) * torch.where(is_flat & ~poses, grain[:, :, :1], grain)
    return torch.cat([(light.clamp(0, 255) * shown).flatten(1, 2), inputs[:, -1:]], dim=1)
