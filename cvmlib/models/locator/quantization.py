"""A network's convolutions in 8-bit integers, which a CPU runs several times faster."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

#: Resize stays in floating point: in integers, versions of ONNX Runtime round it differently.
QUANTIZED_OPERATORS = ("Conv", "Relu", "MaxPool", "Add")
HEAD_PREFIXES = ("maps.", "heatmaps.", "overlays.")


class CalibrationReader(quantization.CalibrationDataReader):
    """Feeds the images that calibrate each layer's range."""

    def __init__(self, images: np.ndarray) -> None:
        self.feeds = ({"pictures": image[None]} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def quantize_model(model: bytes, images: np.ndarray) -> onnx.ModelProto:
    """Quantize the ONNX `model` to 8 bits, calibrated on uint8 `images` (n, rows, columns)."""
    with tempfile.TemporaryDirectory() as directory:
        folded, result = Path(directory, "folded.onnx"), Path(directory, "result.onnx")
        # Opening the model folds each batch norm into its convolution.
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        quantization.quant_pre_process(
            folded, folded, skip_optimization=True, skip_symbolic_shape=True
        )
        graph = onnx.load(folded).graph
        constants = {tensor.name for tensor in graph.initializer}
        # Adding a constant is arithmetic on greys or coordinates, and no layer.
        excluded = [n.name for n in graph.node if n.op_type == "Add" and constants & set(n.input)]
        # The last convolutions give the outputs, which 256 levels would make coarse.
        convolutions = [n for n in graph.node if n.op_type == "Conv"]
        excluded += [n.name for n in convolutions if n.input[1].startswith(HEAD_PREFIXES)]
        quantization.quantize_static(
            folded,
            result,
            CalibrationReader(images),
            op_types_to_quantize=list(QUANTIZED_OPERATORS),
            nodes_to_exclude=excluded,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            # With all 8 bits, sums saturate on processors that lack VNNI, and outputs are wrong.
            reduce_range=True,
        )
        return onnx.load(result)
