"""The entropy CNN's five folds as a plain Keras script would train them."""

from collections.abc import Sequence

import keras
import numpy as np
from sklearn.utils.class_weight import compute_sample_weight


def cross_validate_keras(
    images: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    *,
    epochs: int,
    batch: int = 32,
    widths: Sequence[int] = (16, 32, 32, 64, 64),
) -> np.ndarray:
    """Out-of-fold probabilities from prepared images (cases, size, size), one fold after another.

    The network, loss and schedule are those of `EntropyCNN`, in stock layers with Keras's
    defaults. Run it in a process that has not imported cvmlib.models.entropy_cnn.runtime, whose
    TF_* environment variables are part of what is being measured.
    """
    layers, inputs = keras.layers, images[..., None].astype(np.float32)
    probabilities = np.zeros((len(labels), 6))
    for fold in np.unique(folds):
        train, test = folds != fold, folds == fold
        keras.utils.set_random_seed(int(fold))
        model = keras.Sequential([keras.Input(inputs.shape[1:])])
        for width in widths:
            model.add(layers.Conv2D(width, 3, padding="same", use_bias=False))
            model.add(layers.BatchNormalization(momentum=0.9))
            model.add(layers.ReLU())
            model.add(layers.MaxPooling2D(padding="same"))
            model.add(layers.Dropout(0.0625))
        model.add(layers.Flatten())
        model.add(layers.Dense(64, use_bias=False))
        model.add(layers.BatchNormalization(momentum=0.9))
        model.add(layers.ReLU())
        model.add(layers.Dropout(0.25))
        model.add(layers.Dense(6, activation="softmax"))
        rate = keras.optimizers.schedules.CosineDecay(0.003, epochs * -(-int(train.sum()) // batch))
        loss = "sparse_categorical_crossentropy"
        model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
        weights = compute_sample_weight("balanced", labels[train])
        model.fit(inputs[train], labels[train], batch, epochs, verbose=0, sample_weight=weights)
        probabilities[test] = model.predict(inputs[test], verbose=0)
    return probabilities
