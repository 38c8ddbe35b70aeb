"""PyTorch networks as scikit-learn classifiers."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_consistent_length, check_is_fitted
from torch import Tensor, nn
from torch.nn import functional

from cvmlib.models.common.augmentation import AUGMENTATIONS
from cvmlib.models.common.base import CaseClassifier, check_option, estimator, resolve_seed
from cvmlib.models.common.device import (
    get_device,
    move_to_device,
    seed_everything,
    use_mixed_precision,
)
from cvmlib.models.common.inputs import Cases, get_crops
from cvmlib.models.common.network import (
    Network,
    apply_in_batches,
    count_parameters,
    standardize_crops,
)
from cvmlib.models.common.training import SCHEDULES, Schedule, run_training_steps


@estimator
class NetworkClassifier(CaseClassifier):
    """Trains the PyTorch network that `build` returns, and keeps its last epoch.

    `ImageClassifier` documents the parameters.

    Attributes:
        network_: The trained network, on the CPU.
        n_parameters_: Its number of trainable parameters.
        history_: One row an epoch, with the training cases' cross-entropy and accuracy.
        snapshots_: The probabilities of `monitor`, (cases, classes), by epoch.
    """

    epochs: int = 30
    batch_size: int = 32
    optimizer: str = "adam"
    learning_rate: float = 1e-3
    schedule: str = "cosine"
    loss: Callable[..., Tensor] | None = None
    class_weight: str | None = None
    snapshots: int = 10
    random_state: int | None = None

    SCHEDULES: ClassVar[dict[str, Schedule]] = SCHEDULES

    def build(self, classes: int) -> nn.Module:
        """Build a new network from the output of `to_tensors` to logits (cases, classes)."""
        raise NotImplementedError

    def to_tensors(self, X: Cases) -> list[Tensor]:
        """Convert cases to the network's arguments, each with one row a case."""
        raise NotImplementedError

    def augment(self, inputs: Tensor) -> Tensor:
        """Augment the network's first argument for one epoch. Copies of the set may be appended."""
        return inputs

    def fit(self, X: Cases, y: ArrayLike, monitor: Cases | None = None) -> Self:
        """Train a new network.

        Args:
            X: The training cases, as a table or a plain array.
            y: Their class labels (cases,), of any sortable type.
            monitor: Cases to predict into `snapshots_`. They do not affect training.

        Returns:
            The fitted classifier.

        Raises:
            ValueError: A parameter is invalid, or `X` has the wrong shape or length.
        """
        check_consistent_length(X, y)
        check_option("class_weight", self.class_weight, (None, "balanced"))
        check_option("schedule", self.schedule, self.SCHEDULES)
        if not (self.loss is None or callable(self.loss)):
            raise ValueError(f"loss must be a function of (logits, targets), got {self.loss!r}")
        self.classes_, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
        inputs, *extra_inputs = (tensor.to(get_device()) for tensor in self.to_tensors(X))
        targets = torch.tensor(labels, device=get_device())
        loss_function = self.loss or functional.cross_entropy
        if self.class_weight:
            loss_function = partial(loss_function, weight=inputs.new_tensor(1 / counts))
        step_count = math.ceil(len(inputs) * len(self.augment(inputs[:1])) / self.batch_size)
        seed_everything(resolve_seed(self.random_state))
        self.network_ = move_to_device(self.build(len(self.classes_)))
        self.n_parameters_ = count_parameters(self.network_)
        epoch_outputs: list[tuple[Tensor, Tensor]] = []

        def generate_batches() -> Iterator[tuple[Tensor, ...]]:
            for _ in range(self.epochs):
                augmented = self.augment(inputs)
                order = torch.randperm(len(augmented), device=get_device())
                rows = order % len(inputs)
                columns = augmented[order], *(tensor[rows] for tensor in (*extra_inputs, targets))
                # Batches of nearly equal size: batch norm cannot train on a last batch of one.
                yield from zip(*(part.tensor_split(step_count) for part in columns), strict=True)

        def compute_loss(batch: tuple[Tensor, ...]) -> Tensor:
            with use_mixed_precision():
                logits = self.network_(*batch[:-1]).float()
            epoch_outputs.append((logits.detach(), batch[-1]))
            return loss_function(logits, batch[-1])

        training = run_training_steps(
            self.network_,
            compute_loss,
            generate_batches(),
            steps=self.epochs * step_count,
            optimizer_name=self.optimizer,
            learning_rate=self.learning_rate,
            schedule=self.SCHEDULES[self.schedule],
        )
        snapshot_epochs = np.ceil(np.linspace(0, self.epochs, self.snapshots + 1))
        self.history_: list[dict[str, float]] = []
        self.snapshots_ = {}
        for _ in training:
            if len(epoch_outputs) == step_count:
                logits, true = map(torch.cat, zip(*epoch_outputs, strict=True))
                epoch_outputs.clear()
                epoch, loss = len(self.history_) + 1, functional.cross_entropy(logits, true).item()
                accuracy = (logits.argmax(dim=1) == true).float().mean().item()
                self.history_.append({"epoch": epoch, "loss": loss, "accuracy": accuracy})
                if monitor is not None and epoch in snapshot_epochs:
                    self.snapshots_[epoch] = self.predict_proba(monitor)
        self.network_.cpu()  # so that a model from a GPU unpickles anywhere
        return self

    def _run_inference(self, function: Callable[..., Tensor], X: Cases) -> np.ndarray:
        original_device = next(self.network_.parameters()).device
        move_to_device(self.network_).eval()
        outputs = apply_in_batches(function, *self.to_tensors(X), batch_size=self.batch_size)
        self.network_.to(original_device)
        return outputs

    @torch.no_grad()
    def predict_proba(self, X: Cases) -> np.ndarray:
        """Return the probabilities (cases, classes), in the order of `classes_`."""
        check_is_fitted(self)
        return self._run_inference(lambda *batch: self.network_(*batch).softmax(dim=1), X)


