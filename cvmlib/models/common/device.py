"""Where and how PyTorch runs: on a supported GPU if there is one, in bfloat16 where native."""

import warnings
from functools import cache

import torch
from torch import nn


@cache
def get_device() -> torch.device:
    """Return the GPU if this build of PyTorch has kernels for it, and otherwise the CPU."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise
        name = torch.cuda.get_device_name()
        warnings.warn(f"this PyTorch build does not support {name}; using the CPU", stacklevel=2)
        return torch.device("cpu")
    return torch.device("cuda")


def seed_everything(seed: int) -> None:
    """Make the weights, batches and augmentation that follow depend on `seed` alone."""
    torch.manual_seed(seed)
    torch.backends.cudnn.deterministic = True


def move_to_device(model: nn.Module) -> nn.Module:
    """Move `model` to the device, in the memory layout that its convolutions run fastest in."""
    return model.to(get_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]


def use_mixed_precision() -> torch.autocast:
    """Return a context for training passes: bfloat16 where it is native, otherwise float32."""
    if get_device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(get_device().type, torch.bfloat16, enabled=native)
