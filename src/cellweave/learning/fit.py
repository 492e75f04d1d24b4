"""The training loop."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn import functional

from cellweave.learning.batches import cut_batch
from cellweave.learning.examples import Example
from cellweave.learning.network import Network
from cellweave.models.layout import INPUT_SCALE, KINDS, MAPS

BATCH = 12
# bfloat16 is three times as fast where the processor has it, and far slower where it doesn't.
_PRECISION = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def fit(
    network: Network,
    groups: Sequence[tuple[float, Sequence[Example]]],
    steps: int,
    rate: float,
    seed: int,
    report: Callable[[int, float], None],
) -> None:
    """Train in place on groups of examples, each with its share of the planes."""
    rng = np.random.default_rng(seed)
    examples = [example for _, group in groups for example in group]
    chances = np.concatenate([np.full(len(group), share / len(group)) for share, group in groups])
    network.train().to(memory_format=torch.channels_last)
    hidden = [p for n, p in network.named_parameters() if p.ndim == 4 and not n.startswith("head")]
    others = [p for p in network.parameters() if all(p is not h for h in hidden)]
    optimisers = [Muon(hidden, rate), torch.optim.AdamW(others, rate, weight_decay=0, fused=True)]
    for step in range(steps):
        chosen = rng.choice(len(examples), BATCH, p=chances / chances.sum())
        inputs, targets, weights = map(torch.from_numpy, cut_batch([examples[i] for i in chosen], rng))
        with torch.autocast("cpu", torch.bfloat16, enabled=_PRECISION is torch.bfloat16):
            features = network.features(
                inputs.contiguous(memory_format=torch.channels_last).to(_PRECISION) * INPUT_SCALE
            )
            # As a product, the head gives each map in one piece, which spares the loss a slow shuffle.
            outputs = network.head.weight.flatten(1) @ features.permute(0, 2, 3, 1).flatten(0, 2).T
        outputs = outputs.float() + network.head.get_parameter("bias")[:, None]
        loss = _loss(outputs.view(len(KINDS), len(MAPS), -1), _by_block(targets), _by_block(weights))
        network.zero_grad()
        loss.backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 50, 1, 1.4 * (1 - step / steps))
            optimiser.step()
        report(step, loss.item())
    network.eval()


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalised updates (Jordan et al. 2024). PyTorch's own takes no convolutions."""

    def __init__(self, weights: list[torch.nn.Parameter], rate: float) -> None:
        super().__init__(weights, {"lr": rate})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        rate = self.param_groups[0]["lr"]
        for weight in self.param_groups[0]["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 0.05)
            update = weight.grad.lerp(momentum, 0.95).flatten(1).bfloat16()
            update /= update.norm() + 1e-7
            for _ in range(5):
                gram = update @ update.T
                update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
            weight.mul_(1 - 0.05 * rate).sub_(
                update.view(weight.shape), alpha=0.2 * rate * update.shape[1] ** 0.5
            )


def _by_block(maps: torch.Tensor) -> torch.Tensor:
    """Flatten a batch in the order of the network's output: by place in the 2 x 2 block first."""
    return functional.pixel_unshuffle(maps[..., None, :, :], 2).movedim(0, -3).flatten(-4)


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
    relevance = (2.3 - 1.3 * want[5].abs()).clamp(0.15, 1)
    return (weights * (relevance * outline + 0.4 * (0.15 + want[0]) * (got[5] - want[5]).abs())).mean()