@estimator
class ImageClassifier(NetworkClassifier):
    """A PyTorch network on the neck crop. A subclass defines `build(classes)`.

    `X` is a table with `crop`, or an array (cases, rows, columns). The network maps images
    (cases, 1, *shape), from 0 to 1, to logits (cases, classes).

    Args:
        shape: Rows and columns that each crop is resized to.
        augmentation: "none", "translate", "affine", "elevenfold", "randaugment" or "augmix".
        epochs: Passes over the training cases. The last epoch's weights are kept.
        batch_size: The largest batch.
        optimizer: "adam", "adamw" or "sgd".
        learning_rate: The rate that `schedule` multiplies.
        schedule: "cosine" with warm-up, "constant", or "steps": a tenth after each quarter.
        loss: A function `loss(logits, targets)` that returns a scalar tensor, where the targets
            are indices into `classes_`. None is cross-entropy.
        class_weight: "balanced" gives every class the same total weight. `loss` then also gets
            the keyword `weight`, a tensor (classes,).
        snapshots: The number of evenly spaced epochs at which `fit` predicts `monitor`.
        random_state: Seed of the initial weights, the batches and the augmentation.
    """

    shape: tuple[int, int] = (77, 35)
    augmentation: str = "none"

    def get_preprocessor(self) -> partial:
        return partial(get_crops, shape=self.shape)

    def to_tensors(self, X: Cases) -> list[Tensor]:
        return [standardize_crops(self.preprocess(X))]

    def augment(self, inputs: Tensor) -> Tensor:
        check_option("augmentation", self.augmentation, AUGMENTATIONS)
        return AUGMENTATIONS[self.augmentation](inputs)

    def compute_saliency(self, X: Cases) -> np.ndarray | None:
        """Compute Grad-CAM (cases, rows / 4, columns / 4), from 0 to 1.

        Returns None if the network is not a `Network`, and so exposes no feature maps.
        """
        if not isinstance(self.network_, Network):
            return None
        return self._run_inference(self.network_.compute_grad_cam, X)
