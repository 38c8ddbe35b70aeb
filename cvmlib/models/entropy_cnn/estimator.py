"""The entropy CNN as a scikit-learn classifier, and the paper's learning-rate range test."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from cvmlib.models.common.base import CaseClassifier, check_option, estimator, resolve_seed
from cvmlib.models.common.inputs import Cases
from cvmlib.models.entropy_cnn.filters import filter_crops
from cvmlib.models.entropy_cnn.inference import compute_grad_cam, predict_probabilities
from cvmlib.models.entropy_cnn.network import build_network
from cvmlib.models.entropy_cnn.runtime import keras, reset_session, tf

#: The shared augmentations that keep the size of a batch.
AUGMENTATION_NAMES = ("none", "affine", "translate", "randaugment", "augmix")
OPTIMIZERS: dict[str, Callable[..., keras.Optimizer]] = {
    "adam": keras.optimizers.Adam,
    "sgd": partial(keras.optimizers.SGD, momentum=0.9),
}


def build_augmentation_step(name: str, seed: int) -> Callable[..., tuple[tf.Tensor, ...]]:
    """Build a function for `Dataset.map` that applies the PyTorch augmentation `name`."""
    import torch

    from cvmlib.models.common.augmentation import AUGMENTATIONS

    torch.manual_seed(seed)

    def augment_images(images: np.ndarray) -> np.ndarray:
        scaled = torch.tensor(images).movedim(-1, 1) / 20 + 0.5  # 0 to 1 spans 20 deviations
        return (20 * (AUGMENTATIONS[name](scaled) - 0.5)).movedim(1, -1).numpy()

    def augment_batch(images: tf.Tensor, *targets: tf.Tensor) -> tuple[tf.Tensor, ...]:
        augmented = tf.numpy_function(augment_images, [images], tf.float32)
        return tf.ensure_shape(augmented, images.shape), *targets

    return augment_batch


@estimator
class EntropyCNN(CaseClassifier):
    """A local filter on the square neck crop, then a small Keras network (Makaremi et al., 2019).

    `X` is a table with `crop`, or an array (cases, rows, columns).

    Args:
        filter: "entropy", "mean", "median", "sobel" or "none".
        radius: The radius of the filter's disc, in pixels of the crop.
        crop: The side in pixels that each crop is resized to before filtering.
        size: The side in pixels of the network's input.
        widths: Channels of each convolution block; five make the paper's "six layers".
        dense: Units of the hidden dense layer.
        dropout: The dropout rate in the convolution blocks, and that after the dense layer.
        epochs: Passes over the training cases. The last epoch's weights are kept.
        batch_size: Cases in each batch.
        optimizer: "adam" or "sgd".
        learning_rate: The initial rate, which decays to 0 on a cosine.
        loss: A Keras loss, or a function `loss(targets, logits)` that returns one value a case.
            The targets are indices into `classes_`. None is cross-entropy.
        class_weight: "balanced" gives every class the same total weight; None every case.
        augmentation: "none", as in the paper, "affine", "translate", "randaugment" or "augmix".
        snapshots: The number of evenly spaced epochs at which `fit` predicts `monitor`.
        random_state: Seed of the initial weights, the batches and the augmentation.

    Attributes:
        network_: The trained Keras model.
        n_parameters_: Its number of parameters.
        history_: One row an epoch, with the training loss and accuracy.
        snapshots_: The probabilities of `monitor`, (cases, classes), by epoch.
    """

    filter: str = "entropy"
    radius: int = 5
    crop: int = 256
    size: int = 128
    widths: Sequence[int] = (16, 32, 32, 64, 64)
    dense: int = 64
    dropout: Sequence[float] = (0.0625, 0.25)
    epochs: int = 60
    batch_size: int = 32
    optimizer: str = "adam"
    learning_rate: float = 0.003
    loss: Callable[..., Any] | None = None
    class_weight: str | None = "balanced"
    augmentation: str = "none"
    snapshots: int = 10
    random_state: int | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of the network's input."""
        return self.size, self.size

    def get_preprocessor(self) -> partial:
        options = {"radius": self.radius, "crop": self.crop, "size": self.size}
        return partial(filter_crops, name=self.filter, **options)

    def build(self, classes: int) -> keras.Model:
        """Build a new network from images (cases, size, size, 1) to logits (cases, classes)."""
        return build_network(
            self.size, classes, widths=self.widths, dense=self.dense, dropout=self.dropout
        )

    def train_network(
        self,
        images: np.ndarray,
        labels: np.ndarray,
        schedule: Any,
        *,
        epochs: int,
        steps: int,
        seed: int,
        after_epoch: Callable[[int, Mapping[str, float]], None] | None = None,
    ) -> pd.DataFrame:
        """Train a new `network_` on full batches, drawn from shuffled passes over the cases.

        Args:
            images: The output of `preprocess`, (cases, size, size).
            labels: Class indices from 0, (cases,).
            schedule: A Keras learning-rate schedule.
            epochs: The number of epochs.
            steps: The number of batches in each.
            seed: Seed of the initial weights, the batches and the augmentation.
            after_epoch: Called with each epoch's index from 0, and its metrics.

        Returns:
            One row an epoch: `epoch`, `accuracy` and `loss`.
        """
        check_option("optimizer", self.optimizer, OPTIMIZERS)
        reset_session(seed)
        self.network_ = self.build(int(labels.max()) + 1)
        loss = self.loss or keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        optimizer = OPTIMIZERS[self.optimizer](schedule)
        accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")
        self.network_.compile(optimizer, loss, metrics=[accuracy], jit_compile=False)

        rng, count = np.random.default_rng(seed), epochs * steps * self.batch_size
        permutations = [rng.permutation(len(labels)) for _ in range(count // len(labels) + 1)]
        batch_rows = np.concatenate(permutations)[:count].reshape(-1, self.batch_size)
        weights = compute_sample_weight(self.class_weight, labels).astype(np.float32)
        columns = [tf.constant(c) for c in (images[..., None].astype(np.float32), labels, weights)]
        options = tf.data.Options()
        options.autotune.enabled = False  # its thread stalls every epoch on a busy core
        batches = tf.data.Dataset.from_tensor_slices(batch_rows)
        batches = batches.map(lambda rows: tuple(tf.gather(column, rows) for column in columns))
        if self.augmentation != "none":
            batches = batches.map(build_augmentation_step(self.augmentation, seed))
        log = self.network_.fit(
            batches.with_options(options),
            epochs=epochs,
            steps_per_epoch=steps,
            shuffle=False,
            verbose=0,
            callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=after_epoch)],
        )
        return pd.DataFrame({"epoch": range(1, epochs + 1), **log.history})

    def fit(self, X: Cases, y: ArrayLike, monitor: Cases | None = None) -> Self:
        """Train a new network.

        Args:
            X: The training cases, as a table or a plain array of crops.
            y: Their class labels (cases,), of any sortable type.
            monitor: Cases to predict into `snapshots_`. They do not affect training.

        Returns:
            The fitted classifier.

        Raises:
            ValueError: A parameter is invalid, or `X` has the wrong shape or length.
        """
        check_consistent_length(X, y)
        check_option("augmentation", self.augmentation, AUGMENTATION_NAMES)
        self.classes_, labels = np.unique(y, return_inverse=True)
        seed, steps = resolve_seed(self.random_state), math.ceil(len(labels) / self.batch_size)
        snapshot_epochs = np.linspace(self.epochs, 1, self.snapshots).round()
        self.snapshots_: dict[int, np.ndarray] = {}

        def take_snapshot(index: int, logs: Mapping[str, float]) -> None:
            if monitor is not None and index + 1 in snapshot_epochs:
                self.snapshots_[index + 1] = self.predict_proba(monitor)

        schedule = keras.optimizers.schedules.CosineDecay(self.learning_rate, self.epochs * steps)
        images, options = self.preprocess(X), {"epochs": self.epochs, "steps": steps, "seed": seed}
        log = self.train_network(images, labels, schedule, **options, after_epoch=take_snapshot)
        self.history_ = log.to_dict("records")
        self.n_parameters_ = self.network_.count_params()
        return self

    def predict_proba(self, X: Cases) -> np.ndarray:
        """Return the probabilities (cases, classes), in the order of `classes_`."""
        check_is_fitted(self)
        return predict_probabilities(self.network_, self.preprocess(X))

    def compute_saliency(self, X: Cases) -> np.ndarray:
        """Compute Grad-CAM (cases, rows, columns) over each crop, from 0 to 1."""
        return compute_grad_cam(self.network_, self.preprocess(X))

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only the network's weights, so that it loads under any machine's dtype policy."""
        state = dict(super().__getstate__())
        if "network_" in state:
            state["network_"] = self.network_.get_weights()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "network_" in state:
            self.network_ = self.build(len(self.classes_))
            self.network_.set_weights(state["network_"])


def run_range_test(
    model: EntropyCNN, images: np.ndarray, y: ArrayLike, *, steps: int, low: float, high: float
) -> pd.Series:
    """Train for `steps` batches at a learning rate that grows geometrically.

    Args:
        model: The classifier whose network and optimizer are tested.
        images: The output of `model.preprocess`, (cases, size, size).
        y: The class labels, (cases,).
        steps: The number of batches.
        low, high: The first and the last learning rate.

    Returns:
        Each batch's training loss, indexed by its learning rate.
    """
    schedule = keras.optimizers.schedules.ExponentialDecay(low, steps - 1, high / low)
    labels, seed = np.unique(y, return_inverse=True)[1], resolve_seed(model.random_state)
    log = model.train_network(images, labels, schedule, epochs=steps, steps=1, seed=seed)
    return log["loss"].set_axis(np.geomspace(low, high, steps))
