"""Running the networks with ONNX Runtime."""

from functools import cache

import numpy as np
import onnxruntime


class OnnxNetwork:
    """An ONNX model of one uint8 image. It uses one thread, as films are processed in parallel."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        _, rows, columns = self.session.get_inputs()[0].shape
        self.shape: tuple[int, int] = (rows, columns)

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        """Return the outputs for an `image` of `shape`, without their batch axis."""
        return [output[0] for output in self.session.run(None, {"pictures": image[None]})]


@cache
def load_onnx_network(model: bytes) -> OnnxNetwork:
    """Load a serialised ONNX `model`, or return the network that was cached for it."""
    return OnnxNetwork(model)
