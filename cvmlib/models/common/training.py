"""The training loop of every PyTorch network."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import torch
from torch import Tensor, nn

from cvmlib.models.common.base import check_option
from cvmlib.models.common.device import get_device

#: The factor on the learning rate, as a function of training progress from 0 to 1.
Schedule = Callable[[float], float]

SCHEDULES: dict[str, Schedule] = {
    "constant": lambda progress: 1.0,
    "steps": lambda progress: 0.1 ** int(4 * progress),
    "cosine": lambda progress: min(0.05 + 10 * progress, (1 + math.cos(math.pi * progress)) / 2),
}
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": torch.optim.Adam,
    "adamw": partial(torch.optim.AdamW, weight_decay=0.05),
    "sgd": partial(torch.optim.SGD, momentum=0.9, weight_decay=1e-4),
}


def run_training_steps[Batch](
    model: nn.Module,
    compute_loss: Callable[[Batch], Tensor],
    batches: Iterable[Batch],
    *,
    steps: int,
    optimizer_name: str = "adam",
    learning_rate: float,
    schedule: Schedule = SCHEDULES["cosine"],
) -> Iterator[Tensor]:
    """Take one optimizer step on each batch.

    Args:
        model: The network to train, already on the device.
        compute_loss: The function from a batch to its scalar loss.
        batches: The batches, in order.
        steps: The number of batches, over which `schedule` runs.
        optimizer_name: A key of OPTIMIZERS.
        learning_rate: The rate that `schedule` multiplies.
        schedule: The factor on the rate, by progress from 0 to 1.

    Yields:
        Each step's loss, detached.

    Raises:
        ValueError: `steps` is less than 1, or the optimizer is unknown.
    """
    if steps < 1:
        raise ValueError(f"training needs at least one step, got {steps}")
    check_option("optimizer", optimizer_name, OPTIMIZERS)
    # A GPU batches its updates by default; a CPU does so only when asked to fuse them.
    fused = True if get_device().type == "cpu" else None
    optimizer = OPTIMIZERS[optimizer_name](model.parameters(), lr=learning_rate, fused=fused)
    for step, batch in enumerate(batches):
        if not model.training:  # the caller may predict between two steps
            model.train()
        optimizer.param_groups[0]["lr"] = learning_rate * schedule(step / steps)
        loss = compute_loss(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.detach()
    optimizer.zero_grad()
