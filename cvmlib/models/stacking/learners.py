"""The paper's base learners, each on one thread and writing no file."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator
from sklearn.ensemble import ExtraTreesClassifier, VotingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

#: The tuned values are not published. These are ours, and a search replaces those that it covers.
LEARNERS = {
    "extra trees": partial(ExtraTreesClassifier, n_estimators=100, min_samples_leaf=5),
    "MLP": partial(MLPClassifier, hidden_layer_sizes=(32,), learning_rate_init=0.01, max_iter=300),
    "XGBoost": partial(XGBClassifier, n_estimators=100, max_depth=3, learning_rate=0.1, n_jobs=1),
    "CatBoost": partial(
        CatBoostClassifier,
        iterations=200,
        depth=4,
        learning_rate=0.1,
        border_count=64,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    ),
    "LightGBM": partial(
        LGBMClassifier, n_estimators=100, num_leaves=8, learning_rate=0.1, n_jobs=1, verbose=-1
    ),
}
BASE_LEARNERS = (*LEARNERS, "voting")


@contextmanager
def limit_threads_and_warnings() -> Iterator[None]:
    """Limit BLAS to one thread, and ignore two warnings that every fit gives."""
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        yield


def build_voting_classifier(
    parameters: Mapping[str, Mapping[str, Any]], *, seed: int
) -> VotingClassifier:
    """Build a soft vote of the LEARNERS that `parameters` names, each with its own parameters."""
    members = [(name, LEARNERS[name](random_state=seed, **parameters[name])) for name in parameters]
    return VotingClassifier(members, voting="soft")


def score_log_likelihood(model: BaseEstimator, features: np.ndarray, labels: np.ndarray) -> float:
    """Score the negative log loss. Unlike scikit-learn's scorer, allow labels unseen in `fit`."""
    likelihoods = (model.predict_proba(features) * (labels[:, None] == model.classes_)).sum(axis=1)
    return float(np.log(likelihoods.clip(1e-7)).mean())
