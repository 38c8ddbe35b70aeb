"""CNNDF as a scikit-learn classifier."""

from collections.abc import Sequence

from cvmlib.models.cnndf.network import DirectionalNetwork
from cvmlib.models.common.base import estimator
from cvmlib.models.common.classifier import ImageClassifier
from cvmlib.models.common.directional import Filters


@estimator
class CNNDF(ImageClassifier):
    """The convolutional neural network with directional filters (Atici et al., 2022).

    `X` is a table with `crop`, or an array (cases, rows, columns).

    Args:
        filters: The two filter banks: "directional" and trainable as in the paper, "frozen",
            "random", or "none", which leaves only the 1x1 convolution in front of the blocks.
        widths: Output channels of each skip block. Every block halves the rows and columns.
        dense: Units of the hidden dense layer.
        block_dropout: The dropout rate in the blocks.
        dense_dropout: The dropout rate after the hidden dense layer.
        shape, augmentation, epochs, batch_size, optimizer, learning_rate, schedule, loss,
            class_weight, snapshots, random_state: As in `ImageClassifier`.
    """

    epochs: int = 80
    filters: Filters = "directional"
    widths: Sequence[int] = (32, 64, 128, 256)
    dense: int = 64
    block_dropout: float = 0.1
    dense_dropout: float = 0.5

    def build(self, classes: int) -> DirectionalNetwork:
        return DirectionalNetwork(
            classes=classes,
            shape=self.shape,
            filters=self.filters,
            widths=self.widths,
            dense=self.dense,
            block_dropout=self.block_dropout,
            dense_dropout=self.dense_dropout,
        )
