import numpy as np
import pytest

from cvmlib.anatomy.stages import THREE
from cvmlib.training.cache import Cache
from cvmlib.training.cross_validation import CrossValidation, Variant


@pytest.fixture
def score_shuffled_labels(tmp_path):
    """Return a function that shuffles three classes, and scores a model by a real fold's task."""

    def compute_accuracy(model, cases, labels):
        labels = np.random.default_rng(0).permutation(labels)
        folds = (np.arange(len(labels)) < len(labels) // 5).astype(int)
        cases = cases.assign(stage=2 * labels - 1, fold=folds, reason="")
        validation = CrossValidation("test", cases, THREE, 0)
        tasks = validation.plan_tasks(Variant(model), Cache(tmp_path), saliency=False)
        return (tasks[0]().predicted == labels[folds == 0]).mean()

    return compute_accuracy
