"""The shipped model, run with ONNX Runtime."""
