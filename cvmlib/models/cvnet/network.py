"""CVnet's landmark network, with the layers of its release (github.com/Fulin-ortho/QCVM)."""

import math

import torch
from torch import Tensor, nn

#: Output channels and stride of the 19 depthwise-separable blocks.
BLOCKS = (
    (32, 1),
    *((64, 2), *2 * [(64, 1)]),
    *((128, 2), *3 * [(128, 1)]),
    *((256, 2), *4 * [(256, 1)]),
    *((512, 2), *4 * [(512, 1)]),
    (1024, 2),
)
#: Blocks stop striding when the feature map has this side, so that small inputs also work.
MIN_MAP_SIZE = 4


class ChannelNorm(nn.Module):
    """Standardises each pixel across its channels, with one gain and one offset for them all."""

    def __init__(self, gain: float = 1.0) -> None:
        super().__init__()
        self.gain, self.offset = nn.Parameter(torch.tensor([gain])), nn.Parameter(torch.zeros(1))

    def forward(self, maps: Tensor) -> Tensor:
        channels = maps.shape[1]
        gain, offset = self.gain.expand(channels), self.offset.expand(channels)
        pixels = nn.functional.layer_norm(maps.permute(0, 2, 3, 1), (channels,), gain, offset)
        return pixels.permute(0, 3, 1, 2)


class SeparableBlock(nn.Module):
    """A depthwise and a pointwise convolution, with a shortcut where the shape is kept.

    Each depthwise kernel starts near a blur, and a block with a shortcut starts as the identity.
    That is our choice: from PyTorch's initialization, a short run learns little but the mean shape.
    """

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.shortcut = in_channels == out_channels and stride == 1
        depthwise = nn.Conv2d(
            in_channels, in_channels, 3, stride, padding=1, groups=in_channels, bias=False
        )
        taps = torch.tensor([1.0, 2.0, 1.0])
        depthwise.weight.detach().mul_(0.5).add_(taps.outer(taps) / 12)
        self.layers = nn.Sequential(
            *(depthwise, nn.BatchNorm2d(in_channels), ChannelNorm(), nn.LeakyReLU(0.1)),
            nn.Conv2d(in_channels, out_channels, 1, bias=False),
            *(
                nn.BatchNorm2d(out_channels),
                ChannelNorm(float(not self.shortcut)),
                nn.LeakyReLU(0.1),
            ),
        )

    def forward(self, maps: Tensor) -> Tensor:
        return self.layers(maps) + maps if self.shortcut else self.layers(maps)


class RegressorNetwork(nn.Module):
    """Greyscale images (batch, 1, size, size) to points (batch, points, 2).

    The defaults are the published network, which has 5.94 M parameters.

    Args:
        points: The number of points.
        size: The side of the images, in pixels.
        width: The factor on every layer's channels. No layer gets fewer than eight.
        dropout: The dropout rate in the dense head.
    """

    def __init__(
        self, points: int, *, size: int = 416, width: float = 1.0, dropout: float = 0.5
    ) -> None:
        super().__init__()

        def scale_width(channels: int) -> int:
            return max(8, round(channels * width))

        # The release strides in the second layer. That is the same function, but its gradient
        # crashes PyTorch's CPU kernels in the channels-last layout.
        channels, map_size = scale_width(16), math.ceil(size / 2)
        self.trunk = nn.Sequential(nn.Conv2d(3, 8, 3, 2, padding=1), nn.Conv2d(8, channels, 1))
        for out_channels, published_stride in BLOCKS:
            stride = published_stride if map_size > MIN_MAP_SIZE else 1
            self.trunk.append(SeparableBlock(channels, scale_width(out_channels), stride))
            channels, map_size = scale_width(out_channels), math.ceil(map_size / stride)
        axis = torch.linspace(-1, 1, map_size)
        self.coordinates = nn.Buffer(torch.stack(torch.meshgrid(axis, axis, indexing="ij")))
        self.head = nn.Sequential(
            nn.Conv2d(channels + 2, scale_width(64), 1),
            nn.Flatten(),
            nn.Linear(scale_width(64) * map_size**2, scale_width(1024)),
            *(nn.LayerNorm(scale_width(1024)), nn.Dropout(dropout), nn.LeakyReLU()),
            *(nn.Linear(scale_width(1024), scale_width(512)), nn.Dropout(dropout), nn.LeakyReLU()),
            nn.Linear(scale_width(512), 2 * points),
            nn.Unflatten(1, (points, 2)),
        )

    def forward(self, images: Tensor) -> Tensor:
        rgb = images.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
        maps = self.trunk(rgb)
        coordinates = self.coordinates.to(maps.dtype).expand(len(maps), -1, -1, -1)
        return self.head(torch.cat([maps, coordinates], dim=1))
