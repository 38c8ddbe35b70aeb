"""Probabilities and Grad-CAM from the trained Keras network."""

import math

import numpy as np

from cvmlib.models.entropy_cnn.runtime import keras, tf


def _split_batches(images: np.ndarray) -> list[np.ndarray]:
    return np.array_split(images[..., None].astype(np.float32), math.ceil(len(images) / 64))


def predict_probabilities(network: keras.Model, images: np.ndarray) -> np.ndarray:
    """Return the probabilities (cases, classes) of preprocessed images (cases, size, size)."""
    return np.concatenate([tf.nn.softmax(network(batch)) for batch in _split_batches(images)])


def compute_grad_cam(network: keras.Model, images: np.ndarray) -> np.ndarray:
    """Compute the Grad-CAM of each image's predicted class.

    Args:
        network: A network from `build_network`.
        images: Preprocessed images (cases, size, size).

    Returns:
        A float16 array (cases, rows, columns) from 0 to 1, at the resolution of the last block
        that is still 8 pixels wide, or else of the first.
    """
    blocks = [layer.output for layer in network.layers if layer.name.startswith("block_")]
    selected = next((block for block in blocks[::-1] if block.shape[1] >= 8), blocks[0])
    probe = keras.Model(network.input, [selected, network.output])
    parts = []
    for batch in _split_batches(images):
        with tf.GradientTape() as tape:
            maps, logits = probe(batch)
            top_logits = tf.reduce_max(logits, axis=1)
        weights = np.asarray(tape.gradient(top_logits, maps), np.float32).mean(axis=(1, 2))
        parts.append(np.einsum("nhwc,nc->nhw", np.asarray(maps, np.float32), weights).clip(0))
    heatmaps = np.concatenate(parts)
    return (heatmaps / heatmaps.max(axis=(1, 2), keepdims=True).clip(1e-12)).astype(np.float16)
