"""Batched changes of exposure and processing, of the kinds that X-ray devices differ by.

Images are floats (n, 1, rows, columns) from 0 to 1.
"""

import torch
from torch import Tensor
from torch.nn import functional

from cvmlib.models.common.augmentation import augment_intensity


def draw_per_image(like: Tensor, low: float, high: float, probability: float = 1.0) -> Tensor:
    """Draw (n, 1, 1, 1) values from `low` to `high`, each with `probability`, and else 0."""
    draws = torch.rand(2, len(like), 1, 1, 1, device=like.device)
    return (low + (high - low) * draws[0]) * (draws[1] < probability)


def draw_smooth_noise(like: Tensor, cells: int) -> Tensor:
    """Draw noise in the shape of `like`, interpolated from a normal grid of `cells` a side."""
    coarse = torch.randn(len(like), 1, cells, cells, device=like.device)
    return functional.interpolate(coarse, like.shape[2:], mode="bilinear")


def blur_images(images: Tensor, factor: int) -> Tensor:
    """Remove the detail that is finer than `factor` pixels."""
    coarse = functional.avg_pool2d(images, factor)
    return functional.interpolate(coarse, images.shape[2:], mode="bilinear")


def vary_exposure(images: Tensor, *, strength: float = 1.0) -> Tensor:
    """Apply random gamma, equalization, local contrast, sharpening, shading, noise and clipping."""
    x = augment_intensity(images.clamp(1e-3, 1), ["contrast", "equalise"])
    x = x + strength * draw_per_image(x, -0.4, 1.5, 0.5) * (x - blur_images(x, 16))
    x = x + draw_per_image(x, -1.0, 1.5 * strength, 0.7) * (x - blur_images(x, 2))
    x = x - strength * draw_per_image(x, 0.3, 0.9, 0.15) * (x - blur_images(x, 4))
    std = strength * x.std((2, 3), keepdim=True)
    shading = draw_per_image(x, 0, 0.7) * draw_smooth_noise(x, 3)
    x = x + std * (shading + draw_per_image(x, 0, 0.25, 0.5) * draw_smooth_noise(x, 9))
    x = x + std * draw_per_image(x, 0, 0.15, 0.6) * torch.randn_like(x)
    x = x + std * draw_per_image(x, 0, 0.15, 0.3) * draw_smooth_noise(x, x.shape[2] // 2)
    return x.clamp(0, 1)


def reduce_contrast(images: Tensor, probability: float) -> Tensor:
    """Reduce each image's contrast with `probability`, as in a faded scan."""
    return images.lerp(draw_per_image(images, 0, 1), draw_per_image(images, 0.3, 0.88, probability))


def draw_random_patterns(like: Tensor) -> Tensor:
    """Draw images with no anatomy, in the shape of `like`: smooth noise, stripes and grids."""
    rows, columns = (torch.linspace(-1, 1, n, device=like.device) for n in like.shape[2:])
    x = sum(
        draw_per_image(like, 0, 1, 0.6) * draw_smooth_noise(like, cells)
        for cells in (3, 6, 12, 30, 90)
    )
    amplitude, frequency = draw_per_image(like, 0, 2, 0.4), draw_per_image(like, 4, 40)
    x = x + amplitude * (frequency * rows[:, None] + x).sin()
    x = x + draw_per_image(like, 0, 2, 0.3) * (draw_per_image(like, 2, 20) * columns).sin()
    return (x * draw_per_image(like, -1, 3).exp() + draw_per_image(like, -1, 1)).sigmoid()
