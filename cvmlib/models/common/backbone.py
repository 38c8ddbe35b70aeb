"""The standard networks that the papers compare themselves with, from timm and torchvision."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any

import timm
import torchvision
from torch import Tensor, nn
from torch.nn import functional

from cvmlib.models.common.base import estimator
from cvmlib.models.common.classifier import ImageClassifier
from cvmlib.models.common.directional import Filters, build_edge_layer
from cvmlib.models.common.network import center_images

#: The two networks that timm lacks: the index of the head in `classifier`, and a new head.
TORCHVISION_HEADS = {
    "alexnet": (6, lambda classes: nn.Linear(4096, classes)),
    "squeezenet1_0": (1, lambda classes: nn.Conv2d(512, classes, 1)),
}


class StandardNetwork(nn.Module):
    """A timm or torchvision network on greyscale images (cases, 1, rows, columns).

    Args:
        classes: The number of logits. With 0, a timm network returns its pooled features.
        shape: Rows and columns of the images.
        name: A timm name, "alexnet" or "squeezenet1_0".
        pretrained: Whether to start from the published weights, which are downloaded.
        filters: The directional filters in front of a timm network.
        size: Rows and columns that images are resized to; None keeps `shape`.
        full_stem: Whether to remove the first downsampling, for small images.
        **options: Passed to `timm.create_model`.

    Raises:
        ValueError: `filters` is given for a torchvision network.
    """

    def __init__(
        self,
        *,
        classes: int,
        shape: tuple[int, int],
        name: str,
        pretrained: bool = False,
        filters: Filters = "none",
        size: Sequence[int] | None = None,
        full_stem: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        self.size = tuple(size or shape)
        self.edges, self.channels = build_edge_layer(filters)
        if name in TORCHVISION_HEADS:
            if filters != "none":
                raise ValueError(f"filters={filters!r} needs a timm network, got name={name!r}")
            head_index, build_head = TORCHVISION_HEADS[name]
            weights = "DEFAULT" if pretrained else None
            self.body = torchvision.models.get_model(name, weights=weights)
            self.body.classifier[head_index] = build_head(classes)
            self.channels = 3
        else:
            self.body = timm.create_model(
                name, pretrained, num_classes=classes, in_chans=self.channels, **options
            )
            if classes:  # timm scales this layer for 1,000 classes; with six it dominates the loss
                nn.init.normal_(self.body.get_classifier().weight, std=0.01)
        if full_stem:
            stem = next(layer for layer in self.body.modules() if isinstance(layer, nn.Conv2d))
            stem.stride = (1, 1)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.edges(center_images(images))
        if maps.shape[2:] != self.size:
            maps = functional.interpolate(maps, self.size, mode="bilinear")
        return self.body(maps.expand(-1, self.channels, -1, -1))


@estimator
class Backbone(ImageClassifier):
    """A standard network with all its layers trained, such as `Backbone("resnet18.a1_in1k")`.

    Args:
        name: A timm name, "alexnet" or "squeezenet1_0".
        pretrained: Whether to start from the published weights, which are downloaded.
        filters: Directional filters in front of it: "none", "directional", "frozen" or "random".
        options: Any keywords of `StandardNetwork`. They override the three above.
        shape, augmentation, epochs, batch_size, optimizer, learning_rate, schedule, loss,
            class_weight, snapshots, random_state: As in `ImageClassifier`.
    """

    name: str = field(default="resnet18.a1_in1k", kw_only=False)
    pretrained: bool = False
    filters: Filters = "none"
    options: Mapping[str, Any] | None = None
    optimizer: str = "adamw"

    def build(self, classes: int) -> nn.Module:
        options: dict[str, Any] = {"name": self.name, "pretrained": self.pretrained}
        options |= {"filters": self.filters, **(self.options or {})}
        return StandardNetwork(classes=classes, shape=self.shape, **options)
