"""The comparators that train no network: an SVM on pixels, and a linear layer on a frozen one."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted

from cvmlib.models.common.backbone import StandardNetwork
from cvmlib.models.common.base import CaseClassifier, estimator
from cvmlib.models.common.device import move_to_device, seed_everything, use_mixed_precision
from cvmlib.models.common.directional import Filters, build_edge_layer
from cvmlib.models.common.inputs import Cases, get_crops
from cvmlib.models.common.network import apply_in_batches, center_images, standardize_crops


@torch.no_grad()
def compute_filter_responses(X: Cases, *, shape: tuple[int, int], filters: Filters) -> np.ndarray:
    """Filter the standardized crops at `shape`, and flatten them to (cases, features)."""
    seed_everything(0)
    layer, _ = build_edge_layer(filters)
    return layer(center_images(standardize_crops(get_crops(X, shape=shape)))).flatten(1).numpy()


@estimator
class PixelSVM(CaseClassifier):
    """An RBF support-vector machine on the crop's pixels, or on their directional edges.

    Args:
        shape: Rows and columns that each crop is resized to.
        filters: "none" reads the pixels, and "directional" the eight fixed filters' responses.
        C: The inverse strength of the regularization.
    """

    shape: tuple[int, int] = (77, 35)
    filters: Filters = "none"
    C: float = 10.0

    def get_preprocessor(self) -> partial:
        return partial(compute_filter_responses, shape=self.shape, filters=self.filters)

    def fit(self, X: Cases, y: ArrayLike) -> Self:
        """Fit to crops `X` (cases, rows, columns), or their table, and labels `y` (cases,)."""
        self.training_features_ = self.preprocess(X)
        self.gamma_ = 1 / (self.training_features_.var(axis=0).sum() + 1e-6)
        # BLAS computes the kernel matrix much faster than the SVM would.
        kernel = rbf_kernel(self.training_features_, gamma=self.gamma_)
        self.svm_ = SVC(C=self.C, kernel="precomputed").fit(kernel, y)
        self.classes_ = self.svm_.classes_
        return self

    def predict_proba(self, X: Cases) -> np.ndarray:
        """Return the softmax (cases, classes) of the decision values. It is not calibrated."""
        check_is_fitted(self)
        kernel = rbf_kernel(self.preprocess(X), self.training_features_, gamma=self.gamma_)
        scores = self.svm_.decision_function(kernel)
        return softmax(np.column_stack([-scores, scores]) if scores.ndim == 1 else scores, axis=1)


def compute_backbone_features(
    X: Cases, *, shape: tuple[int, int], options: Mapping[str, Any]
) -> np.ndarray:
    """Compute the pooled features (cases, features) of the `StandardNetwork` with `options`."""
    seed_everything(0)
    network = move_to_device(StandardNetwork(classes=0, shape=shape, **options)).eval()
    with torch.no_grad(), use_mixed_precision():
        return apply_in_batches(network, standardize_crops(get_crops(X, shape=shape)), batch_size=8)


@estimator
class FrozenBackbone(CaseClassifier):
    """Logistic regression on the pooled features of a timm network that is not trained.

    Args:
        options: The keywords of `StandardNetwork`, such as `name` and `pretrained`.
        shape: Rows and columns that each crop is resized to.
        C: The inverse strength of the regularization.
    """

    options: Mapping[str, Any]
    shape: tuple[int, int] = (77, 35)
    C: float = 0.01

    def get_preprocessor(self) -> partial:
        return partial(compute_backbone_features, shape=self.shape, options=self.options)

    def fit(self, X: Cases, y: ArrayLike) -> Self:
        """Fit to crops `X` (cases, rows, columns), or their table, and labels `y` (cases,)."""
        head = make_pipeline(StandardScaler(), LogisticRegression(alpha=1 / self.C, max_iter=1000))
        self.head_ = head.fit(self.preprocess(X).astype(float), y)
        self.classes_ = self.head_.classes_
        return self

    def predict_proba(self, X: Cases) -> np.ndarray:
        """Return the probabilities (cases, classes), in the order of `classes_`."""
        check_is_fitted(self)
        return self.head_.predict_proba(self.preprocess(X).astype(float))
