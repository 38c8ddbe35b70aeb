"""The networks of Atici et al. (2023): a pod, which is a ResNet-20, on each patch of the crop."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from cvmlib.models.common.augmentation import augment_patches
from cvmlib.models.common.base import check_option
from cvmlib.models.common.directional import Filters, build_edge_layer
from cvmlib.models.common.network import Network, center_images

#: The age is repeated this often. In training it gets noise of this deviation (variance 0.01).
AGE_COPIES, AGE_NOISE = 6, 0.1


def compute_patch_rows(shape: tuple[int, int], pods: int) -> list[slice]:
    """Compute the overlapping patches that cover a crop from top to bottom.

    Args:
        shape: Rows and columns of the crop.
        pods: The number of patches. Three or more are square; each of two spans a pair of the
            three squares; one is the whole crop.

    Returns:
        Each patch's rows.
    """
    rows, columns = shape
    height = max(columns, rows - (pods - 1) * (rows - columns) // 2)
    tops = (round(pod * (rows - height) / max(pods - 1, 1)) for pod in range(pods))
    return [slice(top, top + height) for top in tops]


def _build_convolution(
    in_channels: int, out_channels: int, *, downsample: bool = False, gain: float = 1
) -> nn.Sequential:
    stride, padding = (2, 0) if downsample else (1, 1)
    convolution = nn.Conv2d(in_channels, out_channels, 3, stride, padding, bias=False)
    norm = nn.BatchNorm2d(out_channels)
    nn.init.constant_(norm.weight, gain)
    return nn.Sequential(convolution, norm)


class ResidualBlock(nn.Module):
    """A basic block whose shortcut has no parameters. `downsample` shrinks 35 to 17 to 8."""

    def __init__(self, in_channels: int, out_channels: int, *, downsample: bool = False) -> None:
        super().__init__()
        self.downsample, self.extra_width = downsample, out_channels - in_channels
        self.path = nn.Sequential(
            _build_convolution(in_channels, out_channels, downsample=downsample),
            nn.ReLU(inplace=True),
            # At full gain, the first steps at the paper's learning rate of 0.1 diverge.
            _build_convolution(out_channels, out_channels, gain=0.25),
        )

    def forward(self, maps: Tensor) -> Tensor:
        shortcut = maps
        if self.downsample:
            shortcut = functional.pad(maps[..., 1:-1:2, 1:-1:2], (0, 0, 0, 0, 0, self.extra_width))
        return self.path(maps).add_(shortcut).relu_()


def build_pod(filters: Filters, widths: Sequence[int], *, channels: int = 1) -> nn.Sequential:
    """Build Table 1 from DirFilts to Conv4_x: a stage of three blocks for each of `widths`."""
    edges, channels = build_edge_layer(filters, channels=channels)
    stem = _build_convolution(channels, widths[0]).append(nn.ReLU(inplace=True))
    pod = nn.Sequential(edges, stem)
    for index, (previous, width) in enumerate(pairwise((widths[0], *widths))):
        first = ResidualBlock(previous, width, downsample=index > 0)
        pod.append(nn.Sequential(first, ResidualBlock(width, width), ResidualBlock(width, width)))
    return pod


class MultiPodNet(Network):
    """Images (cases, 1, *shape) to logits (cases, classes). `TripodNet` documents the parameters.

    With `age`, the second input is the standardized age (cases,), which is 0 where it is unknown.
    """

    def __init__(
        self,
        *,
        classes: int,
        shape: tuple[int, int] = (77, 35),
        pods: int = 3,
        filters: Filters = "directional",
        widths: Sequence[int] = (16, 32, 64),
        augment_patches: bool = True,
        stacked: bool = False,
        join: Literal["concatenate", "sum"] = "concatenate",
        age: bool = False,
    ) -> None:
        super().__init__()
        check_option("join", join, ("concatenate", "sum"))
        self.patch_rows = compute_patch_rows(shape, pods)
        self.augment_patches, self.stacked, self.age = augment_patches, stacked, age
        self.join = join
        channels = pods if stacked else 1
        self.pods = nn.ModuleList(
            build_pod(filters, widths, channels=channels) for _ in range(pods)
        )
        feature_count = widths[-1] if join == "sum" else widths[-1] * pods
        self.dense = nn.Linear(feature_count + (AGE_COPIES if age else 0), classes)

    def extract_patches(self, images: Tensor) -> Tensor:
        """Cut (cases, pods, rows, columns). In training, each patch is augmented separately."""
        patches = torch.cat([images[:, :, rows] for rows in self.patch_rows], dim=1).contiguous()
        if self.training and self.augment_patches:
            return augment_patches(patches.flatten(0, 1)[:, None]).view_as(patches)
        return patches

    def extract_features(self, images: Tensor) -> Tensor:
        """Run each pod on its input, giving (cases, pods, channels, rows, columns)."""
        patches = center_images(self.extract_patches(images))
        inputs = [patches] * len(self.pods) if self.stacked else patches.split(1, dim=1)
        return torch.stack([pod(x) for pod, x in zip(self.pods, inputs, strict=True)], dim=1)

    def classify(self, maps: Tensor, *extra_inputs: Tensor) -> Tensor:
        pooled = maps.mean(dim=(-2, -1), dtype=torch.float32)
        features = pooled.sum(dim=1) if self.join == "sum" else pooled.flatten(1)
        if self.age:
            ages = extra_inputs[0][:, None].repeat(1, AGE_COPIES)
            if self.training:
                ages = ages + AGE_NOISE * torch.randn_like(ages)
            features = torch.cat([features, ages], dim=1)
        return self.dense(features)

    def project_to_crop(self, heatmaps: Tensor, shape: tuple[int, int]) -> Tensor:
        """For Grad-CAM: put each pod's map on its patch, and average where patches overlap."""
        height = self.patch_rows[0].stop
        heatmaps = functional.interpolate(heatmaps, (height, shape[1]), mode="bilinear")
        total, count = heatmaps.new_zeros(len(heatmaps), *shape), heatmaps.new_zeros(shape)
        for heatmap, rows in zip(heatmaps.unbind(dim=1), self.patch_rows, strict=True):
            total[:, rows] += heatmap
            count[rows] += 1
        return (total / count)[:, None]
