"""The paper's network: blocks of convolution, batch norm, pooling and dropout, then a dense one."""

from collections.abc import Sequence

from cvmlib.models.entropy_cnn.layers import ByteDropout, FusedBatchNormalization
from cvmlib.models.entropy_cnn.runtime import get_dtype_policy, keras

#: Keras's 0.99 needs about 500 steps to converge, more than a short fit takes.
MOMENTUM = 0.9


def build_network(
    size: int,
    classes: int,
    *,
    widths: Sequence[int] = (16, 32, 32, 64, 64),
    dense: int = 64,
    dropout: Sequence[float] = (0.0625, 0.25),
) -> keras.Model:
    """Build the network from images (cases, size, size, 1) to logits (cases, classes).

    Args:
        size: The side of the images, in pixels.
        classes: The number of logits.
        widths: Channels of each convolution block; five make the paper's "six layers".
        dense: Units of the hidden dense layer.
        dropout: The dropout rate in the convolution blocks, and that after the dense layer.

    Returns:
        The uncompiled model.
    """
    layers, dtype = keras.layers, get_dtype_policy()
    x = images = keras.Input((size, size, 1))
    for block, width in enumerate(widths, 1):
        x = layers.Conv2D(width, 3, padding="same", use_bias=False, dtype=dtype)(x)
        x = FusedBatchNormalization(momentum=MOMENTUM, dtype=dtype)(x)
        x = layers.MaxPooling2D(padding="same", dtype=dtype)(x)
        # The same values as a ReLU before the pooling, for a quarter of the work.
        x = layers.ReLU(dtype=dtype, name=f"block_{block}")(x)
        x = ByteDropout(dropout[0], dtype=dtype)(x)
    x = layers.Dense(dense, use_bias=False)(layers.Flatten()(x))
    x = layers.ReLU(name="dense_block")(layers.BatchNormalization(momentum=MOMENTUM)(x))
    return keras.Model(images, layers.Dense(classes, name="logits")(layers.Dropout(dropout[1])(x)))
