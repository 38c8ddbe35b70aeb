import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cvmlib.anatomy.landmarks import NAMES_19
from cvmlib.data.phantom import phantom_cohort
from cvmlib.models import DenseStager, PointRegressor
from cvmlib.models.common.augmentation import INTENSITY_AUGMENTATIONS, augment_intensity
from cvmlib.models.cvnet.network import ChannelNorm, RegressorNetwork, SeparableBlock
from cvmlib.models.cvnet.regions import (
    VERTEBRAE,
    compute_body_centers,
    compute_regions,
    compute_views,
)
from cvmlib.models.cvnet.regressor import (
    build_shape_scaling,
    jitter_views,
    sample_views,
    to_view_coordinates,
)
from cvmlib.models.cvnet.schedules import CVNET_SCHEDULES
from cvmlib.models.cvnet.stager_network import build_stager_network
from cvmlib.study.cases import build_case_table
from cvmlib.study.params import read_profile


def count_all_parameters(model):
    return sum(parameter.numel() for parameter in model.parameters())


@pytest.mark.parametrize(("points", "parameters"), [(3, 5_937_042), (8, 5_942_172)])
def test_the_published_network_has_5_94_million_parameters(points, parameters):
    assert count_all_parameters(RegressorNetwork(points)) == parameters


def test_the_published_network_ends_in_seven_cells_of_1024_channels():
    model = RegressorNetwork(8).eval()
    assert sum(isinstance(layer, SeparableBlock) for layer in model.trunk) == 19
    assert model.trunk(torch.zeros(1, 3, 416, 416)).shape == (1, 1024, 7, 7)
    dense = [layer.weight.shape for layer in model.head if isinstance(layer, torch.nn.Linear)]
    assert dense == [(1024, 64 * 7 * 7), (512, 1024), (16, 512)]


@pytest.mark.parametrize("size", [17, 48, 100])
def test_any_input_size_gives_points(size):
    assert RegressorNetwork(3, size=size, width=0.1)(torch.zeros(2, 1, size, size)).shape == (
        2,
        3,
        2,
    )


def test_channel_norm_standardises_each_pixel():
    maps = torch.tensor([[1.0, 10.0], [3.0, 50.0]]).reshape(1, 2, 1, 2)
    assert ChannelNorm()(maps).flatten().tolist() == pytest.approx([-1, -1, 1, 1], abs=1e-4)


def test_the_stager_has_the_published_layers():
    dense = [
        layer.weight.shape for layer in build_stager_network() if isinstance(layer, torch.nn.Linear)
    ]
    assert dense == [(256, 7), (1024, 256), (512, 1024), (128, 512), (6, 128)]


def test_the_papers_rate_falls_tenfold_every_40_epochs_of_100():
    factors = [CVNET_SCHEDULES["steps"](step / 100) for step in (0, 39, 40, 79, 80, 99)]
    assert factors == pytest.approx([1, 1, 0.1, 0.1, 0.01, 0.01])


def test_regions_of_the_authors_sample():
    frames = compute_regions(np.array([[694, 1008], [640, 1128], [580, 1244]]), 1.6)
    assert [frame.centre for frame in frames] == [694 + 1008j, 640 + 1128j, 580 + 1244j]
    for frame in frames:
        assert abs(frame.down) == pytest.approx(1.6 * np.hypot(60, 116))
        assert np.angle(frame.down) == pytest.approx(np.arctan2(236, -114))


def test_the_vertebrae_partition_the_19_points():
    assert [len(rows) for rows in VERTEBRAE.values()] == [3, 8, 8]
    assert sorted(row for rows in VERTEBRAE.values() for row in rows) == list(range(19))


def test_c2s_centre_lies_above_its_lower_border():
    points = np.array([[0, {"C2": 0, "C3": 5, "C4": 15}[name[:2]]] for name in NAMES_19], float)
    assert compute_body_centers(points).tolist() == [[0, -4], [0, 5], [0, 15]]


def test_a_training_view_is_the_region_cut_at_test_time():
    y, x = np.indices((90, 70))
    image = (128 + 60 * np.sin(x / 5) + 60 * np.cos(y / 7)).astype(np.uint8)
    centers = np.array([[40.0, 22], [35, 42], [27, 62]])
    view = torch.tensor(compute_views(centers[None], 1.6)[1]).float()
    frame = compute_regions(centers, 1.6)[1]
    sampled = 255 * sample_views(torch.tensor(image[None]), view, 40)[0, 0].numpy()
    assert np.abs(sampled - frame.crop_image(image, (40, 40))).mean() < 1
    projected = (
        to_view_coordinates(torch.tensor(centers[None]).float(), view)[0].numpy() + 1
    ) * 20 - 0.5
    assert projected == pytest.approx(frame.to_crop(centers, (40, 40)), abs=1e-3)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(0, 999))
