import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cvmlib.models.common.augmentation import (
    AUGMENTATIONS,
    augment_elevenfold,
    augment_patches,
    transform_images,
)
from cvmlib.models.common.network import standardize_crops


def draw_impulse(row, column):
    image = torch.zeros(1, 1, 77, 35)
    image[0, 0, row, column] = 1
    return image


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.floats(-0.3, 0.3), st.floats(-0.3, 0.3))
def test_a_shift_moves_by_whole_pixels_and_does_not_blur(right, down):
    moves = torch.tensor([[0.0], [right], [down]])
    x, y = (moves[1:, 0] * 35).round().int().tolist()
    np.testing.assert_allclose(
        transform_images(draw_impulse(38, 17), *moves), draw_impulse(38 + y, 17 + x), atol=1e-3
    )


def test_rotation_is_clockwise_and_keeps_the_aspect_ratio():
    rotated = transform_images(draw_impulse(28, 17), *torch.tensor([[90.0], [0], [0]]))
    np.testing.assert_allclose(rotated, draw_impulse(38, 27), atol=1e-3)


def test_our_augmentation_keeps_a_circle_round():
    torch.manual_seed(0)
    rows, columns = np.mgrid[-38:39, -17:18]
    disc = torch.tensor(np.hypot(rows, columns) < 9).float().expand(8, 1, 77, 35)
    changed = AUGMENTATIONS["affine"](disc)[:, 0] > 0.5
    for mask in changed:
        tall, wide = np.linalg.eigvalsh(np.cov(np.nonzero(mask.numpy())))
        assert tall == pytest.approx(wide, rel=0.08)
    assert len(changed.unique(dim=0)) == 8


def test_elevenfold_appends_ten_distinct_transforms_in_order():
    images = torch.cat([draw_impulse(10, 17), torch.zeros(1, 1, 77, 35)])
    copies = augment_elevenfold(images)
    assert torch.equal(copies[:2], images)
    assert not copies[1::2].any()
    assert len(copies[::2].unique(dim=0)) == 11


@pytest.mark.parametrize(
    "augment",
    [augment_patches, *(AUGMENTATIONS[name] for name in ("translate", "randaugment", "augmix"))],
)
def test_each_image_of_a_batch_gets_its_own_draw(augment):
    torch.manual_seed(0)
    changed = augment(torch.rand(1, 1, 77, 35).repeat(8, 1, 1, 1))
    assert changed.shape == (8, 1, 77, 35)
    assert 0 <= changed.min() < changed.max() <= 1
    assert len(changed.unique(dim=0)) >= 6


def test_standardization_removes_exposure_and_keeps_a_blank_crop_finite():
    pixels = np.random.default_rng(0).integers(100, size=(77, 35), dtype=np.uint8)
    dim, bright, blank = standardize_crops(np.stack([pixels, 2 * pixels + 40, 0 * pixels]))
    np.testing.assert_allclose(dim, bright, atol=1e-3)
    assert (blank == 0.5).all()
