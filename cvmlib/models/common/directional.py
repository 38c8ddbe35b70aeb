"""The directional edge filters of Atici et al. (2022), which TripodNet also uses."""

from typing import Literal, get_args

import numpy as np
import torch
from torch import nn

from cvmlib.models.common.base import check_option

#: The direction of each of a bank's eight kernels, in degrees.
ANGLES = (-63.43, -45.0, -26.56, 0.0, 26.56, 45.0, 63.43, 90.0)
#: Equation 2, the high-pass prototype.
HIGH_PASS = np.array([1, 0, -9, 16, -9, 0, 1]) / 16
MATCH = np.array([-1, -2, 4, 8, 4, -2, -1]) / 4

#: The paper's trainable banks, the same banks held fixed, random trainable ones, or no such layer.
Filters = Literal["directional", "frozen", "random", "none"]


def _build_bank(taps: np.ndarray, oblique_taps: dict[tuple[int, int], float]) -> np.ndarray:
    """Build eight kernels from the `taps` at 0 degrees and the upper half of that at -63.43."""
    horizontal, upper_half = np.zeros((2, 7, 7))
    horizontal[3] = taps
    for cell, value in oblique_taps.items():
        upper_half[cell] = value
    oblique = upper_half + upper_half[::-1, ::-1]
    oblique[3, 3] = taps[3]
    negative = [oblique, np.diag(taps), oblique.T]
    return np.stack([*negative, horizontal, *map(np.fliplr, negative[::-1]), horizontal.T])


def build_directional_bank() -> np.ndarray:
    """Build the first layer's kernels (8, 7, 7), in the order of ANGLES."""
    return _build_bank(
        HIGH_PASS, {(2, 2): -9 / 32, (2, 3): -9 / 32, (0, 1): 1 / 32, (0, 2): 1 / 32}
    )


def build_match_bank() -> np.ndarray:
    """Build the kernels (8, 7, 7) of CNNDF's depthwise second layer, in the order of ANGLES."""
    return _build_bank(
        MATCH, {(2, 2): 1, (2, 3): 1, (1, 1): -1 / 2, (1, 2): -1 / 2, (0, 1): -1 / 4}
    )


def build_filter_layer(kernels: np.ndarray, filters: Filters, *, channels: int = 1) -> nn.Conv2d:
    """Build a grouped convolution without bias from a filter bank.

    Args:
        kernels: (output channels, 7, 7). Each input channel gets an equal, consecutive group.
        filters: "directional" starts from `kernels`, "frozen" keeps them, "random" ignores them.
        channels: The number of input channels.

    Returns:
        The layer, which keeps the rows and columns.

    Raises:
        ValueError: `filters` is unknown.
    """
    check_option("filters", filters, get_args(Filters))
    layer = nn.Conv2d(channels, len(kernels), 7, padding=3, groups=channels, bias=False)
    if filters != "random":
        with torch.no_grad():
            layer.weight.copy_(torch.from_numpy(kernels)[:, None])
    return layer.requires_grad_(filters != "frozen")


def build_edge_layer(filters: Filters, *, channels: int = 1) -> tuple[nn.Module, int]:
    """Build the eight filters for each of `channels`; return the layer and its output channels."""
    if filters == "none":
        return nn.Identity(), channels
    kernels = np.tile(build_directional_bank(), (channels, 1, 1))
    return build_filter_layer(kernels, filters, channels=channels), len(kernels)
