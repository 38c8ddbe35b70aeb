"""CNNDF's network: Table 1 of Atici et al. (2022), layer for layer."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvmlib.models.common.directional import (
    Filters,
    build_directional_bank,
    build_filter_layer,
    build_match_bank,
)
from cvmlib.models.common.network import Network, center_images


def _build_projection(in_channels: int, out_channels: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(in_channels, out_channels, 1), nn.BatchNorm2d(out_channels))


class Dropout(nn.Dropout):
    """Dropout that draws 16 random bits a unit, four units at once. PyTorch's is slow on a CPU."""

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training:
            return maps
        words = maps.new_empty(maps.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16).as_strided(maps.shape, maps.stride())
        return maps * (draws >= round(2**16 * (self.p - 0.5))).to(maps.dtype).div_(1 - self.p)


class SkipBlock(nn.Module):
    """Max-pooling that rounds up, then Table 1b: a 3x3 convolution beside a 1x1 shortcut."""

    def __init__(self, in_channels: int, out_channels: int, dropout: float) -> None:
        super().__init__()
        self.pool = nn.MaxPool2d(2, ceil_mode=True)
        self.path = nn.Sequential(
            nn.Conv2d(in_channels, out_channels, 3, padding=1),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(inplace=True),
            Dropout(dropout),
        )
        self.skip = _build_projection(in_channels, out_channels)

    def forward(self, maps: Tensor) -> Tensor:
        pooled = self.pool(maps)
        return self.path(pooled) + self.skip(pooled)


class DirectionalNetwork(Network):
    """Images (cases, 1, *shape) to logits (cases, classes). `CNNDF` documents the parameters."""

    def __init__(
        self,
        *,
        classes: int,
        shape: tuple[int, int] = (77, 35),
        filters: Filters = "directional",
        widths: Sequence[int] = (32, 64, 128, 256),
        dense: int = 64,
        block_dropout: float = 0.1,
        dense_dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.banks = nn.ModuleDict()
        if filters != "none":
            self.banks["directional"] = build_filter_layer(build_directional_bank(), filters)
            self.banks["match"] = build_filter_layer(build_match_bank(), filters, channels=8)
        self.projection = _build_projection(1, 8)
        blocks = [SkipBlock(*channels, block_dropout) for channels in pairwise((8, *widths))]
        self.blocks = nn.Sequential(*blocks)
        cell_count = math.prod(math.ceil(side / 2 ** len(widths)) for side in shape)
        self.dense = nn.Sequential(
            nn.Flatten(),
            nn.Linear(widths[-1] * cell_count, dense),
            nn.BatchNorm1d(dense),
            nn.ReLU(),
            nn.Dropout(dense_dropout),
            nn.Linear(dense, classes),
        )

    def extract_features(self, images: Tensor) -> Tensor:
        """Stop before the last block, whose maps are too coarse to separate the vertebrae."""
        images = center_images(images).clone(memory_format=torch.channels_last)
        maps = self.projection(images)
        if self.banks:
            edges = self.banks["directional"](images)
            with torch.autocast(images.device.type, enabled=False):  # float32 is faster here
                edges = self.banks["match"](edges.float())
            maps = maps + functional.leaky_relu(edges, 0.3).to(maps.dtype)
        return self.blocks[:-1](maps)

    def classify(self, maps: Tensor, *extra_inputs: Tensor) -> Tensor:
        return self.dense(self.blocks[-1](maps))
