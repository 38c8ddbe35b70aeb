"""Five-fold training of CNNDF and TripodNet, as a plain script would do it.

One fold follows another on all the cores, in float32 and the default memory layout, and a data
loader augments one image at a time. The networks, epochs and batch are those of our own fit.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from cvmlib.models.cnndf.network import DirectionalNetwork
from cvmlib.models.common.augmentation import MAX_TRANSLATION
from cvmlib.models.common.device import get_device
from cvmlib.models.common.network import Network, standardize_crops
from cvmlib.models.tripodnet.network import MultiPodNet, compute_patch_rows


class PrecutPatchNetwork(MultiPodNet):
    """TripodNet on patches that the data loader has already cut."""

    def extract_patches(self, images: Tensor) -> Tensor:
        return images


def _cross_validate(
    crops: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    *,
    epochs: int,
    build_network: Callable[..., Network],
    build_optimizer: Callable[..., torch.optim.Optimizer],
    transform: Callable[[Tensor, bool], Tensor],
) -> np.ndarray:
    images, probabilities = standardize_crops(crops), np.zeros((len(crops), 6))

    def build_loader(rows: np.ndarray, training: bool) -> DataLoader:
        def collate(batch: list[int]) -> tuple[Tensor, Tensor]:
            x = torch.stack([transform(images[row], training) for row in batch])
            return x.to(get_device()), torch.tensor(labels[batch], device=get_device())

        drop_last = training and len(rows) % 32 == 1  # batch norm cannot train on one case
        return DataLoader(rows.tolist(), 32, training, collate_fn=collate, drop_last=drop_last)

    for fold in np.unique(folds).tolist():
        torch.manual_seed(fold)
        model = build_network(classes=6).to(get_device())
        optimizer = build_optimizer(model.parameters())
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
        for _ in range(epochs):
            for x, y in build_loader(np.flatnonzero(folds != fold), True):
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(x, None), y).backward()
                optimizer.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            scores = [model(x, None) for x, _ in build_loader(np.flatnonzero(folds == fold), False)]
        probabilities[folds == fold] = torch.cat(scores).softmax(dim=1).cpu().numpy()
    return probabilities


def _build_stock_cnndf(*, classes: int) -> DirectionalNetwork:
    """CNNDF with PyTorch's own dropout."""
    model = DirectionalNetwork(classes=classes)
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.Dropout):
            model.set_submodule(name, nn.Dropout(layer.p))
    return model


def cross_validate_cnndf(
    crops: np.ndarray, labels: np.ndarray, folds: np.ndarray, *, epochs: int
) -> np.ndarray:
    """Out-of-fold probabilities, from uint8 crops (cases, 77, 35) and classes from 0."""
    return _cross_validate(
        crops,
        labels,
        folds,
        epochs=epochs,
        build_network=_build_stock_cnndf,
        build_optimizer=torch.optim.Adam,
        transform=lambda image, training: image,
    )


def cross_validate_tripodnet(
    crops: np.ndarray, labels: np.ndarray, folds: np.ndarray, *, epochs: int
) -> np.ndarray:
    """Out-of-fold probabilities, from uint8 crops (cases, 77, 35) and classes from 0."""
    shift = v2.RandomAffine(0, translate=(MAX_TRANSLATION, MAX_TRANSLATION * 35 / 77))
    crop_transform = v2.Compose([shift, v2.RandomAutocontrast()])
    rotation = v2.RandomRotation(5, v2.InterpolationMode.BILINEAR)
    patch_transform = v2.Compose([rotation, v2.ColorJitter(brightness=0.2)])

    def transform(image: Tensor, training: bool) -> Tensor:
        image = crop_transform(image) if training else image
        patches = [image[:, rows] for rows in compute_patch_rows((77, 35), 3)]
        return torch.cat([patch_transform(patch) for patch in patches] if training else patches)

    return _cross_validate(
        crops,
        labels,
        folds,
        epochs=epochs,
        build_network=PrecutPatchNetwork,
        build_optimizer=lambda weights: torch.optim.SGD(weights, 0.1, 0.9, weight_decay=1e-4),
        transform=transform,
    )