def test_a_landmark_moves_with_its_image(seed):
    torch.manual_seed(seed)
    y, x = np.indices((60, 44))
    spot = torch.tensor(255 * np.exp(-((x - 25) ** 2 + (y - 27) ** 2) / 6)).byte()[None]
    view = jitter_views(torch.tensor([[22.0, 30, 18, 5]]), shift=0.2, zoom=0.2, rotate=True)
    sampled = sample_views(spot, view, 48)[0, 0].numpy()
    centre = [np.average(axis, weights=sampled) for axis in np.indices(sampled.shape)[::-1]]
    expected = (to_view_coordinates(torch.tensor([[[25.0, 27]]]), view)[0, 0] + 1) * 24 - 0.5
    assert centre == pytest.approx(expected.tolist(), abs=0.1)


@pytest.mark.parametrize("name", INTENSITY_AUGMENTATIONS)
def test_an_intensity_augmentation_applies_with_its_probability(name):
    torch.manual_seed(0)
    images = torch.linspace(0.3, 1, 400).reshape(1, 1, 20, 20).repeat(1000, 1, 1, 1)
    changed = (augment_intensity(images, [name]) != images).flatten(1).any(dim=1).float().mean()
    assert changed == pytest.approx(INTENSITY_AUGMENTATIONS[name][1], abs=0.04)
    assert augment_intensity(images, ["rotate"]).equal(images)


def test_emphasis_scales_a_change_of_shape_and_keeps_one_of_pose():
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]])
    scaling = build_shape_scaling(square, 5).cpu().numpy()
    pose = (square @ [[0.1, 0.2], [-0.2, 0.1]] + [3, -1]).ravel()
    taller_and_narrower = ((square - 0.5) * [-1, 1]).ravel()
    assert pose @ scaling == pytest.approx(pose, abs=1e-5)
    assert taller_and_narrower @ scaling == pytest.approx(5 * taller_and_narrower, abs=1e-5)


def draw_spots(count, size=16):
    points = np.random.default_rng(0).uniform(4, size - 5, (count, 1, 2))
    y, x = np.indices((size, size))
    images = 255 * np.exp(-((x - points[..., :1]) ** 2 + (y - points[..., 1:]) ** 2) / 6)
    views = np.tile([(size - 1) / 2, (size - 1) / 2, size / 2, 0], (count, 1))
    return images.astype(np.uint8), points, views


def build_regressor(steps, **settings):
    small = {"size": 16, "width": 0.1, "shift": 0.05, "zoom": 0.05, "learning_rate": 3e-3}
    return PointRegressor(**small, steps=steps, **settings)


def test_a_regressor_learns_more_than_the_mean_with_some_points_hidden():
    images, points, views = draw_spots(80)
    true = points[60:].copy()
    points[::4] = np.nan
    model = build_regressor(120, augment=["rotate"], random_state=0).fit(
        images[:60], points[:60], views[:60]
    )
    error = np.abs(model.predict(images[60:]) - true).mean()
    assert error < 0.4 * np.abs(true - true.mean(axis=0)).mean()


def test_a_fit_depends_on_its_seed_alone():
    first, again, other = (
        build_regressor(2, random_state=seed).fit(*draw_spots(6)).predict(draw_spots(9)[0])
        for seed in (0, 0, 1)
    )
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize("part", ["whole", "vertebra"])
def test_the_paper_profile_takes_a_step(part):
    paper = read_profile("paper")["cvnet"]
    model = PointRegressor(**paper[part] | {"steps": 1, "batch_size": 1}, decay=paper["decay"])
    assert (model.size, model.width, model.dropout) == (416, 1, 0.5)
    assert 0 < model.set_params(random_state=0).fit(*draw_spots(2)).history_[1] < 1


def test_the_stager_trains_on_extra_shapes_and_predicts_without_dropout():
    cases = build_case_table(phantom_cohort(330))
    model = DenseStager(epochs=8, batch_size=32, shapes=cases[36:], random_state=0)
    model.fit(cases[30:36], cases["stage"][30:36])
    assert (abs(model.predict(cases[:30]) - cases["stage"][:30]) <= 1).mean() > 0.9
    twice = model.predict_proba(pd.concat([cases[:30]] * 2))
    assert twice[:30] == pytest.approx(twice[30:], abs=1e-6)
