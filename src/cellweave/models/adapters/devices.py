"""Checking a device ourselves, since the libraries fall back to another without a word."""

from collections.abc import Sequence
from typing import Any

from cellweave.errors import InputError


def torch_device(name: str) -> Any:
    """Return the PyTorch device of this name."""
    import torch

    present = _with_gpus(torch.cuda.device_count()) + ["mps"] * torch.backends.mps.is_available()
    check_device(name, present, "PyTorch")
    return torch.device(name)


def use_tensorflow_device(name: str) -> None:
    """Hide every GPU but the one of this name from TensorFlow, and keep it from claiming all its memory."""
    import tensorflow

    gpus = tensorflow.config.list_physical_devices("GPU")
    check_device(name, _with_gpus(len(gpus)), "TensorFlow")
    chosen = [] if name == "cpu" else [gpus[int(name.partition(":")[2] or 0)]]
    tensorflow.config.set_visible_devices(chosen, "GPU")
    for gpu in chosen:
        tensorflow.config.experimental.set_memory_growth(gpu, True)


def check_device(name: str, present: Sequence[str], library: str) -> None:
    """Raise an InputError unless `name` is among the devices that are `present`."""
    if name not in present:
        raise InputError(
            f"There is no device {name!r} for {library} here, only: {', '.join(present)}. "
            f"Name one of those, or install the build of {library} for your device."
        )


def _with_gpus(count: int) -> list[str]:
    return ["cpu", *["cuda"] * (count > 0), *(f"cuda:{number}" for number in range(count))]
