"""TripodNet as a scikit-learn classifier."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cvmlib.models.common.base import estimator
from cvmlib.models.common.classifier import ImageClassifier
from cvmlib.models.common.demographics import get_demographics
from cvmlib.models.common.directional import Filters
from cvmlib.models.common.inputs import Cases
from cvmlib.models.tripodnet.network import MultiPodNet


@estimator
class TripodNet(ImageClassifier):
    """A ResNet-20 on each of three patches of the neck, joined with the age (Atici et al., 2023).

    `X` is a table with `crop` and optionally `age` in years, or an array (cases, rows, columns).

    Args:
        pods: The number of patches, each with its own ResNet.
        filters: The filters in front of each pod: "directional", "frozen", "random" or "none".
        widths: Channels of each stage of a pod. A stage has three residual blocks, and every
            stage after the first halves the rows and columns.
        augment_patches: Whether each patch gets its own rotation and brightness in training.
        stacked: Whether every pod reads all the patches, which is the paper's StackNet.
        join: How the pods' features are combined: "concatenate" or "sum".
        use_age: Whether the dense layer reads the age, if any training case has one.
        shape, augmentation, epochs, batch_size, optimizer, learning_rate, schedule, loss,
            class_weight, snapshots, random_state: As in `ImageClassifier`.

    Attributes:
        age_scale_: The mean and deviation of the training ages in years; None if age is unused.
    """

    epochs: int = 100
    optimizer: str = "sgd"
    learning_rate: float = 0.1
    augmentation: str = "translate"
    pods: int = 3
    filters: Filters = "directional"
    widths: Sequence[int] = (16, 32, 64)
    augment_patches: bool = True
    stacked: bool = False
    join: Literal["concatenate", "sum"] = "concatenate"
    use_age: bool = True

    def build(self, classes: int) -> MultiPodNet:
        return MultiPodNet(
            classes=classes,
            shape=self.shape,
            pods=self.pods,
            filters=self.filters,
            widths=self.widths,
            augment_patches=self.augment_patches,
            stacked=self.stacked,
            join=self.join,
            age=getattr(self, "age_scale_", None) is not None,
        )

    def to_tensors(self, X: Cases) -> list[Tensor]:
        if self.age_scale_ is None:
            return super().to_tensors(X)
        mean, std = self.age_scale_
        ages = np.nan_to_num((get_demographics(X)["age"].to_numpy() - mean) / std)
        return [*super().to_tensors(X), torch.tensor(ages, dtype=torch.float32)]

    def fit(self, X: Cases, y: ArrayLike, monitor: Cases | None = None) -> Self:
        """Train as `NetworkClassifier.fit` does. A missing age is imputed by the training mean."""
        ages = get_demographics(X)["age"].dropna()
        has_age = self.use_age and len(ages)
        self.age_scale_ = (ages.mean(), max(ages.std(ddof=0), 1.0)) if has_age else None
        return super().fit(X, y, monitor)
