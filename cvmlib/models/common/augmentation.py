"""The papers' augmentations, on (images, 1, rows, columns) from 0 to 1.

Each image gets its own random draw, and the whole batch is transformed at once on its device.
"""

from collections.abc import Callable, Collection

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.transforms import v2

#: The largest random translation, as a fraction of the crop's width.
MAX_TRANSLATION = 0.09
#: CNNDF's ten extra copies: degrees, then fractions of the width to the right and down.
FIXED_TRANSFORMS = (
    *((degrees, 0, 0) for degrees in (-9, -6, -3, 3, 6, 9)),
    *((0, x * MAX_TRANSLATION, y * MAX_TRANSLATION) for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1))),
)


def draw_uniform(like: Tensor, *shape: int) -> Tensor:
    """Draw uniformly from -1 to 1, as (len(like), *shape) on the device of `like`."""
    return torch.empty(len(like), *shape, device=like.device).uniform_(-1, 1)


def warp_images(
    images: Tensor, matrices: Tensor, shape: tuple[int, ...], *, padding: str
) -> Tensor:
    """Resample images bicubically under affine maps.

    Args:
        images: (images, 1, rows, columns), from 0 to 1.
        matrices: (images, 2, 3), from the result's x, y to the image's, both from -1 to 1.
        shape: Rows and columns of the result.
        padding: What lies outside an image: "zeros", or its "border" repeated.

    Returns:
        (images, 1, *shape), from 0 to 1.
    """
    with torch.autocast(images.device.type, enabled=False):  # bfloat16 cannot address a pixel
        grid = functional.affine_grid(matrices, [len(images), 1, *shape], align_corners=False)
        return functional.grid_sample(images, grid, "bicubic", padding, False).clamp(0, 1)


def transform_images(
    images: Tensor, degrees: Tensor, right: Tensor, down: Tensor, zoom: Tensor | float = 1
) -> Tensor:
    """Translate, rotate and scale each image, repeating its border.

    Translations are rounded to whole pixels and rotations are bicubic, so that training images
    stay as sharp as test images: a high-pass filter would detect the difference.

    Args:
        images: (images, 1, rows, columns), from 0 to 1.
        degrees: Clockwise rotations, (images,).
        right, down: Translations as fractions of the width, (images,).
        zoom: Scale factors, (images,) or one for all.

    Returns:
        Images of the same shape.
    """
    rows, columns = images.shape[2:]
    cos, sin = degrees.deg2rad().cos() / zoom, degrees.deg2rad().sin() / zoom
    x, y = (right * columns).round() * -2 / columns, (down * columns).round() * -2 / rows
    matrix = torch.stack([cos, sin * rows / columns, x, -sin * columns / rows, cos, y], dim=1)
    return warp_images(images, matrix.view(-1, 2, 3), (rows, columns), padding="border")


def augment_elevenfold(images: Tensor) -> Tensor:
    """Append ten copies of the whole set, one under each of FIXED_TRANSFORMS."""
    transforms = images.new_tensor(FIXED_TRANSFORMS).repeat_interleave(len(images), dim=0)
    return torch.cat(
        [images, transform_images(images.repeat(len(FIXED_TRANSFORMS), 1, 1, 1), *transforms.T)]
    )


def augment_translation(images: Tensor) -> Tensor:
    """Translate each image at random, then apply AutoContrast with probability 0.5."""
    right, down, contrast_draw = (draw_uniform(images) for _ in range(3))
    transformed = transform_images(
        images, torch.zeros_like(contrast_draw), right * MAX_TRANSLATION, down * MAX_TRANSLATION
    )
    return torch.where(
        contrast_draw.view(-1, 1, 1, 1) > 0, v2.functional.autocontrast(transformed), transformed
    )


def augment_patches(patches: Tensor, *, degrees: float = 5, brightness: float = 0.2) -> Tensor:
    """Rotate each patch by up to `degrees`, and scale its intensity by up to ±`brightness`."""
    angle, gain = draw_uniform(patches), draw_uniform(patches, 1, 1, 1)
    no_shift = torch.zeros_like(angle)
    return (
        transform_images(patches, angle * degrees, no_shift, no_shift) * (1 + brightness * gain)
    ).clamp(0, 1)


def augment_affine(images: Tensor) -> Tensor:
    """Apply our recipe: up to 8 degrees, 10% zoom, a shift of 4% of the height and 30% contrast.

    The aspect ratio is kept, since the stage depends on it.
    """
    angle, right, down, zoom, gain = draw_uniform(images, 5).T
    shift = 0.04 * images.shape[2] / images.shape[3]
    transformed = transform_images(
        images, 8 * angle, shift * right, shift * down, (0.1 * zoom).exp()
    )
    return torch.lerp(images.new_tensor(0.5), transformed, (0.3 * gain).exp().view(-1, 1, 1, 1))


def _apply_per_image(policy: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Apply a torchvision policy to one image at a time on the CPU, since it draws once a call."""

    def apply_policy(images: Tensor) -> Tensor:
        pixels = (images * 255).round().byte().cpu()
        return torch.stack([policy(image) for image in pixels]).to(images.device) / 255

    return apply_policy


#: The augmentations that a classifier can apply to its training images before each epoch.
AUGMENTATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda images: images,
    "elevenfold": augment_elevenfold,
    "translate": augment_translation,
    "affine": augment_affine,
    "randaugment": _apply_per_image(v2.RandAugment(interpolation=v2.InterpolationMode.BILINEAR)),
    "augmix": _apply_per_image(v2.AugMix()),
}

#: CVnet's intensity transforms, each with the probability that we apply it with.
INTENSITY_AUGMENTATIONS: dict[str, tuple[Callable[[Tensor], Tensor], float]] = {
    "contrast": (lambda x: x ** (0.6 * draw_uniform(x, 1, 1, 1)).exp(), 0.8),
    "equalise": (v2.functional.equalize, 0.15),
    "solarise": (lambda x: x.where(x < 0.8 + 0.2 * draw_uniform(x, 1, 1, 1), 1 - x), 0.05),
    "invert": (v2.functional.invert, 0.05),
}


def augment_intensity(images: Tensor, names: Collection[str]) -> Tensor:
    """Apply each of the INTENSITY_AUGMENTATIONS in `names` with its probability, image by image."""
    for name, (transform, probability) in INTENSITY_AUGMENTATIONS.items():
        if name in names:
            selected = torch.rand(len(images), 1, 1, 1, device=images.device) < probability
            images = transform(images).where(selected, images)
    return images
