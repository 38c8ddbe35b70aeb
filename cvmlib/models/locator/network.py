"""The locator's two networks, on one design of trunk and decoder."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import resnet18

from cvmlib.anatomy.landmarks import NAMES
from cvmlib.regions.finder import DISTORTIONS, FINDER_MAPS

#: A state dict as NumPy arrays, which is how weights are cached and passed to fits.
Weights = dict[str, np.ndarray]
#: The initial logit of a map whose positives are rare.
RARE_CLASS_BIAS = -5


def get_half_weights(model: nn.Module) -> Weights:
    """Return the floating-point state of `model` in half precision, as it is shipped."""
    state = model.state_dict().items()
    return {k: v.cpu().half().contiguous().numpy() for k, v in state if v.is_floating_point()}


def load_weights(model: nn.Module, weights: Weights) -> None:
    """Load those `weights` whose names `model` has."""
    model.load_state_dict({k: torch.tensor(v) for k, v in weights.items()}, strict=False)


class Trunk(nn.Module):
    """ResNet-18 up to its third stage, for grey images (n, rows, columns) on any scale."""

    def __init__(self) -> None:
        super().__init__()
        net = resnet18()
        self.conv1 = nn.Conv2d(1, 64, 7, stride=2, padding=3, bias=False)
        self.bn1, self.maxpool = net.bn1, net.maxpool
        self.layer1, self.layer2, self.layer3 = net.layer1, net.layer2, net.layer3

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return feature maps at strides of 2, 4, 8 and 16 pixels."""
        x = images[:, None].float()
        x = x - x.mean((2, 3), keepdim=True)
        x = x / (x.square().mean((2, 3), keepdim=True) + 1).sqrt()
        features = [self.bn1(self.conv1(x)).relu()]
        features.append(self.layer1(self.maxpool(features[-1])))
        features.append(self.layer2(features[-1]))
        features.append(self.layer3(features[-1]))
        return features


def _build_block(inputs: int, outputs: int, size: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class EncoderDecoder(nn.Module):
    """A trunk and a top-down decoder to maps at a `stride` of 2 or 4 pixels."""

    def __init__(self, *, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.trunk = Trunk()
        channels = (128, 64, 64)[: 3 if stride == 2 else 2]
        widths = (96, 48, 32, 24)[: len(channels) + 1]
        self.width = widths[-1]
        self.top = _build_block(256, widths[0], 1)
        skips = zip(channels, widths[1:], strict=True)
        self.sides = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in skips)
        self.narrow = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in pairwise(widths))
        self.blend = nn.ModuleList(_build_block(width, width, 3) for width in widths[1:])

    def decode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the decoder's maps (n, width, rows, columns), and the trunk's deepest ones."""
        *skips, deepest = self.trunk(images)
        x = self.top(deepest)
        for side, narrow, blend in zip(self.sides, self.narrow, self.blend, strict=True):
            x = functional.interpolate(narrow(x), scale_factor=2.0, mode="bilinear")
            x = blend(x + side(skips.pop()))
        return x, deepest

    def compute_coordinates(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the x and the y, in image pixels, of the columns and rows of `maps`."""
        x, y = (torch.arange(maps.shape[i], device=maps.device) for i in (3, 2))
        return (x + 0.5) * self.stride - 0.5, (y + 0.5) * self.stride - 0.5


class Finder(EncoderDecoder):
    """Detects every upright neck in an image, and estimates the image's distortion."""

    def __init__(self) -> None:
        super().__init__(stride=4)
        self.maps = nn.Conv2d(self.width, len(FINDER_MAPS), 1)
        self.distortion = nn.Linear(4 * 256, len(DISTORTIONS))
        nn.init.constant_(self.get_parameter("maps.bias")[:1], RARE_CLASS_BIAS)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """FINDER_MAPS (n, 8, rows, columns) and DISTORTIONS (n, 4)."""
        x, deepest = self.decode(images)
        # A slant shows in how the image's quarters differ, so each is pooled apart.
        quarters = functional.avg_pool2d(deepest, deepest.shape[2] // 2).flatten(1) / 4
        return self.maps(x).float(), self.distortion(quarters).float()


class LandmarkNet(EncoderDecoder):
    """Predicts a heatmap for each landmark, and maps of annotations and occlusions."""

    def __init__(self) -> None:
        super().__init__(stride=2)
        self.heatmaps = nn.Conv2d(self.width, len(NAMES), 1)
        self.overlays = nn.Conv2d(self.width, 2, 1)
        self.flags = nn.Sequential(nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, 4))
        nn.init.constant_(self.get_parameter("overlays.bias"), RARE_CLASS_BIAS)

    def compute_logits(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Heatmaps (n, 13, rows, columns), flags (n, 4) and overlays (n, 2, rows, columns)."""
        x, deepest = self.decode(images)
        flags = self.flags(torch.cat([deepest.mean((2, 3)), deepest.amax((2, 3))], dim=1)).float()
        return self.heatmaps(x).float(), flags, self.overlays(x).float()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """What `detect_landmarks` reads. A point is the mean of its heatmap around the peak."""
        logits, flags, overlays = self.compute_logits(images)
        heatmaps = logits.flatten(2).softmax(-1).reshape(logits.shape)
        x, y = self.compute_coordinates(heatmaps)
        columns, rows = heatmaps.sum(2), heatmaps.sum(3)
        near_x = ((x - x[columns.argmax(-1)][..., None]).abs() <= 5 * self.stride).float()
        near_y = ((y - y[rows.argmax(-1)][..., None]).abs() <= 5 * self.stride).float()
        columns = (near_y[:, :, None] @ heatmaps)[:, :, 0] * near_x
        rows = (heatmaps @ near_x[..., None])[..., 0] * near_y
        mass = columns.sum(-1)
        points = torch.stack([(columns * x).sum(-1), (rows * y).sum(-1)], dim=-1)
        flags = torch.cat([flags[:, :2].sigmoid(), flags[:, 2:]], dim=1)
        return points / (mass[..., None] + 1e-12), mass, flags, overlays


def build_network(kind: str, weights: Weights) -> Finder | LandmarkNet:
    """Build the network of `kind` "finder" or "landmarks", and load `weights` into it."""
    model = Finder() if kind == "finder" else LandmarkNet()
    load_weights(model, weights)
    return model


def load_imagenet_trunk() -> Weights:
    """Load ImageNet weights for the trunk from the Hugging Face hub."""
    import timm

    state = timm.create_model("resnet18.a1_in1k", pretrained=True, in_chans=1).state_dict()
    return {
        f"trunk.{name}": value.half().numpy()
        for name, value in state.items()
        if value.is_floating_point() and not name.startswith(("layer4", "fc"))
    }
