import numpy as np
import pytest
import torch

from cvmlib.models.common.network import count_parameters
from cvmlib.models.tripodnet.network import MultiPodNet, build_pod, compute_patch_rows


@pytest.mark.parametrize(
    ("options", "millions"),
    [
        ({"pods": 1}, 0.27),
        ({"pods": 2}, 0.54),
        ({"pods": 3}, 0.81),
        ({"pods": 4}, 1.08),
        ({"stacked": True}, 0.82),
    ],
)
def test_parameter_counts_are_those_of_table_4(options, millions):
    model = MultiPodNet(classes=6, age=True, **options)
    assert round(count_parameters(model) / 1e6, 2) == millions
    assert model(torch.rand(2, 1, 77, 35), torch.zeros(2)).shape == (2, 6)


def test_a_pod_has_the_shapes_of_table_1():
    maps, shapes = torch.rand(2, 1, 35, 35), []
    for layer in build_pod("directional", (16, 32, 64)):
        maps = layer(maps)
        shapes.append(maps.shape[1:])
    assert shapes == [(8, 35, 35), (16, 35, 35), (16, 35, 35), (32, 17, 17), (64, 8, 8)]


@pytest.mark.parametrize(
    "rows",
    [
        [(0, 77)],
        [(0, 56), (21, 77)],
        [(0, 35), (21, 56), (42, 77)],
        [(0, 35), (14, 49), (28, 63), (42, 77)],
    ],
)
def test_patches_overlap_and_cover_the_crop(rows):
    assert compute_patch_rows((77, 35), len(rows)) == [slice(*pair) for pair in rows]


def test_patches_are_augmented_in_training_only():
    model, images = MultiPodNet(classes=6), torch.rand(1, 1, 77, 35)
    assert not torch.equal(model.extract_patches(images)[0, 1], images[0, 0, 21:56])
    assert torch.equal(model.eval().extract_patches(images)[0, 1], images[0, 0, 21:56])


def test_the_age_is_repeated_six_times_with_noise_in_training_only():
    torch.manual_seed(0)
    model = MultiPodNet(classes=6, age=True, join="sum")
    model.dense = torch.nn.Identity()
    maps, age = torch.zeros(500, 3, 64, 1, 1), torch.full((500,), 2.0)
    assert model.classify(maps, age)[:, 64:].var().item() == pytest.approx(0.01, rel=0.1)
    assert model.eval().classify(maps, age)[0, 64:].tolist() == [2] * 6


def test_each_pods_saliency_lies_on_its_own_patch():
    heat = torch.zeros(1, 3, 8, 8)
    heat[0, 2] = 1
    column = MultiPodNet(classes=6).project_to_crop(heat, (77, 35))[0, 0, :, 0]
    np.testing.assert_allclose(column, [0] * 42 + [0.5] * 14 + [1] * 21, atol=1e-6)
