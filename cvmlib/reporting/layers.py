"""A network's layers as a table, from one forward pass."""

from itertools import groupby
from typing import Any

import pandas as pd


def _describe_layer(layer: Any, shape: Any, parameter_count: int) -> tuple[str, str, int]:
    return type(layer).__name__, "×".join(map(str, shape[1:])), parameter_count


def _merge_rows(rows: list[tuple[str, str, int]]) -> pd.DataFrame:
    """Merge each run of consecutive layers that have the same output shape."""
    merged = []
    for output, run in groupby(rows, key=lambda row: row[1]):
        kinds, _, parameter_counts = zip(*run, strict=True)
        counts = [(kind, len(list(same))) for kind, same in groupby(kinds)]
        names = ", ".join(f"{count} × {kind}" if count > 1 else kind for kind, count in counts)
        merged.append((names, output, sum(parameter_counts)))
    return pd.DataFrame(merged, columns=["Layers", "Output", "Parameters"])


def tabulate_layers(network: Any, *inputs: Any, depth: int = 2) -> pd.DataFrame:
    """List a network's layers in order, with their output shapes and parameter counts.

    Args:
        network: A Keras model or a PyTorch module.
        inputs: For PyTorch, one batch to pass through it.
        depth: For PyTorch, how many levels of submodules to open.
    """
    rows = []
    if hasattr(network, "count_params"):
        for layer in network.layers:
            rows.append(_describe_layer(layer, layer.output.shape, layer.count_params()))
        return _merge_rows(rows)

    def record_output(layer: Any, _: Any, output: Any) -> None:
        parameter_count = sum(weights.numel() for weights in layer.parameters())
        rows.append(_describe_layer(layer, output.shape, parameter_count))

    hooks = []
    for name, layer in network.named_modules():
        level = name.count(".") + 1
        if name and (level == depth or (level < depth and not [*layer.children()])):
            hooks.append(layer.register_forward_hook(record_output))
    network.eval()(*inputs)
    for hook in hooks:
        hook.remove()
    return _merge_rows(rows)
