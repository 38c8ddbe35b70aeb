"""Export of the networks to ONNX, and import of their weights.

A file computes in 8-bit integers. The landmark network's also stores the weights that those were
quantized from, in half precision and under PyTorch's names, so that a clinic can fine-tune it.
"""

import logging
import warnings

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import nn

from cvmlib.models.common.device import seed_everything
from cvmlib.models.locator.network import Weights, build_network
from cvmlib.models.locator.quantization import quantize_model
from cvmlib.models.locator.training import SAMPLERS
from cvmlib.models.locator.training_set import TrainingSet

_WEIGHT_SUFFIX = ".half"


def to_onnx(model: nn.Module, shape: tuple[int, ...]) -> bytes:
    """Serialize `model` as float32 ONNX, for one uint8 image of `shape` (rows, columns)."""
    import onnxscript.optimizer

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    example = torch.zeros(1, *shape, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model.cpu().eval(), (example,), input_names=["pictures"], optimize=False, verbose=False
        )
    assert program is not None
    onnxscript.optimizer.inline(program.model)
    onnxscript.optimizer.fold_constants(program.model, input_size_limit=256)
    onnxscript.optimizer.remove_unused_nodes(program.model)
    proto = program.model_proto
    graph = proto.graph
    # The exporter's notes quote source lines and their paths.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    return proto.SerializeToString()


def from_onnx(model: bytes) -> Weights:
    """Read the half-precision weights that the landmark network's ONNX file stores."""
    return {
        tensor.name.removesuffix(_WEIGHT_SUFFIX): numpy_helper.to_array(tensor)
        for tensor in onnx.load_from_string(model).graph.initializer
        if tensor.name.endswith(_WEIGHT_SUFFIX)
    }


def export_network(
    kind: str, weights: Weights, data: TrainingSet, points: np.ndarray, film_weights: np.ndarray
) -> bytes:
    """Quantize a network and serialize it as ONNX.

    Args:
        kind: "finder" or "landmarks".
        weights: Its trained weights.
        data, points, film_weights: As for `train_network`. Their views calibrate the quantization.

    Returns:
        The contents of the ONNX file.
    """
    seed_everything(0)
    views = SAMPLERS[kind](data, points, film_weights)(np.random.default_rng(0), 96)
    images = views.images.byte().cpu().numpy()
    model = quantize_model(to_onnx(build_network(kind, weights), images.shape[1:]), images)
    if kind == "landmarks":
        model.graph.initializer.extend(
            numpy_helper.from_array(value, name + _WEIGHT_SUFFIX) for name, value in weights.items()
        )
    return model.SerializeToString()
