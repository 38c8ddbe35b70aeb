import numpy as np
import pytest
import torch

from cvmlib.models.cnndf.network import DirectionalNetwork, Dropout
from cvmlib.models.common import directional
from cvmlib.models.common.network import count_parameters


def index_by_angle(bank):
    return dict(zip(directional.ANGLES, bank, strict=True))


def build_kernel(values):
    kernel = np.zeros((7, 7))
    for value, positions in values.items():
        for position in positions:
            kernel[position] = value
    return kernel.tolist()


def test_directional_kernels_are_the_authors():
    bank = index_by_angle(directional.build_directional_bank())
    taps = [1 / 16, 0, -9 / 16, 1, -9 / 16, 0, 1 / 16]
    assert bank[0].tolist() == [[0] * 7] * 3 + [taps] + [[0] * 7] * 3
    assert bank[-45].tolist() == np.diag(taps).tolist()
    assert bank[-63.43].tolist() == build_kernel(
        {
            1: [(3, 3)],
            -9 / 32: [(2, 2), (2, 3), (4, 3), (4, 4)],
            1 / 32: [(0, 1), (0, 2), (6, 4), (6, 5)],
        }
    )
    assert not directional.build_directional_bank().sum(axis=(1, 2)).any()


def test_match_kernels_are_the_authors():
    bank = index_by_angle(directional.build_match_bank())
    taps = [-1 / 4, -1 / 2, 1, 2, 1, -1 / 2, -1 / 4]
    assert bank[0].tolist() == [[0] * 7] * 3 + [taps] + [[0] * 7] * 3
    assert bank[-45].tolist() == np.diag(taps).tolist()
    assert bank[-63.43].tolist() == build_kernel(
        {
            2: [(3, 3)],
            1: [(2, 2), (2, 3), (4, 3), (4, 4)],
            -1 / 2: [(1, 1), (1, 2), (5, 4), (5, 5)],
            -1 / 4: [(0, 1), (6, 5)],
        }
    )


@pytest.mark.parametrize(
    "build_bank", [directional.build_directional_bank, directional.build_match_bank]
)
def test_the_other_angles_are_transposes_and_mirrors(build_bank):
    bank = index_by_angle(build_bank())
    assert np.array_equal(bank[90], bank[0].T)
    assert np.array_equal(bank[-26.56], bank[-63.43].T)
    for angle in (26.56, 45, 63.43):
        assert np.array_equal(bank[angle], np.fliplr(bank[-angle]))
    assert np.array_equal(build_bank(), build_bank()[:, ::-1, ::-1])


def test_the_band_pass_has_the_gains_of_figure_1():
    band_pass = np.convolve([1, 2, 1], directional.HIGH_PASS)  # equation 3
    assert abs(np.fft.fft(band_pass, 12))[[0, 3, 6]] == pytest.approx([0, 2, 0])


def test_an_unknown_filters_value_raises():
    with pytest.raises(ValueError, match="got 'frozn'"):
        DirectionalNetwork(classes=6, filters="frozn")


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"classes": 5}, 682_613),
        ({"classes": 6}, 682_678),
        ({"classes": 5, "filters": "random"}, 682_613),
        ({"classes": 5, "filters": "frozen"}, 682_613 - 784),
        ({"classes": 5, "filters": "none"}, 682_613 - 784),
    ],
)
def test_cnndf_parameter_counts(options, count):
    assert count_parameters(DirectionalNetwork(**options)) == count


def test_cnndf_layers_have_the_shapes_of_table_1():
    model, shapes = DirectionalNetwork(classes=5), []
    for layer in (model.projection, *model.banks.values(), *model.blocks, *model.dense[:2], model):
        layer.register_forward_hook(lambda _, __, output: shapes.append(output.shape[1:]))
    model(torch.rand(2, 1, 77, 35), torch.zeros(2))
    blocks = [(32, 39, 18), (64, 20, 9), (128, 10, 5), (256, 5, 3)]
    assert shapes == [*[(8, 77, 35)] * 3, *blocks, (3840,), (64,), (5,)]


def test_dropout_drops_its_rate_in_training_alone_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.1)(maps := torch.ones(33, 9, 31, 17))
    assert [(dropped == 0).float().mean(), dropped.mean()] == pytest.approx([0.1, 1], abs=0.01)
    assert torch.equal(Dropout(0.1).eval()(maps), maps)
