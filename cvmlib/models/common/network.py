"""What the PyTorch networks share: input scaling, batched inference and Grad-CAM."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cvmlib.models.common.device import get_device

#: The mean and standard deviation of every image that a network reads, on a scale of 0 to 1.
IMAGE_MEAN, IMAGE_STD = 0.5, 0.16


def standardize_crops(crops: np.ndarray) -> Tensor:
    """Give every crop the mean IMAGE_MEAN and the standard deviation IMAGE_STD.

    This precedes augmentation, so that it does not undo a change of brightness or contrast.

    Args:
        crops: A uint8 array (cases, rows, columns), as `get_crops` returns it.

    Returns:
        Images (cases, 1, rows, columns), clipped to the range 0 to 1.
    """
    images = torch.from_numpy(crops.astype(np.float32, order="C"))[:, None]
    std, mean = torch.std_mean(images, dim=(1, 2, 3), keepdim=True)
    return (IMAGE_MEAN + IMAGE_STD * (images - mean) / (std + 0.1)).clamp(0, 1)


def center_images(images: Tensor) -> Tensor:
    """Rescale standardized images to mean 0 and standard deviation 1."""
    return (images - IMAGE_MEAN) / IMAGE_STD


class Network(nn.Module):
    """A network in two halves, so that Grad-CAM can read the feature maps between them."""

    def extract_features(self, images: Tensor) -> Tensor:
        """Map images (cases, 1, rows, columns) to maps (cases, ..., channels, rows, columns)."""
        raise NotImplementedError

    def classify(self, maps: Tensor, *extra_inputs: Tensor) -> Tensor:
        """Map the feature maps, and any further inputs, to logits (cases, classes)."""
        raise NotImplementedError

    def forward(self, images: Tensor, *extra_inputs: Tensor) -> Tensor:
        return self.classify(self.extract_features(images), *extra_inputs)

    def project_to_crop(self, heatmaps: Tensor, shape: tuple[int, int]) -> Tensor:
        """Resample feature maps with their channels summed out to (cases, 1, *shape)."""
        return functional.interpolate(heatmaps[:, None], shape, mode="bilinear")

    def compute_grad_cam(self, images: Tensor, *extra_inputs: Tensor) -> Tensor:
        """Compute each predicted class's Grad-CAM, (cases, rows / 4, columns / 4), from 0 to 1."""
        with torch.no_grad():
            maps = self.extract_features(images)
        top_logits = self.classify(maps.requires_grad_(), *extra_inputs).amax(dim=1)
        (gradients,) = torch.autograd.grad(top_logits.sum(), maps)
        heatmaps = (gradients.mean(dim=(-2, -1), keepdim=True) * maps.detach()).sum(dim=-3).relu()
        rows, columns = images.shape[2:]
        heatmaps = self.project_to_crop(heatmaps, (rows, columns))[:, 0]
        heatmaps = functional.adaptive_avg_pool2d(heatmaps, (round(rows / 4), round(columns / 4)))
        return heatmaps / heatmaps.amax(dim=(1, 2), keepdim=True).clamp(min=1e-12)


def apply_in_batches(
    function: Callable[..., Tensor], *inputs: Tensor, batch_size: int
) -> np.ndarray:
    """Apply `function` to `inputs` on the device, a batch at a time; return a float32 array."""
    batches = zip(*(tensor.to(get_device()).split(batch_size) for tensor in inputs), strict=True)
    return torch.cat([function(*batch) for batch in batches]).detach().float().cpu().numpy()


def count_parameters(network: nn.Module) -> int:
    """Count the trainable parameters of `network`."""
    return sum(weights.numel() for weights in network.parameters() if weights.requires_grad)
