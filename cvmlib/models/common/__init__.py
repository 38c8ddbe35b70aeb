"""What the papers share: inputs, base classes, the PyTorch training loop and the comparators."""
