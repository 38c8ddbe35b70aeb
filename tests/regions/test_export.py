"""The 8-bit networks against the floating-point ones that they are made from."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import numpy_helper

from cvmlib.data.images import read_film
from cvmlib.models.locator.export import export_network, from_onnx, to_onnx
from cvmlib.models.locator.network import build_network
from cvmlib.models.locator.training_set import read_training_set
from cvmlib.regions.frames import Frame
from cvmlib.regions.landmarks import LANDMARK_SHAPE, SPAN_PIXELS
from cvmlib.regions.locator import Locator
from cvmlib.regions.runtime import load_onnx_network
from cvmlib.staging.stager import load_stager


@pytest.fixture(scope="module")
def model():
    return build_network("landmarks", from_onnx(Locator().landmarks)).eval()


@pytest.fixture(scope="module")
def crops(isbi):
    films = [read_film(image).pixels for image in isbi.cases["image"]]
    height = LANDMARK_SHAPE[0] / SPAN_PIXELS
    frames = [
        Frame.from_landmarks(Locator().locate(film_pixels).points, height=height)
        for film_pixels in films
    ]
    return np.stack(
        [
            f.crop_image(film_pixels, LANDMARK_SHAPE)
            for f, film_pixels in zip(frames, films, strict=True)
        ]
    )


def test_the_shipped_file_stores_every_weight_for_tuning(model):
    stored = {name for name, value in model.state_dict().items() if torch.is_floating_point(value)}
    assert stored == set(from_onnx(Locator().landmarks))


@pytest.mark.parametrize("network", ["finder", "landmarks"])
def test_no_sum_of_two_products_can_saturate_sixteen_bits(network):
    graph = onnx.load_from_string(getattr(Locator(), network)).graph
    kernels = [numpy_helper.to_array(t) for t in graph.initializer if t.data_type == t.INT8]
    assert len(kernels) > 20
    assert 2 * 255 * max(abs(kernel.astype(int)).max() for kernel in kernels) < 2**15


@pytest.mark.parametrize("reexport", [False, True], ids=["shipped", "re-exported"])
def test_eight_bits_move_the_points_by_a_fraction_of_a_pixel(model, crops, isbi, reexport):
    file = Locator().landmarks
    if reexport:
        data = read_training_set(isbi)
        file = export_network("landmarks", from_onnx(file), data, data.points, np.ones(3))
    points, sharpness, flags, _ = map(
        np.stack, zip(*map(load_onnx_network(file), crops), strict=True)
    )
    exact = [output.detach().numpy() for output in model(torch.tensor(crops))]
    assert np.linalg.norm(points - exact[0], axis=-1).mean() < 0.25
    np.testing.assert_allclose(sharpness, exact[1], atol=0.05)
    np.testing.assert_allclose(flags[:, :2], exact[2][:, :2], atol=0.01)  # present and complete


@pytest.mark.parametrize("network", ["finder", "landmarks"])
def test_no_map_is_enlarged_in_integers_which_runtimes_round_differently(network, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "as-run.onnx"), 3
    onnxruntime.InferenceSession(getattr(Locator(), network), options, ["CPUExecutionProvider"])
    nodes = onnx.load(tmp_path / "as-run.onnx").graph.node
    producers = {output: node.op_type for node in nodes for output in node.output}
    assert {producers[n.input[0]] for n in nodes if n.op_type == "Resize"} == {"DequantizeLinear"}


def test_floating_point_networks_give_similar_probabilities(model, film, tmp_path):
    shipped, floats = load_stager(), to_onnx(model, LANDMARK_SHAPE)
    locator = replace(shipped.locator, landmarks=floats)
    replace(shipped, locator=locator).save(tmp_path)
    probabilities = load_stager(tmp_path).stage(film).probabilities
    assert probabilities == pytest.approx(shipped.stage(film).probabilities, abs=0.08)
