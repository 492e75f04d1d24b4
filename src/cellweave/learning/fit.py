"""The training loop."""

import torch
from torch.nn import functional

from cellweave.learning.batches import Batch
from cellweave.learning.network import Network
from cellweave.models.builtin.layout import INPUT_SCALE, KINDS, MAPS


class Trainer:
    """A network in training, with the state of its optimisers. Frozen parameters stay as they are."""

    def __init__(self, network: Network) -> None:
        self.network = network.to(memory_format=torch.channels_last)
        free = {name: p for name, p in network.named_parameters() if p.requires_grad}
        hidden = [p for name, p in free.items() if p.ndim == 4 and not name.startswith("head")]
        others = [p for p in free.values() if all(p is not h for h in hidden)]
        on_gpu = network.head.weight.is_cuda
        # bfloat16 is three times as fast where the processor has it, and far slower where it doesn't.
        self.precision = torch.bfloat16 if on_gpu or torch.cpu._is_avx512_bf16_supported() else torch.float32
        self.optimisers = [
            Muon(hidden, self.precision),
            torch.optim.AdamW(others, 0, weight_decay=0, fused=True, capturable=on_gpu),
        ]

    def step(self, batch: Batch, rate: float) -> float:
        """Learn from one batch, and return its loss."""
        inputs, targets, weights = map(torch.from_numpy, batch)
        return self.learn(inputs, targets, weights, rate).item()

    def learn(
        self, inputs: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor, rate: float | torch.Tensor
    ) -> torch.Tensor:
        """Do the same with tensors, without waiting for their device."""
        network, is_short = self.network, self.precision is torch.bfloat16
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=is_short, cache_enabled=False):
            features = network.features(
                inputs.to(self.precision, memory_format=torch.channels_last) * INPUT_SCALE
            )
            # As a product, the head gives each map in one piece, which spares the loss a slow shuffle.
            outputs = network.head.weight.flatten(1) @ features.permute(0, 2, 3, 1).flatten(0, 2).T
        outputs = outputs.float() + network.head.get_parameter("bias")[:, None]
        loss = _loss(outputs.view(len(KINDS), len(MAPS), -1), _by_block(targets), _by_block(weights))
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 3)
        for optimiser, share in zip(self.optimisers, (1, 0.4), strict=True):
            optimiser.param_groups[0]["lr"] = rate * share
            optimiser.step()
        return loss.detach()


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalised updates (Jordan et al. 2024). PyTorch's own takes no convolutions.

    Each filter turns by about `rate` radians a step, and its length is learned apart from that. The network
    has no normalising layers, so filters that grew with every step would blow up its activations.
    """

    def __init__(self, weights: list[torch.nn.Parameter], precision: torch.dtype) -> None:
        super().__init__(weights, {"lr": 0})
        self.precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        rate = self.param_groups[0]["lr"]
        for weight in self.param_groups[0]["params"]:
            filters, slope = (part.permute(0, 2, 3, 1).flatten(1) for part in (weight, weight.grad))
            length, stretch = filters.norm(dim=1, keepdim=True), (filters * slope).sum(dim=1, keepdim=True)
            slope = slope * length - filters * (stretch / (length + 1e-12))
            state = self.state[weight]
            momentum = state.setdefault("momentum", torch.zeros_like(slope)).lerp_(slope, 0.05)
            spread = state.setdefault("spread", stretch**2).lerp_(stretch**2, 0.01)
            turn = slope.lerp(momentum, 0.95).to(self.precision)
            turn /= turn.norm() + 1e-12
            for _ in range(4):
                gram = turn @ turn.T
                turn = torch.addmm(
                    turn, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), turn, beta=3.4445
                )
            turned = filters - turn * (rate * length)
            length *= torch.exp(-0.5 * rate * stretch / (spread.sqrt() + 1e-12))
            filters.copy_(turned * (length / (turned.norm(dim=1, keepdim=True) + 1e-12)))


def _by_block(maps: torch.Tensor) -> torch.Tensor:
    """Flatten a batch in the order of the network's output: by place in the 2 x 2 block first."""
    return functional.pixel_unshuffle(maps[..., None, :, :], 2).movedim(0, -3).flatten(-4).float()


def _loss(outputs: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    got, want = outputs.unbind(1), targets.unbind(1)
    bce = functional.binary_cross_entropy_with_logits
    outline = bce(got[0], want[0], reduction="none") + bce(got[1], want[1], reduction="none")
    outline = (
        outline
        + 3 * bce(got[2], want[2], reduction="none")
        + 1.5 * ((got[3] - want[3]) ** 2 + (got[4] - want[4]) ** 2)
    )
    # Far from the usual width, only telling the width matters: the image will be rescaled.
    relevance = (2.5 - 1.3 * (want[5] - 0.2).abs()).clamp(0.15, 1)
    return (
        weights * (relevance * outline + 0.4 * (0.15 + want[0]) * (got[5] - want[5].clamp(-3, 3)).abs())
    ).mean()
